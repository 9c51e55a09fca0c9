"""From a challenge to an authorization server: RFC 9728, then RFC 8414 or OpenID Connect Discovery."""

from collections.abc import Iterable

import attrs

from ...bindings.http_client.fetch import HttpRequest, HttpResponse
from ...bindings.urls import Url
from ...errors import AuthError, CallError
from ...text import excerpt
from ...wire.codec import Object
from ..issuers import is_secure, json_object, metadata_urls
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
    """It publishes no metadata, so its endpoints are guessed (2025-03-26, basic/authorization, Fallbacks)."""

    def endpoint(self, name: str) -> str:
        url = self.metadata.get(name)
        if type(url) is not str:
            raise AuthError(f"the authorization server {excerpt(self.issuer)} has no {name}")
        return url

    def lists(self, name: str, default: Iterable[str] = ()) -> list[str]:
        values = self.metadata.get(name)
        return [value for value in values if type(value) is str] if type(values) is list else list(default)


def fetch(request: HttpRequest) -> Flow[HttpResponse]:
    try:
        response: HttpResponse = yield request
    except CallError as error:
        raise AuthError(f"{request.url} could not be reached: {error}") from None
    return response


def discover(site: Site, challenge: Challenge, bookmark: Bookmark | None) -> Flow[tuple[Provider, Terms]]:
    if not is_secure(site.url):
        kind = AuthError if challenge.metadata_url else NotOAuth
        raise kind(f"no token is sent to {site.url}, because it is not HTTPS")
    settings = site.settings
    document = yield from _resource_metadata(site, challenge)
    home = yield from read_home(site, bookmark)
    if document is None:
        # The server is its own authorization server (2025-03-26, basic/authorization, Authorization Base
        # URL).
        issuer, resource = settings.issuer or site.url.origin, str(site.url).removesuffix("/")
    else:
        known = home or (bookmark.issuer if bookmark else None)
        issuer, resource = _choose_issuer(site, document, known), document["resource"]
    # Credentials belong to one issuer (2026-07-28, basic/authorization/client-registration, Authorization
    # Server Binding).
    if home not in (None, issuer):
        raise AuthError(
            f"the client {settings.client_id} belongs to {excerpt(home)}, and the server "
            f"names {excerpt(issuer)}; if that is right, set issuer to it"
        )
    provider = yield from _provider(site, issuer)
    if provider is None:
        if document is not None or issuer != site.url.origin:
            raise _no_metadata(issuer)
        provider = _default_paths(site, bookmark)
    document = document or {}
    # The challenge's scopes, or else all (2026-07-28, basic/authorization, Scope Selection Strategy).
    scopes = (*settings.scopes, *challenge.scopes) or document.get("scopes_supported")
    dpop = settings.dpop or challenge.dpop_only or document.get("dpop_bound_access_tokens_required") is True
    return provider, Terms(issuer=issuer, resource=resource, scopes=split_scopes(scopes), dpop=dpop)


def find_provider(site: Site, issuer: str) -> Flow[Provider]:
    provider = yield from _provider(site, issuer)
    if provider is None:
        raise _no_metadata(issuer)
    return provider


def _resource_metadata(site: Site, challenge: Challenge) -> Flow[Object | None]:
    root = f"{site.url.origin}/.well-known/oauth-protected-resource"
    named = challenge.metadata_url
    # The challenge's URL, or else the well-known ones (SEP-985).
    urls = [named] if named else [root + site.url.path.rstrip("/"), root]
    document = yield from _first(site, urls, "the server's OAuth metadata", "resource")
    if document is None and named:
        raise AuthError(f"the server's OAuth metadata is not at {excerpt(named)}, where it says that it is")
    # The metadata must be for this server (RFC 9728, section 3.3).
    if document is not None and not site.covered_by(document["resource"]):
        raise AuthError(f"the server's OAuth metadata is for {excerpt(document['resource'])}, not {site.url}")
    return document


def _choose_issuer(site: Site, document: Object, known: str | None) -> str:
    listed = document.get("authorization_servers")
    issuers = [each for each in listed if type(each) is str] if type(listed) is list else []
    expected = site.settings.issuer
    if expected is None:
        if not issuers:
            raise AuthError("the server's OAuth metadata names no authorization server")
        return known if known is not None and known in issuers else issuers[0]
    origin = Url.parse(expected).origin
    if issuers and not any(each == expected or f"{each}/".startswith(f"{origin}/") for each in issuers):
        raise AuthError(
            f"the issuer is set to {expected}, and the server names {excerpt(', '.join(issuers))}"
        )
    return expected


def _provider(site: Site, issuer: str) -> Flow[Provider | None]:
    urls = metadata_urls(site.check(issuer, "the authorization server"))
    metadata = yield from _first(site, urls, "the authorization server", "issuer")
    # The issuer must be the one that was asked for (RFC 8414, section 3.3).
    if metadata is not None and metadata["issuer"] != issuer:
        raise AuthError(
            f'the issuer should be "{excerpt(issuer)}", and its metadata says '
            f'"{excerpt(metadata["issuer"])}"; if you trust the second, set issuer to it'
        )
    return None if metadata is None else Provider(issuer, metadata)


def _default_paths(site: Site, bookmark: Bookmark | None) -> Provider:
    """The default endpoints of 2025-03-26, if there is a reason to expect OAuth and not an API key."""
    settings, origin = site.settings, site.url.origin
    logs_in = settings.grant == "user" and settings.interactive
    if not (logs_in or settings.issuer or (bookmark and bookmark.issuer == origin)):
        raise NotOAuth(f"{site.url} publishes no OAuth metadata")
    metadata = {
        "authorization_endpoint": f"{origin}/authorize",
        "token_endpoint": f"{origin}/token",
        "registration_endpoint": f"{origin}/register",
        "code_challenge_methods_supported": ["S256"],  # That revision requires PKCE of every server.
    }
    return Provider(origin, metadata, assumed=True)


def _first(site: Site, urls: list[str], what: str, field: str) -> Flow[Object | None]:
    """The first document that has `field`. If there is none and a URL gave 5xx or 429, that is an error."""
    outage = None
    for url in dict.fromkeys(urls):
        request = site.request(url, what)
        response = yield from fetch(request)
        if response.status == 200 and type((document := json_object(response)).get(field)) is str:
            return document
        if response.status >= 500 or response.status == 429:
            outage = AuthError(f"{request.url} answered with HTTP {response.status}")
    if outage is not None:
        raise outage
    return None


def _no_metadata(issuer: str) -> AuthError:
    return AuthError(f"the authorization server {excerpt(issuer)} publishes no metadata")
