"""OpenTelemetry spans."""

import base64
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langchain_ollama import ChatOllama
from langchain_openai import ChatOpenAI
from opentelemetry import trace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from codeact import Agent, ModelError, UsageError
from tests.mock_ollama import MockOllama, Turn
from tests.scripting import files_holding, py, scripted
from tests.web.site import Site, until

SECRET = "salary"


@pytest.fixture(scope="module")
def exporter():
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter := InMemorySpanExporter()))
    trace.set_tracer_provider(provider)
    return exporter


@pytest.fixture
def spans(exporter):
    exporter.clear()
    return exporter.get_finished_spans


def look_up(word: str) -> str:
    with trace.get_tracer("caller").start_as_current_span("inside"):
        if word == "none":
            raise KeyError(SECRET)
        return word * 2


def ask():
    cells = py(f"print(look_up({SECRET!r}))"), py("look_up('none')")
    agent, _ = scripted(*cells, f"It is {SECRET}.", tools=[look_up])
    with trace.get_tracer("caller").start_as_current_span("caller"):
        assert agent.run(f"Find the {SECRET}").status == "done"


def test_off_by_default(spans):
    ask()
    assert {span.name for span in spans()} == {"caller", "inside"}


def test_spans_join_the_callers_trace_and_hold_no_content(spans, monkeypatch):
    monkeypatch.setenv("CODEACT_TRACES", "on")
    ask()
    names = {span.context.span_id: span.name for span in spans()}
    assert {(names[span.parent.span_id], span.name) for span in spans() if span.parent} == {
        ("caller", "invoke_agent codeact"),
        ("invoke_agent codeact", "chat ScriptedModel"),
        ("invoke_agent codeact", "gate"),
        ("gate", "cell"),
        ("cell", "execute_tool look_up"),
        ("execute_tool look_up", "inside"),
    }
    ours = [span for span in spans() if span.instrumentation_scope.name == "codeact"]
    assert SECRET not in "".join(span.to_json() for span in ours)
    assert [s.attributes.get("error.type") for s in ours if "tool" in s.name] == [None, "KeyError"]
    chat = next(span for span in ours if span.name.startswith("chat"))
    assert (
        chat.attributes["gen_ai.operation.name"] == "chat"
        and chat.attributes["gen_ai.usage.input_tokens"] > 0
    )


def test_content_when_asked(spans, monkeypatch):
    monkeypatch.setenv("CODEACT_TRACES", "content")
    ask()
    first = {span.name: span.attributes for span in reversed(spans())}
    assert first["execute_tool look_up"]["gen_ai.tool.call.result"] == SECRET * 2
    assert json.loads(first["chat ScriptedModel"]["gen_ai.input.messages"])[-1]["role"] == "user"
    assert SECRET in first["cell"]["codeact.cell.code"]
    assert SECRET in first["invoke_agent codeact"]["gen_ai.output.messages"]


def test_messages_that_are_cut_are_still_json(spans, monkeypatch):
    monkeypatch.setenv("CODEACT_TRACES", "content")
    scripted(" ".join(map(str, range(30_000))))[0].run("Count")
    said = next(s.attributes["gen_ai.output.messages"] for s in spans() if s.name.startswith("chat "))
    assert len(said) <= 100_000 and json.loads(said)[0]["parts"][0]["content"].startswith("0 1 2 ")


def test_tool_calls_and_their_results_are_in_the_messages(spans, monkeypatch):
    monkeypatch.setenv("CODEACT_TRACES", "content")
    call = {"name": "run_python", "args": {"code": "print(6 * 7)"}, "id": "c1"}
    scripted(AIMessage("", tool_calls=[call]), "42", mode="react")[0].run("What is 6 times 7?")
    first, second = [span.attributes for span in spans() if span.name.startswith("chat ")]
    parts = [{"type": "tool_call", "id": "c1", "name": "run_python", "arguments": call["args"]}]
    assert json.loads(first["gen_ai.output.messages"])[0]["parts"] == parts
    asked, answered = json.loads(second["gen_ai.input.messages"])[-2:]
    (part,) = answered["parts"]
    assert asked["parts"] == parts and "42" in part["response"]
    assert (answered["role"], part["type"], part["id"]) == ("tool", "tool_call_response", "c1")


class Everything(BaseCallbackHandler):
    seen = ""

    def on_chat_model_start(self, *arguments, **more):
        self.seen += repr((arguments, more))

    on_chain_start = on_llm_error = on_chain_error = on_chat_model_start


class Guarded(MockOllama):
    """Records the query and the Authorization header of each request."""

    def __init__(self, turns):
        super().__init__(turns)
        self.credentials = credentials = set()

        class Handler(self.RequestHandlerClass):
            def do_POST(self):
                self.path, _, query = self.path.partition("?")
                credentials.add((self.headers["Authorization"], query))
                super().do_POST()

        self.RequestHandlerClass = Handler


@pytest.mark.parametrize(
    ("model", "path"), [("m", ""), ("openai:gpt-5", "/v1"), ("deepseek:m", "/v1"), ("anthropic:m", "")]
)
def test_credentials_reach_the_models_server_and_nothing_else(spans, monkeypatch, home, model, path):
    monkeypatch.setenv("CODEACT_TRACES", "content")
    for service in ("OPENAI", "DEEPSEEK", "ANTHROPIC"):
        monkeypatch.setenv(f"{service}_API_KEY", "sk-zebra\n")
    echo = "Wrong: zebra/pw, zebra-key" + ", sk-zebra" * (model != "m")
    with Guarded(["Hello.", Turn(status=401, error=echo)]) as server:
        url = f"{server.url.replace('//', '//ann:zebra%2Fpw@')}{path}?key=zebra-key"
        monkeypatch.setenv("OPENAI_API_BASE", url)
        agent, callbacks = Agent(model, base_url=url), Everything()
        run = RunnableLambda(agent.run).with_config(callbacks=[callbacks]).invoke
        assert run("Hi").answer == "Hello."
        with pytest.raises(ModelError, match="Wrong") as refusal:
            run("Hi")
    assert server.credentials == {(f"Basic {base64.b64encode(b'ann:zebra/pw').decode()}", "key=zebra-key")}
    ours = "".join(span.to_json() for span in spans() if span.instrumentation_scope.name == "codeact")
    assert "Wrong" in callbacks.seen and "zebra" not in callbacks.seen + ours + str(refusal.value)
    assert files_holding(home, "zebra") == []


@pytest.mark.parametrize(("kind", "path"), [(ChatOllama, ""), (ChatOpenAI, "/v1")])
def test_callbacks_do_not_see_the_password_of_the_callers_own_model(monkeypatch, kind, path):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-zebra")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    token, callbacks = base64.b64encode(b"ann:zebra").decode(), Everything()
    with Guarded(["Hello."] * 2) as server:
        chat = kind(model="m", base_url=server.url.replace("//", "//ann:zebra@") + path)
        list(chat.stream("Hi"))
        RunnableLambda(Agent(chat).run).invoke("Hi", {"callbacks": [callbacks]})
    assert server.credentials == {(f"Basic {token}", "")}
    assert kind.__name__ in callbacks.seen and "zebra" not in callbacks.seen and token not in callbacks.seen


def test_a_session_whose_url_had_a_password_goes_back_to_the_same_server(monkeypatch):
    with Guarded(["Hello."] * 3) as server:
        url = server.url.replace("//", "//ann:zebra@")
        id = Agent("m", base_url=url, temperature=0.5).run("Hi").session_id
        for given in ("", url):
            monkeypatch.setenv("CODEACT_BASE_URL", given)
            server.credentials.clear()
            with Agent().open(id) as session:
                assert session.run("Hi").answer == "Hello."
            assert {bool(header) for header, _ in server.credentials} == {bool(given)}


def test_a_wrong_level_is_named(monkeypatch):
    monkeypatch.setenv("CODEACT_TRACES", "everything")
    with pytest.raises(UsageError, match="off, on or content"):
        scripted("Hello")[0].run("Hi")


def test_the_server_joins_a_traceparent(spans, monkeypatch, home):
    monkeypatch.setenv("CODEACT_TRACES", "on")
    with Site(home) as site:
        headers = {"traceparent": f"00-{'ab' * 16}-{'cd' * 8}-01"}
        site.http.post(f"sessions/{site.new()}/execute", json={"code": "1"}, headers=headers)
        task = until(lambda: next((span for span in spans() if span.name == "invoke_agent codeact"), None))
    assert task.context.trace_id == int("ab" * 16, 16)
    assert not [span for span in spans() if span.instrumentation_scope.name == "fastapi"]


def test_a_command_exports_by_otlp(tmp_path):
    received = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            body = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["content-length"])))
            received.extend(span.name for scope in body.resource_spans[0].scope_spans for span in scope.spans)
            self.send_response(200)
            self.end_headers()

    (tmp_path / "cell.py").write_text("print(1)")
    with HTTPServer(("127.0.0.1", 0), Collector) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        env = {
            **os.environ,
            "CODEACT_TRACES": "on",
            "OTEL_EXPORTER_OTLP_ENDPOINT": endpoint,
            "no_proxy": "127.0.0.1",
        }
        subprocess.run(
            [sys.executable, "-m", "codeact", "exec", "cell.py"], env=env, cwd=tmp_path, check=True
        )
        server.shutdown()
    assert sorted(received) == ["cell", "gate", "invoke_agent codeact"]


SERVE = """
import sys
from langchain_core.runnables import RunnableLambda
from tests.web.site import Site

with Site(sys.argv[1], ["Hello."]) as site:
    reply = {"model": "codeact", "messages": [{"role": "user", "content": "salary"}]}
    assert "Hello." in site.http.post(f"{site.url}/v1/chat/completions", json=reply).text
    RunnableLambda(str.upper).invoke("my own work")
"""


@pytest.mark.parametrize("variable", ["LANGSMITH_TRACING", "LANGCHAIN_TRACING"])
def test_commands_and_servers_send_langsmith_nothing(home, tmp_path, variable):
    received = []

    class LangSmith(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(self.rfile.read(int(self.headers.get("content-length", 0))))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"{}")

        do_GET = do_PATCH = do_POST

    (tmp_path / "cell.py").write_text("print(1)")
    with HTTPServer(("127.0.0.1", 0), LangSmith) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        env = os.environ | {variable: "true", "LANGSMITH_ENDPOINT": endpoint, "LANGSMITH_API_KEY": "mock"}
        env["no_proxy"] = "127.0.0.1"
        subprocess.run([sys.executable, "-m", "codeact", "exec", tmp_path / "cell.py"], env=env, check=True)
        assert received == []
        subprocess.run(
            [sys.executable, "-c", SERVE, home], env=env, cwd=Path(__file__).parents[1], check=True
        )
        server.shutdown()
    sent = b"".join(received)
    assert b"my own work" in sent and b"salary" not in sent and b"langgraph_node" not in sent
