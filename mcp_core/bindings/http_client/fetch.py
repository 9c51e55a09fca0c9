"""One HTTP request from the client's side: the exchange that a driver performs, and what is made of it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Literal, TypeAlias

from attrs import define, field

from ...actions import Open
from ...errors import BadResponse, CallError, ConnectionLost, HttpError, Misuse
from ...limits import Limits
from ...machine.agenda import Agenda
from ...wire.frames import EDGE
from ...wire.sse import Event, EventReader
from ..channel import Channel
from ..headers import SSE, Headers, gather, media_type
from ..urls import Url

_REDIRECTS = 5
_ERROR_BYTES = 64 * 1024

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

    def as_error(self) -> HttpError:
        return HttpError(self.status, self.body[:EDGE].decode("utf-8", "replace").strip())


Ending: TypeAlias = HttpResponse | CallError | None
"""A whole response, a failure, or None for an event stream that has ended in whatever way."""


class Fetch(Channel):
    """A channel whose `address` is an `HttpRequest`, for a driver that has an HTTP library of its own.

    Send the request, following no redirects. Pass the answer to `receive_head`, `receive_data` and
    `receive_eof`, or call `connection_lost`. A `Wake` that finds it `aborted` means: close the response.
    """

    address: HttpRequest

    def __init__(self, transfer: Transfer, request: HttpRequest) -> None:
        super().__init__(transfer.agenda, 1, request)
        self.on_abort: Callable[[], None] | None = None
        self.may_have_arrived = True
        """A driver may clear it when it knows that no byte of the request was written."""
        self._transfer = transfer

    def receive_head(self, status: int, headers: Iterable[tuple[str, str]], *, now: float) -> None:
        self.agenda.now = now
        if not self.finished:
            self._transfer.take_head(HttpResponse(status, gather(headers)[0]))

    def receive_data(self, data: bytes, *, now: float) -> None:
        self.agenda.now = now
        if not self.finished:
            self._transfer.take_data(data)

    def receive_eof(self, *, now: float) -> None:
        self._end(None, now)

    def connection_lost(self, reason: str, *, now: float) -> None:
        self._end(ConnectionLost(reason), now)

    def abort(self) -> None:
        if self.on_abort is None:
            super().abort()
        elif not self.finished:
            self.finished = self.aborted = True
            self.on_abort()

    def _end(self, error: CallError | None, now: float) -> None:
        self.agenda.now = now
        if not self.finished:
            self.finished = True
            self._transfer.take_end(error)


class Transport:
    """Hands each fetch to the driver. `Pool` performs them on sockets instead."""

    def __init__(self, agenda: Agenda) -> None:
        self.agenda = agenda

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
        self._transport = transport
        self._limits = limits
        self._on_end, self._on_event, self._on_head = on_end, on_event, on_head
        self._redirects = 0
        self._response: HttpResponse | None = None
        self._body = bytearray()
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

    def take_head(self, response: HttpResponse) -> None:
        self._response = response
        if response.status == 200 and self._on_event is not None and media_type(response.headers) == SSE:
            self.events = EventReader(self._limits.message_bytes)
        if self._on_head is not None and 200 <= response.status < 300:
            self._on_head(response)

    def take_data(self, data: bytes) -> None:
        if self.events is not None and self._on_event is not None:
            for event in self.events.feed(data):
                if not self._fetch.finished:
                    self._on_event(event)
            return
        self._body += data
        succeeded = self._response is not None and self._response.status < 300
        if len(self._body) > (self._limits.message_bytes if succeeded else _ERROR_BYTES):
            self.cancel()
            limit = self._limits.message_bytes
            too_large = BadResponse(f"the response is larger than the limit message_bytes, which is {limit}")
            self.take_end(too_large if succeeded else None)

    def take_end(self, error: CallError | None) -> None:
        response, body = self._response, bytes(self._body)
        self._body.clear()
        if self.events is not None:
            self._on_end(None)
        elif response is None or (error is not None and response.status < 300):
            self._on_end(error or ConnectionLost("the connection closed before the response"))
        elif "location" in response.headers and response.status in (301, 302, 303, 307, 308):
            self._redirect(response)
        else:
            response.body = body
            self._on_end(response)

    def _start(self) -> None:
        self._response = None
        self._fetch = Fetch(self, self.request)
        self._transport.start(self._fetch)

    def _redirect(self, response: HttpResponse) -> None:
        """Follow a redirect within the origin only, since the headers and the body may hold secrets."""
        source = self.request.url
        try:
            url = source.join(response.headers["location"])
        except Misuse as error:
            self._on_end(HttpError(response.status, f"the redirect cannot be followed: {error}"))
            return
        why = None
        if url.origin != source.origin:
            why = "would drop TLS" if source.secure and not url.secure else "leaves the origin"
        elif response.status < 307 and self.request.method != "GET":
            why = f"would turn the {self.request.method} into a GET"
        if why is not None:
            refusal = f"refused a redirect to {url}, which {why}; check the URL"
            self._on_end(HttpError(response.status, refusal))
        elif self._redirects >= _REDIRECTS:
            self._on_end(HttpError(response.status, f"gave up after {_REDIRECTS} redirects"))
        else:
            self._redirects += 1
            self.request.url = url
            self._start()
