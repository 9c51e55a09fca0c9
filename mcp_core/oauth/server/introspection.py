"""Asks the issuer about each token, as in RFC 7662."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING
from urllib.parse import urlencode

from ...principal import Principal
from ..issuers import basic_authorization, check_secure
from .claims import check_audience_claim, principal_from
from .flow_runner import Shared
from .issuer import ask, find_endpoint
from .verifier import Check, UnknownToken, Verifier, names

if TYPE_CHECKING:
    from .flow_runner import Flow, FlowRunner


class Introspection(Verifier):
    """For opaque tokens. `client_id` and `client_secret` are this server's own, at the issuer.

    `audience` is by default the server's public URL, and `endpoint` comes from the issuer's metadata.
    `audience_claim` is the claim that must hold the audience.
    """

    issuer: str

    def __init__(
        self,
        issuer: str,
        *,
        client_id: str,
        client_secret: str,
        audience: str | Iterable[str] | None = None,
        audience_claim: str = "aud",
        endpoint: str | None = None,
    ) -> None:
        check_secure(issuer, "the issuer")
        self.issuer = issuer
        self._audiences = frozenset(names(audience, "the audience"))
        self._audience_claim = check_audience_claim(audience_claim, self._audiences)
        self.needs_address = not self._audiences
        self._endpoint = None if endpoint is None else check_secure(endpoint, "the introspection endpoint")
        self._headers = {
            "authorization": basic_authorization(client_id, client_secret),
            "content-type": "application/x-www-form-urlencoded",
        }

    def start(self, runner: FlowRunner) -> Check:
        discovered = Shared(runner, lambda: find_endpoint(self.issuer, "introspection_endpoint"))

        def check(token: str, addresses: frozenset[str]) -> Flow[Principal]:
            endpoint = self._endpoint or (yield from discovered.get(runner.limits.key_age))
            form = urlencode({"token": token, "token_type_hint": "access_token"})
            claims = yield from ask(endpoint, self._headers, form.encode())
            if claims.get("active") is not True:
                raise UnknownToken("The token is unknown, revoked or expired")
            audiences = self._audiences or addresses
            return principal_from(claims, self.issuer, audiences, self._audience_claim, runner.wall_clock())

        return check
