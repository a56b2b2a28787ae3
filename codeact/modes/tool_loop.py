"""The ReAct loop, as the nodes that ReAct and the plan modes share."""

import json
from typing import Any, TypedDict

from langgraph.runtime import Runtime

from codeact.errors import FileError, UsageError
from codeact.models.completions import Completion, NoToolCalling, ToolCall
from codeact.modes.answers import unsupported, unworked
from codeact.modes.context import Work
from codeact.modes.toolset import Job, Toolset
from codeact.parsing.replies import strip_reasoning
from codeact.parsing.tool_calls import read_calls
from codeact.prompts import templates
from codeact.prompts.conversation import Conversation, Message
from codeact.store.states import Outcome
from codeact.text import listed

_MAX_NESTING = 30


class Loop(TypedDict, total=False):
    #: The sub-agent's conversation. Without one, the loop works in the session's.
    thread: str
    turn: int
    #: How many of the latest reply's calls have yet to be made.
    calls_left: int
    #: What the model said when it called no more tools.
    said: str | None
    #: Set once the model has called a tool or been told to, after which its answer stands.
    trusted: bool


def conversation_of(work: Work, state: Loop) -> Conversation:
    return work.aside(thread) if (thread := state.get("thread")) else work.conversation


def think(state: Loop, runtime: Runtime[Work]) -> Loop:
    work, turn = runtime.context, state.get("turn", 0) + 1
    conversation = conversation_of(work, state)
    reply = _reply(work, f"reply {turn}", state)
    update: Loop = {"turn": turn, "calls_left": len(reply.tool_calls or reply.written_calls), "said": None}
    if reply.kind == "malformed":
        conversation.say(work.key(f"malformed {turn}"), templates.MALFORMED_CALL, "observation")
        work.meter.observe(f"malformed {turn}", reply.text, templates.MALFORMED_CALL)
    elif reply.kind == "answer":
        if state.get("trusted") or not work.once(f"guessed {turn}", lambda: _guessed(work, reply.text)):
            return {**update, "said": reply.text}
        conversation.say(work.key(f"unworked {turn}"), templates.USE_A_TOOL)
    return update if reply.kind == "malformed" else {**update, "trusted": True}


def act(state: Loop, runtime: Runtime[Work]) -> Loop:
    """One call. Those after it are dropped if it was refused, or was Python that failed."""
    work, later = runtime.context, state["calls_left"] - 1
    conversation, name = conversation_of(work, state), f"call {state['turn']}.{later}"
    reply = conversation.get(work.key(f"reply {state['turn']}"))
    assert reply is not None
    call = (reply.tool_calls or reply.written_calls)[-later - 1]
    # A replay must not judge the call anew, by files that have changed since.
    earlier = work.log.get(work.key(name), Outcome)
    if not earlier and conversation.get(work.key(f"{name}/observation")):
        return {"calls_left": later}
    try:
        job = Job(earlier.code) if earlier else Toolset(work).job(call)
    except (UsageError, FileError) as error:
        text = f"Error: {error}\n{templates.MEND}"
        told = Message(role="observation", text=text, call_id=call.id or None)
        conversation.add(work.key(f"{name}/observation"), told)
        work.meter.observe(name, f"{call.name}{call.args}", told.text)
        return {"calls_left": later}
    outcome = work.act(name, job.code, job.protects)
    halts = not outcome.cell or (outcome.cell.status != "ok" and call.name == "run_python")
    more = templates.SKIPPED_CALLS if halts and later else ""
    work.report(name, outcome, conversation, call.id or None, more, job.tokens)
    return {"calls_left": 0 if halts else later}


def _reply(work: Work, name: str, state: Loop) -> Message:
    conversation, toolset, instructions = conversation_of(work, state), Toolset(work), work.setup.instructions

    def read(completion: Completion) -> Message:
        if completion.tool_calls:
            text, calls = strip_reasoning(completion.text), tuple(map(_storable, completion.tool_calls))
            return Message(role="assistant", text=text, kind="code", tool_calls=calls)
        kind, text, calls = read_calls(completion.text, toolset.parameters(), cut_off=completion.cut_off)
        return Message(role="assistant", text=text, kind=kind, written_calls=tuple(map(_storable, calls)))

    if earlier := conversation.get(work.key(name)):
        return earlier
    if work.crew.model.supports_tools:
        try:
            system = templates.system(templates.REACT, (), instructions)
            return work.think(name, system, read, conversation, toolset.schemas())
        except NoToolCalling:
            pass
    reminder = templates.REMINDER.format(names=listed(list(toolset.tools)))
    conversation.say(work.key(f"{state.get('thread', 'task')}/reminder"), reminder)
    base = templates.REACT_IN_TEXT.format(tools=toolset.described())
    return work.think(name, templates.system(base, (), instructions), read, conversation)


def _guessed(work: Work, answer: str) -> bool:
    """A guess, or figures given while the caller's tools lie unused, or talk of a call that was not made."""
    if any("_" in name and name in answer for name in Toolset(work).tools):
        return True
    untried = not work.log.latest("outcome", Outcome, after=work.task.key)
    return unworked(work, answer) or bool(untried and work.own_tools and unsupported(work, answer))


def _storable(call: ToolCall) -> ToolCall:
    """The call is made from the log, so arguments that the log would alter are refused."""
    level: list[Any] = [call.args]
    for _ in range(_MAX_NESTING):
        nested = [
            item.values() if isinstance(item, dict) else item
            for item in level
            if isinstance(item, dict | list)
        ]
        level = [item for items in nested for item in items]
    try:
        if not level and json.dumps(call.args, ensure_ascii=False, allow_nan=False).encode():
            return call
        problem = "The arguments are nested too deeply."
    except ValueError:
        problem = "The arguments must be finite numbers and valid Unicode."
    return call.model_copy(update={"args": {}, "problem": problem})
