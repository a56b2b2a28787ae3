"""Writes docs/api.md from the public names, their signatures and their docstrings."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel

import codeact
import codeact.patterns
import codeact.testing
import codeact.tools

PAGE = Path(__file__).parents[1] / "docs/api.md"
MODULES = (codeact, codeact.patterns, codeact.tools, codeact.testing)
INTRODUCTION = (
    "Generated from the code by `make docs`. This is the public interface, and its types are in the source. "
    "[Settings](settings.md) describes each option of `Agent`."
)


def page() -> str:
    parts = ["# Python reference", INTRODUCTION]
    for module in MODULES:
        parts.append(f"## `{module.__name__}`")
        for name in module.__all__:
            parts += describe(name, getattr(module, name))
    return "\n\n".join(parts) + "\n"


def describe(name: str, thing: object) -> Iterator[str]:
    yield f"### {name}"
    if not inspect.isclass(thing):
        members = alternatives(thing)
        yield f"One of {', '.join(f'`{member}`' for member in members)}." if members else entry(name, thing)
        return
    if thing.__doc__:
        yield inspect.cleandoc(thing.__doc__)
    if issubclass(thing, Exception):
        return
    if issubclass(thing, BaseModel) and thing.__bases__[0].__module__.startswith(("codeact", "pydantic")):
        fields = [
            f"`{field}={spec.default!r}`"
            if thing.model_config.get("extra") and not spec.is_required()
            else f"`{field}`"
            for field, spec in thing.model_fields.items()
        ]
        yield f"Fields: {', '.join(fields)}."
    elif name not in ("Session", "Files", "Saved", "Extension", "TaskView"):
        yield f"`{name}{signature(thing.__init__)}`"
    members = vars(thing.__base__) | vars(thing) if name == "Session" else vars(thing)
    own = {key: item for key, item in members.items() if not key.startswith(("_", "model_"))}
    if lines := [
        f"- {entry(key, item)}"
        for key, item in own.items()
        if inspect.isroutine(item) or isinstance(item, property)
    ]:
        yield "\n".join(lines)


def alternatives(thing: object) -> list[str]:
    """The members of a union or a literal. A union may also be written as a string."""
    if isinstance(thing, str):
        return thing.split(" | ")
    return [getattr(member, "__name__", repr(member)) for member in getattr(thing, "__args__", ())]


def entry(name: str, thing: object) -> str:
    called = signature(thing) if inspect.isfunction(thing) else ""
    paragraphs = inspect.cleandoc(thing.__doc__ or "").split("\n\n")
    text = "\n\n".join(part if part.startswith("- ") else " ".join(part.split()) for part in paragraphs)
    text = text if called and "." not in thing.__qualname__ else " ".join(text.split())
    return f"`{'async ' * inspect.iscoroutinefunction(thing)}{name}{called}`" + (f": {text}" if text else "")


def signature(function: object) -> str:
    parameters = inspect.signature(function).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return re.sub(r"<function .*? at 0x\w+>", "...", str(inspect.Signature(bare)))


if __name__ == "__main__":
    PAGE.write_text(page())
