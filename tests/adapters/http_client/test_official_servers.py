"""Our client with the official SDKs' servers, over the network."""

import contextlib

import pytest

from mcp_core import CallCancelled, CatalogChanged, Progressed, ResourceUpdated
from tests import peers
from tests.interop.host import HANDSHAKE, STATELESS, host, names, next_event
from tests.ports import free_port

from .programs import running

pytestmark = pytest.mark.anyio

URLS = {"http": "http://127.0.0.1:{}/mcp", "sse": "http://127.0.0.1:{}/sse", "ws": "ws://127.0.0.1:{}/ws"}


@pytest.mark.parametrize(
    ("program", "transport", "offered", "revision", "anyio_backend"),
    [
        ("sdk_v2_server.py", "http", None, STATELESS, "asyncio"),
        ("sdk_v2_server.py", "http", [HANDSHAKE], HANDSHAKE, "trio"),
        ("sdk_v1_server.py", "http", None, HANDSHAKE, "asyncio"),
        ("sdk_v1_server.py", "sse", None, HANDSHAKE, "trio"),
        ("sdk_v1_server.py", "ws", None, HANDSHAKE, "asyncio"),
    ],
)
async def test_a_whole_session_with_a_python_server(program, transport, offered, revision):
    port = free_port()
    with running(peers.script(program, f"--{transport}", str(port)), port):
        async with host(URLS[transport].format(port), revisions=offered) as client:
            assert client.revision == revision
            events, reports = client.events(), []
            assert "fresh" not in names(await client.tools())
            await client.call_tool("grow", {"name": "fresh"})
            await next_event(events, CatalogChanged, kind="tools", added=["fresh"])
            assert (await client.call_tool("fresh", {"text": "é"})).text == "é"

            assert (await client.call_tool("elicit")).text == "Ada is 30"
            assert (await client.call_tool("sample")).text == "ping pong"
            await client.subscribe("notes://today")
            await client.call_tool("touch", {"uri": "notes://today"})
            await next_event(events, ResourceUpdated, uri="notes://today")

            call = await client.start_tool("hang")
            await next_event(events, Progressed)
            await call.cancel()
            with pytest.raises(CallCancelled):
                await call.result()
            assert (await client.call_tool("await_cancellation", timeout=10)).text == "cancelled"
            await client.call_tool("count", on_progress=reports.append)
            assert [report.progress for report in reports] == [1, 2, 3]


@pytest.mark.parametrize(
    ("mode", "transport", "anyio_backend"), [("streamableHttp", "http", "trio"), ("sse", "sse", "asyncio")]
)
async def test_a_session_with_the_typescript_server_survives_its_restart(mode, transport):
    port = free_port()
    async with contextlib.AsyncExitStack() as stack:
        with running(peers.everything(mode), port):
            client = await stack.enter_async_context(host(URLS[transport].format(port)))
            assert client.revision == HANDSHAKE
            assert "pong" in (await client.call_tool("trigger-sampling-request", {"prompt": "ping"})).text
            call = await client.start_tool("trigger-long-running-operation", {"duration": 60, "steps": 600})
            await next_event(client.events(), Progressed)
        with running(peers.everything(mode), port):
            with pytest.raises(ConnectionError):
                await call.result()
            assert (await client.call_tool("echo", {"message": "hi"})).text == "Echo: hi"
