"""`WWW-Authenticate`. It is read as RFC 9110's grammar has it, and quoted text never becomes a parameter."""

import re

from mcp_core.bindings.http_client.fetch import HttpResponse
from mcp_core.oauth.client.challenge import read_challenge

from .headers import QUOTED, TOKEN

_PARAMETER = rf"({TOKEN})[ \t]*+=[ \t]*+({TOKEN}|{QUOTED})"
_ELEMENT = re.compile(
    rf"[ \t,]*+(?:{_PARAMETER}|({TOKEN})(?: ++(?:{_PARAMETER}|([\w.~+/-]++=*+)))?)[ \t]*+(?:,[ \t,]*+|\Z)",
    re.A,
)
WORDS = [*b'Bearer DPoP Basic error= scope= resource_metadata= error_description= \\" "" ='.split(), b", "]


def seeds():
    yield b'Bearer error="insufficient_scope", scope="a b", resource_metadata="https://mcp.example/m"'
    yield b'Basic realm="a, \\"Bearer\\"", Negotiate abc==, bearer Scope = c, error_description="d\\\\"'
    yield from (b'DPoP algs="ES256", error=use_dpop_nonce, Bearer', b"Basic", b"DPoP")


def check(data):
    header = data.decode("latin-1")
    challenge, stepping = _read(401, header), _read(403, header)
    assert stepping == (challenge if challenge and challenge.error == "insufficient_scope" else None)
    assert challenge is None or all(re.fullmatch(r'[^\0- "\\\x7f-\xff]+', s) for s in challenge.scopes)
    if schemes := _by_the_grammar(header):
        ours = [schemes[name] for name in ("bearer", "dpop") if name in schemes]
        anywhere = next(filter(None, (each.get("resource_metadata") for each in schemes.values())), None)
        assert (challenge is not None) == bool(ours or anywhere)
        if len(ours) == 1:
            [given] = ours
            assert challenge.dpop_only == ("dpop" in schemes)
            assert challenge.error == given.get("error", "")
            assert challenge.description == given.get("error_description", "")
            assert challenge.metadata_url == (given.get("resource_metadata") or anywhere)
            assert set(challenge.scopes) <= set(given.get("scope", "").split())

    words = header.replace("\n", "")
    quoted = words.replace("\\", "\\\\").replace('"', '\\"')
    found = _read(401, f'Basic realm="{quoted}", Bearer error_description="{quoted}", scope="a"')
    assert (found.description, found.scopes, found.error, found.metadata_url) == (words, ("a",), "", None)


def _read(status, header):
    return read_challenge(HttpResponse(status, {"www-authenticate": header}))


def _by_the_grammar(header):
    """The parameters of each scheme. None for a header that is malformed, or that says something twice."""
    schemes, parameters, at = {}, None, 0
    while at < len(header):
        if not (found := _ELEMENT.match(header, at)):
            return None
        scheme, name, value, at = found[3], found[1] or found[4], found[2] or found[5], found.end()
        if scheme:
            if scheme.lower() in schemes:
                return None
            schemes[scheme.lower()] = {}
            parameters = schemes[scheme.lower()] if name else None
        if name:
            if parameters is None or name.lower() in parameters:
                return None
            parameters[name.lower()] = re.sub(r"\\(.)", r"\1", value[1:-1]) if value[0] == '"' else value
    return schemes
