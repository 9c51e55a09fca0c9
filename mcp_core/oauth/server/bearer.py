"""Lets a request in once its token has been accepted, and words the refusals (RFC 6750, section 3)."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ...bindings.http_server.pages import Page
from ...bindings.http_server.refusals import Refusal
from ...bindings.http_server.settings import ENDPOINT, LEGACY_MESSAGES, LEGACY_STREAM
from ...errors import INTERNAL_ERROR
from ...principal import Principal
from ...protocol.lists import named_by
from ...wire.codec import Object, encode, member
from ..issuers import TOKEN
from . import addresses
from .token_cache import CheckResult, TokenCache
from .verifier import InvalidToken

if TYPE_CHECKING:
    from ...bindings.http_server.exchange import Exchange
    from ...bindings.http_server.server import HttpServer
    from .protection import Protection

_UNQUOTABLE = re.compile(r'[^ -~]|["\\]')


class BearerAuth:
    """The `Authenticator` of one running `HttpServer`. It also serves the resource metadata (RFC 9728)."""

    def __init__(self, server: HttpServer, protection: Protection) -> None:
        self._hub, self._settings = server.hub, server.settings
        self._protection = protection
        self._tokens = TokenCache(server.hub, protection)
        self._audiences = functools.lru_cache(16)(functools.partial(addresses.audiences, server.settings))
        if protection.authorization_servers:
            for path, endpoint in addresses.metadata_paths(server.settings).items():
                server.pages[path] = Page(functools.partial(self._describe, endpoint), public=True)

    def authenticate(self, exchange: Exchange) -> None:
        """Give the exchange its principal, or refuse it. While that takes time, its body is left unread."""
        # Taken out, so that nothing further on can log it or pass it on.
        scheme, _, token = exchange.headers.pop("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            raise self._challenge(exchange, 401, None, "This server needs a bearer token")
        if not TOKEN.fullmatch(token := token.lstrip(" ")):
            raise self._challenge(exchange, 400, "invalid_request", "The Authorization header is malformed")
        exchange.authenticating = True
        self._tokens.ask(token, self._audiences(exchange.mount), functools.partial(self._decide, exchange))

    def check_calls(self, exchange: Exchange, message: Any) -> None:
        """Refuse a body, even a whole batch, if the token lacks a scope for any of its calls.

        One challenge names all the scopes that are needed (2026-07-28, basic/authorization).
        """
        view = self._hub.view_of(exchange.principal)
        needed: list[str] = []
        for request in message if type(message) is list else [message]:
            named = named_by(member(request, "method"), member(request, "params"))
            if named is not None and (entry := view.find(*named)) is not None:
                needed += entry.scopes
        if needed and exchange.principal is not None and not exchange.principal.scopes.issuperset(needed):
            raise self.insufficient_scope(exchange, needed)

    def _decide(self, exchange: Exchange, result: CheckResult) -> None:
        if exchange.finished:
            return
        if isinstance(result, InvalidToken):
            exchange.refuse(self._challenge(exchange, 401, "invalid_token", str(result)))
        elif not isinstance(result, Principal):
            exchange.refuse(Refusal(503, result, INTERNAL_ERROR, {"retry-after": "5"}))
        elif not result.scopes.issuperset(self._protection.scopes):
            exchange.refuse(self.insufficient_scope(exchange, ()))
        else:
            exchange.admit(result)

    def insufficient_scope(self, exchange: Exchange, scopes: Iterable[str]) -> Refusal:
        needed = " ".join(dict.fromkeys([*self._protection.scopes, *scopes]))
        return self._challenge(exchange, 403, "insufficient_scope", f"This needs the scopes {needed}", needed)

    def _challenge(
        self, exchange: Exchange, status: int, error: str | None, message: str, scope: str | None = None
    ) -> Refusal:
        endpoint = LEGACY_STREAM if exchange.path in (LEGACY_STREAM, LEGACY_MESSAGES) else ENDPOINT
        described = bool(self._protection.authorization_servers)
        parameters = {
            "error": error,
            "error_description": error and message[:300],
            "scope": scope or " ".join(self._protection.scopes),
            "resource_metadata": described and addresses.metadata_url(self._settings, exchange, endpoint),
        }
        written = [f'{name}="{_UNQUOTABLE.sub("?", value)}"' for name, value in parameters.items() if value]
        challenge = ", ".join(written) or 'realm="mcp"'  # The scheme cannot stand alone.
        return Refusal(status, message, headers={"www-authenticate": f"Bearer {challenge}"})

    def _describe(self, endpoint: str, exchange: Exchange) -> None:
        document: Object = {
            "resource": addresses.resource(self._settings, exchange, endpoint),
            "authorization_servers": self._protection.authorization_servers,
            "bearer_methods_supported": ["header"],
            "resource_name": self._hub.info.get("title", self._hub.info["name"]),
        }
        # This is the minimal set (2026-07-28, basic/authorization). A client learns a tool's own scopes from
        # a challenge.
        if self._protection.scopes:
            document["scopes_supported"] = self._protection.scopes
        exchange.respond(200, encode(document))
