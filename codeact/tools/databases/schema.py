"""Describes a database's tables to the model within a token budget, starting with the most relevant ones."""

import math
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from codeact.text import one_line
from codeact.tools.databases.servers import Server

_TERM = re.compile(r"(?=([㐀-鿿]{2}))|([A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+)")
_SHORT_TYPES = {"character varying": "text", "timestamp without time zone": "timestamp", "integer": "int"}
_MAX_COLUMNS = 30


@dataclass
class _Table:
    name: str
    comment: str
    columns: dict[str, str] = field(default_factory=dict)
    neighbours: set[str] = field(default_factory=set)

    def line(self, asked: set[str]) -> str:
        columns = [f"{name} {about}" for name, about in self.columns.items()]
        wanted = set(
            sorted(columns, key=lambda text: not _terms(text) & asked and "→" not in text)[:_MAX_COLUMNS]
        )
        more = f", and {len(columns) - len(wanted)} more" if len(columns) > len(wanted) else ""
        return one_line(
            f"{self.name}{self.comment}: {', '.join(text for text in columns if text in wanted)}{more}"
        )


def describe(name: str, server: Server, question: str, fits: Callable[[str], bool]) -> str:
    """List as many tables as fit with their columns, and then as many of the others as fit by name only."""
    tables, asked = _read(server), _terms(question)
    lines = [
        f"The database {name!r} ({server.product}) has {len(tables)} tables. Read it with query({name!r}, sql)."
    ]
    if fits(whole := "\n".join([*lines, *(table.line(asked) for table in tables.values())])):
        return whole
    ranked, matching = _ranked(tables, asked)
    ending = "Find other tables and columns in information_schema.columns."
    # Leave some room for the names of the remaining tables.
    while matching and fits("\n".join([*lines, line := ranked[0].line(asked), ending, " " * 200])):
        lines.append(line)
        ranked, matching = ranked[1:], matching - 1
    names = "Other tables:"
    for table in ranked:
        if not fits("\n".join([*lines, more := f"{names} {one_line(table.name + table.comment)},", ending])):
            break
        names = more
    return "\n".join([*lines, f"{names} …", ending])


def _read(server: Server) -> dict[str, _Table]:
    tables: dict[str, _Table] = {}
    for name, comment, column, kind, remark in server.rows(server.COLUMNS):
        table = tables.setdefault(name, _Table(name, _in_parentheses(comment)))
        table.columns[column] = _SHORT_TYPES.get(kind, kind[:100]) + _in_parentheses(remark)
    for name, column, other, target in server.rows(server.REFERENCES):
        if name in tables and other in tables and column in tables[name].columns:
            tables[name].columns[column] += f" → {other}.{target}"
            tables[name].neighbours.add(other)
    return tables


def _ranked(tables: dict[str, _Table], asked: set[str]) -> tuple[list[_Table], int]:
    """The tables sorted by how well they match the question, and the number that match at all.

    Rare words count for more than common ones, and words in a table's name count for more than those in its columns.
    """
    named = {name: _terms(name + table.comment) & asked for name, table in tables.items()}
    within = {name: _terms(repr(table.columns)) & asked for name, table in tables.items()}
    uses = Counter(term for name in tables for term in named[name] | within[name])
    weights = {term: math.log(len(tables) / count) for term, count in uses.items()}
    own = {name: sum(weights[term] for term in [*named[name]] * 3 + [*within[name]]) for name in tables}
    scores = dict(own)
    for name, table in tables.items():
        for other in table.neighbours:
            scores[other] = max(scores[other], own[name] / 2)
    ranked = sorted(tables.values(), key=lambda table: -scores[table.name])
    return ranked, sum(score > max(scores.values()) / 10 for score in scores.values())


def _in_parentheses(comment: str | None) -> str:
    return f" ({comment[:60]})" if comment else ""


def _terms(text: str) -> set[str]:
    return {(pair or word).lower().removesuffix("s") for pair, word in _TERM.findall(text)}
