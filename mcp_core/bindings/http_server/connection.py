"""One HTTP/1.1 connection to our own server: bytes to exchanges and back."""

from __future__ import annotations

import functools
from collections import deque
from datetime import UTC, datetime
from http import HTTPStatus
from typing import TYPE_CHECKING

from ...actions import Violation
from ...machine.agenda import Timer
from ..channel import Channel
from ..headers import Headers
from .exchange import SLICE, Exchange
from .intake import STRANGER
from .parsing import Head, RequestReader
from .refusals import Refusal
from .server import HttpServer

if TYPE_CHECKING:
    from .upgrade import Upgraded

_LINGER = 2
"""How long to go on reading a refused request. Closing on unread bytes would destroy the refusal."""
_PER_HEADER = 128
"""Roughly what Python spends on a header, beyond its text."""
_STATUS_LINES = {status.value: f"HTTP/1.1 {status.value} {status.phrase}\r\n" for status in HTTPStatus}


@functools.lru_cache(1)
def _date(wall: float) -> str:
    """A server with a clock sends `Date`, in this form (RFC 9110, sections 5.6.7 and 6.6.1)."""
    weekday, month, day, time, year = datetime.fromtimestamp(wall, UTC).ctime().split()
    return f"{weekday}, {day:0>2} {month} {year} {time} GMT"


def _size_of(head: Head) -> int:
    return len(head.target) + sum(
        len(name) + len(value) + _PER_HEADER for name, value in head.headers.items()
    )


class HttpConnection(Channel):
    """Make one for each accepted socket. It reads on during a response, to notice a client that leaves."""

    def __init__(self, server: HttpServer, reader: type[RequestReader] = RequestReader) -> None:
        self._limits = server.hub.limits
        super().__init__(server.agenda, self._limits.outbox_bytes)
        self._server = server
        self._new_reader = reader
        self._reader: RequestReader | None = reader(self._limits.head_bytes)
        """None from the end of a request until the end of its response."""
        self._exchange: Exchange | None = None
        self._answered: Exchange | None = None
        """The previous exchange, until the last of its response is written."""
        self._head: Head | None = None
        self._upgraded: Upgraded | None = None
        self._early = bytearray()
        """The start of a pipelined request."""
        self._unsent: deque[memoryview] = deque()
        self._head_sent = self._chunked = self._closing = self._lingering = self._writing = False
        self._active_at = 0.0
        self._unparsed = 0
        """The bytes that it holds of a head, a pipelined request or a WebSocket's message."""
        self._timer = Timer(self.agenda, self._check_peer)

    @property
    def wants_data(self) -> bool:
        if self._exchange is not None and self._exchange.authenticating:
            return False
        return self._upgraded.wants_data if self._upgraded else len(self._early) <= self._limits.head_bytes

    def connection_made(self, *, now: float) -> None:
        self.agenda.now = self._active_at = now
        self._timer.start(self._limits.peer_timeout)
        try:
            self._server.connections.add(self)
        except Refusal as refusal:
            self._refuse(refusal)

    def receive_data(self, data: bytes, *, now: float) -> None:
        self.agenda.now = now
        if self.finished:
            return
        if self._upgraded is not None:
            self._upgraded.receive_data(data, now)
            self._unparsed += len(data)  # Most of that is parsed already, so look only now and then.
            if self._unparsed > self._server.small_upload:
                self._hold(self._upgraded.unparsed + (_size_of(self._head) if self._head else 0))
        elif self._reader is not None:
            if self._reader.has_head:  # A head has one deadline for all of it, however it trickles in.
                self._active_at = now
            self._read(self._reader, data)
        elif not self._closing:
            self._early += data
            self._hold(self._unparsed + len(data))

    def receive_eof(self, *, now: float) -> None:
        """A whole response is still written. Before that, a half-close cannot be told from leaving."""
        self.agenda.now = now
        if self._upgraded is not None or (self._exchange is not None and not self._exchange.finished):
            self.abort()
        else:
            self._reader, self._closing, self._lingering = None, True, False
            self.finished = self._exchange is None
            self.wake()

    def connection_lost(self, reason: str, *, now: float) -> None:
        self.agenda.now = now
        self._timer.stop()
        self._server.connections.remove(self)
        self._hold(0)
        self.abort()
        for inner in (self._answered, self._exchange, self._upgraded):
            if inner is not None:
                inner.connection_lost(reason, now=now)
        self._answered = self._exchange = self._upgraded = self._reader = None
        self._early, self._unsent = bytearray(), deque()

    def data_to_send(self, *, now: float) -> bytes:
        self.agenda.now = now
        if self._writing:
            self._active_at = now
        if self._unsent:
            if self._upgraded is not None:
                self._upgraded.reading()
            return self._slice()
        if self._answered is not None:
            self._answered.connection_lost("the response was written", now=now)
            self._answered = None
        self._awake = False
        data = (self.outbox.take() if self.outbox.size else b"") or self._render()
        if not data and self.outbox.size:  # Rendering may have read the next request, which expects a 100.
            data = self.outbox.take()
        if len(data) > SLICE:
            data = self._slice(data)
        if data and not self._writing:
            self._active_at = now
        self._writing = bool(data)
        return data

    def _slice(self, *pieces: bytes) -> bytes:
        """Queue these pieces without copying them, and return the next `SLICE` bytes of queued output."""
        self._unsent.extend(memoryview(piece) for piece in pieces if piece)
        first = self._unsent.popleft()
        if len(first) > SLICE:
            self._unsent.appendleft(first[SLICE:])
        return bytes(first[:SLICE])

    def _read(self, reader: RequestReader, data: bytes) -> None:
        now = self.agenda.now
        try:
            if data:
                reader.feed(data)
            if self._exchange is not None and self._exchange.authenticating:
                return
            while (event := reader.next()) is not None:
                if isinstance(event, Head):
                    self._open(event)
                    if len(data) > self._server.small_upload:
                        self._hold(_size_of(event))
                    if self._exchange is not None and self._exchange.authenticating:
                        self._exchange.on_authenticated = self._resume_reading
                        return
                elif self._exchange is None:
                    break
                elif event:
                    self._exchange.receive_data(event, now=now)
                else:
                    self._reader = None
                    self._early += reader.rest()
                    self._dispatch(self._exchange)
                    return
                if self._exchange and self._exchange.finished and self._head and self._head.has_body:
                    self._stop_reading()  # The answer came before the end of the request.
                    return
        except Refusal as refusal:
            self._refuse(refusal)
            return
        exchange = self._exchange
        if exchange is None:
            self._hold(self._unparsed + len(data))
        expects = exchange is not None and exchange.headers.pop("expect", "").lower() == "100-continue"
        if expects and self._head is not None and not self._head.http_1_0:
            self.outbox.put(b"HTTP/1.1 100 Continue\r\n\r\n")
            self.wake()

    def _hold(self, size: int) -> None:
        """Count bytes that no exchange has as an upload. If they do not fit, the connection ends."""
        server, before, self._unparsed = self._server, self._unparsed, size
        if max(before, size) > server.small_upload:
            try:
                server.uploads.count(
                    self, size if size > server.small_upload else 0, server.connections.get(self, STRANGER)
                )
            except Refusal as refusal:
                self.agenda.emit(Violation("unfinished-input", f"a peer was disconnected: {refusal.message}"))
                self.abort()

    def _resume_reading(self) -> None:
        """Go on with the request's body, now that its token has been checked."""
        if self._exchange and self._exchange.finished and self._head and self._head.has_body:
            self._stop_reading()
        elif self._reader is not None:
            self._read(self._reader, b"")

    def _open(self, head: Head) -> None:
        self._head, self._active_at = head, self.agenda.now
        self._exchange = Exchange(self._server, head.method, head.target, head.headers, "")
        self._exchange.carrier, self._exchange.in_pieces = self, True
        self._server.screen(self._exchange, head.repeated)
        self._closing = head.http_1_0 or "close" in self._exchange.headers.get("connection", "").lower()

    def _dispatch(self, exchange: Exchange) -> None:
        if self._head is not None and exchange.headers.get("upgrade", "").lower() == "websocket":
            from .upgrade import upgrade

            self._upgraded = upgrade(self, self._server, exchange, self._head)
            if self._upgraded is not None:
                self._exchange, early, self._early = None, bytes(self._early), bytearray()
                self._upgraded.receive_data(early, self.agenda.now)
        else:
            exchange.receive_eof(now=self.agenda.now)

    def _stop_reading(self) -> None:
        self._reader, self._closing, self._lingering = None, True, True

    def _refuse(self, refusal: Refusal) -> None:
        self._stop_reading()
        if self._exchange is None:
            self._exchange = Exchange(self._server, "GET", "/", {}, "")
            self._exchange.carrier = self
        if self._exchange.status is None:
            self._exchange.refuse(refusal)

    def _render(self) -> bytes:
        if self.aborted:
            return b""
        if self._upgraded is not None:
            return self._upgraded.data_to_send(self.agenda.now)
        exchange = self._exchange
        if exchange is None or exchange.status is None:
            if exchange is None and self._server.draining and not self._lingering:
                self.finished = True
            return b""
        body = exchange.data_to_send(now=self.agenda.now) if exchange.streaming else exchange.outbox.take()
        head = b"" if self._head_sent else self._render_head(exchange, exchange.status)
        if exchange.method == "HEAD":
            body = b""
        tail, last = b"", exchange.finished and not exchange.outbox
        if self._chunked:
            if body:
                head, tail = head + b"%x\r\n" % len(body), b"\r\n"
            tail += b"0\r\n\r\n" if last else b""
        if last:
            self._next_request()
        # A copy of a long event would sit beside the one that is kept for replay.
        return head + body + tail if len(body) <= SLICE else self._slice(head, body, tail)

    def _render_head(self, exchange: Exchange, status: int) -> bytes:
        headers: Headers = exchange.response_headers
        headers["date"] = _date(self._server.hub.wall_clock() // 1)
        if self._closing or self._server.draining or exchange.close_after:
            self._closing, headers["connection"] = True, "close"
        self._head_sent, self._chunked = True, exchange.streaming and not (self._head and self._head.http_1_0)
        if self._chunked:
            headers["transfer-encoding"] = "chunked"
        lines = "\r\n".join(map(": ".join, headers.items()))
        return f"{_STATUS_LINES[status]}{lines}\r\n\r\n".encode("latin-1")

    def _next_request(self) -> None:
        self._answered, self._exchange, self._head = self._exchange, None, None
        self._head_sent = False
        if self._unparsed:
            self._hold(0)
        if self._lingering:
            self._timer.start(_LINGER)
        elif self._closing:
            self.finished = True
        else:
            self._reader = self._new_reader(self._limits.head_bytes)
            if self._early:
                early, self._early = bytes(self._early), bytearray()
                self._read(self._reader, early)

    def _check_peer(self) -> None:
        """Drop a peer that has stalled. It is timed only while we wait for it to send or to read."""
        timeout, now = self._limits.peer_timeout, self.agenda.now
        waiting_for_peer = self._writing or self._reader is not None
        if (self._lingering and self._exchange is None) or (
            waiting_for_peer and now >= self._active_at + timeout
        ):
            self.abort()
        else:
            self._timer.start_at((self._active_at if waiting_for_peer else now) + timeout)
