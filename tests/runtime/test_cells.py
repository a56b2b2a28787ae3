"""What a cell gives, and the ways in which one can end."""

import asyncio
import os
import signal
import threading

import nbformat
import pytest

from codeact import Limits, Sandbox, SandboxError, UsageError

SPIN = "print('begun')\nwhile True: pass"


def test_state_lasts_and_outputs_keep_their_order(box):
    box.run("import ctypes, os, sys; x = 41")
    cell = box.run(
        "from IPython.display import HTML\n"
        "print('一'); print('two', file=sys.stderr); display(HTML('<b>3</b>'))\n"
        "os.system('echo four'); ctypes.CDLL(None).puts(b'five')\nx + 1"
    )
    assert (cell.status, cell.value, cell.error, cell.truncated) == ("ok", "42", None, False)
    assert (cell.stdout, cell.stderr) == ("一\nfour\nfive\n", "two\n")
    kinds = [output.get("name", output["output_type"]) for output in cell.outputs]
    assert kinds == ["stdout", "stderr", "display_data", "stdout", "execute_result"]
    assert cell.outputs[2]["data"]["text/html"] == "<b>3</b>"
    assert cell.seconds > 0
    assert box.run("y = 1").value is None
    outputs = nbformat.from_dict(cell.outputs + box.run("1/0").outputs)
    nbformat.validate(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(outputs=outputs)]))


def test_a_plot_comes_as_png(box):
    cell = box.run("import matplotlib.pyplot as plt; plt.plot([1, 2]); plt.title('销量'); plt.show()")
    assert [image[:4] for image in cell.images] == [b"\x89PNG"]
    assert cell.stderr == ""


@pytest.mark.parametrize(
    ("code", "name", "shown"),
    [
        ("def f():\n    return 1 / 0\nf()", "ZeroDivisionError", "Line 2, in f: return 1 / 0"),
        ("x = (", "SyntaxError", "Line 1"),
        ("if 1:\npass", "IndentationError", "Line 2"),
        ("input('name? ')", "EOFError", "nobody is typing"),
        ("import getpass; getpass.getpass()", "EOFError", "nobody is typing"),
        ("exit(3)", "SystemExit", "3"),
        ("total = 1; totl", "NameError", "did you mean total"),
        ("%nonsense", "UsageError", "nonsense"),
        ("raise ValueError(chr(0xd800))", "ValueError", "ud800"),
        ("raise ExceptionGroup('g', [KeyError('k')])", "ExceptionGroup", "KeyError"),
        ("def f(): f()\nf()", "RecursionError", "more calls"),
    ],
)
def test_an_error_is_a_result_with_a_plain_traceback(shared_box, code, name, shown):
    cell = shared_box.run(code)
    assert (cell.status, cell.error.name, cell.restarted) == ("error", name, False)
    assert shown in cell.error.traceback
    assert "\x1b" not in cell.error.traceback


@pytest.mark.parametrize(
    "code",
    [
        "exit()",
        "import sys; sys.stdin.read()",
        "import sys; sys.stdout.close()",
        "import os; os.write(1, b'\\xff\\xfe')",
        "import os; pid = os.fork()",
        "import os, sys\nif not (pid := os.fork()): sys.exit(3)\nassert os.waitpid(pid, 0)[1] == 3 << 8",
        "import asyncio; await asyncio.sleep(0)",
        "import multiprocessing as m\nwith m.Pool(2) as p: assert p.map(abs, [-1]) == [1]",
        "d = []\nfor _ in range(300): d = [d]\ndisplay({'application/json': d}, raw=True)",
        "display({'application/json': [0] * 1_100_000}, raw=True)",
    ],
)
def test_odd_cells_cost_nothing(shared_box, code):
    cell = shared_box.run(f"kept = 7\n{code}")
    assert (cell.status, cell.restarted) == ("ok", False)
    assert shared_box.run("print(kept)").stdout == "7\n"


def test_a_timeout_keeps_the_variables_and_later_output_apart(box):
    box.run("x = 1")
    cell = box.run("while True: print('old')", timeout=0.3)
    assert (cell.status, cell.restarted) == ("timeout", False)
    assert box.run("print(x)").stdout == "1\n"


def test_the_one_timeout_setting_can_be_raised_for_a_cell():
    with Sandbox(limits=Limits(timeout=0.3)) as box:
        assert box.run("import time; time.sleep(0.6)", timeout=1000).status == "ok"
        assert box.run("time.sleep(60)").status == "timeout"


@pytest.mark.parametrize(
    ("code", "timeout", "status", "said"),
    [
        ("import itertools; sum(itertools.repeat(1))", 1, "timeout", "killed"),
        ("import ctypes; ctypes.string_at(0)", 60, "crashed", "Segmentation fault"),
        ("import os; os._exit(7)", 60, "crashed", "exit code 7"),
        ("hog = []\nwhile True: hog.append(b'x' * 10**7)", 60, "out_of_memory", "256m"),
    ],
)
def test_a_lost_kernel_is_replaced_and_the_workspace_stays(small, code, timeout, status, said):
    container = small.container_id
    small.run("x = 1; open('kept', 'w').write('yes')")
    cell = small.run(f"print('last words')\n{code}", timeout=timeout)
    assert (cell.status, cell.restarted, cell.stdout) == (status, True, "last words\n")
    assert said in cell.error.message and "variables are gone" in cell.error.message
    assert small.run("'x' in dir(), open('kept').read()").value == "(False, 'yes')"
    assert small.container_id == container


def test_a_kernel_that_died_between_cells_is_reported(box, eventually):
    box.run("import os, threading; threading.Timer(0.5, os._exit, [1]).start()")
    eventually(lambda: not box.alive())
    cell = box.run("1")
    assert cell.value == "1" and "earlier variables are gone" in cell.stderr


def test_outputs_stream_and_another_thread_can_interrupt(box):
    begun = threading.Event()
    thread = threading.Thread(target=lambda: begun.wait(60) and box.interrupt())
    thread.start()
    cell = box.run(f"x = 1\n{SPIN}", on_output=lambda output: begun.set())
    thread.join()
    assert (cell.status, cell.restarted) == ("interrupted", False)
    box.interrupt()
    assert box.run("x").value == "1"


def test_an_interrupt_at_the_very_start_is_not_lost(box):
    box.run("x = 1")
    for _ in range(20):
        cell = box.run("while True: pass", cancelled=lambda: True)
        assert (cell.status, cell.restarted) == ("interrupted", False)
    assert box.run("x").value == "1"


def test_ctrl_c_stops_the_cell_and_goes_on_its_way(box):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            box.run(f"x = 1\n{SPIN}", on_output=lambda output: os.kill(os.getpid(), signal.SIGINT))
    finally:
        signal.signal(signal.SIGINT, previous)
    assert box.run("x").value == "1"


def test_cancelling_arun_interrupts_the_cell(box):
    async def main():
        begun = threading.Event()
        task = asyncio.create_task(box.arun(f"x = 1\n{SPIN}", on_output=lambda output: begun.set()))
        await asyncio.to_thread(begun.wait, 60)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        return await asyncio.gather(*(box.arun(f"x + {n}") for n in range(3)))

    assert [cell.value for cell in asyncio.run(main())] == ["1", "2", "3"]


def test_a_listener_cannot_run_a_cell_inside_a_cell(box):
    with pytest.raises(SandboxError, match="cell is running"):
        box.run(f"x = 1\n{SPIN}", on_output=lambda output: box.alive() and box.run("2"))
    assert box.run("x").value == "1"


@pytest.mark.parametrize("arguments", [(b"1",), ("\ud800",), ("#" * 3_000_000,), ("1", 0), ("1", "5")])
def test_bad_arguments_are_refused(shared_box, arguments):
    with pytest.raises(UsageError):
        shared_box.run(*arguments)
