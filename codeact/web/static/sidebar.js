// The side bar: the sessions, and how much is waiting.
import { $, el, fill } from "./dom.js";
import { language, t, when } from "./language.js";

let drawn = null;

export const titleOf = (session) => session?.title || t("newSession");

export function drawSidebar(sessions, waiting, showMore) {
  const picture = JSON.stringify([sessions, waiting, location.hash, language]);
  if (picture === drawn) return;
  drawn = picture;
  const focused = $("sessions").querySelector("a:focus")?.hash;
  fill($("sessions"), sessions.map(row), showMore && el("button.quiet", { onclick: showMore }, t("older")));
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
  const mark = (name, state) => el(name, { role: "img", "aria-label": t(`state.${state}`) });
  return el(
    "a.row", { href: `#/s/${session.id}`, title: titleOf(session) },
    el("span", titleOf(session)),
    session.working ? mark("span.spinner", "working") : session.waiting ? mark("i.dot", "waiting") : el("small", when(session.updated)),
  );
}
