"""Who the gateway's clients are, and the connections that single clients have to isolated backends."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import TypeAlias

from ..actions import Violation
from ..errors import Misuse
from ..machine.agenda import Timer
from ..principal import Principal
from ..protocol.lists import RESOURCES, TEMPLATES, TOOLS, Kind
from ..server.announcer import Listener
from ..server.call import ServerCall
from ..server.entry import Entry
from ..server.hub import Hub
from ..server.registry import Registry
from ..server.session import ServerSession
from ..wire.codec import Object
from .access import Access
from .backend import Backend
from .catalog import Catalog
from .connection import Connection
from .items import CARRIED
from .naming import plain_name, plain_prefix
from .pin_file import approves
from .published_list import Route

_Items: TypeAlias = dict[str, Object]


def owner_of(call: ServerCall) -> Hashable:
    """What identifies a call's client: its session, or on stateless HTTP its principal, or else the call."""
    return (call.principal or call) if call.session.shared else call.session


class Clients:
    """Finds the client of a dedicated connection, tells it of changes there, and closes it when unused."""

    def __init__(
        self,
        hub: Hub,
        backends: Mapping[str, Backend],
        catalog: Catalog,
        access: Access,
        subscribed: Callable[[Connection], bool],
        *,
        facade: bool,
    ) -> None:
        """`subscribed` says whether any client's subscription depends on a connection."""
        self._hub = hub
        self._backends = backends
        self._catalog = catalog
        self._access = access
        self._subscribed = subscribed
        self._facade = facade
        self._idle: dict[Connection, Timer] = {}

    def session_for(self, connection: Connection) -> ServerSession | None:
        """The client that gets this connection's questions and logs when they belong to no call."""
        if not connection.dedicated:
            return None
        sessions = self._hub.sessions if connection.owner is None else (connection.owner,)
        able = (s for s in sessions if isinstance(s, ServerSession) and s.peer is not None and not s.closed)
        seeing = (s for s in able if self._access.sees(s.own_listener().principal, connection.backend))
        return next(seeing, None)

    def connections_of(self, session: ServerSession) -> Iterator[Connection]:
        for backend in self._backends.values():
            if backend.shared.dedicated:
                yield backend.shared
            elif session in backend.own:
                yield backend.own[session]

    def drop_if_not_reading(self, session: ServerSession) -> None:
        """Disconnect a client whose output piles up. Pausing the backend would stall other clients too."""
        limit = self._hub.limits.connection_bytes
        if session.link.unread > limit and not session.closed:
            detail = f"a client was disconnected for not reading: the limit connection_bytes is {limit}"
            self._hub.agenda.emit(Violation("unread-output", detail))
            session.close(now=self._hub.agenda.now)

    def list_changed(self, connection: Connection, kind: Kind) -> None:
        """Tell the owner, and nobody else, of what has changed on its own connection."""
        before = connection.shown.get(kind, connection.backend.items.get(kind, {}))
        after = connection.shown[kind] = connection.items(kind) or {}
        self._catalog.forget_view(connection.owner)
        self._announce(connection, kind, before, after)

    @contextlib.contextmanager
    def announcing(self) -> Iterator[None]:
        """Around a change of the rules or the pins, for the lists that only their owners have."""
        before = self._own_lists()
        yield
        for (listener, notice), digests in self._own_lists().items():
            if digests != before.get((listener, notice)):
                listener.send(notice, {})

    def _own_lists(self) -> dict[tuple[Listener, str], set[int]]:
        lists: dict[tuple[Listener, str], set[int]] = {}
        for owner in dict.fromkeys(owner for backend in self._backends.values() for owner in backend.own):
            if (own := self._catalog.view(owner)) is None:
                continue
            for listener, kind in itertools.product(self._listeners(owner), CARRIED.values()):
                if kind.notice and kind.topic in listener.told and not (kind is TOOLS and self._facade):
                    shown = (e.digest for e in own.each(kind) if self._access.shows(listener.principal, e))
                    lists.setdefault((listener, kind.notice), set()).update(shown)
        return lists

    def release(self, connection: Connection) -> None:
        """Close a client's connection if the client is gone, or once it has long been idle."""
        owner = connection.owner
        if connection.attribution.relays or self._subscribed(connection):
            return
        if isinstance(owner, Principal) and not connection.session.closed:
            if connection not in self._idle:
                self._idle[connection] = Timer(self._hub.agenda, lambda: self._close_if_idle(connection))
            self._idle[connection].start(self._hub.limits.session_idle)
        elif not isinstance(owner, ServerSession) or owner.closed:
            self.close(connection)

    def forget(self, connection: Connection) -> None:
        """A client's own connection has closed. Tell the client if the shared lists differ from its own."""
        if timer := self._idle.pop(connection, None):
            timer.stop()
        while connection.shown:
            kind, before = connection.shown.popitem()
            self._announce(connection, kind, before, connection.backend.items.get(kind, {}))

    def _close_if_idle(self, connection: Connection) -> None:
        if not connection.attribution.relays and not self._subscribed(connection):
            self.close(connection)

    def close(self, connection: Connection) -> None:
        connection.close()
        if connection.backend.own.get(connection.owner) is connection:
            del connection.backend.own[connection.owner]
            self._catalog.forget_view(connection.owner)

    def _announce(self, connection: Connection, kind: Kind, before: _Items, after: _Items) -> None:
        backend, changed = connection.backend, Registry()
        if kind.notice is None or (kind is TOOLS and self._facade):
            return
        for key in before.keys() | after.keys():
            items = [each[key] for each in (before, after) if key in each]
            approved = [item for item in items if approves(backend.approved, kind, key, item)]
            name = plain_name(backend.spec.name, key, self._catalog.name_length) or key
            if approved and before.get(key) != after.get(key) and backend.spec.permits(key, name):
                route = Route(backend, key)
                if kind is TOOLS and (new := backend.spec.new_names.get(key)):
                    route, name = Route(backend, key, original=name), plain_prefix(backend.spec.name) + new
                item = {**approved[-1], kind.key: key if kind in (RESOURCES, TEMPLATES) else name}
                with contextlib.suppress(Misuse):  # Then it is in no list.
                    changed.put(Entry(kind, item, route, checked=False))
        for listener in self._listeners(connection.owner):
            if kind.topic in listener.told and any(
                self._hub.view_of(listener.principal).over(changed).each(kind)
            ):
                listener.send(kind.notice, {})

    def _listeners(self, owner: Hashable) -> list[Listener]:
        if isinstance(owner, ServerSession):
            return list(owner.listeners.values())
        shared = [each for each in self._hub.sessions if each.shared] if isinstance(owner, Principal) else []
        return [
            listener
            for s in shared
            for call, listener in s.listeners.items()
            if call and call.principal == owner
        ]
