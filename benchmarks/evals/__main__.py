"""Asks an agent questions with known answers, and reports on all the results saved so far.

You can stop it at any time. The same command continues with the questions that have no result yet.
"""

import argparse
import importlib
import os
import re
import signal
import sys
import time
from pathlib import Path

from benchmarks.evals.questions import Contestant, Question, load_questions, select
from benchmarks.evals.records import Record, append_record, read_records
from benchmarks.evals.report import report
from benchmarks.evals.scoring import is_correct

ROOT = Path(__file__).resolve().parents[2]
AGENTS = {"ours": "benchmarks.evals.ours", "smolagents": "benchmarks.evals.peer"}


def arguments() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.evals", description=__doc__)
    add = parser.add_argument
    add("--agent", action="append", choices=AGENTS, help="who answers; repeatable (default: ours)")
    add("--model", default=os.environ.get("CODEACT_MODEL", "smollm2:1.7b"), help="a model that Ollama serves")
    add("--attempts", type=int, default=1, help="the most attempts at a question (default: 1)")
    add("--second-model", help="the model for the attempts after the first")
    add("--checkout", type=Path, help="run the codeact in this folder, such as an earlier release")
    add("--half", choices=["tuning", "held-out"], help="only every other question of each set")
    add("--set", action="append", default=[], help="a set of questions; repeatable (default: all)")
    add("--limit", type=int, help="only the first so many questions of each set")
    add("--id", action="append", default=[], help="only this question; repeatable")
    add("--again", action="store_true", help="put the agent's results aside, and start afresh")
    add("--report", action="store_true", help="run nothing")
    add("--questions", type=Path, default=ROOT.parent / "shared/evals", help="the folder of questions.jsonl")
    add("--results", type=Path, default=ROOT / ".cache/evals", help="the folder for results and transcripts")
    return parser


def run(agent: str, contestant: Contestant, questions: list[Question], path: Path) -> None:
    done = read_records(path)
    waiting = [question for question in questions if question.id not in done]
    if not waiting:
        return
    runner = importlib.import_module(AGENTS[agent])
    runner.prepare()
    for number, question in enumerate(waiting, 1):
        started = time.monotonic()
        attempt = runner.attempt(question, contestant)
        record = Record(id=question.id, seconds=time.monotonic() - started, **dict(attempt))
        append_record(path, record)
        verdict = "correct" if is_correct(question, record.answer) else "wrong"
        cost = f"{record.prompt_tokens} + {record.output_tokens} tokens, {record.seconds:.0f} s"
        print(
            f"[{number}/{len(waiting)}] {agent} {question.id}: {verdict}, {record.confidence}, {cost}",
            file=sys.stderr,
        )


def main() -> None:
    parser = arguments()
    options = parser.parse_args()
    try:
        questions = load_questions(options.questions)
    except (OSError, ValueError) as error:
        parser.error(f"cannot read the questions ({error}); name their folder with --questions")
    if unknown := {*options.set} - {q.set for q in questions} | {*options.id} - {q.id for q in questions}:
        parser.error(f"no such set or question: {', '.join(sorted(unknown))}")
    if options.limit is not None and options.limit < 1:
        parser.error("--limit must be at least 1")
    chosen = [q for q in select(questions, options.set, options.limit) if q.id in (options.id or [q.id])]
    chosen = [q for q in chosen if options.half in (None, "held-out" if q.held_out else "tuning")]
    folder = options.results / _file_name(options.model)
    contestant = Contestant(model=options.model, attempts=options.attempts, second_model=options.second_model)
    variant = [f"{options.attempts}-attempts" * (options.attempts > 1), options.second_model]
    if options.checkout:
        if not (options.checkout / "codeact").is_dir():
            parser.error(f"{options.checkout} is no checkout of codeact")
        sys.path.insert(0, str(options.checkout.resolve()))
        variant.append(options.checkout.resolve().name)
    from codeact.errors import CodeActError

    for agent in [] if options.report else options.agent or ["ours"]:
        path = folder / f"{_file_name('-'.join(filter(None, [agent, *variant])))}.jsonl"
        if options.again and path.exists():
            path.rename(path.with_suffix(f".{time.strftime('%Y%m%d-%H%M%S')}.old"))
        try:
            run(agent, contestant, chosen, path)
        except CodeActError as error:
            sys.exit(str(error))
    print(report(questions, {path.stem: read_records(path) for path in sorted(folder.glob("*.jsonl"))}))
    print(f"\nModel: {options.model}. Transcripts: {folder}")


def _file_name(text: str) -> str:
    return re.sub(r"[^\w.-]", "-", text)


if __name__ == "__main__":
    # Treat `kill` like Ctrl-C, so that the running container is removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        main()
    except KeyboardInterrupt:
        sys.exit("Stopped. The same command, without --again, resumes.")
