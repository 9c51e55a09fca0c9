"""Subscriptions to resources. A backend is subscribed once, for as long as any client wants it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Container, Hashable, Iterable
from typing import TypeAlias

from attrs import define

from ..client.call import Call
from ..errors import INTERNAL_ERROR, CallError, LimitExceeded, ProtocolError, RemoteError, Unsupported
from ..machine.agenda import Timer
from ..machine.shares import Shares
from ..principal import Principal
from ..protocol.lists import ancestors
from ..server.call import ServerCall
from ..server.hub import Hub
from ..server.session import ServerSession
from .access import Access
from .backend import Backend
from .catalog import Catalog
from .clients import owner_of
from .connection import Connection, after
from .naming import mark_of, unmark

_REFUSALS = (RemoteError, Unsupported, LimitExceeded)

Holder: TypeAlias = ServerSession | ServerCall
"""What a subscription lasts as long as: a session of the handshake era, or a `subscriptions/listen` call."""


@define(eq=False)
class _Subscription:
    """One client's subscription to one published URI."""

    holder: Holder
    owner: Hashable
    uri: str
    principal: Principal | None
    connection: Connection | None = None
    """None while no backend has the resource."""
    key: str = ""
    """The backend's own URI."""


class SharedSubscriptions:
    """Maps the subscriptions of all clients onto those that the gateway holds at its backends."""

    def __init__(
        self, hub: Hub, catalog: Catalog, access: Access, on_unused: Callable[[Connection], None]
    ) -> None:
        """`on_unused` is called when a client's own connection loses its last subscription."""
        self._hub = hub
        self._catalog = catalog
        self._access = access
        self._on_unused = on_unused
        self._by_holder: dict[Holder, dict[str, _Subscription]] = {}
        self._by_source: dict[Connection, dict[str, dict[_Subscription, None]]] = {}
        self._shares: dict[Connection, Shares] = {}
        """A URI counts for each subscription to it, so nobody holds one for nothing."""
        self._failed: dict[tuple[Connection, str], None] = {}
        """What a client has been promised, and its backend has not agreed to yet."""
        self._retry = Timer(hub.agenda, self._try_again)
        self._retries = 0

    def uses(self, connection: Connection) -> bool:
        return connection in self._by_source

    def count(self, holder: Holder) -> int:
        return len(self._by_holder.get(holder, ()))

    def add(
        self, call: ServerCall, uris: Iterable[str], then: Callable[[dict[str, ProtocolError]], None]
    ) -> None:
        """Call `then` once the backends have answered, so no update after our acknowledgement is lost.

        It is given the URIs that are refused, which are not kept. A listen is refused only what its backend
        has refused: where that was merely busy or away, we go on trying, since the client would not.
        """
        listens = call.peer.revision.stateless
        holder = call if listens else call.session
        held = self._by_holder.setdefault(holder, {})
        asked: dict[str, tuple[Call, Backend]] = {}
        for uri in dict.fromkeys(uris):
            subscription = held.setdefault(uri, _Subscription(holder, owner_of(call), uri, None))
            subscription.principal = call.principal
            if (subscribing := self._bind(subscription, confirm=True)) and subscription.connection:
                asked[uri] = subscribing, subscription.connection.backend

        def answered() -> None:
            refusals = {}
            for uri, (subscribing, backend) in asked.items():
                error = subscribing.outcome
                if isinstance(error, _REFUSALS if listens else CallError):
                    code = error.code if isinstance(error, RemoteError) else INTERNAL_ERROR
                    refusals[uri] = ProtocolError(
                        code, backend.explain(f"it cannot watch that resource: {error}")
                    )
                    self.remove(holder, uri)
            then(refusals)

        after([subscribing for subscribing, _ in asked.values()], answered)

    def follow(self, session: ServerSession, added: list[str], dropped: list[str]) -> None:
        """The client has changed its subscriptions on another replica."""
        for uri in dropped:
            self.remove(session, uri)
        for uri in added:
            held = self._by_holder.setdefault(session, {})
            subscription = _Subscription(session, session, uri, session.own_listener().principal)
            self._bind(held.setdefault(uri, subscription), confirm=True)

    def remove(self, holder: Holder, uri: str | None = None) -> None:
        held = self._by_holder.get(holder, {})
        for each in list(held) if uri is None else [uri]:
            if each in held:
                self._unbind(held.pop(each))
        if not held:
            self._by_holder.pop(holder, None)

    def rebind(self, uris: Container[str] | None = None) -> None:
        """These resources, or with None any, may now be served by another connection."""
        for held in list(self._by_holder.values()):
            for uri, subscription in list(held.items()):
                if uris is None or uri in uris or unmark(mark_of(uri), uri) in uris:
                    self._bind(subscription, confirm=False)

    def restore(self, connection: Connection) -> None:
        """After a reconnection, subscribe where the first try failed. The session renews the others."""
        for key in self._by_source.get(connection, ()):
            if key not in connection.session.subscriptions.uris:
                self._subscribe(connection, key)

    def updated(self, connection: Connection, uri: str) -> None:
        """The URI may be below the one that was subscribed to (2025-11-25, schema)."""
        sources = self._by_source.get(connection, {})
        told = {}
        for subscription in (each for above in ancestors(uri) for each in sources.get(above, ())):
            published = subscription.uri + uri.removeprefix(subscription.key)
            if uri == subscription.key or self._is_visible(
                subscription.owner, connection.backend, uri, published
            ):
                told[subscription.holder] = published
        for holder, published in told.items():
            self._tell(holder, published)

    def _is_visible(self, owner: Hashable, backend: Backend, uri: str, published: str) -> bool:
        if backend.spec.permits(uri, published):
            return True
        route = self._catalog.route_uri(self._catalog.registry_for(owner), published)
        return route is not None and route.backend is backend

    def _bind(self, subscription: _Subscription, *, confirm: bool) -> Call | None:
        route = self._access.route_uri(subscription.principal, subscription.owner, subscription.uri)
        try:
            connection = (
                route.backend.connection_for(subscription.owner, subscription.principal) if route else None
            )
        except ProtocolError:
            connection = None
        moved = connection is not subscription.connection or (
            route is not None and route.key != subscription.key
        )
        if moved:
            self._unbind(subscription)
        if route is None or connection is None or connection.session.closed:
            return None
        sharers = self._by_source.setdefault(connection, {}).setdefault(route.key, {})
        if subscription not in sharers:
            shares = self._shares.setdefault(connection, Shares(self._hub.limits.subscriptions))
            own = connection.session.subscriptions
            if len(own.uris) >= shares.limit and shares.admits(len(own.uris), 1, subscription.principal):
                own.from_reserve.add(route.key)
            shares.note(1, subscription.principal)
        subscription.connection, subscription.key, sharers[subscription] = connection, route.key, None
        if moved and not confirm:
            self._tell(subscription.holder, subscription.uri)  # It may have changed while nobody watched.
        if connection.session.subscriptions.uris.get(route.key) or not (moved or confirm):
            return None
        return self._subscribe(connection, route.key)

    def _tell(self, holder: Holder, uri: str) -> None:
        """The listener has its client's latest token, which may allow less than the one that subscribed."""
        if isinstance(holder, ServerCall):
            listener, owner = holder.session.listeners.get(holder), owner_of(holder)
        else:
            listener, owner = holder.listeners.get(None), holder
        if listener is not None and self._access.hears(listener.principal, owner, uri):
            listener.send("notifications/resources/updated", {"uri": uri}, uri)

    def _subscribe(self, connection: Connection, key: str) -> Call:
        limits = self._hub.limits
        timeout = limits.start_timeout if connection.backend.dormant else limits.backend_wait
        call = connection.session.subscribe(key, now=self._hub.agenda.now, timeout=timeout)
        after([call], functools.partial(self._subscribed, connection, key, call))
        return call

    def _subscribed(self, connection: Connection, key: str, call: Call) -> None:
        sharers = self._by_source.get(connection, {}).get(key)
        if not sharers:
            return
        if isinstance(call.outcome, CallError):
            self._failed[connection, key] = None
            if not self._retry.running:
                self._retry.start(self._hub.entropy.backoff(self._retries, self._hub.limits))
        elif (connection, key) in self._failed:
            self._forget_failure(connection, key)
            for subscription in sharers:
                self._tell(subscription.holder, subscription.uri)  # It may have changed meanwhile.

    def _try_again(self) -> None:
        self._retries += 1
        for connection, key in list(self._failed):
            self._subscribe(connection, key)

    def _forget_failure(self, connection: Connection, key: str) -> None:
        self._failed.pop((connection, key), None)
        if not self._failed:
            self._retry.stop()
            self._retries = 0

    def _unbind(self, subscription: _Subscription) -> None:
        connection, subscription.connection = subscription.connection, None
        if connection is None:
            return
        sources = self._by_source[connection]
        del sources[subscription.key][subscription]
        self._shares[connection].note(-1, subscription.principal)
        if not sources[subscription.key]:
            connection.session.subscriptions.from_reserve.discard(subscription.key)
            del sources[subscription.key]
            self._forget_failure(connection, subscription.key)
            connection.session.unsubscribe(subscription.key, now=self._hub.agenda.now)
        if not sources:
            del self._by_source[connection], self._shares[connection]
            connection.used_at = self._hub.agenda.now
            if connection.owner is not None:
                self._on_unused(connection)
