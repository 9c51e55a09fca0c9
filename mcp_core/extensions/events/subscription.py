"""One subscription of a client, through any number of streams, polls and failures."""

from __future__ import annotations

import enum
import hashlib
from collections import OrderedDict
from typing import Any, TypeGuard

from attrs import define

from mcp_core import (
    BadResponse,
    Call,
    CallError,
    CallTimeout,
    ClientSession,
    ExtensionAction,
    HttpError,
    LoginRequired,
    Misuse,
    RemoteError,
    Timer,
    Unsupported,
    Violation,
)

from .declaration import (
    ACTIVE,
    DEFAULT_HEARTBEAT,
    EVENT,
    EVENTS,
    FORBIDDEN,
    HEARTBEAT,
    IDENTIFIER,
    INVALID_PARAMS,
    NOT_FOUND,
    POLL,
    STREAM,
    TERMINATED,
    UNSUPPORTED,
    Object,
    event_problem,
    modes_of,
    not_found,
)

_POLL_FLOOR, _LONGEST_WAIT = 1, 86_400
_SILENT_HEARTBEATS = 3
_HEADER_MISMATCH = -32020
_FINAL = (-32600, -32601, INVALID_PARAMS, NOT_FOUND, FORBIDDEN, UNSUPPORTED)
"""The errors that asking again will not mend."""


@define
class EventReceived(ExtensionAction):
    """Something has happened. `data` is the server's, so treat it as you would a tool's result."""

    subscription: Subscription
    name: str
    data: Object
    id: str
    timestamp: str | None
    cursor: str | None
    """Store it once the event is handled. A subscription that starts from it misses no later event."""


@define
class EventsMissed(ExtensionAction):
    """Events may have been lost here, and cannot be had again. The subscription goes on."""

    subscription: Subscription


@define
class SubscriptionEnded(ExtensionAction):
    """The server has ended the subscription, or will not take it up again."""

    subscription: Subscription
    error: CallError


class State(enum.StrEnum):
    """What a subscription waits for."""

    LOOKING_UP = "looking up"
    OPENING = "opening"
    STREAMING = "streaming"
    POLLING = "polling"
    RESTING = "resting"
    """The time until the next poll, or until the next try after a failure."""
    ENDED = "ended"


LOOKING_UP, OPENING, STREAMING, POLLING, RESTING, ENDED = State

_ANYWHERE = {"rest": RESTING, "end": ENDED}
STATES: dict[State, dict[str, State]] = {
    LOOKING_UP: {"push": OPENING, "poll": POLLING, **_ANYWHERE},
    OPENING: {"confirm": STREAMING, "poll": POLLING, **_ANYWHERE},
    STREAMING: {"confirm": STREAMING, **_ANYWHERE},
    POLLING: _ANYWHERE,
    RESTING: {"look up": LOOKING_UP, "poll": POLLING, "end": ENDED},
    ENDED: {},
}
"""For each state, the events that can happen in it and the state that each leads to."""


class Subscription:
    """A subscription to the event type `name` with these `arguments`. `mode` is `push` or `poll`.

    `cursor` is the place after all that has been received, which the application may not have read yet.
    """

    def __init__(
        self,
        session: ClientSession,
        owners: dict[Call, Subscription],
        opened: Call,
        params: Object,
        cursor: str | None,
        max_age: float | None,
        mode: str | None,
    ) -> None:
        """It enters each of its requests in `owners`, and is then handed what comes of them."""
        self.name: str = params["name"]
        self.arguments: Object = params["arguments"]
        self.cursor, self.mode, self.opened = cursor, mode, opened
        self.state = RESTING
        self._session, self._owners, self._params = session, owners, params
        self._modes = ["push", "poll"] if mode is None else [mode]
        self._offered: list[str] = []
        self._max_age = max_age
        self._call: Call | None = None
        self._failures = 0
        self._broken = True
        """There has been no contact yet, or none since a failure."""
        self._relist = False
        self._silence = self._since = 0.0
        self._seen: OrderedDict[bytes, None] = OrderedDict()
        self._timer = Timer(session.agenda, self._when_due)
        self._look_up()

    def __repr__(self) -> str:
        return f"<Subscription {self.name!r} {self.state.value}>"

    def _stop(self, error: CallError) -> None:
        if self.state is not ENDED:
            self._move("end")
            self._seen.clear()
            self._session.end_call(self.opened, error, now=self._now)

    def _take_outcome(self, outcome: Object | CallError) -> None:
        self._call = None
        if isinstance(outcome, CallError):
            self._fail(outcome)
        elif self.state is LOOKING_UP:
            self._choose(outcome[EVENTS.name])
        elif self.state is POLLING:
            self._take_poll(outcome)
        else:
            self._fail(BadResponse("the server ended the stream of events"))

    def _take_notice(self, method: str, params: Object) -> None:
        if method == TERMINATED:
            error = params["error"] if type(params.get("error")) is dict else {}
            code = error["code"] if type(error.get("code")) is int else FORBIDDEN
            self._fail(RemoteError(code, str(error.get("message")), error.get("data")), final=True)
            return
        if method == ACTIVE or self.state is OPENING:
            self._silence = _SILENT_HEARTBEATS * _seconds(params.get("heartbeatMs"), DEFAULT_HEARTBEAT)
            if self.state is OPENING:
                self._since = self._now
            self.state = STATES[self.state]["confirm"]
            self._in_contact(method == ACTIVE and params.get("truncated") is True)
        self._timer.start(self._silence)
        if method in (ACTIVE, EVENT, HEARTBEAT):
            self.cursor = _cursor(params)
        if method == EVENT:
            self._receive(params, self.cursor)

    @property
    def _now(self) -> float:
        return self._session.agenda.now

    def _move(self, event: str) -> None:
        """Whatever it was waiting for is given up."""
        self.state = STATES[self.state][event]
        self._timer.stop()
        if (call := self._call) is not None:
            self._call = None
            del self._owners[call]
            self._session.cancel(call, "the subscription no longer needs it", now=self._now)

    def _wait_for(self, call: Call) -> None:
        self._call, self._owners[call] = call, self

    def _look_up(self) -> None:
        self._move("look up")
        self._wait_for(self._session.read_list(EVENTS.name, self.name, now=self._now, refresh=self._relist))

    def _choose(self, found: list[Object]) -> None:
        extensions = self._session.capabilities.get("extensions")
        if type(extensions) is not dict or IDENTIFIER not in extensions:
            self._fail(Unsupported("the server does not offer Events, which needs revision 2026-07-28"))
            return
        # Once subscribed, only the server can say that the type is gone. A list may lack it for a while.
        if found:
            self._offered = [mode for mode in modes_of(found[0]) if mode in self._modes]
        if self._offered:
            self._ask(self._offered[0])
        elif found:
            self._fail(Unsupported(f"{self.name!r} is not delivered by {' or '.join(self._modes)}"))
        else:
            self._fail(RemoteError(**not_found(self.name).to_wire()))

    def _ask(self, mode: str) -> None:
        self._move(mode)
        self.mode, params = mode, {**self._params, "cursor": self.cursor}
        if self._broken and self._max_age is not None:
            params["maxAgeMs"] = round(self._max_age * 1000)
        try:
            self._wait_for(self._session.request(STREAM if mode == "push" else POLL, params, now=self._now))
        except Misuse as error:
            self._fail(Unsupported(f"the request for events cannot be sent: {error}"))
            return
        if mode == "push":
            limits = self._session.limits
            self._timer.start(limits.ack_timeout if "poll" in self._offered else limits.call_timeout)

    def _when_due(self) -> None:
        if self._session.closed:
            return
        if self.state is RESTING and self._broken:
            self._look_up()
        elif self.state is RESTING or (self.state is OPENING and "poll" in self._offered):
            self._ask("poll")  # A proxy that holds a stream back still lets polls through.
        else:
            self._fail(CallTimeout("the stream of events has gone silent"))

    def _take_poll(self, result: Object) -> None:
        events, before, after = result.get("events"), self.cursor, _cursor(result)
        if type(events) is not list:
            self._fail(BadResponse("the result of events/poll has no list of events"))
            return
        self._in_contact(result.get("truncated") is True)
        self.cursor, self._failures = after, 0
        for number, event in enumerate(events, 1):
            self._receive(event, after if number == len(events) else before)
        self._move("rest")
        more = result.get("hasMore") is True and after != before
        self._timer.start(0 if more else _seconds(result.get("nextPollMs"), _POLL_FLOOR))

    def _in_contact(self, truncated: bool) -> None:
        """A type with no cursors cannot replay, so what happened during a failure is lost."""
        unreplayed = self._broken and self.cursor is None and self.opened.outcome is not None
        self._broken = self._relist = False
        self._session.end_call(self.opened, {}, now=self._now)
        if truncated or unreplayed:
            self._session.agenda.emit(EventsMissed(self))

    def _receive(self, event: Any, cursor: str | None) -> None:
        emit = self._session.agenda.emit
        if problem := event_problem(event):
            emit(Violation("malformed-message", problem))
            emit(EventsMissed(self))
            return
        key = hashlib.blake2b(event["eventId"].encode("utf-8", "surrogatepass"), digest_size=16).digest()
        if key not in self._seen:
            self._seen[key] = None
            if len(self._seen) > self._session.limits.events:
                self._seen.popitem(last=False)
            timestamp = event["timestamp"] if type(event.get("timestamp")) is str else None
            emit(EventReceived(self, self.name, event["data"], event["eventId"], timestamp, cursor))

    def _fail(self, error: CallError, *, final: bool = False) -> None:
        session, subscribed = self._session, self.opened.outcome is not None
        if _outdates_listing(error) and not self._relist:
            self._relist = True
        elif final or session.closed or not subscribed or _is_final(error):
            self._stop(error)
            if subscribed and not session.closed:
                session.agenda.emit(SubscriptionEnded(self, error))
            return
        if self.state is STREAMING and self._now - self._since >= session.limits.stable_after:
            self._failures = 0
        self._move("rest")
        self._broken = True
        delay = session.entropy.backoff(self._failures, session.limits)
        self._timer.start(max(delay, min(error.retry_after or 0, _LONGEST_WAIT)))
        self._failures += 1


def _outdates_listing(error: CallError) -> bool:
    """Whether the type's schemas, headers or modes have changed, so that it is worth listing it again."""
    return isinstance(error, RemoteError) and error.code in (_HEADER_MISMATCH, UNSUPPORTED)


def _is_final(error: CallError) -> bool:
    if isinstance(error, RemoteError):
        return error.code in _FINAL
    if isinstance(error, HttpError):
        return error.status in (401, 403)
    return isinstance(error, LoginRequired | Unsupported)


def _cursor(message: Object) -> str | None:
    return cursor if type(cursor := message.get("cursor")) is str else None


def _seconds(milliseconds: Any, default: float) -> float:
    """A wait that the server names. It has a floor, so that no server can drive us in a tight loop."""
    if not _is_number(milliseconds):
        return default
    return max(min(milliseconds, _LONGEST_WAIT * 1000) / 1000, _POLL_FLOOR)


def _is_number(value: Any) -> TypeGuard[float]:
    return type(value) in (int, float)
