"""Follows calls on the IPython shell, which is what `!`, `%` and `%%` lines become."""

import re
import shlex

from codeact.gate.analysis import effects, rules, strings
from codeact.gate.analysis.context import Context
from codeact.gate.analysis.values import ANY, WILDCARD, Arguments, Text, Values, abbreviate, as_strings
from codeact.messages import Message

_FIELD = re.compile(r"\{([^{}]*)\}|\$(\w+)")
# The one-letter options of each magic that take a value.
_OPTIONS_WITH_VALUE = {
    "timeit": "nrpv",
    "prun": "lsTD",
    "lprun": "fmDTu",
    "mprun": "fT",
    "memit": "rti",
    "debug": "b",
}
_OPTION = re.compile(r"(--[\w-]*|-[a-zA-Z]\S*)\s*")
_WORD = re.compile(r"\S*\s*")


def shell_method(context: Context, name: str, arguments: Arguments) -> None:
    """Follow `get_ipython().<name>(...)`."""
    first = as_strings(arguments.get(0, "cmd", "magic_name", "raw_cell") or ANY)
    if name in ("system", "getoutput", "system_raw", "system_piped"):
        for command in first:
            _expand(context, command)
            effects.shell(context, command)
    elif name in ("run_line_magic", "run_cell_magic"):
        for magic in first:
            for line in as_strings(arguments.get(1, "line") or ANY):
                for body in as_strings(arguments.get(2, "cell")) or [""]:
                    context.count_steps(1)
                    _magic(context, magic, line, body)
    elif name == "magic":
        for line in first:
            magic, _, rest = line.lstrip("%").partition(" ")
            _magic(context, magic, rest, "")
    elif name.startswith(("run_", "safe_", "find_")) or name in ("ex", "ev", "set_hook", "define_macro"):
        effects.report_call(context, "opaque", Message("the shell's {name}", name=name), arguments)


def _magic(context: Context, name: str, line: str, body: str) -> None:
    if WILDCARD in name or name in rules.OPAQUE_MAGICS:
        effects.report_call(context, "opaque", f"%{name}", Arguments())
    elif name in rules.CODE_MAGICS:
        if name != "capture":
            context.walk_source(_statement(name, line))
        context.walk_source(body, below=1)
    elif name == "config":
        context.walk_source(line)
    elif name in rules.SHELL_ALIASES or name in rules.INSTALL_MAGICS:
        _expand(context, line)
        effects.shell(context, f"{name} {line}")
    elif name in rules.SHELL_MAGICS:
        _expand(context, line)
        effects.shell(context, body or line)
    else:
        for expanded in as_strings(_expand(context, line)):
            _file_magic(context, name, expanded)


def _file_magic(context: Context, name: str, line: str) -> None:
    """Follow a magic that takes the name of a file."""
    try:
        given = shlex.split(line)
    except ValueError:
        given = line.split()
    target = tuple(Text(word) for word in given if not word.startswith("-"))
    if name in rules.WRITING_MAGICS:
        effects.write(context, target[:1], in_place=bool({"-a", "--append"} & set(given)))
    elif name in ("history", "hist") and "-f" in given:
        effects.write(context, target)
    elif name == "store" and ">" in line:
        effects.write(context, (Text(line.rpartition(">")[2].strip()),))
    elif name in ("cd", "pushd", "popd"):
        context.change_directory(target[:1] or ANY)
    elif name in ("load", "loadpy"):
        effects.fetch(context, target)
    elif name == "pastebin":
        context.report("network", Message("Uploads code with %pastebin {line}", line=abbreviate(line)))


def _statement(name: str, line: str) -> str:
    """The Python that follows a magic's options."""
    line, at = line.strip(), 0
    while option := _OPTION.match(line, at):
        at = option.end()
        takes_value = option[1][1:].isalpha() and option[1][-1] in _OPTIONS_WITH_VALUE.get(name, "")
        if takes_value and (value := _WORD.match(line, at)):
            at = value.end()
    return line[at:]


def _expand(context: Context, line: str) -> Values:
    """A magic's line with `{expression}` and `$name` evaluated, as IPython does."""
    parts: list[Values] = []
    end = 0
    for field in _FIELD.finditer(line):
        parts += [
            (Text(line[end : field.start()]),),
            context.walk_source(field[1] or field[2] or "", magic=False),
        ]
        end = field.end()
    return strings.concatenate([*parts, (Text(line[end:]),)])
