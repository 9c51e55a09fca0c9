"""One `events/poll` or `events/stream` on a server: a cursor that moves through a history."""

import functools
from collections.abc import Callable
from typing import Any

from attrs import define, field

from mcp_core import Entry, ExtensionAction, Principal, ProtocolError, ServerCall, Timer

from .declaration import (
    ACTIVE,
    DEFAULT_HEARTBEAT,
    EVENT,
    EVENTS,
    HEARTBEAT,
    INVALID_PARAMS,
    STREAM,
    SUBSCRIPTION_ID,
    TERMINATED,
    Object,
    revoked,
)
from .history import History

_POLLED = 100
_HEARTBEAT_MS = 1000, 60_000


@define(eq=False)
class Match(ExtensionAction):
    """Ask an event type's `target` which payloads a subscription gets. Call `answer(verdicts, now=now)`.

    A verdict is None where the target failed, and the client then hears of a gap. A `ProtocolError` in the
    place of the list refuses or ends the subscription.
    """

    target: Any
    arguments: Object
    principal: Principal | None
    payloads: list[Object] = field(repr=False)
    answer: Callable[..., None] = field(repr=False)


class Reader:
    """It takes one batch at a time, so events keep their order. Raises `ProtocolError` for bad params."""

    def __init__(self, call: ServerCall, entry: Entry, history: History, poll_interval: float) -> None:
        params, cursor = call.params, call.params.get("cursor")
        if not isinstance(cursor, str | None):
            raise ProtocolError(INVALID_PARAMS, "cursor must be a string or null")
        max_age, wish = _count(params, "maxAgeMs", 0), _count(params, "heartbeatMs", 1)
        self.entry = entry
        self._call, self._hub, self._history = call, call.hub, history
        self._cursor: str | None = cursor
        self._oldest = 0 if max_age is None else call.hub.wall_clock() - max_age / 1000
        self._most = _count(params, "maxEvents", 1) or _POLLED
        self._poll_ms = round(poll_interval * 1000)
        self._heartbeat_ms = min(max(wish or DEFAULT_HEARTBEAT * 1000, _HEARTBEAT_MS[0]), _HEARTBEAT_MS[1])
        self._busy = True
        """It waits for the store, or for the verdicts on a batch."""
        self._active = False
        """The stream has been confirmed to the client."""
        self._heartbeat = Timer(call.hub.agenda, self._beat)
        self._later = Timer(call.hub.agenda, self.advance)

    def start(self) -> None:
        self._history.refresh(self._refreshed)

    def stop(self) -> None:
        self._heartbeat.stop()
        self._later.stop()

    def end(self, error: ProtocolError) -> None:
        if self._active:
            self._notify(TERMINATED, {"error": error.to_wire()})
        self._respond({"_meta": {SUBSCRIPTION_ID: self._call.id}} if self._active else error)

    def advance(self) -> None:
        history = self._history
        while not self._busy and self._may_send():
            number, skipped = history.locate(self._cursor, self._oldest)
            events, opening = history.read(number), not self._active
            if not (events or skipped or opening):
                return
            cursors = [history.cursor(number + step) for step in range(len(events) + 1)]
            # The target also sees a new subscription that has no events yet, so that it can refuse it.
            new = opening and (self._cursor is None or self._call.method == STREAM)
            if self.entry.target is not None and (events or new):
                self._busy = True
                answer = functools.partial(self._judged, events, cursors, skipped)
                call, payloads = self._call, [event["data"] for event in events]
                arguments = call.params.get("arguments") or {}
                self._hub.agenda.emit(Match(self.entry.target, arguments, call.principal, payloads, answer))
            else:
                self._deliver(events, cursors, skipped, [True] * len(events))

    def _may_send(self) -> bool:
        """Access is checked again at each delivery. Events wait in the history for a client that lags."""
        call, hub = self._call, self._hub
        if call.ended:
            return False
        view = hub.view(call.principal, now=hub.agenda.now)
        if not view.current or call.link.congested:
            if not self._later.running:
                self._later.start(hub.limits.quiet_period)
            return False
        entry = view.get(EVENTS, self.entry.key)
        if entry is None or (call.principal and not call.principal.scopes.issuperset(entry.scopes)):
            self.end(revoked())
        return not call.ended

    def _refreshed(self, error: ProtocolError | None) -> None:
        self._busy = False
        if error is None:
            self.advance()
        else:
            self._respond(error)

    def _judged(
        self,
        events: list[Object],
        cursors: list[str],
        skipped: bool,
        verdicts: list[bool | None] | ProtocolError,
        *,
        now: float,
    ) -> None:
        self._hub.agenda.now, self._busy = now, False
        if isinstance(verdicts, ProtocolError):
            self.end(verdicts)
        elif self._may_send():
            self._deliver(events, cursors, skipped, verdicts)
            self.advance()

    def _deliver(
        self, events: list[Object], cursors: list[str], skipped: bool, verdicts: list[bool | None]
    ) -> None:
        """`cursors` has the place before the events, and the one after each."""
        self._oldest = 0
        if self._call.method != STREAM:
            self._answer_poll(events, cursors, skipped, verdicts)
            return
        if skipped or not self._active:
            self._confirm(cursors[0], skipped)
        for event, cursor, verdict in zip(events, cursors[1:], verdicts, strict=True):
            if verdict:
                self._notify(EVENT, {**event, "cursor": cursor})
            elif verdict is None:
                self._confirm(cursor, True)
        self._cursor = cursors[-1]

    def _answer_poll(
        self, events: list[Object], cursors: list[str], skipped: bool, verdicts: list[bool | None]
    ) -> None:
        chosen: list[Object] = []
        read = 0
        for event, verdict in zip(events, verdicts, strict=True):
            # A gap comes ahead of a result's events, so one that follows an event waits for the next poll.
            if len(chosen) == self._most or (verdict is None and chosen):
                break
            read, skipped = read + 1, skipped or verdict is None
            if verdict:
                chosen.append(event)
        more = cursors[read] != self._history.cursor(self._history.end)
        result = {"events": chosen, "cursor": cursors[read], "truncated": skipped, "hasMore": more}
        self._respond({**result, "nextPollMs": self._poll_ms})

    def _confirm(self, cursor: str, skipped: bool) -> None:
        self._active = True
        self._notify(ACTIVE, {"cursor": cursor, "truncated": skipped, "heartbeatMs": self._heartbeat_ms})

    def _beat(self) -> None:
        self._heartbeat.start(self._heartbeat_ms / 1000)
        self._history.refresh()
        if not self._call.link.congested:
            self._notify(HEARTBEAT, {"cursor": self._cursor})
        self.advance()

    def _notify(self, method: str, params: Object) -> None:
        call = self._call
        if not call.ended:
            self._heartbeat.start(self._heartbeat_ms / 1000)
            params["_meta"] = {SUBSCRIPTION_ID: call.id}
            call.session.notify(call, method, params, now=self._hub.agenda.now)

    def _respond(self, outcome: Object | ProtocolError) -> None:
        if not self._call.ended:
            self._call.session.respond(self._call, outcome, now=self._hub.agenda.now)


def _count(params: Object, key: str, least: int) -> int | None:
    value = params.get(key)
    if value is not None and (type(value) not in (int, float) or not least <= value < 2**63):
        raise ProtocolError(INVALID_PARAMS, f"{key} must be a number, and at least {least}")
    return None if value is None else int(value)
