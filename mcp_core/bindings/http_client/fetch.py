"""One HTTP request from the client's side: the exchange that a driver performs, and what is made of it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import Literal, TypeAlias

from attrs import define, evolve, field

from ...actions import Open
from ...errors import BadResponse, CallError, ConnectionLost, HttpError, Misuse
from ...limits import Limits
from ...machine.agenda import Agenda
from ...wire.frames import EDGE
from ...wire.sse import Event, EventReader
from ..channel import Channel
from ..headers import SSE, Headers, gather, media_type
from ..urls import Url
from .compression import Decompressor, codings
from .cookies import Cookies, hide, with_cookies
from .request_headers import is_header_value
from .retry_after import retry_after

_REDIRECTS = 5
_ERROR_BYTES = 64 * 1024
_EVENTS = re.compile(rb"(?:event|data|id|retry)?:")
_LINE_COST = 16
"""Reading one line of a stream costs at least as much as this many bytes within a line."""

Traffic: TypeAlias = Literal["calls", "notices"] | None


@define
class HttpRequest:
    """What a `Fetch` or an OAuth flow wants sent."""

    method: str
    url: Url
    headers: Headers = field(repr=False)
    body: bytes = field(default=b"", repr=False)
    repeatable: bool = False
    """It changes nothing, so it may be sent again if a reused connection turns out to be dead."""
    traffic: Traffic = None
    """Which of the pool's limits on connections it counts against; with None, it never queues.

    The limits are separate because a call may be waiting for a notification, an answer or a stream.
    """
    public_only: bool = False
    """A stranger named the URL, so its host must not resolve to a private address."""


@define
class HttpResponse:
    """A whole response. The names of its headers are in lower case."""

    status: int
    headers: Headers = field(repr=False)
    body: bytes = field(default=b"", repr=False)
    retry_after: float | None = None

    def as_error(self) -> HttpError:
        return HttpError(self.status, self.body[:EDGE].decode("utf-8", "replace").strip(), self.retry_after)


Ending: TypeAlias = HttpResponse | CallError | None
"""A whole response, a failure, or None for an event stream that has ended in whatever way."""


class Fetch(Channel):
    """A channel whose `address` is an `HttpRequest`, for a driver that has an HTTP library of its own.

    Send the request, following no redirects. Pass the answer to `receive_head`, `receive_data` and
    `receive_eof`, with its body decompressed, or call `connection_lost`. A `Wake` that finds it `aborted`
    means: close the response.
    """

    address: HttpRequest

    def __init__(self, transfer: Transfer, request: HttpRequest) -> None:
        super().__init__(transfer.agenda, 1, request)
        self.on_abort: Callable[[], None] | None = None
        self.may_have_arrived = True
        """A driver may clear it when it knows that no byte of the request was written."""
        self._transfer: Transfer | None = transfer
        """None once it has finished, so that the two do not keep each other."""

    def receive_head(self, status: int, headers: Iterable[tuple[str, str]], *, now: float) -> None:
        self.agenda.now = now
        if self._transfer is not None:
            self._transfer.take_head(status, list(headers))

    def receive_data(self, data: bytes, *, now: float) -> None:
        self.agenda.now = now
        if self._transfer is not None:
            self._transfer.take_data(data)

    def receive_eof(self, *, now: float) -> None:
        self._end(None, now)

    def connection_lost(self, reason: str, *, now: float) -> None:
        self._end(ConnectionLost(reason), now)

    def abort(self) -> None:
        self._transfer = None
        if self.on_abort is None:
            super().abort()
        elif not self.finished:
            self.finished = self.aborted = True
            self.on_abort()

    def _end(self, error: CallError | None, now: float) -> None:
        self.agenda.now = now
        if (transfer := self._transfer) is not None:
            self.finished, self._transfer = True, None
            transfer.take_end(error)


class Transport:
    """Hands each fetch to the driver. `Pool` performs them on sockets instead."""

    decompresses = True
    """An HTTP library gives a body decoded, though it leaves `Content-Encoding` among the headers."""

    def __init__(self, agenda: Agenda) -> None:
        self.agenda = agenda
        self.cookies: Cookies | None = None
        self.wall_clock: Callable[[], float] | None = None

    def start(self, fetch: Fetch) -> None:
        self.agenda.emit(Open(fetch))

    def close(self) -> None:
        """Keep nothing open beyond the fetches that are still to be made."""


class Transfer:
    """A request through its redirects, with its answer read as one body or as events.

    `on_end` is called once, unless the transfer is cancelled.
    """

    def __init__(
        self,
        transport: Transport,
        limits: Limits,
        request: HttpRequest,
        on_end: Callable[[Ending], None],
        on_event: Callable[[Event], None] | None = None,
        on_head: Callable[[HttpResponse], None] | None = None,
    ) -> None:
        self.agenda = transport.agenda
        self.request = request
        self.events: EventReader | None = None
        """Set once the answer is known to be an event stream."""
        self.broken = False
        """The response was cut off, and not ended by the server."""
        self._transport = transport
        self._limits = limits
        self._on_end, self._on_event, self._on_head = on_end, on_event, on_head
        self._redirects = 0
        self._response: HttpResponse | None = None
        self._body = bytearray()
        self._decompressor: Decompressor | None = None
        self._expansion = 0
        """What a compressed stream has cost since its last event, beyond what its own bytes would."""
        self._start()

    @property
    def may_have_arrived(self) -> bool:
        return self._fetch.may_have_arrived

    @property
    def held_until(self) -> float:
        """The time from which timeouts count. Only a wait for a login moves it."""
        return float("-inf")

    def cancel(self) -> None:
        if not self._fetch.finished:
            self._fetch.abort()

    def take_head(self, status: int, pairs: list[tuple[str, str]]) -> None:
        transport, headers = self._transport, gather(pairs)[0]
        if headers.pop("set-cookie", None) and transport.cookies is not None:
            lines = [value for name, value in pairs if name.lower() == "set-cookie"]
            transport.cookies.store(self.request.url, list(filter(is_header_value, lines)))
        self._response = HttpResponse(status, headers, b"", retry_after(headers, transport.wall_clock))
        if "content-encoding" in headers and not transport.decompresses and (named := codings(headers)):
            self._decompressor = Decompressor(named)
        if self._may_stream and media_type(headers).startswith(SSE):
            self.events = EventReader(self._limits.message_bytes)
        if self._on_head is not None and 200 <= status < 300:
            self._on_head(self._response)

    def take_data(self, data: bytes) -> None:
        if self._decompressor is None:
            self._take_decoded(data)
            return
        fetch = self._fetch
        self._expansion -= _LINE_COST * len(data)
        try:
            for piece in self._decompressor.feed(data):
                self._expansion += len(piece) + _LINE_COST * (piece.count(b"\n") + piece.count(b"\r"))
                self._take_decoded(piece)
                if fetch.finished:
                    return
                # An oversize event is otherwise skipped, but here that costs us far more than the server.
                if self.events is not None and self._expansion > self._limits.message_bytes:
                    raise self._too_large()
        except BadResponse as error:
            self._refuse(error.with_traceback(None))

    def take_end(self, error: CallError | None) -> None:
        response, body = self._response, bytes(self._body)
        self._body.clear()
        self.broken = error is not None
        if self.events is not None:
            self._end(error if isinstance(error, BadResponse) else None)
        elif response is None or (error is not None and response.status < 300):
            self._end(error or ConnectionLost("the connection closed before the response"))
        elif "location" in response.headers and response.status in (301, 302, 303, 307, 308):
            self._redirect(response)
        else:
            cookies = self._transport.cookies
            response.body = hide(body, cookies.secrets) if cookies and response.status >= 300 else body
            self._end(response)

    @property
    def mislabelled(self) -> bool:
        """The answer is an event stream, though its content type is another."""
        return (
            self.events is not None
            and self._response is not None
            and media_type(self._response.headers) != SSE
        )

    @property
    def _may_stream(self) -> bool:
        status = self._response.status if self._response else 0
        return self._on_event is not None and 200 <= status < 300 and status not in (202, 204)

    def _take_decoded(self, data: bytes) -> None:
        if self.events is None:
            self._body += data
            if not (_EVENTS.match(self._body) and self._may_stream):
                succeeded = self._response is not None and self._response.status < 300
                if len(self._body) > (self._limits.message_bytes if succeeded else _ERROR_BYTES):
                    self._refuse(self._too_large())
                return
            self.events, data = EventReader(self._limits.message_bytes), bytes(self._body)
            self._body.clear()
            if self._on_head is not None and self._response is not None:
                self._on_head(self._response)
        for event in self.events.feed(data):
            self._expansion = min(self._expansion, 0)
            if not self._fetch.finished and self._on_event is not None:
                self._on_event(event)

    def _too_large(self) -> BadResponse:
        limit = self._limits.message_bytes
        return BadResponse(f"the response is larger than the limit message_bytes, which is {limit}")

    def _refuse(self, error: BadResponse) -> None:
        """Read no more. A refusal still ends as a response, with what came of its body."""
        self._fetch.abort()
        self.take_end(error)

    def _end(self, ending: Ending) -> None:
        self._on_end(ending)

    def _start(self) -> None:
        request, cookies = self.request, self._transport.cookies
        if cookies is not None and (stored := cookies.header(request.url)):
            request = evolve(request, headers=with_cookies(request.headers, stored))
        self._response = self._decompressor = None
        self._fetch = Fetch(self, request)
        self._transport.start(self._fetch)

    def _redirect(self, response: HttpResponse) -> None:
        """Follow a redirect only within the origin or up to TLS, since the request may hold secrets."""
        source = self.request.url
        try:
            url = source.join(response.headers["location"])
        except Misuse as error:
            self._end(HttpError(response.status, f"the redirect cannot be followed: {error}"))
            return
        why = None
        upgrade = source.origin == f"http://{url.authority}" and (url.scheme, url.port) == ("https", 443)
        if url.origin != source.origin and not upgrade:
            why = "would drop TLS" if source.secure and not url.secure else "leaves the origin"
        elif response.status < 307 and self.request.method != "GET":
            why = f"would turn the {self.request.method} into a GET"
        if why is not None:
            refusal = f"refused a redirect to {url}, which {why}; check the URL"
            self._end(HttpError(response.status, refusal))
        elif self._redirects >= _REDIRECTS:
            self._end(HttpError(response.status, f"gave up after {_REDIRECTS} redirects"))
        else:
            self._redirects += 1
            self.request.url = url
            self._start()
