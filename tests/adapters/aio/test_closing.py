import asyncio
import contextlib
import gc
import os
import threading
import warnings

import anyio
import pytest

from mcp_adapters import Client, Context, Limits, Server
from mcp_core import CallCancelled, CallError, Misuse, RemoteError
from tests.adapters.processes.running import command
from tests.adapters.waiting import MAX_WAIT, until

pytestmark = pytest.mark.anyio


@pytest.fixture
def steps():
    return []


@pytest.fixture
def server(steps):
    # Longer than any test may take, so that a close which sits out a limit fails.
    server = Server("test", limits=Limits(drain_timeout=1000, exit_timeout=1000))

    @server.lifespan
    async def lifespan():
        yield
        await anyio.sleep(0.01)
        steps.append("left")

    @server.tool
    async def wait():
        steps.append("waiting")
        try:
            await anyio.sleep_forever()
        finally:
            steps.append("cancelled")

    @server.tool
    def ask(ctx: Context) -> str:
        ctx.progress(1)
        return ctx.sample("word", "hi").text

    return server


@pytest.fixture
def client(client):
    return lambda **options: client(limits=Limits(drain_timeout=1000, exit_timeout=1000), **options)


def tasks():
    return {task.id for task in anyio.get_running_tasks()}


async def test_clients_close_in_any_order_from_any_task_and_twice(client, steps):
    a, b = client(), client()
    async with anyio.create_task_group() as group:
        group.start_soon(a.connect)
    await b.connect()
    await a.close()
    await b.ping()

    async def close():
        await b.close()
        assert steps == ["left"]

    async with anyio.create_task_group() as group:
        for _ in range(3):
            group.start_soon(close)
    await a.close()


async def test_a_client_connects_once_and_must_connect_first(client):
    c = client()
    with pytest.raises(Misuse, match="not connected"):
        await c.tools()
    await c.close()
    await c.connect()
    with pytest.raises(Misuse, match="once"):
        await c.connect()
    await c.close()


def test_a_client_whose_loop_has_ended_says_so_and_can_be_closed(client, anyio_backend):
    c = client()
    anyio.run(c.connect, backend=anyio_backend)
    with pytest.raises(Misuse, match="event loop"):
        anyio.run(c.ping, backend=anyio_backend)
    anyio.run(c.close, backend=anyio_backend)


async def test_closing_ends_open_calls_and_their_handlers(client, steps):
    async def call():
        with pytest.raises(CallCancelled):
            await c.call_tool("wait")

    async with anyio.create_task_group() as group, client() as c:
        group.start_soon(call)
        await until(lambda: steps)
    assert steps == ["waiting", "cancelled", "left"]


async def test_a_cancelled_block_closes_its_client_completely(client, steps):
    before = tasks()
    with anyio.CancelScope() as scope:
        async with client() as c:
            await c.start_tool("wait")
            await until(lambda: steps)
            scope.cancel()
            await anyio.sleep_forever()
    assert scope.cancelled_caught and steps == ["waiting", "cancelled", "left"]
    assert tasks() == before


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_a_close_finishes_even_if_asyncio_cancels_its_caller(client, steps):
    before, c = tasks(), client()
    await c.connect()
    closing = asyncio.create_task(c.close())
    await asyncio.sleep(0)
    closing.cancel()
    await until(lambda: tasks() == before)
    assert closing.cancelled() and steps == ["left"]


async def test_giving_up_on_a_slow_start_cancels_it(server, client, steps):
    @server.lifespan
    async def lifespan():
        try:
            scope.cancel()
            await anyio.sleep_forever()
            yield
        finally:
            steps.append("cancelled")

    with anyio.CancelScope() as scope:
        await client().connect()
    assert steps == ["cancelled"]


async def test_cancelling_the_wait_cancels_a_call_but_not_a_background_one(client, steps):
    async with client() as c:
        call = await c.start_tool("wait")
        for wait in (call.result, lambda: c.call_tool("wait")):
            async with anyio.create_task_group() as group:
                group.start_soon(wait)
                await until(lambda: len(steps) == 1 + (wait != call.result))  # noqa: B023
                group.cancel_scope.cancel()
        await until(lambda: "cancelled" in steps)
        await c.ping()
        assert (steps, call.status) == (["waiting", "waiting", "cancelled"], "working")


async def test_a_call_made_when_already_cancelled_is_never_sent(client):
    async with client() as c:
        events = c.events()
        with anyio.CancelScope() as scope:
            scope.cancel()
            await c.call_tool("wait")
    assert [event async for event in events if hasattr(event, "call")] == []


@pytest.mark.parametrize("hook", ["on_sample", "on_progress"])
async def test_a_callback_may_call_its_client_and_close_it(client, steps, hook):
    async def callback(_):
        steps.append(len(await c.tools()))
        await c.close()
        steps.append("closed")

    async def never(_):
        await anyio.sleep_forever()

    c = client(on_sample=callback if hook == "on_sample" else never)
    await c.connect()
    with pytest.raises(CallCancelled):
        await c.call_tool("ask", on_progress=callback if hook == "on_progress" else None)
    await c.close()
    assert steps == [2, "left", "closed"]


async def test_errors_leave_the_block_plain_and_not_in_groups(client):
    with pytest.raises(RemoteError):
        async with client() as c:
            await c.call_tool("missing")
    with pytest.raises(ZeroDivisionError):
        async with client(on_sample=lambda params: "") as c:
            await c.call_tool("ask", on_progress=lambda report: 1 / 0)


async def test_a_reader_of_events_is_woken_by_the_close(client, steps):
    async def read(events):
        async for _ in events:
            pass
        steps.append("ended")

    with anyio.fail_after(MAX_WAIT):
        async with anyio.create_task_group() as group, client() as c:
            group.start_soon(read, c.events())
    assert steps == ["left", "ended"]


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="descriptors are counted in /dev/fd")
@pytest.mark.parametrize("transport", ["in process", "stdio"])
async def test_nothing_is_left_behind(server, transport):
    def held():
        threads = {thread for thread in threading.enumerate() if thread.name.startswith("mcp-sansio")}
        return tasks() | threads | set(os.listdir("/dev/fd"))

    gc.collect()
    before = held()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        async with Client(server if transport == "in process" else command(), on_sample=lambda p: "") as c:
            await c.call_tool("ask")
            await c.start_tool("wait")
        with contextlib.suppress(CallError):
            await Client("no-such-program").connect()
        assert tasks() <= before
        await until(lambda: held() <= before)
        del c
        gc.collect()
    assert [str(warning.message) for warning in caught] == []
