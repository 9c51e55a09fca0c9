"""The checks on a request's head that keep web pages and misdirected requests away from a local server."""

import functools
import ipaddress
import re

from ...errors import HEADER_MISMATCH, INVALID_REQUEST, Misuse
from ...text import excerpt
from ..headers import Headers
from ..urls import Url, is_loopback
from .exchange import Exchange
from .refusals import Refusal
from .settings import HEALTH, METRICS, HttpSettings

_SINGLE = ("host", "origin", "authorization", "content-type", "content-length", "last-event-id")
_HOST = re.compile(r"(?:([\w.-]++)|\[([0-9a-f]*+:[0-9a-f:.]++(?:%\w++)?)\])(?::\d*+)?", re.ASCII)


def check_head(exchange: Exchange, repeated: set[str], settings: HttpSettings) -> None:
    """Refuse repeated headers, and a foreign Host or Origin.

    That stops DNS rebinding. A foreign Origin must get a 403 (2026-07-28, basic/transports/streamable-http).
    """
    for name in repeated:
        if name in _SINGLE or name.startswith("mcp-"):
            code = HEADER_MISMATCH if name.startswith("mcp-") else INVALID_REQUEST
            raise Refusal(400, f"The header {excerpt(name, 80)} is repeated", code)
    headers = exchange.headers
    public, host, origin = settings.public_url, headers.get("host", ""), headers.get("origin")
    if origin is not None and not _is_listed(origin, settings) and not _is_own_origin(origin, public):
        raise Refusal(403, f"The origin {excerpt(origin, 100)} is not allowed; add it to allowed_origins")
    if not _is_own_host(host, public and public.host) and not _is_probe(exchange, host):
        raise Refusal(
            421,
            f"This server does not answer for the host {excerpt(host, 100)}. "
            "If that is its address, set public_url (--public-url on the command line)",
        )


def cors_headers(headers: Headers, settings: HttpSettings, *, preflight: bool) -> Headers:
    origin = headers.get("origin")
    if origin is None or not _is_listed(origin, settings):
        return {}
    answer = {
        "access-control-allow-origin": origin,
        "access-control-expose-headers": "mcp-session-id, www-authenticate",
        "vary": "origin",
    }
    if preflight:
        answer["access-control-allow-methods"] = "GET, POST, DELETE"
        answer["access-control-allow-headers"] = headers.get("access-control-request-headers", "")
        answer["access-control-max-age"] = "600"
    return answer


@functools.lru_cache(16)
def _is_own_host(host: str, public: str | None) -> bool:
    name = _name_in(host)
    return is_loopback(name) or name == public


def _is_probe(exchange: Exchange, host: str) -> bool:
    """Whether it asks for the health or the metrics of a machine that it names by address, or not at all.

    DNS rebinding cannot do that, since a browser always sends the name that it looked up.
    """
    if exchange.method not in ("GET", "HEAD") or exchange.path.removesuffix("/") not in (HEALTH, METRICS):
        return False
    try:
        ipaddress.ip_address(_name_in(host))
    except ValueError:
        return not host
    return True


def _name_in(host: str) -> str:
    """The name in a Host header, or an empty string if the header is more than a name and a port.

    A proxy might read such a header as another host than we do.
    """
    found = _HOST.fullmatch(host.lower())
    return found[1] or found[2] if found else ""


def _is_listed(origin: str, settings: HttpSettings) -> bool:
    return origin in settings.allowed_origins or "*" in settings.allowed_origins


def _is_own_origin(origin: str, public: Url | None) -> bool:
    try:
        url = Url.parse(origin)
    except Misuse:
        return False
    return is_loopback(url.host) or (public is not None and url.origin == public.origin)
