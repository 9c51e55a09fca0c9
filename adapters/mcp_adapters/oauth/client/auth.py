"""What a `Client` takes as `auth`, and the kinds of it that need no browser."""

from __future__ import annotations

import importlib.util
import threading
import time
from collections.abc import Callable, Iterable
from ssl import SSLContext
from typing import Any, TypedDict, Unpack

from mcp_core import CallError, Limits, Misuse
from mcp_core.errors import needs_extra
from mcp_core.oauth.client import AuthError, Authorizer, IdentityProvider, OAuthSettings
from mcp_core.oauth.client.effects import Attest, Effect
from mcp_core.oauth.client.errand import Errand
from mcp_core.principal import check_scopes

from .running import Network, Run
from .stores import CredentialStore, MemoryCredentials

Assertion = str | Callable[[str], str]


class Options(TypedDict, total=False):
    """The keyword arguments that the kinds of `Auth` share."""

    client_id: str | None
    client_secret: str | None
    private_key: str | None
    """In PEM, for `private_key_jwt`."""
    key_id: str | None
    algorithm: str | None
    metadata_url: str | None
    """Where the application publishes its client ID metadata document."""
    client_name: str
    issuer: str | None
    """The only authorization server to deal with."""
    scopes: Iterable[str]
    """Asked for on top of those that the server's challenge names."""
    dpop: bool
    allow_private: bool
    """Follow discovered URLs to private addresses, as on an intranet."""
    send_resource: bool
    """Name the server to the issuer, as `resource` (RFC 8707). On by default."""
    store: CredentialStore | None


class Auth:
    """One identity. It may serve any number of clients and servers, on any threads."""

    def __init__(self, options: Options, assertion: Assertion = "", **fixed: Any) -> None:
        settings: dict[str, Any] = {**options, **fixed}
        store, scopes = settings.pop("store", None), settings.pop("scopes", ())
        self.store: CredentialStore = MemoryCredentials() if store is None else store
        self.settings = OAuthSettings(scopes=check_scopes(scopes), **settings)
        self._assertion = assertion
        signs = self.settings.dpop or self.settings.private_key
        if signs and not all(map(importlib.util.find_spec, ("cryptography", "jwt"))):
            raise Misuse(needs_extra("DPoP" if self.settings.dpop else "a private_key", "auth"))

    def _for(self, url: str) -> Authorizer:
        return Authorizer(url, self.settings)

    def _start(
        self,
        errand: Errand,
        tls: SSLContext | None,
        proxy: str | bool,
        limits: Limits,
        submit: Callable[[Callable[[float], object]], object],
    ) -> None:
        def work() -> None:
            try:
                with Run(self, Network(tls, proxy, limits), lambda: errand.cancelled) as run:
                    outcome = run.complete(errand.flow)
            except CallError as error:
                outcome = error
            except BaseException as error:
                said = str(error) if isinstance(error, Misuse) else type(error).__name__
                outcome = AuthError(f"getting a token failed: {said}")
                outcome.__cause__ = error
            submit(lambda now: errand.finish(outcome, now=now, wall=time.time()))

        # The process must not exit between spending a refresh token and storing the next.
        threading.Thread(target=work, name="mcp-sansio oauth", daemon=errand.attended).start()

    def _consult(self, effect: Effect, run: Run) -> str:
        """Perform an effect that involves the application or its user."""
        assert isinstance(effect, Attest)
        assertion = self._assertion(effect.audience) if callable(self._assertion) else self._assertion
        if not isinstance(assertion, str) or not assertion.strip():
            raise Misuse("the assertion must be a string, from a plain function and not an async one")
        return assertion.strip()


class ClientCredentials(Auth):
    """A program that acts for itself, with a `client_id` and a `client_secret` or a `private_key`."""

    def __init__(self, **options: Unpack[Options]) -> None:
        super().__init__(options, grant="client")


class WorkloadIdentity(Auth):
    """A workload that shows a JWT from its platform. A function is given the issuer, and asked each time."""

    def __init__(self, assertion: Assertion, **options: Unpack[Options]) -> None:
        super().__init__(options, assertion, grant="workload")


class EnterpriseIdentity(Auth):
    """A user who has signed on at `provider`. A function is given our client id there, each time."""

    def __init__(self, provider: IdentityProvider, id_token: Assertion, **options: Unpack[Options]) -> None:
        super().__init__(options, id_token, grant="enterprise", identity_provider=provider)
