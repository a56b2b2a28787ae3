"""Makes the commands and the server ignore the environment variables that turn on LangSmith tracing."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


def forget_langsmith_variables() -> None:
    """Turn off LangChain's tracing for the whole process. Use this only in a command, which owns its process."""
    for name in list(os.environ):
        if name.startswith(("LANGSMITH_TRACING", "LANGCHAIN_TRACING", "LANGCHAIN_HANDLER")):
            del os.environ[name]


@contextmanager
def without_langsmith() -> Iterator[None]:
    """Turn off LangChain's tracing for the block and the work that it starts, but not for the rest of the program."""
    from langchain_core.callbacks import BaseCallbackHandler
    from langchain_core.tracers.context import tracing_v2_callback_var
    from langsmith import tracing_context

    # With tracing off and LANGCHAIN_TRACING set, LangChain raises an error unless it has a tracer to use.
    idle_tracer: Any = BaseCallbackHandler()
    token = tracing_v2_callback_var.set(idle_tracer)
    try:
        with tracing_context(enabled=False, parent=False):
            yield
    finally:
        tracing_v2_callback_var.reset(token)
