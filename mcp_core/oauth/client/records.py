"""What outlives a flow, as JSON: a grant, the links that lead to it, and a login that is half done."""

from __future__ import annotations

import contextlib
from typing import Any, Self, TypeVar

import attrs
from attrs.validators import deep_iterable, instance_of, matches_re, optional

from ...errors import Misuse
from ...wire.codec import Object, decode, encode, is_number
from ..issuers import TOKEN, check_secure
from .errors import CredentialStoreError
from .settings import check_authorize_params

_R = TypeVar("_R")
_VERSION = 2
_SINCE_2 = {"assume_pkce": False, "send_resource": True, "authorize_params": {}}
"""The fields that version 2 added to `Terms`, with their defaults. It added a client's `scopes` too."""
_AHEAD = 60


class _Newer(CredentialStoreError):
    """A record was written by a later release, in a version that this one cannot read."""


def _typed(*kinds: type | None, secret: bool = False, **options: Any) -> Any:
    allowed = tuple(type(None) if kind is None else kind for kind in kinds)
    return attrs.field(validator=instance_of(allowed), repr=not secret, **options)


def _is_time(record: object, field: Any, value: Any) -> None:
    if not is_number(value):
        raise ValueError(f"{field.name} is not a time")


def _scopes(**options: Any) -> Any:
    return attrs.field(converter=tuple, validator=deep_iterable(instance_of(str)), **options)


@attrs.frozen
class Registration:
    """The client as one authorization server knows it."""

    id: str = _typed(str)
    secret: str | None = _typed(str, None, secret=True, default=None)
    method: str = _typed(str, default="none")
    redirect_uri: str | None = _typed(str, None, default=None)
    """Set if the client was registered dynamically (RFC 7591)."""
    expires_at: float | None = attrs.field(validator=optional(_is_time), default=None)
    scopes: tuple[str, ...] = _scopes(default=())
    """Those that a dynamic registration covers, if the issuer has said that it keeps such a list."""


def _registration(value: Registration | Object | None) -> Registration | None:
    return value if value is None or isinstance(value, Registration) else Registration(**value)


@attrs.frozen(kw_only=True)
class Terms:
    """What a token is requested for: the issuer, the resource, the scopes and the client."""

    issuer: str = _typed(str)
    resource: str = _typed(str)
    scopes: tuple[str, ...] = _scopes()
    """Every scope that was requested or granted, so that a refused one does not cause another login."""
    dpop: bool = _typed(bool)
    client: Registration | None = attrs.field(converter=_registration, default=None)
    assume_pkce: bool = _typed(bool, default=False)
    """This and the next two are the options of a user's login. They hold for later ones at this issuer."""
    send_resource: bool = _typed(bool, default=True)
    authorize_params: dict[str, str | None] = attrs.field(
        factory=dict, converter=check_authorize_params, hash=False, repr=False
    )


def _terms(value: Terms | Object) -> Terms:
    return value if isinstance(value, Terms) else Terms(**value)


@attrs.frozen(kw_only=True)
class Grant:
    """The tokens that an authorization server issued, with their terms and lifetime."""

    terms: Terms = attrs.field(converter=_terms)
    identity: str = _typed(str)
    """The same through every refresh, and new with each login."""
    access_token: str = attrs.field(validator=matches_re(TOKEN), repr=False)
    refresh_token: str | None = _typed(str, None, secret=True)
    dpop_key: str | None = attrs.field(validator=optional(matches_re(TOKEN)), repr=False)
    bound: bool = _typed(bool)
    """The access token works only with a proof from `dpop_key`."""
    issued_at: float = attrs.field(validator=_is_time)
    expires_at: float | None = attrs.field(validator=optional(_is_time))

    def expired(self, wall: float) -> bool:
        return self.expires_at is not None and wall >= self.expires_at

    def due(self, wall: float) -> bool:
        """It is in the last minute of its life, or the last quarter of a short one."""
        if self.expires_at is None:
            return False
        return wall >= self.expires_at - min(_AHEAD, (self.expires_at - self.issued_at) / 4)


@attrs.frozen(kw_only=True)
class Bookmark:
    """Which grant a server's URL led to, so that a token can go with the very first request."""

    issuer: str = _typed(str)
    resource: str = _typed(str)
    client_id: str | None = _typed(str, None)
    """The configured client that was used there."""
    pinned: bool = _typed(bool)
    """The issuer was configured, and not discovered."""
    allow_private: bool = _typed(bool)

    def __attrs_post_init__(self) -> None:
        if self.pinned:  # A pinned issuer is used as a setting, so it is checked like one.
            check_secure(self.issuer, "the issuer")


@attrs.frozen(kw_only=True)
class Home:
    """The issuer that has accepted a configured client's secret. The secret is sent to no other."""

    issuer: str = _typed(str)


@attrs.frozen(kw_only=True)
class PendingLogin:
    """A login whose user is away at `url`. It holds secrets: keep it in that user's server-side session."""

    url: str = _typed(str, secret=True)
    state: str = attrs.field(validator=matches_re(TOKEN), repr=False)
    """It comes back in the redirect's query."""
    server: str = _typed(str, secret=True)
    terms: Terms = attrs.field(converter=_terms)
    redirect_uri: str = _typed(str)
    verifier: str = _typed(str, secret=True)
    token_endpoint: str = _typed(str)
    names_issuer: bool = _typed(bool)
    expires_at: float = attrs.field(validator=_is_time)

    def to_json(self) -> str:
        return encode(to_record(self)).decode()

    @classmethod
    def from_json(cls, text: str) -> Self:
        try:
            return from_record(cls, decode(text.encode()))
        except _Newer as error:
            raise Misuse(str(error)) from None
        except (ValueError, CredentialStoreError):
            raise Misuse("this is not what PendingLogin.to_json wrote") from None


def to_record(value: Grant | Bookmark | Home | PendingLogin) -> Object:
    """Each record has its version, since a store may be the application's own.

    It is the lowest that can hold the record, so that programs of several releases can share a store.
    """
    fields = decode(encode(attrs.asdict(value)))
    terms = fields.get("terms", {})
    client = terms.get("client") or {}
    if client.get("scopes") or any(terms.get(name, default) != default for name, default in _SINCE_2.items()):
        return {"version": 2, **fields}
    client.pop("scopes", None)
    for name in _SINCE_2:
        terms.pop(name, None)
    return {"version": 1, **fields}


def from_record(kind: type[_R], record: Any) -> _R:
    match record:
        case {"version": int(version)} if version > _VERSION:
            problem = f"were stored by a newer version, in format {version}, and we read {_VERSION}"
            raise _Newer(f"the credentials {problem}; upgrade mcp-sansio")
        case {"version": int()}:
            fields = {name: value for name, value in record.items() if name != "version"}
            with contextlib.suppress(TypeError, ValueError, Misuse):
                return kind(**fields)
    raise CredentialStoreError("the stored credentials for this server are damaged; log out")
