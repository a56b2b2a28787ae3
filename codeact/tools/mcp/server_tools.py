"""Wraps each tool that the MCP servers offer as a host tool."""

import builtins
import inspect
import keyword
import time
import unicodedata
from collections import Counter
from collections.abc import Collection
from typing import Any

from mcp import Client, types

from codeact.errors import McpServerError
from codeact.runtime.host_tools import CALLER_MUST_STOP, Arguments, Tool
from codeact.tools.mcp.config import ServerConfig, Servers
from codeact.tools.mcp.connection import START_SECONDS, Connection

# A server's tool must not replace one of our tools or a Python builtin.
_RESERVED = {*dir(builtins), "ask_user", "query", "run_python", "read_file", "write_file", "directory_list"}
_TYPES = {"string": str, "integer": int, "number": float, "boolean": bool, "array": list, "object": dict}
_MAX_TOOLS, _MAX_DESCRIPTION = 500, 1000


def tools_of(servers: Servers, taken: Collection[str], known: Collection[str] = ()) -> dict[str, Tool]:
    """Connect to the servers, and return their enabled tools by name.

    A tool whose name is already in use gets the server's name as a prefix. `known` are the names that a stored
    session already uses; a tool that had the prefix there keeps it.
    """
    configs = {name: config for name, config in servers.items() if config}
    connections = {name: Connection(name, config) for name, config in configs.items()}
    offered = [(name, tool) for name, connection in connections.items() for tool in _listed(connection)]
    counts = Counter(_identifier(tool.name) for _, tool in offered)
    tools: dict[str, Tool] = {}
    for server, tool in offered:
        if not configs[server].restrictions.offers(tool.name):
            continue
        name, prefixed = _identifier(tool.name), _identifier(f"{server}_{tool.name}")
        was_prefixed = prefixed in known and name not in known
        if counts[name] > 1 or name in _RESERVED or name in taken or was_prefixed:
            name = prefixed
        name = _unused(name, {*tools, *taken, *_RESERVED})
        tools[name] = _host_tool(name, tool, connections[server], configs[server])
    return tools


def _listed(connection: Connection) -> list[types.Tool]:
    async def every_page(client: Client) -> list[types.Tool]:
        page = await client.list_tools()
        tools = list(page.tools)
        while page.next_cursor and len(tools) < _MAX_TOOLS:
            page = await client.list_tools(cursor=page.next_cursor)
            tools += page.tools
        return tools[:_MAX_TOOLS]

    deadline = time.monotonic() + START_SECONDS
    return connection.request(every_page, lambda: time.monotonic() > deadline)


def _host_tool(name: str, tool: types.Tool, connection: Connection, config: ServerConfig) -> Tool:
    properties: dict[str, Any] = tool.input_schema.get("properties") or {}
    required = tool.input_schema.get("required") or []
    # Maps each parameter's name in Python to its name on the server.
    theirs: dict[str, str] = {}
    for own in sorted(properties, key=lambda own: own not in required):
        theirs[_unused(_identifier(own), theirs)] = own
    signature = inspect.Signature(
        [_parameter(p, properties[own], own in required) for p, own in theirs.items()]
    )

    def validate(arguments: Arguments) -> dict[str, Any]:
        # Check only the names. The server checks the values, and validating its schema could make us fetch a URL.
        signature.bind(**arguments)
        return dict(arguments)

    def call(**arguments: Any) -> object:
        sent = {
            theirs[p]: value for p, value in arguments.items() if value is not None or theirs[p] in required
        }
        return _value(
            connection.request(lambda client: client.call_tool(tool.name, sent), CALLER_MUST_STOP.get()),
            config,
        )

    schema = tool.input_schema | {
        "properties": {p: properties[own] for p, own in theirs.items()},
        "required": [p for p, own in theirs.items() if own in required],
    }
    doc = (tool.description or "")[:_MAX_DESCRIPTION]
    return Tool(
        name, doc, signature, validate, call, schema, always_asks=config.asks(tool.name), own_thread=True
    )


def _parameter(name: str, schema: object, required: bool) -> inspect.Parameter:
    empty, facts = inspect.Parameter.empty, schema if isinstance(schema, dict) else {}
    return inspect.Parameter(
        name,
        inspect.Parameter.POSITIONAL_OR_KEYWORD,
        default=empty if required else facts.get("default"),
        annotation=_TYPES.get(str(facts.get("type")), empty),
    )


def _value(result: types.CallToolResult, config: ServerConfig) -> object:
    """The structured result, or else the text. If there is other content, a list of strings and dicts."""
    texts = [block.text for block in result.content if isinstance(block, types.TextContent)]
    if result.is_error:
        raise McpServerError(config.redact("\n".join(texts)) or "the tool failed")
    if (structured := result.structured_content) is not None:
        # Servers wrap any value that is not an object as {"result": value}.
        return (
            structured["result"]
            if isinstance(structured, dict) and [*structured] == ["result"]
            else structured
        )
    if len(texts) == len(result.content):
        return "\n".join(texts)
    return [
        block.text
        if isinstance(block, types.TextContent)
        else block.model_dump(mode="json", exclude_none=True)
        for block in result.content
    ]


def _identifier(name: str) -> str:
    plain = "".join(c if f"_{c}".isidentifier() else "_" for c in unicodedata.normalize("NFKC", name))
    plain = plain if plain.isidentifier() else f"_{plain}"
    return f"{plain}_" if keyword.iskeyword(plain) else plain


def _unused(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "_"
    return name
