"""Works out what each kind of expression may be."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from codeact.guard.analysis import folding, members, restricted
from codeact.guard.analysis.facts import (
    ANY,
    HOLE,
    MAX_FACTS,
    UNKNOWN,
    Arguments,
    Const,
    Fact,
    Function,
    Guess,
    Items,
    Ref,
    Text,
    elements,
    in_order,
    join,
    many,
    row,
)
from codeact.guard.analysis.names import STARRED, Scope

if TYPE_CHECKING:
    from codeact.guard.analysis.walker import Walker

_SHORT = 8
_MUTATORS = frozenset(
    {"append", "extend", "insert", "add", "update", "setdefault", "pop", "remove", "sort", "reverse"}
)


def children(walker: Walker, node: ast.AST) -> Guess:
    """Any other syntax: its parts are walked, and nothing is known of its value."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt):
            walker.block([child])
        elif child._fields:
            walker.evaluate(child)
    return ANY


def function(walker: Walker, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> Guess:
    spec = node.args
    ordered = [*spec.posonlyargs, *spec.args]
    pairs = [
        *zip(ordered[len(ordered) - len(spec.defaults) :], spec.defaults, strict=True),
        *zip(spec.kwonlyargs, spec.kw_defaults, strict=True),
    ]
    defaults = {parameter.arg: walker.evaluate(value) for parameter, value in pairs if value}
    for parameter in (*ordered, *spec.kwonlyargs, spec.vararg, spec.kwarg):
        if parameter and parameter.annotation:
            walker.evaluate(parameter.annotation)
    return (Function(node, walker.names.closure, defaults, walker.origin),)


def operate(left: Guess, operator: ast.operator, right: Guess) -> Guess:
    both = (*left, *right)
    if isinstance(operator, ast.BitOr):
        return join(left, right)
    if isinstance(operator, ast.Div) and any(isinstance(fact, Text) for fact in both):
        return folding.join_path([left, right], True)
    if isinstance(operator, ast.Mod) and len(left) == 1 and isinstance(left[0], Text):
        return folding.percent(left[0].value, right)
    if isinstance(operator, ast.Add) and any(isinstance(fact, Text) for fact in both):
        return folding.concatenate([left, right])
    if isinstance(operator, ast.Add | ast.Mult) and any(isinstance(fact, Items) for fact in both):
        first, second = in_order(left), in_order(right)
        if first is not None and second is not None and len(first) + len(second) <= MAX_FACTS:
            return row(*first, *second)
        return many(*(first if first and len(first) <= MAX_FACTS else [elements(left)]), elements(right))
    return ANY


def changed(walker: Walker, owner: ast.expr, added: Guess) -> None:
    """A container in a variable was changed, so its order and contents are no longer exact."""
    if not isinstance(owner, ast.Name):
        return
    held = walker.names.get(owner.id)
    if any(isinstance(fact, Items) for fact in held):
        walker.spend(sum(len(fact.values) for fact in held if isinstance(fact, Items)) // 8)
        loosened = [_loosened(fact, added) if isinstance(fact, Items) else fact for fact in held]
        walker.names.update(owner.id, tuple(loosened))


def _loosened(items: Items, added: Guess) -> Items:
    # A short list may be a command line in the making, so its words stay apart.
    parts = items.as_written if len(items.as_written) < _SHORT else (items.values,)
    return Items([*parts, added], keys=None if items.keys is None else join(items.keys, ANY))


def _constant(walker: Walker, node: ast.Constant) -> Guess:
    value = node.value
    if isinstance(value, str | bytes):
        literal = value if isinstance(value, str) else value.decode(errors="replace")
        walker.literals.add(literal)
        return (Text(literal),)
    if value is None or (isinstance(value, int) and value.bit_length() < 64):
        return (Const(value),)
    return ANY


def _attribute(walker: Walker, node: ast.Attribute) -> Guess:
    inner = node.value if isinstance(node.value, ast.Attribute) else None
    if inner and inner.attr == "__code__" and node.attr in restricted.CODE_FACTS:
        walker.evaluate(inner.value)
        return ANY
    owner = walker.evaluate(node.value)
    walker.at(node)
    from_value = inner and inner.attr == "__class__" and not isinstance(inner.value, ast.Name)
    if from_value and node.attr in restricted.ANCESTRY:
        members.internals(walker, node.attr)
    return members.attribute(walker, owner, node.attr)


def _subscript(walker: Walker, node: ast.Subscript) -> Guess:
    owner, key = walker.evaluate(node.value), walker.evaluate(node.slice)
    if isinstance(node.slice, ast.Slice):
        return join(*[many(fact.values) if isinstance(fact, Items) else ANY for fact in owner])
    return members.item(walker, owner, key)


def _sequence(walker: Walker, nodes: list[ast.expr]) -> tuple[list[Guess], Guess]:
    """The items whose positions are known, and whatever may come after them."""
    known: list[Guess] = []
    loose: list[Guess] = []
    for node in nodes:
        value = walker.evaluate(node.value if isinstance(node, ast.Starred) else node)
        if not isinstance(node, ast.Starred):
            (loose or known).append(value)
        elif not loose and (order := in_order(value)) is not None and len(order) <= MAX_FACTS:
            known += order
        else:
            loose.append(elements(value))
    return known, join(*loose)


def _collection(walker: Walker, node: ast.List | ast.Tuple | ast.Set) -> Guess:
    known, loose = _sequence(walker, node.elts)
    return many(*known, loose) if loose else row(*known)


def _dict(walker: Walker, node: ast.Dict) -> Guess:
    keys, values = [], []
    keyed: dict[Fact, Guess] = {}
    for key_node, value_node in zip(node.keys, node.values, strict=True):
        key = walker.evaluate(key_node) if key_node else ANY
        value = walker.evaluate(value_node)
        keys.append(key)
        values.append(value if key_node else members.item(walker, value, ANY))
        if len(key) == 1 and isinstance(key[0], Text | Const):
            keyed[key[0]] = value
    return (Items(values, keys=join(*keys), keyed=keyed),)


def _arguments(walker: Walker, node: ast.Call) -> Arguments:
    positional, loose = _sequence(walker, node.args)
    walker.hand_over(loose)
    named: dict[str, Guess] = {}
    spread = bool(loose)
    for keyword in node.keywords:
        value = walker.evaluate(keyword.value)
        if keyword.arg:
            named[keyword.arg] = value
        elif len(value) == 1 and isinstance(table := value[0], Items) and UNKNOWN not in (table.keys or ()):
            walker.spend(len(table.keyed))
            named |= {key.value: item for key, item in table.keyed.items() if isinstance(key, Text)}
        else:
            walker.hand_over(value)
            spread = True
    return Arguments(tuple(positional), named, spread)


def _callee(walker: Walker, node: ast.expr) -> Guess:
    """A function that nothing has bound may have come with a `*` import."""
    names = walker.names
    modules = names.held(names.top, STARRED)
    if modules and isinstance(node, ast.Name) and not names.is_known(node.id):
        return members.attribute(walker, modules, node.id)
    return walker.evaluate(node)


def _call(walker: Walker, node: ast.Call) -> Guess:
    callee = _callee(walker, node.func)
    if callee == (Ref("builtins.dir"),) and all(
        isinstance(given, ast.Name) for given in (*node.args, *node.keywords)
    ):
        return ANY
    arguments = _arguments(walker, node)
    walker.at(node.func)
    result = walker.call(callee, arguments)
    if isinstance(node.func, ast.Attribute) and node.func.attr in _MUTATORS:
        added = join(*arguments.every())
        changed(walker, node.func.value, elements(added) if node.func.attr in ("extend", "update") else added)
    return result


def _formatted(walker: Walker, node: ast.FormattedValue) -> Guess:
    value = walker.evaluate(node.value)
    if node.format_spec:
        walker.evaluate(node.format_spec)
    return (Text(HOLE),) if node.format_spec or node.conversion not in (-1, ord("s")) else value


def _comprehension(
    walker: Walker, node: ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp
) -> Guess:
    names = walker.names
    outer = names.scope
    names.scope = Scope(names.closure)
    try:
        for loop in node.generators:
            walker.assign(loop.target, elements(walker.evaluate(loop.iter)))
            for condition in loop.ifs:
                walker.evaluate(condition)
        if isinstance(node, ast.DictComp):
            return (Items([walker.evaluate(node.value)], keys=walker.evaluate(node.key)),)
        return many(walker.evaluate(node.elt))
    finally:
        names.scope = outer


def _named(walker: Walker, node: ast.NamedExpr) -> Guess:
    value = walker.evaluate(node.value)
    walker.assign(node.target, value)
    return value


def _conditional(walker: Walker, node: ast.IfExp) -> Guess:
    walker.evaluate(node.test)
    return join(walker.evaluate(node.body), walker.evaluate(node.orelse))


def _yield(walker: Walker, node: ast.Yield | ast.YieldFrom) -> Guess:
    value = walker.evaluate(node.value) if node.value else ANY
    scope = walker.names.scope
    scope.returns = join(scope.returns, many(value) if isinstance(node, ast.Yield) else value)
    return ANY


def _capture(walker: Walker, node: ast.MatchAs | ast.MatchStar) -> Guess:
    if node.name:
        walker.names.set(node.name, ANY)
    return children(walker, node)


def _binary(walker: Walker, node: ast.BinOp) -> Guess:
    # A long sum nests to the left, and is ordinary code.
    steps = [node]
    while isinstance(steps[-1].left, ast.BinOp):
        steps.append(steps[-1].left)
    value = walker.evaluate(steps[-1].left)
    for step in reversed(steps):
        right = walker.evaluate(step.right)
        walker.spend(len(value) // 8)
        value = operate(value, step.op, right)
    return value


HANDLERS: dict[type[ast.AST], Callable[[Walker, Any], Guess]] = {
    ast.Constant: _constant,
    ast.Name: lambda walker, node: walker.variable(node.id),
    ast.Attribute: _attribute,
    ast.Subscript: _subscript,
    ast.Call: _call,
    ast.Dict: _dict,
    ast.Lambda: function,
    ast.NamedExpr: _named,
    ast.IfExp: _conditional,
    ast.FormattedValue: _formatted,
    ast.BinOp: _binary,
    ast.JoinedStr: lambda walker, node: folding.concatenate([walker.evaluate(part) for part in node.values]),
    ast.BoolOp: lambda walker, node: join(*[walker.evaluate(part) for part in node.values]),
    ast.Await: lambda walker, node: walker.evaluate(node.value),
    **dict.fromkeys((ast.List, ast.Tuple, ast.Set), _collection),
    **dict.fromkeys((ast.ListComp, ast.SetComp, ast.GeneratorExp, ast.DictComp), _comprehension),
    **dict.fromkeys((ast.Yield, ast.YieldFrom), _yield),
    **dict.fromkeys((ast.MatchAs, ast.MatchStar), _capture),
}
