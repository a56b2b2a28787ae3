// The page's own words, in the reader's language.
import en from "./words-en.js";
import zh from "./words-zh.js";

const chosen = () => (localStorage.getItem("language") ?? navigator.language).startsWith("zh") ? "zh-CN" : "en";
export let language = chosen();

export function switchLanguage() {
  localStorage.setItem("language", language === "en" ? "zh-CN" : "en");
  language = chosen();
}

/** The words for `key`, with each `{name}` filled from `values`. */
export function t(key, values = {}, otherwise = key) {
  const text = (language === "en" ? en : zh)[key];
  return text?.replace(/\{(\w+)\}/g, (_, name) => values[name]) ?? otherwise;
}

export function when(time) {
  const date = new Date(time);
  const today = date.toDateString() === new Date().toDateString();
  const format = today ? { hour: "2-digit", minute: "2-digit", hourCycle: "h23" } : { month: "short", day: "numeric" };
  return date.toLocaleString(language, format);
}
