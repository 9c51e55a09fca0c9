"""What the HTTP client needs of a cookie jar. Cookies expire by the wall clock, so the driver keeps them."""

from collections.abc import Iterable
from typing import Protocol

from ..headers import Headers
from ..urls import Url


class Cookies(Protocol):
    """The cookies of one client, such as the one by which a load balancer keeps it on one node."""

    @property
    def secrets(self) -> tuple[str, ...]:
        """The values that it holds or has lately held, so that they can be removed from text."""

    def store(self, url: Url, set_cookies: list[str]) -> None:
        """Take the `Set-Cookie` headers of a response from this URL."""

    def header(self, url: Url) -> str:
        """The `Cookie` header for a request to this URL, or nothing."""


def with_cookies(headers: Headers, stored: str) -> Headers:
    """Add the stored cookies. One that the user gave in `headers` goes as it was given."""
    own = [pair.strip() for pair in headers.get("cookie", "").split(";") if pair.strip()]
    names = {pair.partition("=")[0] for pair in own}
    added = [pair for pair in stored.split("; ") if pair.partition("=")[0] not in names]
    return {**headers, "cookie": "; ".join(own + added)}


def hide(text: bytes, secrets: Iterable[str]) -> bytes:
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret.encode("latin-1", "replace"), b"[hidden]")
    return text
