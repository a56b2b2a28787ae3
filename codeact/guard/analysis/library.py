"""What calls into libraries give back, where a later effect may depend on it."""

from __future__ import annotations

import posixpath
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from codeact.guard.analysis import folding, members, tables
from codeact.guard.analysis.facts import (
    ANY,
    HOLE,
    Arguments,
    Bound,
    Fact,
    Function,
    Guess,
    Items,
    Ref,
    Text,
    elements,
    join,
    many,
    row,
    spellings,
)
from codeact.guard.analysis.workspace import TEMP

if TYPE_CHECKING:
    from codeact.guard.analysis.walker import Walker

Model = Callable[["Walker", Arguments], Guess]


def _getattr(walker: Walker, given: Arguments) -> Guess:
    return join(members.named_attribute(walker, given.get(0), given.get(1)), given.get(2))


def _vars(walker: Walker, given: Arguments) -> Guess:
    return (
        members.attribute(walker, given.get(0), "__dict__") if given.positional else (Ref(members.GLOBALS),)
    )


def _import(walker: Walker, given: Arguments) -> Guess:
    names = given.get(0, "name")
    packages = folding.combine([names], lambda name: name.partition(".")[0])
    return members.module(walker, join(names, packages))


def _run_text(walker: Walker, given: Arguments) -> Guess:
    sources = [code for code in spellings(given.get(0, "source")) if HOLE not in code]
    return join(ANY, *[walker.embedded(code, magic=False) for code in sources])


def _time_text(walker: Walker, given: Arguments) -> Guess:
    """`timeit` and the profilers run a function or a string."""
    for fact in (*given.get(1, "setup"), *given.get(0, "stmt", "statement")):
        if isinstance(fact, Text):
            walker.embedded(fact.value)
        else:
            walker.hand_over((fact,))
    return ANY


def _partial(walker: Walker, given: Arguments) -> Guess:
    return (Bound(given.get(0), given.rest()),)


def _map(walker: Walker, given: Arguments) -> Guess:
    return many(walker.call(given.get(0), Arguments(tuple(map(elements, given.positional[1:])))))


def _getter(walker: Walker, given: Arguments) -> Guess:
    found = given.get(1)
    for path in spellings(given.get(0))[:1]:
        for name in path.split("."):
            found = members.named_attribute(walker, found, (Text(name),))
    return found or ANY


def _caller(walker: Walker, given: Arguments) -> Guess:
    method = members.named_attribute(walker, given.get(len(given.positional) - 1), given.get(0))
    return walker.call(method, Arguments(given.positional[1:-1], given.named))


def _chdir(walker: Walker, given: Arguments) -> Guess:
    walker.change_directory(given.get(0, "path") or ANY)
    return ANY


def _visit_directory(walker: Walker, given: Arguments) -> Guess:
    walker.names.maybe(lambda: _chdir(walker, given))
    return ANY


def _temporary(walker: Walker, given: Arguments) -> Guess:
    # The real name is random, and so is nobody's yet.
    path: Guess = (Text(f"{TEMP}/<temporary>"),)
    return path


def _dict(walker: Walker, given: Arguments) -> Guess:
    if given.positional or given.spread:
        # The first argument may be a dictionary or pairs.
        paired = [pair.order[-1] for pair in elements(given.get(0)) if isinstance(pair, Items) and pair.order]
        return (Items([*given.every(), *paired, ANY], keys=ANY),)
    keyed: dict[Fact, Guess] = {Text(name): value for name, value in given.named.items()}
    return (Items(keyed.values(), keys=join(tuple(keyed)), keyed=keyed),)


def _role(role: str) -> Model:
    return lambda _, given: tuple(
        replace(fact, role=role) if isinstance(fact, Function) else fact for fact in given.get(0) or ANY
    )


def _wrapper(walker: Walker, given: Arguments) -> Guess:
    wrapped = tuple(fact for fact in given.get(0) if walker.is_code(fact))
    return wrapped or (Ref("<wrapper>"),)


def _halves(cut: Callable[[str], tuple[str, str]]) -> Model:
    return lambda _, given: row(folding.half(given.get(0), cut, 0), folding.half(given.get(0), cut, 1))


def _members(walker: Walker, given: Arguments) -> Guess:
    walker.hand_over(given.get(1, "predicate"))
    each = join(ANY, *[members.contents(fact.name) for fact in given.get(0) if isinstance(fact, Ref)])
    return many(row(ANY, each))


def _instance(of: str) -> Model:
    """An object whose methods are listed in the tables under the name of its class."""
    return lambda *_: (Ref(of),)


def _each(names: str, model: Model) -> dict[str, Model]:
    return dict.fromkeys(names.split(), model)


MODELS: dict[str, Model] = {
    "builtins.getattr": _getattr,
    "inspect.getattr_static": _getattr,
    "inspect.getmembers": _members,
    "builtins.vars": _vars,
    "builtins.__import__": _import,
    "builtins.map": _map,
    "builtins.dict": _dict,
    "builtins.super": lambda walker, _: walker.names.get("<super>"),
    **dict.fromkeys(tables.SHELL_GETTERS, lambda *_: (Ref(members.SHELL),)),
    "builtins.enumerate": lambda _, given: many(row(ANY, elements(given.get(0)))),
    "builtins.zip": lambda _, given: many(row(*map(elements, given.positional))),
    "builtins.next": lambda _, given: join(elements(given.get(0)), given.get(1)),
    "builtins.staticmethod": _role("staticmethod"),
    "builtins.classmethod": _role("classmethod"),
    "importlib.import_module": lambda walker, given: members.module(walker, given.get(0, "name")),
    "functools.partial": _partial,
    "functools.wraps": lambda *_: (Ref("<wrapper>"),),
    "operator.attrgetter": lambda _, given: (Bound((Ref("<getter>"),), Arguments(given.positional[:1])),),
    "operator.methodcaller": lambda _, given: (Bound((Ref("<caller>"),), given),),
    "<getter>": _getter,
    "<caller>": _caller,
    "pathlib.Path": lambda _, given: folding.join_path(given.positional + (ANY,) * given.spread, True),
    "pathlib.Path.cwd": lambda walker, _: folding.combine([walker.directory], str, True),
    "pathlib.Path.home": lambda *_: folding.SOME_PATH,
    "os.getcwd": lambda walker, _: walker.directory,
    "os.chdir": _chdir,
    "contextlib.chdir": _visit_directory,
    "os.path.join": lambda _, given: folding.join_path(given.positional + (ANY,) * given.spread, False),
    "os.path.basename": lambda _, given: folding.combine([given.get(0)], posixpath.basename),
    "os.path.dirname": lambda _, given: folding.half(given.get(0), posixpath.split, 0),
    "os.path.split": _halves(posixpath.split),
    "os.path.splitext": _halves(posixpath.splitext),
    "os.path.relpath": lambda _, given: ANY if given.get(1, "start") else folding.as_text(given.get(0)),
    "urllib.parse.urljoin": lambda _, given: folding.concatenate([given.get(0, "base"), ANY]),
    "psutil.Process": _instance("psutil.Process"),
    **_each(
        "xml.etree.ElementTree.parse xml.etree.ElementTree.ElementTree lxml.etree.parse",
        _instance("xml.etree.ElementTree.ElementTree"),
    ),
    **dict.fromkeys(tables.DECODERS, lambda *_: (Text(HOLE),)),
    "shlex.split": lambda _, given: given.get(0) or ANY,
    "tempfile.gettempdir": lambda *_: (Text(TEMP),),
    "tempfile.mkstemp": lambda walker, given: row(ANY, _temporary(walker, given)),
    **_each("tempfile.mkdtemp tempfile.mktemp", _temporary),
    **_each("tempfile.NamedTemporaryFile tempfile.TemporaryDirectory", _temporary),
    **_each("builtins.exec builtins.eval", _run_text),
    **_each("builtins.globals builtins.locals", lambda *_: (Ref(members.GLOBALS),)),
    **_each("builtins.property functools.cached_property", _role("property")),
    **_each("timeit.timeit timeit.repeat timeit.Timer cProfile.run profile.run pdb.run", _time_text),
    **_each("builtins.list builtins.tuple builtins.iter tqdm.tqdm", lambda _, given: _listed(given.get(0))),
    **_each("builtins.set builtins.reversed", lambda _, given: many(elements(given.get(0)))),
    **_each(
        "builtins.str os.fspath os.fsencode os.fsdecode os.path.normpath os.path.expanduser",
        lambda _, given: folding.as_text(given.get(0)),
    ),
    **_each(
        "os.path.abspath os.path.realpath",
        lambda walker, given: join(tuple(map(Text, walker.paths(given.get(0) or ANY)))),
    ),
    **_each(
        "glob.glob glob.iglob", lambda _, given: many(folding.combine([given.get(0)], folding.wildcards))
    ),
    **dict.fromkeys(tables.WRAPPERS, _wrapper),
}
# These also call a function that they are given.
SELECTORS = {"builtins.sorted": 0, "builtins.filter": 1}
PICKERS = frozenset({"builtins.min", "builtins.max", "random.choice"})


def _listed(guess: Guess) -> Guess:
    if guess and all(isinstance(fact, Items) and fact.keys is None for fact in guess):
        return guess
    return many(elements(guess)) if guess else row()


def container_method(walker: Walker, owner: Items, name: str, given: Arguments) -> Guess | None:
    """The result of a method that reads a list or a dictionary, or None for any other."""
    match name:
        case "get" | "pop":
            return join(members.item(walker, (owner,), given.get(0) or ANY), given.get(1))
        case "items":
            return many(row(owner.keys or ANY, owner.values or ANY))
        case "keys":
            return many(owner.keys or ANY)
        case "values":
            return many(owner.values)
        case "copy":
            return (owner,)
    return None
