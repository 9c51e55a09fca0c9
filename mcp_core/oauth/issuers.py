"""What clients and protected servers both know about talking to an authorization server."""

import base64
import re
from urllib.parse import quote

from ..bindings.http_client.fetch import HttpResponse
from ..bindings.urls import Url, is_loopback
from ..errors import Misuse
from ..wire.codec import Object, decode

TOKEN = re.compile(r"[!-~]+")
"""What can go in a header. It is wider than RFC 6750's b64token, which many services' keys do not fit."""
DOCUMENT_BYTES = 1024 * 1024
"""The largest answer that is read: metadata, keys or a token."""


def is_secure(url: Url) -> bool:
    return url.scheme == "https" or (url.scheme == "http" and is_loopback(url.host))


def check_secure(text: str, what: str) -> Url:
    url = Url.parse(text)
    if url.credentials or not is_secure(url):
        raise Misuse(f"{what} must be an https:// URL with no password, or an http:// one on loopback")
    return url


def basic_authorization(client_id: str, secret: str, *, encoded: bool = True) -> str:
    """RFC 6749, section 2.3.1: both halves are form-encoded first, though some issuers do not decode them.

    A space is written as `%20`, since the official SDK's issuer reads `+` as it is.
    """
    halves = (quote(half, safe="", errors="replace") if encoded else half for half in (client_id, secret))
    return f"Basic {base64.b64encode(':'.join(halves).encode(errors='replace')).decode()}"


def same_issuer(one: str, other: str) -> bool:
    """Whether they differ at most in a final slash, which leads to the same metadata (RFC 8414, section 3.1).

    It is not for the `iss` of a redirect or a token, which must be exactly as the metadata spells it.
    """
    return one.removesuffix("/") == other.removesuffix("/")


def metadata_urls(issuer: Url) -> list[str]:
    """The URLs to try for an issuer's metadata: those of RFC 8414, then those of OpenID Connect Discovery.

    The order is fixed (2026-07-28, basic/authorization/authorization-server-discovery).
    """
    origin, path = issuer.origin, issuer.path.rstrip("/")
    urls = [
        f"{origin}/.well-known/oauth-authorization-server{path}",
        f"{origin}/.well-known/openid-configuration{path}",
        f"{origin}{path}/.well-known/openid-configuration",
    ]
    return list(dict.fromkeys(urls))


def json_object(response: HttpResponse) -> Object:
    """The body as a JSON object, or an empty one if it is anything else."""
    try:
        value = decode(response.body)
    except ValueError:
        return {}
    return value if type(value) is dict else {}
