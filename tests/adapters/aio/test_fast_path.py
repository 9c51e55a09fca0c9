"""Calls share worker tasks, and no handler may be able to tell."""

import asyncio
import contextvars
import threading
import time

import anyio
import pytest
import trio

from mcp_adapters import Context, Limits, Server, ToolError
from mcp_core import CallCancelled, RemoteError
from tests.adapters.waiting import until

pytestmark = pytest.mark.anyio
on_asyncio = pytest.mark.parametrize("anyio_backend", ["asyncio"])
on_trio = pytest.mark.parametrize("anyio_backend", ["trio"])


@pytest.fixture
def server(request):
    server = Server("test", limits=getattr(request, "param", Limits()))

    @server.tool
    async def quick() -> str:
        return "quick"

    @server.tool
    async def nap() -> str:
        await anyio.sleep(0.005)
        return "nap"

    return server


async def among_others(client, name, arguments=None):
    """Its result, after checking that the calls around it, on the same workers, came to no harm."""
    await client.tools()
    before = [await client.start_tool(other) for other in ("nap", "quick") * 3]
    call = await client.start_tool(name, arguments)
    after = [await client.start_tool(other) for other in ("nap", "quick") * 3]
    result = await call.result()
    after += [await client.start_tool(other) for other in ("nap", "quick") * 10]
    assert [(await other.result()).text for other in before + after] == ["nap", "quick"] * 16
    return result


async def test_waiting_handlers_block_nobody_and_each_is_cancelled_alone(server, client):
    release, waiting, cancelled = anyio.Event(), set(), set()

    @server.tool
    async def wait(n: int) -> int:
        waiting.add(n)
        try:
            await release.wait()
        except anyio.get_cancelled_exc_class():
            cancelled.add(n)
            raise
        return n

    async with client() as c:
        calls = [await c.start_tool("wait", {"n": n}) for n in range(200)]
        await until(lambda: len(waiting) == 200)
        for call in calls[::2]:
            await call.cancel()
        assert (await c.call_tool("nap")).text == "nap"
        await until(lambda: len(cancelled) >= 100)
        release.set()
        assert [int((await call.result()).text) for call in calls[1::2]] == list(range(1, 200, 2))
        assert cancelled == set(range(0, 200, 2))


async def test_context_variables_stay_with_their_call(server, client):
    mine = contextvars.ContextVar("mine", default=None)

    @server.tool
    async def keep(n: int) -> bool:
        seen = [mine.get()]
        mine.set(n)

        async def child():
            seen.append(mine.get())
            mine.set("child")

        if n % 2:
            async with anyio.create_task_group() as group:
                group.start_soon(child)
            seen.append(await anyio.to_thread.run_sync(mine.get))
        return seen == [None, n, n][: len(seen)] and mine.get() == n

    @server.tool
    def plain(n: int) -> bool:
        return mine.set(n).old_value is contextvars.Token.MISSING

    async with client() as c:
        for _ in range(2):
            calls = [await c.start_tool(name, {"n": n}) for n in range(20) for name in ("keep", "plain")]
            assert {(await call.result()).text for call in calls} == {"true"}


async def fail_soon():
    await anyio.lowlevel.checkpoint()
    raise ToolError("child failed")


async def test_anyio_scopes_and_task_groups_work_inside_a_handler(server, client):
    @server.tool
    async def work():
        with anyio.move_on_after(0.001):
            await anyio.sleep_forever()
        async with anyio.create_task_group() as group:
            group.start_soon(fail_soon)
            await anyio.sleep_forever()

    async with client() as c:
        assert (await among_others(c, "work")).text == "child failed"


@on_asyncio
async def test_asyncio_timeouts_and_task_groups_work_inside_a_handler(server, client):
    @server.tool
    async def work():
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.001):
                await asyncio.sleep(100)
        async with asyncio.TaskGroup() as group:
            group.create_task(fail_soon())
            group.create_task(asyncio.sleep(100))

    async with client() as c:
        assert (await among_others(c, "work")).text == "child failed"


@on_asyncio
async def test_a_handler_that_cancels_its_own_task_harms_no_other(server, client):
    @server.tool
    async def work() -> str:
        asyncio.current_task().cancel()
        return "done"

    async with client() as c:
        assert (await among_others(c, "work")).text == "done"


@on_trio
async def test_nurseries_work_inside_a_handler(server, client):
    @server.tool
    async def work():
        with trio.move_on_after(0.001):
            await trio.sleep_forever()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(fail_soon)
            await trio.sleep_forever()

    async with client() as c:
        assert (await among_others(c, "work")).text == "child failed"


@pytest.mark.parametrize("error", [asyncio.CancelledError, SystemExit])
@pytest.mark.parametrize("layered", [False, True], ids=["bare", "under plain middleware"])
async def test_a_base_exception_fails_only_its_call(server, client, logged_errors, error, layered):
    if layered:
        server.middleware(lambda ctx, call_next: call_next())

    @server.tool
    async def work(late: bool):
        if late:
            await anyio.lowlevel.checkpoint()
        raise error

    async with client() as c:
        for late in (False, True):
            assert (await among_others(c, "work", {"late": late})).is_error
            assert error.__name__ in logged_errors()


async def test_a_handler_that_swallows_its_cancellation_harms_no_other(server, client):
    steps = []

    @server.tool
    async def stubborn():
        steps.append("in")
        try:
            await anyio.sleep_forever()
        except BaseException:
            steps.append("out")

    async with client() as c:
        call = await c.start_tool("stubborn")
        await until(lambda: steps)
        await call.cancel()
        assert (await among_others(c, "nap")).text == "nap"
        assert (steps, call.status) == (["in", "out"], "cancelled")


async def test_a_flood_of_calls_starves_neither_a_timer_nor_a_cancel(server, client):
    """The flood is queued all at once, and nothing in it ever suspends."""
    served, marks = [], {}

    @server.tool
    async def flood():
        served.append(time.sleep(0.001))

    @server.tool
    async def victim():
        marks["waiting"] = 0
        try:
            await until(lambda: served)
            marks["timer"] = len(served)
            await anyio.sleep_forever()
        finally:
            marks["cancel"] = len(served)

    async with client() as c:
        call = await c.start_tool("victim")
        await until(lambda: marks)
        for _ in range(150):
            await c.start_tool("flood")
        await until(lambda: "timer" in marks)
        await call.cancel()
        await until(lambda: "cancel" in marks)
    assert 0 < marks["timer"] <= marks["cancel"] < 150


async def test_the_loop_gets_a_turn_at_least_every_64_calls(server, client):
    turns, seen = [0], []

    @server.tool
    async def flood():
        seen.append(turns[0])

    async with client() as c:
        await c.tools()
        calls = [await c.start_tool("flood") for _ in range(500)]
        while not calls[-1].done():
            turns[0] += 1
            await anyio.lowlevel.checkpoint()
    assert max(map(seen.count, set(seen))) <= 2 * 64  # Trio may run two turns in either order.


@pytest.mark.parametrize("server", [Limits(running_calls=2, waiting_calls=3)], indirect=True)
async def test_a_saturated_server_refuses_calls_and_still_hears_cancels(server, client):
    @server.tool
    async def wait():
        await anyio.sleep_forever()

    async with client() as c:
        await c.tools()
        calls = [await c.start_tool("wait") for _ in range(6)]
        with pytest.raises(RemoteError, match="waiting_calls"):
            await calls[-1].result()
        for call in calls:
            await call.cancel()
        with pytest.raises(CallCancelled):
            await calls[0].result()
        assert (await c.call_tool("quick")).text == "quick"


@pytest.mark.parametrize("server", [Limits(running_calls=2)], indirect=True)
async def test_cancelled_plain_handlers_cannot_pile_up_threads(server, client):
    gate, contexts = threading.Event(), []

    @server.tool
    def stuck(ctx: Context):
        contexts.append(ctx)
        gate.wait()

    async with client() as c:
        calls = [await c.start_tool("stuck") for _ in range(2)]
        await until(lambda: len(contexts) == 2)
        for call in calls:
            await call.cancel()
        await c.call_tool("nap")
        with pytest.raises(RemoteError, match="running_calls"):
            await c.call_tool("stuck")
        gate.set()
        while True:
            try:
                assert not (await c.call_tool("stuck")).is_error
                break
            except RemoteError:
                await anyio.sleep(0.002)


async def test_what_a_plain_function_returns_to_await_is_awaited_and_can_be_cancelled(server, client):
    steps = []

    async def later(seconds):
        steps.append("in")
        try:
            await anyio.sleep(seconds)
        finally:
            steps.append("out")
        return "later"

    server.add_tool(lambda seconds: later(seconds), name="wrapped")
    async with client() as c:
        call = await c.start_tool("wrapped", {"seconds": 100})
        await until(lambda: steps)
        await call.cancel()
        await until(lambda: steps == ["in", "out"])
        assert (await among_others(c, "wrapped", {"seconds": 0})).text == "later"


async def test_a_burst_of_handlers_that_suspend_starts_in_few_turns_of_the_loop(server, client):
    turns, seen, release = [0], [], anyio.Event()

    @server.tool
    async def wait():
        seen.append(turns[0])
        await release.wait()

    async def count():
        while len(seen) < 200:
            turns[0] += 1
            await anyio.lowlevel.checkpoint()
        release.set()

    async with client() as c, anyio.create_task_group() as group:
        await c.tools()
        group.start_soon(count)
        for _ in range(200):
            group.start_soon(c.call_tool, "wait")
    assert len(set(seen)) < 50
