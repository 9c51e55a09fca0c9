"""The server as an ASGI app."""

import contextlib
import contextvars
import inspect
import signal
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, MutableMapping
from typing import Any, TypeAlias

import anyio

from mcp_core import Channel, Misuse
from mcp_core.bindings.headers import from_bytes
from mcp_core.bindings.http_server.exchange import SLICE
from mcp_core.bindings.websocket import SUBPROTOCOL, as_line, as_messages
from mcp_core.http import Exchange, HttpServer, HttpSettings

from ..app.job import log
from ..app.server import ServerBase
from ..forks import reset_in_forks
from .driver import Driver
from .loop import Event, Loop, Tasks, loop_key
from .runtime import serving

Message: TypeAlias = MutableMapping[str, Any]
Receive: TypeAlias = Callable[[], Awaitable[Message]]
Send: TypeAlias = Callable[[Message], Awaitable[None]]

_OPEN_WEBSOCKET = (
    "A client connected by WebSocket, and this server has no protection of its own. Much ASGI middleware "
    "checks only HTTP requests, so the client may have gone round yours. Turn WebSocket off with "
    'HttpSettings(transports=["http", "sse"]), or name it there to keep it without this warning.'
)


class AsgiApp:
    """An ASGI app.

    It starts with the ASGI lifespan or, since a mounted app gets none, at its first request.
    """

    def __init__(self, server: ServerBase, settings: HttpSettings | None) -> None:
        self._server = server
        self._settings = settings
        self._servers: dict[object, _RunningServer] = {}
        self._warned = False

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._lifespan(receive, send)
        elif scope["type"] in ("http", "websocket"):
            async with self._running_server().visit() as (driver, http):
                await self._serve(driver, http, scope, receive, send)
        else:
            raise Misuse(f"the ASGI protocol {scope['type']!r} is not served")

    async def _serve(
        self, driver: Driver, http: HttpServer, scope: Message, receive: Receive, send: Send
    ) -> None:
        mount, path = scope.get("root_path", "").rstrip("/"), scope["path"]
        if f"{path}/".startswith(f"{mount}/"):
            path = path.removeprefix(mount)
        # The path comes decoded, so a question mark in it starts no query.
        target = f"{path.replace('?', '%3F')}?{scope.get('query_string', b'').decode('latin-1')}"
        headers = from_bytes(scope["headers"])
        exchange = http.open(
            scope.get("method", "GET"), target, headers, now=time.monotonic(), mount=mount, watched=True
        )
        exchange.context, exchange.in_pieces = contextvars.copy_context(), True
        driver.flush()
        if scope["type"] == "http":
            await _Relay(driver, exchange).run(_read_request, _write_response, receive, send)
            return
        try:
            await receive()
            await _Relay(driver, exchange).wanted()
            pipe = http.upgrade(exchange)
            if pipe is None:
                await _refuse_socket(exchange, scope, send)
                return
        finally:
            exchange.connection_lost("the handshake is over", now=time.monotonic())
        if not self._warned and http.settings.protection is None and http.settings.transports is None:
            self._warned = True
            log.warning(_OPEN_WEBSOCKET)

        async def accept_and_write(relay: _Relay, send: Send) -> None:
            chosen = SUBPROTOCOL if SUBPROTOCOL in scope.get("subprotocols", ()) else None
            await send({"type": "websocket.accept", "subprotocol": chosen})
            await _write_frames(relay, send)

        await _Relay(driver, pipe).run(_read_frames, accept_and_write, receive, send)

    def _running_server(self) -> "_RunningServer":
        key = loop_key()
        if key not in self._servers:
            self._servers[key] = _RunningServer(
                self._server, self._settings, lambda: self._servers.pop(key, None)
            )
        return self._servers[key]

    async def _lifespan(self, receive: Receive, send: Send) -> None:
        await receive()
        site = self._running_server()
        try:
            await site.started()
        except Exception as error:
            await send({"type": "lifespan.startup.failed", "message": str(error)})
            raise
        try:
            await send({"type": "lifespan.startup.complete"})
            await receive()
        finally:
            await site.stop()
        await send({"type": "lifespan.shutdown.complete"})


class _RunningServer:
    """The running server on one event loop, held by a task of its own."""

    def __init__(
        self, server: ServerBase, settings: HttpSettings | None, forget: Callable[[], object]
    ) -> None:
        loop = Loop()
        loop.context = contextvars.Context()  # The first request's variables must not reach all the others.
        self._limits = server.limits
        self._forget = forget
        self._visitors = 0
        self._ready, self._drained = loop.event(), loop.event()
        self._outcome: tuple[Driver, HttpServer] | Exception = RuntimeError("the server did not start")
        self._tasks = Tasks(loop)
        self._tasks.spawn(self._hold, server, settings)

    async def started(self) -> tuple[Driver, HttpServer]:
        if not self._ready.is_set():
            await self._ready.wait()
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return self._outcome

    @contextlib.asynccontextmanager
    async def visit(self) -> AsyncIterator[tuple[Driver, HttpServer]]:
        driver, http = await self.started()
        self._visitors += 1
        try:
            yield driver, http
        finally:
            self._visitors -= 1
            if http.draining and not self._visitors:
                # A mounted app is not told of shutdown, but the ASGI server waits for this last request.
                self._drained.set()
                await self._join()

    async def stop(self) -> None:
        self._tasks.cancel()
        await self._join()
        self._forget()

    async def _join(self) -> None:
        await self._tasks.join(2 * self._limits.drain_timeout + self._limits.store_timeout)

    def _drain(self, driver: Driver, http: HttpServer) -> None:
        driver.submit(lambda now: http.finish(now=now))
        if not self._visitors:
            self._drained.set()

    async def _hold(self, server: ServerBase, settings: HttpSettings | None) -> None:
        try:
            async with serving(server) as runtime:
                http, driver = runtime.new_http(settings), runtime.driver
                self._outcome = driver, http
                _before_exit(lambda: driver.loop.call_from_thread(lambda: self._drain(driver, http)))
                self._ready.set()
                await self._drained.wait()
        except Exception as error:
            self._outcome = error
        finally:
            if not self._drained.is_set():  # Otherwise a late request would start the server again.
                self._forget()
            self._ready.set()


def _before_exit(callback: Callable[[], object]) -> None:
    """Chain `callback` to the ASGI server's signal handlers, so that our streams end when it stops.

    ASGI servers wait for every response before they announce a shutdown, and an event stream never ends by
    itself. This works where the handler is a method of the server, as in uvicorn.
    """
    for number in (signal.SIGINT, signal.SIGTERM):
        theirs = signal.getsignal(number)
        ours = getattr(theirs, "chained", False)
        if (ours or inspect.ismethod(theirs)) and threading.current_thread() is threading.main_thread():

            def both(*arguments: Any, theirs: Any = theirs) -> None:
                callback()
                theirs(*arguments)

            vars(both)["chained"] = True
            signal.signal(number, both)
            reset_in_forks(number)


class _Relay:
    """Runs a reader and a writer for one channel, until either ends."""

    def __init__(self, driver: Driver, channel: Channel) -> None:
        self.driver = driver
        self.channel = channel
        self._changed: Event | None = None
        self._scope: anyio.CancelScope | None = None
        channel.tag = self

    def wake(self) -> None:
        if self.channel.aborted and self._scope is not None:
            self._scope.cancel()
        if self._changed is not None:
            self._changed.set()
            self._changed = None

    async def changed(self) -> None:
        self._changed = self._changed or self.driver.loop.event()
        await self._changed.wait()

    async def wanted(self) -> None:
        """Wait until the channel wants data."""
        while not self.channel.wants_data:
            await self.changed()

    def take(self) -> bytes:
        data = self.channel.data_to_send(now=time.monotonic())
        self.driver.flush()
        self.wake()  # The reader may be waiting for the outbox to empty.
        return data

    async def run(
        self,
        read: Callable[["_Relay", Receive], Awaitable[None]],
        write: Callable[["_Relay", Send], Awaitable[None]],
        receive: Receive,
        send: Send,
    ) -> None:
        async def until_done(side: Callable[..., Awaitable[None]], port: Any) -> None:
            with contextlib.suppress(OSError):  # How ASGI says that the client has gone.
                await side(self, port)
            group.cancel_scope.cancel()

        try:
            async with anyio.create_task_group() as group:
                self._scope = group.cancel_scope
                group.start_soon(until_done, read, receive)
                await until_done(write, send)
        finally:
            self.channel.tag = None
            self.driver.submit(lambda now: self.channel.connection_lost("the connection closed", now=now))


async def _read_request(relay: _Relay, receive: Receive) -> None:
    await relay.wanted()
    while (message := await receive())["type"] == "http.request":
        relay.driver.catch_up()
        relay.channel.receive_data(message.get("body", b""), now=time.monotonic())
        if not message.get("more_body"):
            relay.channel.receive_eof(now=time.monotonic())
        relay.driver.flush()
        await anyio.lowlevel.checkpoint_if_cancelled()


def _head(exchange: Exchange) -> Message:
    headers = [(name.encode(), value.encode("latin-1")) for name, value in exchange.response_headers.items()]
    return {"status": exchange.status, "headers": headers}


async def _write_response(relay: _Relay, send: Send) -> None:
    exchange = relay.channel
    assert isinstance(exchange, Exchange)
    while exchange.status is None:
        await relay.changed()
    await send({"type": "http.response.start", **_head(exchange)})
    while True:
        data = relay.take()
        if exchange.aborted:  # An orderly end would pass for a whole response.
            return
        last = exchange.finished and not exchange.outbox
        if not data and not last:
            await relay.changed()
            continue
        for start in range(0, len(data) or 1, SLICE):
            more = not last or start + SLICE < len(data)
            await send({"type": "http.response.body", "body": data[start : start + SLICE], "more_body": more})
            exchange.made_progress(now=time.monotonic())
        if last:
            return


async def _refuse_socket(exchange: Exchange, scope: Message, send: Send) -> None:
    """Without this extension the client gets a bare 403, and no challenge."""
    if "websocket.http.response" not in (scope.get("extensions") or ()):
        await send({"type": "websocket.close"})
        return
    await send({"type": "websocket.http.response.start", **_head(exchange)})
    await send({"type": "websocket.http.response.body", "body": exchange.data_to_send(now=time.monotonic())})


async def _read_frames(relay: _Relay, receive: Receive) -> None:
    while (message := await receive())["type"] == "websocket.receive":
        relay.driver.catch_up()
        relay.channel.receive_data(
            as_line(message.get("text") or message.get("bytes") or b""), now=time.monotonic()
        )
        relay.driver.flush()
        await relay.wanted()


async def _write_frames(relay: _Relay, send: Send) -> None:
    while True:
        if data := relay.take():
            for text in as_messages(data):
                await send({"type": "websocket.send", "text": text})
        elif relay.channel.finished:
            await send({"type": "websocket.close"})
            return
        else:
            await relay.changed()
