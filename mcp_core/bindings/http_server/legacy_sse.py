"""The HTTP+SSE transport of 2024-11-05: one stream for all that the server says, and a POST for the rest."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from ...actions import Send
from ...machine.link import Link
from ...principal import Principal
from ...server.session import ServerSession
from ...wire.envelope import IncomingRequest, IncomingResponse, parse
from ...wire.sse import write_event
from .exchange import Exchange
from .refusals import busy
from .settings import LEGACY_MESSAGES

if TYPE_CHECKING:
    from .server import HttpServer


class LegacySession(Link):
    """It has the pipe's rules, and ends with its stream."""

    def __init__(self, server: HttpServer, exchange: Exchange) -> None:
        super().__init__(server.agenda)
        self.principal = exchange.principal
        self.session = ServerSession(server.hub, self)
        self._server = server
        self._exchange = exchange
        exchange.on_lost = lambda: self.session.close(now=self.agenda.now)
        exchange.on_relieved = self._relieved
        base = quote(server.settings.base_path(exchange.mount), safe="/%")
        endpoint = f"{base}{LEGACY_MESSAGES}?session_id={self.session.id}"
        exchange.start_stream(write_event(endpoint.encode(), name="endpoint"))

    @property
    def unread(self) -> int:
        return self._exchange.outbox.size

    def receive(self, message: Any, principal: Principal | None, size: int) -> None:
        """Where a pipe would stop reading, this raises a `Refusal` for whatever asks for a response."""
        limit = self._server.hub.limits.connection_bytes
        if self.unread > limit and not _needs_no_response(message):
            raise busy("connection_bytes", limit)
        self._exchange.end_with_token(principal)  # The stream cannot be opened again.
        self.session.receive(message, now=self.agenda.now, principal=principal, size=size)

    def send(self, send: Send) -> None:
        self._exchange.write(write_event(send.data), send)
        self.congested = self._exchange.outbox.congested

    def release(self, route: Any) -> None:
        pass

    def close(self, session: object) -> None:
        self._exchange.finish()
        self._server.sessions.pop(self.session.id, None)

    def _relieved(self) -> None:
        self.congested = False
        self.session.resume(now=self.agenda.now)


def _needs_no_response(message: Any) -> bool:
    parsed = parse(message) if type(message) is dict else None
    return isinstance(parsed, IncomingResponse) or (isinstance(parsed, IncomingRequest) and parsed.id is None)
