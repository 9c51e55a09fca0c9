"""Where a server is reached, and from which web pages."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import attrs

from ...errors import Misuse
from ..urls import Url

if TYPE_CHECKING:
    from .protocols import AuthSettings

ENDPOINT = "/mcp"
LEGACY_STREAM = "/sse"
LEGACY_MESSAGES = "/messages"


def _origins(origins: Iterable[str]) -> frozenset[str]:
    listed = [origins] if isinstance(origins, str) else origins
    # Browser extensions and desktop apps have origins with schemes of their own.
    return frozenset(Url.parse(origin).origin if origin.startswith("http") else origin for origin in listed)


def _url(url: str | Url | None) -> Url | None:
    return Url.parse(url) if isinstance(url, str) else url


@attrs.frozen(kw_only=True)
class HttpSettings:
    """Requests are accepted for loopback hosts and origins, and for those of `public_url`.

    `public_url` is the address that clients use, such as `https://example.com/tools/mcp`. Pages from
    `allowed_origins` may call the server too, and get CORS headers; `*` stands for any page.
    With `protection`, every request needs a token.
    """

    public_url: Url | None = attrs.field(default=None, converter=_url)
    allowed_origins: frozenset[str] = attrs.field(default=frozenset(), converter=_origins)
    protection: AuthSettings | None = None

    def __attrs_post_init__(self) -> None:
        if self.protection is not None and self.protection.needs_address and self.public_url is None:
            raise Misuse("a token's audience must be checked: set public_url, or the verifier's audience")

    def base_path(self, mount: str) -> str:
        """What comes before `/mcp` in the addresses that clients see."""
        public = "" if self.public_url is None else self.public_url.path.rstrip("/")
        return public.removesuffix(ENDPOINT) if public else mount
