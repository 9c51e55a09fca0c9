"""A decorator's plain wrapper of an async handler may block, and may also use the event loop."""

import asyncio
import contextvars
import functools

import anyio
import pytest
import trio

from mcp_adapters import Client, Server

pytestmark = [pytest.mark.anyio, pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")]

USER = contextvars.ContextVar("user", default="nobody")
NEED_THE_LOOP = {
    "asyncio": [asyncio.shield, asyncio.create_task, lambda work: (anyio.current_time(), work)[1]],
    "trio": [lambda work: (trio.current_time(), work)[1], lambda work: (anyio.current_time(), work)[1]],
}


def decorated(function, around):
    return functools.wraps(function)(lambda *arguments, **named: around(function(*arguments, **named)))


async def test_a_wrapper_that_needs_the_loop_gets_it_and_the_function_runs_once(anyio_backend_name):
    server, runs, wrapped = Server("wrapped"), [], []

    async def count() -> str:
        runs.append(None)
        return str(len(runs))

    for number, around in enumerate(NEED_THE_LOOP[anyio_backend_name]):
        counting = decorated(count, lambda work, around=around: wrapped.append(around) or around(work))
        server.add_tool(counting, name=f"count{number}")
    async with Client(server) as client:
        texts = [(await client.call_tool(tool.name)).text for tool in [*await client.tools()] * 2]
    assert texts == [str(number + 1) for number in range(2 * len(NEED_THE_LOOP[anyio_backend_name]))]
    assert len(wrapped) == 3 * len(NEED_THE_LOOP[anyio_backend_name])  # Only a first call tries a thread.


async def test_so_does_the_wrapper_of_a_completion(anyio_backend_name):
    async def suggest(text):
        return [text + "!"]

    server, wrapper = Server("wrapped"), decorated(suggest, NEED_THE_LOOP[anyio_backend_name][0])
    server.add_prompt(lambda name: name, name="greet", complete={"name": wrapper})
    async with Client(server) as client:
        assert list((await client.complete("name", "a", prompt="greet")).values) == ["a!"]


async def test_the_function_sees_the_variables_that_its_wrapper_sets():
    async def who() -> str:
        await anyio.sleep(0)
        return USER.get()

    server = Server("wrapped")
    server.add_tool(decorated(who, lambda work: USER.set("ada") and work), name="wrapped")
    server.add_tool(who)
    async with Client(server) as client:
        assert [(await client.call_tool(name)).text for name in ("wrapped", "who")] == ["ada", "nobody"]


async def test_a_function_that_has_begun_is_not_run_again(logged_errors):
    server, runs = Server("wrapped"), []

    async def pay() -> str:
        runs.append(None)
        raise RuntimeError("no running event loop")

    server.add_tool(decorated(pay, asyncio.run))
    async with Client(server) as client:
        assert (await client.call_tool("pay")).is_error
    assert len(runs) == 1 and "no running event loop" in logged_errors()
