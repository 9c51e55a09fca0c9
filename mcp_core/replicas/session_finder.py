"""Lets any replica serve any HTTP session, with no sticky routing."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from ..actions import Load
from ..bindings.http_server.exchange import Exchange
from ..bindings.http_server.refusals import Refusal, no_such_session
from ..errors import ProtocolError
from ..wire.codec import Object
from ..wire.envelope import Id
from .cluster import Cluster
from .forwarding import LegacyForwarder
from .resumption import Resumption
from .sessions import SharedSession
from .snapshot import Snapshot, session_key

if TYPE_CHECKING:
    from ..bindings.http_server.server import HttpServer


class SharedSessionFinder:
    """The `SessionFinder` of a replica. It loads sessions from the store, and routes their bus messages."""

    def __init__(self, server: HttpServer, cluster: Cluster) -> None:
        self._server = server
        self._cluster = cluster
        self._resumption = Resumption(server, cluster)
        self._legacy = LegacyForwarder(server, cluster)
        self._hub = server.hub
        self._on("session", lambda session, message: session.reload())
        self._on("message", lambda session, message: session.take_message(message["message"]))
        self._on("again", lambda session, message: session.take_again(message["message"], message["age"]))
        self._on("deliver", lambda session, message: session.take_delivery(message["message"]))
        self._on("told", lambda session, message: session.take_told(message))
        self._on("listening", lambda session, message: session.has_get_stream)
        cluster.on("repeat", lambda message: self._forward_again(message["sessions"]))
        cluster.on("gap", lambda message: self._catch_up())
        cluster.on_filled.append(self._lists_filled)

    def new_session(self, exchange: Exchange) -> SharedSession:
        return SharedSession(self._server, self._cluster, self._resumption, exchange.principal)

    def find(
        self, exchange: Exchange, id: str, request: Id | None, then: Callable[[SharedSession], None]
    ) -> None:
        """Load the snapshot for every request, since the previous one may have gone to another replica."""

        def loaded(data: Any) -> None:
            if not exchange.finished:
                try:
                    then(self._restore(exchange, id, data))
                except ProtocolError as refusal:
                    exchange.refuse(refusal, request)

        self._hub.storage.ask(Load(session_key(id), self._hub.limits.session_idle), loaded)

    def forward_legacy(self, exchange: Exchange, id: str, message: Any, size: int) -> None:
        self._legacy.forward(exchange, id, message, size)

    def _restore(self, exchange: Exchange, id: str, data: bytes | ProtocolError | None) -> SharedSession:
        if isinstance(data, ProtocolError):
            raise data
        self._server.check_open()
        session = self._server.sessions.get(id)
        if data is None:
            if isinstance(session, SharedSession):
                session.end()
            raise no_such_session()
        snapshot = Snapshot.load(data)
        identity = exchange.principal.identity if exchange.principal else None
        if snapshot.principal != identity or snapshot.revision not in self._hub.revisions:
            raise no_such_session()
        if not isinstance(session, SharedSession):
            session = SharedSession(self._server, self._cluster, self._resumption, exchange.principal, id)
            self._server.sessions[id] = session
        try:
            session.adopt(data, snapshot)
        except ProtocolError as no_room:
            session.session.close(now=self._hub.agenda.now)  # Only this copy. Another replica may have room.
            raise Refusal(503, no_room.message, no_room.code, {"retry-after": "10"}) from None
        return session

    def _on(self, kind: str, handler: Callable[[SharedSession, Object], object]) -> None:
        def find(message: Object) -> object:
            session = self._server.sessions.get(message["session"])
            return handler(session, message) if isinstance(session, SharedSession) else None

        self._cluster.on(kind, find)

    def _lists_filled(self) -> None:
        for session in self._sessions(self._server.sessions):
            session.lists_filled()

    def _catch_up(self) -> None:
        """We may have missed a client's message, or another replica's request to repeat one."""
        sessions = self._sessions(self._server.sessions)
        for session in sessions:
            session.forward_again()
            if session.has_get_stream:
                session.reload()
        cores = [each.session for each in sessions]
        if waiting := [core.id for core in cores if core.inbound.count or core.requests]:
            self._cluster.tell("repeat", sessions=waiting)

    def _forward_again(self, ids: Iterable[str]) -> None:
        for session in self._sessions(ids):
            session.forward_again()

    def _sessions(self, ids: Iterable[str]) -> list[SharedSession]:
        return [each for each in map(self._server.sessions.get, ids) if isinstance(each, SharedSession)]
