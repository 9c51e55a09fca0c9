"""The checks of who gets in: a web page from elsewhere, and a client with no token."""

import re

import attrs

from ..bindings.headers import JSON, SSE
from ..bindings.http_client.fetch import HttpRequest, HttpResponse, Transport
from ..bindings.urls import Url, is_loopback
from ..errors import METHOD_NOT_FOUND, AuthError, CallError, CallTimeout, HttpError, RemoteError
from ..oauth.client.challenge import Challenge, read_challenge
from ..oauth.client.discovery import Provider, discover
from ..oauth.client.errors import NotOAuth
from ..oauth.client.settings import OAuthSettings
from ..oauth.client.site import Site, as_http
from ..text import excerpt
from .methods import harmless
from .strict import quote
from .visit import Script, Visit
from .web import describe, probe

FOREIGN_ORIGIN = "https://doctor.invalid"


def check_origin(visit: Visit, url: Url, *, protected: bool) -> Script[None]:
    """A server must refuse a foreign `Origin` (2026-07-28, basic/transports/streamable-http).

    The visit's binding sends one, and is otherwise like the one that was served.
    """
    error = yield from visit.connect()
    if error is None:
        rule = "open-origin" if is_loopback(url.host) and not protected else "any-origin"
        evidence = f"Origin: {FOREIGN_ORIGIN} -> {excerpt(quote(visit.session.greeting), 100)}"
        visit.violate(rule, "a request from a foreign web page was served", evidence)
    elif isinstance(error, RemoteError) or re.search("HTTP (400|403|421)", str(error)):
        status = f" with {error.status}" if isinstance(error, HttpError) else ""
        visit.report.passed("origin", f"a foreign Origin is refused{status}")
    else:
        visit.report.unknown("origin", f"with a foreign Origin: {error}")


def check_legacy_stream(
    visit: Visit, transport: Transport, url: Url, headers: dict[str, str]
) -> Script[None]:
    """For a URL that refuses POST: see whether a proxy is buffering the stream of an HTTP+SSE server."""
    answer = yield from probe(visit, transport, HttpRequest("GET", url, {**headers, "accept": SSE}))
    if isinstance(answer, CallTimeout):
        visit.violate("buffered-stream", "the event stream did not begin", describe("GET", answer))


def check_challenge(visit: Visit, transport: Transport, url: Url, *, let_in: bool) -> Script[bool]:
    """Send a request with none of the user's headers or tokens, and return whether the server is protected.

    Its challenge must lead to an authorization server (2026-07-28,
    basic/authorization/authorization-server-discovery).
    """
    headers = {"user-agent": "mcp-sansio", "content-type": JSON, "accept": f"{JSON}, {SSE}"}
    request = HttpRequest("POST", as_http(url), headers, harmless(visit, "doctor-3").data)
    answer = yield from probe(visit, transport, request)
    if isinstance(answer, CallError):
        visit.report.unknown("oauth", describe("POST with no token", answer))
        return False
    if answer.status != 401 and (answer.status != 403 or not let_in):
        visit.report.unknown("oauth", "it asks for no token")
        return False
    header = answer.headers.get("www-authenticate")
    wire = f"POST with no token -> HTTP {answer.status}, WWW-Authenticate: {excerpt(header or '(none)')}"
    challenge = read_challenge(answer)
    if challenge is None or header is None:
        visit.violate("no-challenge", "the refusal has no Bearer challenge", wire)
    fetched: list[str] = []
    try:
        provider = yield from _discover(visit, transport, url, challenge or Challenge(), fetched)
        provider.endpoint("token_endpoint")
    except AuthError as error:
        # Our client refused to follow a link to a private address, which on an intranet is no fault.
        if "private address" in str(error):
            visit.report.unknown("oauth", f"not followed: {str(error).partition(';')[0]}")
            return True
        rule = "no-oauth" if isinstance(error, NotOAuth) else "bad-oauth"
        visit.violate(rule, str(error), "; ".join([wire, *fetched]))
        return True
    for fault in provider.faults:
        visit.violate("bad-oauth", fault, "; ".join([wire, *fetched]))
    # Clients refuse to log in without it (2026-07-28, basic/authorization/security-considerations).
    methods = provider.lists("code_challenge_methods_supported")
    if "authorization_endpoint" in provider.metadata and "S256" not in methods:
        evidence = f"{fetched[-1]}, with code_challenge_methods_supported {quote(methods)}"
        visit.violate("bad-oauth", "the authorization server does not advertise PKCE with S256", evidence)
    visit.report.passed("oauth", f"the challenge leads to {provider.issuer}")
    return True


def other_transports(url: Url) -> list[Url]:
    """Where a server that is at this URL would usually have its other transports."""
    web, socket = as_http(url), "wss" if url.secure else "ws"
    base = re.sub("/(mcp|sse)$", "", path := web.path.rstrip("/"))
    if path.endswith("/sse"):
        return [attrs.evolve(web, scheme=scheme, path=f"{base}/mcp") for scheme in (web.scheme, socket)]
    return [attrs.evolve(web, scheme=socket), attrs.evolve(web, path=f"{base}/sse")]


def check_transport(visit: Visit, url: Url) -> Script[None]:
    """For a protected server. The visit's binding has no credentials, and is for another transport."""
    if (yield from visit.connect()) is not None:
        return
    if visit.report.server not in (None, visit.server_name):
        return  # Another server lives at that path.
    [outcome] = yield from visit.finish(visit.request("tools/list"))
    if isinstance(outcome, dict) or (isinstance(outcome, RemoteError) and outcome.code == METHOD_NOT_FOUND):
        evidence = f"{url} with no token -> {excerpt(quote(visit.session.greeting), 100)}"
        visit.violate("open-transport", f"it wants a token over HTTP, and none at {url}", evidence)


def _discover(
    visit: Visit, transport: Transport, url: Url, challenge: Challenge, fetched: list[str]
) -> Script[Provider]:
    """Run the client's own discovery, with its guards on where metadata may send us."""
    flow = discover(Site(as_http(url), OAuthSettings(interactive=False)), challenge, None)
    try:
        request = next(flow)
        while True:
            assert isinstance(request, HttpRequest)
            answer = yield from probe(visit, transport, request)
            said = f"HTTP {answer.status}" if isinstance(answer, HttpResponse) else answer
            fetched.append(f"GET {request.url} -> {said}")
            request = flow.send(answer) if isinstance(answer, HttpResponse) else flow.throw(answer)
    except StopIteration as done:
        provider: Provider = done.value[0]
        return provider
