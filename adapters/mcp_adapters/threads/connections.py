"""Opens the channels that a client's binding asks for, and sees each to its end."""

from __future__ import annotations

import contextlib
import functools
import socket
import threading
import types
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, TypeVar

from mcp_core import Channel, Limits, PipeServer
from mcp_core.bindings.pipe_client import PipeChannel

from ..app.driver import FINAL_READ
from ..app.pool import ThreadGroup
from ..app.server import ServerBase
from ..processes import Child, Command
from .driver import Driver
from .pump import Pump
from .streams import PipeStream, SocketStream

if TYPE_CHECKING:
    from ssl import SSLContext

_T = TypeVar("_T")


def start(
    group: ThreadGroup, driver: Driver, channel: Channel, limits: Limits, tls: SSLContext | None
) -> None:
    try:
        group.spawn(_connect, driver, channel, limits, tls)
    except RuntimeError as error:  # The system has no more threads to give.
        _lose(driver, channel, str(error))


def _connect(driver: Driver, channel: Channel, limits: Limits, tls: SSLContext | None) -> None:
    try:
        if channel.finished:
            _lose(driver, channel, "the connection was no longer needed")
        elif isinstance(channel.address, ServerBase):
            _in_process(driver, channel, channel.address)
        elif isinstance(channel.address, Command) and isinstance(channel, PipeChannel):
            _subprocess(driver, channel, channel.address, limits.exit_timeout)
        else:
            _over_tcp(driver, channel, limits, tls)
    except (Exception, SystemExit) as error:
        _lose(driver, channel, str(error) or type(error).__name__)


def _lose(driver: Driver, channel: Channel, reason: str) -> None:
    driver.take(lambda now: channel.connection_lost(reason, now=now))


def _while_wanted(
    driver: Driver,
    channel: Channel,
    stack: contextlib.ExitStack,
    make: Callable[[], AbstractContextManager[_T]],
) -> _T:
    """Enter what `make` gives, which may be slow. If the channel finishes first, stop waiting."""
    entered: Future[_T] = Future()
    settled, held = threading.Event(), contextlib.ExitStack()

    def enter() -> None:
        try:
            entered.set_result(held.enter_context(make()))
        except BaseException as error:
            entered.set_exception(error)

    def wake() -> None:
        if channel.finished:
            settled.set()

    channel.tag = types.SimpleNamespace(wake=wake)
    stack.callback(entered.add_done_callback, lambda _: held.close())
    driver.pool.start(enter, settled.set)
    wake()
    settled.wait()
    if not entered.done():
        raise ConnectionError("the connection was no longer needed")
    return entered.result()


def _over_tcp(driver: Driver, channel: Channel, limits: Limits, tls: SSLContext | None) -> None:
    from ..sockets import describe, dial
    from .network import ClientStream

    with contextlib.ExitStack() as stack:
        make = functools.partial(dial, channel.address, tls, limits.connect_timeout)
        stream = ClientStream(_while_wanted(driver, channel, stack, make))
        pump = Pump(driver, channel, stream, stream.writable)
        pump.run()
    ending = f"failed: {describe(pump.error)}" if pump.error else "closed"
    _lose(driver, channel, f"the connection to {channel.address} {ending}")


def _in_process(driver: Driver, channel: Channel, server: ServerBase) -> None:
    from .runtime import ThreadRuntime, serving

    def serve(runtime: ThreadRuntime, connection: socket.socket) -> None:
        with connection:
            runtime.connect(
                runtime.driver.take(lambda now: PipeServer(runtime.hub)), SocketStream(connection)
            )

    with contextlib.ExitStack() as stack:
        runtime = _while_wanted(driver, channel, stack, lambda: serving(server))
        ours, theirs = socket.socketpair()
        other_end = ThreadGroup(driver.pool)
        with ours:
            other_end.spawn(serve, runtime, theirs)
            Pump(driver, channel, SocketStream(ours)).run()
        _lose(driver, channel, "the server closed the connection")
        other_end.join(server.limits.exit_timeout)
    other_end.join(server.limits.exit_timeout)


def _subprocess(driver: Driver, channel: PipeChannel, command: Command, grace: float) -> None:
    def read_stderr() -> None:
        while data := errors.receive():
            driver.take(functools.partial(hear, data))

    def hear(data: bytes, now: float) -> None:
        channel.receive_stderr(data, now=now)

    def watch_exit() -> None:
        child.wait()
        pump.stopped.wait(FINAL_READ)  # Something else may hold its pipes open.
        pump.stop()

    def discard() -> None:
        while rest.receive():  # A process that is blocked on its output could not exit by itself.
            pass

    child, watchers, helpers = Child(command), ThreadGroup(driver.pool), ThreadGroup(driver.pool)
    with child.stdin, child.stdout, child.stderr, contextlib.ExitStack() as stack:
        stack.callback(child.kill)
        stream, rest, errors = (
            stack.enter_context(contextlib.closing(PipeStream(pipe.fileno(), child.stdin.fileno())))
            for pipe in (child.stdout, child.stdout, child.stderr)
        )
        pump = Pump(driver, channel, stream)
        helpers.spawn(pump.run)
        watchers.spawn(read_stderr)
        watchers.spawn(watch_exit)
        pump.stopped.wait()
        helpers.join(FINAL_READ)
        if not helpers:  # Otherwise a write is blocked, and only the end of the process will free it.
            child.stdin.close()
        helpers.spawn(discard)
        watchers.join(FINAL_READ * 2)
        _lose(driver, channel, child.describe_exit())
        child.stop(grace)
        watchers.join(FINAL_READ)
        rest.interrupt()
        errors.interrupt()
        helpers.join(grace)
        watchers.join(grace)
