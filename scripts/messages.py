"""Finds the messages in the source, and brings the Chinese catalogue up to date: `make messages`."""

import ast
from collections.abc import Iterator
from html.parser import HTMLParser
from pathlib import Path
from typing import Any

import typer
from babel.messages.catalog import Catalog
from babel.messages.extract import extract_from_file
from babel.messages.pofile import read_po, write_po

from codeact.cli.app import app
from codeact.cli.help import paragraphs
from codeact.language import CATALOGUE

ROOT = Path(__file__).parents[1]
#: A message's id, or its two ids if it has a plural form.
Id = str | tuple[str, str]
_HEADER = (
    'msgid ""\n'
    'msgstr "Language: zh\\nContent-Type: text/plain; charset=utf-8\\nPlural-Forms: nplurals=1; plural=0;\\n"\n\n'
)


def messages() -> dict[Id, str]:
    """Each message's id, and the first file that has it."""
    found: dict[Id, str] = {}
    # The page's files come first, because the server picks the page's messages by their file.
    for pattern, ids_in in (
        ("codeact/web/static/*.html", in_html),
        ("codeact/web/static/*.js", in_javascript),
        ("codeact/**/*.py", in_python),
        ("sandbox/**/*.py", in_python),
    ):
        for path in sorted(ROOT.glob(pattern)):
            for id in ids_in(path):
                found.setdefault(id, path.relative_to(ROOT).as_posix())
    for id in in_help(typer.main.get_command(app)):
        found.setdefault(id, "codeact/cli/app.py")
    return found


def in_help(command: Any) -> Iterator[Id]:
    """The ids of the paragraphs that describe a command and its subcommands, which come from docstrings."""
    yield from (paragraph.id for paragraph in paragraphs(command.help))
    for child in getattr(command, "commands", {}).values():
        yield from in_help(child)


def in_python(path: Path) -> Iterator[Id]:
    """The ids in a Python file. Babel's own extractor loses a message that has another among its values."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        match node:
            case ast.Call(func=ast.Name(id="Message"), args=[ast.Constant(value=str(id))]):
                yield id
            case ast.Call(
                func=ast.Name(id="plural"),
                args=[ast.Constant(value=str(one)), ast.Constant(value=str(many)), _],
            ):
                yield one, many


def in_javascript(path: Path) -> Iterator[Id]:
    """The ids that a script of the page passes to `t`."""
    for _, id, _, _ in extract_from_file(
        "javascript", path, {"t": None}, options={"parse_template_string": True}
    ):
        yield str(id)


def in_html(path: Path) -> Iterator[Id]:
    """The ids in the attributes that the page translates."""
    found: list[str] = []

    class Parser(HTMLParser):
        def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
            found.extend(id for name, id in attrs if id and name in ("data-text", "data-label", "data-help"))

    Parser().feed(path.read_text(encoding="utf-8"))
    yield from found


def stored() -> Catalog:
    """The catalogue as it is on disk."""
    with CATALOGUE.open("rb") as file:
        return read_po(file)


def update(old: Catalog) -> int:
    """Write the catalogue with the source's messages and `old`'s translations. Returns how many lack one."""
    new, missing = Catalog(locale="zh", fuzzy=False), 0
    for id, file in messages().items():
        known = old.get(id)
        strings = known.string if known else ""
        string = strings if isinstance(strings, str) else strings[0]
        missing += not string
        new.add(id, string if isinstance(id, str) else (string,), [(file, None)]).flags.clear()
    with CATALOGUE.open("wb") as file:
        file.write(_HEADER.encode())
        write_po(file, new, width=0, omit_header=True)
    return missing


if __name__ == "__main__":
    print(f"{update(stored())} messages need a translation.")
