"""The server as a WSGI app."""

import atexit
import contextlib
import contextvars
import functools
import math
import os
import queue
import threading
import time
from collections.abc import Callable, Iterator
from http import HTTPStatus
from wsgiref.types import StartResponse, WSGIEnvironment

from mcp_core.bindings.http_server.exchange import SLICE
from mcp_core.http import Exchange, HttpServer, HttpSettings
from mcp_core.wire.sse import HEARTBEAT

from ..app.server import ServerBase
from .driver import Driver
from .runtime import serving
from .streams import CHUNK

_PROBE = 0.5
"""WSGI tells of a client that has left only when a write fails, so a quiet stream gets one this often."""


class WsgiApp:
    """A WSGI app.

    Each process starts the server at its first request, so the app can be made before a fork.
    """

    def __init__(self, server: ServerBase, settings: HttpSettings | None) -> None:
        server._registrations.check_plain()
        self._server = server
        self._settings = settings
        self._servers: dict[int, _RunningServer] = {}

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> "_Response":
        site = self._running_server()
        driver, http = site.started()
        # The path comes decoded, so a question mark in it starts no query.
        target = f"{environ.get('PATH_INFO', '').replace('?', '%3F')}?{environ.get('QUERY_STRING', '')}"
        method, headers = environ["REQUEST_METHOD"], list(_headers(environ))
        mount = (
            environ.get("SCRIPT_NAME", "").rstrip("/").encode("latin-1", "replace").decode(errors="replace")
        )
        exchange = driver.take(lambda now: http.open(method, target, headers, now=now, mount=mount))
        exchange.context, exchange.in_pieces = contextvars.copy_context(), True
        response = _Response(driver, exchange, site.responses)
        try:
            response.read_request(environ)
            status = HTTPStatus(response.status())
            start_response(f"{status.value} {status.phrase}", list(exchange.response_headers.items()))
        except BaseException:
            response.close()
            raise
        return response

    def close(self) -> None:
        """Refuse new requests, finish the accepted work, and end the streams and the lifespan.

        This happens by itself when the process exits.
        """
        self._running_server().stop()

    def _running_server(self) -> "_RunningServer":
        process = os.getpid()
        return self._servers.get(process) or self._servers.setdefault(
            process, _RunningServer(self._server, self._settings)
        )


class _RunningServer:
    """The running server in one process."""

    def __init__(self, server: ServerBase, settings: HttpSettings | None) -> None:
        self.responses: set[_Response] = set()
        self._server = server
        self._settings = settings
        self._lock = threading.Lock()
        self._held = contextlib.ExitStack()
        self._running: tuple[Driver, HttpServer] | None = None

    def started(self) -> tuple[Driver, HttpServer]:
        """If the lifespan fails, this raises, and the next request tries again."""
        with self._lock:
            if self._running is None:
                # The first request's variables must not reach all the others.
                runtime = contextvars.Context().run(self._held.enter_context, serving(self._server))
                http = runtime.driver.take(lambda now: runtime.new_http(self._settings))
                self._running = runtime.driver, http
                atexit.register(self.stop)
            return self._running

    def stop(self) -> None:
        atexit.unregister(self.stop)
        if self._running is not None and not self._running[0].forked:
            driver, http = self._running
            driver.submit(lambda now: http.finish(now=now))
            deadline = time.monotonic() + self._server.limits.drain_timeout
            while self.responses and time.monotonic() < deadline:
                time.sleep(0.01)
            self._held.close()


class _Response:
    """One exchange, driven by the WSGI server's thread."""

    def __init__(self, driver: Driver, exchange: Exchange, responses: "set[_Response]") -> None:
        self._driver = driver
        self._exchange = exchange
        self._wakeups: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._responses = responses
        responses.add(self)
        exchange.tag = self

    def wake(self) -> None:
        self._wakeups.put(None)

    def read_request(self, environ: WSGIEnvironment) -> None:
        def receive(data: bytes, now: float) -> None:
            exchange.receive_data(data, now=now)

        exchange, length = self._exchange, environ.get("CONTENT_LENGTH") or ""
        # With no length, only a server that promises an end can be read from.
        left = (
            float(length) if length.isdecimal() else math.inf if environ.get("wsgi.input_terminated") else 0
        )
        while left and self._wait(lambda: exchange.wants_data):
            if not (data := environ["wsgi.input"].read(int(min(left, CHUNK)))):
                break
            left -= len(data)
            self._driver.take(functools.partial(receive, data))
        self._driver.take(lambda now: exchange.receive_eof(now=now))

    def status(self) -> int:
        self._wait(lambda: False)
        return self._exchange.status or HTTPStatus.SERVICE_UNAVAILABLE

    def __iter__(self) -> Iterator[bytes]:
        exchange, take = self._exchange, self._driver.take
        while True:
            data, finished = take(lambda now: (exchange.data_to_send(now=now), exchange.finished))
            for start in range(0, len(data), SLICE):
                yield data[start : start + SLICE]
                take(lambda now: exchange.made_progress(now=now))
            if exchange.aborted:  # An orderly end would pass for a whole response.
                raise ConnectionAbortedError("the response was cut short")
            if data:
                continue
            if finished:
                return
            try:
                self._wakeups.get(timeout=_PROBE)
            except queue.Empty:
                yield HEARTBEAT

    def close(self) -> None:
        self._exchange.tag = None
        self._responses.discard(self)
        self._driver.take(lambda now: self._exchange.connection_lost("the connection closed", now=now))

    def _wait(self, condition: Callable[[], bool]) -> bool:
        """False if the exchange has been answered or given up first."""

        def look(now: float) -> tuple[bool, bool]:
            # There is no data before the status, but the channel wakes us again only after we have asked for
            # some.
            over = self._exchange.status is not None or self._exchange.aborted
            if not over:
                self._exchange.data_to_send(now=now)
            return over, condition()

        while not any(state := self._driver.take(look)):
            self._wakeups.get()
        return not state[0]


def _headers(environ: WSGIEnvironment) -> Iterator[tuple[str, str]]:
    for key, value in environ.items():
        if key in ("CONTENT_TYPE", "CONTENT_LENGTH"):
            if value:
                yield key.replace("_", "-").lower(), value
        elif key.startswith("HTTP_") and key not in ("HTTP_CONTENT_TYPE", "HTTP_CONTENT_LENGTH"):
            yield key[5:].replace("_", "-").lower(), value
            # WSGI writes a hyphen as an underscore, and an argument's header may have had either.
            if key.startswith("HTTP_MCP_PARAM_") and "_" in key[15:]:
                yield f"mcp-param-{key[15:].lower()}", value
