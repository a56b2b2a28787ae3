"""Calls on the IPython shell, which is what `!`, `%` and `%%` lines become."""

from __future__ import annotations

import re
import shlex
from typing import TYPE_CHECKING

from codeact.guard.analysis import effects, folding, tables
from codeact.guard.analysis.facts import ANY, HOLE, Arguments, Guess, Text, shown, spellings

if TYPE_CHECKING:
    from codeact.guard.analysis.walker import Walker

_FIELD = re.compile(r"\{([^{}]*)\}|\$(\w+)")
_VALUED = {"timeit": "nrpv", "prun": "lsTD", "lprun": "fmDTu", "mprun": "fT", "memit": "rti", "debug": "b"}
_OPTION = re.compile(r"(--[\w-]*|-[a-zA-Z]\S*)\s*")
_WORD = re.compile(r"\S*\s*")


def shell_method(walker: Walker, name: str, arguments: Arguments) -> None:
    """Follow `get_ipython().<name>(...)`."""
    first = spellings(arguments.get(0, "cmd", "magic_name", "raw_cell") or ANY)
    if name in ("system", "getoutput", "system_raw", "system_piped"):
        for command in first:
            _expand(walker, command)
            effects.shell(walker, command)
    elif name in ("run_line_magic", "run_cell_magic"):
        for magic in first:
            for line in spellings(arguments.get(1, "line") or ANY):
                for body in spellings(arguments.get(2, "cell")) or [""]:
                    walker.spend(1)
                    _magic(walker, magic, line, body)
    elif name == "magic":
        for line in first:
            magic, _, rest = line.lstrip("%").partition(" ")
            _magic(walker, magic, rest, "")
    elif name.startswith(("run_", "safe_", "find_")) or name in ("ex", "ev", "set_hook", "define_macro"):
        effects.general(walker, "opaque", f"the shell's {name}", arguments)


def _magic(walker: Walker, name: str, line: str, body: str) -> None:
    if HOLE in name or name in tables.OPAQUE_MAGICS:
        effects.general(walker, "opaque", f"%{name}", Arguments())
    elif name in tables.CODE_MAGICS:
        if name != "capture":
            walker.embedded(_statement(name, line))
        walker.embedded(body, below=1)
    elif name == "config":
        walker.embedded(line)
    elif name in tables.SHELL_ALIASES or name in tables.INSTALL_MAGICS:
        _expand(walker, line)
        effects.shell(walker, f"{name} {line}")
    elif name in tables.SHELL_MAGICS:
        _expand(walker, line)
        effects.shell(walker, body or line)
    else:
        for expanded in spellings(_expand(walker, line)):
            _with_file(walker, name, expanded)


def _with_file(walker: Walker, name: str, line: str) -> None:
    """The magics that take the name of a file."""
    try:
        given = shlex.split(line)
    except ValueError:
        given = line.split()
    target = tuple(Text(word) for word in given if not word.startswith("-"))
    if name in tables.WRITING_MAGICS:
        effects.write(walker, target[:1], "Changes" if {"-a", "--append"} & set(given) else "Overwrites")
    elif name in ("history", "hist") and "-f" in given:
        effects.write(walker, target)
    elif name == "store" and ">" in line:
        effects.write(walker, (Text(line.rpartition(">")[2].strip()),))
    elif name in ("cd", "pushd", "popd"):
        walker.change_directory(target[:1] or ANY)
    elif name in ("load", "loadpy"):
        effects.fetch(walker, target)
    elif name == "pastebin":
        walker.report("network", f"Uploads code with %pastebin {shown(line)}")


def _statement(name: str, line: str) -> str:
    """The Python that follows a magic's options."""
    line, at = line.strip(), 0
    while option := _OPTION.match(line, at):
        at = option.end()
        takes_value = option[1][1:].isalpha() and option[1][-1] in _VALUED.get(name, "")
        if takes_value and (value := _WORD.match(line, at)):
            at = value.end()
    return line[at:]


def _expand(walker: Walker, line: str) -> Guess:
    """IPython evaluates `{expression}` and `$name` in a magic's line."""
    parts: list[Guess] = []
    end = 0
    for field in _FIELD.finditer(line):
        parts += [
            (Text(line[end : field.start()]),),
            walker.embedded(field[1] or field[2] or "", magic=False),
        ]
        end = field.end()
    return folding.concatenate([*parts, (Text(line[end:]),)])
