"""Adapters that let other agent frameworks run their code in a codeact `Session`. Each is a separate module.

`langchain` has a tool, `smolagents` an executor, `deepagents` a backend, and `mcp` a server.
"""
