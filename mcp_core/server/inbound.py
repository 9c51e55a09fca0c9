"""The requests of one session that are still owed a response, and the sending of those responses."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator
from typing import TYPE_CHECKING, Any

from ..actions import Send
from ..errors import INTERNAL_ERROR, Misuse, ProtocolError
from ..machine.budget import overhead, overloaded
from ..machine.shares import Shares, with_reserve
from ..protocol.meta import LISTS_CHANGED, SERVER_INFO
from ..wire.codec import Object, encode, encode_result, encode_within, too_large
from ..wire.envelope import Id, as_id, notification, response
from .call import ServerCall

if TYPE_CHECKING:
    from .session import ServerSession

_PER_CALL = 1024
"""Roughly what the core spends on an open call, beyond its request."""
_PER_HANDLER = 7 * 1024
"""Roughly what a driver spends on running it."""
_FEW_HANDLERS = 2 * 1024 * 1024
"""While a server's open requests come to no more than this, their handlers are part of its idle size."""
_UNWEIGHED = 256
"""The first 256th of the budget is counted by text alone. Decoded, that is under a fifth of the budget."""


class Inbound:
    """A session's open requests, by id.

    Real clients reuse ids, so one id may stand for several calls, and a response finds its way by the call's
    route.

    Open requests count against the limits of the connection, and against the server's budget. While the whole
    server holds little, one comparison shows that a call is within all of them. Beyond that each call is
    weighed for its memory, and charged to its principal.
    """

    __slots__ = (
        "_announcer",
        "_budget",
        "_by_id",
        "_bytes",
        "_charged",
        "_hub",
        "_limits",
        "_little",
        "_places",
        "_session",
        "count",
    )

    def __init__(self, session: ServerSession) -> None:
        self._session = session
        self._hub = hub = session.hub
        self._limits = limits = hub.limits
        self._announcer = hub.announcer
        self._by_id: dict[Id | None, dict[ServerCall, None]] = {}
        self.count = 0
        self._bytes = 0
        self._budget = hub.budgets.requests
        self._places = Shares(limits.running_calls + limits.waiting_calls)
        self._little = min(
            self._budget.limit // _UNWEIGHED, self._places.uncounted * _PER_CALL, limits.connection_bytes
        )
        self._charged: dict[ServerCall, int] = {}
        """What each call that was charged to its principal counts for, beyond its `size`."""

    def __iter__(self) -> Iterator[ServerCall]:
        return iter([call for calls in self._by_id.values() for call in calls])

    def hold(self, call: ServerCall) -> None:
        """Keep a request that is not answered at once. Raises `ProtocolError` when there is no room."""
        if call.pending:
            return
        if (used := self._budget.used + call.size + _PER_CALL) <= self._little:
            self._budget.used = used
            self._bytes += call.size
        else:
            self._charge(call)
        call.pending = True
        call.changes_seen = self._announcer.version
        self.count += 1
        self._by_id.setdefault(call.id, {})[call] = None

    def take(self, size: int, who: Hashable = None) -> None:
        """Count bytes that belong to no one call, such as a batch's. Raises `ProtocolError` without room."""
        self._take(size, 0, who, self._limits.connection_bytes)

    def give_back(self, size: int, who: Hashable = None) -> None:
        self._bytes -= size
        self._budget.give_back(size, who)

    def grow(self, call: ServerCall, size: int, extra: int) -> None:
        """Count more text for an open call, and `extra` for its memory. Raises `ProtocolError` likewise."""
        self._take(size, extra, call.principal, self._limits.connection_bytes)
        if call not in self._charged:
            self._budget.note(call.size + _PER_CALL, call.principal)
            self._places.note(1, call.principal)
        self._charged[call] = self._charged.get(call, _PER_CALL) + extra
        call.size += size

    def reply(self, call: ServerCall, outcome: Object | ProtocolError) -> None:
        """End the call with its response. If that cannot be sent, raise `Misuse` and change nothing."""
        message = self._response(call, outcome)
        if call.encoded is None:
            data = encode(message)
        else:
            encoded, call.encoded = call.encoded, None
            data = encode_result(message, *encoded) if "result" in message else encode(message)
        if len(data) > self._limits.message_bytes:
            raise too_large(data, self._limits)
        call.finish(outcome)
        if call.passage is None:
            self._deliver(call, message, data)
        elif (passed := self._pass_back(call, outcome)) is None:
            return
        elif passed is outcome and type(outcome) is dict and (self._hub.views is None or call.entry is None):
            self._deliver(call, message, data)
        else:  # Where there is a rule, the hint of what has changed may be known only now.
            self._send_passed(call, passed)

    def pass_response(self, call: ServerCall, outcome: Object | ProtocolError) -> None:
        """Let a response that an interceptor has held go on."""
        assert call.passage is not None
        if (passed := call.passage.back(call, outcome)) is not None:
            self._send_passed(call, passed)

    def answer(self, call: ServerCall, outcome: Object | ProtocolError) -> None:
        """Like `reply`, but the call ends whatever happens: with an error, if need be."""
        try:
            self.reply(call, outcome)
        except Misuse as error:
            refusal = unsendable(error)
            call.finish(refusal)
            self._send_short(call, refusal)

    def reply_early(self, call: ServerCall, outcome: Object) -> None:
        """Send the response of a call whose work goes on as a task."""
        self._send_short(call, outcome)

    def notify(
        self, call: ServerCall, method: str, params: Object, key: Hashable = None, droppable: bool = False
    ) -> None:
        """Send on the call's stream while it has one, and after that on the session's."""
        message = notification(method, params)
        link, route = (call.link, call.route) if call.pending else (self._session.link, None)
        link.send(Send(message, encode(message), route, False, key, droppable))

    def with_id(self, id: Any) -> Collection[ServerCall]:
        return self._by_id.get(as_id(id), ())

    def cancel(self, id: Any, reason: str) -> None:
        """Act on `notifications/cancelled`. A cancelled request gets no response (2026-07-28,
        basic/patterns/cancellation).
        """
        calls = self.with_id(id)
        if len(calls) == 1:  # A cancellation that could mean either of two calls is ignored.
            self.abort(next(iter(calls)), reason)

    def abort(self, call: ServerCall, reason: str, error: Object | ProtocolError | None = None) -> None:
        """Stop the work. The client gets `error`, or no response at all."""
        if not call.pending:
            return
        if call.task is not None:
            call.task.cancel(reason)
        call.abort(reason, error)
        if error is None:
            if call.passage is not None:
                call.passage.give_up(call)
            call.link.release(call.route)
            self._forget(call)
        else:
            self._send_short(call, error)

    def _charge(self, call: ServerCall) -> None:
        limits, places, who = self._limits, self._places, call.principal
        if self.count >= places.limit and not (self._session.shared and places.admits(self.count, 1, who)):
            raise overloaded("waiting_calls", limits.waiting_calls)
        extra = _PER_CALL + overhead(call.params) + (_PER_HANDLER if self._budget.used > _FEW_HANDLERS else 0)
        most = with_reserve(limits.connection_bytes) if call.wants_reserve else limits.connection_bytes
        self._take(call.size, extra, who, most)
        places.note(1, who)
        self._charged[call] = extra

    def _take(self, size: int, extra: int, who: Hashable, most: int) -> None:
        # A shared session serves many connections, so the limit for one does not apply to it.
        if self._bytes + size > most and not self._session.shared:
            raise overloaded("connection_bytes", self._limits.connection_bytes)
        self._budget.take(size + extra, who)
        self._bytes += size

    def _send_short(self, call: ServerCall, outcome: Object | ProtocolError) -> None:
        """Send a short response that the core wrote, without checking its size, so that this cannot fail.

        Only an overlong id of the client's own could make it long.
        """
        if call.passage is None:
            message = self._response(call, outcome)
            self._deliver(call, message, encode(message))
        elif (passed := self._pass_back(call, outcome)) is not None:
            self._send_passed(call, passed)

    def _pass_back(self, call: ServerCall, outcome: Object | ProtocolError) -> Object | ProtocolError | None:
        """What the interceptors make of a response, or None while one holds it.

        They are passed over when the session is closing, and when this overtakes a response that they hold.
        """
        assert call.passage is not None
        if self._session.closed or call.passage.stage == "response":
            call.passage.give_up(call)
        return call.passage.back(call, outcome)

    def _send_passed(self, call: ServerCall, outcome: Object | ProtocolError) -> None:
        """Send what has come back through the interceptors, which may have made it anything."""
        assert call.passage is not None
        session = self._session
        undone = call.passage.undoes_handshake(outcome) and session.peer is not None
        if undone:
            session.peer = None
        try:
            message = self._response(call, outcome)
            data = encode_within(message, self._limits)
        except Misuse as error:
            message = self._response(call, unsendable(error))
            data = encode(message)
        self._deliver(call, message, data)
        if undone:
            session.finish(now=session.now)

    def _response(self, call: ServerCall, outcome: Object | ProtocolError) -> Object:
        if not isinstance(outcome, dict):
            return response(call.id, outcome, call.peer.revision)
        if (
            call.changes_seen != self._announcer.version
            and call.pending
            and call.entry is not None
            and (topics := self._changed_during(call))
        ):
            # Even a notice that is sent first can be overtaken, where a bridge puts it on another stream.
            own = outcome.get("_meta")
            outcome = {**outcome, "_meta": {**(own if type(own) is dict else {}), LISTS_CHANGED: topics}}
        if call.peer.revision.stateless:
            # A result of this era names the server and has a `resultType` (2026-07-28, basic).
            meta: Object = {SERVER_INFO: self._hub.info}
            own = outcome.get("_meta")
            outcome = {
                "resultType": "complete",
                **outcome,
                "_meta": own | meta if type(own) is dict else meta,
            }
        return {"jsonrpc": "2.0", "id": call.id, "result": outcome}

    def _changed_during(self, call: ServerCall) -> list[str]:
        """The lists that have changed for this caller. A change that it cannot see is none."""
        passage = call.passage
        if passage is None or passage.view is None:
            return self._announcer.changed_since(call.changes_seen)
        marks = passage.view.marks
        return [topic for topic, mark in marks.items() if mark.version and mark != passage.marks.get(topic)]

    def _deliver(self, call: ServerCall, message: Object, data: bytes) -> None:
        if call.changes_seen != self._announcer.version and call.pending:
            self._session.announce_now(call.route)
        call.link.respond(message, data, call.route)
        if call.pending:
            self._forget(call)

    def _forget(self, call: ServerCall) -> None:
        call.pending = False
        self.count -= 1
        self._bytes -= call.size
        if call in self._charged:
            self._budget.give_back(call.size + self._charged.pop(call), call.principal)
            self._places.note(-1, call.principal)
        else:
            self._budget.used -= call.size + _PER_CALL
        calls = self._by_id.pop(call.id)
        del calls[call]
        if calls:
            self._by_id[call.id] = calls
        if self._session.draining:
            self._session.close_if_idle()


def unsendable(error: Misuse) -> ProtocolError:
    return ProtocolError(INTERNAL_ERROR, f"The response cannot be sent: {error}")
