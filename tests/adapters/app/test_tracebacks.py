"""What an author reads when a handler fails, or cannot run."""

import re

import anyio
import pytest

from mcp_adapters import Client, Misuse, Server, threads

ERAS = ["2026-07-28", "2025-11-25"]


def plain():
    raise KeyError("plain")


async def awaited():
    await anyio.sleep(0)
    raise KeyError("awaited")


def around(ctx, call_next):
    return call_next()


def functions(caplog):
    return re.findall(r'File ".*", line \d+, in (\w+)', caplog.text)


@pytest.mark.parametrize("revision", ERAS)
@pytest.mark.parametrize("backend", ["asyncio", "trio"])
@pytest.mark.parametrize("handler, middleware", [(plain, None), (awaited, None), (awaited, around)])
def test_a_traceback_starts_at_the_authors_code(handler, middleware, backend, revision, caplog):
    server = Server("s")
    server.add_tool(handler)
    if middleware:
        server.middleware(middleware)

    async def call():
        async with Client(server, revisions=[revision]) as client:
            await client.call_tool(handler.__name__)

    anyio.run(call, backend=backend)
    assert (functions(caplog)[0], functions(caplog)[-1]) == (
        (middleware or handler).__name__,
        handler.__name__,
    )


@pytest.mark.parametrize("revision", ERAS)
def test_a_traceback_starts_at_the_authors_code_on_threads(revision, caplog):
    server = Server("s")
    server.add_tool(plain)
    with threads.Client(server, revisions=[revision]) as client:
        client.call_tool("plain")
    assert functions(caplog) == ["plain"]


def test_a_traceback_with_none_of_the_authors_code_is_kept_whole(caplog):
    server = Server("s")
    server.add_tool(lambda: object(), name="odd")
    with threads.Client(server) as client:
        client.call_tool("odd")
    assert functions(caplog)[0] == "_run"


def test_the_blocking_client_says_what_to_use_for_async_tools():
    server = Server("s")
    server.add_tool(awaited)
    with pytest.raises(Misuse, match=r"the tool awaited is async.*async with mcp_adapters\.Client\(server\)"):
        threads.Client(server).connect()
