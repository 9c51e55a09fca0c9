"""The two ways in which notices reach a client: its session, or `subscriptions/listen`.

`SessionStream` and `Listens` both have `topics`, the lists whose changes they now report, and `settled`,
which is true once it is known whether the stream could be opened.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from attrs import define

from ..actions import Violation
from ..errors import METHOD_NOT_FOUND, CallError, CallTimeout, RemoteError, Unsupported, retry_delay
from ..limits import Limits
from ..machine.agenda import Timer
from ..machine.requests import Outcome, Request, Requests, own_number
from ..protocol.lists import FILTER_KEYS, TOPICS
from ..protocol.meta import RESERVE
from ..wire.codec import Object, member
from .call import Call

if TYPE_CHECKING:
    from .subscriptions import Subscriptions


_CORE_FILTERS = {key: topic for topic, key in FILTER_KEYS.items()}
_OVERLAP = 8
"""How many replaced listens may be open at once."""
_URIS_IN_A_LISTEN = 256
"""A listen cannot be edited, only replaced. If one held every URI, each new one would cost as much as all."""


class SessionStream:
    """Notices in the handshake era. List changes come unasked, while the transport has a stream open."""

    def __init__(
        self,
        owner: Subscriptions,
        requests: Requests[Call],
        limits: Limits,
        backoff: Callable[[int], float],
    ) -> None:
        self._agenda = requests.link.agenda
        self._requests = requests
        self._limits = limits
        self._backoff = backoff
        self._owner = owner
        # An extension's list is asked for again instead, since the handshake may not have declared it.
        self._announced = frozenset(TOPICS).intersection(owner.filters().values())
        self.settled = self._open = not requests.link.exchanges
        self.topics = self._announced if self.settled else frozenset()
        self._subscribing: dict[str, Request[Call]] = {}
        self._ack_timer = Timer(self._agenda, lambda: self.stream_changed(False, ""))
        self._unrestored: dict[str, None] = {}
        """Earlier subscriptions that could not be made on this connection, and are tried again."""
        self._dropped: dict[str, float] = {}
        """The URIs that were last unsubscribed, each with the time until which its updates may still come."""
        self._failures = 0
        self._retry = Timer(self._agenda, self._restore)

    def start(self) -> None:
        """Wait for the transport to report on its stream, but not for ever: a server may never answer."""
        if not self._ack_timer.running:
            self._ack_timer.start(self._limits.ack_timeout)

    def widen(self) -> None:
        """There is no filter in this era."""

    def stream_changed(self, is_open: bool, reason: str) -> None:
        was_settled, was_open = self.settled, self._open
        self._ack_timer.stop()
        self._open = is_open
        self.settled, self.topics = True, self._announced if is_open else frozenset()
        if was_open and not is_open:
            self._owner.lost(reason)
        else:
            self._owner.opened(after_gap=was_settled and is_open)

    def subscribe(self, uri: str) -> None:
        if uri not in self._subscribing:
            self._subscribing[uri] = self._send(
                "resources/subscribe", uri, functools.partial(self._subscribed, uri)
            )

    def unsubscribe(self, uri: str) -> None:
        self._unrestored.pop(uri, None)
        if request := self._subscribing.pop(uri, None):
            self._requests.cancel(request, "no longer wanted")
        self._send("resources/unsubscribe", uri, lambda outcome: None)
        self._dropped.pop(uri, None)
        self._dropped[uri] = self._agenda.now + self._limits.ack_timeout
        if len(self._dropped) > self._limits.subscriptions:
            del self._dropped[next(iter(self._dropped))]

    def still_brings(self, uris: list[str]) -> bool:
        """Whether the server may have sent an update of one of these before it heard of the unsubscribe."""
        return any(uri in self._dropped and self._agenda.now < self._dropped[uri] for uri in uris)

    def stop(self) -> None:
        self._ack_timer.stop()
        self._retry.stop()
        while self._subscribing:
            self._requests.forget(self._subscribing.popitem()[1])

    def _send(self, method: str, uri: str, on_end: Any) -> Request[Call]:
        params: Object = {"uri": uri, "_meta": {RESERVE: True}} if self._owner.from_reserve else {"uri": uri}
        return self._requests.send(method, params, on_end, timeout=self._limits.call_timeout)

    def _subscribed(self, uri: str, outcome: Outcome) -> None:
        del self._subscribing[uri]
        if isinstance(outcome, dict | RemoteError) or not self._owner.uris.get(uri):
            if uri in self._unrestored and isinstance(outcome, dict):
                self._owner.updated(uri)  # It may have changed while we were not subscribed.
            self._unrestored.pop(uri, None)
        else:  # The server has not refused, and no caller is there to try again.
            self._unrestored[uri] = None
            if not self._retry.running:
                self._retry.start(retry_delay(outcome, self._backoff(self._failures)))
                self._failures += 1
        self._owner.confirm(uri, None if isinstance(outcome, dict) else outcome)

    def _restore(self) -> None:
        for uri in list(self._unrestored):
            self.subscribe(uri)


@define
class _Listen:
    """One `subscriptions/listen`: the URIs that it asked for, and those that the server granted."""

    request: Request[Call]
    uris: frozenset[str]
    filters: dict[str, str | None]
    granted: frozenset[str] = frozenset()
    opened_at: float = 0


class Listens:
    """Notices in the stateless era (2026-07-28, basic/patterns/subscriptions).

    One listen asks for the changes of lists, and for the first URIs. Further URIs get further listens.
    """

    def __init__(
        self,
        owner: Subscriptions,
        requests: Requests[Call],
        limits: Limits,
        backoff: Callable[[int], float],
    ) -> None:
        self._owner = owner
        self._new_stream = functools.partial(_ListenStream, owner, requests, limits, backoff)
        self._first = self._new_stream(for_lists=True)
        self._streams = [self._first]
        for uri in owner.uris:
            self._stream_for(uri)

    @property
    def settled(self) -> bool:
        return self._first.settled

    @property
    def topics(self) -> frozenset[str]:
        return self._first.topics

    def start(self) -> None:
        self._first.start()

    def widen(self) -> None:
        self._first.widen()

    def subscribe(self, uri: str) -> None:
        self._stream_for(uri).subscribe(uri)

    def unsubscribe(self, uri: str) -> None:
        for stream in self._streams:
            if uri in stream.uris:
                del stream.uris[uri]
                stream.start()

    def acknowledged(self, subscription: Any, granted: Any) -> None:
        for stream in self._streams:
            stream.acknowledged(own_number(subscription), granted)

    def cancelled(self, id: Any) -> None:
        for stream in self._streams:
            stream.cancelled(own_number(id))

    def stop(self) -> None:
        for stream in self._streams:
            stream.stop()

    def still_brings(self, uris: list[str]) -> bool:
        """Whether a listen that asked for one of these is still open."""
        return any(stream.asks_for(uris) for stream in self._streams)

    def _stream_for(self, uri: str) -> _ListenStream:
        stream = next((each for each in self._streams if uri in each.uris), None)
        stream = stream or next((each for each in self._streams if len(each.uris) < _URIS_IN_A_LISTEN), None)
        if stream is None:
            self._streams.append(stream := self._new_stream(for_lists=False))
        stream.uris[uri] = None
        return stream


class _ListenStream:
    """One listen, and those that take its place as the filter changes or after it has ended.

    A new listen is opened before the old one is closed, so that no notice is missed.
    """

    def __init__(
        self,
        owner: Subscriptions,
        requests: Requests[Call],
        limits: Limits,
        backoff: Callable[[int], float],
        *,
        for_lists: bool,
    ) -> None:
        self.settled = False
        self.topics: frozenset[str] = frozenset()
        self.uris: dict[str, None] = {}
        self._for_lists = for_lists
        self._agenda = requests.link.agenda
        self._requests = requests
        self._limits = limits
        self._backoff = backoff
        self._owner = owner
        self._current: _Listen | None = None
        self._next: _Listen | None = None
        """Sent, and not yet acknowledged."""
        self._replaced: dict[Request[Call], tuple[_Listen, Timer]] = {}
        self._failures = 0
        self._gap = False
        """Notices that we wanted may have been missed."""
        self._refused: CallError | None = None
        self._retry = Timer(self._agenda, self.start)
        self._ack_timer = Timer(self._agenda, self._give_up)

    def start(self) -> None:
        """Open a listen, unless the one that we have asks for just what is wanted."""
        if self._next is not None or self._retry.running:
            return
        uris, filters = frozenset(self.uris), self._filters()
        if self._current is not None and (self._current.uris, self._current.filters) == (uris, filters):
            for uri in self._owner.pending(self.uris):
                self._confirm(uri, self._current)
            return
        if self._refused is not None or not (uris or filters):
            self.settled = True
            self._cancel(self._current)
            self._current, self.topics = None, frozenset()
            return
        wanted: Object = dict.fromkeys(filters, True)
        if uris:
            wanted["resourceSubscriptions"] = list(self.uris)
        request = self._requests.send(
            "subscriptions/listen", {"notifications": wanted}, lambda outcome: self._ended(request, outcome)
        )
        self._next = _Listen(request, uris, filters)
        self._ack_timer.start(self._limits.ack_timeout)

    def widen(self) -> None:
        """An extension has been added. Lists wait for a listen that asks for its notices too."""
        latest = self._next or self._current
        if not self._retry.running and self._owner.filters() != (latest.filters if latest else {}):
            self.settled = False
            self.start()

    def subscribe(self, uri: str) -> None:
        if self._refused is not None:
            self._settle(uri, self._refused)
        elif self._current is not None and self._next is None and uri in self._current.uris:
            self._confirm(uri, self._current)
        else:
            self.start()

    def acknowledged(self, id: int | None, granted: Any) -> None:
        listen = self._next
        if listen is None or id != listen.request.id:
            return
        self._ack_timer.stop()
        previous, self._current, self._next = self._current, listen, None
        if previous is not None:
            self._retire(previous)
        uris = member(granted, "resourceSubscriptions")
        listen.granted = (
            frozenset(uri for uri in uris if type(uri) is str) if type(uris) is list else frozenset()
        )
        listen.opened_at = self._agenda.now
        asked = {**_CORE_FILTERS, **listen.filters}
        topics = frozenset(topic for key, topic in asked.items() if topic and member(granted, key) is True)
        after_gap = self._gap or (
            previous is not None and topics & {*TOPICS, *previous.filters.values()} != self.topics
        )
        self.topics, self.settled, self._gap = topics, listen.filters == self._filters(), False
        self._owner.opened(after_gap=after_gap)
        confirmed = set(filter(self._owner.uris.get, listen.granted))
        news = listen.uris - confirmed.difference(self._owner.pending(self.uris))
        for uri in [uri for uri in self.uris if uri in news]:
            self._confirm(uri, listen)
        if after_gap and self._for_lists:
            self._owner.rediscover()
        self.start()

    def cancelled(self, id: int | None) -> None:
        """The server has ended a listen (2026-07-28, basic/patterns/cancellation)."""
        for listen in (self._current, self._next):
            if listen is not None and id == listen.request.id:
                self._requests.link.release(listen.request)
                self._requests.end(listen.request, {})

    def stop(self) -> None:
        self._retry.stop()
        self._ack_timer.stop()
        self._cancel(self._current)
        self._cancel(self._next)
        self._current = self._next = None
        for request in list(self._replaced):
            self._close_replaced(request)

    def asks_for(self, uris: list[str]) -> bool:
        listens = [self._current, *(listen for listen, _ in self._replaced.values())]
        return any(listen is not None and not listen.uris.isdisjoint(uris) for listen in listens)

    def _retire(self, listen: _Listen) -> None:
        """The server may still be debouncing a change that only the old listen will hear of."""
        timer = Timer(self._agenda, functools.partial(self._close_replaced, listen.request))
        timer.start(2 * self._limits.max_delay)
        self._replaced[listen.request] = listen, timer
        if len(self._replaced) > _OVERLAP:
            self._close_replaced(next(iter(self._replaced)))

    def _close_replaced(self, request: Request[Call]) -> None:
        listen, timer = self._replaced.pop(request)
        timer.stop()
        self._cancel(listen)

    def _confirm(self, uri: str, listen: _Listen) -> None:
        self._settle(uri, None if uri in listen.granted else Unsupported("the server declined to watch it"))

    def _settle(self, uri: str, error: CallError | None) -> None:
        self._owner.confirm(uri, error)
        if uri not in self._owner.uris:
            self.uris.pop(uri, None)

    def _filters(self) -> dict[str, str | None]:
        return self._owner.filters() if self._for_lists else {}

    def _cancel(self, listen: _Listen | None) -> None:
        if listen is not None:
            self._requests.cancel(listen.request, "no longer listening")

    def _give_up(self) -> None:
        if self._next is not None:
            self._agenda.emit(Violation("unanswered", "subscriptions/listen was not acknowledged"))
            self._cancel(self._next)
            self._ended(self._next.request, CallTimeout("the server did not acknowledge the listen"))

    def _ended(self, request: Request[Call], outcome: Outcome) -> None:
        if request in self._replaced:
            self._close_replaced(request)
            return
        current = self._current
        if isinstance(outcome, RemoteError) and outcome.code == METHOD_NOT_FOUND and current is None:
            self._refused = outcome
        if current is not None and current.request is request:
            self._current, self.topics = None, frozenset()
            if self._agenda.now - current.opened_at >= self._limits.stable_after:
                self._failures = 0
        else:
            self._ack_timer.stop()
            self._next, self.settled = None, True
        self._gap = self._current is None
        if self._refused is None:
            self._retry.start(retry_delay(outcome, self._backoff(self._failures)))
            self._failures += 1
        if current is not None and self._current is None:
            self._owner.lost("the server ended the listen" if isinstance(outcome, dict) else str(outcome))
        else:
            if isinstance(outcome, RemoteError):
                for uri in self._owner.pending(self.uris):
                    self._settle(uri, outcome)
            self._owner.opened(after_gap=False)
