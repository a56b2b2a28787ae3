"""Attributes and items: `a.b`, `a[b]`, `getattr`, and modules reached by name."""

from __future__ import annotations

from typing import TYPE_CHECKING

from codeact.guard.analysis import folding, restricted, tables
from codeact.guard.analysis.facts import (
    ANY,
    HOLE,
    UNKNOWN,
    Arguments,
    Bound,
    Class,
    Const,
    Fact,
    Function,
    Guess,
    Instance,
    Items,
    Member,
    Ref,
    Text,
    join,
    shown,
    spellings,
)

if TYPE_CHECKING:
    from codeact.guard.analysis.walker import Walker

GLOBALS = "<globals>"
SHELL = "<shell>"
COMPUTED = Ref("<computed>")
_MAX_NAME = 200


def ref(name: str) -> Fact:
    """The fact for a dotted name, in its one usual spelling."""
    if len(name) > _MAX_NAME:
        return UNKNOWN
    root, dot, rest = name.removeprefix("six.moves.").partition(".")
    name = tables.SYNONYMS.get(root, root) + dot + rest
    return Ref(tables.SYNONYMS.get(name, name))


def attribute(walker: Walker, owner: Guess, name: str) -> Guess:
    if restricted.refuses_attribute(name):
        internals(walker, name)
    walker.spend(len(owner))
    return join(*[_attribute(walker, fact, name) for fact in owner])


def internals(walker: Walker, name: str) -> None:
    walker.report(
        "opaque", f"Reaches into the interpreter through {shown(name)}, which can hide what it does"
    )


def named_attribute(walker: Walker, owner: Guess, names: Guess) -> Guess:
    """An attribute whose name is a value, as in `getattr`."""
    found = []
    modules = [fact.name for fact in owner if isinstance(fact, Ref) and _is_module(fact.name)]
    for name in spellings(names):
        for module in modules:
            if HOLE in name or (_is_sensitive(module) and not walker.is_literal(name)):
                walker.report("opaque", f"Picks something from {module} by a computed name")
        found.append(_any_member(owner) if HOLE in name else attribute(walker, owner, name))
    return join(*found) or ANY


def module(walker: Walker, names: Guess) -> Guess:
    """A module whose name is a value, as in `importlib.import_module`."""
    found = []
    for name in spellings(names or ANY):
        if HOLE in name:
            walker.report("opaque", "Loads a module whose name is only known when the cell runs")
        elif _is_sensitive(name):
            walker.report("opaque", f"Reaches the module {shown(name)} without an import statement")
        found.append(UNKNOWN if HOLE in name else ref(name))
    return tuple(found)


def item(walker: Walker, owner: Guess, key: Guess) -> Guess:
    walker.spend(len(owner) * len(key))
    return join(*[_item(walker, fact, key) for fact in owner]) or ANY


def contents(name: str) -> Guess:
    """What a loop over the values of a module or a namespace may yield."""
    return (COMPUTED,) if _is_sensitive(name) else ANY


def is_namespace(name: str) -> bool:
    """Whether a dotted name is a dictionary of variables or modules."""
    return name in (GLOBALS, "sys.modules", "builtins") or name.endswith(".__dict__")


def slot(of: Class, name: str) -> str:
    """The hidden variable that holds an attribute of a class's instances."""
    return f"{of.key}.{name}"


def _is_sensitive(name: str) -> bool:
    return name.partition(".")[0] in tables.SENSITIVE or name == SHELL


def _is_module(name: str) -> bool:
    if name.startswith(("builtins.", "<tool>")):
        return False
    return "." not in name or _is_sensitive(name)


def _any_member(owner: Guess) -> Guess:
    """What an attribute with an unknown name may be."""
    found = [ANY]
    for fact in owner:
        if isinstance(fact, Instance):
            methods = tuple(f for m in fact.of.members.values() for f in m if isinstance(f, Function))
            found.append((Bound(methods, Arguments(((fact,),))),))
        elif isinstance(fact, Text) and fact.is_path:
            found.append((COMPUTED,))
    return join(*found)


def _attribute(walker: Walker, owner: Fact, name: str) -> Guess:
    if name in ("__call__", "__wrapped__", "__func__") and isinstance(owner, Ref | Function | Bound):
        return (owner,)
    if isinstance(owner, Ref):
        return _library_attribute(walker, owner.name, name)
    if isinstance(owner, Class | Instance):
        return _own_attribute(walker, owner, name)
    if isinstance(owner, Text) and owner.is_path and (part := folding.path_attribute(owner.value, name)):
        return part
    if isinstance(owner, Text) and name == "name":
        return (owner,)
    return (Member(owner if isinstance(owner, Text | Items) else UNKNOWN, name),)


def _library_attribute(walker: Walker, owner: str, name: str) -> Guess:
    if owner == GLOBALS and name not in ("get", "items", "keys", "values", "update", "pop"):
        return walker.names.get(name)
    if owner == COMPUTED.name:
        return (COMPUTED if name in tables.TELLING_NAMES else Member(UNKNOWN, name),)
    if owner == SHELL and name in ("user_ns", "user_global_ns"):
        return (Ref(GLOBALS),)
    if name.lstrip("_") in tables.REEXPORTED:
        return (Ref(name.lstrip("_")),)
    if owner.startswith("ctypes") and name in ("pythonapi", "cdll"):
        internals(walker, f"ctypes.{name}")
    constant = {"os.sep": "/", "os.path.sep": "/", "os.curdir": ".", "os.pardir": ".."}.get(f"{owner}.{name}")
    return (Text(constant) if constant else ref(f"{owner}.{name}"),)


def _own_attribute(walker: Walker, owner: Class | Instance, name: str) -> Guess:
    of = owner if isinstance(owner, Class) else owner.of
    found = [walker.names.held(walker.names.top, slot(of, name))]
    for member in of.members.get(name, ()):
        if not isinstance(member, Function) or member.role == "staticmethod":
            found.append((member,))
        elif member.role == "classmethod":
            found.append((Bound((member,), Arguments(((of,),))),))
        elif isinstance(owner, Class):
            found.append((member,))
        elif member.role == "property":
            found.append(walker.call((member,), Arguments(((owner,),))))
        else:
            found.append((Bound((member,), Arguments(((owner,),))),))
    return join(*found) or (Member(owner, name),)


def _item(walker: Walker, owner: Fact, key: Guess) -> Guess:
    if isinstance(owner, Items):
        return join(*[_element(owner, fact) for fact in key])
    if not isinstance(owner, Ref) or not is_namespace(owner.name):
        return ANY
    if owner.name == "sys.modules":
        return module(walker, key)
    if owner.name == GLOBALS:
        return join(*[(COMPUTED,) if HOLE in n else walker.variable(n) for n in spellings(key)])
    return named_attribute(walker, (ref(owner.name.removesuffix(".__dict__")),), key)


def _element(owner: Items, key: Fact) -> Guess:
    order = owner.order
    if order and isinstance(key, Const) and key.value is not None and -len(order) <= key.value < len(order):
        return order[key.value]
    return owner.keyed.get(key) or owner.values
