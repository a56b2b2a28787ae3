"""Other MCP servers' tools, as host tools."""
