"""`codeact mcp`, driven over stdio by the SDK's own client."""

import asyncio
import base64
import os
import sys

import pytest
from mcp import Client, StdioServerParameters
from mcp.types import ElicitResult

from codeact import Agent

YES = ElicitResult(action="accept", content={"approve": True})
DELETE = "import os; runs += 1; os.remove('notes.txt'); print(runs)"


def talk(conversation, *flags, **options):
    arguments = ["-m", "codeact", "mcp", "--no-rehearse", *map(str, flags)]
    server = StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))

    async def connect():
        async with Client(server, **options) as client:

            async def call(tool, error=False, **arguments):
                result = await client.call_tool(tool, arguments)
                assert result.is_error == error, result.content
                return result.content[0].text

            await conversation(client, call)

    asyncio.run(connect())


@pytest.mark.parametrize("protocol", ["legacy", "2026-07-28"])
def test_flagged_code_asks_the_person(folder, protocol):
    answers, cards, notes = [], [], folder / "notes.txt"

    async def person(context, form):
        cards.append(form.message)
        return answers.pop(0)

    async def conversation(client, call):
        await call("run_python", code="runs = 0")
        answers.append(ElicitResult(action="decline"))
        assert "rejected" in await call("run_python", error=True, code=DELETE)
        assert "os.remove('notes.txt')" in cards[0] and "Critic" not in cards[0]
        answers.append(ElicitResult(action="accept", content={"approve": False, "reason": "先备份"}))
        assert "先备份" in await call("write_file", error=True, path="notes.txt", content="theirs")
        answers.extend([ElicitResult(action="cancel"), ElicitResult(action="accept", content={})])
        assert "waits for the user" in await call("run_python", code=DELETE)
        assert "waits for the user" in await call("resume")
        assert notes.read_text() == "mine\n"
        # With no rehearsal, the code and then its changes are each asked about.
        answers.extend([YES, YES])
        assert "Output:\n1\n" in await call("resume")
        assert cards[-1].startswith("Keep these changes?") and not notes.exists()
        assert DELETE in await call("undo")
        assert notes.read_text() == "mine\n"
        answers.append(ElicitResult(action="accept", content={"answer": "华东"}))
        assert "华东 0" in await call("run_python", code="print(ask_user('Where?'), runs)")
        assert not answers

    talk(conversation, "--folder", folder, elicitation_callback=person, mode=protocol)


def test_a_client_that_cannot_ask_parks_the_code_and_has_files_and_plots(folder, tmp_path):
    agent = Agent()

    async def files(call):
        (folder / "销售.csv").write_bytes("地区\n华东".encode("gbk"))
        assert await call("list_files") == "notes.txt (5 bytes, the user's)\n销售.csv (9 bytes, the user's)"
        assert await call("read_file", path="销售.csv") == "地区\n华东"
        text = "[1, '\"\\\r\n" * 2500
        await call("write_file", path="a/b.txt", content=text)
        assert (folder / "a/b.txt").read_bytes() == text.encode()
        assert "offset=20000" in await call("read_file", path="a/b.txt")
        assert await call("read_file", path="a/b.txt", offset=20_000) == text[20_000:]
        await call("write_file", path="b.bin", content="AP8=", encoding="base64")
        assert "not text" in await call("read_file", error=True, path="b.bin")
        assert await call("read_file", path="b.bin", encoding="base64") == "AP8="
        await call("undo")
        assert "no file" in await call("read_file", error=True, path="b.bin")
        assert "inside the workspace" in await call("write_file", error=True, path="../x", content="")

    async def parking(call):
        code = "import subprocess; subprocess.getoutput('echo ran')"
        parked = await call("run_python", code=code)
        [request] = agent.approvals()
        assert f"codeact approve {request.id}" in parked
        assert request.id in await call("resume", seconds=0)
        assert "Nothing was done" in await call("run_python", error=True, code="1")
        await call("withdraw")
        assert not agent.approvals()
        await call("run_python", code=code)
        agent.approve(agent.approvals()[0].id)
        assert await call("resume") == "Output:\n'ran'"
        assert "Nothing is waiting" in await call("resume", error=True)

    async def conversation(client, call):
        names = {tool.name for tool in (await client.list_tools()).tools}
        assert names == {"run_python", "read_file", "write_file", "list_files", "undo", "resume", "withdraw"}
        await files(call)
        await parking(call)
        code = "import matplotlib.pyplot as plt; plt.plot([1, 2]); plt.show()"
        _, image = (await client.call_tool("run_python", {"code": code})).content
        assert image.mime_type == "image/png"
        assert base64.b64decode(image.data) == next((tmp_path / "out").glob("*.png")).read_bytes()
        endless = asyncio.create_task(call("run_python", code="import time; time.sleep(1000)"))
        await asyncio.sleep(0.5)
        endless.cancel()
        assert "ZeroDivisionError" in await call("run_python", error=True, code="plt and 1 / 0")

    talk(conversation, "--folder", folder, "--out", tmp_path / "out", "--timeout", 1000)
