// Draws a cell: its code, its outputs and the files that it changed.
import { el, icon, sanitised } from "./dom.js";
import { changeLabel, failureLabel } from "./labels.js";
import { t } from "./language.js";

const MAX_CHANGES = 20;

export function code(lines, flagged = new Set()) {
  const piece = ([style, text]) => (style ? el(`span.${style}`, text) : text);
  return el("pre.code", lines.map((line, index) => el(flagged.has(index + 1) ? "span.flagged" : "span", line.map(piece))));
}

export function output(shown) {
  if (shown.image) return el("img", { src: shown.image, alt: t("A plot that the code drew") });
  if (shown.html) return sanitised(shown.html);
  return shown.text && el("pre", { class: shown.stream }, shown.text);
}

export function change({ kind, path }, tone = "") {
  return el("p.fact", el(`span.tag.${tone}`, changeLabel(kind)), el("code", path));
}

function source(lines, open, ...heading) {
  return el("details", { open }, el("summary", icon("chevron"), heading), code(lines));
}

export function cell(item) {
  const failed = item.status !== "ok";
  const hasTraceback = item.outputs.some((shown) => shown.stream === "error");
  const rest = item.changes.length - MAX_CHANGES;
  return el(
    "article.cell",
    source(
      item.lines, true, el("b", "Python"),
      failed && el("span.tag.bad", failureLabel(item.status)),
      item.truncated && el("span.tag", t("Output shortened")),
      el("span.tag.if-undone", t("Undone")),
      el("small", t("{count} s", { count: item.seconds.toFixed(1) })),
    ),
    el("div.outputs", item.outputs.map(output), item.error && !hasTraceback && el("pre.error", item.error)),
    el("div.changes", item.changes.slice(0, MAX_CHANGES).map((each) => change(each)), rest > 0 && t("and {count} more", { count: rest })),
  );
}

export const runningCell = (lines) => el("article.cell", source(lines, true, el("b", "Python")), el("div.outputs"));
export const unrunCell = (lines) => el("article.cell", source(lines, false, t("Code that was rejected")));
