"""What an `HttpServer` asks of the layers above it: to check tokens, and to find sessions in a store."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from ...wire.envelope import Id
    from .exchange import Exchange
    from .refusals import Refusal
    from .server import HttpServer
    from .sessions import HttpSession


class Authenticator(Protocol):
    """Decides who may use one running server. `BearerAuth`, in oauth/server/bearer.py, implements it."""

    def authenticate(self, exchange: Exchange) -> None:
        """Give the exchange its principal or refuse it, now or later. This may raise `Refusal`."""

    def check_calls(self, exchange: Exchange, message: Any) -> None:
        """Raise `Refusal` if the exchange's principal may not make the calls in this body."""

    def insufficient_scope(self, exchange: Exchange, scopes: Iterable[str]) -> Refusal:
        """The refusal that asks for these scopes."""


class AuthSettings(Protocol):
    """What `HttpSettings` takes as `protection`. Pass a `Protection`, from `mcp_core.oauth.server`."""

    @property
    def needs_address(self) -> bool:
        """Whether tokens can be checked only if the server knows its public URL."""

    def authenticator(self, server: HttpServer) -> Authenticator:
        """Make the authenticator of one running server."""


class SessionFinder(Protocol):
    """Finds sessions that another process may have begun. replicas/session_finder.py implements it."""

    def new_session(self, exchange: Exchange) -> HttpSession:
        """Make the session for an `initialize` request."""

    def find(
        self, exchange: Exchange, id: str, request: Id | None, then: Callable[[HttpSession], None]
    ) -> None:
        """Call `then` with the session, now or later, or refuse the exchange under the id `request`."""

    def forward_legacy(self, exchange: Exchange, id: str, message: Any, size: int) -> None:
        """Pass an HTTP+SSE message to the process that has the session's stream, and answer the POST."""
