"""OpenTelemetry spans."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry import trace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from codeact import UsageError
from tests.scripting import py, scripted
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
