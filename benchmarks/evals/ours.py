"""codeact's agent, with its default prompt."""

import json
import tempfile

import codeact
from benchmarks.evals.questions import STEPS, TEMPERATURE, WINDOW, Question
from benchmarks.evals.records import Attempt
from codeact.backends.docker.image import ensure_image


def prepare() -> None:
    ensure_image()


def attempt(question: Question, model: str) -> Attempt:
    with tempfile.TemporaryDirectory() as home:
        agent = codeact.Agent(
            model,
            temperature=TEMPERATURE,
            context=WINDOW,
            budget=codeact.Budget(steps=STEPS),
            policy=codeact.Policy(ask="never"),
            home=home,
        )
        with agent.session(files=[question.file] if question.file else []) as session:
            events = list(session.stream(question.task))
        result = events[-1].result
        return Attempt(
            # A run that a budget stopped has partial work, but no final answer.
            answer=result.answer if result.status == "done" else None,
            status=str(result.status),
            prompt_tokens=result.usage.prompt_tokens,
            output_tokens=result.usage.output_tokens,
            transcript=_transcript(events),
        )


def _transcript(events: list) -> list[dict]:
    """The events, with each run of tokens joined into one."""
    entries: list[dict] = []
    for entry in (json.loads(event.model_dump_json()) for event in events):
        if entries and entry["type"] == entries[-1]["type"] == "token":
            entries[-1]["text"] += entry["text"]
        else:
            entries.append(entry)
    return entries
