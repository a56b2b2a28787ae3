"""Describes the public interface as lines of text: Python names, commands, HTTP routes and MCP tools.

A line is something that a program may rely on. One that has " requires " is something that it must supply.
Run `python -P -m tests.compatibility.interface > FILE`, with a release's `codeact` first on the path.
"""

import asyncio
import inspect
import os
import re
import subprocess
import sys
import tempfile
import typing
from contextlib import suppress
from importlib import import_module

import httpx
from pydantic import BaseModel

import codeact
from codeact.integrations.mcp import build_server
from codeact.web.server import Server

#: The modules that users are told to import, with the public names of those that have no `__all__`.
MODULES = {
    "codeact": None,
    "codeact.patterns": None,
    "codeact.testing": None,
    "codeact.tools": None,
    "codeact.integrations.deepagents": None,
    "codeact.integrations.langchain": None,
    "codeact.integrations.mcp": None,
    "codeact.integrations.smolagents": None,
    "codeact.settings": ["Settings"],
    "codeact.web.server": ["Server"],
}
PROTOCOLS = ("__call__", "__enter__", "__exit__", "__getitem__", "__iter__", "__len__", "_repr_html_")
#: The classes that the first release exported. Any other is described where a program receives it.
DESCRIBED_ALONE = """
    Agent Assessment Budget Cell CellError Change Effect Finding Job JobResult Limits Policy Pool Reply
    Request Result Review Sandbox Session Snapshot Usage Attempt Branch Chained Evaluation Fanned
    Refined Routed SandboxBackend
""".split()  # noqa: SIM905


def python_names():
    exported = {}
    for module_name, names in MODULES.items():
        module = import_module(module_name)
        exported |= {f"{module_name}.{name}": getattr(module, name) for name in names or module.__all__}
    for path, thing in exported.items():
        yield path
        if inspect.isclass(thing):
            # Only `Agent` makes sessions.
            yield from _class(path, thing, constructed=thing is not codeact.Session)
        elif inspect.isfunction(thing):
            yield from _function(path, thing)
        else:
            yield from _type(path, thing)


def _is_ours(thing):
    return inspect.isclass(thing) and thing.__module__.startswith("codeact.")


def _hints(thing):
    """Those that only a type checker can read stay text."""
    with suppress(NameError, TypeError):
        return typing.get_type_hints(thing)
    return inspect.get_annotations(thing)


def _default(path, value):
    if isinstance(value, bool | int | float | str) and value != "":
        yield f"{path} is by default {value!r}"


def _type(path, annotation, received=True):
    """The values that a type lists, and the members of the classes in it, under the path that reaches them."""
    annotation = getattr(annotation, "__value__", annotation)
    if typing.get_origin(annotation) is typing.Literal:
        yield from (f"{path} may be {value!r}" for value in typing.get_args(annotation))
    elif _is_ours(annotation):
        if received and annotation.__name__ not in DESCRIBED_ALONE:
            tag = getattr(annotation, "model_fields", {}).get("type")
            yield from _class(f"{path}[{tag.default}]" if tag else path, annotation, constructed=False)
    else:
        for argument in typing.get_args(annotation):
            yield from _type(path, argument, received)


def _class(path, kind, constructed):
    if issubclass(kind, Exception):
        yield from (f"{path} is a {base.__name__}" for base in kind.__mro__[1:-2])
        return
    ours = [base for base in reversed(kind.__mro__) if _is_ours(base)]
    if issubclass(kind, BaseModel):
        declared = {name for base in ours for name in inspect.get_annotations(base)}
        for name, field in kind.model_fields.items():
            if name in declared:
                yield f"{path}.{name}"
                yield from _type(f"{path}.{name}", field.annotation)
                yield from _default(f"{path}.{name}", field.default)
                if constructed and field.is_required():
                    yield f"{path} requires {name}"
    if constructed and any("__init__" in vars(base) for base in ours):
        yield from _function(path, kind.__init__)
    for name, member in {name: member for base in ours for name, member in vars(base).items()}.items():
        function = getattr(member, "fget", None) or getattr(member, "func", None)
        function = function or getattr(member, "__func__", member)
        hidden = name.startswith(("_", "model_", "settings_")) and name not in PROTOCOLS
        if hidden or not inspect.isfunction(function) or (function.__doc__ or "").startswith("Internal"):
            continue
        if name in PROTOCOLS and name != "__call__":
            yield f"{path}.{name}"
        elif inspect.isfunction(getattr(member, "__func__", member)):
            yield from _function(f"{path}.{name}", function)
        else:
            yield f"{path}.{name}"
            yield from _type(f"{path}.{name}", _hints(function).get("return"))
            if getattr(member, "fset", None):
                yield f"{path}.{name} can be set"


def _function(path, function):
    yield f"{path}() is {'async' if inspect.iscoroutinefunction(function) else 'sync'}"
    hints = _hints(function)
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name not in ("self", "cls")]
    for place, parameter in enumerate(parameters, 1):
        name, hint = parameter.name, hints.get(parameter.name)
        if typing.get_origin(hint) is typing.Unpack:
            for keyword, kind in _hints(typing.get_args(hint)[0]).items():
                yield f"{path}({keyword}) by name"
                yield from _type(f"{path}({keyword})", kind, received=False)
        if parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
            continue
        if parameter.kind is not parameter.POSITIONAL_ONLY:
            yield f"{path}({name}) by name"
        if parameter.kind is not parameter.KEYWORD_ONLY:
            yield f"{path}({name}) at position {place}"
        if parameter.default is parameter.empty:
            yield f"{path}() requires {name}"
        yield from _default(f"{path}({name})", parameter.default)
        yield from _type(f"{path}({name})", hint, received=False)
    yield from _type(f"{path}()", hints.get("return"))


def commands(*words):
    path = " ".join(["codeact", *words])
    text = subprocess.check_output([sys.executable, "-P", "-m", "codeact", *words, "--help"], text=True)
    yield path
    for block in text.split("\n\n"):
        rows = re.findall(r"^  (\S.*?)(?:  |$)", block, re.MULTILINE)
        if block.startswith("Commands:"):
            for row in rows:
                yield from commands(*words, row)
        elif block.startswith("Usage:"):
            for place, argument in enumerate(block.partition("[OPTIONS]")[2].split(), 1):
                yield f"{path} takes argument {place}"
                if not argument.startswith("["):
                    yield f"{path} requires argument {place}"
        elif not block.startswith(" "):
            for row in rows:
                flags = re.findall(r"(?<!\S)--?[a-z][\w-]*", row)
                yield from (f"{path} {flag}{'' if row.endswith(flags[-1]) else ' VALUE'}" for flag in flags)


def _schema(path, schema, root, sent):
    """The properties and listed values of a JSON schema. Only what a program sends can require anything."""
    if "$ref" in schema:
        target = root
        for key in schema["$ref"].split("/")[1:]:
            target = target[key]
        if target:
            yield from _schema(path, target, root, sent)
    listed = [schema["const"]] if "const" in schema else schema.get("enum", [])
    yield from (f"{path} may be {value!r}" for value in listed)
    for part in [*schema.get("anyOf", []), *schema.get("oneOf", []), schema.get("items", {})]:
        if part:
            yield from _schema(path, part, root, sent)
    for name, part in schema.get("properties", {}).items():
        yield f"{path}.{name}"
        yield from _schema(f"{path}.{name}", part, root, sent)
    if sent:
        yield from (f"{path} requires {name}" for name in schema.get("required", []))


def routes():
    with Server(codeact.Agent(), port=0) as server:
        headers = {"Authorization": f"Bearer {server.token}"}
        api = httpx.get(f"{server.url}/api/openapi.json", headers=headers, trust_env=False).json()
    for address, methods in api["paths"].items():
        for method, route in methods.items():
            path = f"{method.upper()} {address}"
            yield path
            for parameter in route.get("parameters", []):
                yield f"{path} {parameter['in']} {parameter['name']}"
                if parameter.get("required"):
                    yield f"{path} requires {parameter['name']}"
            if route.get("requestBody", {}).get("required"):
                yield f"{path} requires a body"
            answers = {status: answer for status, answer in route["responses"].items() if status < "400"}
            for name, message in {"body": route.get("requestBody", {}), **answers}.items():
                if message:
                    yield f"{path} {name}"
                for content in message.get("content", {}).values():
                    yield from _schema(f"{path} {name}", content.get("schema", {}), api, sent=name == "body")


def mcp_tools():
    with codeact.Agent(critic=False).session() as session:
        for tool in asyncio.run(build_server(session).list_tools()):
            yield f"MCP {tool.name}"
            yield from _schema(f"MCP {tool.name}", tool.input_schema, tool.input_schema, sent=True)


def describe():
    return {*python_names(), *commands(), *routes(), *mcp_tools()}


def breaks(released, now):
    """What a program could rely on and no longer can, and what it must now supply to something that it used."""
    owners = {re.sub(r" is a?sync$", "", line) for line in released}
    gone = [f"gone: {line}" for line in released - now if " requires " not in line]
    demands = [line for line in now - released if " requires " in line]
    return sorted(gone + [f"new: {line}" for line in demands if line.split(" requires ")[0] in owners])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(CODEACT_HOME=scratch, XDG_CONFIG_HOME=scratch)
        print(*sorted(describe()), sep="\n")
