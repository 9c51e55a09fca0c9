"""JSON, exactly: orjson where it is right, and the standard library where it is not.

orjson turns integers beyond 64 bits into floats, refuses lone surrogates (which JavaScript peers send
when they cut a string), and writes NaN as null. Such a number is ruled out by a search of the text or by a
look at the values, whichever is less work.
"""

import gc
import json
import math
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, TypeAlias, TypeGuard

import orjson

from ..errors import Misuse
from ..limits import Limits

Object: TypeAlias = dict[str, Any]

# An integer beyond 64 bits has 20 digits, or 19 and a sign.
_DIGITS = bytes.maketrans(b"123456789-", b"0000000000")
_MAYBE_HUGE = b"0" * 20
_HUGE = 2.0**63
_NO_FLOAT = frozenset({str, int, bool, type(None), dict, list, tuple, orjson.Fragment})
_BYTES_A_VALUE = 64
"""Searching so many bytes takes as long as looking at one value."""
_SHORT = 4096
_NO_STRUCTURE = bytes(set(range(256)).difference(b'",[{'))
_STRETCH = 256 * 1024
_ONLY_JSON = orjson.OPT_PASSTHROUGH_DATACLASS | orjson.OPT_PASSTHROUGH_DATETIME


class DecodeError(ValueError):
    """The bytes are not JSON that we accept."""


class TooLarge(Misuse):
    """A message of ours is past the limit. Its text holds nothing of the message."""


def decode(data: bytes, nesting: int = 1000) -> Any:
    try:
        value = orjson.loads(data) if len(data) < _STRETCH else _load_long(data)
    except orjson.JSONDecodeError:
        return _decode_exactly(data, nesting)
    few_values = len(data) > 2 * nesting and _count_within(value, nesting) * _BYTES_A_VALUE < len(data)
    if (few_values or data.translate(_DIGITS).find(_MAYBE_HUGE) >= 0) and _has_huge_float(value):
        return _decode_exactly(data, nesting)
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
    return _decode_exactly(data, nesting, lambda constant: None)


def decode_all(texts: list[bytes], nesting: int, most_values: float = math.inf) -> list[Any] | None:
    """What `decode` gives for each, from one scan of them all.

    None if any is bad, may not be for orjson, or is long enough to need a check of its depth or its values.
    """
    if max(map(len, texts)) > min(2 * nesting, most_values):
        return None
    if b"\n".join(texts).translate(_DIGITS).find(_MAYBE_HUGE) >= 0:
        return None
    try:
        return [*map(orjson.loads, texts)]
    except orjson.JSONDecodeError:
        return None


def encode(value: Any) -> bytes:
    """One line of JSON. Raises `Misuse` for what JSON cannot hold."""
    try:
        data = orjson.dumps(value, None, _ONLY_JSON)
    except orjson.JSONEncodeError:
        return _encode_exactly(value)
    if (len(data) > _SHORT or data.rfind(b"null") >= 0) and _may_hide_nan(value, data):
        _encode_exactly(value)
    return data


def trimmed(data: bytes) -> bytes:
    """A copy to keep. What orjson returns holds on to a buffer that can be many times as large."""
    return bytes(memoryview(data))


def encode_result(message: Object, part: Any, data: bytes) -> bytes:
    """What `encode` gives for a response, where `data` is the JSON of `part`, a member of its result."""
    known = orjson.Fragment(data)
    result = {key: known if value is part else value for key, value in message["result"].items()}
    return encode({**message, "result": result})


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


def written_alike(one: Any, other: Any) -> bool:
    """Whether two decoded values have the same JSON. They hold no NaN, so none is looked for."""
    try:
        return orjson.dumps(one) == orjson.dumps(other)
    except orjson.JSONEncodeError:
        return encode(one) == encode(other)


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


def _load_long(data: bytes) -> Any:
    """Parsing makes no garbage, yet Python 3.11 would search the whole heap for some, several times over."""
    if not gc.isenabled():
        return orjson.loads(data)
    gc.disable()
    try:
        return orjson.loads(data)
    finally:
        gc.enable()


def _decode_exactly(data: bytes, nesting: int, constant: Callable[[str], None] | None = None) -> Any:
    try:
        value = json.loads(data.decode("utf-8-sig"), parse_constant=constant or _refuse, parse_float=_finite)
    except UnicodeDecodeError as error:
        raise DecodeError(f"the message is not UTF-8: bad byte at offset {error.start}") from None
    except RecursionError:
        raise _too_deep(nesting) from None
    except ValueError as error:
        raise DecodeError(f"the message is not JSON: {error}") from None
    _count_within(value, nesting)
    return value


def _encode_exactly(value: Any, sort_keys: bool = False) -> bytes:
    try:
        text = json.dumps(value, separators=(",", ":"), allow_nan=False, sort_keys=sort_keys, default=_plain)
    except (TypeError, ValueError, RecursionError) as error:
        raise Misuse(f"the value cannot be sent as JSON: {error}") from None
    return text.encode()


def _plain(value: Any) -> Any:
    """orjson cannot be told to refuse enums and UUIDs, so the exact path takes them too."""
    if type(value) is orjson.Fragment:
        return _decode_exactly(orjson.dumps(value), 1000)
    return orjson.loads(orjson.dumps(value, None, _ONLY_JSON))


def _layers(value: Any) -> Iterator[list[Any]]:
    """All that is in a plain value, one depth at a time. The collector lists it far faster than a loop."""
    layer = [value]
    while layer:
        yield layer
        layer = gc.get_referents(*layer)


def _count_within(value: Any, nesting: int) -> int:
    """How many values a decoded one has. Raises `DecodeError` if they are nested too deeply."""
    count = 0
    for depth, layer in enumerate(_layers(value)):
        if depth == nesting and not {dict, list}.isdisjoint(map(type, layer)):
            raise _too_deep(nesting)
        count += len(layer)
    return count


def _has_huge_float(value: Any) -> bool:
    return any(abs(each) >= _HUGE for layer in _layers(value) for each in layer if type(each) is float)


def _may_hide_nan(value: Any, data: bytes) -> bool:
    """Whether a null in `data` may stand for a NaN or an infinity in `value`."""
    for layer in _layers(value):
        if len(layer) * _BYTES_A_VALUE > len(data) and data.find(b"null") < 0:
            return False
        if others := [each for each in layer if type(each) not in _NO_FLOAT]:
            if not {float}.issuperset(map(type, others)):  # What an enum or a subclass refers to is not JSON.
                return data.find(b"null") >= 0 and orjson.loads(data) != value
            if not math.isfinite(sum(others)):
                return True
    return False


def _too_deep(nesting: int) -> DecodeError:
    return DecodeError(f"the message is nested deeper than the limit nesting, which is {nesting}")


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a JSON number")


def _finite(text: str) -> float:
    number = float(text)
    if math.isinf(number):
        raise ValueError(f"the number {text[:30]} is out of range")
    return number
