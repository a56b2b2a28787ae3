"""Lines that are redrawn show their last state, and nothing else that a carriage return ends is lost."""

import io
import random

import pytest
from tqdm import tqdm

from codeact import Agent, Policy
from codeact.runtime.cell import Outputs
from codeact.testing import ScriptedModel


def collected(text, seed):
    """Stdout, stderr and what a listener got, when the text arrives in pieces of random length."""
    heard, lengths = [], random.Random(seed)
    outputs = Outputs(10_000, lambda output: heard.append(output["text"]))
    while text:
        cut = lengths.choice([1, 2, 7, 10**6])
        outputs.add({"output_type": "stream", "name": "stdout", "text": text[:cut]})
        text = text[cut:]
    kept = outputs.finish()
    streams = ("".join(o["text"] for o in kept if o["name"] == name) for name in ("stdout", "stderr"))
    return *streams, "".join(heard)


@pytest.mark.parametrize(
    ("printed", "shown", "dropped"),
    [
        ("".join(f"\r{n}/3000" for n in range(1, 3001)) + "\n7\n", "3000/3000\n7\n", "2,999"),
        ("".join(f"{n}\r" for n in range(50)), "49\n", "49"),
        ("".join(f"已处理 {n:,} 行\r" for n in range(960, 1010)) + "\n", "已处理 1,009 行\r\n", "49"),
        ("".join(f"Reading {name}.csv\r" for name in "abcdefg" * 7) + "\n", "Reading g.csv\r\n", "48"),
        (
            "Invoice 1001 paid 300\rInvoice 1002 paid 450\n",
            "Invoice 1001 paid 300\nInvoice 1002 paid 450\n",
            None,
        ),
        ("Q1 12.5%\rQ2 13.5%\rQ3 9.0%\n", "Q1 12.5%\nQ2 13.5%\nQ3 9.0%\n", None),
        ("Wait |\b/\b-\b\\\b|\n", "Wait |\n", "4"),
        ("Done:  1%\b\b\b50%\b\b\b99%\n", "Done: 99%\n", "2"),
        ("1%\x1b[2K\x1b[1G2%\r\x1b[K3%\r\x1b[KDone\n", "Done\n", "3"),
        ("a,1\r\nb,2\r\n", "a,1\r\nb,2\r\n", None),
        (
            "k,v\r" + "".join(f"a,{n}\r" for n in range(9)),
            "k,v\n" + "".join(f"a,{n}\n" for n in range(9)),
            None,
        ),
        ("10\r25\r31\n", "10\n25\n31\n", None),
        ("ann\rbo\rcy\rdi\red\rflo\n", "ann\nbo\ncy\ndi\ned\nflo\n", None),
        ("Deleting pay.csv\r\x1b[2KDeleting nothing\n", "Deleting pay.csv\nDeleting nothing\n", None),
        ("secret\b\b\b\b\b\bpublic\n", "secret\npublic\n", None),
    ],
    ids=range(15),
)
def test_progress_is_reduced_and_counted_and_other_text_is_kept(printed, shown, dropped):
    for seed in range(8):
        stdout, stderr, heard = collected(printed, seed)
        assert stdout == shown and shown.split()[-1] in heard
        assert stderr.endswith(f": {dropped}]\n") if dropped else not stderr


def test_nested_bars_of_tqdm_take_a_line_or_two():
    file = io.StringIO()
    for _ in tqdm(range(20), "files", file=file, mininterval=0):
        for _ in tqdm(range(50), "rows", file=file, mininterval=0, leave=False):
            pass
    stdout, _, _ = collected(file.getvalue(), 0)
    assert len(stdout.splitlines()) <= 2 and "20/20" in stdout and "\x1b" not in stdout


def test_a_bar_does_not_use_up_the_limit_on_output(small):
    cell = small.run(
        "import sys\nfor n in range(5001):\n"
        "    sys.stderr.write(f'\\r{n}/5000 ' + '#' * 40)\n    if n == 2500: print('half')\n'end'"
    )
    assert not cell.truncated and cell.text.startswith(f"half\n5000/5000 {'#' * 40}\n'end'\n")


def test_the_model_and_the_card_get_the_last_state_and_what_was_drawn_over():
    code = "for n in range(2001): print(f'\\r{n}/2000', end='')\nprint('\\nsec' + 'ret\\rpublic')"
    model = ScriptedModel([f"```python\n{code}\n```", "Done."])
    with Agent(model, critic=False, policy=Policy(ask="always")).session() as session:
        request = session.run("Do it.").pending
        session.approve(request.id)
    for text in (request.trial.output, model.calls[1][-1].content):
        assert "2000/2000\nsecret\npublic\n" in text and text.count("/2000") == 1
