"""URLs, taken apart for connecting and for comparing origins."""

import functools
import ipaddress
from urllib.parse import quote, unquote, urljoin, urlsplit

import attrs

from ..errors import Misuse

_PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443}


@attrs.frozen
class Url:
    """Its `str` leaves out the query and the credentials, so that it is safe in a message."""

    scheme: str
    host: str
    port: int
    path: str
    query: str = attrs.field(default="", repr=False)
    credentials: str | None = attrs.field(default=None, repr=False)
    """`user:password`, where the URL had them."""

    @classmethod
    def parse(cls, text: str) -> "Url":
        """Raises `Misuse`, whose message does not repeat the URL, since it may hold a secret."""
        if not text.isascii() and any("\ud800" <= character <= "\udfff" for character in text):
            raise Misuse("the URL has bytes that are not Unicode text")
        try:
            parts = urlsplit(text.strip())
            host, port = (parts.hostname or "").encode("idna").decode(), parts.port
            path, query = (quote(part, safe="%/:@!$&'()*+,;=?[]~") for part in (parts.path, parts.query))
        except ValueError:
            raise Misuse("the URL's host or port is not valid") from None
        if parts.scheme not in _PORTS:
            raise Misuse("a URL must start with http://, https://, ws:// or wss://")
        if not host or not all(character.isalnum() or character in "-._:%" for character in host):
            raise Misuse("the URL's host is missing or not valid")
        credentials = None if parts.username is None else unquote(f"{parts.username}:{parts.password or ''}")
        return cls(
            parts.scheme,
            host,
            _PORTS[parts.scheme] if port is None else port,
            path or "/",
            query,
            credentials,
        )

    @property
    def secure(self) -> bool:
        return self.scheme in ("https", "wss")

    @property
    def host_and_port(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @functools.cached_property
    def authority(self) -> str:
        """As in a Host header."""
        return self.host_and_port.removesuffix(f":{_PORTS[self.scheme]}")

    @functools.cached_property
    def origin(self) -> str:
        return f"{self.scheme}://{self.authority}"

    @property
    def target(self) -> str:
        return f"{self.path}?{self.query}" if self.query else self.path

    @property
    def absolute(self) -> str:
        """With the query, as an HTTP library needs it."""
        return self.origin + self.target

    def join(self, reference: str) -> "Url":
        try:
            joined = urljoin(self.absolute, reference)
        except ValueError:
            raise Misuse("the URL's host or port is not valid") from None
        return Url.parse(joined)

    def __str__(self) -> str:
        return self.origin + self.path


def is_loopback(host: str) -> bool:
    if host in ("127.0.0.1", "localhost"):
        return True
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.endswith(".localhost")
