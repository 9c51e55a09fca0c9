"""Who the client is, and how it gets its tokens."""

from collections.abc import Mapping
from typing import Literal

import attrs

from ...bindings.urls import Url
from ...errors import Misuse
from ...principal import check_scopes
from ..issuers import check_secure

_PROTECTED = "it protects the login"
_RESERVED = {
    **dict.fromkeys(("state", "code_challenge", "code_challenge_method", "redirect_uri"), _PROTECTED),
    **dict.fromkeys(("response_type", "response_mode"), "the code must come back in the redirect's query"),
    **dict.fromkeys(("request", "request_uri"), "it would replace the other parameters"),
    "client_id": "use client_id",
    "client_secret": "it would pass through the browser",
    "scope": "use scopes",
    "resource": "a token is only ever asked for this server, and send_resource leaves the parameter out",
}


def check_authorize_params(params: Mapping[str, str | None]) -> dict[str, str | None]:
    if not isinstance(params, Mapping):
        raise Misuse("authorize_params must map names to strings")
    for name, value in params.items():
        if not (name and isinstance(name, str) and isinstance(value, str | None)):
            raise Misuse("authorize_params must map names to strings, or to None to leave one out")
        if why := _RESERVED.get(name.lower()):  # Some issuers read names in any letter case.
            raise Misuse(f"authorize_params cannot set {name}: {why}")
    return dict(params)


@attrs.frozen
class IdentityProvider:
    """An enterprise's single sign-on service, and this client's registration there."""

    token_endpoint: str
    client_id: str
    client_secret: str | None = attrs.field(default=None, repr=False)
    assertion_type: Literal["id_token", "saml2"] = "id_token"


@attrs.frozen(kw_only=True)
class OAuthSettings:
    """Who the client is, and how it gets its tokens."""

    grant: Literal["user", "client", "workload", "enterprise"] = "user"
    client_id: str | None = None
    client_secret: str | None = attrs.field(default=None, repr=False)
    private_key: str | None = attrs.field(default=None, repr=False)
    """In PEM, for `private_key_jwt`."""
    key_id: str | None = None
    algorithm: str | None = None
    """By default the usual one for the kind of key."""
    metadata_url: str | None = None
    """Where the application publishes its client ID metadata document."""
    client_name: str = "mcp-sansio"
    issuer: str | None = None
    """The only authorization server to deal with."""
    scopes: tuple[str, ...] = ()
    dpop: bool = False
    """Bind tokens to a key even if the server does not insist on it."""
    allow_private: bool = False
    """Follow discovered URLs to private addresses, as on an intranet."""
    interactive: bool = True
    identity_provider: IdentityProvider | None = None
    assume_pkce: bool = False
    """Log in at an issuer whose metadata says nothing of PKCE. It is still sent."""
    send_resource: bool = True
    """Name the server to the issuer, as `resource` (RFC 8707)."""
    authorize_params: Mapping[str, str | None] = attrs.field(
        factory=dict, converter=check_authorize_params, hash=False, repr=False
    )
    """More parameters for the login page. None leaves one out."""

    def __attrs_post_init__(self) -> None:
        if not self.client_id and (self.client_secret or self.private_key or self.grant == "client"):
            raise Misuse("a client_secret, a private_key and client credentials each need a client_id")
        if self.client_secret and self.private_key:
            raise Misuse("give a client_secret or a private_key, and not both")
        if self.grant == "client" and not (self.client_secret or self.private_key):
            raise Misuse("client credentials need a client_secret or a private_key")
        if (self.grant == "enterprise") != (self.identity_provider is not None):
            raise Misuse("an identity_provider goes with the enterprise grant, which needs one")
        check_scopes(self.scopes)
        if self.metadata_url is not None:
            document = Url.parse(self.metadata_url)
            if document.scheme != "https" or document.path == "/":
                raise Misuse("metadata_url must be an https:// URL with a path")
        if self.issuer is not None:
            check_secure(self.issuer, "the issuer")
        if self.identity_provider is not None:
            check_secure(self.identity_provider.token_endpoint, "the identity provider's token_endpoint")
