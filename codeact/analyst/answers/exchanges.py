"""A stored session as questions, each with its answer and its cells. Recipes and reports are made from these."""

from dataclasses import dataclass, field

from codeact.analyst.answers.numbers import stated_numbers
from codeact.modes.tasks.events import EVENT, NoteEvent, ResultEvent, TaskEvent, live_steps
from codeact.modes.tasks.results import Figure, Result, TaskOutcome
from codeact.store.log import Log, parse
from codeact.store.states import Loading, Outcome


@dataclass
class Exchange:
    """A question, or the user's own code if `question` is empty. `steps` are its committed cells, undone or not."""

    question: str
    steps: list[Outcome] = field(default_factory=list)
    undone: set[int] = field(default_factory=set)
    ending: TaskOutcome | None = None
    notes: list[str] = field(default_factory=list)
    #: The variables that `define` set before the question.
    defined: list[Loading] = field(default_factory=list)
    #: For a replayed question, the steps whose output is the answer.
    shown: list[int] | None = None

    def succeeded(self) -> list[int]:
        """The steps that ran to their end and were not undone."""
        return [
            n
            for n, step in enumerate(self.steps)
            if n not in self.undone and step.cell and step.cell.status == "ok"
        ]

    def results(self) -> list[int]:
        """The steps whose output the answer states."""
        printing = [n for n in self.succeeded() if (cell := self.steps[n].cell) and cell.text.strip()]
        if self.shown is not None:
            return [n for n in self.shown if n in printing]
        if not self.ending or self.ending.status != "done":
            return []
        sources = {figure.cell for figure in self.ending.figures}
        return [n for n in printing if n in sources or n == printing[-1]]


def exchanges(log: Log) -> list[Exchange]:
    """The session's questions, the oldest first. A question whose cells were all undone is left out."""
    live, found = live_steps(log), list[Exchange]()
    defined: list[Loading] = []
    for kind, body in log.bodies(("event", "outcome", "loading")):
        if kind == "loading":
            if (loading := parse(Loading, body)).parameters is not None and (
                not loading.step or loading.step in live
            ):
                # A replay sets its parameters after its task has begun.
                (found[-1].defined if found and not found[-1].ending else defined).append(loading)
        elif kind == "outcome":
            if found and (outcome := parse(Outcome, body)).cell:
                found[-1].undone |= set() if outcome.key in live else {len(found[-1].steps)}
                found[-1].steps.append(outcome)
        elif isinstance(event := EVENT.validate_json(body), TaskEvent):
            found.append(Exchange("" if event.own_code else event.text, defined=defined))
            defined = []
        elif found and isinstance(event, NoteEvent) and not found[-1].ending:
            found[-1].notes.append(event.text)
        elif found and isinstance(event, ResultEvent):
            found[-1].ending = event.result
            found[-1:] = _replayed(found[-1], event.result) or found[-1:]
    return [
        exchange for exchange in found if not exchange.steps or len(exchange.undone) < len(exchange.steps)
    ]


def _replayed(whole: Exchange, result: Result) -> list[Exchange]:
    """Split a replay into the questions of its recipe."""
    parts, start = list[Exchange](), 0
    for question in result.details.get("questions", ()):
        end, figures = question["cells"][-1] + 1, []
        stated = {number.text for number in stated_numbers(question["answer"][:20_000])}
        for figure in result.figures:
            if figure.cell in question["results"] and figure.text in stated:
                figures.append(Figure(text=figure.text, cell=(figure.cell or 0) - start, source="cell"))
        part = Exchange(
            question["question"],
            whole.steps[start:end],
            {number - start for number in whole.undone if start <= number < end},
            TaskOutcome(status="done", answer=question["answer"].strip("\n"), figures=figures),
            shown=[number - start for number in question["results"]],
        )
        part.notes, part.defined = ([], []) if parts else (whole.notes, whole.defined)
        parts.append(part)
        start = end
    return parts
