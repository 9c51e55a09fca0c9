import collections
import datetime
import enum
import gc
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_core.errors import Misuse
from mcp_core.limits import Limits
from mcp_core.wire.codec import DecodeError, decode, encode, encode_result, snapshot, written_alike
from mcp_core.wire.lines import LineReader

_LEAVES = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
VALUES = st.recursive(_LEAVES | st.text(), lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner))


@given(VALUES)
def test_any_value_is_one_line_that_reads_back_the_same(value):
    data = encode(value)
    assert b"\n" not in data and repr(decode(data)) == repr(json.loads(data)) == repr(value)


@pytest.mark.parametrize("value", [2**64, -(2**63) - 1, 2**70 + 1, "\ud83d", "\ufeffa", {"\udc00": None}])
def test_what_orjson_would_round_or_refuse_is_exact(value):
    assert repr(decode(encode(value))) == repr(value)


def test_a_bom_is_stripped_and_the_last_duplicate_key_wins_on_both_paths():
    assert decode(b'{"a":1,"a":2}') == decode(b'\xef\xbb\xbf{"a":1,"a":2}') == {"a": 2}


@pytest.mark.parametrize("data", [b"", b"NaN", b"1e999", b'"\x92"', b"1" * 5000, b"[" * 100_000], ids=len)
def test_what_is_not_json_is_one_kind_of_error(data):
    with pytest.raises(DecodeError):
        decode(data)


def test_nesting_is_limited_exactly_and_brackets_in_strings_do_not_count():
    deep = b"[" * 300 + b"]" * 300
    assert encode(decode(deep, 300)) == deep
    assert decode(b'"' + deep + b'"', 2) == deep.decode()
    with pytest.raises(Misuse, match="limit nesting"):
        snapshot(decode(deep), Limits(nesting=299))


@pytest.mark.parametrize("value", [float("nan"), [float("inf")], b"x", {1}, datetime.date(2020, 1, 1)])
def test_what_json_cannot_hold_is_refused(value):
    with pytest.raises(Misuse):
        encode(value)


def test_a_nan_is_found_among_real_nulls():
    assert encode([None, "null", (None,)]) == b'[null,"null",[null]]'
    with pytest.raises(Misuse):
        encode([None, {"a": float("nan")}])


def test_an_enum_is_written_whatever_stands_beside_it():
    red = enum.Enum("Colour", {"RED": "red"}).RED
    assert [decode(encode([red, other]))[0] for other in (1, None, 2**70)] == ["red"] * 3


PADDINGS = {"short": None, "long text": "x" * 10_000, "many values": [None, 0.5, "a"] * 2000}


@pytest.mark.parametrize("padding", PADDINGS.values(), ids=PADDINGS)
@pytest.mark.parametrize(
    "number",
    [2**63, 2**64 - 1, 2**64, 10**19, -(2**63), -(2**63) - 1, 10**30, 1e19, 0.00012345678901234567, "1" * 25],
)
def test_a_number_at_the_edge_of_64_bits_is_exact_in_any_message(number, padding):
    value = {"padding": padding, "deep": [{"number": number}]}
    line = json.dumps(value).encode()
    assert repr(decode(line)) == repr(decode(encode(value))) == repr(value)
    assert [repr(each) for each, _ in LineReader(Limits()).feed(b"%b\n%b\n" % (line, line))] == [
        repr(value)
    ] * 2


@pytest.mark.parametrize("padding", PADDINGS.values(), ids=PADDINGS)
@pytest.mark.parametrize(
    "wrap", [list, tuple, lambda each: collections.OrderedDict(enumerate(each)), type("Own", (list,), {})]
)
def test_a_nan_is_found_in_any_message_and_any_container(wrap, padding):
    assert decode(encode([padding, {"a": wrap([0.5])}]))[0] == padding
    with pytest.raises(Misuse):
        encode([padding, {"a": wrap([float("nan")])}])


@pytest.mark.parametrize("beside", [None, 2**70, "\ud83d"])
def test_a_part_that_is_encoded_already_is_written_exactly(beside):
    part = [2**70 + 1, None]
    message = {"id": beside, "result": {"part": part, "other": beside}}
    assert decode(encode_result(message, part, encode(part))) == message
    with pytest.raises(Misuse):
        encode_result({"result": {"part": part, "other": float("nan")}}, part, encode(part))


@pytest.mark.parametrize("collecting", [True, False])
def test_a_long_message_leaves_the_collector_as_it_was_whether_or_not_it_is_json(collecting):
    data = encode([{"a": "b"}] * 50_000)
    gc.enable() if collecting else gc.disable()
    try:
        assert len(decode(data)) == 50_000 and gc.isenabled() is collecting
        with pytest.raises(DecodeError):
            decode(data[:-1])
        assert gc.isenabled() is collecting
    finally:
        gc.enable()


@pytest.mark.parametrize("beside", [None, 2**70, "\ud83d"])
def test_values_that_only_python_takes_for_equal_are_not_written_alike(beside):
    assert written_alike([beside, 1], [beside, 1])
    assert not written_alike([beside, 1], [beside, True]) and not written_alike([beside, 1], [beside, 1.0])
