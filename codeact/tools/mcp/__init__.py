"""Lets cells call the tools of other MCP servers, as host tools."""
