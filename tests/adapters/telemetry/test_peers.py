"""Traces that cross HTTP: through the gateway, and to and from the official SDK."""

import contextlib
import socket

import anyio
import mcp
import pytest
import uvicorn
from mcp.server.mcpserver import Context, MCPServer

from mcp_adapters import Client, Gateway
from mcp_core import RemoteError

from .spans import CLIENT, INTERNAL, SECRET, SERVER, accept, failure, make_server, until

pytestmark = pytest.mark.anyio


@contextlib.asynccontextmanager
async def served(server):
    async with anyio.create_task_group() as group:
        yield await group.start(server.serve_http, 0)
        group.cancel_scope.cancel()


@pytest.fixture(params=["2025-11-25", "2026-07-28"])
def through_gateway(request, spans, revision):
    @contextlib.asynccontextmanager
    async def connect(telemetry=spans.provider):
        async with served(make_server(spans, revisions=[request.param])) as url:
            gateway = Gateway({"mcpServers": {"shop": {"url": url}}}, telemetry=telemetry)
            options = {"revisions": [revision], "on_elicit": accept, "telemetry": spans.provider}
            async with Client(gateway, **options) as client:
                yield client

    return connect


def hops(tool):
    front, back = f"tools/call shop__{tool}", f"tools/call {tool}"
    return [(CLIENT, front), (SERVER, front), (CLIENT, back), (SERVER, back)]


async def test_one_trace_leads_through_client_gateway_and_server(spans, through_gateway):
    async with through_gateway() as client:
        with spans.turn():
            assert (await client.call_tool("shop__work")).text == " for acme"
        assert (await client.call_tool("shop__ask")).text == "accept"
        with pytest.raises(RemoteError):
            await client.call_tool("shop__fail", {"how": "protocol"})
        call = await client.start_tool("shop__hang")
        await until(lambda: spans.all("hanging", INTERNAL))
        await call.cancel()
        await until(lambda: "tools/call hang" not in spans.open)

    query = spans.one("query", INTERNAL)
    assert spans.lineage(query) == [(INTERNAL, "turn"), *hops("work"), (INTERNAL, "query")]
    back, backend = spans.one("tools/call work", CLIENT), spans.one("tools/call work", SERVER)
    assert back.attributes == {**backend.attributes, "mcp_sansio.backend": "shop"}
    assert [spans.lineage(run)[:-1] for run in spans.all("run", INTERNAL)] == 2 * [hops("ask")]
    for tool, kind in {"ask": None, "fail": "4001", "hang": "cancelled"}.items():
        for side, name in hops(tool):
            assert {failure(span) for span in spans.all(name, side)} == {kind}
    assert SECRET not in spans.text


async def test_a_gateway_with_no_telemetry_passes_the_context_on(spans, through_gateway):
    async with through_gateway(False) as client:
        await client.call_tool("shop__work")
    assert spans.lineage(spans.one("tools/call work", SERVER)) == hops("work")[::3]


@pytest.fixture
def sdk(spans, monkeypatch):
    """The SDK takes only the global provider, and setting that would last for all later tests."""
    monkeypatch.setattr("mcp.shared._otel._tracer", spans.provider.get_tracer("sdk"))


async def test_our_server_continues_a_trace_of_the_official_client(spans, revision, sdk):
    mode = "auto" if revision == "2026-07-28" else "legacy"
    async with served(make_server(spans)) as url, mcp.Client(url, mode=mode) as client:
        with spans.turn():
            assert (await client.call_tool("work", {})).content[0].text == " for acme"
    ours = spans.one("tools/call work", SERVER)
    assert spans.lineage(ours)[:2] == [(INTERNAL, "turn"), (CLIENT, "MCP send tools/call work")]
    assert ours.attributes["mcp.protocol.version"] == revision


async def test_the_official_server_continues_a_trace_of_our_client(spans, revision, sdk):
    server = MCPServer("sdk", log_level="ERROR")

    @server.tool()
    def work(ctx: Context) -> str:
        return ctx.request_context.meta["baggage"]  # The SDK does not make baggage current.

    http = uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        async with anyio.create_task_group() as group:
            group.start_soon(http.serve, [listener])
            url = f"http://127.0.0.1:{port}/mcp?key={SECRET}"
            async with Client(url, revisions=[revision], telemetry=spans.provider) as client:
                with spans.turn():
                    assert (await client.call_tool("work")).text == "tenant=acme"
            http.should_exit = True
    ours, theirs = spans.one("tools/call work", CLIENT), spans.one("tools/call work", SERVER)
    assert spans.lineage(theirs) == [(INTERNAL, "turn"), (CLIENT, ours.name), (SERVER, ours.name)]
    network = {"network.transport": "tcp", "network.protocol.name": "http", "server.address": "127.0.0.1"}
    assert ours.attributes == {**theirs.attributes, **network, "server.port": port}
