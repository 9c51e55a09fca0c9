"""HTTP as another SDK's server expects it: Starlette requests, its own token checks and its own routes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

import anyio
import attrs
from mcp.server.auth.middleware.auth_context import auth_context_var
from starlette.requests import Request as StarletteRequest

from mcp_core import Misuse, Principal, ProtocolError
from mcp_core.errors import INVALID_REQUEST
from mcp_core.wire.codec import encode

from .sdk import Authorization

if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable, Mapping

    from mcp_core.http import HttpServer, HttpSettings

    from ..app.routes import Request, Response


class _Claims(dict[str, Any]):
    """A token's claims. The core takes the token out of the headers, and the SDK's own check needs it."""

    token: str


def http_request(
    headers: Mapping[str, str], method: str = "POST", path: str = "/mcp", query: str = ""
) -> Any:
    pairs = [(name.encode("latin-1"), value.encode("latin-1", "replace")) for name, value in headers.items()]
    scope = {"type": "http", "method": method, "path": path, "query_string": query.encode(), "headers": pairs}
    return StarletteRequest({**scope, "scheme": "http", "root_path": "", "http_version": "1.1"})


async def authenticate(authorization: Authorization, request: Any) -> Any:
    """Have the server's own verifier judge the request, as its middleware would. Gives the user or None."""
    found = await authorization.backend.authenticate(request)
    if found is None:
        return None
    request.scope["auth"], request.scope["user"] = found
    auth_context_var.set(found[1])
    return found[1]


def with_token(headers: Mapping[str, str], principal: Principal | None) -> Mapping[str, str]:
    if principal is None or not isinstance(principal.claims, _Claims):
        return headers
    return {**headers, "authorization": f"Bearer {principal.claims.token}"}


async def admit(authorization: Authorization, request: Any) -> None:
    """Each request is checked again here, whatever stood in front: a reload may have added the check."""
    user = await authenticate(authorization, request)
    if user is None or not set(user.scopes).issuperset(authorization.scopes):
        raise ProtocolError(INVALID_REQUEST, "This server's own check does not accept the request's token")


def protected(settings: HttpSettings, authorization: Authorization) -> HttpSettings:
    """Put the server's own verifier at the door, where a client is told how to log in."""
    from mcp_core.oauth.server import Protection

    async def verify(token: str) -> Principal | None:
        user = await authenticate(authorization, http_request({"authorization": f"Bearer {token}"}))
        if user is None:
            return None
        found = user.access_token
        claims = _Claims(getattr(found, "claims", None) or {})
        claims.token = token
        subject = getattr(found, "subject", None) or claims.get("sub") or found.client_id
        issuer = str(claims.get("iss", ""))
        # The door requires what it tells clients to ask for, so those stand for the scopes that are needed.
        scopes = {*found.scopes, *door} if set(found.scopes).issuperset(authorization.scopes) else ()
        return Principal(str(subject), issuer, found.client_id, scopes, claims, found.expires_at or None)

    if settings.protection is not None:
        raise Misuse("this server checks tokens itself, so it takes no other protection")
    door = authorization.asked or authorization.scopes
    protection = Protection(verify, scopes=door, authorization_servers=authorization.issuers)
    url: Any = settings.public_url or authorization.url
    return attrs.evolve(settings, protection=protection, public_url=url)


def describe(http: HttpServer, authorization: Authorization) -> None:
    """Name the resource as the server does (RFC 9728). We would add /mcp to a bare origin, and it may refuse
    a token for that.
    """
    from mcp_core.bindings.http_server.pages import Page
    from mcp_core.oauth.server.addresses import metadata_paths

    document = {"resource": authorization.url, "authorization_servers": authorization.issuers}
    body = encode(document | ({"scopes_supported": authorization.asked} if authorization.asked else {}))
    for path in metadata_paths(http.settings).keys() & http.pages.keys():
        http.pages[path] = Page(lambda exchange: exchange.respond(200, body), public=True)


def route_function(
    route: Any, authorization: Authorization | None
) -> Callable[[Request], Awaitable[Response]]:
    """One of our routes that runs a Starlette route. Its response is sent when it is complete."""
    from ..app.routes import Response

    if not getattr(route, "methods", None):
        raise Misuse("it is no plain route")

    async def serve(request: Request) -> Response:
        own = http_request(request.headers, request.method, request.path, urlencode(request.query))
        if authorization is not None:
            await authenticate(authorization, own)
        sent: list[Any] = []
        unread = [{"type": "http.request", "body": request.body}]

        async def receive() -> Any:
            return unread.pop() if unread else await anyio.sleep_forever()

        async def send(message: Any) -> None:
            sent.append(message)

        await route.app(own.scope, receive, send)
        headers = {name.decode(): value.decode("latin-1") for name, value in sent[0].get("headers", ())}
        headers.pop("content-length", None)
        return Response(b"".join(part.get("body", b"") for part in sent[1:]), sent[0]["status"], headers)

    return serve
