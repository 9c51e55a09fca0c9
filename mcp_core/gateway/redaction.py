"""Hides a backend's credentials, which its errors and logs tend to quote."""

import json
import re
from collections.abc import Sequence
from typing import Any, TypeVar

_T = TypeVar("_T")
_SHORTEST = 6
"""Shorter values, such as `1` or `debug`, are settings, and hiding them would garble every message."""
HIDDEN = "[hidden]"
_CUT = re.compile("([…\n])")


def redact(value: _T, secrets: Sequence[str]) -> _T:
    """Hide each secret in a JSON value, also where it is escaped for JSON or cut short at a line's end."""
    if not secrets:
        return value
    spellings = dict.fromkeys(each for secret in secrets for each in (secret, json.dumps(secret)[1:-1]))
    hidden: _T = _hide(value, sorted(spellings, key=len, reverse=True))
    return hidden


def _hide(value: Any, secrets: list[str]) -> Any:
    if type(value) is dict:
        return {key: _hide(part, secrets) for key, part in value.items()}
    if type(value) is list:
        return [_hide(part, secrets) for part in value]
    for secret in secrets if type(value) is str else ():
        if len(secret) >= _SHORTEST and secret[:_SHORTEST] in value:
            pieces = _CUT.split(value.replace(secret, HIDDEN))
            value = "".join(_without_start_of(secret, piece) for piece in pieces)
    return value


def _without_start_of(secret: str, piece: str) -> str:
    at = piece.find(secret[:_SHORTEST], max(len(piece) - len(secret), 0))
    while at >= 0 and not secret.startswith(piece[at:]):
        at = piece.find(secret[:_SHORTEST], at + 1)
    return piece if at < 0 else piece[:at] + HIDDEN
