"""Calls of host tools. Each is journalled before it is made and after, so that none is ever made twice.

A call that needs a person ends its cell. When the cell runs again, its earlier calls are answered from here.
"""

from collections.abc import Mapping

from codeact.container.blobs import Blobs
from codeact.container.tools import Answer, Arguments, Tool, call_tool, toolbox
from codeact.guard.policy import Policy
from codeact.guard.requests import Call
from codeact.store import audit
from codeact.store.audit import AuditEntry, code_hash
from codeact.store.log import Log, dump
from codeact.values import Value


def ask_user(question: str) -> str:
    """Ask the user something that only they know, and return their answer."""
    raise RuntimeError("only a person answers this")


ASK_USER = toolbox([ask_user])["ask_user"]
_UNKNOWN = (
    "this call was begun before a restart, and whether it took effect is unknown. It was not tried again"
)


class Permit(Value):
    """A person's yes to one call, or their answer to one question. `position` counts the cell's calls."""

    call: Call
    position: int = 0
    reply: str | None = None


def guarded_tools(tools: Mapping[str, Tool], policy: Policy) -> set[str]:
    return {*policy.ask_tools, *(name for name, tool in tools.items() if tool.always_asks)}


class Journal:
    """The calls of one run of a cell. Afterwards `wanted` or `diverged` says why it was ended, if it was."""

    def __init__(
        self,
        log: Log,
        blobs: Blobs,
        tools: Mapping[str, Tool],
        policy: Policy,
        key: str,
        code: str,
        permit: Permit | None,
    ) -> None:
        self._log, self._blobs, self._tools, self._permit = log, blobs, tools, permit
        self._key, self._code_hash = key, code_hash(code)
        self._guarded = guarded_tools(tools, policy)
        self._position = 0
        self.wanted: Permit | None = None
        self.diverged: str | None = None

    def answer(self, name: str, arguments: Arguments) -> Answer | None:
        if name not in self._tools:
            return call_tool(self._tools, name, arguments, self._blobs)
        if refusal := self._tools[name].refusal(arguments):
            return refusal
        call, position = Call(name=name, arguments=arguments), self._position
        self._position += 1
        # An edited cell may call otherwise than the one it replaces, but shares the calls that are the same.
        place = f"{self._key}/call {position}/{self._code_hash}"
        made = f"{self._key}/call {position}/{code_hash(dump(call))}"
        if (earlier := self._log.get(place, Call)) and dump(earlier) != dump(call):
            self.diverged = (
                f"Run again, the cell called {call} where it had called {earlier}, so it was stopped."
            )
            return None
        if self._log.get(made, Call):
            return self._log.get(f"{made}/answer", Answer) or Answer.failure("UnknownOutcome", _UNKNOWN)
        permit = self._permit_for(call, position)
        if not permit and (name in self._guarded or self._tools[name] is ASK_USER):
            self.wanted = Permit(call=call, position=position)
            return None
        with self._log.database.transaction(durable=True):
            self._log.append(place, "call", call)
            self._log.append(made, "call", call)
            entry = AuditEntry(event="tool_called", code_hash=self._code_hash, detail=str(call)[:1000])
            audit.record(self._log.database, self._log.session, entry)
            if permit and permit.reply is not None:
                self._log.append(f"{made}/answer", "answer", answer := Answer(value=permit.reply))
                return answer
        answer = call_tool(self._tools, name, arguments, self._blobs)
        self._log.append(f"{made}/answer", "answer", answer)
        return answer

    def _permit_for(self, call: Call, position: int) -> Permit | None:
        permit = self._permit
        return permit if permit and permit.position == position and dump(permit.call) == dump(call) else None
