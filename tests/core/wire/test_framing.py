import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_core.limits import DEFAULT_LIMITS, Limits
from mcp_core.wire.frames import Oversize, read
from mcp_core.wire.lines import LineFramer, LineReader


@given(st.lists(st.text("ab\n", max_size=12).map(str.encode)))
def test_where_the_bytes_are_split_makes_no_difference(pieces):
    framer = LineFramer(4)
    frames = [frame for piece in pieces for frame in framer.feed(piece)] + [framer.finish()]
    lines = b"".join(pieces).split(b"\n")
    assert frames == [line if len(line) <= 4 else Oversize(line[:4], line[-4:]) for line in lines]


@given(st.lists(st.sampled_from([0, 1, 2047, 2048, 5000]), max_size=6))
def test_long_lines_among_short_ones_are_split_alike(lengths):
    framer, data = LineFramer(1 << 20), b"\n".join(b"x" * length for length in lengths)
    assert [*framer.feed(data), framer.finish()] == data.split(b"\n")


@pytest.mark.parametrize("place", range(3))
@pytest.mark.parametrize(
    "odd",
    [
        *(b"[[[]]]", b"[[[[]]]]", b'"[[[[[[[["', b"18446744073709551617", b'"\\ud83d"', b"1e999"),
        *(b"", b" \r", b"{}\r", b"\xef\xbb\xbf{}", b"{", b"[" + b"1," * 20 + b"1]"),
    ],
)
def test_a_line_reads_the_same_in_company_as_alone(odd, place):
    lines = [b'{"a":[[1.5]]}\n', b"null\n"]
    lines.insert(place, odd + b"\n")
    reader = LineReader(Limits(message_bytes=30, nesting=3))
    alone = [message for line in lines for message in reader.feed(line)]
    assert len(alone) == 2 + bool(odd.strip())
    assert repr([*reader.feed(b"".join(lines))]) == repr(alone)


def test_an_endless_line_is_neither_kept_nor_copied_and_the_next_one_is_read():
    limit, piece = 1 << 20, b"x" * 4096
    framer, allocated = LineFramer(limit), 0
    tracemalloc.start()
    try:
        for _ in range(1024):
            before = tracemalloc.get_traced_memory()[0]
            tracemalloc.reset_peak()
            framer.feed(piece)
            allocated += tracemalloc.get_traced_memory()[1] - before
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    # Copying what is held on each read would allocate 128 times the limit before it was even reached.
    assert held < limit / 8 and allocated < 32 * limit
    assert framer.feed(b"\nnext\n") == [Oversize(piece, piece), b"next"]


@pytest.mark.parametrize(
    ("frame", "kind", "id"),
    [
        (b'{"params":{"id":5},"method":"m","id":"a\\"b",', "request", 'a"b'),
        (b'{"result":{"text":"\\"id\\":5,', "response", None),
        (b'{"id":1.5,"error":', "response", None),
        (b'{"id":"\x92","method":', "request", None),
        (b'{"id":12', "unknown", None),
        (b'log "id":1,', "foreign", None),
        (Oversize(b'{"result":{"a":"xx', b'xx"},"id":7,"jsonrpc":"2.0"}\r'), "response", 7),
        (Oversize(b'{"result":{"a":"xx', b'xx","id":7}}'), "response", None),
    ],
)
def test_only_a_whole_top_level_id_is_saved_from_a_broken_frame(frame, kind, id):
    found = read(frame, DEFAULT_LIMITS)
    assert (found.kind, found.id) == (kind, id)
