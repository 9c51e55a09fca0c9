"""An `MCPServer` on both event loops. tests/ecosystem/sdks has the other SDKs and the commands."""

import anyio
import pytest
from mcp.server.mcpserver import Context, MCPServer
from pydantic import BaseModel

from mcp_adapters import Client, ClientGroup, Server, threads
from mcp_adapters import Context as OurContext
from mcp_core import Misuse, RemoteError
from mcp_core.http import HttpSettings
from mcp_core.oauth.server import Protection, StaticTokens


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


@pytest.mark.parametrize("revision", ["2026-07-28", "2025-11-25"])
def test_a_rule_and_headers_hold_for_every_kind_of_tool_that_a_mount_has(revision):
    inner, theirs, mall = Server("inner"), MCPServer("theirs"), Server("mall")

    def tenant(ctx: Context) -> str:
        return ctx.request_context.request.headers["x-tenant"]

    def rows(cursor, ctx):
        return [find(f"{owner}_row", ctx) for owner in ("ann", "bob")]

    def find(name, ctx):
        return {"name": name, "title": ctx.headers["X-Tenant"], "inputSchema": {"type": "object"}}

    def own_tenant(ctx: OurContext) -> str:
        return ctx.headers["X-Tenant"]

    for owner in ("ann", "bob"):
        inner.add_tool(own_tenant, name=f"{owner}_tool")
        theirs.add_tool(tenant, f"{owner}_tool")
    inner.computed("tools", find=find, run=own_tenant)(rows)
    mall.mount(inner, "in")
    mall.mount(theirs, "sdk")
    mall.visible(lambda principal, kind, item: f"__{principal.subject}_" in item["name"])
    settings = HttpSettings(protection=Protection(StaticTokens({who * 6: who for who in ("ann", "bob")})))

    async def use(url, who, other):
        headers = {"authorization": f"Bearer {who * 6}", "x-tenant": f"{who}'s"}
        async with Client(url, revisions=[revision], headers=headers) as client:
            tools = await client.tools()
            assert [tool.name for tool in tools] == [f"in__{who}_tool", f"in__{who}_row", f"sdk__{who}_tool"]
            assert tools[1].title == f"{who}'s"
            for tool in tools:
                assert (await client.call_tool(tool.name)).text == f"{who}'s"
                with pytest.raises(RemoteError, match="Unknown tool"):
                    await client.request("tools/call", {"name": tool.name.replace(who, other)})

    async def serve():
        async with anyio.create_task_group() as group:
            url = await group.start(mall.serve_http, 0, settings)
            await use(url, "ann", "bob")
            await use(url, "bob", "ann")
            group.cancel_scope.cancel()

    anyio.run(serve)


def test_a_group_takes_such_a_server():
    async def use():
        async with ClientGroup({"seats": booking()}) as group:
            assert [tool.name for tool in await group.tools()] == ["seats__book"]

    anyio.run(use)


def test_the_blocking_client_says_that_it_needs_an_event_loop():
    with pytest.raises(Misuse, match="async"), threads.Client(booking()):
        pass
