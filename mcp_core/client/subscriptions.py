"""What a client wants to hear of. It outlives connections, and is asked for again on each."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..actions import ResourceUpdated, StreamLost, Violation
from ..errors import CallError, LimitExceeded, Unsupported
from ..machine.debounce import Debouncer
from ..text import excerpt
from ..wire.codec import member
from .call import Call
from .feeds import ListenFeed, SessionFeed

if TYPE_CHECKING:
    from .session import ClientSession


class Subscriptions:
    def __init__(self, session: ClientSession) -> None:
        self.uris: dict[str, bool] = {}
        """The subscribed resources, and whether a server has ever agreed to watch each."""
        self.feed: SessionFeed | ListenFeed | None = None
        self._session = session
        self._pending: dict[str, list[Call]] = {}
        self._unsent: dict[str, list[Call]] = {}
        self._updated: dict[str, None] = {}
        self._debouncer = Debouncer(session.agenda, session.limits, self._publish)

    def covers(self, topic: str) -> bool:
        return self.feed is not None and topic in self.feed.topics

    def settle(self) -> bool:
        """Ask for list notices if that has not been done, and say whether the outcome is known."""
        if self.feed is not None and not self.feed.settled:
            self.feed.start()
        return self.feed is not None and self.feed.settled

    def subscribe(self, call: Call) -> Call:
        """The call is on record even while it waits for a connection, so that `unsubscribe` reaches it."""
        uri = call.params["uri"]
        self._unsent.setdefault(uri, []).append(call)
        call.unpark = lambda: self._withdraw(call, uri)
        return self._session.outbound.begin(call, self._send)

    def _send(self, call: Call) -> None:
        uri, outbound, limit = call.params["uri"], self._session.outbound, self._session.limits.subscriptions
        _remove(self._unsent, uri, call)
        if self.feed is None or not member(self._session.capabilities, "resources", "subscribe"):
            outbound.end(call, Unsupported("the server does not offer subscriptions to resources"))
        elif uri not in self.uris and len(self.uris) >= limit:
            outbound.end(call, LimitExceeded(f"too many subscriptions: the limit subscriptions is {limit}"))
        else:
            self.uris.setdefault(uri, False)
            self._pending.setdefault(uri, []).append(call)
            self.feed.subscribe(uri)

    def unsubscribe(self, uri: str) -> None:
        self._drop(uri)
        for call in (*self._pending.pop(uri, ()), *self._unsent.pop(uri, ())):
            self._session.outbound.end(call, {})

    def connected(self) -> None:
        self.feed = (ListenFeed if self._session.revision.stateless else SessionFeed)(self._session, self)
        for uri in list(self.uris):
            self.feed.subscribe(uri)
        self._assume_updated()

    def disconnected(self, error: CallError | None = None) -> None:
        """With no `error` another feed is about to take over, and pending calls wait for it."""
        if self.feed is not None:
            self.feed.stop()
            self.feed = None
        if error is not None:
            self.refuse_pending(error)

    def close(self) -> None:
        self.disconnected()
        self._debouncer.stop()
        self.uris.clear()
        self._updated.clear()

    def updated(self, uri: Any) -> None:
        """The URI may be one below the one subscribed to, in a way that only the server knows."""
        if type(uri) is str:
            self._session.catalog.resource_updated(uri)
            if self.uris and not (isinstance(self.feed, ListenFeed) and self.feed.outlived(uri)):
                self._updated[uri] = None
                self._debouncer.touch()
            if len(self._updated) >= self._session.limits.subscriptions:
                self._publish()

    # From the feed.

    def confirm(self, uri: str, error: CallError | None) -> None:
        if error is None:
            self.uris[uri] = True
        elif self.uris.get(uri) and uri not in self._pending:
            detail = f"the subscription to {excerpt(uri)} could not be restored: {error}"
            self._session.agenda.emit(Violation("failed-refresh", detail))
        elif not self.uris.get(uri):
            self.uris.pop(uri, None)
        for call in self._pending.pop(uri, ()):
            self._session.outbound.end(call, error or {})

    def pending(self) -> list[str]:
        return list(self._pending)

    def refuse_pending(self, error: CallError) -> None:
        for uri in self.pending():
            self.confirm(uri, error)

    def opened(self, *, after_gap: bool) -> None:
        if after_gap:
            self._session.catalog.invalidate()
            self._assume_updated()
        else:
            self._session.catalog.advance()

    def lost(self, reason: str) -> None:
        self._session.agenda.emit(StreamLost(reason))
        self._session.catalog.invalidate()

    def _drop(self, uri: str) -> None:
        self._updated.pop(uri, None)
        if self.uris.pop(uri, None) is not None and self.feed is not None:
            self.feed.unsubscribe(uri)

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
            self._session.agenda.emit(ResourceUpdated(uri))
        self._updated.clear()


def _remove(table: dict[str, list[Call]], uri: str, call: Call) -> bool:
    """Say whether the call was the last for its URI."""
    if call not in table.get(uri, ()):
        return False
    table[uri].remove(call)
    if table[uri]:
        return False
    del table[uri]
    return True
