"""Tables of correct answers, tokens and time, in Markdown. Answers are scored afresh each time."""

from collections.abc import Mapping, Sequence
from statistics import median

from benchmarks.evals.questions import Question
from benchmarks.evals.records import Record
from benchmarks.evals.scoring import is_correct

Records = Mapping[str, Record]
_HEADER = [
    "| Agent | Questions | Correct | Prompt tokens | Output tokens | Seconds |",
    "| --- | --- | --- | --- | --- | --- |",
]


def report(questions: Sequence[Question], runs: Mapping[str, Records]) -> str:
    lines = ["Tokens and seconds are medians a question, over all its steps.", "", *_HEADER]
    groups = {name: [q for q in questions if q.set == name] for name in (q.set for q in questions)}
    groups |= {"all with a file": [q for q in questions if q.file], "all": list(questions)}
    for agent, records in runs.items():
        for name, group in groups.items():
            if ran := [q for q in group if q.id in records]:
                lines.append(_row(agent, name, ran, records))
    lines += _comparison(questions, runs)
    for agent, records in runs.items():
        if wrong := [q.id for q in questions if q.id in records and not is_correct(q, records[q.id].answer)]:
            lines += ["", f"Missed by {agent}: {', '.join(wrong)}"]
    return "\n".join(lines)


def _comparison(questions: Sequence[Question], runs: Mapping[str, Records]) -> list[str]:
    both = [q for q in questions if all(q.id in records for records in runs.values())]
    if len(runs) != 2 or not both:
        return []
    rows = [_row(agent, "that both ran", both, records) for agent, records in runs.items()]
    first, second = (sum(records[q.id].prompt_tokens for q in both) for records in runs.values())
    share = f"{first / second:.1%}" if second else "no ratio"
    return ["", *_HEADER, *rows, "", f"Prompt tokens on these in all: {first:,} to {second:,} ({share})."]


def _row(agent: str, name: str, questions: Sequence[Question], records: Records) -> str:
    correct = sum(is_correct(q, records[q.id].answer) for q in questions)
    fields = ("prompt_tokens", "output_tokens", "seconds")
    medians = [f"{median(getattr(records[q.id], field) for q in questions):,.0f}" for field in fields]
    return f"| {agent} | {name} | {correct} of {len(questions)} | {' | '.join(medians)} |"
