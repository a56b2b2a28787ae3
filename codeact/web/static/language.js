// Translates the page's own text. As on the server, a message's id is its English wording.

const CHINESE = "zh-CN";
export let language = "en";
let translations = new Map();

/** Loads the language that the user chose earlier, or else the browser's language. */
export function loadLanguage() {
  return use((localStorage.getItem("language") ?? navigator.language).startsWith("zh") ? CHINESE : "en");
}

export async function switchLanguage() {
  await use(language === "en" ? CHINESE : "en");
  localStorage.setItem("language", language);
}

async function use(wanted) {
  const response = wanted === CHINESE && (await fetch("messages/zh.json").catch(() => null));
  if (wanted === CHINESE && !response?.ok) throw new Error(t("The server cannot be reached. Try again in a moment."));
  translations = new Map(response ? Object.entries(await response.json()) : []);
  language = wanted;
}

/** Translates a message, and fills each `{name}` from `values`. The id must be a literal, so that `make messages` finds it. */
export function t(id, values = {}) {
  return translated(id).replace(/\{(\w+)\}/g, (_, name) => values[name]);
}

/** Translates the ids in index.html: `data-text` is an element's text, `data-label` its name, and `data-help` its tooltip. */
export function translatePage() {
  document.documentElement.lang = language;
  for (const node of document.querySelectorAll("[data-text]")) node.textContent = translated(node.dataset.text);
  for (const node of document.querySelectorAll("[data-label]")) {
    node.setAttribute("aria-label", translated(node.dataset.label));
    if (node.matches("button") || node.dataset.help) node.title = translated(node.dataset.help ?? node.dataset.label);
  }
  // Each language is offered under its own name.
  document.getElementById("language").textContent = language === "en" ? "中文" : "English";
}

const translated = (id) => translations.get(id) ?? id;

export function when(time) {
  const date = new Date(time);
  const today = date.toDateString() === new Date().toDateString();
  const format = today ? { hour: "2-digit", minute: "2-digit", hourCycle: "h23" } : { month: "short", day: "numeric" };
  return date.toLocaleString(language, format);
}
