"""A logical stream of the handshake era. It outlives its exchanges: a client can drop one and resume."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ...actions import Send
from ...errors import INVALID_REQUEST, PARSE_ERROR, UNSUPPORTED_VERSION
from ...server.storage import is_outage
from ...wire.codec import member
from ...wire.sse import HEARTBEAT, write_event, write_marker
from .exchange import Exchange

if TYPE_CHECKING:
    from .sessions import HttpSession

OWN = 0
"""The number of the session's own stream, which a GET opens and which belongs to no call."""

_RETRY = 1.0
_EVENT_ID = re.compile(r"([0-9]{1,18})-([0-9]{1,18})")
_REFUSALS = (PARSE_ERROR, INVALID_REQUEST, UNSUPPORTED_VERSION)


def last_event(exchange: Exchange) -> tuple[int, int] | None:
    """The numbers of the stream and the event after which a GET asks to resume."""
    found = _EVENT_ID.fullmatch(exchange.headers.get("last-event-id", ""))
    return (int(found[1]), int(found[2])) if found else None


class Stream:
    """Either the answer to one POST, or the session's GET stream.

    Event ids are `<stream>-<event>`, so that each is unique in the session and names its stream (2025-11-25,
    basic/transports).
    """

    __slots__ = (
        "_accepted",
        "_last",
        "_owner",
        "done",
        "events",
        "exchange",
        "number",
        "opened_at",
        "owes_response",
    )

    def __init__(
        self, owner: HttpSession, number: int, *, owes_response: bool = False, after: int = 0
    ) -> None:
        self.number = number
        self.opened_at = owner.agenda.now
        self.owes_response = owes_response
        self.exchange: Exchange | None = None
        self.events: dict[int, bytes] = {}
        self.done = False
        self._owner = owner
        self._last = after
        self._accepted = False

    @property
    def resumable(self) -> bool:
        """Whether an event with an id has been sent, from which the client could resume."""
        return self._last > 0

    def attach(self, exchange: Exchange) -> None:
        """A new exchange takes over, even from one that still looks open."""
        if self.exchange is not None:
            self.detach()
        self._owner.touch()
        self.exchange = exchange
        exchange.on_lost, exchange.on_unread = self._lost, self._owner.count_unread

    def detach(self) -> None:
        exchange = self.exchange
        self._lost()
        if exchange is not None and not exchange.finished:
            exchange.finish()

    def mark_accepted(self) -> None:
        """The session has taken the message, so no later error is a 400, which would say nothing ran."""
        self._accepted = True
        if self.exchange is not None:
            self.exchange.delay_status(self.open)

    def open(self, retry: float = _RETRY) -> None:
        """Answer with an event stream, unless that has been done."""
        if self.exchange is not None and self.exchange.status is None:
            self.exchange.start_stream(
                write_marker(self._next_id(), retry) if self._owner.primed else HEARTBEAT
            )

    def resume(self, exchange: Exchange, after: int, ahead: Sequence[bytes] = ()) -> None:
        self.attach(exchange)
        self._owner.replay.forget(self, after)
        first, *rest = [*ahead, *self.events.values()] or [HEARTBEAT]
        exchange.start_stream(first)
        for data in rest:
            exchange.write(data)
        if self.done:
            self.detach()

    def can_carry(self, send: Send) -> bool:
        exchange = self.exchange
        if exchange is None:
            return self.resumable and not self.done
        is_request = "id" in send.message
        return exchange.streaming or exchange.accept.wants_sse or (exchange.accept.sse and is_request)

    def write(self, send: Send) -> None:
        self.open()
        exchange = self.exchange
        if exchange is not None and exchange.outbox.congested and (send.key is not None or send.droppable):
            exchange.write(write_event(send.data), send)  # It may be replaced or dropped, so it gets no id.
            return
        data = write_event(send.data, self._next_id())
        self._owner.replay.keep(self, self._last, data)
        if exchange is not None and exchange.outbox.congested and self._owner.congested and not send.final:
            exchange.overflow()
        elif exchange is not None:
            # The event has an id, so it is queued with no key, and cannot be replaced or dropped.
            exchange.write(data, Send(send.message, send.data, final=send.final))

    def end(self, response: Send | None) -> None:
        exchange = self.exchange
        if exchange is not None and exchange.status is None:
            code = member(response.message, "error", "code") if response else None
            if response and code == INVALID_REQUEST and exchange.can_challenge:
                exchange.challenge(response.message["id"])
            elif response and code in _REFUSALS and not self._accepted:
                exchange.respond(400, response.data)
            elif response and code is not None and is_outage(response.message):
                exchange.respond(503, response.data)
            elif response is not None and exchange.accept.json:
                exchange.respond(200, response.data)
            elif response is None and self.owes_response and exchange.accept.sse:
                exchange.start_stream()  # A cancelled request gets a stream that ends with nothing in it.
            elif response is None:
                exchange.respond(202)
        if response is not None and (self.resumable or (exchange is not None and not exchange.finished)):
            self.write(response)
        self.done = True
        self.detach()
        self.event_expired()

    def interrupt(self, retry: float) -> None:
        """Close the connection but keep the stream, and tell the client when to resume it (SEP-1699)."""
        exchange = self.exchange
        if exchange is not None and self._owner.primed and exchange.accept.wants_sse:
            if exchange.streaming:
                exchange.write(write_marker(self._next_id(), retry))
            self.open(retry)
            self.detach()

    def event_expired(self) -> None:
        if self.done and not self.events:
            self._owner.streams.pop(self.number, None)

    def _next_id(self) -> str:
        self._last += 1
        self._owner.streams[self.number] = self
        return f"{self.number}-{self._last}"

    def _lost(self) -> None:
        # In this era a dropped connection does not cancel the call (2025-11-25, basic/transports).
        self._owner.touch()
        if self.exchange is not None:
            self.exchange.on_lost = None
            self.exchange = None
