// Helpers that build elements. A string is always inserted as text, and only `sanitised` inserts HTML.
import { t } from "./language.js";

export const $ = (id) => document.getElementById(id);

/** `el("p.muted", {title}, ...children)`. The attributes are optional, and children that are false or null are skipped. */
export function el(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes.filter(Boolean));
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
    else if (value !== null && value !== false) node.setAttribute(key, value);
  }
  return fill(node, children);
}

export function fill(node, ...children) {
  node.replaceChildren();
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}

/** Inserts HTML that the server has sanitised. Use it only for fields named `html`. */
export function sanitised(html) {
  const node = el("div.rich");
  node.innerHTML = html;
  for (const link of node.querySelectorAll("a")) link.title = link.href;
  return node;
}

const ICONS = {
  check: "M4 12.5l5 5L20 6.5",
  chevron: "M9 5l7 7-7 7",
  circle: "M12 3a9 9 0 100 18 9 9 0 000-18",
  close: "M6 6l12 12M18 6L6 18",
  download: "M12 4v11M7 11l5 5 5-5M5 20h14",
  file: "M6 3h8l5 5v13H6zM14 3v5h5",
  fork: "M12 21v-8L6 7V3M12 13l6-6V3",
  inbox: "M3 13l3-8h12l3 8v6H3zM3 13h5l1 3h6l1-3h5",
  leave: "M10 4H5v16h5M15 8l4 4-4 4M19 12H10",
  menu: "M4 6h16M4 12h16M4 18h16",
  plus: "M12 5v14M5 12h14",
  repeat: "M17 3l3 3-3 3M20 6H8a4 4 0 00-4 4v1M7 21l-3-3 3-3M4 18h12a4 4 0 004-4v-1",
  shield: "M12 3l8 3v6c0 4-3 8-8 9-5-1-8-5-8-9V6zM12 8v5M12 16v.1",
  stop: "M7 7h10v10H7z",
  theme: "M20 14A8 8 0 1110 4a7 7 0 0010 10",
  undo: "M8 5L4 9l4 4M4 9h11a5 5 0 010 10h-4",
  upload: "M12 16V5M7 9l5-5 5 5M5 20h14",
};

export function icon(name) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("aria-hidden", "true");
  path.setAttribute("d", ICONS[name]);
  svg.append(path);
  return svg;
}

export function toast(text) {
  const close = el("button.quiet", { "aria-label": t("Close"), onclick: () => node.remove() }, icon("close"));
  const node = el("div", el("p", text), close);
  $("toasts").append(node);
  setTimeout(() => node.remove(), 15000);
}

/** Wraps an event handler so that an error appears as a toast. */
export const showingErrors = (action) => async (event) => {
  try {
    await action(event);
  } catch (error) {
    toast(error.message);
  }
};

export function size(bytes) {
  const power = Math.min(3, Math.floor(Math.log2(bytes || 1) / 10));
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${["B", "KB", "MB", "GB"][power]}`;
}
