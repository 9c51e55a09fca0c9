"""Which records are stored under which keys."""

from typing import TypeVar

import attrs

from ..issuers import same_issuer
from .effects import Flow, Read, Write
from .records import Bookmark, Grant, Home, Terms, from_record, to_record
from .site import Site

_R = TypeVar("_R", Grant, Bookmark, Home)


def grant_key(site: Site, of: Terms | Bookmark) -> str:
    """The key of a grant.

    A user's does not depend on the client id, so any program finds it; a machine's does.
    """
    settings = site.settings
    holder = "user" if settings.grant == "user" else f"{settings.grant}:{settings.client_id or ''}"
    return f"grant {holder} {of.issuer} {of.resource}"


def bookmark_key(site: Site) -> str:
    return f"server {site.settings.grant} {site.url.absolute}"


def home_key(client_id: str) -> str:
    return f"client {client_id}"


def read_grant(site: Site, of: Terms | Bookmark) -> Flow[Grant | None]:
    """None also for a grant that was made to another client than the configured one."""
    grant = yield from _read(grant_key(site, of), Grant)
    client = grant.terms.client if grant else None
    return grant if site.settings.client_id in (None, client.id if client else None) else None


def read_bookmark(site: Site) -> Flow[Bookmark | None]:
    bookmark = yield from _read(bookmark_key(site), Bookmark)
    fits = bookmark is not None and same_issuer(site.settings.issuer or bookmark.issuer, bookmark.issuer)
    return bookmark if fits and bookmark is not None and site.covered_by(bookmark.resource) else None


def read_home(site: Site, bookmark: Bookmark | None) -> Flow[str | None]:
    """The issuer that the configured client belongs to, where the store knows and the settings do not say."""
    settings = site.settings
    if settings.client_id is None or settings.issuer is not None:
        return None
    if bookmark is not None and bookmark.client_id == settings.client_id:
        return bookmark.issuer
    # A secret may be used with many servers, and none of them may redirect it to another issuer.
    home = (yield from _read(home_key(settings.client_id), Home)) if settings.client_secret else None
    return home.issuer if home else None


def with_stored_settings(site: Site, bookmark: Bookmark | None) -> Site:
    """Apply the settings that were stored at login, so that a program that has only the URL gets them too."""
    if bookmark is None:
        return site
    settings = attrs.evolve(
        site.settings,
        issuer=bookmark.issuer if bookmark.pinned else site.settings.issuer,
        allow_private=bookmark.allow_private or site.settings.allow_private,
    )
    return Site(site.url, settings)


def write_grant(site: Site, grant: Grant) -> Flow[None]:
    yield Write(grant_key(site, grant.terms), to_record(grant))


def write_bookmark(site: Site, terms: Terms) -> Flow[None]:
    settings = site.settings
    bookmark = Bookmark(
        issuer=terms.issuer,
        resource=terms.resource,
        client_id=settings.client_id,
        pinned=settings.issuer is not None,
        allow_private=settings.allow_private,
    )
    yield Write(bookmark_key(site), to_record(bookmark))
    if settings.client_id and settings.client_secret:
        yield Write(home_key(settings.client_id), to_record(Home(issuer=terms.issuer)))


def _read(key: str, kind: type[_R]) -> Flow[_R | None]:
    record = yield Read(key)
    return None if record is None else from_record(kind, record)
