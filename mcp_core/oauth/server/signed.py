"""Access tokens that are JWTs. PyJWT checks signatures. We check the claims, since it would read a clock."""

from __future__ import annotations

import importlib
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeAlias

from ...errors import Misuse, needs_extra
from ...principal import Principal
from ...wire.codec import Object, decode
from ..issuers import check_secure
from .claims import check_audience_claim, principal_from
from .flow_runner import Shared
from .issuer import ask, find_endpoint
from .verifier import Check, InvalidToken, Unavailable, UnknownToken, Verifier, names

if TYPE_CHECKING:
    from jwt import PyJWK

    from .flow_runner import Flow, FlowRunner

# Only public-key algorithms: with HMAC, whoever can read a published key could sign with it.
_KEY_TYPES = {
    **{f"{family}{bits}": ("RSA", None) for family in ("RS", "PS") for bits in (256, 384, 512)},
    "ES256": ("EC", "P-256"),
    "ES384": ("EC", "P-384"),
    "ES512": ("EC", "P-521"),
    "EdDSA": ("OKP", "Ed25519"),
}
_MOST_KEYS = 100
_SHORTEST_RSA = 2048

_Keys: TypeAlias = "list[PyJWK]"
"""One for each published key and each allowed algorithm that it fits."""


class JwtVerifier(Verifier):
    """Tokens signed by `issuer`, with an expiry and this server as an audience. Needs the extra `auth`.

    `audience` is by default the server's public URL, and `jwks_url` comes from the issuer's metadata.
    `audience_claim` is the claim that must hold the audience.
    """

    issuer: str

    def __init__(
        self,
        issuer: str,
        *,
        audience: str | Iterable[str] | None = None,
        audience_claim: str = "aud",
        algorithms: str | Iterable[str] = tuple(_KEY_TYPES),
        jwks_url: str | None = None,
    ) -> None:
        check_secure(issuer, "the issuer")
        self.issuer = issuer
        self._audiences = frozenset(names(audience, "the audience"))
        self._audience_claim = check_audience_claim(audience_claim, self._audiences)
        self.needs_address = not self._audiences
        self._algorithms = names(algorithms, "the algorithms")
        if not self._algorithms or not set(self._algorithms) <= _KEY_TYPES.keys():
            raise Misuse(f"the algorithms must be among {', '.join(_KEY_TYPES)}")
        self._jwks_url = None if jwks_url is None else check_secure(jwks_url, "jwks_url")
        try:
            for module in ("cryptography", "jwt"):
                importlib.import_module(module)
        except ImportError:
            raise Misuse(needs_extra("checking JWTs", "auth")) from None

    def start(self, runner: FlowRunner) -> Check:
        published, limits = Shared(runner, self._fetch_keys), runner.limits

        def check(token: str, addresses: frozenset[str]) -> Flow[Principal]:
            header, claims = _read(token)
            if claims.get("iss") != self.issuer:
                raise UnknownToken("The token comes from another issuer")
            if header.get("alg") not in self._algorithms:
                raise InvalidToken("The token is not signed with an algorithm that this server accepts")
            # If no key fits, the issuer may have a new one, so the keys are fetched again. Anybody can cause
            # that with a forged token, so it happens at most once in `key_interval`.
            for age in (limits.key_age, limits.key_interval):
                keys = [key for key in (yield from published.get(age)) if _is_named(key, header)]
                if any(_has_signed(key, token) for key in keys):
                    break
                if keys and "kid" in header:
                    raise InvalidToken("The token's signature is wrong")
            else:
                raise InvalidToken("The token is not signed with one of the issuer's keys")
            # RFC 8725, section 3.11: the same keys sign other things, such as grants and logout tokens.
            if (kind := str(header.get("typ")).lower()).endswith("+jwt") and not kind.endswith("at+jwt"):
                raise InvalidToken("The token is not an access token")
            if claims.get("exp") is None:
                raise InvalidToken("The token has no expiry")
            audiences = self._audiences or addresses
            return principal_from(claims, self.issuer, audiences, self._audience_claim, runner.wall_clock())

        return check

    def _fetch_keys(self) -> Flow[_Keys]:
        url = self._jwks_url or (yield from find_endpoint(self.issuer, "jwks_uri"))
        listed = (yield from ask(url)).get("keys")
        keys = [
            key
            for entry in (listed[:_MOST_KEYS] if type(listed) is list else ())
            for algorithm in self._algorithms
            if (key := _load(entry, algorithm)) is not None
        ]
        if not keys:
            raise Unavailable(f"{url} has no usable key for {', '.join(self._algorithms)}")
        return keys


def _read(token: str) -> tuple[Object, Object]:
    """The header and the claims, neither of which can be believed yet."""
    from jwt.utils import base64url_decode

    try:
        header, claims, _ = token.split(".")
        parts = [decode(base64url_decode(part), 50) for part in (header, claims)]
    except ValueError:
        parts = []
    if [type(part) for part in parts] != [dict, dict]:
        raise UnknownToken("The token is not a JWT")
    return parts[0], parts[1]


def _load(entry: Any, algorithm: str) -> PyJWK | None:
    """None for a key that is not for this, and for a broken one, which must not spoil the others."""
    import jwt

    if type(entry) is not dict or (entry.get("kty"), entry.get("crv")) != _KEY_TYPES[algorithm]:
        return None
    if entry.get("use", "sig") != "sig" or entry.get("alg", algorithm) != algorithm or "d" in entry:
        return None
    try:
        key = jwt.PyJWK(entry, algorithm)
    except (jwt.PyJWTError, ValueError, TypeError):
        return None
    return None if entry["kty"] == "RSA" and key.key.key_size < _SHORTEST_RSA else key


def _is_named(key: PyJWK, header: Object) -> bool:
    return key.algorithm_name == header["alg"] and header.get("kid", key.key_id) == key.key_id


def _has_signed(key: PyJWK, token: str) -> bool:
    import jwt

    try:
        jwt.api_jws.decode_complete(token, key, algorithms=[key.algorithm_name])
    except (jwt.PyJWTError, ValueError, TypeError):
        return False
    return True
