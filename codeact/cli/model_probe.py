"""Tries a model for `codeact doctor --model`: its thinking, speed, code, Chinese, tool calls and JSON."""

import re
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Literal

from langchain_core.messages import HumanMessage
from pydantic import BaseModel

from codeact import Agent, Budget, Policy
from codeact.errors import CodeActError
from codeact.messages import Message, joined, text_of
from codeact.models.model import Cancelled, Completion, Model, NoToolCalling
from codeact.settings import Settings, service_of

_PROBE_SECONDS = 120
_SLOW_TOKENS_A_SECOND = 15
_WEATHER = {
    "type": "function",
    "function": {
        "name": "weather",
        "description": "Get a city's weather.",
        "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
    },
}
_CODE, _CHINESE, _TOOL_CALLS = Message("code"), Message("Chinese"), Message("tool calls")
#: Whether the model passed a check, and what to tell the user.
_Outcome = tuple[bool, Message]


class _Order(BaseModel):
    item: str
    count: int


class ModelProbe:
    """A few short tasks for one model. A task that it cannot do is reported as `limited`, not as a failure."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        # Only the first call may think, so that the rest are quick.
        self._thinking = settings.thinking
        self._thinks, self._speed = False, 0.0

    def run(self) -> Iterator[tuple[str, Literal["ok", "limited", "failed"], str]]:
        """Yield each check's name, status and detail, and then the settings to use."""
        checks: dict[str, Callable[[], _Outcome]] = {
            Message("thinking"): self._think,
            Message("speed"): self._time,
            _CODE: lambda: self._compute("Compute 4127 * 3319.", 4127 * 3319),
            _CHINESE: lambda: self._compute("每箱 37 件，269 箱一共多少件？", 37 * 269),
            _TOOL_CALLS: self._call_tool,
            "JSON": self._give_json,
        }
        works = {}
        for name, check in checks.items():
            try:
                works[name], detail = check()
            except Cancelled:
                works[name], detail = (
                    False,
                    Message("no result in {seconds} s", seconds=_PROBE_SECONDS),
                )
            except CodeActError as error:
                yield name, "failed", text_of(error)
                return
            yield name, "ok" if works[name] else "limited", detail
        yield Message("settings"), "ok", joined(self._advice(works)) or Message("the defaults")

    def _model(self) -> Model:
        return Model(self._settings.model, base_url=self._settings.base_url, thinking=self._thinking)

    def _ask(
        self, text: str, on_piece: Callable[[str], None] | None = None, tools: bool = False
    ) -> Completion:
        return self._model().ask(
            [HumanMessage(text)],
            tools=[_WEATHER] * tools,
            on_token=on_piece,
            on_reasoning=on_piece,
            cancelled=_deadline(),
        )

    def _think(self) -> _Outcome:
        thoughts: list[str] = []
        pieces: list[str] = []
        late = _deadline()
        try:
            reply = self._model().ask(
                [HumanMessage("Say OK.")],
                on_reasoning=thoughts.append,
                on_token=pieces.append,
                cancelled=lambda: late() or bool("".join(thoughts).strip()),
            )
            self._thinks = bool(reply.reasoning.strip())
        except Cancelled:
            if not (thoughts or pieces):
                raise
            self._thinks = True
        if self._thinks and self._model().is_local:
            self._thinking = False
        return True, Message("it thinks before it replies") if self._thinks else Message(
            "it replies without thinking"
        )

    def _time(self) -> _Outcome:
        began, times = time.monotonic(), []
        reply = self._ask("Count from 1 to 15, on one line.", lambda _: times.append(time.monotonic()))
        first = times[0] if times else began
        self._speed = reply.usage.output_tokens / max(time.monotonic() - first, 0.001)
        return True, Message(
            "{speed:.0f} tokens a second, after {first:.1f} s", speed=self._speed, first=first - began
        )

    def _compute(self, task: str, expected: int) -> _Outcome:
        settings, began = self._settings, time.monotonic()
        with tempfile.TemporaryDirectory() as home:
            result = Agent(
                settings.model,
                mode="codeact",
                base_url=settings.base_url,
                image=settings.image,
                thinking=self._thinking,
                attempts=1,
                # The result should depend on the model, not on what else the user has configured.
                instructions="",
                verify=False,
                tools=(),
                databases={},
                mcp_servers={},
                policy=Policy(ask="never"),
                budget=Budget(steps=4, seconds=_PROBE_SECONDS),
                home=home,
            ).run(task)
        answer = result.answer if result.status == "done" and result.answer else ""
        if not any(str(expected) in cell.text.replace(",", "") for cell in result.cells):
            return False, Message("it ran no code that gave the right result")
        if str(expected) not in answer.replace(",", ""):
            return False, Message("its code was right, but its answer was not")
        if not task.isascii() and not re.search("[一-鿿]", answer):
            return False, Message("it was right, but did not answer in Chinese")
        return True, Message("right, in {seconds:.0f} s", seconds=time.monotonic() - began)

    def _call_tool(self) -> _Outcome:
        try:
            offered = self._model().supports_tools
            calls = self._ask("What is the weather in Oslo?", tools=True).tool_calls if offered else ()
        except NoToolCalling:
            offered, calls = False, ()
        if any(call.name == "weather" and "Oslo" in str(call.args.get("city")) for call in calls):
            return True, Message("native")
        return (
            False,
            Message("it did not make the call")
            if offered
            else Message("not native, so tools are described in the prompt"),
        )

    def _give_json(self) -> _Outcome:
        task = 'Ann orders three lamps. Reply with only JSON: {"item": string, "count": integer}'
        order, _ = self._model().ask_for(_Order, [HumanMessage(task)], tries=1, cancelled=_deadline())
        return (
            (True, Message("right"))
            if order and order.count == 3
            else (False, Message("unreadable or wrong"))
        )

    def _advice(self, works: dict[str, bool]) -> Iterator[str]:
        if not works[_CODE]:
            yield Message("Use another model: every mode needs code.")
        if not works[_CHINESE]:
            yield Message("Ask in English.")
        if not works[_TOOL_CALLS]:
            yield Message("Prefer --mode codeact.")
        if not works["JSON"]:
            yield Message("Pass --no-critic, and avoid the modes auto, replan and reflect.")
        if self._thinks and self._speed < _SLOW_TOKENS_A_SECOND:
            yield Message("Pass --no-thinking: at this speed, thinking takes minutes a step.")
        unset = self._settings.temperature is None and service_of(self._settings.model)
        if unset and not self._thinks and self._model().is_local:
            yield Message("Pass --temperature 0 for repeatable code.")


def _deadline() -> Callable[[], bool]:
    until = time.monotonic() + _PROBE_SECONDS
    return lambda: time.monotonic() > until
