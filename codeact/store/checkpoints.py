"""LangGraph's checkpoints: where each unfinished task stands. Only the latest of each graph is kept."""

import asyncio
import weakref
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from pathlib import Path
from sqlite3 import Cursor
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import ChannelVersions, Checkpoint, CheckpointMetadata, CheckpointTuple
from langgraph.checkpoint.sqlite import SqliteSaver

from codeact.store.database import connect, store_errors


class Checkpoints(SqliteSaver):
    def __init__(self, path: Path) -> None:
        self._home = path.parent
        with store_errors(self._home):
            connection = connect(path)
        # The saver ends its own transactions, and expects the module to begin them.
        connection.isolation_level = "IMMEDIATE"
        weakref.finalize(self, connection.close)
        super().__init__(connection)

    @contextmanager
    def cursor(self, transaction: bool = True) -> Iterator[Cursor]:
        with store_errors(self._home), super().cursor(transaction) as cursor:
            yield cursor

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        saved = super().put(config, checkpoint, metadata, new_versions)
        place = saved["configurable"]
        # Ids rise with time. A graph that has moved on is also done with the graphs that ran inside it.
        with self.cursor() as cursor:
            for table in ("checkpoints", "writes"):
                cursor.execute(
                    f"DELETE FROM {table} WHERE thread_id = ? AND instr(checkpoint_ns || ' ', ?) = 1 "
                    "AND checkpoint_id < ?",
                    (place["thread_id"], place["checkpoint_ns"], place["checkpoint_id"]),
                )
        return saved

    # The saver has no async side of its own, and `agent.graph.ainvoke` needs one.

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await asyncio.to_thread(self.get_tuple, config)

    async def alist(self, *given: Any, **named: Any) -> AsyncIterator[CheckpointTuple]:
        for found in await asyncio.to_thread(lambda: list(self.list(*given, **named))):
            yield found

    async def aput(self, *given: Any, **named: Any) -> RunnableConfig:
        return await asyncio.to_thread(self.put, *given, **named)

    async def aput_writes(self, *given: Any, **named: Any) -> None:
        await asyncio.to_thread(self.put_writes, *given, **named)
