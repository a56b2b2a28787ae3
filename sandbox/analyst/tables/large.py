"""Builds the loading calls for tables that do not fit in memory."""

from dataclasses import replace
from typing import Any

import duckdb

from sandbox.analyst.tables.plan import Plan, arguments
from sandbox.analyst.tables.summary import describe_columns, warning_fields
from sandbox.messages import Message


def lazy_record(path: str, plan: Plan, form: str) -> dict[str, Any]:
    """The changes to a table's record that make its call read lazily, with DuckDB or in chunks."""
    warnings: list[str] = []
    if any(not step.startswith(".rename") for step in plan.steps) or "thousands" in plan.options:
        warnings.append(
            Message("Some values are spelled as text (amounts, dates or total rows); clean them as you go.")
        )
    if form == "csv" and "encoding" in plan.options:
        # DuckDB needs an extension for other encodings, and cannot fetch it without a network.
        chunked = Plan("csv", plan.reader, plan.load, plan.options | {"chunksize": 100_000})
        call = chunked.source().replace("\ndf = ", "\nchunks = ", 1)
        frame, variable = plan.load(plan.options), "chunks"
    else:
        options = _csv_options(plan) if form == "csv" else {}
        with duckdb.connect(config={"threads": 1, "memory_limit": "200MB"}) as database:
            frame = getattr(database, f"read_{form}")(path, **options).limit(1000).df()
        call, variable = f"import duckdb\nrel = duckdb.read_{form}({path!r}{arguments(options)})", "rel"
    # A lazy call runs none of the plan's steps, so it changes and converts nothing.
    kept = [warning for warning in plan.warnings if warning not in plan.conversions]
    return {
        "call": call,
        "variable": variable,
        "columns": describe_columns(frame, whole=False),
        "set_aside": "",
        "plain_read": "",
        "needs_only_format": False,
        **warning_fields(replace(plan, changes=[], warnings=kept + warnings)),
    }


def _csv_options(plan: Plan) -> dict[str, Any]:
    options: dict[str, Any] = {
        name: plan.options[name] for name in ("sep", "skiprows", "decimal", "names") if name in plan.options
    }
    options |= {name: plan.options[name] for name in ("quotechar", "escapechar") if name in plan.options}
    if "names" in options:
        options["names"] = list(options["names"])
    if "header" in plan.options:
        options["header"] = False
    if texts := [name for name in plan.options.get("dtype", {}) if isinstance(name, str)]:
        options["dtype"] = dict.fromkeys(texts, "VARCHAR")
    return options
