"""Opens the channels that a client's binding asks for, and sees each to its end."""

from __future__ import annotations

import contextlib
import socket
import time
from typing import TYPE_CHECKING

import anyio

from mcp_core import Channel, Limits
from mcp_core.bindings.pipe_client import PipeChannel

from ..app.driver import FINAL_READ
from ..app.server import ServerBase
from ..processes import Child, Command
from .driver import Driver
from .loop import Tasks
from .pump import Pump, while_wanted
from .streams import SocketStream, Stream, in_daemon_thread, open_descriptors

if TYPE_CHECKING:
    from ssl import SSLContext


async def connect(driver: Driver, channel: Channel, limits: Limits, tls: SSLContext | None) -> None:
    try:
        if isinstance(channel.address, ServerBase):
            await _in_process(driver, channel, channel.address)
        elif isinstance(channel.address, Command) and isinstance(channel, PipeChannel):
            await _subprocess(driver, channel, channel.address, limits.exit_timeout)
        else:
            from .network import dial_and_pump

            _lose(driver, channel, await dial_and_pump(driver, channel, limits, tls))
    except (Exception, SystemExit) as error:
        _lose(driver, channel, str(error) or type(error).__name__)


def _lose(driver: Driver, channel: Channel, reason: str) -> None:
    channel.connection_lost(reason, now=time.monotonic())
    driver.flush()


async def _in_process(driver: Driver, channel: Channel, server: ServerBase) -> None:
    from .runtime import serving

    if channel.finished:
        return
    async with contextlib.AsyncExitStack() as stack:
        with while_wanted(channel) as starting:
            runtime = await stack.enter_async_context(serving(server))
        if starting.cancelled_caught:
            return
        ours, theirs = socket.socketpair()
        other_end = Tasks(driver.loop)
        other_end.spawn(runtime.connect_socket, theirs)
        try:
            with ours:
                await Pump(driver, channel, SocketStream(ours)).run()
            _lose(driver, channel, "the server closed the connection")
            await other_end.join(server.limits.exit_timeout)
        finally:
            other_end.cancel()


async def _subprocess(driver: Driver, channel: PipeChannel, command: Command, grace: float) -> None:
    if channel.finished:
        return
    child, loop = Child(command), driver.loop
    helpers, exited, stderr_ended = Tasks(loop), loop.event(), loop.event()
    stream = open_descriptors(child.stdout.fileno(), child.stdin.fileno(), loop)
    pump = Pump(driver, channel, stream)

    async def read_stderr() -> None:
        errors = open_descriptors(child.stderr.fileno(), child.stderr.fileno(), loop)
        while data := await errors.receive():
            channel.receive_stderr(data, now=time.monotonic())
            driver.flush()
        stderr_ended.set()

    async def watch_exit() -> None:
        await in_daemon_thread(loop, child.wait)
        exited.set()
        await anyio.sleep(FINAL_READ)  # Something else may hold its pipes open.
        pump.stop()

    try:
        helpers.spawn(read_stderr)
        helpers.spawn(watch_exit)
        await pump.run()
        if not stream.stuck:  # Otherwise only the end of the process will free it.
            child.stdin.close()
        helpers.spawn(_discard, stream)
        with anyio.move_on_after(FINAL_READ * 2):
            await exited.wait()
            await stderr_ended.wait()
        _lose(driver, channel, child.describe_exit())
        await in_daemon_thread(loop, lambda: child.stop(grace))
        with anyio.move_on_after(FINAL_READ):
            await stderr_ended.wait()
    finally:
        child.kill()
        helpers.cancel()
        await helpers.join(grace)
        for pipe in (child.stdin, child.stdout, child.stderr):
            pipe.close()


async def _discard(stream: Stream) -> None:
    """A process that is blocked on its output could not exit by itself."""
    with contextlib.suppress(OSError):
        while await stream.receive():
            pass
