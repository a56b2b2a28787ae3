"""A host tool that hangs is abandoned. Any other tool runs on its caller's thread, with its caller's context."""

import asyncio
import contextvars
import sqlite3
import subprocess
import threading
import time

import pytest

from codeact import Sandbox, SandboxError, threads
from codeact.runtime.host_tools import Delivery
from tests.scripting import python

REQUEST = contextvars.ContextVar("REQUEST", default=None)
local = threading.local()
began, release, cleaned = threading.Event(), threading.Event(), threading.Event()
calls = []


def hang():
    calls.append("hang")
    began.set()
    while not release.is_set():
        try:
            release.wait()
        except Exception:
            calls.append("caught")
    return Delivery("late", {}, cleaned.set)


def stubborn():
    began.set()
    while True:
        try:
            return release.wait()
        except BaseException:
            calls.append("caught")


stubborn.own_thread = True


async def hang_async():
    began.set()
    try:
        await asyncio.sleep(999)
    finally:
        cleaned.set()


def slow():
    began.set()
    time.sleep(0.2)
    calls.append("finished")


def request():
    return REQUEST.get()


async def request_async():
    return REQUEST.get()


def query():
    if not hasattr(local, "database"):
        local.database = sqlite3.connect(":memory:")
    return local.database.execute("pragma user_version").fetchone()[0]


def pinned_query():
    return query()


pinned_query.own_thread = False


def on_main(work):
    return work()


def on_another(work):
    return threads.start(work, "test").result()


@pytest.fixture(scope="module")
def box():
    def reenter():
        box.listdir()

    tools = [hang, stubborn, hang_async, slow, request, request_async, query, pinned_query, reenter]
    with Sandbox(tools=tools) as box:
        box.run("kept = 1")
        yield box


@pytest.fixture(autouse=True)
def _fresh():
    for state in (began, release, cleaned, calls):
        state.clear()
    yield
    release.set()


def once_begun(action):
    threads.start(lambda: began.wait() and action(), "test")


@pytest.mark.parametrize("on", [on_main, on_another])
@pytest.mark.parametrize("tool", ["hang", "hang_async", "stubborn"])
def test_an_interrupt_gives_the_call_up_and_says_so(box, value, on, tool):
    once_begun(box.interrupt)
    cell = on(lambda: box.run(f"{tool}()"))
    assert (cell.status, cell.restarted) == ("interrupted", False)
    assert f"tool {tool}, whose outcome is unknown" in cell.error.message
    assert value(box, "kept, request()") == "(1, None)" and "caught" not in calls
    assert tool != "hang_async" or cleaned.wait(60)


@pytest.mark.parametrize("on", [on_main, on_another])
def test_a_timeout_gives_the_call_up_and_the_cell_cannot_try_again(box, on):
    cell = on(lambda: box.run("for _ in range(3):\n try: hang()\n except BaseException: pass", timeout=1))
    assert (cell.status, calls) == ("timeout", ["hang"]) and "unknown" in cell.error.message


def test_a_call_that_ends_just_after_the_interrupt_has_a_known_outcome(box):
    once_begun(box.interrupt)
    cell = box.run("import time; slow(); time.sleep(99)")
    assert (cell.status, calls) == ("interrupted", ["finished"]) and "unknown" not in cell.error.message


def test_closing_gives_the_call_up_and_its_late_delivery_is_cleaned_away():
    box = Sandbox(tools=[hang])
    once_begun(box.close)
    assert "unknown" in on_another(lambda: box.run("hang()", timeout=999)).error.message
    with pytest.raises(SandboxError, match="closed"):
        box.run("1")
    release.set()
    assert cleaned.wait(60)


def test_a_call_that_was_given_up_lets_the_program_end():
    program = """
        import asyncio, time
        from codeact import Sandbox
        def hang(): time.sleep(999)
        async def block(): time.sleep(999)
        with Sandbox(tools=[hang, block]) as box:
            box.run('1')
            print(asyncio.run(box.arun('hang()', 1)).status, box.run('block()', 1).status)
    """
    process = python(program, stdout=subprocess.PIPE)
    assert (process.communicate()[0], process.returncode) == ("timeout timeout\n", 0)


@pytest.mark.parametrize(("on", "tool"), [(on_main, "query"), (on_another, "pinned_query")])
def test_a_tool_uses_what_is_bound_to_its_callers_thread(box, value, on, tool):
    def work():
        local.database = sqlite3.connect(":memory:")
        local.database.execute("pragma user_version = 7")
        return value(box, f"{tool}()")

    assert on(work) == "7"


def test_the_calls_of_one_thread_share_a_thread_that_ends_with_it(value, eventually):
    seen = []

    def note():
        seen.append(threading.current_thread())

    with Sandbox(tools=[note]) as box:
        on_another(lambda: [value(box, "note()") for _ in range(2)])
        assert seen[0] is seen[1]
        eventually(lambda: not seen[0].is_alive())


@pytest.mark.parametrize("on", [on_main, on_another])
def test_tools_get_the_callers_context_but_not_its_sandbox(box, value, on):
    def work():
        REQUEST.set("r1")
        assert asyncio.run(box.arun("request(), request_async()")).value == "('r1', 'r1')"
        assert on(lambda: value(box, "request(), request_async()")) == "('r1', 'r1')"

    contextvars.copy_context().run(work)
    assert "cannot use the sandbox" in on(lambda: box.run("reenter()")).error.message
