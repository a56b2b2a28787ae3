"""The terminal in Chinese."""

import re
import sys

import pytest
import typer

from codeact.cli import main
from codeact.cli.app import app
from codeact.cli.screen import Screen
from codeact.messages import Message

ENGLISH = re.compile(r"\b(the|is|an?|of|to|Usage|See|such|Options|Arguments|Commands|Error|required)\b")


def commands(command, words=()):
    yield " ".join(words)
    for name, child in getattr(command, "commands", {}).items():
        yield from commands(child, (*words, name))


@pytest.fixture
def in_chinese(monkeypatch, capfd):
    """Runs a command under a Chinese locale. Returns its status and all that it printed."""
    for name, value in {"CODEACT_LANG": "", "LC_ALL": "", "LC_MESSAGES": "", "LANG": "zh_CN.UTF-8"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("warnings.formatwarning", None)

    def run(words):
        monkeypatch.setattr(sys, "argv", ["codeact", *words.split()])
        with pytest.raises(SystemExit) as exit:
            main()
        return exit.value.code, "".join(capfd.readouterr())

    return run


@pytest.mark.quick
def test_the_help_of_every_command_is_in_chinese(in_chinese):
    for words in commands(typer.main.get_command(app)):
        status, text = in_chinese(f"{words} --help")
        assert (status, text[:3], ENGLISH.findall(text)) == (0, "用法：", []), text


@pytest.mark.quick
@pytest.mark.parametrize(
    ("words", "problem"),
    [
        ("rnu", "没有 'rnu' 这个命令。你是不是想用 'run'？"),
        ("token", "缺少命令。"),
        ("approve", "缺少参数 ID。"),
        ("export a b Error", "有多余的参数：Error"),
        ("prune --dry-rnu", "没有 '--dry-rnu' 这个选项。你是不是想用 '--dry-run'"),
        ("run --steps", "--steps 需要一个值。"),
        ("run --json=1", "--json 不接受值。"),
        ("run --steps x", "--steps 的值应为整数。"),
        ("run --timeout x", "--timeout 的值应为数字。"),
        ("run --ask x", "--ask 只能是 risky, always, never 之一。"),
    ],
)
def test_a_usage_error_is_in_chinese(in_chinese, words, problem):
    status, text = in_chinese(words)
    assert status == 2 and text.startswith(f"错误：{problem}") and "--help" in text


@pytest.mark.quick
def test_text_that_reads_like_a_message_is_not_translated(in_chinese, capfd):
    screen, text = Screen(), "Nothing is waiting."
    for show in (screen.say, screen.line, screen.note, screen.prose, screen.code):
        show(text)
    screen.table([Message("TITLE")], [[text]])
    screen.line(Message("Saved {path}", path=f"{text}\n"))
    printed = capfd.readouterr().err
    assert printed.count(text) == 7 and "标题" in printed and f"已保存 {text}\\n\n" in printed


def test_a_session_from_its_card_to_its_history_is_in_chinese(codeact, notes):
    def run(*words, **options):
        done = codeact(*words, CODEACT_LANG="zh", **options)
        return done.stdout + done.stderr

    text = run("exec", "-", "-f", notes, "--no-critic", stdin="open('notes.txt', 'w').write('新')", status=3)
    text += run("sessions") + run("approve", re.search(r"codeact approve (\w+)", text)[1])
    text += run("sessions", "last")
    assert not ENGLISH.search(text) and not re.search("Cell|modified|committed|decided|waiting", text), text
