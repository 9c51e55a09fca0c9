import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.core.server.transcript import text

from .site import Session, Site, encoded, hello, raw, rpc, stateless
from .test_websocket import UPGRADE

pytestmark = pytest.mark.usefixtures("each_reader")


def modern(method, line="POST /mcp HTTP/1.1", headers=None, **params):
    message, derived = stateless(method, **params)
    return raw(message, line, **derived, **headers or {})


LIST, CALL = modern("tools/list"), modern("tools/call", name="t")
BODY = encoded(hello())
CHUNKED = raw(content_length=None, transfer_encoding="chunked")
IN_CHUNKS = CHUNKED + b"3\r\n%b\r\n%x;a=b\r\n%b\r\n0\r\n\r\n" % (BODY[:3], len(BODY) - 3, BODY[3:])
REFUSED = {
    "not http": (b"\x16\x03\x01\x02\x00", 400),
    "no host": (raw(BODY, host=None), 400),
    "length and chunks": (raw(BODY, transfer_encoding="chunked"), 400),
    "endless length": (raw(content_length="9" * 5000), 400),
    "bad chunk": (CHUNKED + b"zz\r\n", 400),
    "other coding": (raw(content_length=None, transfer_encoding="gzip"), 501),
    "large head in one read": (raw(BODY, pad="x" * 9000), 431),
    "endless head": (b"GET /mcp HTTP/1.1\r\npad: " + b"x" * 9000, 431),
    "large body": (raw(b" " * 2001), 413),
    "large chunks": (CHUNKED + (b"3e8\r\n" + b" " * 1000 + b"\r\n") * 3, 413),
    "repeated name": (raw(BODY, mcp_name=["a", "b"]), 400),
    "absolute target": (raw(BODY, "POST http://mcp.example/mcp HTTP/1.1"), 421),
}


def small():
    return Site(head_bytes=8000, message_bytes=2000)


@pytest.mark.parametrize(("data", "status"), REFUSED.values(), ids=REFUSED)
def test_a_bad_request_is_refused_and_nothing_behind_it_is_served(data, status):
    site = small()
    socket = site.connect(data).send(LIST)
    [response] = socket.responses()
    assert (response.status, response.headers["connection"]) == (status, "close")
    assert not socket.closed, "closing on unread bytes would destroy the refusal"
    site.wait(2)
    assert socket.channel.aborted
    site.assert_empty()


def test_a_connection_serves_one_request_after_another():
    socket = Site().connect()
    for data in (
        LIST,
        b"",
        IN_CHUNKS,
        b"\r\n" + LIST,
        raw(BODY, "POST http://localhost/mcp HTTP/1.1"),
        raw(b"{"),
    ):
        socket.send(data).pull()
    assert (socket.statuses(), socket.closed) == ([200, 200, 200, 200, 400], False)


def test_pipelined_requests_are_answered_in_order_and_cannot_pile_up():
    site = small()
    socket = site.connect(CALL + raw(line="GET /x HTTP/1.1") + LIST * 30)
    assert (socket.statuses(), socket.channel.wants_data) == ([], False)
    site.respond(site.invoked[0], text())
    assert (socket.statuses(), socket.channel.wants_data) == ([200, 404, *[200] * 30], True)


def test_a_client_that_waits_for_leave_to_send_gets_it_or_the_refusal():
    site = Site()
    socket = site.connect(raw(content_length=len(BODY), expect="100-continue"))
    assert socket.statuses() == [100]
    assert socket.send(BODY[:5]).send(BODY[5:]).statuses() == [100, 200]
    assert site.connect(raw(content_length=2**30, expect="100-continue")).statuses() == [413]
    assert site.connect(raw(line="POST /mcp HTTP/1.0", content_length=5, expect="100-continue")).pull() == b""


def test_http_1_0_gets_a_stream_with_no_chunks_that_ends_with_the_connection():
    site = Site()
    socket = site.connect(modern("tools/call", "POST /mcp HTTP/1.0", name="t"))
    site.wait(2)
    site.respond(site.invoked[0], text())
    [response] = socket.responses()
    assert "transfer-encoding" not in response.headers
    assert (response.body.endswith(b"}\n\n"), socket.closed) == (True, True)


def test_connection_close_is_honoured_and_head_gets_no_body():
    socket = Site().connect(raw(line="HEAD /mcp HTTP/1.1", connection="close"))
    assert socket.pull().endswith(b"connection: close\r\n\r\n")
    assert socket.closed


def test_an_offer_of_http_2_is_passed_over():
    assert Site().connect(raw(BODY, connection="upgrade", upgrade="h2c")).statuses() == [200]


def test_an_end_of_input_cancels_a_running_call_but_not_a_finished_response():
    site = Site()
    early, late = site.connect(CALL), site.connect(CALL)
    site.respond(site.invoked[1], text("x" * 1_000_000))
    late.take()
    for socket in (early, late):
        socket.channel.receive_eof(now=0)
        socket.pull()
    assert site.aborted == site.invoked[:1]
    assert (len(late.responses()[0].body) > 1_000_000, late.closed) == (True, True)


def test_a_head_has_one_deadline_and_a_body_must_keep_moving():
    site = Site()
    idle, head, body = site.connect(), site.connect(b"POST /"), site.connect(raw(content_length=100))
    for _ in range(3):
        site.wait(25)
        head.send(b"x")
        body.send(b" ")
    assert [socket.channel.aborted for socket in (idle, head, body)] == [True, True, False]
    site.wait(60)
    assert body.channel.aborted
    site.assert_empty()


def test_a_slow_reader_is_served_and_one_that_has_stopped_is_dropped():
    site = Site()
    slow, stopped, working = site.connect(CALL), site.connect(CALL), site.connect(CALL)
    for call in site.invoked[:2]:
        site.respond(call, text("x" * 1_000_000))
    stopped.take()
    while slow.take():
        site.wait(50)
        working.pull()
    assert [socket.channel.aborted for socket in (slow, stopped, working)] == [False, True, False]


def test_a_response_counts_against_its_session_until_it_is_written():
    session = Session(connection_bytes=500_000)
    site = session.site
    socket = site.connect(raw(rpc("tools/call", name="t"), mcp_session_id=session.id))
    site.respond(site.invoked[0], text("x" * 1_000_000))
    socket.take()
    session.post(rpc("tools/call", 2, name="t"))
    assert len(site.invoked) == 1
    socket.pull()
    assert len(site.invoked) == 2


def test_the_cap_on_connections_is_named():
    site = Site(http_connections=1)
    first, [refusal] = site.connect(), site.connect(LIST).responses()
    assert (refusal.status, b"http_connections" in refusal.body) == (503, True)
    assert first.send(LIST).statuses() == [200]


def test_a_drain_closes_idle_connections_at_once_and_busy_ones_after_their_response():
    site = Site()
    idle, busy = site.connect(), site.connect(CALL)
    site.http.finish(now=0)
    assert (idle.pull(), busy.pull(), idle.closed, busy.closed) == (b"", b"", True, False)
    site.respond(site.invoked[0], text())
    assert (busy.responses()[0].headers["connection"], busy.closed) == ("close", True)
    site.assert_empty()


GOOD = [LIST, CALL, IN_CHUNKS, raw(BODY), raw(line="GET /sse HTTP/1.1"), raw(BODY, origin="null")]
PIECES = st.sampled_from([*GOOD, *GOOD, *(data for data, _ in REFUSED.values())])
CUTS = st.lists(st.integers(0, 1500), max_size=8)


def converse(data, cuts):
    site = small()
    socket, edges = site.connect(), sorted(cuts)
    for start, end in zip([0, *edges], [*edges, len(data)], strict=True):
        socket.send(data[start:end]).pull()
    site.wait(3)
    socket.pull()
    closed = socket.closed
    site.assert_empty()
    return socket.data, closed


@given(st.lists(PIECES, min_size=1, max_size=4), CUTS)
def test_where_the_bytes_are_split_makes_no_difference(pieces, cuts):
    data = b"".join(pieces)
    assert converse(data, cuts) == converse(data, [])


@given(
    st.lists(PIECES | st.just(UPGRADE) | st.binary(max_size=40), min_size=1, max_size=3),
    st.lists(st.tuples(st.integers(0, 500), st.integers(0, 8), st.binary(max_size=4)), max_size=3),
    CUTS,
)
def test_no_bytes_make_it_raise_or_leave_anything_behind(pieces, edits, cuts):
    data = bytearray(b"".join(pieces))
    for at, length, replacement in edits:
        data[at : at + length] = replacement
    written, _ = converse(bytes(data), cuts)
    assert written == b"" or written.startswith(b"HTTP/1.1 ")


@pytest.mark.parametrize("line", ["POST /mcp HTTP/1.1", "POST /mcp HTTP/1.0"])
def test_a_long_event_is_written_whole_and_in_order(line):
    session = Session()
    site = session.site
    socket = site.connect(raw(rpc("tools/call", name="t"), line, mcp_session_id=session.id))
    site.wait(1)
    socket.pull()
    site.respond(site.invoked[0], text("x" * 600_000))
    socket.pull()
    assert b'"%b"' % (b"x" * 600_000) in socket.data
    assert socket.data.endswith(b"\n\n" if line.endswith("0") else b"\n\n\r\n0\r\n\r\n")


def test_a_stream_that_finishes_behind_a_long_backlog_ends_after_all_of_it():
    site = Site()
    socket = site.connect(CALL)
    [call] = site.invoked
    for _ in range(10):
        site.notify(call, 500_000)
    site.respond(call, text())
    socket.send(LIST)
    stream, listing = socket.responses()
    assert (stream.body.count(b"x/note"), stream.body.count(b'"result"'), listing.status) == (10, 1, 200)
