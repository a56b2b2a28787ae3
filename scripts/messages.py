"""Finds the messages in the source, and brings the Chinese catalogue up to date: `make messages`.

Any string that reads like words counts as a message, so that none can be forgotten. One that no person sees gets itself
as its translation. An entry marked `not extracted` is wording that the source puts together, or another program's.
"""

import ast
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from babel.messages.catalog import Catalog
from babel.messages.pofile import read_po, write_po

from codeact.cli.help import paragraphs
from codeact.language import CATALOGUE, DIFF

ROOT = Path(__file__).parents[1]
NOT_EXTRACTED = "not extracted"
Key = tuple[str | None, str]
# Of these, people see only what they raise. The rest is for models, programs and the server's own SQL.
_RAISE_ONLY = re.compile(
    r"codeact/(prompts|parsing|patterns|integrations|testing|tasks/tool_cells|modes/(toolset|background|own_code|auto)"
    r"|gate/(diff/summary|workbook_advice|analysis/rules)|store/|tools/databases/(servers|schema)|reports/(html|word|workbook))"
)
# All else in the sandbox is a cell's own output.
_SHOWN_FROM_SANDBOX = re.compile(
    r"sandbox/(profile/|documents/|workspace|database_diff|kernel/(traps|forks)|namespace/)"
)
_DIFFS = re.compile(r"codeact/gate/diff/|sandbox/database_diff")
_HELP = re.compile(r"codeact/cli/(commands|recipes|app)\.py")
_WORDS = re.compile(r"(?:^|[\s(\[])[A-Za-z'-]*[A-Za-z][,:.]? +(?:[A-Za-z'(`/\[-]{2}|`?[a{])|[}'] [a-z]{2,}")
_NOT_WORDS = re.compile(
    r"(?s)\b(SELECT|ATTACH|PRAGMA)\b .*[A-Z]{4}|(^|\n)import \w|^<[a-z]|^df = |^[.@]\w+[.(]|\(\?[:=i]|^\S*\\[dswb]"
    r"|^bold [a-z ]+$|^(run|chat) --|Reply with only|^\w+\[|: ?\w+ \w+ \{\};"
)
_QUIET_CALLS = {
    "compile",
    "match",
    "fullmatch",
    "search",
    "sub",
    "findall",
    "key",
    "inspect",
    "request",
    "words",
    "_under",
}
_QUIET_CALLS |= {
    "startswith",
    "endswith",
    "removeprefix",
    "removesuffix",
    "execute",
    "call_model",
    "once",
    "observe",
}
_MAX_VARIANTS = 8


def messages() -> dict[Key, str]:
    """Each message's context and English, to the first file that has it."""
    found: dict[Key, str] = {}
    for path in sorted([*ROOT.glob("codeact/**/*.py"), *ROOT.glob("sandbox/**/*.py")]):
        name = path.relative_to(ROOT).as_posix()
        if name == "codeact/__init__.py" or (
            name.startswith("sandbox/") and not _SHOWN_FROM_SANDBOX.match(name)
        ):
            continue
        tree = ast.parse(path.read_text(encoding="utf-8"))
        for text in (
            *_in(tree, name, not _RAISE_ONLY.match(name)),
            *(_help(tree) if _HELP.match(name) else ()),
        ):
            numbers = itertools.count()
            english = re.sub(
                "\0+", lambda _, numbers=numbers: f"{{{next(numbers)}}}", text.strip().replace("{}", "\0")
            )
            found.setdefault((DIFF if _DIFFS.match(name) else None, english), name)
    return found


def _help(tree: ast.Module) -> Iterator[str]:
    commands = set(
        re.findall(r"\)\((?:commands|recipes)\.(\w+)\)", (ROOT / "codeact/cli/app.py").read_text())
    )
    for node in tree.body:
        if isinstance(node, ast.FunctionDef) and node.name in {*commands, "_root"}:
            yield from paragraphs(ast.get_docstring(node) or "")


def _in(node: ast.AST, file: str, shown: bool, marked: bool = False) -> Iterator[str]:
    """The messages under a node. With `marked`, a single word is one too."""
    match node:
        case (
            ast.Expr(value=ast.Constant())
            | ast.Assert()
            | ast.Compare()
            | ast.Raise(exc=ast.Call(func=ast.Name(id="ConnectionLost")))
        ):
            return
        case ast.Constant(value=str()) | ast.JoinedStr():
            for text in _variants(node) if shown else ():
                plain = text.replace("\0", "{}").strip()
                is_label = file.startswith("codeact/cli") and re.fullmatch(r"[A-Z][a-z]+[.:]?", plain)
                if (
                    _WORDS.search(plain) or is_label or (marked and re.search("[a-z]{2}", plain))
                ) and not _NOT_WORDS.search(plain):
                    yield text
            for part in getattr(node, "values", ()):
                if isinstance(part, ast.FormattedValue) and _choices(part.value) == ["\0"]:
                    yield from _in(part.value, file, shown)
            return
        case ast.Call(func=called, args=arguments):
            name = getattr(called, "id", "") or getattr(called, "attr", "")
            if name in _QUIET_CALLS:
                return
            if name == "translate":
                yield from (text for argument in arguments for text in _in(argument, file, True, marked=True))
                return
            # The first argument of these is a key in the log.
            if (
                name in ("note", "record", "append", "ask_for", "show")
                and len(arguments) > 1
                and "/cli/" not in file
            ):
                yield from (
                    text
                    for argument in arguments[1:]
                    for text in _in(argument, file, shown and name == "note")
                )
                return
    annotations = (getattr(node, "annotation", None), getattr(node, "returns", None))
    for child in ast.iter_child_nodes(node):
        if child in annotations and isinstance(child, ast.Constant | ast.Subscript) and not _has_call(child):
            continue
        yield from _in(
            child, file, shown or isinstance(node, ast.Raise), marked and isinstance(node, ast.IfExp)
        )


def _has_call(node: ast.AST) -> bool:
    """An annotation may hold the help of a flag."""
    return any(isinstance(inner, ast.Call) for inner in ast.walk(node))


def _variants(node: ast.Constant | ast.JoinedStr) -> list[str]:
    """The string's wordings, with a NUL for each value."""
    if isinstance(node, ast.Constant):
        return [str(node.value)]
    parts = [
        [str(part.value)] if isinstance(part, ast.Constant) else _choices(part.value) for part in node.values
    ]  # type: ignore[attr-defined]
    return ["".join(chosen) for chosen in itertools.islice(itertools.product(*parts), _MAX_VARIANTS)]


def _choices(node: ast.expr) -> list[str]:
    match node:
        case ast.Constant(value=str(text)):
            return [text]
        case ast.IfExp(body=ast.Constant(value=str()) as one, orelse=other):
            return [*_choices(one), *_choices(other)]
        case ast.BinOp(left=ast.Constant(value=str(text)), op=ast.Mult()):
            return [text, ""]
    return ["\0"]


def stored() -> Catalog:
    with CATALOGUE.open("rb") as file:
        return read_po(file)


def main() -> None:
    old, new = stored(), Catalog(locale="zh", project="codeact", fuzzy=False)
    for (context, english), file in messages().items():
        known = old.get(english, context)
        new.add(english, known.string if known else "", [(file, None)], context=context)
    for entry in old:
        if NOT_EXTRACTED in entry.user_comments and not new.get(entry.id, entry.context):
            new.add(entry.id, entry.string, user_comments=[NOT_EXTRACTED], context=entry.context)
    for entry in new:
        entry.flags.clear()
    with CATALOGUE.open("wb") as file:
        file.write(b'msgid ""\nmsgstr "Language: zh\\nContent-Type: text/plain; charset=utf-8\\n"\n\n')
        write_po(file, new, width=0, omit_header=True)
    print(f"{sum(not entry.string for entry in new if entry.id)} messages need a translation.")


if __name__ == "__main__":
    main()
