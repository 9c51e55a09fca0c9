"""The async forms of what tests/adapters/app/suite/test_seams.py covers, and mistakes in setting them up."""

import gc
import sys

import anyio
import pytest

from mcp_adapters import Client, Gateway, Server, ToolError
from mcp_adapters.aio.runtime import serving
from mcp_core import Misuse


def echo(text: str = "hi") -> str:
    return text


@pytest.mark.anyio
async def test_async_wire_middleware_may_give_up_on_a_handler_and_so_may_a_timeout(server, revision):
    cancelled, began = [], anyio.Event()

    async def stall():
        try:
            began.set()
            await anyio.sleep_forever()
        finally:
            cancelled.append(True)

    server.add_tool(stall)
    server.add_tool(stall, name="timed", timeout=1)

    @server.intercept
    async def impatient(ctx, call_next):
        if ctx.params.get("name") != "stall":
            return await call_next()
        async with anyio.create_task_group() as group:
            group.start_soon(call_next)
            await began.wait()
            group.cancel_scope.cancel()
        raise ToolError("Too slow.")

    async with Client(server, revisions=[revision]) as client:
        for name, said in [("stall", "Too slow."), ("timed", "timeout of 1 s")]:
            assert said in (await client.request("tools/call", {"name": name}))["content"][0]["text"]
        await client.ping()
        assert cancelled == [True, True]


@pytest.mark.anyio
async def test_a_long_computed_list_is_served_in_flat_memory(server, revision):
    @server.computed("resources")
    async def rows(cursor):
        start = int(cursor or 0)
        return [{"uri": f"row://{n}", "name": f"row {n}"} for n in range(start, start + 1000)], start + 1000

    async with Client(server, revisions=[revision]) as client:
        page, used = {"nextCursor": "0"}, []
        for number in range(100):
            page = await client.request("resources/list", {"cursor": page["nextCursor"]})
            if number in (4, 99):
                gc.collect()
                used.append(sys.getallocatedblocks())
    assert page["resources"][-1]["uri"] == "row://99999"
    assert used[1] - used[0] < 10_000  # Each of the 95,000 rows in between takes three blocks or more.


@pytest.mark.anyio
@pytest.mark.parametrize(("names", "notices"), [(["ours", "theirs"], 0), (["shown"], 1)])
async def test_a_computed_change_in_a_mount_is_announced_only_if_both_rules_show_it(
    server, revision, names, notices, tmp_path
):
    inner = Server("inner")

    @inner.tool
    def touch(name: str):
        inner.list_changed("tools", [{"name": name, "inputSchema": {"type": "object"}}])

    inner.computed("tools", find=lambda name: None, run=echo)(lambda cursor: [])
    inner.visible(lambda principal, kind, item: item["name"] != "ours")
    server.visible(lambda principal, kind, item: item["name"] != "in__theirs")
    server.mount(inner, "in")
    async with Client(server, revisions=[revision], trace=tmp_path / "trace") as client:
        await client.tools()
        for name in names:
            await client.call_tool("in__touch", {"name": name})
    assert (tmp_path / "trace").read_text().count("notifications/tools/list_changed") == notices
    with pytest.raises(Misuse, match="shown is not an object"):
        inner.list_changed("tools", ["shown"])


def test_a_mount_that_cannot_be_honoured_is_refused_whole(server):
    inner, guarded = Server("inner"), Server("guarded")
    inner.add_tool(echo)
    guarded.intercept(lambda ctx, call_next: call_next())
    for each in (server, inner):
        each.add_resource(echo, "n://same")
    for other, prefix, cause in [
        (inner, "in", "already has n://same"),
        (inner, "a b", "a tool's name"),
        (server, "", "inside itself"),
        (guarded, "", "outermost server"),
        (Gateway({"mcpServers": {}}), "", "a gateway"),
    ]:
        with pytest.raises(Misuse, match=cause):
            server.mount(other, prefix)
    assert not server.remove_tool("in__echo")
    with pytest.raises(Misuse, match="needs find and run"):
        server.computed("tools")(echo)


@pytest.mark.anyio
async def test_a_reload_takes_over_the_new_rule_providers_and_mounts(revision):
    old, new, inner, log = Server("s"), Server("s"), Server("inner"), []
    for each in (old, new, inner):
        each.add_tool(echo)
    old.visible(lambda principal, kind, item: False)
    old.computed("resources")(lambda cursor: [{"uri": "row://1", "name": "row"}])
    old.mount(inner, "in")

    @inner.lifespan
    async def held():
        yield
        log.append("left")

    async with serving(old) as runtime, Client(old, revisions=[revision]) as client:
        assert (await client.request("tools/list"))["tools"] == []
        await runtime.replace(new)
        assert [tool["name"] for tool in (await client.request("tools/list"))["tools"]] == ["echo"]
        assert ((await client.request("resources/list"))["resources"], log) == ([], ["left"])
