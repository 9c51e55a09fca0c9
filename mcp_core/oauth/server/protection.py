"""Who may call a server, and where clients get their tokens."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import TYPE_CHECKING

import attrs

from ...errors import Misuse
from ...principal import Principal, check_scopes
from ..issuers import check_secure
from .verifier import OwnVerifier, Verifier, names

if TYPE_CHECKING:
    from ...bindings.http_server.protocols import Authenticator
    from ...bindings.http_server.server import HttpServer


class Protection:
    """Every request needs a bearer token that one of the verifiers accepts. They are asked in order.

    A verifier may be a function, plain or async, from a token to a `Principal`, or to None for a token that
    it does not know. Every request needs all of `scopes`. `implies` gives the narrower scopes that a broad
    one includes. Clients are sent to `authorization_servers`, by default the verifiers' issuers. An accepted
    token is not checked again for `cache_ttl` seconds. `proxies` are for reaching issuers, under the keys
    `http`, `https`, `all` and `no`.
    """

    def __init__(
        self,
        *verifiers: Verifier | Callable[[str], Principal | Awaitable[Principal | None] | None],
        scopes: str | Iterable[str] = (),
        implies: Mapping[str, str | Iterable[str]] | None = None,
        authorization_servers: str | Iterable[str] | None = None,
        cache_ttl: float = 30,
        proxies: Mapping[str, str] | None = None,
    ) -> None:
        if not verifiers or not all(isinstance(one, Verifier) or callable(one) for one in verifiers):
            raise Misuse("protection needs a verifier: JwtVerifier, Introspection, StaticTokens, a function")
        if not 0 <= cache_ttl < float("inf"):
            raise Misuse("cache_ttl is zero or more seconds")
        self.verifiers = [one if isinstance(one, Verifier) else OwnVerifier(one) for one in verifiers]
        self.scopes = check_scopes(scopes)
        self._implies = {broad: check_scopes(narrow) for broad, narrow in (implies or {}).items()}
        if authorization_servers is None:
            authorization_servers = dict.fromkeys(one.issuer for one in self.verifiers if one.issuer)
        self.authorization_servers = names(authorization_servers, "authorization_servers")
        for server in self.authorization_servers:
            check_secure(server, "an authorization server")
        self.cache_ttl = cache_ttl
        self.proxies = dict(proxies or {})

    @property
    def needs_address(self) -> bool:
        return any(verifier.needs_address for verifier in self.verifiers)

    def authenticator(self, server: HttpServer) -> Authenticator:
        from .bearer import BearerAuth  # Settings alone do not load the HTTP binding.

        return BearerAuth(server, self)

    def widen(self, principal: Principal) -> Principal:
        """The principal with every scope that its own imply, however indirectly (2026-07-28,
        basic/authorization).
        """
        held = principal.scopes
        while more := {narrow for broad in held for narrow in self._implies.get(broad, ())} - held:
            held |= more
        return attrs.evolve(principal, scopes=held)
