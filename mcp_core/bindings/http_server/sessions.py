"""Streamable HTTP in the handshake era: a session, and the choice of a stream for each of its messages."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

from ...actions import Send, Violation
from ...errors import Unsupported
from ...machine.agenda import Timer
from ...machine.link import Link
from ...machine.unread import NOTABLE
from ...principal import Principal
from ...protocol.lists import KINDS, NOTICES
from ...server.session import ServerSession
from ...wire.envelope import IncomingRequest
from ...wire.sse import write_event
from ..headers import SESSION_ID
from .exchange import Exchange
from .missed import Missed, is_list_notice
from .refusals import Refusal
from .streams import OWN, Stream, last_event

if TYPE_CHECKING:
    from .server import HttpServer

_NOTICE_FOR_LIST = {kind.method: NOTICES[kind.topic] for kind in KINDS.values()}


class HttpSession(Link):
    """The link of one session with an `Mcp-Session-Id`.

    Each message goes on exactly one stream (2025-11-25, basic/transports): its call's if it can, and
    otherwise the GET stream. With neither, it waits for the client's next request.
    """

    __slots__ = (
        "_active_at",
        "_count",
        "_expiry",
        "_limits",
        "_missed",
        "_own",
        "_question_timer",
        "_server",
        "_unconfirmed",
        "_unread",
        "principal",
        "replay",
        "session",
        "streams",
    )

    exchanges = True

    def __init__(self, server: HttpServer, principal: Principal | None) -> None:
        server.take_place(principal)
        super().__init__(server.agenda)
        self.principal = principal
        self.replay = server.replay
        self.streams: dict[int, Stream] = {}
        """The streams that can be resumed, by number."""
        self.session = ServerSession(server.hub, self)
        self._server = server
        self._limits = server.hub.limits
        self._own: Stream | None = None
        """The stream of the GET request, for what belongs to no call."""
        self._count = 0
        self._question_timer: Timer | None = None
        self._missed = Missed()
        """Messages for which no stream was open. They go ahead of the next response, or on the next GET."""
        self._unread = 0
        self._unconfirmed: dict[str, Send] = {}
        """List notices sent on the GET stream, and perhaps lost, since the client has not listed again."""
        self._active_at = server.agenda.now
        self._expiry = Timer(server.agenda, self._check_idle)
        self._expiry.start(server.hub.limits.session_idle)

    @property
    def primed(self) -> bool:
        """Whether this revision's streams start with an event that has an id and no data (SEP-1699)."""
        return self.session.peer is not None and self.session.peer.revision.primed_streams

    @property
    def has_get_stream(self) -> bool:
        return self._own is not None and self._own.exchange is not None

    @property
    def busy(self) -> bool:
        return bool(self.has_get_stream or self.session.inbound.count or self.session.tasks)

    @property
    def unread(self) -> int:
        return self._unread

    def touch(self) -> None:
        self._active_at = self.agenda.now

    def count_unread(self, change: int) -> None:
        """Count the unread output of all the session's exchanges. While there is too much, no call starts.

        The threshold is half of `connection_bytes`, which leaves room for the results of running calls.
        """
        self._unread += change
        was_congested, self.congested = (
            self.congested,
            2 * self._unread > self._limits.connection_bytes,
        )
        if was_congested and not self.congested:
            self.session.resume(now=self.agenda.now)

    # Exchanges.

    def initialize(self, exchange: Exchange, message: Any, request: IncomingRequest, size: int) -> None:
        exchange.response_headers[SESSION_ID] = self.session.id
        self.post(exchange, message, request, size)
        if self.session.peer is None:
            del exchange.response_headers[SESSION_ID]
            self.session.close(now=self.agenda.now)

    def post(self, exchange: Exchange, message: Any, request: IncomingRequest | None, size: int) -> None:
        stream = self._new_stream(owes_response=request is not None and request.id is not None)
        stream.attach(exchange)
        if self._unconfirmed and request is not None:
            self._unconfirmed.pop(_NOTICE_FOR_LIST.get(request.method, ""), None)
        if self._missed and stream.owes_response:
            self._catch_up(stream)
        self.session.receive(
            message, now=self.agenda.now, route=stream, principal=exchange.principal, size=size, via=exchange
        )
        stream.mark_accepted()

    def get(self, exchange: Exchange) -> None:
        last = last_event(exchange)
        number, after = last or (OWN, 0)
        if number != OWN:
            if number not in self.streams:
                raise Refusal(410, "That stream has ended, and its events are no longer kept")
            changes = [key for key in self._missed if isinstance(key, tuple)]
            ahead = [write_event(self._take_missed(key).data) for key in changes]
            self.streams[number].resume(exchange, after, ahead)
            return
        own = self._own = self._own or Stream(self, OWN)
        unconfirmed, self._unconfirmed = self._unconfirmed, {}
        if last is not None:
            own.resume(exchange, after)
        else:
            self.replay.forget(own)
            own.attach(exchange)
            own.open()
        for notice in unconfirmed.values():
            if not any(notice.data in data for data in own.events.values()):
                self._miss(notice)
        self._unconfirmed = unconfirmed
        self._catch_up(own)

    def delete(self, exchange: Exchange) -> None:
        self.session.close(now=self.agenda.now)
        exchange.respond(204)

    # As the session's link.

    def send(self, send: Send) -> None:
        stream: Stream | None = send.route
        if stream is not None and send.final:
            if self._missed and stream.exchange is not None:
                self._catch_up(stream)
            stream.end(send)
            return
        # A change notice must not wait on a dropped stream, which may never be resumed.
        is_change = isinstance(send.key, tuple)
        if stream is not None and stream.can_carry(send) and (stream.exchange is not None or not is_change):
            stream.write(send)
        elif stream is None or "id" in send.message or is_change:
            self._send_on_any_stream(send)  # Progress and logs are of use only on their call's stream.

    def release(self, route: Stream | None) -> None:
        if route is not None:
            route.end(None)

    def interrupt(self, route: Stream, retry: float) -> None:
        route.interrupt(retry)

    def close(self, session: object) -> None:
        self._expiry.stop()
        if self._question_timer is not None:
            self._question_timer.stop()
        if self._own is not None:
            self._own.detach()
        for stream in list(self.streams.values()):
            self.replay.forget(stream)
        for table in (self.streams, self._missed, self._unconfirmed):
            table.clear()
        self._count_missed()
        self._server.forget(self)

    def shed(self, limit: str, value: int) -> None:
        """Drop what waits for a stream, except list notices."""
        detail = f"messages for a client with no stream were dropped, at the limit {limit}, which is {value}"
        self.agenda.emit(Violation("unread-output", detail))
        self._missed.shed()

    def _send_on_any_stream(self, send: Send) -> None:
        if self._own is not None and self.has_get_stream:
            self._write(self._own, send)
            return
        # A question cannot wait for the client's next request, since the client may be waiting for this call.
        # So it takes the stream of any open call.
        if "id" in send.message:
            for call in self.session.inbound:
                if call.route.exchange is not None and call.route.can_carry(send):
                    call.route.write(send)
                    return
            self._question_timer = self._question_timer or Timer(self.agenda, self._fail_unsendable_questions)
            if not self._question_timer.running:
                self._question_timer.start(self._limits.question_stream_wait)
        if not send.droppable:
            self._miss(send)

    def _fail_unsendable_questions(self) -> None:
        """Fail the questions for a client that accepts only JSON and has still not opened a GET stream."""
        for key, send in list(self._missed.items()):
            exchange = send.route.exchange if send.route is not None else None
            if key in self._missed and "id" in send.message and exchange and not exchange.accept.sse:
                reason = Unsupported("it accepts no event stream and has opened none, so it cannot be asked")
                self.session.question_failed(
                    self._take_missed(key).message["id"], reason, now=self.agenda.now
                )

    def _miss(self, send: Send) -> None:
        self._missed.keep(send, self._limits)
        self._count_missed()

    def _count_missed(self) -> None:
        size = self._missed.memory
        self._server.hub.budgets.unread.count(self, size if size >= NOTABLE else 0, self.principal)

    def _take_missed(self, key: Hashable) -> Send:
        send = self._missed.take(key)
        self._count_missed()
        return send

    def _catch_up(self, stream: Stream) -> None:
        """Send the missed messages on this stream.

        Messages on a POST's stream should relate to its request (2025-11-25, basic/transports). We depart
        from that on purpose, since the lists of a client with no GET stream would otherwise stay stale.
        """
        for key in list(self._missed):
            if key in self._missed and stream.can_carry(self._missed[key]):
                self._write(stream, self._take_missed(key))

    def _write(self, stream: Stream, send: Send) -> None:
        if stream is self._own and is_list_notice(send):
            self._unconfirmed[send.message["method"]] = send
        stream.write(send)

    def _new_stream(self, *, owes_response: bool) -> Stream:
        self._count += 1
        return Stream(self, self._count, owes_response=owes_response)

    def _check_idle(self) -> None:
        if self.busy:
            self.touch()
        expires_at = self._active_at + self._limits.session_idle
        if self.agenda.now < expires_at:
            self._expiry.start_at(expires_at)
        else:
            self.session.close(now=self.agenda.now)
