"""Getting a token without the user: from the store, by a refresh, or by a machine's own grant."""

import attrs

from ...errors import AuthError
from .challenge import Challenge, split_scopes
from .discovery import Provider, discover, find_provider
from .effects import Flow, Locked, Now, Write
from .errors import Refused
from .machine_grants import obtain
from .records import Grant, Terms
from .registration import configured
from .site import Site
from .storage_keys import (
    grant_key,
    read_bookmark,
    read_grant,
    with_stored_settings,
    write_bookmark,
    write_grant,
)
from .tokens import request_grant


@attrs.frozen
class Obtained:
    """The outcome of a flow that got a token."""

    grant: Grant
    fresh: bool
    """It was issued just now, so if the server refuses it, another would fare no better."""
    faults: tuple[str, ...] = ()
    """What discovery found wrong on the way, as in `Provider`."""


@attrs.frozen
class UserNeeded:
    """The outcome of a flow that cannot get a token without a login, with what that login needs."""

    site: Site
    provider: Provider
    terms: Terms


Renewal = Obtained | UserNeeded | None


def resume(site: Site) -> Flow[Renewal]:
    """Before the server has asked for anything: the stored grant, renewed if it is due."""
    bookmark = yield from read_bookmark(site)
    grant = (yield from read_grant(site, bookmark)) if bookmark else None
    if grant is None or not set(site.settings.scopes) <= set(grant.terms.scopes):
        return None
    wall = yield Now()
    if not grant.due(wall) or (site.settings.grant == "user" and grant.refresh_token is None):
        return None if grant.expired(wall) else Obtained(grant, False)
    site = with_stored_settings(site, bookmark)
    try:
        provider = yield from find_provider(site, grant.terms.issuer)
    except AuthError:
        return Obtained(grant, False)  # The server may have left that issuer, and only its challenge can say.
    flow = _replace(site, provider, grant.terms, (), grant.access_token)
    outcome: Renewal = yield Locked(grant_key(site, grant.terms), flow)
    return outcome if isinstance(outcome, Obtained) else None


def recover(site: Site, challenge: Challenge, refused: str | None) -> Flow[Renewal]:
    """After a challenge to the access token `refused`. The server may have moved to another issuer."""
    bookmark = yield from read_bookmark(site)
    site = with_stored_settings(site, bookmark)
    provider, terms = yield from discover(site, challenge, bookmark)
    needed = (*site.settings.scopes, *(challenge.scopes if challenge.step_up else ()))
    outcome: Renewal = yield Locked(grant_key(site, terms), _replace(site, provider, terms, needed, refused))
    if isinstance(outcome, Obtained):
        yield from write_bookmark(site, terms)
        return attrs.evolve(outcome, faults=provider.faults)
    return outcome


def inherit_terms(terms: Terms, earlier: Grant | None) -> Terms:
    """Keep the earlier grant's client and options, and its scopes too (2026-07-28, basic/authorization)."""
    if earlier is None:
        return terms
    before = earlier.terms
    scopes = split_scopes([*before.scopes, *terms.scopes])
    return attrs.evolve(before, scopes=scopes, dpop=terms.dpop or before.dpop)


def _replace(
    site: Site, provider: Provider, terms: Terms, needed: tuple[str, ...], spent: str | None
) -> Flow[Renewal]:
    """Replace the token `spent`, under the lock, unless an earlier holder of the lock has done so."""
    stored = yield from read_grant(site, terms)
    terms = inherit_terms(terms, stored)
    if stored is not None and set(needed) <= set(stored.terms.scopes) and stored.terms.dpop == terms.dpop:
        if stored.access_token != spent and not stored.expired((yield Now())):
            return Obtained(stored, False)
        if stored.refresh_token is not None:
            try:
                return Obtained((yield from _refresh(site, provider, stored)), True)
            except Refused as error:
                # If the store's lock does not cover every process, another one may have refreshed first.
                latest = yield from read_grant(site, terms)
                if latest is not None and latest.refresh_token != stored.refresh_token:
                    return Obtained(latest, False)
                if error.code == "invalid_grant":
                    yield Write(grant_key(site, terms), None)
                if stored.terms.client and stored.terms.client.redirect_uri:
                    terms = attrs.evolve(terms, client=None)  # The issuer may have forgotten the client too.
    if site.settings.grant == "user":
        return UserNeeded(site, provider, terms)
    grant = yield from obtain(site, provider, terms)
    if stored is not None and site.settings.grant == "client" and stored.terms == grant.terms:
        grant = attrs.evolve(grant, identity=stored.identity)
    yield from write_grant(site, grant)
    return Obtained(grant, True)


def _refresh(site: Site, provider: Provider, stored: Grant) -> Flow[Grant]:
    terms = stored.terms
    if site.settings.client_secret or site.settings.private_key:  # It may have been rotated since.
        terms = attrs.evolve(terms, client=configured(site, provider, terms.client))
    form = {"grant_type": "refresh_token", "refresh_token": stored.refresh_token or ""}
    grant = yield from request_grant(site, provider.endpoint("token_endpoint"), terms, form, stored)
    yield from write_grant(site, grant)
    return grant
