"""The requests that a protected server makes to an authorization server."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...bindings.headers import JSON, Headers
from ...bindings.http_client.fetch import HttpRequest
from ...bindings.urls import Url, is_loopback
from ...errors import Misuse
from ...text import excerpt
from ...wire.codec import Object
from ..issuers import check_secure, json_object, metadata_urls
from .verifier import Unavailable

if TYPE_CHECKING:
    from .flow_runner import Flow


def find_endpoint(issuer: str, name: str) -> Flow[Url]:
    """Fetch the issuer's metadata (RFC 8414), and return the URL that it has under `name`."""
    home, problem = Url.parse(issuer), f"{issuer} publishes no metadata"
    for place in metadata_urls(home):
        response = yield _request(Url.parse(place))
        if response.status >= 500:
            problem = f"{issuer} answered with HTTP {response.status}"
        elif response.status != 200 or not (metadata := json_object(response)):
            continue
        elif metadata.get("issuer") != issuer:  # RFC 8414, section 3.3
            problem = f"the metadata of {issuer} names the issuer {excerpt(metadata.get('issuer'))}"
        elif type(metadata.get(name)) is not str:
            problem = f"the metadata of {issuer} has no {name}"
        else:
            try:
                url = check_secure(metadata[name], "it")
            except Misuse as error:
                raise Unavailable(f"the {name} of {issuer} cannot be used: {error}") from None
            if is_loopback(url.host) and not is_loopback(home.host):
                raise Unavailable(f"the {name} of {issuer} is on this machine, and the issuer is not")
            return url
    raise Unavailable(problem)


def ask(url: Url, headers: Headers | None = None, body: bytes = b"") -> Flow[Object]:
    response = yield _request(url, headers, body)
    if response.status != 200:  # The body is left out, since it may repeat the token.
        raise Unavailable(f"{url} answered with HTTP {response.status}")
    if not (found := json_object(response)):
        raise Unavailable(f"{url} did not answer with a JSON object")
    return found


def _request(url: Url, headers: Headers | None = None, body: bytes = b"") -> HttpRequest:
    headers = {"accept": JSON, "user-agent": "mcp-sansio", **(headers or {})}
    return HttpRequest("POST" if body else "GET", url, headers, body, repeatable=True, traffic="calls")
