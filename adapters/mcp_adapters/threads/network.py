"""Sockets on threads: a client's connections, and our own HTTP server."""

import contextlib
import socket
import ssl
import sys
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from mcp_core.http import HttpConnection, HttpSettings

from ..app.job import log
from ..app.pool import ThreadGroup
from ..app.server import ServerBase
from ..descriptors import accept, raise_limit
from ..forks import close_in_forks
from ..sockets import describe, listen, peer_has_closed, tune
from ..speed import request_reader
from ..stderr import guard_stderr
from .entry import on_terminate
from .runtime import ThreadRuntime, serving
from .streams import CHUNK, SocketStream, ready
from .waiting import SLICE

_T = TypeVar("_T")


class ClientStream(SocketStream):
    """A client's socket.

    TLS allows one thread at a time, so each read or write takes a lock, and waits outside it.
    """

    def __init__(self, connection: socket.socket) -> None:
        super().__init__(connection)
        connection.setblocking(False)
        self._lock = threading.Lock()

    def writable(self) -> bool:
        return not peer_has_closed(self._socket)

    def receive(self) -> bytes:
        return self._attempt(lambda: self._socket.recv(CHUNK), writing=False)

    def send(self, data: bytes) -> None:
        rest = memoryview(data)

        def send_some() -> int:
            return self._socket.send(rest[:CHUNK])

        while rest:
            rest = rest[self._attempt(send_some, writing=True) :]

    def _attempt(self, operation: Callable[[], _T], *, writing: bool) -> _T:
        while True:
            try:
                with self._lock:
                    return operation()
            except BlockingIOError:
                ready([self._socket.fileno()], writing=writing)
            except (ssl.SSLWantReadError, ssl.SSLWantWriteError) as want:
                # In a renegotiation the other thread may take what this one waits for, hence the timeout.
                ready([self._socket.fileno()], writing=isinstance(want, ssl.SSLWantWriteError), timeout=1)


def serve_http(server: ServerBase, address: str | int, settings: HttpSettings | None) -> None:
    """Serve until SIGTERM or Ctrl-C. Either way, the work that was accepted is finished first."""
    guard_stderr()
    raise_limit(server.limits.http_connections)
    listener, origin = listen(address)
    signals: list[None] = []
    with (
        close_in_forks(listener),
        serving(server) as runtime,
        Site(runtime, listener, settings),
        on_terminate(lambda: signals.append(None)),
    ):
        print(f"Serving {server.name} at {origin}/mcp", file=sys.stderr, flush=True)
        while not signals:
            time.sleep(SLICE)


class Site:
    """Accepts connections in the background while it is entered, and gives each two threads."""

    def __init__(
        self, runtime: ThreadRuntime, listener: socket.socket, settings: HttpSettings | None
    ) -> None:
        self._runtime = runtime
        self._listener = listener
        self._reader = request_reader()
        self._http = runtime.driver.take(lambda now: runtime.new_http(settings))
        self._acceptor, self._connections = ThreadGroup(runtime.driver.pool), ThreadGroup(runtime.driver.pool)
        self._closing = threading.Event()

    def __enter__(self) -> None:
        self._listener.setblocking(False)
        self._acceptor.spawn(self._accept)

    def __exit__(self, *exc_info: object) -> None:
        def abort(now: float) -> None:
            for connection in list(self._http.connections):
                connection.connection_lost("the server stopped", now=now)

        limits = self._runtime.limits
        self._closing.set()
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)  # On some systems, this ends the wait at once.
        self._acceptor.join(limits.exit_timeout)
        self._listener.close()
        self._runtime.submit(lambda now: self._http.finish(now=now))
        try:
            self._connections.join(limits.drain_timeout + limits.exit_timeout)
        finally:
            self._runtime.submit(abort)
            self._connections.join(limits.exit_timeout)

    def _accept(self) -> None:
        complained_at = float("-inf")
        while not self._closing.is_set():
            try:
                if ready([self._listener.fileno()], timeout=SLICE):
                    self._connections.spawn(self._serve, accept(self._listener))
            except (BlockingIOError, ConnectionError):
                continue
            except (OSError, RuntimeError) as error:  # Out of descriptors or threads. Some will be freed.
                if not self._closing.wait(0.1) and time.monotonic() - complained_at > 10:
                    complained_at = time.monotonic()
                    log.error(
                        "Cannot accept connections: %s",
                        describe(error) if isinstance(error, OSError) else error,
                    )

    def _serve(self, connection: socket.socket) -> None:
        with connection, contextlib.suppress(OSError):
            tune(connection)
            channel = self._runtime.driver.take(lambda now: HttpConnection(self._http, self._reader))
            self._runtime.connect(channel, SocketStream(connection))
