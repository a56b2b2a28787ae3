"""Follows each kind of statement, and the names that it binds."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Any

from codeact.guard.analysis import expressions, library, members, restricted, tables
from codeact.guard.analysis.facts import (
    ANY,
    HOLE,
    Arguments,
    Class,
    Guess,
    Instance,
    Items,
    Ref,
    elements,
    join,
    many,
    spellings,
)
from codeact.guard.analysis.names import STARRED, Scope

if TYPE_CHECKING:
    from codeact.guard.analysis.walker import Walker

_CLASS_NUMBERS = count()
_KNOWN = sorted(
    {*tables.EFFECTS, *tables.DELETERS, *tables.MOVERS, *tables.COPIERS, *tables.OPENERS, *tables.WRITERS}
    | {*tables.WRITE_FLAGS, *library.MODELS, "os.open", "os.path", "sys.modules"}
)


def assign(walker: Walker, target: ast.expr, value: Guess) -> None:
    if isinstance(target, ast.Name):
        walker.names.set(target.id, value)
    elif isinstance(target, ast.Starred):
        assign(walker, target.value, many(value))
    elif isinstance(target, ast.Tuple | ast.List):
        _unpack(walker, target.elts, value)
    elif isinstance(target, ast.Attribute):
        _set_attribute(walker, walker.evaluate(target.value), target.attr, value)
    elif isinstance(target, ast.Subscript):
        owner, key = walker.evaluate(target.value), walker.evaluate(target.slice)
        if Ref(members.GLOBALS) in owner and HOLE not in (name := spellings(key)[0]):
            walker.names.set(name, value, walker.names.top)
        elif not isinstance(target.value, ast.Name) or not all(isinstance(f, Items) for f in owner):
            walker.hand_over(value)
        expressions.changed(walker, target.value, value)


def _unpack(walker: Walker, targets: list[ast.expr], value: Guess) -> None:
    starred = any(isinstance(target, ast.Starred) for target in targets)
    for index, target in enumerate(targets):
        walker.spend(len(value))
        parts = [
            fact.order[index]
            if isinstance(fact, Items) and fact.order and len(fact.order) == len(targets) and not starred
            else elements((fact,))
            for fact in value
        ]
        assign(walker, target, join(*parts))


def _set_attribute(walker: Walker, owner: Guess, name: str, value: Guess) -> None:
    names = walker.names
    if restricted.refuses_attribute(name):
        members.internals(walker, name)
    for fact in owner:
        if isinstance(fact, Instance | Class):
            slot = members.slot(fact if isinstance(fact, Class) else fact.of, name)
            names.set(slot, join(names.held(names.top, slot), value), names.top)
        else:
            walker.hand_over(value)


def _assign(walker: Walker, node: ast.Assign) -> None:
    value = walker.evaluate(node.value)
    for target in node.targets:
        assign(walker, target, value)


def _annotated(walker: Walker, node: ast.AnnAssign) -> None:
    walker.evaluate(node.annotation)
    if node.value:
        assign(walker, node.target, walker.evaluate(node.value))
    elif not isinstance(node.target, ast.Name):
        expressions.children(walker, node.target)


def _augmented(walker: Walker, node: ast.AugAssign) -> None:
    value = expressions.operate(walker.evaluate(node.target), node.op, walker.evaluate(node.value))
    assign(walker, node.target, value)


def _delete(walker: Walker, node: ast.Delete) -> None:
    for target in node.targets:
        if isinstance(target, ast.Name):
            walker.names.set(target.id, ())
        else:
            expressions.children(walker, target)
            if isinstance(target, ast.Subscript):
                expressions.changed(walker, target.value, ())


def _import(walker: Walker, node: ast.Import) -> None:
    for alias in node.names:
        name = alias.name if alias.asname else alias.name.partition(".")[0]
        walker.names.set(alias.asname or name, (members.ref(name),))


def _import_from(walker: Walker, node: ast.ImportFrom) -> None:
    module = members.ref(node.module or "<relative>")
    for alias in node.names:
        if alias.name != "*":
            walker.names.set(alias.asname or alias.name, members.attribute(walker, (module,), alias.name))
        elif isinstance(module, Ref):
            starred = walker.names.held(walker.names.top, STARRED)
            walker.names.set(STARRED, join(starred, (module,)), walker.names.top)
            for name in _KNOWN:
                owner, _, last = name.rpartition(".")
                if owner == module.name:
                    walker.names.set(last, (Ref(name),))


def _decorate(walker: Walker, decorators: list[ast.expr], value: Guess) -> Guess:
    for decorator in reversed(decorators):
        result = walker.call(walker.evaluate(decorator), Arguments((value,)))
        value = result if all(map(walker.is_code, result)) else join(value, result)
    return value


def _function(walker: Walker, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
    if node.returns:
        walker.evaluate(node.returns)
    walker.names.set(node.name, _decorate(walker, node.decorator_list, expressions.function(walker, node)))


def _class(walker: Walker, node: ast.ClassDef) -> None:
    names = walker.names
    bases = [fact for base in node.bases for fact in walker.evaluate(base)]
    for keyword in node.keywords:
        walker.hand_over(walker.evaluate(keyword.value))
    inherited: dict[str, Guess] = {}
    for base in reversed(bases):
        inherited |= base.members if isinstance(base, Class) else {}
    walker.spend(len(inherited))
    foreign = join(*[base.foreign if isinstance(base, Class) else (base,) for base in bases])
    key = f"<class {next(_CLASS_NUMBERS)}>"
    outer, body = names.scope, Scope(names.closure)
    names.scope = body
    try:
        walker.block(node.body)
    finally:
        names.scope = outer
    made = Class(key, inherited | body.values, foreign)
    # Methods do not see the names of the class body, only `super()`.
    body.values = dict.fromkeys(body.values, ()) | {"<super>": (Instance(Class(key, inherited, foreign)),)}
    names.set(node.name, _decorate(walker, node.decorator_list, (made,)))


def _if(walker: Walker, node: ast.If) -> None:
    def branch(link: ast.If) -> None:
        walker.evaluate(link.test)
        walker.block(link.body)

    walker.evaluate(node.test)
    branches = [partial(walker.block, node.body)]
    while len(node.orelse) == 1 and isinstance(node.orelse[0], ast.If):
        node = node.orelse[0]
        branches.append(partial(branch, node))
    walker.names.either(*branches, partial(walker.block, node.orelse))


def _loop(walker: Walker, node: ast.For | ast.AsyncFor | ast.While) -> None:
    each = ANY if isinstance(node, ast.While) else elements(walker.evaluate(node.iter))

    def turn() -> None:
        if isinstance(node, ast.While):
            walker.evaluate(node.test)
        else:
            assign(walker, node.target, each)
        walker.block(node.body)

    # A second turn sees what the first assigned. Inner loops get theirs from the outermost.
    outermost, walker.in_loop = not walker.in_loop, True
    for _ in range(1 + outermost):
        walker.names.maybe(turn)
    walker.in_loop = not outermost
    walker.block(node.orelse)


def _try(walker: Walker, node: ast.Try | ast.TryStar) -> None:
    def handle(handler: ast.ExceptHandler) -> None:
        if handler.type:
            walker.evaluate(handler.type)
        if handler.name:
            walker.names.set(handler.name, ANY)
        walker.block(handler.body)

    walker.names.maybe(partial(walker.block, node.body + node.orelse))
    walker.names.either(lambda: None, *[partial(handle, handler) for handler in node.handlers])
    walker.block(node.finalbody)


def _with(walker: Walker, node: ast.With | ast.AsyncWith) -> None:
    for item in node.items:
        value = walker.evaluate(item.context_expr)
        if item.optional_vars:
            # A generator behind `contextmanager` gives what it yields.
            entered = join(*[fact.values if isinstance(fact, Items) else (fact,) for fact in value])
            assign(walker, item.optional_vars, entered or ANY)
    walker.block(node.body)


def _match(walker: Walker, node: ast.Match) -> None:
    walker.hand_over(walker.evaluate(node.subject))
    walker.names.either(lambda: None, *[partial(expressions.children, walker, case) for case in node.cases])


def _return(walker: Walker, node: ast.Return) -> None:
    if node.value:
        value = walker.evaluate(node.value)
        walker.names.scope.returns = join(walker.names.scope.returns, value)


HANDLERS: dict[type[ast.AST], Callable[[Walker, Any], object]] = {
    ast.Expr: lambda walker, node: walker.evaluate(node.value),
    ast.Assign: _assign,
    ast.AnnAssign: _annotated,
    ast.AugAssign: _augmented,
    ast.Delete: _delete,
    ast.Import: _import,
    ast.ImportFrom: _import_from,
    ast.ClassDef: _class,
    ast.If: _if,
    ast.Match: _match,
    ast.Return: _return,
    ast.Global: lambda walker, node: walker.names.scope.declared_global.update(node.names),
    **dict.fromkeys((ast.FunctionDef, ast.AsyncFunctionDef), _function),
    **dict.fromkeys((ast.For, ast.AsyncFor, ast.While), _loop),
    **dict.fromkeys((ast.Try, ast.TryStar), _try),
    **dict.fromkeys((ast.With, ast.AsyncWith), _with),
}
