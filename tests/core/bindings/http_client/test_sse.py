"""Server-sent events, however they are ended and split."""

import itertools

from hypothesis import given
from hypothesis import strategies as st

from mcp_core.wire.frames import Oversize
from mcp_core.wire.sse import Event, EventReader, write_event, write_marker

BOM = b"\xef\xbb\xbf"
_sizes = st.lists(st.integers(1, 9), min_size=1, max_size=4)
_line = st.text("ab :{\ufeff\x85\u2028", max_size=12).map(str.encode)


def read(data, sizes=(1 << 20,), limit=1000):
    reader, events, start = EventReader(limit), [], 0
    for size in itertools.cycle(sizes):
        if start >= len(data):
            return events, reader.last_id, reader.retry
        events += reader.feed(data[start : (start := start + size)])


@given(
    st.lists(st.lists(_line, min_size=1, max_size=3)),
    st.sampled_from([b"\n", b"\r", b"\r\n"]),
    _sizes,
    st.booleans(),
)
def test_events_come_out_as_written_with_any_line_ending_split_or_bom(payloads, ending, sizes, bom):
    lines = [line for payload in payloads for line in (*(b"data: " + part for part in payload), b": hi", b"")]
    events, _, _ = read(BOM * bom + b"".join(line + ending for line in lines), sizes)
    assert events == [Event("message", data) for data in map(b"\n".join, payloads) if data.strip()]


_tokens = [
    b"data:",
    b"data: ",
    b"id: ",
    b"event: ",
    b"retry: ",
    b"\n",
    b"\n\n",
    b"\r",
    b"\r\n",
    b"12",
    b"x" * 15,
    BOM,
]


@given(st.lists(st.sampled_from(_tokens) | st.binary(max_size=3), max_size=40), _sizes)
def test_the_split_makes_no_difference_to_any_bytes_and_the_limit_holds(pieces, sizes):
    data = b"".join(pieces)
    assert read(data, sizes, limit=20) == read(data, limit=20)
    assert all(isinstance(event.data, Oversize) or len(event.data) <= 20 for event in read(data, limit=20)[0])


def test_an_event_past_the_limit_is_marked_and_the_next_is_read():
    data = BOM + b"data: %s\n\ndata: %s\ndata: b\n\ndata: %s\n\n" % (b"a" * 50, b"a" * 20, b"a" * 20)
    assert [type(event.data) for event in read(data, limit=20)[0]] == [Oversize, Oversize, bytes]


def test_a_marker_gives_an_id_and_a_retry_and_no_event():
    assert read(write_marker("a", 0.5)) == ([], "a", 0.5)
    assert read(write_event(b"{}", "b") + b"id: c\nretry: soon\ndata: {") == (
        [Event("message", b"{}")],
        "b",
        None,
    )


def test_an_id_with_a_null_is_ignored_and_an_empty_one_clears():
    assert read(b"id: a\n\nid: b\0\n\n")[1] == "a"
    assert read(b"id: a\n\nid\n\n")[1] is None
