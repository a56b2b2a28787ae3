// Starts the page: signs in, shows the view that the address names, and keeps the sidebar up to date.
import * as api from "./api.js";
import { wireComposer } from "./composer.js";
import { $, showingErrors, icon, toast } from "./dom.js";
import { InboxView } from "./inbox.js";
import { loadLanguage, switchLanguage, t, translatePage } from "./language.js";
import { SessionView } from "./session.js";
import { drawSidebar, titleOf } from "./sidebar.js";

const POLL_MS = 2000;
const PAGE = 100;
let [about, view, sessions, waiting, limit] = [null, null, [], 0, PAGE];
let [refreshing, again] = [false, false];

async function start() {
  const token = location.hash.match(/^#token=(.+)/)?.[1];
  if (token) {
    localStorage.setItem("token", token);
    history.replaceState(null, "", "#/");
  }
  if (!localStorage.getItem("token")) return signOut();
  try {
    about = await api.get("about");
  } catch (error) {
    $("sign-in").hidden = false;
    $("sign-in-error").textContent = error.status === 401 ? t("That token is not valid. The server may have restarted, or the token was revoked.") : error.message;
    return;
  }
  $("sign-in").hidden = true;
  $("app").hidden = false;
  $("token").value = $("sign-in-error").textContent = "";
  $("who").textContent = about.name;
  route();
}

function signOut() {
  view?.close();
  about = view = null;
  $("app").hidden = true;
  $("sign-in").hidden = false;
  $("token").focus();
}

function route() {
  const inbox = location.hash === "#/inbox" || about.roles.every((role) => role === "approve");
  view?.close();
  view = inbox ? new InboxView() : new SessionView(location.hash.match(/^#\/s\/(\w+)$/)?.[1] ?? null, about);
  $("inbox").hidden = !inbox;
  $("session").hidden = inbox;
  openDrawer(null);
  if (inbox || matchMedia("(pointer: fine)").matches) focusView();
  drawFrame();
  refresh();
}

const focusView = () => $(view instanceof InboxView ? "inbox" : "text").focus();

function drawFrame() {
  const showMore = () => {
    limit += PAGE;
    refresh();
  };
  drawSidebar(sessions, waiting, sessions.length === limit && showMore);
  const session = sessions.find(({ id }) => id === view.id);
  const title = view instanceof InboxView ? t("Inbox") : session || !view.id ? titleOf(session) : view.id;
  $("title").textContent = title;
  document.title = `${waiting ? `(${waiting}) ` : ""}${title} · codeact`;
}

async function refresh() {
  again = refreshing;
  if (refreshing || !about) return;
  refreshing = true;
  try {
    const [rows, requests] = await Promise.all([api.get(`sessions?limit=${limit}`), api.get("requests")]);
    [sessions, waiting] = [rows, requests.count];
    $("offline").hidden = true;
    if (view) drawFrame();
    if (view instanceof InboxView) await view.update(requests);
  } catch (error) {
    $("offline").hidden = error.status < 500;
  }
  refreshing = false;
  if (again) refresh();
}

function openDrawer(name) {
  $("app").dataset.drawer = name ?? "";
  $("menu").setAttribute("aria-expanded", name === "side");
  $("show-files").setAttribute("aria-expanded", name === "panel");
  if (name) $(name).querySelector("a, button")?.focus();
}

function switchTheme() {
  const dark = matchMedia("(prefers-color-scheme: dark)").matches;
  const now = document.documentElement.dataset.theme || (dark ? "dark" : "light");
  document.documentElement.dataset.theme = now === "dark" ? "light" : "dark";
  localStorage.setItem("theme", document.documentElement.dataset.theme);
}

function wireFiles() {
  for (const id of ["attach", "drop"]) $(id).addEventListener("click", () => $("picker").click());
  $("picker").addEventListener("change", () => {
    view.upload([...$("picker").files]);
    $("picker").value = "";
  });
  for (const type of ["dragover", "dragleave", "drop"]) {
    addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      document.body.classList.toggle("dragging", type === "dragover");
      if (type !== "drop") return;
      if ([...event.dataTransfer.items].some((item) => item.webkitGetAsEntry()?.isDirectory)) toast(t("Drop files, not folders."));
      else view?.upload?.([...event.dataTransfer.files]);
    });
  }
}

function wire() {
  const clicks = {
    skip: focusView,
    menu: () => openDrawer("side"),
    "show-files": () => openDrawer("panel"),
    shade: () => openDrawer(null),
    theme: switchTheme,
    language: showingErrors(async () => {
      await switchLanguage();
      translatePage();
      route();
    }),
    "sign-out": () => {
      localStorage.removeItem("token");
      sessionStorage.clear();
      location.reload();
    },
  };
  for (const [id, action] of Object.entries(clicks)) $(id).addEventListener("click", action);
  for (const id of ["stop", "undo", "fork", "export", "recipe"]) $(id).addEventListener("click", showingErrors(() => view[id]()));
  $("report").addEventListener("change", showingErrors(({ target }) => {
    const format = target.value;
    target.value = "";
    return view.report(format);
  }));
  $("side").addEventListener("click", (event) => event.target.closest("a") && openDrawer(null));
  $("sign-in").addEventListener("submit", (event) => {
    event.preventDefault();
    localStorage.setItem("token", $("token").value.trim());
    start();
  });
  addEventListener("keydown", (event) => event.key === "Escape" && openDrawer(null));
  addEventListener("hashchange", () => (about && !location.hash.startsWith("#token=") ? route() : start()));
  addEventListener("signed-out", signOut);
  addEventListener("changed", refresh);
  setInterval(() => document.hidden || refresh(), POLL_MS);
  wireComposer((text, mode) => view.send(text, mode));
  wireFiles();
}

document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
for (const node of document.querySelectorAll("[data-icon]")) node.prepend(icon(node.dataset.icon));
await showingErrors(loadLanguage)();
translatePage();
wire();
start();
