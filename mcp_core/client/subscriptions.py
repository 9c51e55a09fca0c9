"""A client's subscriptions. They outlive a connection, and are made again on the next one."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from ..actions import ResourceUpdated, StreamLost, Violation
from ..errors import CallError, LimitExceeded, Unsupported
from ..limits import Limits
from ..machine.debounce import Debouncer
from ..machine.requests import Requests
from ..protocol.lists import ancestors
from ..text import excerpt
from ..wire.codec import member
from .call import Call
from .capabilities import Negotiated
from .catalog import Catalog
from .notice_streams import Listens, SessionStream
from .outbound import Outbound


class Subscriptions:
    """The subscribed resources, and the stream that brings their updates and the changes of lists."""

    def __init__(
        self,
        requests: Requests[Call],
        outbound: Outbound,
        catalog: Catalog,
        server: Negotiated,
        limits: Limits,
        *,
        backoff: Callable[[int], float],
        rediscover: Callable[[], None],
    ) -> None:
        self.uris: dict[str, bool] = {}
        """The subscribed resources, and whether a server has ever agreed to watch each."""
        self.from_reserve: set[str] = set()
        """The URIs that a gateway has admitted beyond the limit `subscriptions`."""
        self.stream: SessionStream | Listens | None = None
        self.rediscover = rediscover
        self._agenda = requests.link.agenda
        self._requests = requests
        self._outbound = outbound
        self._catalog = catalog
        self._server = server
        self._limits = limits
        self._backoff = backoff
        self._pending: dict[str, list[Call]] = {}
        """Calls to `subscribe` that wait for the server to agree."""
        self._unsent: dict[str, list[Call]] = {}
        """Calls to `subscribe` that wait for a connection."""
        self._updated: dict[str, None] = {}
        self._debouncer = Debouncer(self._agenda, self._limits, self._publish)

    def covers(self, topic: str) -> bool:
        """Whether a change of this list would now be announced to us."""
        return self.stream is not None and topic in self.stream.topics

    def settle(self) -> bool:
        """Ask for list notices if that has not been done, and say whether the outcome is known."""
        if self.stream is not None and not self.stream.settled:
            self.stream.start()
        return self.stream is not None and self.stream.settled

    def subscribe(self, call: Call) -> Call:
        """The call is on record even while it waits for a connection, so that `unsubscribe` reaches it."""
        uri = call.params["uri"]
        self._unsent.setdefault(uri, []).append(call)
        call.on_end = lambda: self._withdraw(call, uri)
        return self._outbound.begin(call, self._send)

    def _send(self, call: Call) -> None:
        uri, outbound, limit = call.params["uri"], self._outbound, self._limits.subscriptions
        _remove(self._unsent, uri, call)
        if self.stream is None or not member(self._server.capabilities, "resources", "subscribe"):
            outbound.end(call, Unsupported("the server does not offer subscriptions to resources"))
        elif uri not in self.uris and len(self.uris) >= limit and uri not in self.from_reserve:
            outbound.end(call, LimitExceeded(f"too many subscriptions: the limit subscriptions is {limit}"))
        else:
            self.uris.setdefault(uri, False)
            self._pending.setdefault(uri, []).append(call)
            self.stream.subscribe(uri)

    def unsubscribe(self, uri: str) -> None:
        self._drop(uri)
        for call in (*self._pending.pop(uri, ()), *self._unsent.pop(uri, ())):
            self._outbound.end(call, {})

    def connected(self) -> None:
        kind = Listens if self._server.revision.stateless else SessionStream
        self.stream = kind(self, self._requests, self._limits, self._backoff)
        for uri in list(self.uris):
            self.stream.subscribe(uri)
        if None in self.filters().values():  # These must be asked for even if no list is ever read.
            self.stream.widen()
        self._assume_updated()

    def disconnected(self, error: CallError | None = None) -> None:
        """With no `error` another stream is about to take over, and pending calls wait for it."""
        if self.stream is not None:
            self.stream.stop()
            self.stream = None
        if error is not None:
            for uri in list(self._pending):
                self.confirm(uri, error)

    def close(self) -> None:
        self.disconnected()
        self._debouncer.stop()
        self.uris.clear()
        self._updated.clear()

    def updated(self, uri: Any) -> None:
        """Any URI is taken, as it may name a sub-resource (2026-07-28, `ResourceUpdatedNotification`)."""
        if type(uri) is str:
            self._catalog.resource_updated(uri)
            if self.uris and not self._is_unwanted(uri):
                self._updated[uri] = None
                self._debouncer.touch()
            if len(self._updated) >= self._limits.subscriptions:
                self._publish()

    # From the stream.

    def confirm(self, uri: str, error: CallError | None) -> None:
        if error is None:
            self.uris[uri] = True
        elif self.uris.get(uri) and uri not in self._pending:
            detail = f"the subscription to {excerpt(uri)} could not be restored: {error}"
            self._agenda.emit(Violation("failed-refresh", detail))
        elif not self.uris.get(uri):
            self.uris.pop(uri, None)
        for call in self._pending.pop(uri, ()):
            self._outbound.end(call, error or {})

    def filters(self) -> dict[str, str | None]:
        return self._catalog.filters(self._server.capabilities)

    def pending(self, uris: Iterable[str]) -> list[str]:
        """Those of these URIs for which a call is waiting."""
        return [uri for uri in uris if uri in self._pending]

    def opened(self, *, after_gap: bool) -> None:
        """The stream has settled. `after_gap` says that notices may have been missed before it did."""
        if after_gap:
            self._catalog.invalidate()
            self._assume_updated()
        else:
            self._catalog.advance()

    def lost(self, reason: str) -> None:
        self._agenda.emit(StreamLost(reason))
        self._catalog.invalidate()

    def _is_unwanted(self, uri: str) -> bool:
        """Whether an update comes only because of a subscription that has been given up."""
        above = ancestors(uri)
        return (
            self.stream is not None and self.uris.keys().isdisjoint(above) and self.stream.still_brings(above)
        )

    def _drop(self, uri: str) -> None:
        self._updated.pop(uri, None)
        if self.uris.pop(uri, None) is not None and self.stream is not None:
            self.stream.unsubscribe(uri)

    def _withdraw(self, call: Call, uri: str) -> None:
        _remove(self._unsent, uri, call)
        if _remove(self._pending, uri, call) and not self.uris.get(uri):
            self._drop(uri)

    def _assume_updated(self) -> None:
        for uri, confirmed in list(self.uris.items()):
            if confirmed:
                self.updated(uri)

    def _publish(self) -> None:
        self._debouncer.stop()
        for uri in self._updated:
            self._agenda.emit(ResourceUpdated(uri))
        self._updated.clear()


def _remove(table: dict[str, list[Call]], uri: str, call: Call) -> bool:
    """Remove the call, and say whether it was the last for its URI."""
    if call not in table.get(uri, ()):
        return False
    table[uri].remove(call)
    if table[uri]:
        return False
    del table[uri]
    return True
