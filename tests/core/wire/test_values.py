"""A message with too many values is refused before it is parsed."""

import json
import tracemalloc
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_core import Limits
from mcp_core.wire import codec
from mcp_core.wire.frames import read, read_non_finite
from tests.core.server.transcript import OLD, Wire

TEXT = st.text('\\",[{a', max_size=12)
VALUES = st.recursive(TEXT | st.integers(), lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner))


def counted(value):
    members = list(value.values()) if type(value) is dict else value
    return max(1, len(members)) + sum(map(counted, members)) if type(members) is list else 0


@given(VALUES, st.integers(1, 9))
def test_only_what_is_outside_strings_counts_wherever_the_text_is_cut(value, stretch):
    data = json.dumps([value]).encode()
    with mock.patch.object(codec, "_STRETCH", stretch):
        codec.check_values(data, counted([value]))
        with pytest.raises(codec.DecodeError, match="message_values"):
            codec.check_values(data, counted([value]) - 1)


def ping(pad):
    return b'{"jsonrpc":"2.0","id":7,"method":"ping","params":{"pad":%b}}\n' % pad


def test_thirty_megabytes_of_empty_objects_are_refused_without_being_parsed():
    data = ping(b"[%b{}]" % (b"{}," * 10_000_000))
    tracemalloc.start()
    refused = read(data, Limits())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (refused.id, "limit message_values" in refused.reason, peak < 2**21) == (7, True, True)


def test_a_long_text_that_holds_json_is_one_value():
    text = '{"a":[1,2]},' * 1_000_000
    assert read(ping(json.dumps(text).encode()), Limits())["params"]["pad"] == text


def test_a_message_is_refused_among_others_and_they_are_served():
    wire = Wire(OLD, message_values=50)
    wire.feed(ping(b"1") + ping(b"[%b1]" % (b"1," * 50)) + ping(b"1"))
    first, refused, last = wire.read()
    assert first["result"] == last["result"] == {}
    assert "message_values" in refused["error"]["message"]


def test_a_nan_does_not_get_a_message_past_the_limit():
    assert read_non_finite(ping(b"[%bNaN]" % (b"1," * 50)), Limits(message_values=50)) is None
