"""The grants that need no browser: client credentials, workload identity, and enterprise sign-on."""

import attrs

from ...errors import AuthError
from .discovery import Provider
from .effects import Attest, Flow
from .records import Grant, Registration, Terms
from .registration import configured, identify
from .settings import IdentityProvider
from .site import Site
from .tokens import JWT_BEARER, access_token, post_form, request_grant

_TOKEN_TYPE = "urn:ietf:params:oauth:token-type:"


def obtain(site: Site, provider: Provider, terms: Terms) -> Flow[Grant]:
    settings, endpoint = site.settings, provider.endpoint("token_endpoint")
    client, scope = configured(site, provider, terms.client), " ".join(terms.scopes)
    if settings.identity_provider is not None:
        client = yield from identify(site, provider, None, terms)
        assertion = yield from _exchange(site, settings.identity_provider, terms)
        form = {"grant_type": JWT_BEARER, "assertion": assertion}
    elif settings.grant == "workload":
        form = {"grant_type": JWT_BEARER, "assertion": (yield Attest(terms.issuer)), "scope": scope}
    else:
        # The client's own credentials (RFC 6749, section 4.4; SEP-1046).
        form = {"grant_type": "client_credentials", "scope": scope}
    return (yield from request_grant(site, endpoint, attrs.evolve(terms, client=client), form))


def _exchange(site: Site, idp: IdentityProvider, terms: Terms) -> Flow[str]:
    """Exchange the user's sign-on for an assertion that this issuer accepts (RFC 8693; SEP-990)."""
    form = {
        "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
        "requested_token_type": f"{_TOKEN_TYPE}id-jag",
        "audience": terms.issuer,
        "resource": terms.resource,
        "scope": " ".join(terms.scopes),
        "subject_token": (yield Attest(idp.client_id)),
        "subject_token_type": _TOKEN_TYPE + idp.assertion_type,
    }
    client = Registration(idp.client_id, idp.client_secret, "client_secret_post")
    answer, _ = yield from post_form(site, idp.token_endpoint, idp.token_endpoint, client, form)
    if answer.get("issued_token_type") != f"{_TOKEN_TYPE}id-jag":
        raise AuthError("the identity provider issued something other than an identity assertion grant")
    return access_token(answer)
