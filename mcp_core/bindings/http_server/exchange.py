"""One HTTP request and its response, at the level that h11, ASGI and WSGI share."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ...actions import Send
from ...errors import ProtocolError
from ...machine.agenda import Timer
from ...machine.unread import NOTABLE
from ...principal import Principal
from ...server.storage import is_outage
from ...wire.codec import encode, trimmed
from ...wire.envelope import Id
from ...wire.sse import HEARTBEAT
from ..channel import Channel
from ..headers import JSON, SSE, Accept, Headers, parse_accept
from .refusals import Refusal, too_large

if TYPE_CHECKING:
    from .pages import Page, Route
    from .server import HttpServer

SLICE = 256 * 1024
"""Large responses go out in pieces, so that a slow reader can be told from one that has stopped."""

_PROBE_SECONDS = 1.0

_STREAM_HEADERS = {"content-type": SSE, "cache-control": "no-cache, no-transform", "x-accel-buffering": "no"}
"""The last keeps proxies from buffering events (2026-07-28, basic/transports/streamable-http)."""


class Exchange(Channel):
    """One request to an `HttpServer`, as a channel whose bytes are the two bodies.

    It `wants_data` once its token, if it needs one, has been judged. A `Wake` announces that.
    Pass the request's body to `receive_data`, then call `receive_eof`. Once `status` is set, which a `Wake`
    announces, send it with `response_headers`, and then what `data_to_send` gives until `finished`.
    Call `connection_lost` at the end, and at once if a write fails or the client goes away.
    Write long data in pieces of `SLICE`, and call `made_progress` after each.
    """

    status: int | None = None
    streaming = False
    watched = True
    """The driver learns of a disconnect without writing."""
    principal: Principal | None = None
    context: Any = None
    """The driver's own. The calls that this request opens have the exchange as their `via`."""
    lacking: tuple[str, ...] = ()
    page: Page | Route | None = None
    """What answers it, if it is not for a transport."""
    authenticating = False
    """Its token is being checked, and its body is left unread until that is done."""
    on_authenticated: Callable[[], None] | None = None
    on_lost: Callable[[], None] | None = None
    on_relieved: Callable[[], None] | None = None
    on_unread: Callable[[int], None] | None = None
    """Called with the change, in bytes, whenever the unread output grows or shrinks."""
    in_pieces = False
    """The driver asks for data until it gets none. Any other gets all the rest once it has `finished`."""
    close_after = False
    """Its connection has no place on the server, and must not be kept for another request."""
    _unread = 0
    _active_at = 0.0
    _heartbeat: Timer | None = None
    _watch: Timer | None = None
    _expiry: Timer | None = None

    def __init__(self, server: HttpServer, method: str, target: str, headers: Headers, mount: str) -> None:
        self._limits = server.hub.limits
        super().__init__(server.agenda, self._limits.outbox_bytes)
        self.method = method
        self.path, _, self.query = target.partition("?")
        self.headers = headers
        self.mount = mount
        self.accept: Accept = parse_accept(headers.get("accept", ""))
        self.response_headers: Headers = {}
        self._server = server
        self._body: list[bytes] | None = []
        self._size = 0
        self._beat_seconds = self._limits.heartbeat

    @property
    def wants_data(self) -> bool:
        return not self.authenticating

    def receive_data(self, data: bytes, *, now: float) -> None:
        if self._body is None:
            return
        self.agenda.now = self._active_at = now
        self._body.append(data)
        self._size += len(data)
        if self._size > self._limits.message_bytes:
            self.refuse(too_large(self._limits.message_bytes))
        elif self._size > self._server.small_upload:
            try:
                self._server.uploads.count(self, self._size, self.principal)
            except Refusal as refusal:
                self.refuse(refusal)

    def receive_eof(self, *, now: float) -> None:
        self.agenda.now = now
        if self.authenticating:
            self.on_authenticated = lambda: self.receive_eof(now=self.agenda.now)
        elif self._body is not None:
            body = b"".join(self._body)
            self._drop_body()
            self._server.dispatch(self, body)

    def data_to_send(self, *, now: float) -> bytes:
        self._active_at = now
        data = super().data_to_send(now=now)
        if self.finished and self.outbox and not self.in_pieces:
            pieces = [data]
            while self.outbox:
                pieces.append(self.outbox.take())
            data = b"".join(pieces)
        self._count_unread()
        return data

    def made_progress(self, *, now: float) -> None:
        self.agenda.now = self._active_at = now

    def connection_lost(self, reason: str, *, now: float) -> None:
        self.agenda.now = now
        on_lost, self.on_lost, self.on_authenticated = self.on_lost, None, None
        self._drop_body()
        if self.aborted or not self.finished:  # Otherwise `finish` has done it.
            self._stop()
        if self._watch is not None:
            self._watch.stop()
        self.finished = self.aborted = True
        self.outbox.clear()
        self._count_unread()
        if on_lost is not None:
            on_lost()

    # For the binding.

    def watch_peer(self) -> None:
        """Start timing out a client that stalls. An `HttpConnection` does that for its own exchanges."""
        self._active_at = self.agenda.now
        self._watch = Timer(self.agenda, self._check_peer)
        self._watch.start(self._limits.peer_timeout)

    def probe_peer(self) -> None:
        """A disconnect matters now. If only a failed write can show it, write often."""
        if not self.watched:
            self._beat_seconds = min(self._beat_seconds, _PROBE_SECONDS)

    def admit(self, principal: Principal) -> None:
        self.principal, self._active_at = principal, self.agenda.now
        if self.carrier is not None:
            try:
                self._server.connections.assign(self.carrier, principal)
            except Refusal as refusal:
                self.close_after = True
                self.refuse(refusal)
                return
        self.wake()
        # That `Wake` asked for the body. Setting the status must give another.
        self._awake = False
        self._end_authentication()

    def end_with_token(self, principal: Principal | None) -> None:
        """End this open-ended stream when the principal's token expires."""
        if self._expiry is not None:
            self._expiry.stop()
        if principal is not None and principal.expires_at is not None and not self.finished:
            self._expiry = Timer(self.agenda, self._expire)
            self._expiry.start(principal.expires_at - self._server.hub.wall_clock())

    def delay_status(self, then: Callable[[], None]) -> None:
        """Call `then`, which starts a stream, if no response has begun within the limit `status_hold`."""
        if self.status is None and self.accept.wants_sse and not self.finished:
            self._server.delayed_statuses.add(self, then)

    def respond(self, status: int, body: bytes = b"", content_type: str = JSON) -> None:
        self._drop_body()
        self.status = status
        if body:
            self.response_headers["content-type"] = content_type
            self._put(body if len(body) < NOTABLE else trimmed(body))
        if status != 204:
            self.response_headers["content-length"] = str(len(body))
        self.finish()
        if self.authenticating:
            self._end_authentication()

    def refuse(self, error: ProtocolError, id: Id | None = None) -> None:
        message = {"jsonrpc": "2.0", "error": error.to_wire()}
        if isinstance(error, Refusal):
            self.response_headers.update(error.headers)
        status = error.status if isinstance(error, Refusal) else 503 if is_outage(message) else 400
        if status in (401, 403) and self._server.on_denied is not None:
            self._server.on_denied(self.principal, status)
        self.respond(status, encode(message if id is None else {**message, "id": id}))

    def challenge(self, id: Id | None) -> None:
        """Ask for the `lacking` scopes, in place of the error with which the session refused the call."""
        assert self._server.authenticator is not None
        self.refuse(self._server.authenticator.insufficient_scope(self, self.lacking), id)

    @property
    def can_challenge(self) -> bool:
        return bool(self.lacking) and self._server.authenticator is not None

    def start_stream(self, first: bytes = HEARTBEAT) -> None:
        """Answer with an event stream that starts with `first`.

        It is never empty, since some servers and proxies send no head until there is some body.
        """
        self.status, self.streaming = 200, True
        self._server.delayed_statuses.discard(self)
        self.response_headers.update(_STREAM_HEADERS)
        self._heartbeat = Timer(self.agenda, self._beat)
        self._heartbeat.start(self._beat_seconds)
        self.write(first)

    def write(self, data: bytes, send: Send | None = None) -> None:
        if self.finished:
            return
        if self.outbox.unasked > self._limits.connection_bytes:
            self.overflow()
        else:
            self._put(data, send)
            self.wake()

    def overflow(self) -> None:
        self.shed("connection_bytes", self._limits.connection_bytes)
        self._count_unread()

    def finish(self) -> None:
        self.on_lost = self.on_relieved = None
        self._stop()
        super().finish()

    def _put(self, data: bytes, send: Send | None = None) -> None:
        if not self.outbox.size:
            self._active_at = self.agenda.now
        self.outbox.put(data, send)
        self._count_unread()

    def _count_unread(self) -> None:
        before, size = self._unread, self.outbox.size
        if size != before:
            self._unread = size
            if self.on_unread is not None:
                self.on_unread(size - before)
            if size + before >= NOTABLE:
                self._server.hub.budgets.unread.count(
                    self, self._unread * (self._unread >= NOTABLE), self.principal
                )

    def _check_peer(self) -> None:
        timeout, now = self._limits.peer_timeout, self.agenda.now
        if self._body is None and not self.outbox.size:
            self._active_at = now
        if now >= self._active_at + timeout:
            if self._body is None:
                self.abort()
                return
            self.refuse(Refusal(408, f"The body stopped for the limit peer_timeout, which is {timeout:g} s"))
        if self._watch is not None:
            self._watch.start_at(self._active_at + timeout)

    def _beat(self) -> None:
        # Comments keep proxies from timing the stream out, and make a dead connection fail.
        if not self.outbox.size:
            self.write(HEARTBEAT)
        if self._heartbeat is not None:
            self._heartbeat.start(self._beat_seconds)

    def _end_authentication(self) -> None:
        on_authenticated, self.on_authenticated, self.authenticating = self.on_authenticated, None, False
        if on_authenticated is not None:
            on_authenticated()

    def _expire(self) -> None:
        on_lost = self.on_lost
        self.finish()
        if on_lost is not None:
            on_lost()

    def _stop(self) -> None:
        self._server.delayed_statuses.discard(self)
        if self._expiry is not None:
            self._expiry.stop()
        if self._heartbeat is not None:
            self._heartbeat.stop()
            self._heartbeat = None

    def _drop_body(self) -> None:
        if self._body is not None:
            self._body = None
            if self._size > self._server.small_upload:
                self._server.uploads.count(self, 0, None)

    def _relieved(self) -> None:
        if self.on_relieved is not None:
            self.on_relieved()
