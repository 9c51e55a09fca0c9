"""Sockets on the event loop: a client's connections, and our own HTTP server."""

import contextlib
import socket
import ssl
import sys
import time
from typing import Any

import anyio

from mcp_core import Channel, Limits
from mcp_core.http import HttpConnection, HttpServer, HttpSettings

from ..app.job import log
from ..app.server import ServerBase
from ..descriptors import accept, raise_limit
from ..forks import close_in_forks
from ..sockets import describe, dial, listen, peer_has_closed, tune
from ..speed import request_reader
from ..stderr import guard_stderr
from .driver import Driver
from .entry import on_terminate
from .loop import Tasks, wait_readable, wait_writable
from .pump import Pump, while_wanted
from .runtime import AioRuntime, serving
from .streams import SocketStream, Stream, in_daemon_thread

_CHUNK = 65536


class TlsStream(Stream):
    """TLS on top of a socket's stream."""

    def __init__(self, connection: ssl.SSLSocket) -> None:
        self._socket = close_in_forks(connection)
        connection.setblocking(False)

    async def receive(self) -> bytes:
        await anyio.lowlevel.checkpoint()
        while True:
            try:
                return self._socket.recv(_CHUNK)
            except ssl.SSLWantReadError:
                await wait_readable(self._socket.fileno())
            except ssl.SSLWantWriteError:
                await anyio.sleep(0.01)  # The writer may already be waiting, and two cannot.

    def send_nowait(self, data: bytes | memoryview) -> int:
        try:
            return self._socket.send(data)
        except (ssl.SSLWantReadError, ssl.SSLWantWriteError):
            return 0

    async def send(self, data: memoryview) -> int:
        await wait_writable(self._socket.fileno())
        return self.send_nowait(data)


class _ClientPump(Pump):
    """A pump that checks for a closed connection before it writes, so that a request can use another."""

    def __init__(self, driver: Driver, channel: Channel, connection: socket.socket) -> None:
        stream = TlsStream(connection) if isinstance(connection, ssl.SSLSocket) else SocketStream(connection)
        super().__init__(driver, channel, stream)
        self._socket = connection

    def wake(self) -> None:
        if self._channel.finished or not peer_has_closed(self._socket):
            super().wake()


async def dial_and_pump(driver: Driver, channel: Channel, limits: Limits, tls: ssl.SSLContext | None) -> str:
    """See a client's connection to its end, and say what ended it."""
    made: list[socket.socket] = []
    ended = False

    def connect() -> None:
        made.append(dial(channel.address, tls, limits.connect_timeout))
        if ended:
            made[0].close()

    try:
        with while_wanted(channel) as dialing:
            await anyio.lowlevel.checkpoint_if_cancelled()
            await in_daemon_thread(driver.loop, connect)
        if dialing.cancelled_caught:
            return "the connection was no longer needed"
        pump = _ClientPump(driver, channel, made[0])
        await pump.run()
        return f"the connection to {channel.address} " + (
            f"failed: {describe(pump.error)}" if pump.error else "closed"
        )
    finally:
        ended = True
        for connection in made:
            connection.close()


async def serve_http(
    server: ServerBase, address: str | int, settings: HttpSettings | None, task_status: Any
) -> None:
    """Serve until SIGTERM or cancellation. Either way, the work that was accepted is finished first."""
    guard_stderr()
    raise_limit(server.limits.http_connections)
    listener, origin = listen(address)
    with close_in_forks(listener):
        async with serving(server) as runtime:
            http, connections = runtime.new_http(settings), Tasks(runtime.driver.loop)
            try:
                with anyio.CancelScope() as accepting, on_terminate(runtime, lambda now: accepting.cancel()):
                    if task_status is None:
                        print(f"Serving {server.name} at {origin}/mcp", file=sys.stderr, flush=True)
                    else:
                        task_status.started(f"{origin}/mcp")
                    await _accept(listener, runtime, http, connections)
            finally:
                listener.close()
                runtime.submit(lambda now: http.finish(now=now))
                try:
                    await connections.join(server.limits.drain_timeout + server.limits.exit_timeout)
                finally:
                    connections.cancel()
                    await connections.join(server.limits.exit_timeout)


async def _accept(listener: socket.socket, runtime: AioRuntime, http: HttpServer, connections: Tasks) -> None:
    async def serve(connection: socket.socket) -> None:
        with connection, contextlib.suppress(OSError):
            tune(connection)
            await runtime.connect(HttpConnection(http, reader), SocketStream(connection), one_of_many=True)

    reader = request_reader()
    listener.setblocking(False)
    complained_at = float("-inf")
    while True:
        await wait_readable(listener.fileno())
        try:
            for _ in range(64):
                connections.spawn(serve, accept(listener))
        except (BlockingIOError, ConnectionError):
            continue
        except OSError as error:  # Out of descriptors, most likely. Some will be freed.
            if time.monotonic() - complained_at > 10:
                complained_at = time.monotonic()
                log.error("Cannot accept connections: %s", describe(error))
            await anyio.sleep(0.1)
