"""Loads a session's input tables as DataFrames, and says what the model should know of them.

Loading changes variables only. It is not a step that `undo` reverts, and it never replaces a variable that a cell has
set or changed.
"""

import ast
import re
import secrets
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import count, takewhile
from pathlib import PurePosixPath
from typing import TypeVar

from pydantic import JsonValue, TypeAdapter, ValidationError, model_validator

from codeact.analyst.tables.description import SET_ASIDE, describe
from codeact.analyst.tables.profiles import Profile, read_profiles, renamed
from codeact.errors import SandboxError
from codeact.messages import Message, Text
from codeact.runtime.blobs import digest_of
from codeact.runtime.cell import Cell, clip
from codeact.store.states import Loading
from codeact.text import listed
from codeact.values import Value
from codeact.workspace import inputs, mounts
from codeact.workspace.workspace import Workspace

T = TypeVar("T")

# Profiling is slow mainly for documents. The sandbox applies its own shorter limits within that time.
_PROFILE_SECONDS, _LOAD_SECONDS, _MATCH_SECONDS = 900, 60, 5
# With more tables or bytes than this, each table is loaded only when a cell first mentions it.
_EAGER_TABLES, _EAGER_BYTES = 8, 20 << 20
_MAX_VARIABLES, _MAX_CHANGES, _MAX_MATCHES = 30, 5, 10
# A cell that adds this suffix to a table's name gets the table as it was loaded.
_ORIGINAL = "_original"
_NAMED = re.compile(rf"\b((?:df|rel|chunks)[0-9]*)({_ORIGINAL}|{SET_ASIDE})?\b")
_DOCUMENT = re.compile(r"(?i)\.(pdf|do[ct][xm]|ppt[xm]|png|jpe?g|tiff?|bmp|webp|zip)$")
_EARLIER_RESULTS = (
    "Earlier results, and variables computed from the old tables, are out of date. Compute them again."
)
# The fingerprint of a relation or of a table that is read in chunks, neither of which holds its data in memory.
_LAZY = "lazy"
_NO_ROWS = "import pandas as pd\ndf = pd.DataFrame()"
_LAYOUT_OPTIONS = {"header", "skiprows", "skipfooter", "names", "nrows", "usecols", "dtype", "index_col"}


class Table(Value):
    """An input table. `fingerprint` is the hash of its DataFrame as it was loaded, and is empty until then."""

    path: str
    sheet: str | None
    call: str
    rows: int | None
    columns: tuple[str, ...]
    plain_read: str
    shown_whole: bool
    fingerprint: str = ""
    set_aside: str = ""
    sources: tuple[str, ...] = ()
    #: The warnings from loading the table.
    remarks: tuple[Text, ...] = ()
    #: Whether the right encoding and separator are all that pandas needs to read the file correctly.
    needs_only_format: bool = False

    @model_validator(mode="before")
    @classmethod
    def _upgrade(cls, fields: object) -> object:
        """A catalogue that was stored without `needs_only_format` recorded it as this sentence."""
        if isinstance(fields, dict) and "needs_only_format" not in fields:
            stored = fields.get("plain_read") == "it needs the right encoding and separator"
            return fields | {"needs_only_format": stored}
        return fields


class Catalogue(Value):
    """The input tables by their variables, a hash of each input file, and the text that describes them."""

    tables: dict[str, Table] = {}
    files: dict[str, str] = {}
    text: str = ""


class Tables:
    """The input tables of one workspace. Their catalogue is part of its state, so an undo restores it too."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def catalogue(self) -> Catalogue:
        """The catalogue at the head."""
        key = self._workspace.state.tables
        return self._workspace.log.load(key, Catalogue) if key else Catalogue()

    def headings(self) -> set[str]:
        """The names of the tables' columns."""
        return {name for table in self.catalogue().tables.values() for name in table.columns}

    def update(self, tokens: int) -> tuple[str, list[str]]:
        """Profile and load the inputs that are new or changed. Returns the model's text, and the user's notes."""
        earlier, versions = self.catalogue(), self._versions()
        changed = _changed(earlier, versions)
        described = inputs.without_hidden(self._workspace, versions)
        new = [path for path in described if path in changed]
        if any(map(_DOCUMENT.search, [*new, *(earlier.files.keys() - versions.keys())])):
            # Similar documents are combined into one table, so adding or removing one means profiling them all again.
            new = [path for path in described if path in changed or _DOCUMENT.search(path)]
        outdated = _made_from(earlier, {*new, *changed})
        if not new and not outdated:
            return "", []
        edited, by_user = self._edited(outdated), self._changed_by_user(earlier, changed)
        reusable = {(t.path, t.sheet): name for name, t in outdated.items() if name not in edited}
        profiles = list(self._named(self._profile(new), reusable, earlier.tables))
        text = describe(profiles, tokens, 2 * tokens) if profiles else f"Files: {listed(new, 30)}" * bool(new)
        loadable = [profile for profile in profiles if profile.call]
        kept = {name: table for name, table in earlier.tables.items() if name not in outdated}
        tables = kept | {profile.variable: _table(profile, text) for profile in loadable}
        # A cell that deletes or rewrites a file may keep using the table that was loaded from it.
        left = {*edited, *(name for name in outdated if name not in tables and name not in by_user)}
        stale = [
            name + suffix
            for name in outdated
            for suffix in ("", _ORIGINAL, SET_ASIDE)
            if name not in left and self._exists(name + suffix)
        ]
        few = (
            len(loadable) <= _EAGER_TABLES
            and sum({p.path: p.size or 0 for p in loadable}.values()) <= _EAGER_BYTES
        )
        calls = {
            p.variable: p.call
            for p in loadable
            if p.variable in stale or (few and p.variable.startswith("df"))
        }
        for name, table in tables.items():
            if name + _ORIGINAL in stale:
                calls[name + _ORIGINAL] = renamed(table.call, name, name + _ORIGINAL)
            if name + SET_ASIDE in stale:
                calls[name + SET_ASIDE] = renamed(table.set_aside or _NO_ROWS, "df", name + SET_ASIDE)
        news = {
            name: _change_note(name, table.path, is_kept=name in left, is_reloaded=name in tables)
            for name, table in outdated.items()
            if (name in left or name in by_user) and self._exists(name)
        }
        # The earlier text shows the values that the outdated tables had.
        before = (
            "\n".join(_outline(name, table) for name, table in kept.items()) if outdated else earlier.text
        )
        whole = text if new == described else clip(f"{before}\n{text}".strip(), 8 * tokens)
        problems = self._load(Catalogue(tables=tables, files=versions, text=whole), calls, stale)
        told = list(news.values())[:_MAX_VARIABLES]
        notes = [note for name, note in news.items() if name in by_user][:_MAX_VARIABLES]
        changes = [
            Message("{subject}: {problem}", subject=p.path, problem=change)
            for p in loadable
            for change in p.changes
        ]
        return (
            "\n".join(filter(None, [text, *told, _EARLIER_RESULTS * bool(by_user), *problems])),
            [*notes, *(problems if notes else ()), *list(dict.fromkeys(changes))[:_MAX_CHANGES]],
        )

    def any_changed_by_user(self) -> bool:
        """Whether a table's file has changed since it was loaded, other than by a cell."""
        catalogue = self.catalogue()
        return bool(
            catalogue.tables and self._changed_by_user(catalogue, _changed(catalogue, self._versions()))
        )

    def profiles(self) -> list[Profile]:
        """Profile all the inputs, and load none."""
        versions = self._versions()
        shown = set(inputs.without_hidden(self._workspace, versions))
        return self._profile([path for path in versions if path in shown or not path.startswith("/data/")])

    def checksum(self, profile: Profile) -> str:
        """A hash of the files that a table comes from, or of their sizes and times if they are mounted."""
        versions = self._versions()
        own = [
            next((versions[place] for place in _with_folders(path) if place in versions), path)
            for path in profile.sources or [profile.path]
        ]
        return digest_of("".join(own).encode())[:12]

    def load_as(self, profiles: list[Profile], tokens: int) -> list[str]:
        """Make these the input tables, and load each into its `variable`. Returns a message for each failure."""
        text = describe(profiles, tokens) if profiles else ""
        catalogue = Catalogue(
            tables={p.variable: _table(p, text) for p in profiles}, files=self._versions(), text=text
        )
        calls = {profile.variable: profile.call for profile in profiles}
        for name, table in catalogue.tables.items():
            if name + _ORIGINAL in self._variables():
                calls[name + _ORIGINAL] = renamed(table.call, name, name + _ORIGINAL)
        return self._load(catalogue, calls, calls)

    def load_used(self, code: str) -> None:
        """Load the tables that the code mentions, if they are not loaded yet."""
        named = {found[0]: found for found in _NAMED.finditer(code) if found[0] not in self._variables()}
        catalogue = self.catalogue() if named else Catalogue()
        calls = {}
        for name, found in named.items():
            if (table := catalogue.tables.get(found[1])) and found[2] != SET_ASIDE:
                calls[name] = renamed(table.call, found[1], name)
            elif table and table.set_aside:
                calls[name] = renamed(table.set_aside, "df", name)
        if calls:
            self._workspace.notes += self._load(catalogue, calls)

    def hints(self, question: str) -> str:
        """Tell the model which tables cells have changed, and which values match words of the question."""
        variables, lines = self._workspace.state.namespace.variables, []
        tables = {name: table for name, table in self.catalogue().tables.items() if name in variables}
        for name, table in tables.items():
            if table.fingerprint not in ("", _LAZY) and not variables[name].startswith(
                f"DataFrame ({table.rows},"
            ):
                lines.append(f"Earlier cells changed {name}. {name}{_ORIGINAL} is the whole table.")
        if names := list(tables):
            raw = self._workspace.sandbox().inspect("matches", _MATCH_SECONDS, names=names, question=question)
            found = [m for m in validated(list[tuple[str, str, str]], raw, []) if m[0] in tables]
            columns: dict[str, list[str]] = {}
            for name, column, value in found[:_MAX_MATCHES]:
                if not tables[name].shown_whole:
                    columns.setdefault(f"{name}[{column[:200]!r}]", []).append(repr(value[:200]))
            lines += [f"{column} has {', '.join(values)}" for column, values in columns.items()]
            # A small model that sees a whole table mistakes its first column for the index.
            lines += [
                _selection(name, tables[name], column[:200], value[:200], question)
                for name, column, value in found[:1]
                if tables[name].shown_whole
            ]
        return "\n".join(lines)

    def rereading_warning(self, cell: Cell) -> str:
        """The warning for a cell that read an input file by itself, and so got a worse table than the loaded one."""
        if not (reads := list(_plain_reads(cell.code))):
            return ""
        variables = self._workspace.state.namespace.variables
        for name, table in self.catalogue().tables.items():
            for path, options in reads:
                sheet = options.get("sheet_name")
                if not table.plain_read or path != table.path or sheet not in (None, 0, table.sheet):
                    continue
                if table.needs_only_format and cell.status == "ok" and options:
                    continue
                replaced = name in variables and name in self._edited({name: table})
                better = name + _ORIGINAL if replaced else name
                return (
                    f"Warning: read like this, {path!r} is a worse table: {table.plain_read}. "
                    f"Do not read the file. Use the DataFrame {better}, which is already loaded."
                )
        return ""

    def _versions(self) -> dict[str, str]:
        """For each input, a value that changes whenever its content does."""
        workspace = self._workspace
        files = workspace.listing.files
        versions = {
            path: digest_of("".join(files[path].chunks).encode())[:16] for path in workspace.listing.inputs
        }
        return versions | mounts.stamps(workspace)

    def _profile(self, paths: list[str]) -> list[Profile]:
        if not paths:
            return []
        return read_profiles(self._workspace.sandbox().inspect("profile", _PROFILE_SECONDS, paths=paths))

    def _changed_by_user(self, catalogue: Catalogue, changed: set[str]) -> dict[str, Table]:
        """The tables that come from files in `changed`, except files whose current content a cell wrote."""
        workspace, by_cells = self._workspace, set[str]()
        sources = {p for t in _made_from(catalogue, changed).values() for p in (t.path, *t.sources)}
        unexplained = {path for path in sources & changed if not path.startswith("/")}
        for step in takewhile(lambda _: unexplained, workspace.steps() if unexplained else ()):
            for path in unexplained & {change.path for change in (step.cell.changes if step.cell else ())}:
                unexplained.remove(path)
                then, now = (
                    workspace.listing_at(step.after).files.get(path),
                    workspace.listing.files.get(path),
                )
                if now.same_content(then) if now else then is None:
                    by_cells.add(path)
        return _made_from(catalogue, changed - by_cells)

    def _exists(self, name: str) -> bool:
        namespace = self._workspace.state.namespace
        return name in namespace.variables or name in namespace.skipped

    def _variables(self) -> Collection[str]:
        return self._workspace.state.namespace.variables

    def _edited(self, tables: dict[str, Table]) -> list[str]:
        """The names of the tables whose variables have changed since they were loaded."""
        if not (names := list(filter(self._exists, tables))):
            return []
        raw = self._workspace.sandbox().inspect("fingerprints", _LOAD_SECONDS, names=names)
        now = validated(dict[str, str], raw, dict.fromkeys(names, ""))
        return [
            name for name in names if name in now and (not now[name] or now[name] != tables[name].fingerprint)
        ]

    def _named(
        self, profiles: list[Profile], reusable: dict[tuple[str, str | None], str], known: Collection[str]
    ) -> Iterator[Profile]:
        """The profiles, each table with a variable of its own."""
        taken = {
            *known,
            *self._variables(),
            *self._workspace.state.namespace.skipped,
            *self._workspace.spec.tools,
        }
        totals = Counter(profile.variable for profile in profiles if profile.call)
        numbers = {stem: count(2 if stem in taken else 1) for stem in totals}
        for profile in profiles:
            if not profile.call:
                yield profile
                continue
            stem = profile.variable
            name = reusable.get((profile.path, profile.table), "")
            if not name.startswith(stem):
                alone = totals[stem] == 1 and taken.isdisjoint({stem, f"{stem}1"})
                name = (
                    stem if alone else next(f"{stem}{n}" for n in numbers[stem] if f"{stem}{n}" not in taken)
                )
            yield profile.model_copy(update={"variable": name, "call": renamed(profile.call, stem, name)})

    def _load(self, catalogue: Catalogue, calls: dict[str, str], replace: Collection[str] = ()) -> list[str]:
        """Delete the variables in `replace`, run the calls, and commit the variables with the catalogue.

        Returns a message for each call that failed.
        """
        workspace, snapshot = self._workspace, None
        results: dict[str, dict[str, str]] = {}
        if calls or replace:
            sandbox, seconds = workspace.sandbox_for_cell(), workspace.spec.limits.timeout
            raw = sandbox.inspect(
                "load tables", max(seconds, _LOAD_SECONDS), calls=calls, replace=list(replace)
            )
            failed: dict[str, dict[str, str]] = {
                name: {"error": Message("it needs more time or memory")} for name in calls
            }
            results = {
                n: r for n, r in validated(dict[str, dict[str, str]], raw, failed).items() if n in calls
            }
            if raw is None and replace:
                # The kernel was lost, and restoring it brings back the old tables, so delete them again.
                sandbox = workspace.sandbox_for_cell()
                raw = sandbox.inspect("load tables", _LOAD_SECONDS, calls={}, replace=list(replace))
                if raw is None:
                    raise SandboxError(Message("The sandbox could not examine the tables. Raise its memory."))
            snapshot = sandbox.snapshot() if raw is not None else None
        loaded = {name: result["fingerprint"] for name, result in results.items() if "fingerprint" in result}
        tables = {
            name: table.model_copy(update={"fingerprint": loaded[name][:64]}) if name in loaded else table
            for name, table in catalogue.tables.items()
        }
        key = workspace.log.keep(catalogue.model_copy(update={"tables": tables}))
        with workspace.moving_to(workspace.keep_variables(snapshot, key)):
            if loaded:
                loading = Loading(
                    code=_as_one_script([calls[name] for name in loaded]), step=workspace.state.step
                )
                workspace.log.append(f"loading {secrets.token_hex(6)}", "loading", loading)
        return [
            Message("{name} could not be loaded: {error!r}.", name=name, error=error[:300])
            for name, result in results.items()
            if (error := result.get("error"))
        ]


def _change_note(name: str, path: str, is_kept: bool, is_reloaded: bool) -> str:
    """Say what happened to the variable `name` after its file changed."""
    if is_kept:
        return Message("{name} is from before {path!r} changed.", name=name, path=path)
    if is_reloaded:
        return Message("{name} was loaded again, since {path!r} changed.", name=name, path=path)
    return Message(
        "{name} was deleted, since {path!r} is gone or no longer holds that table.", name=name, path=path
    )


def _changed(catalogue: Catalogue, versions: dict[str, str]) -> set[str]:
    """The inputs that are new, changed or gone since the catalogue was made."""
    return {path for path in {*versions, *catalogue.files} if versions.get(path) != catalogue.files.get(path)}


def _made_from(catalogue: Catalogue, paths: set[str]) -> dict[str, Table]:
    """The tables that come from one of these files or folders."""
    return {
        name: table
        for name, table in catalogue.tables.items()
        if any(not paths.isdisjoint(_with_folders(path)) for path in (table.path, *table.sources))
    }


def _with_folders(path: str) -> list[str]:
    return [path, *map(str, PurePosixPath(path).parents)]


def _outline(name: str, table: Table) -> str:
    """A short description of a table whose profile is not available."""
    place = repr(table.path) if table.sheet is None else f"{table.path!r} [{table.sheet!r}]"
    columns = listed(list(map(repr, table.columns)), 30)
    return "\n".join(
        [
            f"{name} (from {place}) has the columns {columns}.",
            *(f"Note: {remark}" for remark in table.remarks),
        ]
    )


def _table(profile: Profile, description: str) -> Table:
    return Table(
        path=profile.path,
        sheet=profile.table,
        call=profile.call,
        rows=None if profile.estimated else profile.rows,
        columns=tuple(column.name for column in profile.columns),
        plain_read=profile.plain_read,
        needs_only_format=profile.needs_only_format,
        set_aside=profile.set_aside,
        sources=profile.sources,
        remarks=profile.warnings,
        shown_whole=f"\nAll of {profile.variable}:\n" in description,
    )


def _selection(name: str, table: Table, column: str, value: str, question: str) -> str:
    """An example that selects the rows with `value`, and the other column that the question names, if it names one."""
    rows, rest = f"{name}[{column!r}] == {value!r}", question.replace(value, " ")
    named = [other for other in table.columns if other != column and len(other) > 1 and other in rest]
    chosen = f"{name}.loc[{rows}, {named[0]!r}]" if len(named) == 1 else f"{name}[{rows}]"
    return f"Select rows like this: {chosen}"


def validated(kind: type[T], raw: JsonValue, otherwise: T) -> T:
    """What the sandbox sent if it has the type `kind`, and `otherwise` if not."""
    try:
        return TypeAdapter(kind).validate_python(raw)
    except ValidationError:
        return otherwise


def _as_one_script(calls: list[str]) -> str:
    lines = [line for call in calls for line in call.split("\n")]
    imports = dict.fromkeys(line for line in lines if line.startswith("import "))
    return "\n".join([*imports, *(line for line in lines if line not in imports)])


def _plain_reads(code: str) -> Iterator[tuple[str, dict[str, object]]]:
    """The path and the options of each `read_csv` and `read_excel` that says nothing of the table's layout."""
    try:
        nodes = list(ast.walk(ast.parse(code))) if "read_" in code else []
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return
    texts = {
        target.id: node.value.value
        for node in nodes
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Constant)
        for target in node.targets
        if isinstance(target, ast.Name)
    }
    for node in nodes:
        match node:
            case ast.Call(func=ast.Attribute(attr="read_csv" | "read_excel"), args=[first, *_]):
                path = texts.get(first.id) if isinstance(first, ast.Name) else getattr(first, "value", None)
                options = {k.arg or "": getattr(k.value, "value", None) for k in node.keywords}
                if isinstance(path, str) and _LAYOUT_OPTIONS.isdisjoint(options):
                    yield path.removeprefix("/workspace/").removeprefix("./"), options
