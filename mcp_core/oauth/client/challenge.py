"""What a refusal asks for, from `WWW-Authenticate` (RFC 9110, section 11.6.1)."""

import re

import attrs

from ...bindings.http_client.fetch import HttpResponse
from ...principal import SCOPE

_TOKEN68 = r" ++[\w.~+/-]++=*+(?=\s*+(?:,|\Z))"
"""A scheme may be followed by a token68 in place of parameters. It is skipped."""
_PART = re.compile(rf'([^\s,="]++)(?:\s*+=\s*+(?:"((?:[^"\\]|\\.)*+)"|([^\s,]*+))|{_TOKEN68})?')


@attrs.frozen
class Challenge:
    """The parameters of a Bearer or DPoP challenge (RFC 6750, section 3; RFC 9728, section 5.1)."""

    error: str = ""
    scopes: tuple[str, ...] = ()
    metadata_url: str | None = None
    dpop_only: bool = False
    description: str = attrs.field(default="", eq=False, repr=False)

    @property
    def step_up(self) -> bool:
        return self.error == "insufficient_scope"


def split_scopes(text: object) -> tuple[str, ...]:
    parts = text if isinstance(text, list | tuple) else [text]
    words = (word for part in parts if type(part) is str for word in part.split())
    return tuple(dict.fromkeys(filter(SCOPE.fullmatch, words)))


def read_challenge(response: HttpResponse) -> Challenge | None:
    """The challenge of a 401, or of a 403 for insufficient scope. None if no token would help."""
    if response.status not in (401, 403):
        return None
    schemes = _schemes(response.headers.get("www-authenticate", ""))
    bearer, dpop = schemes.get("bearer", {}), schemes.get("dpop", {})
    # Any scheme may carry it (RFC 9728, section 5.1).
    anywhere = next(filter(None, (each.get("resource_metadata") for each in schemes.values())), None)
    if schemes and not schemes.keys() & {"bearer", "dpop"} and anywhere is None:
        return None
    found = {**bearer, **dpop} if "error" in dpop else {**dpop, **bearer}
    challenge = Challenge(
        found.get("error", ""),
        split_scopes(found.get("scope")),
        found.get("resource_metadata") or anywhere,
        "dpop" in schemes and "bearer" not in schemes,
        found.get("error_description", ""),
    )
    return challenge if response.status == 401 or challenge.step_up else None


def _schemes(header: str) -> dict[str, dict[str, str]]:
    schemes: dict[str, dict[str, str]] = {}
    parameters: dict[str, str] | None = None
    for part in _PART.finditer(header):
        name, quoted, bare = part.groups()
        if quoted is None and bare is None:
            parameters = schemes.setdefault(name.lower(), {})
        else:
            if parameters is None:  # The scheme was left out.
                parameters = schemes["bearer"] = {}
            parameters.setdefault(name.lower(), bare if quoted is None else re.sub(r"\\(.)", r"\1", quoted))
    return schemes
