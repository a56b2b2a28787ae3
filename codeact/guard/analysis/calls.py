"""Follows calls: into the functions and classes that cells define, and out to libraries."""

from __future__ import annotations

import ast
import re
from typing import TYPE_CHECKING

from codeact.guard.analysis import effects, folding, library, magics, members, tables
from codeact.guard.analysis.facts import (
    ANY,
    HOLE,
    Arguments,
    Bound,
    Class,
    Fact,
    Function,
    Guess,
    Instance,
    Items,
    Member,
    Ref,
    Text,
    elements,
    holds_code,
    in_order,
    join,
    many,
    row,
)
from codeact.guard.analysis.names import Scope

if TYPE_CHECKING:
    from codeact.guard.analysis.walker import Walker

UNKNOWN_ARGUMENTS = Arguments(spread=True)
_CONSTRUCTORS = ("__new__", "__init__", "__post_init__")
# Python calls these at `with`, `for`, `print` and any operator, and IPython to show a value.
_CALLED_UNASKED = re.compile(r"__\w+__|_repr_\w+_|_ipython_display_")


def call(walker: Walker, callee: Fact, arguments: Arguments) -> Guess:
    if isinstance(callee, Ref):
        return _library(walker, callee.name, arguments)
    if isinstance(callee, Member):
        return _method(walker, callee.owner, callee.name, arguments)
    if isinstance(callee, Function):
        return _function(walker, callee, arguments)
    if isinstance(callee, Bound):
        first = callee.arguments
        named = {**first.named, **arguments.named}
        merged = Arguments(first.positional + arguments.positional, named, first.spread or arguments.spread)
        return walker.call(callee.function, merged)
    if isinstance(callee, Class):
        return _construct(walker, callee, arguments)
    if isinstance(callee, Instance) and "__call__" in callee.of.members:
        return walker.call(members.attribute(walker, (callee,), "__call__"), arguments)
    return _foreign(walker, "", arguments)


def hand_over(walker: Walker, guess: Guess, arguments: Arguments = UNKNOWN_ARGUMENTS) -> None:
    """Code that is passed to something unseen counts as called."""
    for fact in filter(holds_code, guess):
        walker.spend(1)
        if fact in walker.handing_over or fact == members.COMPUTED:
            continue
        walker.handing_over.add(fact)
        if isinstance(fact, Items):
            hand_over(walker, fact.code)
        elif isinstance(fact, Instance):
            _call_methods(walker, fact, list(fact.of.members))
        elif not isinstance(fact, Ref) or _may_be_function(fact.name):
            made = call(walker, fact, arguments)
            hand_over(walker, tuple(f for f in made if isinstance(f, Instance | Function)))
        walker.handing_over.discard(fact)


def _may_be_function(name: str) -> bool:
    return "." in name and not members.is_namespace(name)


def _library(walker: Walker, name: str, arguments: Arguments) -> Guess:
    owner, _, last = name.rpartition(".")
    if owner == members.SHELL:
        magics.shell_method(walker, last, arguments)
        return ANY
    if owner == "pathlib.Path" and name not in library.MODELS:
        paths = folding.combine([arguments.get(0)], str, True)
        return walker.call(members.attribute(walker, paths, last), arguments.rest())
    if owner in ("pandas.DataFrame", "pandas.Series") and last in tables.WRITING_METHODS:
        arguments = arguments.rest()
    if last in ("get", "pop", "__getitem__") and members.is_namespace(owner):
        return members.item(walker, (Ref(owner),), arguments.get(0) or ANY)
    if last in ("values", "items") and members.is_namespace(owner):
        each = members.contents(owner)
        return many(each if last == "values" else row(ANY, each))
    if name == "builtins.eval" and _is_readable(walker, arguments):
        return library.MODELS[name](walker, arguments)
    if last == "__getattribute__":
        unbound = len(arguments.positional) > 1
        target = arguments.get(0) if unbound else (Ref(owner),)
        return members.named_attribute(walker, target, arguments.get(int(unbound)))
    effects.function(walker, name, arguments)
    if model := library.MODELS.get(name):
        return model(walker, arguments)
    if name not in tables.INERT:
        _foreign(walker, last, arguments)
    if name in library.PICKERS and len(arguments.positional) == 1:
        return join(elements(arguments.get(0)), arguments.get(None, "default"))
    return many(elements(arguments.get(library.SELECTORS[name]))) if name in library.SELECTORS else ANY


def _is_readable(walker: Walker, arguments: Arguments) -> bool:
    """Whether an earlier cell's function evaluates text that is known, and can be judged as code."""
    alone = len(arguments.positional) == 1 and not arguments.named and not arguments.spread
    known = all(isinstance(fact, Text) and HOLE not in fact.value for fact in arguments.get(0))
    return walker.in_earlier_cell and alone and known


def _method(walker: Walker, owner: Fact, name: str, arguments: Arguments) -> Guess:
    if isinstance(owner, Text) and owner.is_path:
        effects.path_method(walker, (owner,), name, arguments)
        if name in ("resolve", "absolute"):
            return tuple(Text(path, True) for path in walker.paths((owner,)))
        return folding.path_method(owner.value, name, arguments)
    if isinstance(owner, Text) and hasattr(str, name):
        return folding.string_method(owner.value, name, arguments)
    if isinstance(owner, Items) and (found := library.container_method(walker, owner, name, arguments)):
        return found
    if isinstance(owner, Instance):
        # A method inherited from a library may call any of the class's own: `Thread.start` calls `run`.
        hand_over(walker, (owner,))
    effects.method(walker, name, arguments)
    if name in ("glob", "rglob", "iterdir"):
        return many(folding.SOME_PATH)
    if name in ("with_name", "with_suffix", "with_stem", "joinpath"):
        return folding.SOME_PATH
    return _foreign(walker, name, arguments)


def _foreign(walker: Walker, name: str, arguments: Arguments) -> Guess:
    """A call that cannot be followed may call whatever it is given."""
    passed = UNKNOWN_ARGUMENTS
    listed = in_order(arguments.get(2 if name == "Timer" else None, "args"))
    if listed is not None and name != "apply":
        passed = Arguments(listed, spread=True)
    elif name in ("submit", "to_thread", "register", "call", "callback"):
        passed = Arguments(arguments.positional[1:], arguments.named, spread=True)
    elif name in ("map", "imap", "imap_unordered"):
        passed = Arguments(tuple(map(elements, arguments.positional[1:])), spread=True)
    for argument in arguments.every():
        hand_over(walker, argument, passed)
    return ANY


def _construct(walker: Walker, of: Class, arguments: Arguments) -> Guess:
    instance = Instance(of)
    for name in _CONSTRUCTORS:
        walker.call((Bound(of.members.get(name, ()), Arguments(((instance,),))),), arguments)
    if "__init__" not in of.members:
        walker.call(of.foreign or ANY, arguments)
    if instance not in walker.handing_over:
        special = list(filter(_CALLED_UNASKED.fullmatch, of.members))
        walker.handing_over.add(instance)
        _call_methods(walker, instance, special)
        walker.handing_over.discard(instance)
    return (instance,)


def _call_methods(walker: Walker, instance: Instance, names: list[str]) -> None:
    walker.spend(len(names))
    for name in names:
        if name not in _CONSTRUCTORS:
            methods = tuple(fact for fact in instance.of.members[name] if isinstance(fact, Function))
            walker.call(methods, Arguments(((instance,),), spread=True))


def _function(walker: Walker, function: Function, arguments: Arguments) -> Guess:
    node = function.node
    depth = walker.active.count(node)
    if depth or walker.is_tired:
        # Recursion, or a great many calls: one more walk with unknown arguments stands for all the rest.
        _foreign(walker, "", arguments)
        if node in walker.summaries:
            return walker.summaries[node]
        walker.summaries[node] = ANY
        walker.summaries[node] = _enter(walker, function, UNKNOWN_ARGUMENTS)
        return walker.summaries[node]
    return _enter(walker, function, arguments)


def _enter(walker: Walker, function: Function, arguments: Arguments) -> Guess:
    scope = Scope(function.closure, _parameters(function, arguments))
    walker.spend(len(scope.values))
    with walker.inside(function, scope):
        if isinstance(function.node, ast.Lambda):
            return walker.evaluate(function.node.body)
        walker.block(function.node.body)
    return scope.returns or ANY


def _parameters(function: Function, given: Arguments) -> dict[str, Guess]:
    spec = function.node.args
    ordered = [parameter.arg for parameter in (*spec.posonlyargs, *spec.args)]
    values = dict(zip(ordered, given.positional, strict=False))
    for name in (*ordered, *(parameter.arg for parameter in spec.kwonlyargs)):
        if name not in values:
            default = join(function.defaults.get(name, ()), ANY if given.spread else ())
            values[name] = given.named.get(name) or default or ANY
    if spec.kwarg:
        keyed: dict[Fact, Guess] = {Text(k): v for k, v in given.named.items() if k not in values}
        keys = ANY if given.spread else join(tuple(keyed))
        values[spec.kwarg.arg] = (Items([*keyed.values(), *[ANY] * given.spread], keys=keys, keyed=keyed),)
    if spec.vararg:
        extra = given.positional[len(ordered) :]
        values[spec.vararg.arg] = many(*extra, ANY) if given.spread else row(*extra)
    return values
