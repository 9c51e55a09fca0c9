"""A server that is killed in the middle of a session, and started again with other tools."""

import contextlib

import anyio
import pytest

from mcp_adapters import Client
from mcp_core import CatalogChanged, ConnectionLost, Limits, Logged, Progressed, ResourceUpdated
from tests.interop.host import HANDSHAKE, STATELESS, names, next_event
from tests.ports import free_port

from .programs import ours, running

pytestmark = pytest.mark.anyio

WAYS = {
    "stateless": ("http://127.0.0.1:{}/mcp", STATELESS),
    "handshake": ("http://127.0.0.1:{}/mcp", HANDSHAKE),
    "legacy": ("http://127.0.0.1:{}/sse", HANDSHAKE),
    "websocket": ("ws://127.0.0.1:{}/mcp", STATELESS),
}
QUICK = Limits(backoff_ceiling=0.2, resumptions=1, failed_starts=1000)


async def test_clients_of_every_kind_outlive_their_server():
    """They share the two processes, which are what takes the time."""
    port, clients, streams, hanging = free_port(), {}, {}, {}
    async with contextlib.AsyncExitStack() as stack:
        with running(ours(port, "before"), port):
            for way, (url, revision) in WAYS.items():
                client = Client(url.format(port), revisions=[revision], log_level="debug", limits=QUICK)
                clients[way] = await stack.enter_async_context(client)
                streams[way] = client.events()
                assert "before" in names(await client.tools())
                await client.subscribe("notes://today")
                hanging[way] = await client.start_tool("hang")
                await next_event(streams[way], Progressed)

        for way, client in clients.items():
            with pytest.raises(ConnectionLost):
                await hanging[way].result()
            if way != "websocket":
                with pytest.raises(ConnectionLost, match=f"127.0.0.1:{port}"):
                    await client.call_tool("echo", {"text": "down"})
        # As on a pipe, a call on a WebSocket waits for the next connection.
        patient = await clients["websocket"].start_tool("echo", {"text": "down"})

        with running(ours(port, "after"), port):
            assert (await patient.result()).text == "down"
            for way, client in clients.items():
                await next_event(streams[way], CatalogChanged, added=["after"], removed=["before"])
                assert (await client.call_tool("after", {"text": way})).text == way
            await anyio.sleep(0.5)  # Past the updates that a client assumes after a gap.
            for client in clients.values():
                events = client.events()
                await client.call_tool("touch")
                await next_event(events, Logged, data="touched")
                await next_event(events, ResourceUpdated, uri="notes://today")


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize("revision", [STATELESS, HANDSHAKE])
async def test_the_first_call_after_a_restart_succeeds_though_the_client_had_no_time_to_notice(revision):
    port = free_port()
    async with contextlib.AsyncExitStack() as stack:
        with running(ours(port), port):
            client = Client(f"http://127.0.0.1:{port}/mcp", revisions=[revision])
            await stack.enter_async_context(client)
            await client.call_tool("echo", {"text": "one"})
        with running(ours(port), port):
            assert (await client.call_tool("echo", {"text": "two"})).text == "two"
