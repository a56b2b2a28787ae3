"""A session as an MCP server."""

from codeact.errors import needs_extra
from codeact.messages import Message

with needs_extra("mcp", Message("The MCP server")):
    from codeact.integrations.mcp.server import build_server

__all__ = ["build_server"]
