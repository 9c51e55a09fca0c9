import json

import anyio
import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider

from mcp_adapters import Client, Server, Telemetry, threads
from mcp_core import CallCancelled, CallTimeout, Misuse, RemoteError
from mcp_core.trace import Replay

from .spans import CLIENT, INTERNAL, SECRET, SERVER, accept, failure, make_server, until

pytestmark = pytest.mark.anyio
THROUGH = [(INTERNAL, "turn"), (CLIENT, "tools/call work"), (SERVER, "tools/call work"), (INTERNAL, "query")]
URI = f"db://me:{SECRET}@host/table?key={SECRET}"


@pytest.fixture
def connect(spans, revision):
    def connect(server=None, kind=Client, **options):
        options = {"telemetry": spans.provider, "on_elicit": accept, **options}
        return kind(server or make_server(spans), revisions=[revision], **options)

    return connect


def both(spans, name):
    return spans.one(name, CLIENT), spans.one(name, SERVER)


@pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
async def test_one_trace_leads_from_the_caller_into_the_handler(spans, connect, revision):
    async with connect() as client:
        with spans.turn():
            assert (await client.call_tool("work", {"text": "tea"})).text == "tea for acme"
    assert spans.lineage(spans.one("query", INTERNAL)) == THROUGH
    sent, served = both(spans, "tools/call work")
    expected = {
        "mcp.method.name": "tools/call",
        "mcp.protocol.version": revision,
        "gen_ai.tool.name": "work",
        "gen_ai.operation.name": "execute_tool",
        "jsonrpc.request.id": served.attributes["jsonrpc.request.id"],
    }
    assert served.attributes == expected
    assert sent.attributes == {**expected, "network.transport": "pipe"}


def test_the_blocking_client_and_server_make_the_same_trace(spans, connect):
    with connect(kind=threads.Client) as client:
        with spans.turn():
            assert client.start_tool("work").result().text == " for acme"
        assert spans.lineage(spans.one("query", INTERNAL)) == THROUGH
        assert client.call_tool("work").text == " for None"
        with pytest.raises(CallTimeout):
            client.call_tool("hang", timeout=1)
    assert spans.lineage(spans.all("query", INTERNAL)[1]) == THROUGH[1:]
    assert list(map(failure, both(spans, "tools/call hang"))) == ["timeout", "cancelled"]


@pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
async def test_calls_that_overlap_each_have_their_own_span_in_middleware_and_handler(spans, connect):
    server, seen = Server("test", telemetry=spans.provider), []

    @server.middleware
    async def note(ctx, call_next):
        seen.append(trace.get_current_span())
        return await call_next()

    @server.tool
    async def meet() -> int:
        await until(lambda: len(seen) == 5)
        return trace.get_current_span().context.span_id % 2**32

    async with connect(server) as client:
        calls = [await client.start_tool("meet") for _ in range(5)]
        ids = [int((await call.result()).text) for call in calls]
    assert ids == [span.context.span_id % 2**32 for span in seen]
    assert [span.parent for span in seen] == [
        trace.SpanContext(*sent.context[:2], True, sent.context.trace_flags)
        for sent in spans.all("tools/call meet", CLIENT)
    ]


async def test_prompts_resources_and_other_requests_are_traced(spans, connect):
    params = {"name": "greet"}
    async with connect() as client:
        await client.get_prompt("greet")
        await client.read_resource(URI)
        with pytest.raises(RemoteError):
            await client.request("shop/none", params)
    for name in ("prompts/get greet", "resources/read", "shop/none"):
        assert spans.lineage(spans.one(name, SERVER)) == [(CLIENT, name), (SERVER, name)]
    assert spans.one("prompts/get greet", SERVER).attributes["gen_ai.prompt.name"] == "greet"
    assert spans.one("resources/read", CLIENT).attributes["mcp.resource.uri"] == "db://host/table"
    assert SECRET not in spans.text
    assert params == {"name": "greet"}


@pytest.mark.parametrize(
    ("name", "how", "kind"),
    [
        ("fail", "tool", "tool_error"),
        ("fail", "crash", "tool_error"),
        ("fail", [SECRET], "tool_error"),
        ("fail", "protocol", "4001"),
    ],
)
async def test_a_failure_marks_both_spans_and_quotes_nothing(spans, connect, name, how, kind):
    async with connect() as client:
        try:
            assert (await client.call_tool(name, {"how": how})).is_error
        except RemoteError as error:
            assert str(error.code) == kind
    for span in both(spans, f"tools/call {name}"):
        assert failure(span) == kind
        assert span.attributes.get("rpc.response.status_code", "tool_error") == kind
    assert SECRET not in spans.text


async def test_a_callers_mistake_marks_only_the_callers_span(spans, connect):
    async with connect() as client:
        with pytest.raises(RemoteError):
            await client.call_tool("unknown", {"how": SECRET})
    sent, served = both(spans, "tools/call unknown")
    assert (failure(sent), "error.type" in served.attributes, served.status.is_unset) == (
        "-32602",
        False,
        True,
    )
    assert {span.attributes["rpc.response.status_code"] for span in (sent, served)} == {"-32602"}
    assert SECRET not in spans.text


async def test_content_is_recorded_when_it_is_asked_for(spans, connect):
    telemetry = Telemetry(spans.provider, content=True)
    async with connect(make_server(spans, telemetry=telemetry), telemetry=telemetry) as client:
        await client.call_tool("work", {"text": "tea"})
        with pytest.raises(RemoteError):
            await client.call_tool("fail", {"how": "protocol"})
    for span in both(spans, "tools/call work"):
        assert json.loads(span.attributes["gen_ai.tool.call.arguments"]) == {"text": "tea"}
        assert json.loads(span.attributes["gen_ai.tool.call.result"])["content"][0]["text"] == "tea for None"
    assert [span.status.description for span in both(spans, "tools/call fail")] == [SECRET, SECRET]


@pytest.mark.parametrize("name", ["hang", "hang_as_task"])
async def test_cancelling_ends_both_spans(spans, connect, name):
    async with connect() as client:
        call = await client.start_tool(name)
        await until(lambda: spans.all("hanging", INTERNAL) and (call.task_id or name == "hang"))
        assert spans.open.count(f"tools/call {name}") == 2
        await call.cancel()
        with pytest.raises(CallCancelled):
            await call.result()
        await until(lambda: spans.all(f"tools/call {name}", SERVER))
    assert list(map(failure, both(spans, f"tools/call {name}"))) == ["cancelled", "cancelled"]


async def test_a_caller_that_gives_up_or_closes_leaves_no_span_open(spans, connect):
    async with connect() as client, anyio.create_task_group() as group:
        group.start_soon(client.call_tool, "hang")
        await client.start_tool("hang_as_task")
        await until(lambda: len(spans.all("hanging", INTERNAL)) == 2)
        group.cancel_scope.cancel()
    assert list(map(failure, both(spans, "tools/call hang"))) == ["cancelled", "cancelled"]
    assert failure(spans.one("tools/call hang_as_task", CLIENT)) == "cancelled"
    assert failure(spans.one("tools/call hang_as_task", SERVER)) is not None


@pytest.mark.parametrize("name", ["ask", "ask_as_task"])
async def test_every_round_belongs_to_the_one_client_span(spans, connect, revision, name):
    async with connect() as client:
        assert (await client.call_tool(name)).text == "accept"
    name = f"tools/call {name}"
    runs = [spans.lineage(run) for run in spans.all("run", INTERNAL)]
    assert runs == 2 * [[(CLIENT, name), (SERVER, name), (INTERNAL, "run")]]
    served = spans.all(name, SERVER)
    asked = [span.attributes.get("mcp_sansio.input_required") for span in served]
    assert asked == ([True, None] if (revision, name) == ("2026-07-28", "tools/call ask") else [None])
    assert not any(map(failure, [spans.one(name, CLIENT), *served]))


async def test_a_call_that_the_session_refuses_ends_its_span(spans, connect):
    async with connect() as client:
        with pytest.raises(Misuse):
            await client.call_tool("work", timeout=-1)
    assert failure(spans.one("tools/call work", CLIENT)) == "Misuse"


@pytest.mark.parametrize("junk", ["nonsense", 7, ["00"], None])
async def test_a_malformed_context_starts_a_new_trace(spans, connect, caplog, junk):
    caplog.set_level("ERROR", "opentelemetry")  # It warns of the junk that it skips.
    async with connect(telemetry=False) as client:
        with spans.turn():
            meta = dict.fromkeys(("traceparent", "tracestate", "baggage"), junk)
            assert (await client.call_tool("work", meta=meta)).text == " for None"
    assert spans.lineage(spans.one("query", INTERNAL)) == THROUGH[2:]


async def test_a_peers_context_cannot_write_lines_in_the_log(connect, caplog):
    async with connect(telemetry=False) as client:
        await client.call_tool("work", meta={"baggage": "x\nERROR forged"})
    assert "forged" not in caplog.text


async def test_a_propagator_that_raises_spoils_no_call(connect, caplog, monkeypatch):
    monkeypatch.setattr("opentelemetry.propagate.extract", lambda carrier, base: int(carrier["traceparent"]))
    async with connect(telemetry=False) as client:
        assert not (await client.call_tool("work", meta={"traceparent": "x"})).is_error
    assert "could not be read" in caplog.text
    caplog.clear()


async def test_a_context_given_in_meta_is_the_parent(spans, connect):
    meta = {"traceparent": f"00-{1:032x}-{2:016x}-01", "com.example/mine": 1}
    async with connect() as client:
        await client.call_tool("work", meta=meta)
    sent, served = both(spans, "tools/call work")
    assert (sent.parent.span_id, served.parent.span_id) == (2, sent.context.span_id)
    assert served.context.trace_id == 1


async def test_a_session_with_spans_can_be_recorded_and_replayed(spans, connect, tmp_path):
    async with connect(make_server(spans, trace=tmp_path / "server"), trace=tmp_path / "client") as client:
        await client.call_tool("ask")
    for name in ("server", "client"):
        assert list(Replay((tmp_path / name).read_bytes().splitlines()))


@pytest.mark.parametrize("hook", ["on_start", "on_end"])
async def test_a_span_processor_that_raises_spoils_no_call(caplog, hook):
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(type("Broken", (SpanProcessor,), {hook: lambda *args, **options: 1 / 0})())
    server = Server("test", telemetry=provider)
    server.add_tool(lambda: "done", name="work")
    async with Client(server, telemetry=provider) as client:
        assert (await client.call_tool("work")).text == "done"
    assert "ZeroDivisionError" in caplog.text


def test_a_switch_of_the_wrong_type_is_refused():
    with pytest.raises(Misuse, match="TracerProvider or a Telemetry, not str"):
        Server("test", telemetry="yes")
