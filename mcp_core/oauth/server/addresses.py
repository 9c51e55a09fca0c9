"""The names by which a protected server is known, and where it describes itself (RFC 9728)."""

from __future__ import annotations

from typing import TYPE_CHECKING
from urllib.parse import quote

from ...bindings.http_server.settings import ENDPOINT, LEGACY_STREAM

if TYPE_CHECKING:
    from ...bindings.http_server.exchange import Exchange
    from ...bindings.http_server.settings import HttpSettings

WELL_KNOWN = "/.well-known/oauth-protected-resource"


def audiences(settings: HttpSettings, mount: str) -> frozenset[str]:
    """The audiences that a token for this server may have.

    They never come from the Host header, or the holder of another server's token could choose them.
    """
    public = settings.public_url
    if public is None:
        return frozenset()
    base = public.origin + _base(settings, mount)
    return frozenset({base + ENDPOINT, base + LEGACY_STREAM, str(public).rstrip("/")})


def resource(settings: HttpSettings, exchange: Exchange, endpoint: str) -> str:
    """What a client of this endpoint is to ask a token for. Clients check that it covers their URL."""
    public = settings.public_url
    if endpoint == ENDPOINT and public is not None and public.path != "/":
        return str(public).rstrip("/")
    return _origin(settings, exchange) + _base(settings, exchange.mount) + endpoint


def metadata_url(settings: HttpSettings, exchange: Exchange, endpoint: str) -> str:
    """The URL of the resource metadata. It is below our path prefix, since only that is sure to reach us."""
    return _origin(settings, exchange) + _base(settings, exchange.mount) + WELL_KNOWN + endpoint


def metadata_paths(settings: HttpSettings) -> dict[str, str]:
    """Each path at which metadata is served, with the endpoint that it describes.

    The paths that have our prefix after the well-known part are RFC 9728's form, which a router may send to
    us.
    """
    base = settings.base_path("")
    paths = {WELL_KNOWN: ENDPOINT, WELL_KNOWN + base: ENDPOINT}
    for endpoint in (ENDPOINT, LEGACY_STREAM):
        paths[WELL_KNOWN + endpoint] = paths[WELL_KNOWN + base + endpoint] = endpoint
    return paths


def _base(settings: HttpSettings, mount: str) -> str:
    return quote(settings.base_path(mount), safe="%/:@!$&'()*+,;=~")


def _origin(settings: HttpSettings, exchange: Exchange) -> str:
    if settings.public_url is not None:
        return settings.public_url.origin
    return f"http://{quote(exchange.headers.get('host', ''), safe=':[]')}"
