// The panel beside a session: its files, its variables and how it is set up.
import * as api from "./api.js";
import { $, el, fill, guarded, icon, size } from "./dom.js";
import { t } from "./language.js";

export function drawPanel(state) {
  const file = ({ path, name, size: bytes }) => {
    const address = `sessions/${state.id}/files?${new URLSearchParams({ path })}`;
    const onclick = guarded(() => api.download(address, name.split("/").pop()));
    return el("button.row", { onclick, title: t("download", { name }) }, icon("file"), el("span", name), el("small", size(bytes)));
  };
  const variable = ([name, text]) => el("p", { title: text }, el("code", name), el("small", text));
  const group = (name, rows) => rows.length > 0 && [el("h2", t(name)), rows];
  const inputs = state.files.filter(({ input }) => input).map(file);
  const unlisted = state.file_count - state.files.length;
  const remove = guarded(async () => {
    const copies = Object.entries(await api.get(`sessions/${state.id}/only-copies`));
    const named = (paths) => paths.slice(0, 10).join(", ") + (paths.length > 10 ? ", …" : "");
    const warnings = copies.filter(([, paths]) => paths.length).map(([kind, paths]) => t(`delete.${kind}`, { names: named(paths) }));
    if (!confirm([...warnings, t("delete.confirm")].join("\n\n"))) return;
    await api.remove(`sessions/${state.id}?force=true`);
    location.hash = "#/";
  });
  fill(
    $("panel"),
    group("files.inputs", inputs.length ? inputs : [el("p.muted", t("files.none"))]),
    group("files.made", state.files.filter(({ input }) => !input).map(file)),
    unlisted > 0 && el("p.muted", t("more", { count: unlisted })),
    group("variables", Object.entries(state.variables).map(variable)),
    state.folder && group("card.folder", [el("p", t("card.writesTo", state))]),
    group("model", [el("p", state.model === "<object>" ? t("model.own") : state.model)]),
    el("button.quiet", { onclick: remove, disabled: state.status === "working" }, t("delete")),
  );
}
