"""The authorization code flow, in two halves with a `PendingLogin` between them; and logging out."""

import hmac
from collections.abc import Iterable
from urllib.parse import parse_qsl, urlencode

import attrs

from ...bindings.headers import JSON, SSE
from ...errors import AuthError, CallError
from ...text import excerpt
from ..issuers import check_secure
from .challenge import Challenge, read_challenge, split_scopes
from .discovery import Provider, discover, fetch, find_provider
from .effects import Flow, Listen, Locked, Now, Random, Visit, Write
from .errors import CredentialStoreError, Refused
from .records import Bookmark, Grant, PendingLogin, Terms
from .registration import identify
from .renewal import Obtained, UserNeeded, inherit_terms
from .settings import OAuthSettings
from .signing import base64url, digest
from .site import Site
from .storage_keys import (
    bookmark_key,
    grant_key,
    home_key,
    read_bookmark,
    read_grant,
    with_stored_settings,
    write_bookmark,
    write_grant,
)
from .tokens import post_form, remedy, request_grant

_PING = b'{"jsonrpc":"2.0","id":0,"method":"ping"}'
_PENDING_SECONDS = 3600


def log_in(site: Site, scopes: Iterable[str] = ()) -> Flow[Grant]:
    """Log in anew, whatever is stored."""
    return (yield from ask_user((yield from _prepare_login(site, scopes)))).grant


def begin_login(site: Site, redirect_uri: str, scopes: Iterable[str] = ()) -> Flow[PendingLogin]:
    check_secure(redirect_uri, "the redirect_uri")
    return (yield from _begin((yield from _prepare_login(site, scopes)), redirect_uri))


def finish_login(settings: OAuthSettings, pending: PendingLogin, address: str) -> Flow[Grant]:
    """`address` is the URL that the browser was sent back to, or just its query."""
    site = Site.at(pending.server, settings)
    site = with_stored_settings(site, (yield from read_bookmark(site)))
    code = _read_redirect(pending, address)
    if (yield Now()) >= pending.expires_at:
        raise AuthError("this login was begun more than an hour ago; begin again")
    form = {
        "grant_type": "authorization_code",
        "code": code,
        "code_verifier": pending.verifier,
        "redirect_uri": pending.redirect_uri,
    }
    grant = yield from request_grant(site, pending.token_endpoint, pending.terms, form)
    yield Locked(grant_key(site, grant.terms), _store(site, grant))
    return grant


def ask_user(needed: UserNeeded) -> Flow[Obtained]:
    client = needed.terms.client
    redirect_uri = yield Listen(client.redirect_uri if client else None)
    while True:
        pending = yield from _begin(needed, redirect_uri)
        address = yield Visit(pending.url, pending.state)
        try:
            return Obtained((yield from finish_login(needed.site.settings, pending, address)), True)
        except Refused as error:
            # The issuer may hold an earlier registration to its scopes, without having said so.
            reused = client is not None and client.redirect_uri and client == pending.terms.client
            if error.code != "invalid_scope" or not reused:
                raise
            needed, client = attrs.evolve(needed, terms=attrs.evolve(needed.terms, client=None)), None


def log_out(site: Site) -> Flow[bool]:
    """Erase the grant and try to revoke it. Says whether anything was stored."""
    try:
        bookmark = yield from read_bookmark(site)
    except CredentialStoreError:
        yield Write(bookmark_key(site), None)
        return True
    if bookmark is None:
        return False
    grant: Grant | None = yield Locked(grant_key(site, bookmark), _erase(site, bookmark))
    if grant is not None:
        try:
            yield from _revoke(with_stored_settings(site, bookmark), grant)
        except CallError:
            return True  # Few servers can revoke, and logging out must work with no network.
    return True


def _prepare_login(site: Site, scopes: Iterable[str]) -> Flow[UserNeeded]:
    """Send a ping without a token to get a challenge, and discover from it where to log in."""
    request = site.request(site.url.absolute, "the server", _PING, {"content-type": JSON})
    request.headers["accept"] = f"{JSON}, {SSE}"
    challenge = read_challenge((yield from fetch(request))) or Challenge()
    bookmark = yield from read_bookmark(site)
    site = with_stored_settings(site, bookmark)
    provider, terms = yield from discover(site, challenge, bookmark)
    terms = inherit_terms(terms, (yield from read_grant(site, terms)))
    # Register again: the authorization server may have forgotten the client, and would not tell us so.
    client = None if terms.client and terms.client.redirect_uri else terms.client
    terms = attrs.evolve(terms, scopes=split_scopes([*terms.scopes, *scopes]), client=client)
    return UserNeeded(site, provider, terms)


def _begin(needed: UserNeeded, redirect_uri: str) -> Flow[PendingLogin]:
    site, provider = needed.site, needed.provider
    terms = _with_options(needed.terms, site.settings)
    _check_pkce(provider, terms)
    page = site.check(provider.endpoint("authorization_endpoint"), "the authorization endpoint")
    token_endpoint = provider.endpoint("token_endpoint")
    site.check(token_endpoint, "the token endpoint")
    # Ask for a refresh token (SEP-2207), but not as the only scope, which would replace the default ones.
    if terms.scopes and "offline_access" in provider.lists("scopes_supported"):
        terms = attrs.evolve(terms, scopes=split_scopes([*terms.scopes, "offline_access"]))
    client = yield from identify(site, provider, redirect_uri, terms)
    state, verifier = base64url((yield Random(24))), base64url((yield Random(32)))
    query: dict[str, str | None] = {
        "response_type": "code",
        "client_id": client.id,
        "redirect_uri": redirect_uri,
        "state": state,
        "code_challenge": digest(verifier),
        "code_challenge_method": "S256",
        "resource": terms.resource if terms.send_resource else None,
        "scope": " ".join(terms.scopes) or None,
    }
    if "offline_access" in terms.scopes:
        query["prompt"] = "consent"  # OpenID Connect Core, section 11.
    query |= terms.authorize_params
    # The endpoint's own query is kept, and no parameter is sent twice (RFC 6749, section 3.1).
    own = [pair for pair in parse_qsl(page.query, keep_blank_values=True) if query.get(pair[0]) is None]
    ours = [(name, value) for name, value in query.items() if value is not None]
    return PendingLogin(
        url=f"{page}?{urlencode(own + ours, errors='replace')}",
        state=state,
        server=site.url.absolute,
        terms=attrs.evolve(terms, client=client),
        redirect_uri=redirect_uri,
        verifier=verifier,
        token_endpoint=token_endpoint,
        names_issuer=provider.metadata.get("authorization_response_iss_parameter_supported") is True,
        expires_at=(yield Now()) + _PENDING_SECONDS,
    )


def _with_options(terms: Terms, settings: OAuthSettings) -> Terms:
    """Add this login's options to those of the earlier ones."""
    return attrs.evolve(
        terms,
        assume_pkce=terms.assume_pkce or settings.assume_pkce,
        send_resource=terms.send_resource and settings.send_resource,
        authorize_params={**terms.authorize_params, **settings.authorize_params},
    )


def _check_pkce(provider: Provider, terms: Terms) -> None:
    """PKCE is required (2026-07-28, basic/authorization/security-considerations)."""
    methods, who = provider.lists("code_challenge_methods_supported"), excerpt(provider.issuer)
    if methods and "S256" not in methods:
        raise AuthError(f"the authorization server {who} does not offer PKCE with S256")
    if not methods and not terms.assume_pkce:
        raise AuthError(
            f"the authorization server {who} does not say that it offers PKCE with S256; "
            "if you know that it does, set assume_pkce"
        )


def _read_redirect(pending: PendingLogin, address: str) -> str:
    """Return the authorization code. `state` and `iss` are checked before any error (RFC 9207; SEP-2468)."""
    query = address.strip().partition("#")[0].split("?", 1)[-1]
    pairs = parse_qsl(query, keep_blank_values=True)
    fields, issuer = dict(pairs), pending.terms.issuer
    if len(fields) != len(set(pairs)):
        raise AuthError("the redirect repeats a parameter, with different values")
    if not hmac.compare_digest(fields.get("state", "").encode(errors="replace"), pending.state.encode()):
        raise AuthError("the address does not belong to this login: its state is missing or different")
    if "iss" not in fields and pending.names_issuer:
        raise AuthError(f"the redirect does not name its issuer, though {excerpt(issuer)} says that it will")
    if fields.get("iss", issuer) != issuer:
        raise AuthError(f'the redirect comes from "{excerpt(fields["iss"])}", not "{excerpt(issuer)}"')
    if "error" in fields:
        why = f" ({fields['error_description']})" if fields.get("error_description") else ""
        said = fields["error"] + why
        raise Refused(f"the login was refused: {excerpt(said, 300)}{remedy(said)}", fields["error"])
    if not fields.get("code"):
        raise AuthError("the redirect has no code")
    return fields["code"]


def _store(site: Site, grant: Grant) -> Flow[None]:
    yield from write_grant(site, grant)
    yield from write_bookmark(site, grant.terms)


def _erase(site: Site, bookmark: Bookmark) -> Flow[Grant | None]:
    try:
        grant = yield from read_grant(site, bookmark)
    except CredentialStoreError:
        grant = None
    yield Write(grant_key(site, bookmark), None)
    yield Write(bookmark_key(site), None)
    if bookmark.client_id is not None:
        yield Write(home_key(bookmark.client_id), None)
    return grant


def _revoke(site: Site, grant: Grant) -> Flow[None]:
    """Revoke the grant's token (RFC 7009)."""
    provider = yield from find_provider(site, grant.terms.issuer)
    form = {"token": grant.refresh_token or grant.access_token}
    yield from post_form(
        site, provider.endpoint("revocation_endpoint"), provider.issuer, grant.terms.client, form
    )
