"""The HTTP+SSE transport (2024-11-05, basic/transports).

One GET stream carries all that the server sends, and each message from the client is a POST.
"""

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
    """The link of one HTTP+SSE session. As on a pipe, all output is in one order. It ends with its stream."""

    def __init__(self, server: HttpServer, exchange: Exchange) -> None:
        server.take_place(exchange.principal)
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

    def receive(
        self, message: Any, principal: Principal | None, size: int, via: Exchange | None = None
    ) -> None:
        """Take a POSTed message. While the client is not reading its stream, a request raises `Refusal`."""
        limit = self._server.hub.limits.connection_bytes
        if self.unread > limit and not _needs_no_response(message):
            raise busy("connection_bytes", limit)
        # The stream cannot be reopened with a new token, so the token of each POST extends it.
        self._exchange.end_with_token(principal)
        self.session.receive(message, now=self.agenda.now, principal=principal, size=size, via=via)

    def send(self, send: Send) -> None:
        self._exchange.write(write_event(send.data), send)
        self.congested = self._exchange.outbox.congested

    def release(self, route: Any) -> None:
        pass

    def close(self, session: object) -> None:
        self._exchange.finish()
        self._server.forget(self)

    def _relieved(self) -> None:
        self.congested = False
        self.session.resume(now=self.agenda.now)


def _needs_no_response(message: Any) -> bool:
    parsed = parse(message) if type(message) is dict else None
    return isinstance(parsed, IncomingResponse) or (isinstance(parsed, IncomingRequest) and parsed.id is None)
