"""A client's message that has come to the wrong replica, and goes on over the bus."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import attrs

from ..bindings.http_server.exchange import Exchange
from ..bindings.http_server.legacy_sse import LegacySession
from ..bindings.http_server.refusals import Refusal, busy, no_such_session
from ..errors import ProtocolError
from ..wire.codec import Object
from ..wire.envelope import Malformed
from .cluster import Cluster, Done

if TYPE_CHECKING:
    from ..bindings.http_server.server import HttpServer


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
