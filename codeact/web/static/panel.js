// The panel beside a session: its files, its variables and its configuration.
import * as api from "./api.js";
import { $, el, fill, showingErrors, icon, size } from "./dom.js";
import { onlyCopyWarning } from "./labels.js";
import { t } from "./language.js";

export function drawPanel(state) {
  const file = ({ path, name, size: bytes }) => {
    const address = `sessions/${state.id}/files?${new URLSearchParams({ path })}`;
    const onclick = showingErrors(() => api.download(address, name.split("/").pop()));
    return el("button.row", { onclick, title: t("Download {name}", { name }) }, icon("file"), el("span", name), el("small", size(bytes)));
  };
  const variable = ([name, text]) => el("p", { title: text }, el("code", name), el("small", text));
  const group = (heading, rows) => rows.length > 0 && [el("h2", heading), rows];
  const inputs = state.files.filter(({ input }) => input).map(file);
  const unlisted = state.file_count - state.files.length;
  const remove = showingErrors(async () => {
    const copies = Object.entries(await api.get(`sessions/${state.id}/only-copies`));
    const named = (paths) => paths.slice(0, 10).join(", ") + (paths.length > 10 ? ", …" : "");
    const warnings = copies.filter(([, paths]) => paths.length).map(([kind, paths]) => onlyCopyWarning(kind, { names: named(paths) }));
    if (!confirm([...warnings, t("Delete this session and its files? This cannot be undone.")].join("\n\n"))) return;
    await api.remove(`sessions/${state.id}?force=true`);
    location.hash = "#/";
  });
  fill(
    $("panel"),
    group(t("Your files"), inputs.length ? inputs : [el("p.muted", t("None yet. Drop some on the page."))]),
    group(t("Created in this session"), state.files.filter(({ input }) => !input).map(file)),
    unlisted > 0 && el("p.muted", t("and {count} more", { count: unlisted })),
    group(t("Variables"), Object.entries(state.variables).map(variable)),
    state.folder && group(t("Folder"), [el("p", t("Changes are written to {folder}", state))]),
    group(t("Model"), [el("p", state.model === "<object>" ? t("Set by a program") : state.model)]),
    el("button.quiet", { onclick: remove, disabled: state.status === "working" }, t("Delete this session")),
  );
}
