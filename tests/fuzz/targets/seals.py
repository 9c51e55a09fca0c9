"""What a client carries for us: sealed state and cursors. Nothing forged, moved or expired ever opens.

The lines are what a client presents, and a JSON value.
"""

import contextlib
import json

from mcp_core import ProtocolError
from mcp_core.errors import INVALID_PARAMS
from mcp_core.server.request_state import Sealer
from mcp_core.wire.codec import DecodeError, decode
from mcp_core.wire.cursors import read_cursor, write_cursor
from tests.fuzz.inputs import as_json, chances, fields, text

NEW, OLD, FOREIGN = (bytes([byte]) * 16 for byte in range(3))
SEALER = Sealer([NEW, OLD])
CONTEXT = ["user", "tools/call", {"a": 1, "b": [True]}]
NOW = 1000
GENUINE = {Sealer([key]).seal(state, CONTEXT, NOW): state for key, state in ((NEW, {"n": 1}), (OLD, "old"))}
REFUSED = object()
WORDS = [b"v1.", b"v2.", b".", b"=", b"-", b"_", b"+", b"1.0", b"true", b"\\ud800", b"dG9vbHM6"]


def seeds():
    for presented in (
        *GENUINE,
        Sealer([FOREIGN]).seal("foreign", CONTEXT, NOW),
        SEALER.seal("expired", CONTEXT, NOW - 1),
        SEALER.seal("moved", ["another"], NOW),
        write_cursor("tools", "é:\ud800"),
        write_cursor("prompts", "a"),
    ):
        yield presented.encode() + b"\n" + as_json(CONTEXT)


def check(data):
    first, second = fields(data, 2)
    presented = text(first)
    assert _or_refused(SEALER.open, presented, CONTEXT, NOW) == GENUINE.get(presented, REFUSED)
    _check_cursor(presented)
    with contextlib.suppress(DecodeError):
        _check_value(decode(second, 200), chances(data))


def _check_value(value, chance):
    sealed = SEALER.seal(value, value, NOW)
    assert ascii(SEALER.open(sealed, value, NOW)) == ascii(value)
    assert _or_refused(SEALER.open, sealed, value, NOW + 0.001) is REFUSED
    same = json.dumps(value, sort_keys=True) == json.dumps(CONTEXT, sort_keys=True)
    assert (_or_refused(SEALER.open, sealed, CONTEXT, NOW) is not REFUSED) == same
    at = chance.randrange(len(sealed))
    altered = sealed[:at] + chance.choice(["", "A", "B", ".", "="]) + sealed[at + chance.randrange(2) :]
    assert altered == sealed or _or_refused(SEALER.open, altered, value, NOW) is REFUSED
    if type(value) is not str:
        assert _or_refused(SEALER.open, value, CONTEXT, NOW) is REFUSED
        assert _or_refused(read_cursor, "tools", value) is REFUSED


def _check_cursor(presented):
    keys = [_or_refused(read_cursor, scope, presented) for scope in ("tools", "prompts")]
    assert not presented or REFUSED in keys
    cursor = write_cursor("tools", presented)
    assert cursor and cursor.isascii() and read_cursor("tools", cursor) == presented
    assert _or_refused(read_cursor, "tool", cursor) is REFUSED


def _or_refused(function, *arguments):
    try:
        return function(*arguments)
    except ProtocolError as error:
        assert error.code == INVALID_PARAMS
        return REFUSED
