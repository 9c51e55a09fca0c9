"""The `requestState` that a client carries from one round to the next.

It is untrusted input, so it is signed, expires, and is bound to one principal and one request (2026-07-28,
basic/patterns/mrtr). It is not encrypted: the client can read it.
"""

import base64
import hmac
from collections.abc import Sequence
from typing import Any

from ..errors import INVALID_PARAMS, Misuse, ProtocolError
from ..wire.codec import canonical, decode, encode

_VERSION = "v1"
_SHORTEST_KEY = 16


class Sealer:
    """Signs and checks request state, as `v1.<payload>.<HMAC-SHA-256>` in base64url.

    The first key signs and any key is accepted, so keys can be rotated.
    """

    __slots__ = ("keys",)

    def __init__(self, keys: Sequence[bytes]) -> None:
        if not keys or any(type(key) is not bytes or len(key) < _SHORTEST_KEY for key in keys):
            raise Misuse(f"state keys must be a list of byte strings, each at least {_SHORTEST_KEY} long")
        self.keys = tuple(keys)

    def seal(self, value: Any, context: Any, expires: float) -> str:
        """Sign `value`. The signature covers `context` too, which is not included and must be given to
        `open`.
        """
        body = f"{_VERSION}.{_text(encode([expires, value]))}"
        return f"{body}.{_signature(self.keys[0], body, canonical(context))}"

    def open(self, sealed: Any, context: Any, wall: float) -> Any:
        if type(sealed) is not str or not sealed.isascii() or not sealed.startswith(f"{_VERSION}."):
            raise ProtocolError(INVALID_PARAMS, "Invalid requestState: it is not in a format that we know")
        body, _, signature = sealed.rpartition(".")
        bound = canonical(context)
        if not any(hmac.compare_digest(signature, _signature(key, body, bound)) for key in self.keys):
            reason = "it was altered, or issued for another request, user or server"
            raise ProtocolError(INVALID_PARAMS, f"Invalid requestState: {reason}")
        expires, value = decode(base64.urlsafe_b64decode(body.partition(".")[2] + "=="))
        if wall > expires:
            raise ProtocolError(INVALID_PARAMS, "Invalid requestState: it has expired; start the call again")
        return value


def _signature(key: bytes, body: str, context: bytes) -> str:
    return _text(hmac.digest(key, body.encode() + b"\n" + context, "sha256"))


def _text(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()
