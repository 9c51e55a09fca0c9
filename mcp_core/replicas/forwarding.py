"""A client's message that has come to the wrong replica, and goes on over the bus."""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING, Any

import attrs

from ..bindings.http_server.exchange import Exchange
from ..bindings.http_server.legacy_sse import LegacySession
from ..bindings.http_server.refusals import Refusal, busy, no_such_session
from ..errors import ProtocolError
from ..machine.agenda import Timer
from ..principal import Principal
from ..wire.codec import Object, decode, encode, trimmed
from ..wire.envelope import Malformed
from .cluster import Cluster, Done

if TYPE_CHECKING:
    from ..bindings.http_server.server import HttpServer

_PER_MESSAGE = 128
"""Roughly what Python spends on a message that is kept, beyond its text."""


def portable(message: Any) -> Any:
    """The message in a form that can go on the bus.

    A response that could not be decoded becomes one with a null result, which fails the same question.
    """
    return {"jsonrpc": "2.0", "id": message.id, "result": None} if isinstance(message, Malformed) else message


def acknowledge(exchange: Exchange, status: int = 202) -> Done:
    """A callback that answers the exchange with `status`, or with the store's error so the client retries."""

    def done(error: ProtocolError | None) -> None:
        if exchange.finished:
            return
        if error is None:
            exchange.respond(status)
        else:
            exchange.refuse(error)

    return done


class Forwarder:
    """Passes a session's answers and cancellations to whichever replica has the call.

    A replica that is off the bus at that moment gets nothing, though the client gets 202. So each message is
    kept for `task_lease`, to be published again after a gap.
    """

    def __init__(self, cluster: Cluster, session: str, principal: Principal | None) -> None:
        self._cluster = cluster
        self._session = session
        self._principal = principal
        self._kept: deque[tuple[float, bytes]] = deque()
        self._bytes = 0
        self._timer = Timer(cluster.agenda, self._trim)

    def forward(self, message: Any, on_published: Done | None = None) -> None:
        self._cluster.tell("message", on_published, session=self._session, message=message)
        data = trimmed(encode(message))
        self._kept.append((self._cluster.agenda.now, data))
        self._bytes += len(data) + _PER_MESSAGE
        self._trim()

    def repeat(self) -> None:
        for sent_at, data in self._kept:
            age = float(self._cluster.agenda.now - sent_at)
            self._cluster.tell("again", session=self._session, message=decode(data), age=age)

    def close(self) -> None:
        self._clear()
        self._trim()

    def shed(self, limit: str, value: int) -> None:
        self._clear()

    def _clear(self) -> None:
        self._kept.clear()
        self._bytes = 0

    def _trim(self) -> None:
        hub, kept = self._cluster.hub, self._kept
        life, room = hub.limits.task_lease, hub.limits.connection_bytes
        while kept and (kept[0][0] + life <= hub.agenda.now or self._bytes > room):
            self._bytes -= len(kept.popleft()[1]) + _PER_MESSAGE
        if kept:
            self._timer.start_at(kept[0][0] + life)
        else:
            self._timer.stop()
        hub.budgets.unread.count(self, self._bytes, self._principal)


class LegacyForwarder:
    """Passes the POSTs of an HTTP+SSE session to the replica that has its stream."""

    def __init__(self, server: HttpServer, cluster: Cluster) -> None:
        self._server = server
        self._cluster = cluster
        cluster.on("legacy", self._take)

    def forward(self, exchange: Exchange, id: str, message: Any, size: int) -> None:
        def replied(status: Any) -> None:
            if status == 503:
                done(busy("connection_bytes", self._server.hub.limits.connection_bytes))
            else:
                done(None if status == 202 else no_such_session())

        def published(error: ProtocolError | None) -> None:
            if error is not None:
                done(error)

        done, principal = acknowledge(exchange), exchange.principal
        self._cluster.ask(
            "legacy",
            replied,
            published,
            session=id,
            message=portable(message),
            size=size,
            principal=principal.identity if principal else None,
            scopes=sorted(principal.scopes) if principal else [],
            expires_at=principal.expires_at if principal else None,
        )

    def _take(self, message: Object) -> int | None:
        """Receive a forwarded message, and return the status for its POST, or None if the session is not
        here.
        """
        legacy = self._server.sessions.get(message["session"])
        if not isinstance(legacy, LegacySession):
            return None
        principal = legacy.principal
        if message["principal"] != (principal.identity if principal else None):
            return 404
        if principal is not None:  # Claims stay off the bus, so they are those of the stream's token.
            principal = attrs.evolve(principal, scopes=message["scopes"], expires_at=message["expires_at"])
        try:
            legacy.receive(message["message"], principal, message["size"])
        except Refusal as refusal:
            return refusal.status
        return 202
