"""One protected server, and where its metadata may send us."""

import re

import attrs

from ...bindings.headers import JSON, Headers
from ...bindings.http_client.addresses import is_public_address
from ...bindings.http_client.fetch import HttpRequest
from ...bindings.urls import Url, is_loopback
from ...errors import AuthError, Misuse
from ...text import excerpt
from ..issuers import is_secure
from .settings import OAuthSettings

# Resolvers and browsers read a name that ends in a number, such as 0x7f.1, as an address.
_ADDRESS = re.compile(r".*:.*|(.*\.)?(\d+|0x[0-9a-f]*)")


def as_http(url: Url) -> Url:
    """A WebSocket's handshake is an HTTP request, and OAuth knows it by that name."""
    if url.scheme in ("http", "https") and url.credentials is None:
        return url
    return attrs.evolve(url, scheme="https" if url.secure else "http", credentials=None)


def is_private(host: str) -> bool:
    """Whether the host is private, as far as can be told without resolving it."""
    host = host.rstrip(".")
    return is_loopback(host) or (_ADDRESS.fullmatch(host) is not None and not is_public_address(host))


@attrs.frozen
class Site:
    """A server to log in to, with the settings for it."""

    url: Url
    settings: OAuthSettings

    @classmethod
    def at(cls, url: str, settings: OAuthSettings) -> "Site":
        return cls(as_http(Url.parse(url)), settings)

    def covered_by(self, resource: str) -> bool:
        """Whether a token for `resource` is one for this server: that is its URL, or a parent of it."""
        try:
            named = as_http(Url.parse(resource))
        except Misuse:
            return False
        inside = f"{self.url.path}/".startswith(f"{named.path.rstrip('/')}/")
        return named.origin == self.url.origin and inside and named.query in ("", self.url.query)

    def check(self, text: str, what: str) -> Url:
        """Parse a URL that the server or its authorization server named, and refuse it if it is unsafe."""
        try:
            url = Url.parse(text)
        except Misuse as error:
            raise AuthError(f"{what}, {excerpt(text, 100)}, is not usable: {error}") from None
        if url.credentials is not None:
            raise AuthError(f"{what}, {url}, has a user name in it")
        # Endpoints must use HTTPS (2026-07-28, basic/authorization/security-considerations).
        if not is_secure(url):
            raise AuthError(f"{what}, {url}, is not HTTPS")
        if self._must_be_public(url) and is_private(url.host):
            raise AuthError(f"{what}, {url}, is a private address; if that is right, set allow_private")
        return url

    def request(self, url: str, what: str, body: bytes = b"", headers: Headers | None = None) -> HttpRequest:
        """A GET, or with a body a POST. The user's own headers are for the server, and are not sent."""
        checked = self.check(url, what)
        headers = {"user-agent": "mcp-sansio", "accept": JSON, **(headers or {})}
        method = "POST" if body else "GET"
        return HttpRequest(method, checked, headers, body, public_only=self._must_be_public(checked))

    def _must_be_public(self, url: Url) -> bool:
        """Whether the URL must have a public address.

        Configured origins need not, nor those of a private server.
        """
        settings = self.settings
        provider = settings.identity_provider
        chosen = (self.url.origin, settings.issuer, provider.token_endpoint if provider else None)
        if any(text and Url.parse(text).origin == url.origin for text in chosen):
            return False
        return not (settings.allow_private or is_private(self.url.host))
