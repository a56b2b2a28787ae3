"""Finds what a SELECT could do to its server or to other connections, before the server sees the statement.

A read-only transaction does not stop a function from ending a connection or taking a lock. We do not parse the
statement. Instead, we list the functions and views in the server's catalogue, search the statement for their names,
and then search the definition of each one that we find. Where we cannot tell strings and comments from code, we
search all of the text, so that a doubtful statement needs approval.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

from codeact.messages import Message

Rows = Callable[..., list[Any]]

# PostgreSQL's built-in objects have ids below this number.
_FIRST_OID = 16384
# In PostgreSQL, a function with a side effect must be VOLATILE. These are VOLATILE only because their result varies.
_ONLY_VARIES = (
    "^(random(_normal)?|setseed|array_(sample|shuffle)|clock_timestamp|timeofday|gen_random_(uuid|bytes)"
    "|uuid(_generate_)?v[0-9].*|pg_sleep(_for|_until)?|pg_[a-z_]+_size|pg_partition_(tree|ancestors)"
    "|pg_is_in_recovery|pg_blocking_pids|pg_stat_statements|current_query)$"
)
# Each row has an object's name, whether it is a function, whether using it needs approval, and the kind and id for
# looking up its definition. table_to_xml and crosstab are STABLE, but need approval because they read whatever their
# argument names.
_NAMES = f"""
    SELECT * FROM (
        SELECT proname::text, true, prosecdef OR CASE
            WHEN p.oid >= {_FIRST_OID} AND lanname IN ('sql', 'plpgsql') THEN false
            WHEN lanname NOT IN ('internal', 'c', 'sql') THEN true
            ELSE proname !~ '{_ONLY_VARIES}' AND (provolatile = 'v' OR proname ~ '_to_xml'
                OR p.oid >= {_FIRST_OID} AND proretset AND provolatile = 's') END AS asks, 'function', p.oid
        FROM pg_proc p JOIN pg_language l ON l.oid = prolang
        WHERE prorettype NOT IN ('trigger'::regtype, 'event_trigger'::regtype, 'tsm_handler'::regtype)
        UNION ALL SELECT relname::text, false, false, 'relation', oid FROM pg_class
        WHERE relkind = 'v' OR relrowsecurity
        UNION ALL SELECT typname::text, false, false, 'domain', oid FROM pg_type WHERE typtype = 'd'
        UNION ALL SELECT oprname::text, false, false, 'operator', oid FROM pg_operator
    ) named WHERE asks OR oid >= {_FIRST_OID}"""
_DEFINITIONS = {
    "function": """
        SELECT CASE WHEN prokind = 'a' THEN (
                SELECT format('%%s() %%s() %%s() %%s() %%s() %%s()', aggtransfn, aggfinalfn, aggcombinefn,
                    aggmtransfn, aggminvtransfn, aggmfinalfn) FROM pg_aggregate WHERE aggfnoid = p.oid)
            WHEN prosrc = '' THEN pg_get_functiondef(oid) ELSE prosrc END
        FROM pg_proc p WHERE oid = %(id)s
        UNION ALL SELECT pg_get_function_arguments(%(id)s::oid)""",
    "relation": """
        SELECT pg_get_viewdef(oid) FROM pg_class WHERE oid = %(id)s AND relkind = 'v'
        UNION ALL SELECT pg_get_expr(polqual, polrelid) FROM pg_policy WHERE polrelid = %(id)s""",
    "domain": """
        SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE contypid = %(id)s
        UNION ALL SELECT typbasetype::regtype::text FROM pg_type WHERE oid = %(id)s""",
    "operator": "SELECT oprcode::text || '()' FROM pg_operator WHERE oid = %(id)s",
}
# Casts can be implicit, so every user-defined cast is checked, whatever the statement says.
_CASTS = f"SELECT castfunc::regproc::text || '()' FROM pg_cast WHERE oid >= {_FIRST_OID} AND castfunc <> 0"
# PostgreSQL truncates names to at most 63 bytes, on a character boundary. A name this long may have been truncated.
_MAY_BE_CUT = 60

# MySQL has no catalogue of what its functions do. The only ones that affect other connections take locks.
_MYSQL_LOCK_FUNCTIONS = (
    "get_lock",
    "service_get_read_locks",
    "service_get_write_locks",
    "version_tokens_lock_exclusive",
    "version_tokens_lock_shared",
)
_PLAIN_COMMENT = r"-- [^\r\n\0]*(?:\r?\n|\Z)|/\*\s(?:(?!/\*|\*/)[^\0])*\*/"
_GAP = r"(?>\s|/\*.*?\*/|(?:--|#)[^\n]*\n)*+"
_LOCKS_ROWS = re.compile(rf"(?s)(?<![a-z_])(lock{_GAP}in{_GAP}share|for{_GAP}(share|update))(?![a-z_])")
_MYSQL_VIEWS = """
    SELECT TABLE_SCHEMA, TABLE_NAME FROM information_schema.TABLES WHERE TABLE_TYPE = 'VIEW'"""
_MYSQL_VIEW = """
    SELECT VIEW_DEFINITION FROM information_schema.VIEWS WHERE TABLE_SCHEMA = %s AND TABLE_NAME = %s"""


class _Text:
    """SQL in lower case, with strings and comments removed as far as they can be recognised for certain.

    `quotes` are the characters that quote a name. Everything after the first backslash, dollar sign or unusual
    comment is kept, because from there on, where a string ends depends on the server and its settings.
    """

    def __init__(self, sql: str, quotes: str) -> None:
        quoted = "|".join(rf"{q}[^{q}\\]*{q}" for q in f"'{quotes}")
        token = re.compile(rf"(?P<comment>{_PLAIN_COMMENT})|{quoted}|(?!--|/\*)[^'{quotes}\\$#\[]")
        plain, end = [], 0
        while found := token.match(sql, end):
            plain.append(" " if found["comment"] else "''" if found[0].startswith("'") else found[0])
            end = found.end()
        self.text, self._quotes = ("".join(plain) + sql[end:]).lower(), quotes

    def mentions(self, name: str) -> bool:
        return any(self._places(name))

    def calls(self, name: str) -> bool:
        """Whether the SQL may call the function. PostgreSQL also accepts `x.f` as a way to write `f(x)`."""
        # A comment may stand between the name and its bracket or dot.
        return any(
            len(name.encode()) >= _MAY_BE_CUT
            or self.text[found.end() :].lstrip(self._quotes).lstrip().startswith(("(", "--", "/*", "#"))
            or self.text[: found.start()].rstrip(self._quotes).rstrip().endswith(".")
            or re.search(r"\.\s*(--|/\*)", self.text[: found.start()])
            for found in self._places(name)
        )

    def _places(self, name: str) -> Iterator[re.Match[str]]:
        name = name.lower()
        for written in {name, *(name.replace(quote, quote * 2) for quote in self._quotes)}:
            if written in self.text:
                before = "(?<![a-z_])" if name[0].isalpha() else ""
                after = "(?![a-z0-9_])" if name[-1].isalnum() and len(name.encode()) < _MAY_BE_CUT else ""
                yield from re.finditer(before + re.escape(written) + after, self.text)


def in_postgresql(sql: str, rows: Rows) -> str:
    """Why the statement needs approval, or "" if nothing that it may use has a side effect."""
    names, seen = rows(_NAMES), set()
    waiting = [("", sql), *(("", cast) for (cast,) in rows(_CASTS))]
    while waiting:
        function, source = waiting.pop()
        text = _Text(source, '"')
        if 'u&"' in text.text:
            return _uses('U&"..."')
        # We cannot check a function that builds a statement at run time, or keeps one in a string.
        if function and (text.mentions("execute") or re.search(r"\bdo\s+(language\s+\w+\s+)?e?'", text.text)):
            return _uses(function)
        for name, is_function, asks, kind, oid in names:
            if (kind, oid) not in seen and (text.calls(name) if is_function else text.mentions(name)):
                if asks:
                    return _uses(name)
                seen.add((kind, oid))
                definitions = rows(_DEFINITIONS[kind], {"id": oid})
                waiting += [(name if is_function else "", body) for (body,) in definitions if body]
    return ""


def in_mysql(sql: str, rows: Rows) -> str:
    """Like `in_postgresql`, for MySQL and MariaDB. An account that may call stored functions always needs approval."""
    views, waiting = set(rows(_MYSQL_VIEWS)), [("", sql)]
    while waiting:
        view, source = waiting.pop()
        text = _Text(source, '"`')
        if lock := next(filter(text.calls, _MYSQL_LOCK_FUNCTIONS), None):
            return _uses(lock.upper())
        if clause := _LOCKS_ROWS.search(text.text):
            return _uses(f"FOR {clause[2].upper()}" if clause[2] else "LOCK IN SHARE MODE")
        # In a view's definition, the server quotes the names of stored functions, but not those of built-in ones.
        if view and (stored := re.search(r'[`"]([^`"]+)[`"]\((?![`",\w]+\) as \()', text.text)):
            return _uses(stored[1])
        for schema, name in [each for each in views if text.mentions(each[1])]:
            views.remove((schema, name))
            definitions = [definition for (definition,) in rows(_MYSQL_VIEW, (schema, name))]
            if not (definitions and all(definitions)):
                return Message(
                    "What the view {name} does cannot be checked. Grant the account SHOW VIEW.", name=name
                )
            waiting += [(name, definition) for definition in definitions]
    return ""


def _uses(name: str) -> str:
    return Message("The query uses {name}, which may affect the server or other connections.", name=name)
