"""JSON and its envelopes. The codec agrees with the standard library, and reads back what it writes."""

import json
import math
import re

import pytest

from mcp_core import CallError, Limits
from mcp_core.text import printable
from mcp_core.wire.codec import _STRETCH, DecodeError, canonical, check_values, decode, encode
from mcp_core.wire.envelope import IncomingRequest, IncomingResponse, Malformed, parse
from mcp_core.wire.frames import read
from tests.fuzz.inputs import as_json, chances

LIMITS = Limits(nesting=8)
WORDS = [
    *b'"jsonrpc":"2.0" "id": "method": "params": "result": "error": "code": null true NaN -Infinity'.split(),
    *rb"\ud83d \ude00 \u0000 -0 e-400 E+308 9223372036854775808 18446744073709551616 [[[[ ]]]]".split(),
    b"\xef\xbb\xbf",
    b"\xed\xa0\x80",
]


def seeds():
    for message in (
        {"id": 1, "method": "tools/call", "params": {"name": "t", "arguments": {"a": [1.5, None, "é"]}}},
        {"method": "notifications/initialized"},
        {"id": "a", "result": {"big": 2**64, "cut": "\ud83d", "deep": [[[[[[]]]]]]}},
        {"id": None, "error": {"code": -32700, "message": "no", "data": True}},
    ):
        yield as_json({"jsonrpc": "2.0", **message})
    yield from (b"[1e308,-9223372036854775808,0.1e-7]", b'\xef\xbb\xbf {"a":1,"a":"\\n"}\r')


def check(data):
    try:
        expected = json.loads(data.decode("utf-8-sig"), parse_constant=_finite, parse_float=_finite)
        valid = _fits(expected, LIMITS.nesting)
    except ValueError:
        valid = False
    except RecursionError:
        return
    try:
        value = decode(data, LIMITS.nesting)
    except DecodeError:
        assert not valid
        broken = read(data, LIMITS)
        assert isinstance(broken, Malformed) and printable(broken.evidence) == broken.evidence
        return
    assert valid and ascii(value) == ascii(expected)
    written = encode(value)
    assert b"\n" not in written and b"\r" not in written
    assert ascii(decode(written)) == ascii(json.loads(written.decode())) == ascii(value)
    assert decode(canonical(value)) == value
    if type(value) is dict:
        assert canonical(dict(reversed(value.items()))) == canonical(value)
    _check_count(data)
    _check_envelope(value)


def _check_count(data):
    """The limit on values falls just where it says, also when the text is scanned in stretches."""
    count = len(re.sub(rb'"(?:[^"\\]|\\.)*+"|[^",{\[]++', b"", data))
    padded = b" " * (_STRETCH - chances(data).randrange(len(data) + 1) % _STRETCH) + data
    check_values(padded, count)
    if count:
        with pytest.raises(DecodeError, match="message_values"):
            check_values(padded, count - 1)


def _check_envelope(message):
    parsed, members = parse(message), message if type(message) is dict else {}
    has_id = type(members.get("id")) in (int, str)
    if (
        isinstance(parsed, IncomingResponse)
        and type(members.get("id")) is float
        and members["id"].is_integer()
    ):
        assert ascii(parsed.id) == ascii(int(members["id"]))
    else:
        assert ascii(parsed.id) == ascii(members["id"] if has_id else None)
    assert isinstance(parsed, IncomingRequest) == (
        members.get("jsonrpc") == "2.0"
        and type(members.get("method")) is str
        and (has_id or "id" not in members)
        and isinstance(members.get("params"), dict | None)
    )
    match parsed:
        case IncomingRequest(_, method, params):
            assert (method, params) == (members["method"], members.get("params") or {})
        case IncomingResponse(_, outcome):
            assert members.get("method") is None
            if members.get("error") is None:
                assert outcome is members["result"] and type(outcome) is dict
            else:
                assert isinstance(outcome, CallError) and printable(str(outcome)) == str(outcome)
        case Malformed(evidence=evidence):
            assert printable(evidence) == evidence and len(evidence) < 2000


def _finite(text):
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number


def _fits(value, depth):
    if not isinstance(value, dict | list):
        return True
    children = value.values() if type(value) is dict else value
    return depth > 0 and all(_fits(child, depth - 1) for child in children)
