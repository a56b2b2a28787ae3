// A session's history, and below it what is happening now.
import * as api from "./api.js";
import { Card } from "./card.js";
import { cell, code, output, runningCell, unrunCell } from "./cells.js";
import { $, el, fill, guarded, icon, sanitised } from "./dom.js";
import { t } from "./language.js";

export class Transcript {
  constructor(id) {
    Object.assign(this, { id, cells: new Map(), cards: new Map(), last: null, plan: null, status: null });
    for (const part of ["items", "live"]) fill($(part));
  }

  add(item) {
    const node = this.draw(item);
    if (node) $("items").append(node);
    this.last = { item, node };
  }

  draw(item) {
    switch (item.type) {
      case "task":
        this.ownCode = item.own_code;
        this.plan = null;
        this.ownLines = new Set();
        return !item.own_code && el("div.task", item.text);
      case "reply":
        if (item.reasoning) $("items").append(reasoning(item.reasoning));
        return item.html && sanitised(item.html);
      case "cell":
        for (const line of item.lines) this.ownLines?.add(plain(line));
        return this.cells.set(item.key, { node: cell(item), previous: item.previous }).get(item.key).node;
      case "unrun":
        return this.last?.item.type !== "request" && unrunCell(item.lines);
      case "note":
        return note(item.text);
      case "plan":
        if (this.plan) return void fill(this.plan, plan(item.steps));
        return (this.plan = el("div.plan", plan(item.steps)));
      case "request":
        return this.card(item.card);
      case "result":
        // The last reply was the answer itself.
        if (!this.ownCode && this.last?.item.type === "reply" && this.last.item.html === item.html) this.last.node?.remove?.();
        return answer(item, this.ownCode, this.ownLines);
    }
  }

  card(data) {
    if (this.cards.has(data.id)) return null;
    return this.cards.set(data.id, new Card(data, { readOnly: data.session_id !== this.id })).get(data.id).node;
  }

  live({ reset, items }) {
    if (reset) {
      fill($("live"));
      this.status = this.share = this.tokens = this.reasoning = this.outputs = null;
    }
    for (const item of items) {
      if (item.type === "token") (this.tokens ??= $("live").appendChild(el("div.tokens"))).append(item.text);
      if (item.type === "reasoning") (this.reasoning ??= $("live").appendChild(reasoning(""))).lastChild.append(item.text);
      if (item.type === "draft") $("live").append(draft(item, this.id));
      if (item.type === "code") this.outputs = $("live").appendChild(runningCell(item.lines)).lastChild;
      if (item.type === "output" && this.outputs) addOutput(this.outputs, item.output);
      if (item.type === "status") [this.status, this.share] = [item.text, item.share];
    }
  }

  get activity() {
    return this.status ?? t(this.outputs ? "running" : "working");
  }

  async settle(state) {
    const counted = new Set();
    for (let key = state.last_cell; key; key = this.cells.get(key)?.previous) counted.add(key);
    // A cell that arrived after this state was read is not undone, and the next state will count it.
    if (state.status !== "working") for (const [key, { node }] of this.cells) node.classList.toggle("undone", !counted.has(key));
    for (const [id, card] of this.cards) if (card.waiting && id !== state.pending) card.refresh();
    if (state.status === "waiting" && !this.cards.has(state.pending)) {
      const data = await api.get(`requests/${state.pending}`).catch(() => null);
      if (data && !this.closed) this.add({ type: "request", card: data });
    }
  }
}

function addOutput(outputs, shown) {
  const last = outputs.lastChild;
  if (shown.stream && last?.className === shown.stream) last.append(shown.text);
  else outputs.append(output(shown));
}

/** The note on an undo is worded for the model, and quotes code that the page has shown already. */
const note = (text) => el("p.note", text.startsWith("The user undid this cell.") ? t("undid") : text);

const reasoning = (text) => el("details.reasoning", el("summary.muted", t("reasoning")), el("div.tokens", text));

function plan(steps) {
  const mark = (state) => (state === "running" ? el("span.spinner") : icon({ done: "check", skipped: "close" }[state] ?? "circle"));
  const step = ({ text, state }) => el(`li.${state}`, mark(state), el("span", text), el("small.muted", t(`step.${state}`)));
  return [el("h3", t("plan")), el("ol", steps.map(step))];
}

const plain = (line) => line.map(([, text]) => text).join("").trim();
const caution = (numbers) => numbers.length > 0 && el("p.notice", t("ungrounded", { numbers: numbers.join(", ") }));

function draft({ html, ungrounded }, id) {
  const keep = el("button", { onclick: guarded(() => api.post(`sessions/${id}/keep-answer`)) }, t("draft.keep"));
  return el("div.answer.draft", sanitised(html), caution(ungrounded), el("p.fact", el("span.tag.busy", t("draft")), keep));
}

/** The answer of an attempt that disagrees. Its lines of code that the shown answer lacks are marked. */
function rival({ html, lines }, ownLines) {
  const differing = lines.flatMap((line, index) => (plain(line) && !ownLines?.has(plain(line)) ? [index + 1] : []));
  return el("div.rival", el("b", t("rival")), sanitised(html), lines.some(plain) && code(lines, new Set(differing)));
}

function answer(result, ownCode, ownLines) {
  for (const spinner of $("items").querySelectorAll(".plan .spinner")) spinner.replaceWith(icon("circle"));
  const { stop_reason: reason, ungrounded, confidence, alternatives } = result;
  const stopped = result.status === "stopped";
  return el(
    "div.answer",
    stopped && el("p.notice", t(`stop.${reason}`, {}, t("stop.other", { reason }))),
    !ownCode && result.html && sanitised(result.html),
    caution(ungrounded),
    confidence === "confirmed" && el("p.fact", el("span.tag.good", t("confirmed")), el("small.muted", t("confirmed.means"))),
    confidence === "disputed" && el("p.notice", t("disputed")),
    confidence !== "confirmed" && alternatives.map((other) => rival(other, ownLines)),
  );
}
