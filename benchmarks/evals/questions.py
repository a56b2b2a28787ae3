"""The questions, and the conditions that every agent answers them under."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel

WINDOW = 8192
STEPS = 6
TEMPERATURE = 0
OUTPUT_TOKENS = 1024


class Contestant(BaseModel):
    """The models that answer, and the maximum number of attempts."""

    model: str
    attempts: int = 1
    second_model: str | None = None


class Question(BaseModel):
    id: str
    set: str
    task: str
    file: Path | None
    expect: list[str]
    #: We tune only on every other question of a set, starting with the first. The rest are held out.
    held_out: bool = False


def load_questions(folder: Path) -> list[Question]:
    lines = (folder / "questions.jsonl").read_bytes().splitlines()
    questions = [Question.model_validate_json(line) for line in lines if line.strip()]
    seen: Counter[str] = Counter()
    for question in questions:
        question.held_out = seen[question.set] % 2 == 1
        seen[question.set] += 1
        question.file = question.file and folder / question.file
    return questions


def select(questions: Sequence[Question], sets: Sequence[str], limit: int | None) -> list[Question]:
    """The first `limit` questions of each of `sets`. If `sets` is empty, all sets are used."""
    names = dict.fromkeys(sets or [question.set for question in questions])
    return [question for name in names for question in [q for q in questions if q.set == name][:limit]]
