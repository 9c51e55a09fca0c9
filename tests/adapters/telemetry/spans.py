"""A provider that keeps its spans in memory, and a server to make some with."""

import contextlib
import time

import anyio
from opentelemetry import baggage, context
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import SpanKind

from mcp_adapters import BlockingContext, ProtocolError, Server, ToolError

CLIENT, SERVER, INTERNAL = SpanKind.CLIENT, SpanKind.SERVER, SpanKind.INTERNAL
SECRET = "hunter2"


class Spans(SpanProcessor):
    def __init__(self):
        self._started = []
        self._exporter = InMemorySpanExporter()
        self.provider = TracerProvider(shutdown_on_exit=False)
        self.provider.add_span_processor(self)
        self.provider.add_span_processor(SimpleSpanProcessor(self._exporter))
        self.tracer = self.provider.get_tracer("test")

    def on_start(self, span, parent_context=None):
        self._started.append(span)

    @property
    def open(self):
        return [span.name for span in self._started if span.end_time is None]

    @property
    def text(self):
        return "".join(span.to_json() for span in self._exporter.get_finished_spans())

    def all(self, name, kind):
        found = [s for s in self._exporter.get_finished_spans() if (s.name, s.kind) == (name, kind)]
        return sorted(found, key=lambda span: span.start_time)

    def one(self, name, kind):
        [span] = self.all(name, kind)
        return span

    def lineage(self, span):
        """The kinds and names from the root of the trace down to this span."""
        by_id = {other.context.span_id: other for other in self._started}
        above = self.lineage(by_id[span.parent.span_id]) if span.parent else []
        return [*above, (span.kind, span.name)]

    @contextlib.contextmanager
    def turn(self):
        """The host's own span, with some baggage."""
        token = context.attach(baggage.set_baggage("tenant", "acme"))
        try:
            with self.tracer.start_as_current_span("turn"):
                yield
        finally:
            context.detach(token)


def failure(span):
    kind = span.attributes.get("error.type")
    assert span.status.is_ok == (kind is None)
    return kind


def accept(question):
    return {"action": "accept", "content": {}}


async def until(condition):
    with anyio.fail_after(30):
        while not condition():
            await anyio.sleep(0.005)


def make_server(spans, **options):
    """Its handlers are plain, so it runs on every runtime."""
    server = Server("shop", **{"telemetry": spans.provider, **options})

    @server.tool
    def work(text: str = "") -> str:
        with spans.tracer.start_as_current_span("query"):
            return f"{text} for {baggage.get_baggage('tenant')}"

    @server.tool
    def fail(how: str) -> str:
        errors = {"tool": ToolError(SECRET), "protocol": ProtocolError(4001, SECRET)}
        raise errors.get(how, KeyError(SECRET))

    def hang(ctx: BlockingContext) -> str:
        with spans.tracer.start_as_current_span("hanging"):
            pass
        while not ctx.cancelled:
            time.sleep(0.002)
        return "late"

    def ask(ctx: BlockingContext) -> str:
        with spans.tracer.start_as_current_span("run"):
            pass
        return ctx.elicit("sure", "Sure?").action

    for function in (hang, ask):
        server.add_tool(function)
        server.add_tool(function, name=f"{function.__name__}_as_task", task=True)
    server.add_prompt(lambda: "Hello", name="greet")
    server.add_resource(lambda: "text", f"db://me:{SECRET}@host/table?key={SECRET}", name="table")
    return server
