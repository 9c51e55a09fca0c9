"""Subscriptions to resources. A backend is subscribed once, for as long as any client wants it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import TYPE_CHECKING, TypeAlias

from attrs import define

from ..client.call import Call
from ..errors import INTERNAL_ERROR, CallError, ProtocolError, RemoteError
from ..protocol.lists import ancestors
from ..server.call import ServerCall
from ..server.session import ServerSession
from .backend import Backend
from .clients import owner_of
from .connection import Connection, after

if TYPE_CHECKING:
    from .gateway import Gateway

Holder: TypeAlias = ServerSession | ServerCall
"""A session of the handshake era, or a listen."""


@define(eq=False)
class _Interest:
    holder: Holder
    owner: Hashable
    uri: str
    connection: Connection | None = None
    """None while no backend has the resource."""
    key: str = ""
    """The backend's own URI."""


class SharedSubscriptions:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._by_holder: dict[Holder, dict[str, _Interest]] = {}
        self._by_source: dict[Connection, dict[str, dict[_Interest, None]]] = {}

    def uses(self, connection: Connection) -> bool:
        return connection in self._by_source

    def count(self, holder: Holder) -> int:
        return len(self._by_holder.get(holder, ()))

    def add(
        self, call: ServerCall, uris: Iterable[str], then: Callable[[ProtocolError | None], None]
    ) -> None:
        """`then` comes when the backends have answered, so that no update after the client's ack is lost."""
        holder = call if call.peer.revision.stateless else call.session
        held = self._by_holder.setdefault(holder, {})
        calls: dict[Call, Backend] = {}
        for uri in uris:
            interest = held.setdefault(uri, _Interest(holder, owner_of(call), uri))
            if (subscribing := self._bind(interest, confirm=True)) and interest.connection is not None:
                calls[subscribing] = interest.connection.backend
        after(list(calls), lambda: then(_first_refusal(calls)))

    def follow(self, session: ServerSession, added: list[str], dropped: list[str]) -> None:
        """The client has changed its subscriptions on another replica."""
        for uri in dropped:
            self.remove(session, uri)
        for uri in added:
            held = self._by_holder.setdefault(session, {})
            self._bind(held.setdefault(uri, _Interest(session, session, uri)), confirm=True)

    def remove(self, holder: Holder, uri: str | None = None) -> None:
        held = self._by_holder.get(holder, {})
        for each in list(held) if uri is None else [uri]:
            if each in held:
                self._unbind(held.pop(each))
        if not held:
            self._by_holder.pop(holder, None)

    def rebind(self) -> None:
        """Backends have come or gone, so a URI may now be served by another connection."""
        for held in list(self._by_holder.values()):
            for interest in list(held.values()):
                self._bind(interest, confirm=False)

    def restore(self, connection: Connection) -> None:
        """A session renews the subscriptions that it once had, but not those that a failed start cost it."""
        for key in self._by_source.get(connection, ()):
            if key not in connection.session.subscriptions.uris:
                self._subscribe(connection, key)

    def updated(self, connection: Connection, uri: str) -> None:
        sources = self._by_source.get(connection, {})
        told = {}
        for interest in (each for above in ancestors(uri) for each in sources.get(above, ())):
            published = interest.uri.removesuffix(interest.key) + uri
            if uri == interest.key or self._is_visible(interest.owner, connection.backend, uri, published):
                told[interest.holder] = published
        for holder, published in told.items():
            _tell(holder, published)

    def _is_visible(self, owner: Hashable, backend: Backend, uri: str, published: str) -> bool:
        if backend.spec.permits(uri, published):
            return True
        route = self._gateway.catalog.route_uri(self._gateway.registry_for(owner), published)
        return route is not None and route.backend is backend

    def _bind(self, interest: _Interest, *, confirm: bool) -> Call | None:
        gateway = self._gateway
        route = gateway.catalog.route_uri(gateway.registry_for(interest.owner), interest.uri)
        try:
            connection = route.backend.connection_for(interest.owner) if route else None
        except ProtocolError:
            connection = None
        moved = connection is not interest.connection or (route is not None and route.key != interest.key)
        if moved:
            self._unbind(interest)
        if route is None or connection is None or connection.session.closed:
            return None
        sharers = self._by_source.setdefault(connection, {}).setdefault(route.key, {})
        interest.connection, interest.key, sharers[interest] = connection, route.key, None
        if moved and not confirm:
            _tell(interest.holder, interest.uri)  # It may have changed while nobody was watching.
        if connection.session.subscriptions.uris.get(route.key) or not (moved or confirm):
            return None
        return self._subscribe(connection, route.key)

    def _subscribe(self, connection: Connection, key: str) -> Call:
        now, timeout = self._gateway.agenda.now, self._gateway.hub.limits.backend_wait
        return connection.session.subscribe(key, now=now, timeout=timeout)

    def _unbind(self, interest: _Interest) -> None:
        connection, interest.connection = interest.connection, None
        if connection is None:
            return
        sources = self._by_source[connection]
        del sources[interest.key][interest]
        if not sources[interest.key]:
            del sources[interest.key]
            connection.session.unsubscribe(interest.key, now=self._gateway.agenda.now)
        if not sources:
            del self._by_source[connection]
            if connection.owner is not None:
                self._gateway.clients.release(connection)


def _first_refusal(calls: dict[Call, Backend]) -> ProtocolError | None:
    for call, backend in calls.items():
        if isinstance(error := call.outcome, CallError):
            code = error.code if isinstance(error, RemoteError) else INTERNAL_ERROR
            return ProtocolError(code, backend.explain(f"it cannot watch that resource: {error}"))
    return None


def _tell(holder: Holder, uri: str) -> None:
    if isinstance(holder, ServerCall):
        listener = holder.session.listeners.get(holder)
    else:
        listener = holder.listeners.get(None)
    if listener is not None:
        listener.send("notifications/resources/updated", {"uri": uri}, uri)
