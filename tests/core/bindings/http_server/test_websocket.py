import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from wsproto.connection import Connection, ConnectionType
from wsproto.events import CloseConnection, Ping, Pong, TextMessage

from mcp_core import Violation
from tests.core.server.transcript import OLD, Wire, text

from .site import CHANGED, Site, hello, raw, rpc

pytestmark = pytest.mark.usefixtures("each_reader")

HANDSHAKE = {
    "line": "GET /mcp HTTP/1.1",
    "content_length": None,
    "connection": "Upgrade",
    "upgrade": "websocket",
    "sec_websocket_key": "dGhlIHNhbXBsZSBub25jZQ==",
    "sec_websocket_version": "13",
    "sec_websocket_protocol": "other, mcp",
    "sec_websocket_extensions": "permessage-deflate",
}
UPGRADE = raw(**HANDSHAKE)


class WebSocket:
    def __init__(self, **limits):
        self.site, self.frames = Site(**limits), Connection(ConnectionType.CLIENT)
        self.socket = self.site.connect(UPGRADE)
        self.head = self.socket.pull().lower()

    def send(self, *events):
        for event in events:
            self.socket.send(
                self.frames.send(TextMessage(json.dumps(event)) if type(event) is dict else event)
            )
        return self.read()

    def read(self):
        self.frames.receive_data(self.socket.pull())
        return [json.loads(e.data) if type(e) is TextMessage else e for e in self.frames.events()]


def test_the_handshake_takes_the_subprotocol_and_no_compression():
    head = WebSocket().head
    assert head.startswith(b"http/1.1 101")
    assert b"sec-websocket-protocol: mcp\r\n" in head
    assert b"deflate" not in head


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"origin": "https://a.example"}, 403),
        ({"host": "a.example"}, 421),
        ({"line": "GET /sse HTTP/1.1"}, 404),
        ({"line": "POST /mcp HTTP/1.1"}, 400),
        ({"line": "GET /mcp HTTP/1.0"}, 400),
        ({"line": "GET /mcp HTTP/1.0", "host": None}, 421),
        ({"sec_websocket_key": None}, 400),
        ({"sec_websocket_key": "c2hvcnQ="}, 400),
        ({"sec_websocket_key": [HANDSHAKE["sec_websocket_key"]] * 2}, 400),
        ({"sec_websocket_protocol": "\xff"}, 400),
    ],
    ids=str,
)
def test_a_bad_handshake_is_refused(change, status):
    site = Site()
    assert site.connect(raw(**{**HANDSHAKE, **change})).statuses() == [status]
    site.assert_empty()


def test_a_client_of_another_version_is_told_ours():
    [refusal] = Site().connect(raw(**{**HANDSHAKE, "sec_websocket_version": "8"})).responses()
    assert (refusal.status, refusal.headers["sec-websocket-version"]) == (400, "13")


def test_a_handshake_that_ends_after_a_drain_began_opens_no_session():
    site = Site()
    visit = site.open("GET")
    site.http.finish(now=0)
    assert (site.http.upgrade(visit.channel), visit.status) == (None, 503)


def test_fragments_and_newlines_make_one_message_and_changes_are_announced():
    peer, message = WebSocket(), json.dumps(hello(), indent=1)
    pong, answer = peer.send(
        TextMessage(message[:9], message_finished=False), Ping(b"a"), TextMessage(message[9:])
    )
    assert (pong, "result" in answer) == (Pong(b"a"), True)
    peer.site.change()
    assert peer.read()[0]["method"] == CHANGED


def test_a_message_past_the_limit_spoils_only_itself():
    refusal, answer = WebSocket(message_bytes=1000).send(rpc("ping", 1, pad="x" * 5000), rpc("ping", 2))
    assert (refusal["id"], "message_bytes" in refusal["error"]["message"], answer["id"]) == (1, True, 2)


def test_a_peer_stays_while_it_answers_pings():
    peer = WebSocket()
    for _ in range(10):
        peer.site.wait(15)
        [ping] = peer.read()
        peer.send(ping.response())
    for _ in range(5):
        assert not peer.socket.closed
        peer.site.wait(15)
        peer.read()
    assert peer.socket.closed
    peer.site.assert_empty()


def test_a_peer_stays_while_it_reads_a_long_message():
    peer = WebSocket()
    peer.send(hello(), rpc("tools/call", name="t"))
    peer.site.respond(peer.site.invoked[0], text("x" * 2_000_000))
    for _ in range(7):
        assert peer.socket.take()
        peer.site.wait(30)
    assert not peer.socket.channel.aborted


def test_a_close_is_answered_and_aborts_the_calls():
    peer = WebSocket()
    peer.send(hello(), rpc("tools/call", name="t"))
    [close] = peer.send(CloseConnection(1000))
    assert (close.code, peer.socket.closed, len(peer.site.aborted)) == (1000, True, 1)
    peer.site.assert_empty()


@pytest.mark.parametrize(("frame", "code"), [(b"\x81\x01a", 1002), (b"\x81\x81\0\0\0\0\xff", 1007)])
def test_a_broken_frame_closes_with_the_code_for_its_fault(frame, code):
    peer = WebSocket()
    peer.socket.send(frame)
    assert [event.code for event in peer.read()] == [code]


def test_a_drain_sends_the_result_and_then_closes():
    peer = WebSocket()
    peer.send(hello(), rpc("tools/call", name="t"))
    peer.site.http.finish(now=0)
    peer.site.respond(peer.site.invoked[0], text())
    answer, close = peer.read()
    assert (answer["result"], close.code, peer.socket.closed) == (text(), 1000, True)


MASKED = st.tuples(st.sampled_from(b"\x00\x01\x80\x81\x82\x88\x89\x8a\xc1"), st.binary(max_size=9)).map(
    lambda frame: bytes([frame[0], 128 + len(frame[1]), 0, 0, 0, 0]) + frame[1]
)


@given(st.lists(MASKED | st.binary(max_size=9), max_size=6))
def test_no_frames_make_it_raise_or_leave_anything_behind(frames):
    peer = WebSocket()
    for frame in frames:
        peer.socket.send(frame).pull()
    peer.site.assert_empty()


def test_a_pipe_drops_a_peer_over_unread_notifications_but_never_over_responses():
    wire = Wire(OLD, connection_bytes=5000)
    *others, chatty = (wire.start() for _ in range(4))
    for call in others:
        wire.session.respond(call, text("x" * 4000), now=0)
    wire.session.notify(chatty, "x/note", {}, now=0)
    assert not wire.pipe.aborted
    for _ in range(10):
        wire.session.notify(chatty, "x/note", {"pad": "x" * 1000}, now=0)
    wire.world.settle()
    [violation] = [action for action in wire.world.actions if type(action) is Violation]
    assert (wire.pipe.aborted, wire.pipe.outbox.size, "connection_bytes" in violation.detail) == (
        True,
        0,
        True,
    )


def test_the_closing_frame_follows_all_of_a_long_backlog():
    peer = WebSocket()
    peer.send(hello(), rpc("tools/call", 2, name="t"))
    [call] = peer.site.invoked
    for _ in range(10):
        peer.site.notify(call, 500_000)
    peer.site.http.finish(now=0)
    peer.site.respond(call, text())
    *notes, response, last = peer.read()
    assert (len(notes), response["result"], type(last)) == (10, text(), CloseConnection)
