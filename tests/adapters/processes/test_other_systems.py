"""The code that only Windows reaches by itself, as far as it can run elsewhere."""

import os
import signal
import socket

import anyio
import pytest

from mcp_adapters import Client, Limits
from mcp_adapters.aio import connections, windows_sockets
from mcp_adapters.aio.loop import Loop
from mcp_adapters.aio.streams import ThreadStream, in_daemon_thread
from mcp_adapters.processes import _which_on_windows
from tests.adapters.waiting import MAX_WAIT

from .running import alive, command

pytestmark = pytest.mark.anyio


def test_windows_finds_only_what_it_can_start_and_only_on_the_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bin").mkdir()
    for name in ("npx.exe", "bin/npx", "bin/npx.cmd", "bin/python3.13.exe", "bin/server.js"):
        (tmp_path / name).touch()
    names = ["npx", "npx.cmd", "bin/npx", "python3.13", "server.js"]
    found = [_which_on_windows(name, f'{os.pathsep}"bin"') for name in names]
    assert found == ["bin/npx.cmd", "bin/npx.cmd", "bin/npx.cmd", "bin/python3.13.exe", None]


async def test_a_threads_read_loses_nothing_when_its_wait_is_cancelled():
    reading, writing = os.pipe()
    with open(reading, "rb"), open(writing, "wb", 0) as pipe:
        stream = ThreadStream(reading, writing, Loop())
        with anyio.move_on_after(0.02):
            await stream.receive()
        pipe.write(b"last words")
        pipe.close()
        assert await stream.receive() == b"last words"


async def test_any_error_in_a_thread_reaches_its_waiter():
    with anyio.fail_after(MAX_WAIT), pytest.raises(ZeroDivisionError):
        await in_daemon_thread(Loop(), lambda: 1 / 0)


async def test_pipes_on_threads_carry_calls_and_end_with_a_frozen_server(monkeypatch):
    monkeypatch.setattr(connections, "open_descriptors", ThreadStream)
    async with Client(command(), limits=Limits(exit_timeout=0.2)) as client:
        assert (await client.call_tool("echo", {"text": "x" * 1_000_000})).text == "x" * 1_000_000
        pid = int((await client.call_tool("evaluate", {"code": "os.getpid()"})).text)
        os.kill(pid, signal.SIGSTOP)
        await client.start_tool("echo", {"text": "x" * 1_000_000})
    assert not alive(pid)


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_a_socket_closed_under_the_watcher_spoils_no_other_wait():
    ours, theirs = socket.socketpair()
    with ours, theirs, anyio.fail_after(MAX_WAIT):
        await windows_sockets.wait_readable(-1)  # The descriptor of a closed socket.
        await windows_sockets.wait_writable(ours.fileno())
        with anyio.move_on_after(0.05) as silence:
            await windows_sockets.wait_readable(ours.fileno())
        assert silence.cancelled_caught
        theirs.send(b".")
        await windows_sockets.wait_readable(ours.fileno())
