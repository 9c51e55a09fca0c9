"""A client is entered again, as frameworks do for every run: nested, from many tasks, and after closing."""

import contextvars

import anyio
import pytest

from mcp_adapters import Client, Context, asking_call
from mcp_core import Connected, ConnectionLost, Misuse
from mcp_core.trace import Replay

pytestmark = pytest.mark.anyio
user = contextvars.ContextVar("user", default="nobody")
WORD = {"type": "object", "properties": {"value": {"type": "string"}}}


async def closed(client):
    with pytest.raises(Misuse, match="closed"):
        await client.ping()
    return True


async def test_blocks_nest_and_the_outermost_closes(server):
    client = Client(server)
    async with client:
        async with client:
            await client.ping()
        await client.ping()
    assert await closed(client)


async def test_a_block_leaves_open_what_connect_opened(server):
    client = Client(server)
    await client.connect()
    async with client:
        pass
    await client.ping()
    await client.close()
    assert await closed(client)


async def test_it_starts_afresh_after_closing_and_keeps_its_settings_and_versions(server, revision, tmp_path):
    @server.tool
    async def roots(ctx: Context) -> str:
        return (await ctx.roots())[0].uri

    client, versions = Client(server, revisions=iter([revision]), trace=tmp_path / "trace"), []
    async with client:
        await client.set_roots(["file:///mine"])
        versions.append((await client.tools()).version)
    for name in (None, "more"):
        if name:
            server.add_tool(lambda: "", name=name)
        async with client:
            assert (client.revision, (await client.call_tool("roots")).text) == (revision, "file:///mine")
            versions.append((await client.tools()).version)
    assert versions == [1, 1, 2]
    with (tmp_path / "trace").open("rb") as lines:
        assert {step.machine for step in Replay(lines)} == {1, 2, 3}


async def test_overlapping_tasks_share_one_connection_whichever_leaves_first(server):
    client, inside, opener_left = Client(server), anyio.Event(), anyio.Event()
    events = client.events()

    async def opener():
        async with client:
            await inside.wait()
        opener_left.set()

    async def guest():
        async with client:
            inside.set()
            await opener_left.wait()
            await client.ping()

    async with anyio.create_task_group() as group:
        group.start_soon(opener)
        group.start_soon(guest)
    assert sum([isinstance(event, Connected) async for event in events]) == 1
    assert await closed(client)


async def test_tasks_come_and_go_while_others_open_close_and_are_cancelled(server):
    client = Client(server)

    async def run(number):
        for turn in range(5):
            for _ in range(number * 7 + turn):
                await anyio.lowlevel.checkpoint()
            with anyio.move_on_after(0 if (number + turn) % 3 == 0 else 20) as scope:
                async with client:
                    await client.ping()
            assert scope.cancelled_caught == ((number + turn) % 3 == 0)

    async with anyio.create_task_group() as group:
        for number in range(4):
            group.start_soon(run, number)
    assert await closed(client)


async def test_it_can_be_entered_after_a_failed_start():
    client = Client(["no-such-program-anywhere"])
    for _ in range(2):
        with pytest.raises(ConnectionLost):
            async with client:
                pass


def test_it_can_be_entered_on_one_loop_after_another(server):
    async def run():
        async with client:
            await client.ping()

    client = Client(server)
    for backend in ("asyncio", "trio", "asyncio"):
        anyio.run(run, backend=backend)


@pytest.mark.parametrize("plain", [False, True])
async def test_a_callback_has_its_callers_context_variables_and_no_one_elses(server, revision, plain):
    met, both = [], anyio.Event()

    @server.tool
    async def ask(ctx: Context, meet: bool = False) -> str:
        met.append(meet)
        if met.count(True) == 2:
            both.set()
        if meet:
            await both.wait()
        return (await ctx.elicit("who", "Who?", WORD)).content["value"]

    def answer(question):
        return {"action": "accept", "content": {"value": f"{user.get()} {asking_call() is not None}"}}

    async def answer_async(question):
        return answer(question)

    async def call(name, meet):
        if name:
            user.set(name)
        heard[name] = (await client.call_tool("ask", {"meet": meet})).text

    heard, client = {}, Client(server, revisions=[revision], on_elicit=answer if plain else answer_async)
    token = user.set("opener")
    async with client:
        user.reset(token)
        await call(None, False)
        async with anyio.create_task_group() as group:
            group.start_soon(call, "a", True)
            group.start_soon(call, "b", True)
    told = {"a": "a True", "b": "b True"} if revision == "2026-07-28" else dict.fromkeys("ab", "nobody False")
    assert heard == {None: "nobody True", **told}


async def test_a_block_that_begins_at_any_turn_of_the_last_ones_closing_keeps_its_events(server):
    client = Client(server)

    async def enter_after(turns, left):
        for _ in range(turns):
            await anyio.lowlevel.checkpoint()
        too_late.append(left.is_set())
        async with client:
            events = client.events()
            await client.tools()
            await left.wait()
            server.add_tool(lambda: "", name=f"after_{turns}")
            await anext(event async for event in events if f"after_{turns}" in getattr(event, "added", ()))

    too_late = []
    while not any(too_late):
        left = anyio.Event()
        async with anyio.create_task_group() as group:
            async with client:
                group.start_soon(enter_after, len(too_late), left)
            left.set()
    assert len(too_late) > 3
