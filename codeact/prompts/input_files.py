"""Describes the input files to the model within a token budget: each once, and again when it changes."""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError

from codeact.models.model import estimate_tokens
from codeact.runtime.blobs import digest_of
from codeact.runtime.cell import Cell, clip
from codeact.text import listed
from codeact.values import Value
from codeact.workspace.workspace import Workspace

_MAX_PROFILES = 1500
_NAME = re.compile(r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*"|\b(df|rel|chunks)\b""")

_PROFILE_SECONDS = 60
_MAX_VARIABLES = 30


def _first(count: int) -> BeforeValidator:
    return BeforeValidator(lambda value: value[:count] if isinstance(value, list | tuple | str) else value)


def _one_line(text: str) -> str:
    return "".join(char if char.isprintable() else " " for char in text)


def _python(source: str) -> str:
    """Accept only valid Python that cannot close its code fence and so add text to the prompt."""
    if any(not line.isprintable() or line.lstrip().startswith(("```", "~~~")) for line in source.split("\n")):
        raise ValueError("not plain source")
    try:
        ast.parse(source)
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError("not Python") from None
    return source


_Text = Annotated[str, _first(1000)]
_Sentence = Annotated[str, _first(300), AfterValidator(_one_line)]
_Count = Annotated[int, Field(ge=0, lt=10**18)]


class Column(Value):
    """One column. `missing` is None when some values are missing but they were not counted."""

    name: _Text
    type: Annotated[str, Field(pattern=r"^[a-z0-9-]{1,20}$")]
    missing: _Count | None = 0
    samples: Annotated[tuple[Annotated[str, _first(40)], ...], _first(6)] = ()
    complete: bool = False
    """Whether `samples` holds every distinct value."""


class Profile(Value):
    """The description of one table in an input file or, when `call` is empty, of a file with no table."""

    path: _Text
    table: _Text | None = None
    """The sheet or table, in a file that has several."""
    size: _Count | None = None
    call: Annotated[str, Field(max_length=30_000), AfterValidator(_python)] = ""
    """Source, with its imports, that leaves the table in `variable`."""
    variable: Annotated[str, Field(pattern=r"^(df|rel|chunks)[0-9]{0,4}$")] = "df"
    rows: _Count | None = None
    estimated: bool = False
    width: _Count = 0
    columns: Annotated[tuple[Column, ...], _first(500)] = ()
    warnings: Annotated[tuple[_Sentence, ...], _first(20)] = ()
    notes: Annotated[tuple[_Sentence, ...], _first(5)] = ()
    about: _Sentence = ""
    """What a file that holds no table is."""
    error: _Sentence = ""
    """Why the file cannot be read."""
    unlisted: _Count = 0
    """How many files after this one have no profile at all."""


def read_profiles(raw: object) -> list[Profile]:
    """Validate the profiles that the sandbox sent, and give each table its own variable. Never raises."""
    items = raw[:_MAX_PROFILES] if isinstance(raw, list) else []
    profiles = [profile for item in items if (profile := _read(item))]
    totals = Counter(profile.variable for profile in profiles if profile.call)
    counts: Counter[str] = Counter()
    for index, profile in enumerate(profiles):
        if profile.call and totals[profile.variable] > 1:
            counts[profile.variable] += 1
            profiles[index] = _renamed(profile, f"{profile.variable}{counts[profile.variable]}")
    return profiles


def _read(item: object) -> Profile | None:
    if not isinstance(item, dict):
        return None
    for fields in (item, {"path": item.get("path"), "about": "not examined"}):
        try:
            return Profile.model_validate(fields)
        except ValidationError:
            continue
    return None


def _renamed(profile: Profile, variable: str) -> Profile:
    call = _NAME.sub(lambda match: variable if match[1] == profile.variable else match[0], profile.call)
    return profile.model_copy(update={"call": call, "variable": variable})


@dataclass(frozen=True)
class _Detail:
    """A level of detail for the description. Each number is the most items of that kind to show."""

    samples: Literal["all", "categories", "none"] = "all"
    by_type: bool = False
    calls: int = 4
    files: int = 30
    columns: int = 500
    groups: int = _MAX_PROFILES
    warnings: int = 20
    call_length: int = 30_000


def describe(profiles: Sequence[Profile], budget_tokens: int = 600) -> str:
    """The text for the prompt: the fullest that fits the budget."""
    groups: dict[object, list[Profile]] = {}
    for profile in profiles:
        names = tuple(column.name for column in profile.columns)
        key = (names, profile.width) if profile.call else (profile.error, profile.about)
        groups.setdefault(key, []).append(profile)
    ordered = sorted(groups.values(), key=lambda group: (not group[0].call, not group[0].error))
    text = ""
    for detail in _details():
        if min(len(ordered), detail.groups) * 5 > budget_tokens and detail.groups:
            continue  # Even their names would not fit.
        text = _render(ordered, detail, budget_tokens)
        if estimate_tokens(text) <= budget_tokens:
            return text
    while text and estimate_tokens(text) > budget_tokens:
        text = text[: len(text) * 3 // 4]
    return text


def _details() -> Iterator[_Detail]:
    detail = _Detail()
    yield detail
    yield (detail := replace(detail, samples="categories"))
    yield (detail := replace(detail, samples="none"))
    yield (detail := replace(detail, files=12))
    yield (detail := replace(detail, by_type=True))
    yield (detail := replace(detail, calls=1))
    yield (detail := replace(detail, files=4))
    for columns in (300, 200, 150, 120, 100, 80, 65, 50, 40, 30, 24, 18, 12, 8):
        yield (detail := replace(detail, columns=columns))
    for groups in (16, 12, 9, 7, 6, 5, 4, 3, 2, 1):
        yield replace(detail, groups=groups, files=12)
        yield replace(detail, groups=groups)
    for warnings in (20, 8, 4, 2, 1, 0):
        yield replace(detail, groups=1, files=1, columns=3, warnings=warnings)
        yield replace(detail, groups=1, files=1, columns=3, warnings=warnings, call_length=300)
    yield replace(detail, groups=0, files=1, warnings=0)


def _render(groups: list[list[Profile]], detail: _Detail, budget: int) -> str:
    imported: set[str] = set()
    parts = []
    for group in groups[: detail.groups]:
        parts.append(_table(group, detail, imported, budget) if group[0].call else _other(group, detail))
    if rest := [profile for group in groups[detail.groups :] for profile in group]:
        troubled = [f"{_name(p)}: {text}" for p in rest for text in (p.error, *p.warnings) if text]
        lines = [f"Not described: {_some([_name(profile) for profile in rest], detail.files)}"]
        parts.append("\n".join(lines + _warnings(troubled, min(detail.warnings, detail.files))))
    if unlisted := sum(profile.unlisted for group in groups for profile in group):
        parts.append(f"{unlisted} more files are not listed.")
    return "\n\n".join(parts)


def _name(profile: Profile) -> str:
    return repr(profile.path) if profile.table is None else f"{profile.path!r} [{profile.table!r}]"


def _some(items: list[str], limit: int) -> str:
    return ", ".join(items[:limit]) + (f" and {len(items) - limit} more" if len(items) > limit else "")


def _warnings(texts: list[str], limit: int) -> list[str]:
    more = [f"{len(texts) - limit} more warnings are not shown."] if len(texts) > limit else []
    return [f"Note: {text}" for text in texts[:limit]] + more


def _other(group: list[Profile], detail: _Detail) -> str:
    names, first = _some([_name(profile) for profile in group], detail.files), group[0]
    if first.error:
        return f"{names} cannot be read: {first.error}."
    return f"{names}: {first.about or 'not a table'}"


def _table(group: list[Profile], detail: _Detail, imported: set[str], budget: int) -> str:
    first = group[0]
    sizes = [f"{_name(p)}: {'about ' * p.estimated}{p.rows} row{'s' * (p.rows != 1)}" for p in group]
    lines = [_some(sizes, detail.files), *_calls(group, detail, imported, budget)]
    lines.append(f"{'Columns' if len(group) == 1 else 'Columns of each'}: {_columns(group, detail)}")
    if first.variable.startswith("rel"):
        query = f"SELECT count(*) FROM {first.variable}"
        lines.append(f"Too large for pandas. Query it with SQL: duckdb.sql({query!r}).df()")
    elif first.variable.startswith("chunks"):
        lines.append(f"Too large to load at once. Loop over {first.variable}; each is a DataFrame.")
    owners: dict[str, list[str]] = {}
    for profile in group:
        for text in dict.fromkeys(profile.warnings + (profile.notes if detail.samples == "all" else ())):
            owners.setdefault(text, []).append(_name(profile))
    texts = [text if len(who) == len(group) else f"{_some(who, 2)}: {text}" for text, who in owners.items()]
    return "\n".join(lines + _warnings(texts, detail.warnings))


def _calls(group: list[Profile], detail: _Detail, imported: set[str], budget: int) -> list[str]:
    """The code that loads a group's tables. Many calls that differ only in the file name are shown once."""
    ways: dict[str, list[Profile]] = {}
    for profile in group:
        way = re.sub(rf"\b{profile.variable}\b", "", profile.call).replace(repr(profile.path), "")
        ways.setdefault(way.replace(f"sheet_name={profile.table!r}", ""), []).append(profile)
    few = len(group) <= detail.calls
    shown = group if few else [same[0] for same in ways.values()][: detail.files]
    code = []
    for profile in shown:
        for line in _fitting(profile.call, min(detail.call_length, budget * 4)):
            if line not in imported:
                code.append(line)
            if line.startswith("import "):
                imported.add(line)
    lines = ["Start your code with:", "```python", *code, "```"]
    if not few and len(ways) == 1:
        lines.append("Read the others the same way.")
    elif not few:
        alike = list(ways.values())
        lines += [
            f"Like {same[0].variable}: {_some([_name(p) for p in same[1:]], detail.files)}"
            for same in alike[: detail.files]
            if same[1:]
        ]
        if unshown := sum(map(len, alike[detail.files :])):
            lines.append(f"{unshown} more need other options.")
    return lines


def _fitting(call: str, length: int) -> list[str]:
    """The call's lines, or as many whole statements as fit and a comment that says the rest is cut."""
    statements = re.split(r"\n(?! )", call)
    if len(call) <= length:
        return statements
    while len("\n".join(statements)) > length:
        statements.pop()
    return [*statements, "# The rest of the call is too long to show; inspect the header and types yourself."]


def _columns(group: list[Profile], detail: _Detail) -> str:
    shown = [_merged(same) for same in zip(*(p.columns[: detail.columns] for p in group), strict=True)]
    left = max(group[0].width, len(group[0].columns)) - len(shown)
    more = f" and {left} more (see {group[0].variable}.columns)" if left else ""
    if not detail.by_type:
        return (
            ", ".join(f"{column.name!r} {column.type}{_remarks(column, detail)}" for column in shown) + more
        )
    types: dict[str, list[str]] = {}
    for column in shown:
        types.setdefault(column.type, []).append(f"{column.name!r}{_remarks(column, detail)}")
    return "; ".join(f"{kind}: {', '.join(names)}" for kind, names in types.items()) + more


def _merged(same: tuple[Column, ...]) -> Column:
    """One description that is true of this column in every file."""
    if len(same) == 1:
        return same[0]
    samples = tuple(dict.fromkeys(sample for column in same for sample in column.samples))
    complete = all(column.complete for column in same) and len(samples) <= 6
    return same[0].model_copy(
        update={
            "type": "/".join(dict.fromkeys(column.type for column in same)),
            "missing": 0 if all(column.missing == 0 for column in same) else None,
            "samples": samples if complete else samples[:1],
            "complete": complete,
        }
    )


def _remarks(column: Column, detail: _Detail) -> str:
    remarks = []
    if column.samples and (detail.samples == "all" or (detail.samples == "categories" and column.complete)):
        remarks.append(("" if column.complete else "e.g. ") + ", ".join(map(repr, column.samples)))
    if column.missing != 0:
        remarks.append(f"{column.missing or 'some'} missing")
    return f" ({'; '.join(remarks)})" if remarks else ""


class _Described(Value):
    """What the model has been told. `files` holds a hash of each file's content at that time."""

    files: dict[str, str] = {}
    text: str = ""


def describe_new_inputs(workspace: Workspace, tokens: int) -> str:
    """A profile of the inputs that the model has not been told about. Empty if there are none."""
    earlier = workspace.log.slot("briefed", _Described) or _Described()
    files = workspace.listing.files
    marks = {path: digest_of("".join(files[path].chunks).encode())[:16] for path in workspace.listing.inputs}
    marks |= {f"/data/{name}": str(path) for name, path in workspace.mounts.items()}
    if not (new := [path for path, mark in marks.items() if earlier.files.get(path) != mark]):
        return ""
    profiles = read_profiles(workspace.sandbox().inspect("profile", _PROFILE_SECONDS, paths=new))
    text = describe(profiles, tokens) if profiles else f"Files: {listed(new, 30)}"
    whole = text if len(new) == len(marks) else clip(f"{earlier.text}\n{text}", 4 * tokens)
    workspace.log.set_slot("briefed", _Described(files=marks, text=whole))
    return text


def described(workspace: Workspace) -> str:
    """The description of the input files that the model has been given."""
    return (workspace.log.slot("briefed", _Described) or _Described()).text


def loading_hint(workspace: Workspace, cell: Cell | None) -> str:
    """The code that loads a table, repeated for a model whose cell used the variable without loading it."""
    if (
        not cell
        or not cell.error
        or not (missing := re.fullmatch(r"name '(\w+)' is not defined", cell.error.message))
    ):
        return ""
    defining = re.compile(rf"^{missing[1]} =| as {missing[1]}$", re.MULTILINE)
    blocks = re.findall(r"^```python\n.*?^```$", described(workspace), re.MULTILINE | re.DOTALL)
    return next((f"Start your code with:\n{block}" for block in blocks if defining.search(block)), "")


def recap(workspace: Workspace) -> str:
    """A summary of the files and variables, for a model that has not seen the earlier steps."""
    variables = [f"{name}: {what}" for name, what in workspace.state.namespace.variables.items()]
    table = f"Variables: {'; '.join(variables[-_MAX_VARIABLES:])}" if variables else ""
    return "\n".join(filter(None, (described(workspace), table)))
