"""From a challenge to an authorization server: RFC 9728, then RFC 8414 or OpenID Connect Discovery."""

from collections.abc import Iterable

import attrs

from ...bindings.http_client.fetch import HttpRequest, HttpResponse
from ...bindings.urls import Url
from ...errors import AuthError, CallError, HttpError
from ...text import excerpt
from ...wire.codec import Object
from ..issuers import is_secure, json_object, metadata_urls, same_issuer
from .challenge import Challenge, split_scopes
from .effects import Flow
from .errors import NotOAuth
from .records import Bookmark, Terms
from .site import Site
from .storage_keys import read_home


@attrs.frozen
class Provider:
    """An authorization server, as its metadata describes it."""

    issuer: str
    metadata: Object = attrs.field(repr=False)
    assumed: bool = False
    """Nothing says that the server takes OAuth at all (2025-03-26, basic/authorization, Fallbacks)."""
    faults: tuple[str, ...] = ()
    """What was wrong on the way here. We went on, and a stricter client would not."""

    def endpoint(self, name: str) -> str:
        url = self.metadata.get(name)
        if type(url) is not str or not url:
            raise AuthError(f"the authorization server {excerpt(self.issuer)} has no {name}")
        return url

    def lists(self, name: str, default: Iterable[str] = ()) -> list[str]:
        values = self.metadata.get(name)
        return [value for value in values if type(value) is str] if type(values) is list else list(default)


def fetch(request: HttpRequest) -> Flow[HttpResponse]:
    try:
        response: HttpResponse = yield request
    except CallError as error:
        raise AuthError(f"{request.url} could not be reached: {error}") from error
    return response


def discover(site: Site, challenge: Challenge, bookmark: Bookmark | None) -> Flow[tuple[Provider, Terms]]:
    if not is_secure(site.url):
        kind = AuthError if challenge.metadata_url else NotOAuth
        raise kind(f"no token is sent to {site.url}, because it is not HTTPS")
    settings = site.settings
    faults: list[str] = []
    document = yield from _resource_metadata(site, challenge, faults)
    home = yield from read_home(site, bookmark)
    if document is None:
        # The server is its own authorization server (2025-03-26, basic/authorization, Authorization Base
        # URL).
        issuer, resource = settings.issuer or site.url.origin, str(site.url).removesuffix("/")
    else:
        known = home or (bookmark.issuer if bookmark else None)
        issuer, resource = (yield from _choose_issuer(site, document, known)), document["resource"]
    # Credentials belong to one issuer (2026-07-28, basic/authorization/client-registration, Authorization
    # Server Binding).
    if home is not None and not same_issuer(home, issuer):
        raise AuthError(
            f"the client {settings.client_id} belongs to {excerpt(home)}, and the server "
            f"names {excerpt(issuer)}; if that is right, set issuer to it"
        )
    provider = yield from _provider(site, issuer)
    if provider is None and document is None and faults:
        raise AuthError(faults[0])
    provider = provider or _default_paths(site, issuer, bookmark, document)
    if document is not None and not document.get("authorization_servers"):
        faults.append("the server's OAuth metadata names no authorization server")
    elif document is not None and provider.issuer != issuer:
        faults.append(
            f'the issuer is named as "{excerpt(issuer)}", and calls itself "{excerpt(provider.issuer)}"'
        )
    provider = attrs.evolve(provider, faults=tuple(faults))
    document = document or {}
    # The challenge's scopes, or else all (2026-07-28, basic/authorization, Scope Selection Strategy).
    scopes = (*settings.scopes, *challenge.scopes) or document.get("scopes_supported")
    dpop = settings.dpop or challenge.dpop_only or document.get("dpop_bound_access_tokens_required") is True
    return provider, Terms(issuer=provider.issuer, resource=resource, scopes=split_scopes(scopes), dpop=dpop)


def find_provider(site: Site, issuer: str) -> Flow[Provider]:
    provider = yield from _provider(site, issuer)
    if provider is None:
        raise _no_metadata(issuer)
    return provider


def _resource_metadata(site: Site, challenge: Challenge, faults: list[str]) -> Flow[Object | None]:
    server, root = site.url, f"{site.url.origin}/.well-known/oauth-protected-resource"
    document = None
    if named := challenge.metadata_url:
        # Behind a proxy that ends TLS, a server may not know its own scheme, or name only a path.
        path = named.removeprefix(f"http://{server.authority}")
        url = server.origin + path if path.startswith("/") else named
        document = yield from _first(site, [url], "the server's OAuth metadata", "resource")
        if document is None or url != named:
            faults.append(f"the server's OAuth metadata is not at {excerpt(named)}, where it says that it is")
    if document is None:  # Then the well-known URLs (SEP-985), from the closest fit to the widest.
        urls = [root + each.rstrip("/") for each in (server.target, server.path)]
        urls += [root + server.path, root] if server.path != "/" else []
        document = yield from _first(site, urls, "the server's OAuth metadata", "resource")
    # The metadata must be for this server (RFC 9728, section 3.3).
    if document is not None and not site.covered_by(document["resource"]):
        raise AuthError(f"the server's OAuth metadata is for {excerpt(document['resource'])}, not {site.url}")
    return document


def _choose_issuer(site: Site, document: Object, known: str | None) -> Flow[str]:
    listed = document.get("authorization_servers")
    issuers = [each for each in listed if type(each) is str] if type(listed) is list else []
    expected = site.settings.issuer
    if expected is None:
        if known is not None and any(same_issuer(known, each) for each in issuers):
            return known
        return issuers[0] if issuers else site.url.origin
    origin = Url.parse(expected).origin
    if not issuers or any(each == expected or f"{each}/".startswith(f"{origin}/") for each in issuers):
        return expected
    # The server may name a front, such as a custom domain, whose metadata names the issuer behind it.
    front = yield from _metadata(site, issuers[0])
    if front is None or not same_issuer(front["issuer"], expected):
        raise AuthError(
            f"the issuer is set to {expected}, and the server names {excerpt(', '.join(issuers))}"
        )
    return expected


def _metadata(site: Site, issuer: str) -> Flow[Object | None]:
    urls = metadata_urls(site.check(issuer, "the authorization server"))
    return (yield from _first(site, urls, "the authorization server", "issuer"))


def _provider(site: Site, issuer: str) -> Flow[Provider | None]:
    metadata = yield from _metadata(site, issuer)
    if metadata is None:
        return None
    # The issuer must be the one that was asked for (RFC 8414, section 3.3).
    if not same_issuer(published := metadata["issuer"], issuer):
        remedy = "if you trust the second, set issuer to it"
        if "{tenantid}" in published:  # Microsoft Entra's endpoints for many tenants publish a template.
            remedy = "set issuer to that, with your tenant's id filled in"
        raise AuthError(
            f'the issuer should be "{excerpt(issuer)}", and its metadata says '
            f'"{excerpt(published)}"; {remedy}'
        )
    return Provider(published, metadata)


def _default_paths(site: Site, issuer: str, bookmark: Bookmark | None, document: Object | None) -> Provider:
    """The default endpoints of 2025-03-26, if there is a reason to expect OAuth and not an API key."""
    settings, origin = site.settings, Url.parse(issuer).origin
    known = bookmark is not None and bookmark.issuer == origin
    if not same_issuer(issuer, origin):  # Its origin's endpoints may be another tenant's.
        raise _no_metadata(issuer)
    if document is not None or origin != site.url.origin:
        # A server that names an issuer is of a later revision, where only metadata tells of PKCE.
        if not (settings.assume_pkce or known):
            raise _no_metadata(issuer, "; if it takes PKCE at /authorize and /token, set assume_pkce")
    elif not ((settings.grant == "user" and settings.interactive) or settings.issuer or known):
        raise NotOAuth(f"{site.url} publishes no OAuth metadata")
    metadata = {
        "authorization_endpoint": f"{origin}/authorize",
        "token_endpoint": f"{origin}/token",
        "registration_endpoint": f"{origin}/register",
        "code_challenge_methods_supported": ["S256"],  # That revision requires PKCE of every server.
    }
    return Provider(origin, metadata, assumed=document is None)


def _first(site: Site, urls: list[str], what: str, field: str) -> Flow[Object | None]:
    """The first document that has `field`. If there is none and a URL gave 5xx or 429, that is an error."""
    outage = None
    for url in dict.fromkeys(urls):
        request = site.request(url, what)
        try:
            response = yield from fetch(request)
        except AuthError as error:
            if isinstance(error.__cause__, HttpError) and 300 <= error.__cause__.status < 400:
                continue  # Sites redirect a path that they do not know, often to a login page elsewhere.
            raise
        if response.status == 200 and type((document := json_object(response)).get(field)) is str:
            return document
        if response.status >= 500 or response.status == 429:
            outage = AuthError(f"{request.url} answered with HTTP {response.status}")
    if outage is not None:
        raise outage
    return None


def _no_metadata(issuer: str, remedy: str = "") -> AuthError:
    return AuthError(f"the authorization server {excerpt(issuer)} publishes no metadata{remedy}")
