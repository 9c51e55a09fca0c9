"""The GET streams that a client keeps open: a session's own, and the one of the legacy transport."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import attrs

from ...errors import BadResponse, CallError, ConnectionLost, Misuse, retry_delay
from ...machine.agenda import Timer
from ...wire.sse import Event
from ..urls import Url
from .fetch import Ending, HttpResponse, Transfer
from .refusals import is_transient, means_session_lost

if TYPE_CHECKING:
    from .client import HttpClient

NOT_OPENED = "the stream did not open"


class SessionStream:
    """The GET stream on which a server sends messages that belong to no request.

    It is reopened whenever it ends, unless the server says that it offers none (2025-11-25, basic/transports,
    Listening for Messages from the Server).
    """

    def __init__(self, client: HttpClient) -> None:
        self.open = False
        self.pending = False
        """Its GET is under way, whether or not the head of the response has come."""
        self._client = client
        self._agenda, self._limits = client.agenda, client.session.limits
        self._session = client.session
        self._transfer: Transfer | None = None
        self._opened_at: float | None = None
        self._last_id: str | None = None
        self._retry = 0.0
        self._failures = 0
        self._reopen = Timer(client.agenda, self._start)
        self._timeout = Timer(client.agenda, lambda: self._report(False, NOT_OPENED))
        self._start()

    def stop(self) -> None:
        self._reopen.stop()
        self._timeout.stop()
        if self._transfer is not None:
            self._transfer.cancel()

    def _start(self) -> None:
        request, self.pending = self._client.stream_request(self._last_id), True
        self._transfer = self._client.transfer(request, self._ended, self._event, self._head)
        # Many servers and proxies send no headers until the first event. Lists are not read before the stream
        # is open, so the wait for it is limited.
        self._timeout.start(self._limits.stream_wait)

    def _head(self, response: HttpResponse) -> None:
        if self._transfer is not None and self._transfer.events is not None:
            self._client.check_label(self._transfer)
            self._opened_at = self._agenda.now
            self._report(True)

    def _event(self, event: Event) -> None:
        if event.name == "message":
            self._session.receive(self._client.read(event.data), now=self._agenda.now)

    def _ended(self, ending: Ending) -> None:
        client, limits, self.pending = self._client, self._limits, False
        events = self._transfer.events if self._transfer else None
        if events is not None and self._opened_at is not None:
            self._last_id, self._retry = events.last_id or self._last_id, events.retry or self._retry
            if client.agenda.now - self._opened_at >= limits.stable_after:
                self._failures = 0
        again = True
        if isinstance(ending, HttpResponse):
            if client.session_id is not None and means_session_lost(ending) and not self._session.closed:
                if self._opened_at is not None:
                    client.lose_session(client.generation, None, ending.as_error())
                    return
                # If the stream never opened, this status may only mean that the server has no route for GET.
                self._session.session_doubted(now=client.agenda.now)
            transient = is_transient(ending)
            again = transient or self._last_id is not None
            self._last_id = self._last_id if transient else None
            ending = ending.as_error()
        if again:
            backoff = max(self._retry, self._session.entropy.backoff(self._failures, limits))
            self._reopen.start(retry_delay(ending, backoff))
            self._failures += 1
        self._report(False, str(ending or "the server ended the stream"))

    def _report(self, is_open: bool, reason: str = "") -> None:
        self._timeout.stop()
        self.open = is_open
        self._session.stream_changed(is_open, reason, now=self._agenda.now)


class LegacyStream:
    """The stream of the HTTP+SSE transport (2024-11-05, basic/transports).

    Its first event names the URL to POST to. When the stream ends, so does the connection.
    """

    def __init__(
        self, client: HttpClient, refusal: CallError, on_settled: Callable[[CallError | None], None]
    ) -> None:
        """`refusal` is what the POST got, and the error to report if there is no such stream either."""
        self.endpoint: Url | None = None
        self._client = client
        self._agenda, self._limits = client.agenda, client.session.limits
        self._session = client.session
        self._refusal = refusal
        self._on_settled = on_settled
        self._timeout = Timer(client.agenda, self._time_out)
        self._timeout.start(self._limits.probe_timeout)
        self._transfer = client.transfer(client.stream_request(None), self._ended, self._event, may_ask=True)

    def stop(self) -> None:
        self._timeout.stop()
        self._transfer.cancel()

    def _event(self, event: Event) -> None:
        if self.endpoint is not None and event.name == "message":
            self._session.receive(self._client.read(event.data), now=self._agenda.now)
        elif self.endpoint is None and event.name == "endpoint" and isinstance(event.data, bytes):
            self._timeout.stop()
            self._client.check_label(self._transfer)
            self._on_settled(self._take_endpoint(event.data.decode("utf-8", "replace")))

    def _time_out(self) -> None:
        due = self._transfer.held_until + self._limits.probe_timeout
        if due > self._agenda.now:
            self._timeout.start_at(due)
        else:
            self._on_settled(self._refusal)

    def _take_endpoint(self, reference: str) -> CallError | None:
        base, override = self._transfer.request.url, self._client.message_path
        try:
            url = base.join(reference)
            if override is not None:
                url = attrs.evolve(base.join(override), query=url.query)
        except Misuse as error:
            return BadResponse(f"the server's message endpoint is not usable: {error}")
        if url.origin != base.origin:
            return BadResponse(
                f"the server's message endpoint, {url}, is on another origin; set message_path"
            )
        self.endpoint = url
        return None

    def _ended(self, ending: Ending) -> None:
        if self.endpoint is not None:
            self._client.lose_connection(ConnectionLost(str(ending or "the server's event stream ended")))
        elif isinstance(ending, HttpResponse):
            self._on_settled(ending.as_error() if is_transient(ending) else self._refusal)
        else:
            self._on_settled(ending or self._refusal)
