"""RestrictedPython as a checker: it finds dunder walks, frame attributes and `exec`.

It is asked about one name at a time, as the walk reaches it, and its rewritten tree is thrown away.
"""

import ast
from functools import lru_cache
from typing import Any

from RestrictedPython.transformer import RestrictingNodeTransformer

# The underscore names that lead from an ordinary object to the interpreter. All others are ordinary.
_WAYS_OUT = frozenset(
    {
        "__builtins__",
        "__closure__",
        "__code__",
        "__globals__",
        "__import__",
        "__loader__",
        "__self__",
        "__subclasses__",
    }
)
# Ordinary on a variable's class, but a walk when reached from the `__class__` of a throwaway value.
ANCESTRY = frozenset({"__base__", "__bases__", "__mro__"})
# These describe a function, and lead nowhere from its `__code__`.
CODE_FACTS = frozenset({"co_name", "co_varnames", "co_argcount", "co_filename", "co_firstlineno"})


class _Checker(RestrictingNodeTransformer):
    """Permits all ordinary syntax and names, and keeps the library's other refusals."""

    def node_contents_visit(self, node: Any) -> Any:
        return node

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        ordinary = node.attr.startswith("_") and node.attr not in _WAYS_OUT
        return node if ordinary else super().visit_Attribute(node)


def _refuses(node: ast.expr) -> bool:
    checker = _Checker()
    checker.visit(ast.fix_missing_locations(node))
    return bool(checker.errors)


@lru_cache(maxsize=4096)
def refuses_attribute(name: str) -> bool:
    return _refuses(ast.Attribute(ast.Name("value", ast.Load()), name, ast.Load()))


@lru_cache(maxsize=256)
def refuses_builtin(name: str) -> bool:
    return _refuses(ast.Call(ast.Name(name, ast.Load()), [], []))
