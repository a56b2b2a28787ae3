// The text box for a task or for code. Its draft survives a reload.
import { $, el, fill, showingErrors } from "./dom.js";
import { modeLabel } from "./labels.js";
import { t } from "./language.js";

const MODES = ["codeact", "react", "plan", "replan", "reflect", "auto", "python"];
let draft = null;

export function openComposer(id, mode) {
  draft = `draft ${id ?? ""}`;
  fill($("mode"), MODES.map((value) => el("option", { value }, modeLabel(value))));
  $("text").value = sessionStorage.getItem(draft) ?? "";
  setMode(sessionStorage.getItem(`${draft} mode`) ?? mode);
}

/** Stores the draft under the id that a new session has just received. */
export function moveDraft(id) {
  sessionStorage.removeItem(draft);
  draft = `draft ${id}`;
  setText($("text").value);
  sessionStorage.setItem(`${draft} mode`, $("mode").value);
}

/** Selects the session's mode, unless the user has already chosen another. */
export const suggestMode = (mode) => setMode(sessionStorage.getItem(`${draft} mode`) ?? mode);

export function setText(text) {
  $("text").value = text;
  sessionStorage.setItem(draft, text);
}

function setMode(mode) {
  $("mode").value = mode;
  $("text").classList.toggle("own-code", mode === "python");
  $("text").spellcheck = mode !== "python";
  $("text").placeholder = mode === "python" ? t("Your own Python. Ctrl+Enter runs it.") : t("Ask about your data…");
}

export function wireComposer(send) {
  $("text").addEventListener("input", () => sessionStorage.setItem(draft, $("text").value));
  $("mode").addEventListener("change", () => {
    sessionStorage.setItem(`${draft} mode`, $("mode").value);
    setMode($("mode").value);
  });
  $("text").addEventListener("keydown", (event) => {
    // Enter also picks a candidate in an input method. Safari reports that only by the key code.
    if (event.key !== "Enter" || event.isComposing || event.keyCode === 229) return;
    if (event.ctrlKey || event.metaKey || (!event.shiftKey && $("mode").value !== "python")) {
      event.preventDefault();
      $("send").click();
    }
  });
  $("composer").addEventListener("submit", showingErrors(async (event) => {
    event.preventDefault();
    const text = $("text").value;
    if (!text.trim()) return;
    const id = await send(text, $("mode").value);
    if (draft !== `draft ${id}`) sessionStorage.removeItem(`draft ${id}`);
    else if ($("text").value === text) setText("");
  }));
}
