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
HEALTH = "/health"
METRICS = "/metrics"
TRANSPORTS = ("http", "sse", "websocket")


def _origins(origins: Iterable[str]) -> frozenset[str]:
    listed = [origins] if isinstance(origins, str) else origins
    # Browser extensions and desktop apps have origins with schemes of their own.
    return frozenset(Url.parse(origin).origin if origin.startswith("http") else origin for origin in listed)


def _transports(transports: Iterable[str] | None) -> frozenset[str] | None:
    if transports is None:
        return None
    chosen = frozenset([transports] if isinstance(transports, str) else transports)
    if not chosen or not chosen.issubset(TRANSPORTS):
        raise Misuse(
            f"transports takes one or more of {', '.join(TRANSPORTS)}, not {sorted(map(str, chosen))}"
        )
    return chosen


def _url(url: str | Url | None) -> Url | None:
    return Url.parse(url) if isinstance(url, str) else url


@attrs.frozen(kw_only=True)
class HttpSettings:
    """Requests are accepted for loopback hosts and origins, and for those of `public_url`.

    `public_url` is the address that clients use, such as `https://example.com/tools/mcp`. Pages from
    `allowed_origins` may call the server too, and get CORS headers; `*` stands for any page.
    With `protection`, every request needs a token. `transports` is any of `http`, `sse` and `websocket`, and
    all by default. `health` and `metrics` add the pages `/health` and `/metrics`.
    """

    public_url: Url | None = attrs.field(default=None, converter=_url)
    allowed_origins: frozenset[str] = attrs.field(default=frozenset(), converter=_origins)
    protection: AuthSettings | None = None
    transports: frozenset[str] | None = attrs.field(default=None, converter=_transports)
    health: bool = False
    metrics: bool = False

    def __attrs_post_init__(self) -> None:
        if self.protection is not None and self.protection.needs_address and self.public_url is None:
            raise Misuse("a token's audience must be checked: set public_url, or the verifier's audience")

    def serves(self, transport: str) -> bool:
        return self.transports is None or transport in self.transports

    def base_path(self, mount: str) -> str:
        """What comes before `/mcp` in the addresses that clients see."""
        public = "" if self.public_url is None else self.public_url.path.rstrip("/")
        return public.removesuffix(ENDPOINT) if public else mount
