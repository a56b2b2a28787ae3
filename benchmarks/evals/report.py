"""Tables of correct answers, confirmations, tokens and time, in Markdown. Answers are scored afresh each time."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from statistics import median

from benchmarks.evals.questions import Question
from benchmarks.evals.records import Record
from benchmarks.evals.scoring import is_correct

Records = Mapping[str, Record]
_COLUMNS = (
    *(
        "Run",
        "Questions",
        "Correct",
        "Prompt tokens",
        "Output tokens",
        "Seconds",
        "Tuning half",
        "Held-out half",
    ),
    *("Correct, of confirmed", "First answer correct", "Seconds to it"),
)
_HEADER = [f"| {' | '.join(_COLUMNS)} |", "| --- " * len(_COLUMNS) + "|"]


def report(questions: Sequence[Question], runs: Mapping[str, Records]) -> str:
    lines = ["Tokens and seconds are medians a question, over all its steps.", "", *_HEADER]
    groups = {name: [q for q in questions if q.set == name] for name in (q.set for q in questions)}
    groups |= {
        "tables and harder": [q for q in questions if q.set in ("tables", "harder")],
        "arithmetic in Chinese": [q for q in questions if q.set == "arithmetic" and "的" in q.task],
        "all": list(questions),
    }
    for run, records in runs.items():
        for name, group in groups.items():
            if ran := [q for q in group if q.id in records]:
                lines.append(_row(run, name, ran, records))
    for pair in combinations(runs, 2):
        lines += _comparison(questions, {run: runs[run] for run in pair})
    for run, records in runs.items():
        wrong = [q for q in questions if q.id in records and not is_correct(q, records[q.id].answer)]
        unmarked = [q for q in wrong if is_correct(q, records[q.id].printed) and not records[q.id].ungrounded]
        if wrong:
            lines += ["", f"Missed by {run}: {', '.join(q.id for q in wrong)}"]
            lines.append(
                f"Of those, printed right and not marked: {', '.join(q.id for q in unmarked) or 'none'}"
            )
    return "\n".join(lines)


def _comparison(questions: Sequence[Question], runs: Mapping[str, Records]) -> list[str]:
    if not (both := [q for q in questions if all(q.id in records for records in runs.values())]):
        return []
    rows = [_row(run, "that both ran", both, records) for run, records in runs.items()]
    first, second = (sum(records[q.id].prompt_tokens for q in both) for records in runs.values())
    share = f"{first / second:.1%}" if second else "no ratio"
    return ["", *_HEADER, *rows, "", f"Prompt tokens on these in all: {first:,} to {second:,} ({share})."]


def _row(run: str, name: str, questions: Sequence[Question], records: Records) -> str:
    def score(chosen: Sequence[Question], field: str = "answer") -> str:
        return f"{sum(is_correct(q, getattr(records[q.id], field)) for q in chosen)} of {len(chosen)}"

    def middle(field: str) -> str:
        return f"{median(getattr(records[q.id], field) for q in questions):,.0f}"

    cells = [run, name, score(questions), *map(middle, ("prompt_tokens", "output_tokens", "seconds"))]
    cells += [score([q for q in questions if q.held_out == held_out]) for held_out in (False, True)]
    if all(records[q.id].first_seconds for q in questions):
        confirmed = [q for q in questions if records[q.id].confidence == "confirmed"]
        cells += [score(confirmed), score(questions, "first_answer"), middle("first_seconds")]
    return f"| {' | '.join(cells)} |"
