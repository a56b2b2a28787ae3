// The card that a person decides from.
import * as api from "./api.js";
import { change, code } from "./cells.js";
import { el, fill, icon, toast } from "./dom.js";
import { t, when } from "./language.js";

// Changes that need consent are all listed, however many; others up to this number.
const MAX_OTHER_EFFECTS = 20;

/** Why the server did not go on with a session, or nothing if it did. */
export const onwardText = (onward) => onward.outcome !== "continuing" && t(`onward.${onward.outcome}`, onward);

export class Card {
  /** In the inbox, a card also says which task it is for. */
  constructor(data, { inInbox = false, readOnly = false } = {}) {
    Object.assign(this, { data, inInbox, readOnly, node: el("article.card", { tabindex: -1 }) });
    this.draw();
  }

  get waiting() {
    return this.data.state === "waiting" && !this.readOnly;
  }

  /** Find out whether someone else has settled it. */
  async refresh() {
    const stale = (error) => error.status === 404 && { ...this.data, state: "stale" };
    const data = await api.get(`requests/${this.data.id}`).catch(stale);
    if (data && this.waiting && data.state !== "waiting") {
      this.data = data;
      this.draw();
    }
  }

  draw() {
    const { data, waiting } = this;
    const title = t(data.trial?.kind === "held" ? "card.held" : `card.${data.kind}`);
    const heading = el(
      "summary", { tabindex: waiting && -1 },
      icon(waiting ? "shield" : "chevron"), el("h3", title), waiting ? el("small", when(data.created)) : verdict(data),
    );
    this.footer = el("footer");
    this.node.classList.toggle("waiting", waiting);
    this.node.setAttribute("aria-label", title);
    fill(this.node, el("details", { open: waiting }, heading, this.inInbox && origin(data), body(data)), this.footer);
    if (waiting) this.offerAnswers();
    else if (this.remark) fill(this.footer, el("p.muted", { role: "status" }, this.remark));
  }

  offerAnswers() {
    const [first, ...others] = this.data.answers;
    const button = (type, style) => el(`button.${style}`, {
      // The second click of a double click may land on the card that has moved up.
      onclick: (event) => event.detail < 2 && (type === "approve" ? this.decide(type) : this.askForText(type)),
    }, t(`answer.${type}`));
    fill(this.footer, button(first, "primary"), others.map((type) => button(type, type === "respond" ? "quiet" : "")));
  }

  askForText(type) {
    const field = el(`textarea.${type}`, { spellcheck: String(type !== "edit") });
    field.value = type === "edit" ? this.data.code : "";
    const back = () => {
      this.offerAnswers();
      this.node.focus();
    };
    fill(
      this.footer,
      el("label", t(`answer.${type}.label`), field),
      el("button.primary", { onclick: () => this.decide(type, field.value) }, t(`answer.${type}.send`)),
      el("button", { onclick: back }, t("cancel")),
    );
    field.focus();
  }

  async decide(type, text = "") {
    const buttons = this.footer.querySelectorAll("button");
    for (const button of buttons) button.disabled = true;
    try {
      const decided = await api.post(`requests/${this.data.id}`, { type, text });
      this.data = decided.card;
      this.remark = decided.outcome !== "continuing" && `${t("recorded")} ${onwardText(decided)}`;
      this.draw();
      this.node.focus({ preventScroll: true });
    } catch (error) {
      toast(error.message);
      for (const button of buttons) button.disabled = false;
      await this.refresh();
    }
    dispatchEvent(new Event("changed"));
  }
}

function verdict({ decision, state }) {
  if (!decision) return el("span.tag", t(state === "stale" ? "settled.stale" : "settled.forked"));
  const tone = { approve: "good", reject: "bad" }[decision.type] ?? "";
  return el(`span.tag.${tone}`, `${t(`settled.${decision.type}`, decision)} · ${when(decision.at)}`);
}

function origin(data) {
  const source = data.batch ? t("card.batch", data) : el("a", { href: `#/s/${data.session_id}` }, t("card.open"));
  return el("p.about", data.task && `${data.task} · `, source);
}

const section = (name, ...content) => el("section", el("h4", t(`card.${name}`)), el("div", content));

function body(data) {
  const remarks = data.remarks.map((remark) => el("p.about", remark));
  const reply = data.decision?.text && section("reply", quoted(data.decision.text));
  if (data.kind === "question") return [remarks, el("p.question", data.question), reply];
  const finding = ({ kind, line, message }) =>
    el("p.fact", el("span.tag.warn", t(`finding.${kind}`)), el("span", message), line > 0 && el("small", t("line", { line })));
  const { review } = data;
  const tone = { safe: "good", unsafe: "bad", revise: "warn" }[review?.verdict] ?? "";
  return [
    remarks,
    code(data.lines, new Set(data.findings.map(({ line }) => line))),
    data.findings.length > 0 && section("findings", data.findings.map(finding)),
    data.call && section("call", el("p", t("card.onHost")), quoted(data.call)),
    review && section("critic", el("p.fact", el(`span.tag.${tone}`, t(`review.${review.verdict}`)), review.reason)),
    (data.kind === "code" || data.trial) && section("effects", effects(data)),
    data.folder && data.kind !== "plan" && section("folder", el("p", t("card.writesTo", data))),
    reply,
  ];
}

function effects({ trial, effects }) {
  if (!trial) return el("p.muted", t("trial.none"));
  if (trial.kind !== "held" && !trial.status) return el("p.bad", t("trial.failed", trial));
  const others = effects.filter((effect) => !effect.guarded);
  const shown = [...effects.filter((effect) => effect.guarded), ...others.slice(0, MAX_OTHER_EFFECTS)];
  return [
    el("p.muted", t(trial.kind === "held" ? "trial.held" : trial.stopped ? "trial.stopped" : "trial.ran", trial)),
    shown.map((effect) => [change(effect, effect.guarded ? "warn" : ""), effect.diff && quoted(effect.diff, true)]),
    others.length > MAX_OTHER_EFFECTS && el("p.muted", t("more", { count: others.length - MAX_OTHER_EFFECTS })),
    !effects.length && el("p", t(trial.stopped ? "trial.unchangedSoFar" : "trial.unchanged")),
    trial.output && [el("p.muted", t("trial.output")), quoted(trial.output)],
    trial.error && el("p.bad", `${trial.error.name}: ${trial.error.message}`),
  ];
}

function quoted(text, isDiff = false) {
  const style = (line) => (isDiff && { "+": "added", "-": "removed" }[line[0]]) || "";
  return el("pre.quoted", text.replace(/\n$/, "").split("\n").map((line) => el(`span.${style(line)}`, line)));
}
