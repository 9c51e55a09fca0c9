"""httptools changes how fast a request is read, and nothing else."""

import h11
from hypothesis import example, given, settings
from hypothesis import strategies as st

from mcp_core.bindings.http_server.httptools_parsing import HttptoolsReader
from mcp_core.bindings.http_server.parsing import RequestReader
from mcp_core.bindings.http_server.refusals import Refusal

from .site import raw

LIMIT = 400
USUAL = raw(b"{}")
LINES = [
    "POST /mcp HTTP/1.1",
    "GET /mcp?a=%20#b HTTP/1.1",
    "GET /mcp HTTP/1.0",
    "GET /mcp RTSP/1.0",
    "GET http://a/mcp HTTP/1.1",
    "CONNECT /mcp HTTP/1.1",
    "PRI /mcp HTTP/1.1",
    "BREW /mcp HTTP/1.1",
    "\r\nGET /mcp HTTP/1.1",
]
NAMES = [
    "Host",
    "host",
    "Content-Length",
    "content-length",
    "Transfer-Encoding",
    "Connection",
    "Upgrade",
    "a",
]
VALUES = [
    "",
    "2",
    "02",
    "2 ",
    "+2",
    "2, 2",
    "9" * 19,
    "0" * 30,
    "chunked",
    "upgrade",
    "close",
    " a\tb ",
    "é²",
]


def outcome(kind, pieces):
    reader, events = kind(LIMIT), []
    try:
        for piece in pieces:
            reader.feed(piece)
            while (event := reader.next()) is not None:
                events.append((event, reader.has_head))
                if event == b"":
                    return events, reader.rest()
    except Refusal as refusal:
        return events, refusal.status, refusal.message
    return events, reader.has_head


@st.composite
def requests(draw):
    fields = draw(st.lists(st.tuples(st.sampled_from(NAMES), st.sampled_from(VALUES)), max_size=3))
    lines = [draw(st.sampled_from(LINES)), "HOST: a", *(f"{name}:{value}" for name, value in fields)]
    data = "\r\n".join([*lines, "", "2\r\n{}\r\n0\r\n\r\nGET"]).encode("latin-1")
    at, cut = draw(st.integers(0, len(data))), draw(st.integers(0, 2))
    return data[:at] + draw(st.sampled_from([b"", b"\r", b"\n", b"\r\n ", b":", b"\0"])) + data[at + cut :]


@settings(max_examples=5 * settings().max_examples)
@given(requests(), st.integers(0, 200))
@example(raw(pad="x" * (LIMIT - len(raw(pad="")))), 0)
@example(raw(pad="x" * (LIMIT - len(raw(pad="")) + 1)), 0)
@example(USUAL * 2, len(USUAL) - 1)
def test_both_readers_give_the_same_events_and_refusals(data, at):
    for pieces in ([data], [data[:at], data[at:]]):
        assert outcome(HttptoolsReader, pieces) == outcome(RequestReader, pieces)


@settings(max_examples=5 * settings().max_examples)
@given(requests(), st.integers(0, 200))
@example(USUAL * 2, len(USUAL) - 1)
@example(raw(b"{}{}", content_length="2, 2"), 0)
def test_a_body_ends_where_h11_would_end_it(data, at):
    events, *rest = outcome(RequestReader, [data[:at], data[at:]])
    if events and events[-1][0] == b"":
        connection, body = h11.Connection(h11.SERVER), b""
        connection.receive_data(data.lstrip(b"\r\n"))
        connection.next_event()
        while type(event := connection.next_event()) is h11.Data:
            body += event.data
        assert type(event) is h11.EndOfMessage
        assert b"".join(piece for piece, _ in events[1:]) == body
        assert connection.trailing_data[0] in (rest[0], rest[0] + data[at:])


def test_both_readers_agree_about_every_byte_in_every_part_of_a_head():
    head = b"POST /a HTTP/1.1\r\nhost: a\r\nb: c\r\ncontent-length: 1\r\n\r\nx"
    for at in range(len(head)):
        for byte in [*range(0x31), *b"9:@A[{\x7f\x80\x85\xa0\xb2\xff"]:
            pieces = [head[:at] + bytes([byte]) + head[at:]]
            assert outcome(HttptoolsReader, pieces) == outcome(RequestReader, pieces), pieces


def test_a_usual_request_is_read_without_h11(monkeypatch):
    monkeypatch.setattr(h11, "Connection", None)
    events, rest = outcome(HttptoolsReader, [USUAL + b"GET"])
    assert ([event for event, _ in events[1:]], rest) == ([b"{}", b""], b"GET")
