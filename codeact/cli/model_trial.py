"""What `codeact doctor --model` tries on a model: code, Chinese, tool calls, JSON and thinking, and how fast it is."""

import re
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Literal

from langchain_core.messages import HumanMessage
from pydantic import BaseModel

from codeact import Agent, Budget, Policy
from codeact.errors import CodeActError
from codeact.messages import Message
from codeact.models.model import Cancelled, Completion, Model, NoToolCalling
from codeact.settings import Settings, service_of

_TRIAL_SECONDS = 120
_SLOW_TOKENS_A_SECOND = 15
_WEATHER = {
    "type": "function",
    "function": {
        "name": "weather",
        "description": "Get a city's weather.",
        "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
    },
}
#: Whether it works, and what to tell the user.
Finding = tuple[bool, str]


class _Order(BaseModel):
    item: str
    count: int


class ModelTrial:
    """A few short tasks for one model. What it cannot do is reported as `limited`, which is no fault."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        # Only the first call may think, so that the rest are quick.
        self._thinking = settings.thinking
        self._thinks, self._speed = False, 0.0

    def run(self) -> Iterator[tuple[str, Literal["ok", "limited", "failed"], str]]:
        """Each trial's name, status and detail, and then the settings to use."""
        trials: dict[str, Callable[[], Finding]] = {
            "thinking": self._think,
            "speed": self._time,
            "code": lambda: self._compute("Compute 4127 * 3319.", 4127 * 3319),
            "Chinese": lambda: self._compute("每箱 37 件，269 箱一共多少件？", 37 * 269),
            "tool calls": self._call_tool,
            "JSON": self._give_json,
        }
        works = {}
        for name, trial in trials.items():
            try:
                works[name], detail = trial()
            except Cancelled:
                works[name], detail = (
                    False,
                    Message("no result in {trial_seconds} s", trial_seconds=_TRIAL_SECONDS),
                )
            except CodeActError as error:
                yield name, "failed", str(error)
                return
            yield name, "ok" if works[name] else "limited", detail
        yield "settings", "ok", " ".join(self._advice(works)) or Message("the defaults")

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

    def _think(self) -> Finding:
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

    def _time(self) -> Finding:
        began, times = time.monotonic(), []
        reply = self._ask("Count from 1 to 15, on one line.", lambda _: times.append(time.monotonic()))
        first = times[0] if times else began
        self._speed = reply.usage.output_tokens / max(time.monotonic() - first, 0.001)
        return True, Message(
            "{speed:.0f} tokens a second, after {first:.1f} s", speed=self._speed, first=first - began
        )

    def _compute(self, task: str, expected: int) -> Finding:
        settings, began = self._settings, time.monotonic()
        with tempfile.TemporaryDirectory() as home:
            result = Agent(
                settings.model,
                mode="codeact",
                base_url=settings.base_url,
                image=settings.image,
                thinking=self._thinking,
                attempts=1,
                policy=Policy(ask="never"),
                budget=Budget(steps=4, seconds=_TRIAL_SECONDS),
                home=home,
            ).run(task)
        answer = result.answer if result.status == "done" and result.answer else ""
        if not any(str(expected) in cell.text.replace(",", "") for cell in result.cells):
            return False, Message("it ran no code that gave the right result")
        if str(expected) not in answer.replace(",", ""):
            return False, Message("its code was right, but its answer was not")
        if not task.isascii() and not re.search("[一-鿿]", answer):
            return False, Message("it was right, but did not answer in Chinese")
        return True, Message("right, in {time:.0f} s", time=time.monotonic() - began)

    def _call_tool(self) -> Finding:
        try:
            offered = self._model().supports_tools
            calls = self._ask("What is the weather in Oslo?", tools=True).tool_calls if offered else ()
        except NoToolCalling:
            offered, calls = False, ()
        if any(call.name == "weather" and "Oslo" in str(call.args.get("city")) for call in calls):
            return True, "native"
        return (
            False,
            Message("it did not make the call")
            if offered
            else Message("not native, so tools are described in the prompt"),
        )

    def _give_json(self) -> Finding:
        task = 'Ann orders three lamps. Reply with only JSON: {"item": string, "count": integer}'
        order, _ = self._model().ask_for(_Order, [HumanMessage(task)], tries=1, cancelled=_deadline())
        return (True, "right") if order and order.count == 3 else (False, Message("unreadable or wrong"))

    def _advice(self, works: dict[str, bool]) -> Iterator[str]:
        if not works["code"]:
            yield Message("Use another model: every mode needs code.")
        if not works["Chinese"]:
            yield Message("Ask in English.")
        if not works[Message("tool calls")]:
            yield Message("Prefer --mode codeact.")
        if not works["JSON"]:
            yield Message("Pass --no-critic, and avoid the modes auto, replan and reflect.")
        if self._thinks and self._speed < _SLOW_TOKENS_A_SECOND:
            yield Message("Pass --no-thinking: at this speed, thinking takes minutes a step.")
        unset = self._settings.temperature is None and service_of(self._settings.model)
        if unset and not self._thinks and self._model().is_local:
            yield Message("Pass --temperature 0 for repeatable code.")


def _deadline() -> Callable[[], bool]:
    until = time.monotonic() + _TRIAL_SECONDS
    return lambda: time.monotonic() > until
