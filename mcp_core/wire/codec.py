"""JSON, exactly: orjson where it is right, and the standard library where it is not.

orjson turns integers beyond 64 bits into floats, refuses lone surrogates (which JavaScript peers send
when they cut a string), and writes NaN as null.
"""

import json
import math
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, TypeAlias, TypeGuard

import orjson

from ..errors import Misuse
from ..limits import Limits

Object: TypeAlias = dict[str, Any]

# One pass that makes both a long run of digits and the count of opening brackets cheap to find.
_OUTLINE = bytes.maketrans(b"123456789{", b"000000000[")
_MAYBE_HUGE = b"0" * 19
_NO_STRUCTURE = bytes(set(range(256)).difference(b'",[{'))
_STRETCH = 256 * 1024
_ONLY_JSON = orjson.OPT_PASSTHROUGH_DATACLASS | orjson.OPT_PASSTHROUGH_DATETIME


class DecodeError(ValueError):
    """The bytes are not JSON that we accept."""


class TooLarge(Misuse):
    """A message of ours is past the limit. Its text holds nothing of the message."""


def decode(data: bytes, nesting: int = 1000) -> Any:
    outline = data.translate(_OUTLINE)
    if outline.find(_MAYBE_HUGE) >= 0:
        value = _decode_exactly(data, nesting)
    else:
        try:
            value = orjson.loads(data)
        except orjson.JSONDecodeError:
            value = _decode_exactly(data, nesting)
    if len(data) > 2 * nesting and outline.count(b"[") > nesting:
        _check_depth(value, nesting)
    return value


def check_values(data: bytes, limit: int) -> None:
    """Raise `DecodeError` if the text has more commas and opening brackets outside its strings than `limit`.

    Parsed, a tiny value takes over twenty times its text. A text no longer than `limit` needs no check.
    """
    count = in_string = start = 0
    while count + len(data) - start > limit:
        stretch = data[start : start + _STRETCH]
        start += len(stretch)
        if in_string and b'"' not in stretch and not stretch.endswith(b"\\"):
            continue
        if b"\\" in stretch:
            stretch = stretch.replace(b"\\\\", b"").replace(b'\\"', b"")
            start += stretch.endswith(b"\\")  # Skip the character that it escapes.
        pieces = stretch.translate(None, _NO_STRUCTURE).replace(b'""', b"").split(b'"')
        count += sum(map(len, pieces[in_string::2]))
        in_string = (in_string + len(pieces) - 1) % 2
        if count > limit:
            raise DecodeError(f"the message has more values than the limit message_values, which is {limit}")


def decode_non_finite(data: bytes, nesting: int) -> Any:
    """As `decode`, but `NaN` and `Infinity`, which Python's `json` writes, are read as null."""
    value = _decode_exactly(data, nesting, lambda constant: None)
    _check_depth(value, nesting)
    return value


def decode_all(texts: list[bytes], nesting: int, most_values: float = math.inf) -> list[Any] | None:
    """What `decode` gives for each, from one scan of them all.

    None if any is bad or is not for orjson, or if they are long enough to need `check_values`.
    """
    outline = b"\n".join(texts).translate(_OUTLINE)
    if len(outline) > most_values or outline.find(_MAYBE_HUGE) >= 0:
        return None
    try:
        values = [*map(orjson.loads, texts)]
        if max(map(len, texts)) > 2 * nesting:
            end = -1
            for value, text in zip(values, texts, strict=True):
                start, end = end + 1, end + 1 + len(text)
                if outline.count(b"[", start, end) > nesting:
                    _check_depth(value, nesting)
    except (orjson.JSONDecodeError, DecodeError):
        return None
    return values


def encode(value: Any) -> bytes:
    """One line of JSON. Raises `Misuse` for what JSON cannot hold."""
    try:
        data = orjson.dumps(value, None, _ONLY_JSON)
    except orjson.JSONEncodeError:
        return _encode_exactly(value)
    # A NaN or an infinity may hide behind a null. Reading it back is the cheap way to rule that out.
    if data.find(b"null") >= 0 and orjson.loads(data) != value:
        _encode_exactly(value)
    return data


def encode_within(value: Any, limits: Limits) -> bytes:
    data = encode(value)
    if len(data) > limits.message_bytes:
        raise too_large(data, limits)
    return data


def too_large(data: bytes, limits: Limits) -> TooLarge:
    return TooLarge(f"the message has {len(data)} bytes; the limit message_bytes is {limits.message_bytes}")


def snapshot(value: Any, limits: Limits) -> Any:
    """A copy that is known to be sendable, and that later changes to `value` do not reach."""
    try:
        return decode(encode_within(value, limits), limits.nesting)
    except DecodeError as error:
        raise Misuse(str(error)) from None


def canonical(value: Any) -> bytes:
    """The same bytes for the same value, whatever the order of its keys."""
    return _encode_exactly(value, sort_keys=True)


def levels(value: Any) -> Iterator[list[Any]]:
    """The objects and arrays in a value, one depth at a time."""
    level = [value] if isinstance(value, dict | list) else []
    while level:
        yield level
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, (dict, list))
        ]


def is_number(value: Any) -> TypeGuard[float]:
    """A JSON number that is safe to calculate with."""
    return type(value) in (int, float) and abs(value) < 1e300


def member(value: Any, *path: str) -> Any:
    """The value at a path of keys, or None where the peer sent something else."""
    for key in path:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def _decode_exactly(data: bytes, nesting: int, constant: Callable[[str], None] | None = None) -> Any:
    try:
        return json.loads(data.decode("utf-8-sig"), parse_constant=constant or _refuse, parse_float=_finite)
    except UnicodeDecodeError as error:
        raise DecodeError(f"the message is not UTF-8: bad byte at offset {error.start}") from None
    except RecursionError:
        raise _too_deep(nesting) from None
    except ValueError as error:
        raise DecodeError(f"the message is not JSON: {error}") from None


def _encode_exactly(value: Any, sort_keys: bool = False) -> bytes:
    try:
        text = json.dumps(value, separators=(",", ":"), allow_nan=False, sort_keys=sort_keys, default=_plain)
    except (TypeError, ValueError, RecursionError) as error:
        raise Misuse(f"the value cannot be sent as JSON: {error}") from None
    return text.encode()


def _plain(value: Any) -> Any:
    """orjson cannot be told to refuse enums and UUIDs, so the exact path takes them too."""
    return orjson.loads(orjson.dumps(value, None, _ONLY_JSON))


def _check_depth(value: Any, nesting: int) -> None:
    for depth, _ in enumerate(levels(value)):
        if depth == nesting:
            raise _too_deep(nesting)


def _too_deep(nesting: int) -> DecodeError:
    return DecodeError(f"the message is nested deeper than the limit nesting, which is {nesting}")


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a JSON number")


def _finite(text: str) -> float:
    number = float(text)
    if math.isinf(number):
        raise ValueError(f"the number {text[:30]} is out of range")
    return number
