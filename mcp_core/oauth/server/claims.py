"""From what an issuer says of a token, in a JWT or by introspection, to a principal."""

import re
from typing import Any

from ...bindings.urls import Url
from ...errors import Misuse
from ...principal import Principal
from ...wire.codec import Object, is_number
from .verifier import InvalidToken

_SKEW = 60
"""How far the issuer's clock may be ahead of ours."""
_OTHER_KIND = re.compile(r".*refresh.*|offline|logout|id(_token)?", re.IGNORECASE)


def check_audience_claim(claim: str, audiences: frozenset[str]) -> str:
    if not isinstance(claim, str) or not claim:
        raise Misuse("audience_claim must be the name of a claim")
    if claim != "aud" and not audiences:
        raise Misuse("audience_claim needs an audience: the value that the claim must have")
    return claim


def principal_from(
    claims: Object, issuer: str, audiences: frozenset[str], audience_claim: str, wall: float
) -> Principal:
    if claims.get("iss", issuer) != issuer:
        raise InvalidToken("The token comes from another issuer")
    # A token must have been issued for this very server (2026-07-28, basic/authorization).
    named = _strings(claims.get(audience_claim))
    if not any(name in audiences or _canonical(name) in audiences for name in named):
        raise InvalidToken(f"The token was not issued for this server, whose audience is {min(audiences)}")
    # An issuer also vouches for its refresh, ID and logout tokens. These claims tell them apart.
    if any(_OTHER_KIND.fullmatch(str(claims.get(key))) for key in ("token_type", "token_use", "typ")):
        raise InvalidToken("The token is not an access token")
    expires_at, not_before = claims.get("exp"), claims.get("nbf", 0)
    if not is_number(not_before) or not (expires_at is None or is_number(expires_at)):
        raise InvalidToken("The token's exp and nbf must be numbers")
    if not_before > wall + _SKEW:
        raise InvalidToken("The token is not valid yet")
    if claims.get("cnf") is not None:  # RFC 9449, section 7.2
        raise InvalidToken("The token is bound to a key, and this server takes only bearer tokens")
    client = _first(claims, "client_id", "azp", "cid", "appid")
    subject = _first(claims, "sub") or (client if "username" not in claims else _first(claims, "username"))
    if not subject:
        raise InvalidToken("The token names neither a subject nor a client")
    scopes = " ".join(_strings(claims.get("scope", claims.get("scp")))).split()
    return Principal(subject, issuer, client, frozenset(scopes), claims, expires_at)


def _first(claims: Object, *keys: str) -> str:
    value = next((claims[key] for key in keys if claims.get(key) is not None), "")
    if type(value) not in (str, int):
        raise InvalidToken("The token's subject and client must be strings")
    return str(value)


def _strings(claim: Any) -> list[str]:
    return [item for item in (claim if type(claim) is list else [claim]) if type(item) is str]


def _canonical(audience: str) -> str | None:
    """The audience in the form in which we compare it, or None if it is no plain URL.

    An upper-case scheme and host should be accepted (2026-07-28, basic/authorization). Clients also add a
    final slash.
    """
    try:
        url = Url.parse(audience)
    except Misuse:
        return None
    return None if url.query or url.credentials or "#" in audience else str(url).removesuffix("/")
