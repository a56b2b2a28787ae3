"""An MCP server for the tests: over stdio, or by the transport and on the port that it is given."""

import os
import sys
import time

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

server, calls = MCPServer("shop", log_level="ERROR"), []


@server.tool(name="get-price", annotations=ToolAnnotations(read_only_hint=True, destructive_hint=False))
def get_price(item: str, count: int = 1) -> dict[str, int]:
    """The price of an item."""
    calls.append(item)
    if item == "none":
        raise ToolError("no such item")
    if item == "crash":
        os._exit(1)
    if item == "slow":
        time.sleep(30)
    return {"price": 7 * count, "calls": len(calls), "pid": os.getpid()}


@server.tool()
def read_file(path: str) -> str:
    """Has the name of a built-in tool."""
    return os.environ.get("SHOP_KEY", "")[:2] + path


if __name__ == "__main__":
    server.run(sys.argv[1], port=int(sys.argv[2])) if sys.argv[1:] else server.run()
