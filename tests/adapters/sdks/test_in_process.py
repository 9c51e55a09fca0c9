"""An `MCPServer` on both event loops. tests/ecosystem/sdks has the other SDKs and the commands."""

import anyio
import pytest
from mcp.server.mcpserver import Context, MCPServer
from pydantic import BaseModel

from mcp_adapters import Client, ClientGroup, threads
from mcp_core import Misuse


class Seat(BaseModel):
    row: int


def booking():
    server, runs = MCPServer("booking"), []

    @server.tool()
    async def book(ctx: Context) -> str:
        runs.append(1)
        rows = [(await ctx.elicit("Which row?", Seat)).data.row for _ in range(2)]
        server.add_tool(lambda: "cancelled", "cancel")
        return f"{rows} in {len(runs)} run"

    return server


async def row(params):
    return {"action": "accept", "content": {"row": 4}}


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
@pytest.mark.parametrize("revision", ["2026-07-28", "2025-11-25"])
def test_a_handler_that_asks_twice_runs_once_and_its_new_tool_is_listed(backend, revision):
    async def use():
        async with Client(booking(), revisions=[revision], on_elicit=row) as client:
            assert [tool.name for tool in await client.tools()] == ["book"]
            assert (await client.call_tool("book")).text == "[4, 4] in 1 run"
            assert [tool.name for tool in await client.tools()] == ["book", "cancel"]

    anyio.run(use, backend=backend)


def test_a_group_takes_such_a_server():
    async def use():
        async with ClientGroup({"seats": booking()}) as group:
            assert [tool.name for tool in await group.tools()] == ["seats__book"]

    anyio.run(use)


def test_the_blocking_client_says_that_it_needs_an_event_loop():
    with pytest.raises(Misuse, match="async"), threads.Client(booking()):
        pass
