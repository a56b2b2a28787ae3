"""Describes a JSON schema to a model in few tokens, and finds the JSON in its reply."""

import ast
import json
import re
from collections.abc import Iterator
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from codeact.models.parsing.replies import strip_reasoning
from codeact.values import explain

T = TypeVar("T", bound=BaseModel)

_STRING = r"\"(?:[^\"\\]++|\\.)*+\"|(?<!\w)'(?:[^'\\\n]++|\\.)*+'"
_FIELD = re.compile(r'"\s*+:[\s\[]*+"(?:[^"\\]++|\\.)*+(?="\s*+[,}\]])', re.S)
_OPENER = re.compile(r"[{\[]")
_BRACKET = re.compile(rf"{_STRING}|[{{}}\[\]]", re.S)
_NOT_JSON = re.compile(rf"{_STRING}|//[^\n]*+|,(?=\s*+[}}\]])|\b[^\W\d]\w*+(?P<colon>\s*+:)?|[，：]", re.S)
_REPAIRS = {",": "", "，": ",", "：": ":", "True": "true", "False": "false", "None": "null"}
_MAX_FALSE_STARTS = 20


def describe_schema(schema: type[BaseModel]) -> str:
    """The shape of the JSON, such as `{"passed": boolean, "notes"?: [string]}`."""
    full = schema.model_json_schema()
    return _shape(full, full.get("$defs", {}))


def _shape(node: Any, definitions: dict[str, Any]) -> str:
    if not isinstance(node, dict):
        return "any"
    if "$ref" in node:
        name = node["$ref"].rpartition("/")[2]
        # Hide the definition while expanding it, so that a recursive schema does not expand forever.
        others = {key: value for key, value in definitions.items() if key != name}
        return _shape(definitions[name], others) if name in definitions else str(name)
    if values := node.get("enum") or ([node["const"]] if "const" in node else None):
        return "|".join(json.dumps(value, ensure_ascii=False) for value in values)
    if choices := node.get("anyOf") or node.get("oneOf"):
        return "|".join(_shape(choice, definitions) for choice in choices)
    if "properties" in node:
        fields = (
            f'"{name}"{"" if name in node.get("required", ()) else "?"}: {_shape(field, definitions)}'
            + (f" ({field['description']})" if "description" in field else "")
            for name, field in node["properties"].items()
        )
        return f"{{{', '.join(fields)}}}"
    if node.get("type") == "array":
        items = node.get("prefixItems") or [node.get("items")]
        return f"[{', '.join(_shape(item, definitions) for item in items)}]"
    if node.get("type") == "object":
        return f"{{string: {_shape(node.get('additionalProperties'), definitions)}}}"
    bounds = f" {node['minimum']:g}..{node['maximum']:g}" if {"minimum", "maximum"} <= node.keys() else ""
    return f"{node.get('format') or node.get('type', 'any')}{bounds}"


def read_json(schema: type[T], text: str) -> T:
    """The one value in `text` that fits `schema`. Raises ValueError with a reason that a model can act on.

    A text with two different values is refused, because one may be a quote from the text that the model is judging.
    """
    # A model may write the opening of its object twice, if the schema was applied after it had begun to think.
    text = re.sub(r'\A\{"(?=\{")', "", text.strip())
    bare = _load(text)
    candidates = [bare] if bare is not None else map(_load, _bracketed(strip_reasoning(_masked(text))))
    found: list[T] = []
    reason = "there is no complete JSON in it"
    for candidate in filter(None, candidates):
        try:
            value = schema.model_validate_json(candidate)
        except ValidationError as error:
            reason = explain(error)[:300]
            continue
        if found and value != found[0]:
            raise ValueError("it holds several different JSON values; give only one")
        found.append(value)
    if not found:
        raise ValueError(reason)
    return found[0]


def _masked(text: str) -> str:
    """Escape think tags inside JSON strings, where they would be mistaken for the end of reasoning."""
    return _FIELD.sub(lambda field: field[0].replace("</", "<\\/").replace("[/", "[\\/"), text)


def _bracketed(text: str) -> Iterator[str]:
    """Yield each outermost bracketed span, but not the inner parts of JSON that was cut off."""
    position = false_starts = 0
    while false_starts < _MAX_FALSE_STARTS and (opener := _OPENER.search(text, position)):
        depth = 0
        for mark in _BRACKET.finditer(text, opener.start()):
            depth += (mark[0] in "{[") - (mark[0] in "}]")
            if not depth:
                position = mark.end()
                yield text[opener.start() : position]
                break
        else:
            if re.match(r"[{\[\s]*+\"[^\"]*+\"\s*+:(?!\s*+\Z)", text[opener.start() :]):
                return
            position, false_starts = opener.end(), false_starts + 1


def _load(text: str) -> str | None:
    """Convert `text` to strict JSON, repairing Python or JavaScript syntax. None if that fails."""
    for repair in (False, True):
        try:
            return json.dumps(json.loads(_NOT_JSON.sub(_repair, text) if repair else text, strict=False))
        except (ValueError, SyntaxError, RecursionError):
            continue
    return None


def _repair(found: re.Match[str]) -> str:
    text = found[0]
    if text.startswith("'"):
        return json.dumps(ast.literal_eval(text))
    if text.startswith("//"):
        return ""
    if found["colon"]:
        return f'"{text.removesuffix(found["colon"])}":'
    return _REPAIRS.get(text, text)
