"""What a call adds is in the caller's next read, though over HTTP the notice may still be on its way."""

import anyio
import pytest

from mcp_adapters import Client, Limits, Server

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("revision", ["2025-11-25", "2026-07-28"])
async def test_a_tool_that_a_call_adds_is_listed_without_waiting_for_the_debounce(revision):
    server = Server("growing", limits=Limits(quiet_period=600, max_delay=600))

    @server.tool
    async def grow() -> None:
        server.add_tool(lambda: "new", name="fresh")

    async with anyio.create_task_group() as group:
        async with Client(await group.start(server.serve_http, 0), revisions=[revision]) as client:
            await client.call_tool("grow")
            assert {tool.name for tool in await client.tools()} == {"grow", "fresh"}
        group.cancel_scope.cancel()
