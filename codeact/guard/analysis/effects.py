"""Turns calls into libraries into findings."""

from __future__ import annotations

import posixpath
import re
from typing import TYPE_CHECKING

from codeact.guard.analysis import folding, restricted, tables
from codeact.guard.analysis.facts import (
    ANY,
    HOLE,
    Arguments,
    Const,
    Guess,
    Items,
    Ref,
    Text,
    shown,
    spell,
    spellings,
)
from codeact.guard.analysis.names import TOOL
from codeact.guard.analysis.workspace import label
from codeact.guard.findings import FindingKind

if TYPE_CHECKING:
    from codeact.guard.analysis.walker import Walker

_FILE_KEYWORDS = sorted(tables.FILE_KEYWORDS)
_NOT_METHODS = {*tables.WRITERS, "json.dump", "pickle.dump", "yaml.dump"}
_ADDRESS = re.compile(
    r"\s*(https?|s?ftps?|s3a?|gc?s|az|abfss?|hdfs|hf|oss|postgres(ql)?|mysql|mssql|oracle)(\+\w+)?://", re.I
)
_SQL_ADDRESS = re.compile(r"(?:from\s|read_\w{1,20}\()\s{0,9}'((?:https?|s3|gs)://[^']{0,200})", re.I)
_SQL_COPY = re.compile(r"\bto\s{1,9}'([^']{1,300})'", re.I)
_INSTALL = re.compile(
    r"\b(pip[\d.x]*|conda|mamba|micromamba|uv|apt|apt-get|apk|yum|dnf|npm|poetry)\s"
    r"[^;&|\n]{0,200}?\b(install|uninstall|add|update|upgrade|remove)\b"
    r"|\beasy_install\s|\bsetup\.py\s{1,9}(install|develop)\b"
)
_COMMAND = r"(?:^|[;&|(\n]|\bsudo |\bxargs |-exec |-c )[ \t]{0,20}(?:/\w+/|/usr/bin/)?"
_DOWNLOAD = re.compile(_COMMAND + r"(curl|wget|ssh|scp|nc|ping|git (clone|pull|push|fetch))\b")
_REMOVE = re.compile(_COMMAND + r"(rm|rmdir|unlink|shred)\s")
_SENTENCES: dict[FindingKind, str] = {
    "process": "Starts or controls another program with {}",
    "network": "Uses the network through {}",
    "install": "Installs packages with {}",
    "opaque": "Uses {}, so what it does cannot be read from the code",
}


def function(walker: Walker, name: str, arguments: Arguments) -> None:
    """Report what a call of an imported or built-in function would do."""
    if name.startswith(TOOL):
        _tool(walker, name.removeprefix(TOOL), arguments)
    elif kind := _listed(name):
        general(walker, kind, name.removeprefix("builtins."), arguments)
    elif name in tables.UNPICKLERS and any(isinstance(fact, Text) for fact in arguments.get(0)):
        general(walker, "opaque", f"{name} on bytes that the cell spells out", arguments)
    _files(walker, name, arguments)
    _by_last_name(walker, name.rpartition(".")[2], arguments, may_write=name not in _NOT_METHODS)


def method(walker: Walker, name: str, arguments: Arguments) -> None:
    """Report what a method of an object of unknown type would do."""
    if name in tables.METHOD_EFFECTS:
        general(walker, tables.METHOD_EFFECTS[name], name, arguments)
    elif name in tables.DELETING_METHODS:
        delete(walker, ANY)
    _by_last_name(walker, name, arguments, may_write=True)


def path_method(walker: Walker, path: Guess, name: str, arguments: Arguments) -> None:
    """Report what a method of a `pathlib` path would do."""
    if name in tables.DELETING_METHODS:
        delete(walker, path)
    elif name in ("rename", "replace"):
        _move(walker, path, arguments.get(0, "target"), into_folder=False)
    elif name in ("move", "move_into"):
        _move(walker, path, arguments.get(0, "target", "target_dir"), into_folder=name == "move_into")
    elif name in ("copy", "copy_into"):
        _copy(walker, path, arguments.get(0, "target", "target_dir"), whole_tree=False)
    elif name in ("write_text", "write_bytes", "symlink_to", "hardlink_to") or (
        name == "open" and _writes(arguments.get(0, "mode"))
    ):
        write(walker, path)
    elif name in ("mkdir", "touch"):
        _make(walker, path)


def general(walker: Walker, kind: FindingKind, name: str, arguments: Arguments) -> None:
    commands = _commands(arguments, name)
    if kind == "process" and commands:
        for command in commands:
            shell(walker, command)
    elif name == "<computed>":
        walker.report("opaque", "Calls a function whose name is only known when the cell runs")
    else:
        detail = f" ({shown(commands[0])})" if commands and kind != "opaque" else ""
        walker.report(kind, _SENTENCES[kind].format(shown(name)) + detail)


def shell(walker: Walker, command: str) -> None:
    """Report a command line, and what it plainly does."""
    quoted = f"`{shown(command)}`" if command.strip(HOLE + " \n") else "that is computed when the cell runs"
    walker.report("process", f"Runs the command {quoted}")
    if _INSTALL.search(command):
        walker.report("install", f"Installs or removes packages with {quoted}")
    if _DOWNLOAD.search(command):
        walker.report("network", f"Uses the network with {quoted}")
    if _REMOVE.search(command):
        walker.report("delete", f"Deletes files with {quoted}")


def write(walker: Walker, target: Guess, verb: str = "Overwrites") -> None:
    for path in walker.paths(target):
        if walker.files.is_input(path):
            walker.report("overwrite", f"{verb} your file {label(path)}")
        walker.files.make(path)


def delete(walker: Walker, target: Guess, verb: str = "Deletes") -> None:
    for path in walker.paths(target or ANY):
        if loss := walker.files.loss(path):
            walker.report("delete", f"{verb} {loss}", path)


def fetch(walker: Walker, source: Guess) -> None:
    for address in spellings(source):
        if _ADDRESS.match(address):
            walker.report("network", f"Connects to {shown(address)}")


def _listed(name: str) -> FindingKind | None:
    if name.startswith("builtins.") and restricted.refuses_builtin(name.removeprefix("builtins.")):
        return "opaque"
    while name and name not in tables.EFFECTS:
        name = name.rpartition(".")[0]
    return tables.EFFECTS.get(name)


def _tool(walker: Walker, name: str, arguments: Arguments) -> None:
    walker.report("tool", f"Calls the tool {name}, which needs approval")
    if name == "install":
        general(walker, "install", "the tool install", arguments)
    elif name == "download":
        general(walker, "network", "the tool download", arguments)


def _commands(arguments: Arguments, name: str) -> list[str]:
    """The first argument as a line of text, wherever some of it is known."""
    first = arguments.get(0, "args", "cmd", "command", "url")
    if name.endswith("_exec") or name.startswith(("os.exec", "os.spawn")):
        first = (Items(arguments.positional, ordered=True),)
    lines = []
    for fact in first:
        if isinstance(fact, Items) and fact.as_written:
            parts = [
                (Text("python"),) if part == (Ref("sys.executable"),) else part
                for part in fact.as_written[:50]
            ]
            lines += spellings(folding.combine(parts, lambda *pieces: " ".join(pieces)))
        elif isinstance(fact, Text):
            lines.append(fact.value)
    return [line for line in lines if line.strip(HOLE + " ")]


def _files(walker: Walker, name: str, arguments: Arguments) -> None:
    first = arguments.get(0, "src", *_FILE_KEYWORDS)
    if name in tables.DELETERS:
        delete(walker, ANY if "dir_fd" in arguments.named else first)
    elif name in tables.MOVERS:
        _move(walker, first, arguments.get(1, "dst", "new"), into_folder=name == "shutil.move")
    elif name in tables.COPIERS:
        _copy(walker, first, arguments.get(1, "dst"), whole_tree=name == "shutil.copytree")
    elif name in tables.FOLDER_MAKERS:
        _make(walker, first)
    elif name in tables.WRITERS:
        write(walker, arguments.get(tables.WRITERS[name], *_FILE_KEYWORDS))
    elif opener := tables.OPENERS.get(name):
        mode = arguments.get(opener.mode_at, "mode", "flag") or (Text(opener.default),)
        if _writes(mode):
            write(walker, first, "Overwrites" if "w" in spell(mode[0]) else "Changes")
    elif name == "os.open" and _write_flags(arguments.get(1, "flags")):
        write(walker, first, "Changes")
    elif name in ("fileinput.input", "fileinput.FileInput") and _is_true(arguments.get(1, "inplace")):
        for fact in arguments.get(0, "files"):
            write(walker, fact.values if isinstance(fact, Items) else (fact,))
    elif name == "logging.basicConfig":
        write(walker, arguments.get(None, "filename"), "Changes")


def _by_last_name(walker: Walker, name: str, arguments: Arguments, may_write: bool) -> None:
    writes = may_write and name in tables.WRITING_METHODS
    if name in tables.DATABASE_CALLS:
        fetch(walker, arguments.get(1, "con", "uri", "connection"))
    elif writes or name in tables.FETCHERS or name.startswith(tables.FETCHING_PREFIXES):
        target = arguments.get(0, *_FILE_KEYWORDS)
        fetch(walker, target)
        if writes:
            write(walker, target, "Changes" if Text("a") in arguments.get(None, "mode") else "Overwrites")
    elif name in tables.SQL_METHODS:
        for query in spellings(arguments.get(0, "query")):
            fetch(walker, tuple(map(Text, _SQL_ADDRESS.findall(query))))
            if query.lstrip().lower().startswith("copy"):
                write(walker, tuple(map(Text, _SQL_COPY.findall(query))))


def _writes(mode: Guess) -> bool:
    """Whether a mode may write. One that is computed may, and the file's name then decides."""
    modes = (spell(fact).partition(":")[0].partition("|")[0] for fact in mode if fact != Const(None))
    return any(set(letters) & {"w", "a", "x", "+", HOLE} and letters != "readonly" for letters in modes)


def _write_flags(flags: Guess) -> bool:
    for flag in flags:
        if isinstance(flag, Ref):
            if flag.name in tables.WRITE_FLAGS:
                return True
        elif flag != Const(0):
            return True
    return False


def _is_true(guess: Guess) -> bool:
    return any(not isinstance(fact, Const) or fact.value for fact in guess)


def _make(walker: Walker, target: Guess) -> None:
    for path in walker.paths(target):
        walker.files.make(path)


def _move(walker: Walker, source: Guess, target: Guess, into_folder: bool) -> None:
    delete(walker, source, "Moves or renames")
    if into_folder:
        _copy(walker, source, target, whole_tree=False)
    else:
        write(walker, target)


def _copy(walker: Walker, source: Guess, target: Guess, whole_tree: bool) -> None:
    write(walker, target)
    if not whole_tree:
        write(walker, folding.combine([target, source], lambda to, of: f"{to}/{posixpath.basename(of)}"))
        return
    for folder in walker.paths(target):
        if held := walker.files.input_under(folder):
            walker.report("overwrite", f"Copies over {label(folder)}, which holds your file {shown(held)}")
