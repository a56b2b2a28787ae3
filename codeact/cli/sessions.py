"""What `codeact sessions` does. None of it needs a container, or a lock on a session that it only reads."""

import sys
from collections.abc import Iterable
from pathlib import Path

import typer

from codeact import AuditEntry
from codeact.cli.output import show_agreement
from codeact.cli.progress import folded, remarks, show_step
from codeact.cli.screen import Screen, moment, print_json
from codeact.errors import SessionError
from codeact.language import translate
from codeact.messages import Message
from codeact.modes.tasks import events
from codeact.modes.tasks.config import SessionConfig
from codeact.runtime.backends.limits import spell_size
from codeact.runtime.cell import Cell, clip
from codeact.session.stored import StoredSessions
from codeact.typed_words import YES, typed_word

_OUTPUT_CHARACTERS = 2000


class SessionCommands:
    """The actions of `codeact sessions`. Each `do_` method is one."""

    def __init__(self, home: Path | None, json: bool, force: bool = False, reasoning: bool = False) -> None:
        self._force, self._reasoning = force, reasoning
        self._stored, self._json, self._screen = StoredSessions.at(home), json, Screen(stderr=False)

    def do_list(self) -> None:
        sessions = self._stored.summaries()
        if self._json:
            print_json(sessions)
        elif sessions:
            rows = [
                (s.id, moment(s.updated), s.cells, translate("waiting") * s.waiting, s.title)
                for s in sessions
            ]
            self._screen.table(("ID", "UPDATED", "CELLS", "STATE", "TITLE"), rows)
        else:
            Screen().say(Message("There are no sessions yet. `codeact run` or `codeact chat` starts one."))

    def do_show(self, given: str) -> None:
        session = self._stored.find(given)
        setup, entries, pending = session.setup, session.audit(), session.pending
        if self._json:
            past = list(session.history())
            print_json(
                {"id": session.id, "setup": setup, "history": past, "pending": pending, "audit": entries}
            )
            return
        self._screen.line(Message("Session {id}", id=session.id), "bold")
        if setup:
            self._screen.table(("", ""), _settings(setup))
        show_history(self._screen, session.history(), self._reasoning)
        if pending:
            self._screen.card(pending)
        if entries:
            self._screen.say(Message("\nAudit log"), "bold")
            self._audit(entries)

    def do_audit(self, given: str) -> None:
        entries = self._stored.audit(given)
        if self._json:
            print_json(entries)
        else:
            self._audit(entries)

    def do_delete(self, *given: str) -> None:
        ids = list(dict.fromkeys(self._stored.find(id).id for id in given))
        if busy := [id for id in ids if self._stored.get(id).is_open()]:
            raise SessionError(
                Message(
                    "Session {busy} is open elsewhere. Close it there first. Nothing was deleted.",
                    busy=busy[0],
                )
            )
        self._warn_of_only_copies(ids)
        freed = sum(self._stored.delete(id) for id in ids)
        if self._json:
            print_json({"deleted": ids, "freed": freed})
        else:
            self._screen.line(
                Message("Deleted {ids}, which freed {freed}.", ids=", ".join(ids), freed=spell_size(freed))
            )

    def do_prune(self) -> None:
        freed = self._stored.prune()
        if self._json:
            print_json({"freed": freed})
        else:
            self._screen.line(Message("Freed {freed}.", freed=spell_size(freed)))

    def _warn_of_only_copies(self, ids: list[str]) -> None:
        copies = {id: self._stored.get(id).only_copies() for id in ids}
        warnings = [
            Message("Session {id}: {sentence}", id=id, sentence=sentence)
            for id in ids
            for sentence in copies[id].sentences()
        ]
        for warning in warnings:
            Screen().line(warning, "yellow")
        if self._force or not warnings:
            return
        if sys.stdin and sys.stdin.isatty() and sys.stderr.isatty():
            answer = typer.prompt(
                translate(Message("Delete all the same? [y/N]")), "", show_default=False, err=True
            )
            if typed_word(answer) not in YES:
                raise SessionError(Message("Nothing was deleted."))
        elif blocked := [id for id in ids if copies[id].undelivered]:
            raise SessionError(
                Message(
                    "Nothing was deleted. Deliver the files with `codeact run --resume {blocked}`, or add "
                    "--force.",
                    blocked=blocked[0],
                )
            )

    def _audit(self, entries: list[AuditEntry]) -> None:
        for entry in entries:
            event = ": ".join(map(translate, filter(None, [entry.event.replace("_", " "), entry.decision])))
            facts = {"by": entry.by, "code": entry.code_hash[:12], "request": entry.request}
            named = [f"{translate(name)} {value}" for name, value in facts.items() if value]
            self._screen.line("  ".join([moment(entry.at, seconds=True), event, *named]))
            effects = [f"{translate(effect.kind)} {effect.path}" for effect in entry.effects]
            verdict = entry.verdict and Message("critic: {verdict}", verdict=entry.verdict)
            details = [] if entry.event == "decided" else [*entry.findings, verdict, *effects]
            for detail in filter(None, [*details, entry.detail]):
                self._screen.line(f"    {detail}", "dim")


def _settings(setup: SessionConfig) -> list[tuple[str, object]]:
    policy, limits = setup.policy, setup.limits
    rules = {"allow": policy.allow, "deny": policy.deny, "ask about": policy.ask_tools}
    listed = [f"{name} {', '.join(kinds)}" for name, kinds in rules.items() if kinds]
    rows = {
        "model": setup.model,
        "mode": setup.mode,
        "policy": "; ".join([f"ask {policy.ask}", *listed]),
        "limits": translate(
            Message(
                "{memory_bytes} of memory, {timeout:g} s a cell",
                memory_bytes=spell_size(limits.memory_bytes),
                timeout=limits.timeout,
            )
        ),
        "folder": setup.folder,
        "mounts": ", ".join(f"/data/{name} = {path}" for name, path in setup.mounts.items()),
        "tools": ", ".join(setup.tools),
        "image": setup.image,
    }
    return [(f"  {translate(name)}", value) for name, value in rows.items() if value]


def show_history(screen: Screen, past: Iterable[events.Event], reasoning: bool = False) -> None:
    """Print a session's past tasks, cells and answers. The model's `reasoning` is folded unless asked for."""
    own_code, cells = False, 0
    plan: list[events.PlanStep] = []
    own_cells: list[Cell] = []
    for event in past:
        match event:
            case events.TaskEvent():
                own_code, plan, own_cells = event.own_code, [], []
                screen.say(Message("\nYour own code") if own_code else "\nTask", "bold")
                screen.prose("" if own_code else event.text)
            case events.ReplyEvent(reasoning=thought) if thought:
                screen.prose(thought if reasoning else translate(folded(thought)), "dim")
            case events.CellEvent():
                cells += 1
                own_cells.append(event.cell)
                screen.say(f"Cell {cells}{' (undone)' if event.undone else ''}", "bold cyan")
                _show_cell(screen, event.cell)
            case events.NoteEvent():
                screen.note(event.text)
            case events.PlanEvent():
                plan = event.steps
            case events.ResultEvent(result=result) if not own_code:
                for number, step in enumerate(plan, 1):
                    show_step(screen, number, step)
                screen.line(
                    "Answer"
                    if result.status == "done"
                    else Message("Stopped: {stop_reason}", stop_reason=result.stop_reason),
                    "bold",
                )
                screen.prose(result.answer or "")
                if result.ungrounded:
                    screen.note(result.caution())
                show_agreement(screen, result, own_cells)


def _show_cell(screen: Screen, cell: Cell) -> None:
    screen.code(cell.code)
    if text := clip(cell.text, _OUTPUT_CHARACTERS).rstrip("\n"):
        screen.output(text.split("\n"))
    screen.output([translate(Message("[a plot]"))] * len(cell.images))
    for line, style in remarks(cell):
        screen.line(f"  {line}", style)
