import re

import nbformat

from codeact import Agent
from tests.mock_ollama import Turn

PROMPT = "you>"


def cell(code):
    return f"```python\n{code}\n```"


class Chat:
    def __init__(self, terminal):
        self.terminal, self.greeting = terminal, terminal.see(PROMPT)

    def send(self, keys):
        self.terminal.send(f"{keys}\r")
        self.terminal.see("\x1b[?2004l")

    def __call__(self, keys):
        """What follows the line, up to the next prompt."""
        self.send(keys)
        return self.terminal.see(PROMPT)

    def interrupt_at(self, text):
        self.terminal.see(text)
        self.terminal.sendintr()
        return self.terminal.see(PROMPT)


def test_a_conversation(codeact, ollama, tmp_path):
    chat = Chat(codeact.terminal("chat", "--no-critic", "--no-rehearse", "--attempts", "1"))
    ollama.turns = [
        cell("total = 6 * 7\nprint(total)"),
        "| what | much |\n|---|---|\n| [red]sum | 42 |\n\n2*3*7 <b>",
    ]
    shown = chat("第一行\\\rsecond\x1b\rthird")
    assert "第一行\nsecond\nthird" in ollama.chats[0]["messages"][-1]["content"]
    assert "│ total = 6 * 7\n" in shown and "┆ 42\n" in shown
    assert "│ [red]sum │   42 │" in shown and "2*3*7 <b>" in shown

    ollama.turns = [Turn("Streaming these words", ending="silence")]
    chat.send("Think for ever")
    assert "Interrupted" in chat.interrupt_at("these words")
    chat.send("/run import time; print('be' + 'gun', flush=True); time.sleep(1000)")
    assert "nterrupted" in chat.interrupt_at("begun")
    assert "┆ 43\n" in chat("/run total += 1; total")
    assert "┆ 44\n" in chat("\x1b[A")
    assert "total += 1" in chat("/undo")
    assert re.search(r"total +43", chat("/vars"))

    (tmp_path / "my notes.txt").write_text("mine")
    assert "Added my notes.txt" in chat("/add my notes.txt")
    assert re.search(r"4 B +input +my notes.txt", chat("/files"))
    for line, cause in {
        "/add gone": "No such file",
        "/nope": "no command",
        "/mode x": "no mode",
        "/run": "CODE",
    }.items():
        assert cause in chat(line)
    assert all(f"/{name}" in shown for shown in [chat("/help")] for name in ("add", "undo", "fork", "export"))

    chat.send("/run import os; os.remove('my notes.txt')")
    assert "Run this code?" in chat.terminal.enter("Your choice:", "later")
    chat.terminal.see(PROMPT)
    assert "A request is waiting" in chat("Anything else")
    assert "is cancelled" in chat("/cancel")

    original, fork = re.search(r"session (\w+)", chat.greeting)[1], re.search(r"fork (\w+)", chat("/fork"))[1]
    assert "The mode is react." in chat("/mode react")
    assert "Saved talk.ipynb" in chat("/export talk.ipynb")
    assert "Saved talk.ipynb" in chat("/export talk.ipynb")
    (tmp_path / "talk.ipynb").write_text("edited")
    assert "exists" in chat("/export talk.ipynb")
    assert "Saved talk.ipynb" in chat("/export talk.ipynb --overwrite")
    assert "is an input" in chat("/save my notes.txt --overwrite")
    assert "total = 6 * 7\nprint(total)" in [
        c.source for c in nbformat.read(tmp_path / "talk.ipynb", 4).cells
    ]
    chat.terminal.sendeof()
    chat.terminal.see(f"codeact chat --resume {fork}")
    assert chat.terminal.ends() == 0 and not codeact.containers(chat.terminal.pid)

    chat = Chat(codeact.terminal("chat", "--resume", original))
    assert "codeact mode" in chat.greeting and "my notes.txt" in chat.greeting
    assert "┆ 43\n" in chat("/run total")
    ollama.turns = [Turn(status=400, error="out of sorts"), "Hello again.", "Hello again."]
    assert "out of sorts" in chat("Greet me")
    assert "Hello again." in chat("/resume")
    chat.send("/exit")
    assert chat.terminal.ends() == 0
    assert {session.id for session in Agent().sessions()} == {original, fork}


def test_the_first_answer_shows_at_once_and_is_then_checked(codeact, ollama):
    chat = Chat(codeact.terminal("chat"))
    ollama.turns = [cell("print(6 * 7)"), "It is 42.", cell("print(7 * 6)"), "42"]
    shown = chat("Six sevens?")
    first, checked, _ = shown.partition("First answer")[2].partition("Making another attempt")
    assert "It is 42." in first and checked and "agreement, not proof" in shown

    ollama.turns = [turn for n in (7, 8, 9) for turn in (cell(f"a = 8\nprint(a * {n})"), f"It is {8 * n}.")]
    rivals = chat("Eight sevens?").partition("Disputed")[2]
    assert "It is 64." in rivals and "print(a * 9)" in rivals and "a = 8" not in rivals

    ollama.turns = [cell("b = 9 * 7\nprint(b)"), "It is 63.", Turn("Slowly", ending="silence")]
    chat.send("Nine sevens?")
    shown = chat.interrupt_at("Ctrl-C keeps the first answer")
    assert "It is 63." in shown and "Interrupted" not in shown and "Confirmed" not in shown
    assert re.search(r"b +63", chat("/vars"))


def test_a_conversation_in_chinese(codeact, ollama, tmp_path):
    (tmp_path / "三月.csv").write_text("地区,金额\n华东,12\n华北,30\n", encoding="gbk")
    (tmp_path / "四月.csv").write_text("金额,地区\n5,华东\n6,华北\n11,合计\n")
    terminal = codeact.terminal("chat", "--no-critic", "--attempts", "1", "-f", "三月.csv", CODEACT_LANG="zh")
    shown = terminal.see("你>")

    def say(line, until="你>"):
        terminal.send(f"{line}\r")
        terminal.see("\x1b[?2004l")
        return terminal.see(until)

    ollama.turns = [cell("print(df['金额'].sum())"), "共 42。"]
    shown += say("总金额是多少？") + say("／保存 每月.py")
    assert "重放得到了相同的结果" in shown
    for yes in ("是", "同意", "ａ"):
        shown += say("/运行 open('三月.csv', 'w').write('空')", "你的选择：") + say(yes)
        shown += (undone := say("／ｕｎｄｏ"))
        assert "已撤销" in undone and "三月.csv" in undone
    assert "覆盖你的文件 三月.csv" in shown and not re.search(r"\b(the|is|your|and|cell)\b", shown, re.I)
    assert codeact("replay", "每月.py", "-f", "四月.csv").stdout.strip() == "11"
