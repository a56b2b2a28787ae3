"""OpenTelemetry spans, named by the GenAI conventions.

Unless CODEACT_TRACES turns tracing on, no span is created and OpenTelemetry is not imported.
"""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from codeact.credentials import without_link_secrets
from codeact.errors import UsageError, needs_extra
from codeact.messages import Message

if TYPE_CHECKING:
    from opentelemetry import trace
    from opentelemetry.context import Context

_LEVELS = {"": "off", "0": "off", "false": "off", "1": "on", "true": "on"}
_MAX_CONTENT = 100_000


def level() -> str:
    """The value of CODEACT_TRACES: "off", "on" or "content".

    With "content", spans include prompts, code and outputs.
    """
    given = os.environ.get("CODEACT_TRACES", "").strip().lower()
    if (found := _LEVELS.get(given, given)) not in ("off", "on", "content"):
        raise UsageError(Message("CODEACT_TRACES is off, on or content, not {given!r}.", given=given))
    if found != "off":
        with needs_extra("traces", "CODEACT_TRACES"):
            import opentelemetry.trace  # noqa: F401
    return found


class Span:
    """An open span. With traces off, its methods do nothing."""

    def __init__(self, span: "trace.Span | None") -> None:
        self._span = span
        #: Whether the span records content. If not, callers can skip collecting it.
        self.wants_content = span is not None and level() == "content"

    def set(self, attributes: Mapping[str, Any]) -> None:
        """Add attributes that contain none of the user's data. Values that are `None` are left out."""
        if self._span:
            self._span.set_attributes(
                {name: value for name, value in attributes.items() if value is not None}
            )

    def content(self, attributes: Mapping[str, object]) -> None:
        """Add attributes that contain the user's data, if the level is "content".

        Values other than text become JSON.
        """
        for name, value in attributes.items() if self.wants_content else ():
            text = value if isinstance(value, str) else _as_json(value)
            self.set({name: without_link_secrets(text)[:_MAX_CONTENT].encode(errors="replace").decode()})

    def fail(self, kind: str) -> None:
        """Mark the span as failed. The error's message is not recorded, because it may quote the user's data."""
        if self._span:
            from opentelemetry.trace import StatusCode

            self._span.set_attribute("error.type", kind)
            self._span.set_status(StatusCode.ERROR)


def _as_json(value: object) -> str:
    """The value as JSON. To fit in an attribute and still parse, its longest strings are shortened."""

    def shortened(item: object, most: int) -> object:
        if isinstance(item, dict):
            return {key: shortened(inner, most) for key, inner in item.items()}
        if isinstance(item, list):
            return [shortened(inner, most) for inner in item]
        return item[:most] if isinstance(item, str) else item

    for most in (_MAX_CONTENT >> halvings for halvings in range(11)):
        if len(text := json.dumps(shortened(value, most), ensure_ascii=False, default=str)) <= _MAX_CONTENT:
            break
    return text


@contextmanager
def span(
    name: str,
    attributes: Mapping[str, Any] | None = None,
    client: bool = False,
    parent: "Context | None" = None,
) -> Iterator[Span]:
    """Open a span around the block, under `parent` or else the current span. Set `client` for a call to a server."""
    if level() == "off":
        yield Span(None)
        return
    from opentelemetry import trace

    kind = trace.SpanKind.CLIENT if client else trace.SpanKind.INTERNAL
    with trace.get_tracer("codeact").start_as_current_span(
        name, parent, kind, record_exception=False, set_status_on_exception=False
    ) as started:
        opened = Span(started)
        opened.set(attributes or {})
        try:
            yield opened
        except Exception as error:
            opened.fail(type(error).__name__)
            raise


def message(
    role: str, text: str, tool_calls: Sequence[tuple[str | None, str, object]] = ()
) -> dict[str, object]:
    """A message in the GenAI conventions' format. Each tool call is given as its id, name and arguments."""
    words = [{"type": "text", "content": text}] if text or not tool_calls else []
    calls = [
        {"type": "tool_call", "id": id, "name": name, "arguments": args} for id, name, args in tool_calls
    ]
    return {"role": role, "parts": [*words, *calls]}


def tool_result(call_id: str, text: str) -> dict[str, object]:
    """A tool call's result, as a message in the GenAI conventions' format."""
    return {"role": "tool", "parts": [{"type": "tool_call_response", "id": call_id, "response": text}]}


def current() -> "Context | None":
    """The current span's context, for work that continues under a different set of context variables."""
    if level() == "off":
        return None
    from opentelemetry import context

    return context.get_current()


@contextmanager
def joined(headers: Mapping[str, str]) -> Iterator[None]:
    """Make the block's spans part of the trace that a `traceparent` header names."""
    if "traceparent" not in headers or level() == "off":
        yield
        return
    from opentelemetry import context, propagate

    token = context.attach(propagate.extract(headers))
    try:
        yield
    finally:
        context.detach(token)


def export() -> None:
    """Export spans as the OTEL_* variables specify.

    A program that embeds codeact sets up its own exporter instead.
    """
    if level() == "off":
        return
    with needs_extra("traces", "CODEACT_TRACES"):
        from opentelemetry import trace
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

    class OwnSpansOnly(TracerProvider):
        """Drops other libraries' spans, because they may contain a URL or a server's error message."""

        def get_tracer(self, instrumenting_module_name: str, *args: Any, **options: Any) -> trace.Tracer:
            if instrumenting_module_name != "codeact":
                return trace.NoOpTracer()
            return super().get_tracer(instrumenting_module_name, *args, **options)

    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        resource = Resource.create({"service.name": os.environ.get("OTEL_SERVICE_NAME") or "codeact"})
        provider = OwnSpansOnly(resource=resource)
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        trace.set_tracer_provider(provider)
