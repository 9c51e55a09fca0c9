"""One message on its way to a Streamable HTTP server, and for a request, its answer on the way back."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ...actions import Send, Violation
from ...client.call import Call
from ...errors import BadResponse, CallError, ConnectionLost, HttpError, LoginRequired, retry_delay
from ...machine.agenda import Timer
from ...machine.requests import Request
from ...text import excerpt
from ...wire.codec import member
from ...wire.envelope import IncomingResponse, parse
from ...wire.sse import Event
from ..headers import JSON, SESSION_ID, SSE, media_type
from . import refusals
from .fetch import Ending, HttpResponse, Transfer
from .request_headers import is_header_value

if TYPE_CHECKING:
    from .client import HttpClient

INITIALIZED = "notifications/initialized"
_CANCELLED = "notifications/cancelled"

RESENT = (
    None,
    INITIALIZED,
    _CANCELLED,
    "notifications/roots/list_changed",
    "logging/setLevel",
    "tasks/cancel",
)
"""Messages that are sent again after a failure; None stands for an answer to the server's request.

No caller would notice their loss, and they do no harm if they arrive twice.
"""

_LINGER = 1
"""How long a stream may stay open after its response before we close it ourselves."""


class Post:
    """One POST, with its retries and the GETs that resume its response stream."""

    def __init__(self, client: HttpClient, send: Send) -> None:
        self.request: Request[Call] | None = send.route
        self.method: str | None = member(send.message, "method")
        self.send = send
        self._client = client
        self._agenda, self._limits = client.agenda, client.session.limits
        self._session = client.session
        self._generation = client.generation
        self._opening = not client.agreed
        self._stateless = False
        self._in_session = False
        self._transfer: Transfer | None = None
        self._last_id: str | None = None
        self._retry = 0.0
        self._attempts = 0
        self._again: Timer | None = None
        self._watch: Timer | None = None

    def start(self) -> None:
        client = self._client
        http = client.request_for(self.send)
        self._stateless = "Mcp-Method" in http.headers
        self._in_session = SESSION_ID in http.headers or client.legacy is not None
        asks = self.request is not None and not (self._opening and client.refused_login)
        self._transfer = client.transfer(http, self._ended, self._event, self._head, may_ask=asks)
        self._watch_for(self._limits.peer_timeout)

    def stop(self) -> None:
        for timer in filter(None, (self._again, self._watch)):
            timer.stop()
        if self._transfer is not None:
            self._transfer.cancel()
        # Each of these calls back, and such a cycle would keep both bodies until the garbage is collected.
        self._again = self._watch = self._transfer = None
        self._client.done(self)

    def put_back(self) -> None:
        """Return an unsent message to the session, after the session has handled its own disconnection."""
        self._later(0)

    @property
    def in_flight(self) -> bool:
        return self._transfer is not None and not self._pausing

    @property
    def held_until(self) -> float:
        return float("-inf") if self._transfer is None else self._transfer.held_until

    @property
    def _waiting(self) -> Request[Call] | None:
        """The request, while it has no answer."""
        return self.request if self.request is not None and self.request in self._session.requests else None

    @property
    def _pausing(self) -> bool:
        return self._again is not None and self._again.running

    @property
    def _outdated(self) -> bool:
        return self._generation != self._client.generation

    @property
    def _now(self) -> float:
        return self._agenda.now

    def _later(self, delay: float) -> None:
        self._again = self._again or Timer(self._agenda, self._when_due)
        self._again.start(delay)

    def _watch_for(self, seconds: float) -> None:
        self._watch = self._watch or Timer(self._agenda, self._check_wanted)
        self._watch.start(seconds)

    def _head(self, response: HttpResponse) -> None:
        client, session_id = self._client, response.headers.get(SESSION_ID) or None
        if self._transfer is not None:
            client.check_label(self._transfer)
        if self.method == "initialize":
            if session_id is None or is_header_value(session_id):
                client.session_id = session_id
            else:
                self._fail(BadResponse("the server's session id cannot be sent back in a header"))
            return
        if (
            session_id
            and client.session_id is None
            and self._may_name_session
            and is_header_value(session_id)
        ):
            client.tolerate(
                "late-session-id",
                "Mcp-Session-Id came after the response to initialize",
                excerpt(self.method),
            )
            client.session_id = session_id
        if self.request is None and media_type(response.headers) == SSE:
            self.stop()

    @property
    def _may_name_session(self) -> bool:
        in_handshake_era = not (self._opening or self._session.revision.stateless)
        return in_handshake_era and not self._outdated and self._client.legacy is None

    def _as_our_response(self, message: Any) -> Any:
        """A response on our own exchange is ours, unless its id is that of another request that we made."""
        request = self._waiting
        if request is None or member(message, "id") in (None, request.id):
            return message
        reply = parse(message)
        if not isinstance(reply, IncomingResponse) or self._session.requests.issued(reply.id):
            return message
        self._client.tolerate("unknown-id", "a response has an id that no request had", excerpt(reply.id))
        return {**message, "id": request.id}

    def _event(self, event: Event) -> None:
        self._attempts = 0
        if event.name == "endpoint" and self._opening:  # Some legacy servers open a stream for any method.
            self._refused(HttpResponse(405, {}, b"this is a legacy SSE endpoint"))
        elif event.name == "message":
            message = self._as_our_response(self._client.read(event.data))
            if self._outdated and None not in (member(message, "method"), member(message, "id")):
                # The answer would go to the new session, where its id may be another question's.
                self._fail(ConnectionLost("the server asked a question in a session that has ended"))
                return
            self._session.receive(message, now=self._now, via=self.request)
            if self._waiting is None and self in self._client.posts and not self._pausing:
                self._later(_LINGER)
                self._client.unblock(self)

    def _ended(self, ending: Ending) -> None:
        events = self._transfer.events if self._transfer else None
        if events is not None:
            if events.last_id not in (None, self._last_id) or events.retry is not None:
                self._attempts = 0
            self._last_id = events.last_id or self._last_id
            self._retry = self._retry if events.retry is None else events.retry
        if self.request is not None and self._waiting is None:
            self.stop()
        elif (
            ending is None
            and self.method == "server/discover"
            and self._transfer
            and not self._transfer.broken
        ):
            self._fail(HttpError(200, "the answer to server/discover has no response in it"))
        elif isinstance(ending, LoginRequired) and self._opening:
            self._fail(self._client.refused_login or ending)
        elif not isinstance(ending, HttpResponse):
            self._recover(ending or ConnectionLost("the response's stream ended before the result"))
        elif refusals.is_transient(ending) and (self._resumable or self.method in RESENT):
            self._recover(ending.as_error())
        elif self._resumable:
            if self._in_session and refusals.means_session_lost(ending):
                self._client.lose_session(self._generation, None, ending.as_error())
            self._give_up(ending.as_error())
        elif 200 <= ending.status < 300:
            self._answered(ending)
        else:
            self._refused(ending)

    @property
    def _resumable(self) -> bool:
        return self._last_id is not None and not self._stateless

    def _answered(self, response: HttpResponse) -> None:
        if self.request is None or self._client.legacy is not None:
            self.stop()
        elif response.status == 202 and self._client.may_hear:
            # A request must not get 202 (2025-11-25, basic/transports, Sending Messages), but its response
            # may still come on the GET stream.
            self.stop()
        elif not response.body:
            self._fail(HttpError(response.status, f"the answer to {excerpt(self.method, 80)} has no body"))
        else:
            self._take_body(response)

    def _take_body(self, response: HttpResponse) -> None:
        client, session, kind = self._client, self._session, media_type(response.headers)
        body = client.read(response.body)
        messages = [self._as_our_response(body) if member(body, "error") else body]
        if type(body) is list and not session.revision.batches and len(body) <= self._limits.running_calls:
            client.tolerate("malformed-message", "a response is an array, in a revision that has no batches")
            messages = body
        if kind == JSON or any(isinstance(parse(message), IncomingResponse) for message in messages):
            if kind != JSON:
                client.tolerate("content-type", f"a response is not marked as {JSON}", excerpt(kind, 60))
            for message in messages:
                session.receive(message, now=self._now, via=self.request)
        if self._waiting is None:
            self.stop()
            return
        response.body = client.hide_cookies(response.body)
        if kind == JSON:
            quoted = excerpt(response.body)
            self._fail(BadResponse(f"the server's answer is not the response to the request: {quoted}"))
        else:
            got = f"{excerpt(kind or 'no content type', 60)}: {response.as_error().body}"
            self._fail(HttpError(response.status, f"expected JSON or events, and got {got}"))

    def _refused(self, response: HttpResponse) -> None:
        request = self.request
        error = refusals.error_in(response, request.id if request else None, self._limits)
        if self._opening:
            if response.status in (401, 403) and self.held_until > float("-inf"):
                self._client.refused_login = error
            if self.method == "initialize" and refusals.may_be_legacy_sse(response, error):
                self.stop()
                self._client.try_legacy(self.send, error)
                return
        elif (request is not None or self._may_mean_session_lost(response)) and (
            refusals.server_changed(response, error, stateless=self._stateless, in_session=self._in_session)
        ):
            unseen = request if refusals.nothing_ran(error) else None
            self._client.lose_session(self._generation, unseen, response.as_error())
        self._fail(error)

    def _may_mean_session_lost(self, response: HttpResponse) -> bool:
        """Whether the refusal of a notification may mean that the session is gone.

        Servers without sessions often refuse notifications for no such reason. Some with sessions refuse
        `initialized`, and would do so in a new session too. If the session is gone, the next request finds
        out.
        """
        return self._in_session and response.status != 405 and self.method != INITIALIZED

    def _recover(self, error: CallError) -> None:
        """Resume the stream with `Last-Event-ID`, or resend a message that may safely arrive twice.

        The wait is at least the server's `retry` (2025-11-25, basic/transports, Resumability; SEP-1699), and
        its `Retry-After`.
        """
        session, limits = self._session, self._limits
        possible = (self._resumable or self.method in RESENT) and not self._outdated and not session.closed
        if not possible or self._attempts >= limits.resumptions:
            self._give_up(error)
            return
        delay = retry_delay(error, max(self._retry, session.entropy.backoff(self._attempts, limits)))
        self._later(delay)
        self._watch_for(delay + limits.peer_timeout)
        self._attempts += 1

    def _give_up(self, error: CallError) -> None:
        if self._resumable:
            error = ConnectionLost(f"the call's stream broke, and could not be resumed: {error}")
        request, session = self._waiting, self._session
        may_be_running = self._resumable or (self._transfer is not None and self._transfer.may_have_arrived)
        if self.method == INITIALIZED:  # Strict servers refuse everything until they have it.
            self._client.lose_session(self._generation, None, error)
        elif request and request.call and "task" not in request.params and may_be_running:
            # In the handshake era a broken stream does not cancel the request, so it must be cancelled
            # explicitly (2025-11-25, basic/transports, Sending Messages).
            session.request_abandoned(request, error, now=self._now)
        self._fail(error)

    def _fail(self, error: CallError) -> None:
        self.stop()
        if request := self._waiting:
            self._session.request_failed(request, error, now=self._now)
        elif self.request is None and not (
            self._session.closed or self._outdated or self.method == _CANCELLED
        ):
            what = self.method or "an answer"
            self._agenda.emit(Violation("undelivered", f"{what} did not reach the server: {error}"))

    def _when_due(self) -> None:
        request = self._waiting
        if self.request is not None and request is None:
            self.stop()
        elif self._transfer is None:
            self.stop()
            if request is not None:
                self._session.request_refused(request, ConnectionLost("the session ended"), now=self._now)
        elif self._outdated:
            self._give_up(ConnectionLost("the session ended"))
        elif self._resumable:
            client = self._client
            self._transfer = client.transfer(client.stream_request(self._last_id), self._ended, self._event)
        else:
            self.start()

    def _check_wanted(self) -> None:
        """Time out a POST that no deadline of the session covers: a notification, or an answered request."""
        seconds = self._limits.peer_timeout
        if self._waiting is None:
            self._fail(ConnectionLost(f"no response within the limit peer_timeout, {seconds:g} s"))
        else:
            self._watch_for(seconds)
