"""codeact inside other agents. Each adapter is a module of its own, and runs its code through a `Session`.

`langchain` has a tool, `smolagents` an executor, `deepagents` a backend, and `mcp` a server.
"""
