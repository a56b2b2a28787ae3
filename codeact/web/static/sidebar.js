// The sidebar: the list of sessions, and the number of waiting requests.
import { $, el, fill } from "./dom.js";
import { statusLabel } from "./labels.js";
import { language, t, when } from "./language.js";

let drawn = null;

export const titleOf = (session) => session?.title || t("New session");

export function drawSidebar(sessions, waiting, showMore) {
  const contents = JSON.stringify([sessions, waiting, location.hash, language]);
  if (contents === drawn) return;
  drawn = contents;
  const focused = $("sessions").querySelector("a:focus")?.hash;
  fill($("sessions"), sessions.map(row), showMore && el("button.quiet", { onclick: showMore }, t("Show older")));
  for (const link of $("side").querySelectorAll("a")) {
    if (link.hash === (location.hash || "#/")) link.setAttribute("aria-current", "page");
    else link.removeAttribute("aria-current");
    if (link.hash === focused) link.focus();
  }
  $("waiting").hidden = !waiting;
  $("waiting").textContent = waiting;
  $("menu").classList.toggle("alert", waiting > 0);
}

function row(session) {
  const mark = (name, state) => el(name, { role: "img", "aria-label": statusLabel(state) });
  return el(
    "a.row", { href: `#/s/${session.id}`, title: titleOf(session) },
    el("span", titleOf(session)),
    session.working ? mark("span.spinner", "working") : session.waiting ? mark("i.dot", "waiting") : el("small", when(session.updated)),
  );
}
