"""Finds a client id: the configured one, a metadata document's URL (SEP-991), or a new one (RFC 7591).

They are tried in that order (2026-07-28, basic/authorization/client-registration).
"""

import attrs

from ...bindings.headers import JSON
from ...bindings.urls import Url, is_loopback
from ...errors import AuthError
from ...text import excerpt
from ...wire.codec import Object, encode, is_number
from ..issuers import json_object
from .challenge import split_scopes
from .discovery import Provider, fetch
from .effects import Flow, Now
from .errors import NotOAuth
from .records import Registration, Terms
from .site import Site
from .tokens import JWT_BEARER, refusal

_WITH_SECRET = ("client_secret_basic", "client_secret_post", "none")


def configured(site: Site, provider: Provider, earlier: Registration | None) -> Registration | None:
    """The client that the settings name, with the way of sending its secret that worked for `earlier`."""
    settings = site.settings
    if settings.client_id is None:
        takes_documents = provider.metadata.get("client_id_metadata_document_supported") is True
        return Registration(settings.metadata_url) if settings.metadata_url and takes_documents else None
    if settings.private_key is not None:
        return Registration(settings.client_id, None, "private_key_jwt")
    if settings.client_secret and earlier and earlier.id == settings.client_id and earlier.secret:
        return attrs.evolve(earlier, secret=settings.client_secret)
    return Registration(settings.client_id, settings.client_secret, _method(provider, settings.client_secret))


def identify(site: Site, provider: Provider, redirect_uri: str | None, terms: Terms) -> Flow[Registration]:
    """The client to log in as. The one in `terms` is the last that was used at this authorization server."""
    earlier = terms.client
    if client := configured(site, provider, earlier):
        return client
    if earlier and _still_serves(earlier, redirect_uri, terms.scopes, (yield Now())):
        return earlier
    if not provider.metadata.get("registration_endpoint"):
        raise AuthError(
            f"the authorization server {excerpt(provider.issuer)} has no dynamic registration; "
            "register a client there, and give its client_id"
        )
    try:
        return (yield from _register(site, provider, redirect_uri, terms.scopes if redirect_uri else ()))
    except AuthError as error:
        if not provider.assumed:
            raise
        raise NotOAuth(f"{site.url} publishes no OAuth metadata, and at /register {error}") from None


def _still_serves(
    client: Registration, redirect_uri: str | None, scopes: tuple[str, ...], wall: float
) -> bool:
    """A registration is kept while it can be, since servers tie sessions and tasks to the client's id."""
    covers = not client.scopes or set(scopes) <= set(client.scopes)
    return covers and client.redirect_uri in (None, redirect_uri) and wall < (client.expires_at or wall + 1)


def _register(
    site: Site, provider: Provider, redirect_uri: str | None, scopes: tuple[str, ...]
) -> Flow[Registration]:
    offered = provider.lists("token_endpoint_auth_methods_supported", ["none"])
    # Issuers disagree on the details of Basic, so it comes last.
    asked = next((each for each in reversed(_WITH_SECRET) if each in offered), _WITH_SECRET[0])
    native = redirect_uri is None or is_loopback(Url.parse(redirect_uri).host)
    grants = provider.lists("grant_types_supported", ["refresh_token"])
    description: Object = {
        "client_name": site.settings.client_name,
        "application_type": "native" if native else "web",
        "token_endpoint_auth_method": asked,
        "grant_types": ["authorization_code" if redirect_uri else JWT_BEARER],
        "response_types": ["code"] if redirect_uri else [],
        "redirect_uris": [redirect_uri] if redirect_uri else [],
    }
    if "refresh_token" in grants:
        description["grant_types"].append("refresh_token")
    if scopes:  # Some issuers let a client ask only for the scopes that it registered with.
        description["scope"] = " ".join(scopes)
    endpoint = provider.endpoint("registration_endpoint")
    request = site.request(endpoint, "the registration endpoint", encode(description), {"content-type": JSON})
    response = yield from fetch(request)
    if scopes and response.status in (400, 403, 422):  # Others refuse scopes here that a login may ask for.
        return (yield from _register(site, provider, redirect_uri, ()))
    answer = json_object(response)
    if (
        response.status not in (200, 201)
        or type(answer.get("client_id")) is not str
        or not answer["client_id"]
    ):
        raise refusal(response, "the registration")
    secret = answer.get("client_secret") if type(answer.get("client_secret")) is str else None
    method, expires_at = answer.get("token_endpoint_auth_method"), answer.get("client_secret_expires_at")
    if method not in _WITH_SECRET:
        method = _method(provider, secret) if asked == "none" else asked
    return Registration(
        answer["client_id"],
        secret or None,
        method if secret else "none",
        redirect_uri,
        expires_at if is_number(expires_at) and expires_at else None,
        split_scopes(answer.get("scope")) if redirect_uri else (),
    )


def _method(provider: Provider, secret: str | None) -> str:
    offered = provider.lists("token_endpoint_auth_methods_supported")
    return next((each for each in _WITH_SECRET if each in offered), _WITH_SECRET[0]) if secret else "none"
