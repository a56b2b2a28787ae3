"""The questions, and the conditions that every agent answers them under."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel

WINDOW = 8192
STEPS = 6
TEMPERATURE = 0
OUTPUT_TOKENS = 1024


class Question(BaseModel):
    id: str
    set: str
    task: str
    file: Path | None
    expect: list[str]


def load_questions(folder: Path) -> list[Question]:
    lines = (folder / "questions.jsonl").read_bytes().splitlines()
    questions = [Question.model_validate_json(line) for line in lines if line.strip()]
    for question in questions:
        question.file = question.file and folder / question.file
    return questions


def select(questions: Sequence[Question], sets: Sequence[str], limit: int | None) -> list[Question]:
    """The first `limit` questions of each of `sets`. No sets means all of them."""
    names = dict.fromkeys(sets or [question.set for question in questions])
    return [question for name in names for question in [q for q in questions if q.set == name][:limit]]
