"""What a model or a cell wrote stays text, in Jupyter and on a terminal."""

import base64
from html.parser import HTMLParser

import pytest
from IPython.core.formatters import DisplayFormatter

from codeact import Cell, Change, Effect, Finding, Request, Result, Review
from codeact.cli.output import show_answer
from codeact.cli.progress import Progress
from codeact.cli.screen import Screen
from codeact.modes.tasks import events, tool_cells

pytestmark = pytest.mark.quick

EVIL = '<script>alert(1)</script>"><img src=x onerror=y>\u202e'
CELL = Cell(
    code=EVIL,
    status="ok",
    changes=[Change(path=EVIL, kind="created")],
    outputs=[
        {"output_type": "stream", "name": "stdout", "text": EVIL},
        {"output_type": "display_data", "data": {"text/html": EVIL, "text/plain": "table"}},
        {"output_type": "display_data", "data": {"image/png": base64.b64encode(b"png").decode()}},
    ],
)
REQUEST = Request(
    kind="code",
    session_id="s",
    task=EVIL,
    code=EVIL,
    findings=[Finding(kind="delete", line=1, message=EVIL)],
    effects=[Effect(path=EVIL, kind="deleted", diff=EVIL)],
    review=Review(verdict="safe", reason=EVIL),
)
RESULT = Result(
    status="waiting",
    session_id="s",
    answer=f"{EVIL} 7 77",
    ungrounded=["7"],
    notes=[EVIL],
    cells=[CELL],
    pending=REQUEST,
)


class Page(HTMLParser):
    def __init__(self, value):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.html = DisplayFormatter().format(value)[0]["text/html"]
        self.feed(self.html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name == "src"]

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize(("value", "plots"), [(CELL, 1), (REQUEST, 0), (RESULT, 1)])
def test_jupyter_shows_markup_as_text(value, plots):
    page = Page(value)
    assert page.tags <= {"div", "pre", "img", "details", "summary", "mark"}
    assert page.sources == ["data:image/png;base64,cG5n"] * plots
    assert EVIL.replace("\u202e", "\\u202e") in page.text and "\u202e" not in page.text


def test_jupyter_marks_ungrounded_numbers():
    assert "<mark>7</mark> 77" in Page(RESULT).html


@pytest.fixture
def terminal(monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    for name, value in {"FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": "40"}.items():
        monkeypatch.setenv(name, value)
    return Screen()


def test_a_terminal_marks_ungrounded_numbers(terminal, capsys):
    show_answer(terminal, "7 and 77 and 7.5", ["7"])
    assert capsys.readouterr().err == "\x1b[1;4;33m7\x1b[0m and 77 and 7.5\n"


def test_a_long_line_folds_inside_its_margin_and_loses_nothing(terminal, capsys):
    terminal.card(Request(kind="code", session_id="s", code=f"x = 1{' ' * 90}; danger(){'字' * 50}"))
    lines = capsys.readouterr().err.splitlines()
    folded = [line for line in lines if "danger" in line or "字" in line]
    assert len(folded) > 2 and all("| " in line for line in folded)
    assert "".join(folded).count("字") == 50


def shown(capsys, *happenings):
    progress = Progress(Screen())
    for event in happenings:
        progress(event)
    return capsys.readouterr().err


def test_a_flood_of_output_is_cut_but_not_its_error(capsys):
    flood = {"output_type": "stream", "name": "stdout", "text": "line\n" * 1000}
    error = {"output_type": "error", "traceback": ["ValueError: no"]}
    outputs = [events.OutputEvent(output=output) for output in (flood, error)]
    text = shown(capsys, events.CodeEvent(code="x"), *outputs, events.CellEvent(cell=CELL))
    assert text.count("> line\n") == 60 and "940 more lines" in text and "ValueError: no" in text


def test_code_that_was_refused_is_shown_before_the_reason(capsys):
    text = shown(capsys, events.ReplyEvent(text="```python\nharm()\n```"), events.NoteEvent(text="Denied."))
    assert text == "Not run\n  | harm()\n! Denied.\n"


def test_a_tool_call_is_shown_once(capsys):
    reply = events.ReplyEvent(text='Thought: look.\nAction: read_file\nAction Input: {"path": "a.txt"}')
    text = shown(capsys, reply, events.CodeEvent(code=tool_cells.reading("a.txt", 0, 9)))
    assert text == "* Thought: look.\nCell 1\n  | read_file('a.txt', 0, 9)\n"
