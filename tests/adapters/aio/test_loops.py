"""Sharing a loop with the rest of a program."""

import asyncio
import contextlib
import signal
import subprocess
import sys

import anyio
import pytest

from mcp_adapters import Client, Context
from mcp_core import Asked, CallError, Misuse
from tests.adapters.waiting import MAX_WAIT

TWO_SERVERS = """
import anyio, signal, sys
from mcp_adapters import Server

async def main():
    async with anyio.create_task_group() as group:
        for name in "ab":
            await group.start(Server(name).serve_http, 0)
        await anyio.wait_all_tasks_blocked()
        signal.raise_signal(signal.SIGTERM)
    print(signal.getsignal(signal.SIGTERM).name)

anyio.run(main, backend=sys.argv[1])
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM to catch")
def test_sigterm_stops_every_server_on_the_loop(anyio_backend):
    command = [sys.executable, "-c", TWO_SERVERS, anyio_backend]
    done = subprocess.run(command, capture_output=True, text=True, timeout=MAX_WAIT)
    assert (done.returncode, done.stdout, done.stderr) == (0, f"{signal.SIG_DFL.name}\n", "")


@pytest.mark.skipif(sys.version_info < (3, 12), reason="eager tasks came with Python 3.12")
def test_a_loop_with_eager_tasks_starts_none_of_ours_early(server, client, logged_errors):
    @server.tool
    async def ask(ctx: Context) -> str:
        return (await ctx.sample("word", "hi")).text

    async def answer(question):
        raise asyncio.CancelledError

    async def main():
        asyncio.get_running_loop().set_task_factory(asyncio.eager_task_factory)
        async with asyncio.timeout(MAX_WAIT), client(on_sample=answer) as connected:
            with contextlib.suppress(CallError):
                await connected.call_tool("ask")

    asyncio.run(main())
    assert "the callback raised CancelledError" in logged_errors()


@pytest.mark.anyio
async def test_an_action_that_fails_spoils_only_itself(server, logged_errors):
    class Faulty(Client):
        def _ask(self, question, *rest):
            raise RuntimeError("no more threads")

    @server.tool
    async def ask(ctx: Context) -> str:
        return (await ctx.sample("word", "hi")).text

    async with Faulty(server, on_sample=str, restart=False) as client:
        events, call = client.events(), await client.start_tool("ask")
        await anext(event async for event in events if isinstance(event, Asked))
        await client.ping()
        assert not call.done()
    assert "no more threads" in logged_errors()


async def visit(app, kind, path):
    sent = []

    async def receive():
        return {"type": "http.request"} if not sent else await anyio.sleep_forever()

    async def send(message):
        sent.append(message)

    scope = {"type": kind, "method": "OPTIONS", "path": path, "headers": [(b"host", b"localhost")]}
    await app(scope, receive, send)
    return sent[0]["status"]


def test_the_asgi_app_takes_only_its_own_paths_and_protocols(server, anyio_backend):
    async def main():
        app = server.asgi_app()
        with pytest.raises(Misuse, match="webtransport"):
            await visit(app, "webtransport", "/mcp")
        return [await visit(app, "http", path) for path in ("/mcp", "/mcp?")]

    assert anyio.run(main, backend=anyio_backend) == [204, 404]
