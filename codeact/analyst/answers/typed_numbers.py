"""Finds the values that a cell prints exactly as they were typed into its code, and so did not compute."""

import ast

from codeact.gate.analysis.parsing import parse
from codeact.gate.analysis.values import TooComplex

_MAX_LITERALS = 2000
_PRINTERS = {"print", "display", "pprint", "write"}
# Functions that only format or wrap their first argument.
_CARRIERS = {"str", "repr", "int", "float", "round", "abs", "format", "dumps", "Decimal", "Markdown"}
_CARRIERS |= {"list", "tuple", "dict", "array", "Series", "DataFrame", "float64", "int64"}


class TypedValues:
    """Follows literals through the variables of a session's cells, which it is given in order."""

    def __init__(self) -> None:
        self._variables: dict[str, list[str]] = {}
        self._printed: list[str] = []

    def printed_by(self, code: str) -> list[str]:
        """The text of each literal that reaches the cell's output unchanged."""
        self._printed = []
        try:
            if tree := parse(code, self._variables.__contains__):
                self._visit(tree, in_branch=False)
                if tree.body and isinstance(last := tree.body[-1], ast.Expr):
                    self._printed += self._literals(last.value)
        except (TooComplex, RecursionError, MemoryError, ValueError):
            return []
        return self._printed[:_MAX_LITERALS]

    def _visit(self, node: ast.AST, in_branch: bool) -> None:
        match node:
            case ast.Assign(targets=targets, value=value):
                # A literal that is chosen by a condition counts as computed.
                literals = [] if in_branch else self._literals(value)[:_MAX_LITERALS]
                for target in targets:
                    self._assign(target, literals)
                return
            case ast.AnnAssign(target=target, value=ast.expr() as value) if not in_branch:
                self._assign(target, self._literals(value)[:_MAX_LITERALS])
                return
            case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name):
                self._variables.pop(name, None)
            case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)) if name in _PRINTERS:
                self._printed += self._each(node.args)
        in_branch = in_branch or isinstance(node, ast.If | ast.For | ast.While | ast.Match)
        for child in ast.iter_child_nodes(node):
            self._visit(child, in_branch)

    def _assign(self, target: ast.expr, literals: list[str]) -> None:
        match target:
            case ast.Name(id=name):
                self._variables[name] = literals
            case ast.Subscript(value=inner) | ast.Attribute(value=inner) | ast.Starred(value=inner):
                self._assign(inner, literals)
            case ast.Tuple(elts=parts) | ast.List(elts=parts):
                for number, part in enumerate(parts):
                    self._assign(part, [literals[number]] if len(literals) == len(parts) else literals)

    def _literals(self, node: ast.expr | None) -> list[str]:
        match node:
            case ast.Constant(value=str() | int() | float() as value):
                return [str(value)]
            case ast.Name(id=name):
                return self._variables.get(name, [])
            case ast.FormattedValue(value=inner) | ast.UnaryOp(operand=inner) | ast.Starred(value=inner):
                return self._literals(inner)
            case ast.Subscript(value=inner, slice=ast.Constant()):
                return self._literals(inner)
            case ast.JoinedStr(values=parts) | ast.Dict(values=parts):
                return self._each(parts)
            case ast.Tuple(elts=parts) | ast.List(elts=parts) | ast.Set(elts=parts):
                return self._each(parts)
            case ast.BinOp(op=ast.Add() | ast.Mod(), left=left, right=right) if _is_text(node):
                return self._each([left, right])
            case ast.Call(func=ast.Attribute(value=ast.Constant() as template, attr="format")):
                return self._each([template, *node.args, *(keyword.value for keyword in node.keywords)])
            case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)) if name in _CARRIERS:
                # The argument of `x.round(2)` is not the value.
                is_method = isinstance(node.func, ast.Attribute) and name in ("round", "format")
                return [] if is_method else self._each(node.args[:1])
        return []

    def _each(self, nodes: list[ast.expr]) -> list[str]:
        return [text for node in nodes for text in self._literals(node)][:_MAX_LITERALS]


def _is_text(node: ast.expr) -> bool:
    if isinstance(node, ast.BinOp):
        return _is_text(node.left) or _is_text(node.right)
    return isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Constant) and isinstance(node.value, str))
