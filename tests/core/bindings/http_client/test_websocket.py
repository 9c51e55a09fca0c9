"""The WebSocket client against wsproto's server side."""

import json

import pytest
from wsproto import ConnectionType, WSConnection
from wsproto.events import AcceptConnection, CloseConnection, Ping, Pong, TextMessage

from mcp_core import BadResponse, ClientSession, ConnectionLost, Limits
from mcp_core.bindings.http_client.websocket import WebSocketClient
from mcp_core.http import Tcp
from mcp_core.testing import Clock

from .site import NEW


class Peer:
    def __init__(self, message_bytes=1000):
        self.clock, self.socket = Clock(), WSConnection(ConnectionType.SERVER)
        self.binding = WebSocketClient("wss://mcp.test/ws?a=1", {"X-Key": "k"})
        limits = Limits(message_bytes=message_bytes)
        self.client = ClientSession({"name": "host"}, seed=b"seed", link=self.binding, limits=limits)
        self.binding.start(self.client, now=0)
        self.channel, self.ready = self.binding.channel, self.client.wait_ready(now=0)
        self.channel.connection_made(now=0)
        (self.request,) = self.hear()

    def hear(self):
        while data := self.channel.data_to_send(now=self.clock.now):
            self.socket.receive_data(data)
        return list(self.socket.events())

    def say(self, *events):
        data = b"".join(event if type(event) is bytes else self.socket.send(event) for event in events)
        for place in range(len(data)):
            self.channel.receive_data(data[place : place + 1], now=self.clock.now)

    def answer(self, **result):
        (message,) = self.hear()
        text = json.dumps(
            {"jsonrpc": "2.0", "id": json.loads(message.data)["id"], "result": result}, indent=1
        )
        self.say(TextMessage(text[:9], message_finished=False), TextMessage(text[9:]))

    def agree(self):
        self.say(AcceptConnection("mcp"))
        self.answer(supportedVersions=[NEW], capabilities={})
        return self

    def hang_up(self):
        assert self.channel.finished
        self.channel.connection_lost("closed", now=self.clock.now)


def test_the_handshake_names_the_subprotocol_and_fragments_are_joined():
    peer = Peer().agree()
    assert peer.channel.address == Tcp("mcp.test", 443, "mcp.test")
    assert (peer.request.target, peer.request.subprotocols) == ("/ws?a=1", ["mcp"])
    assert (b"x-key", b"k") in peer.request.extra_headers and peer.ready.status == "completed"


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (b"HTTP/1.1 403 No\r\ncontent-length: 10\r\n\r\nbad origin", "HTTP 403: bad origin"),
        (b"HTTP/1.1 403 No\r\n\r\nbad origin", "HTTP 403: bad origin"),
        (b"HTTP/1.1 101 Yes\r\nupgrade: websocket\r\nsec-websocket-accept: x\r\n\r\n", "wrong key"),
        (b"HTTP/1.1 200 OK\r\ncontent-length: " + b"9" * 5000 + b"\r\n\r\n", "not valid HTTP"),
        (b"\x00\r\n\r\n", "not valid HTTP"),
        (b"", "connect_timeout"),
    ],
    ids=["refusal", "endless refusal", "key", "huge length", "garbage", "silence"],
)
def test_a_failed_handshake_says_why(answer, words):
    peer = Peer()
    peer.say(answer)
    peer.clock.advance(10, peer.client)
    peer.hang_up()
    assert words in str(peer.ready.outcome)


@pytest.mark.parametrize(
    ("usual", "other", "words"),
    [
        (b"Upgrade: websocket", b"Upgrade: h2c", "does not upgrade"),
        (b"Connection: Upgrade", b"Connection: close", "does not upgrade"),
        (b"Protocol: mcp", b"Protocol: chat", "subprotocol"),
        (b"Protocol: mcp", b"Extensions: permessage-deflate", "extension"),
    ],
)
def test_a_handshake_that_agrees_to_what_was_not_offered_fails(usual, other, words):
    peer = Peer()
    peer.say(peer.socket.send(AcceptConnection("mcp")).replace(usual, other))
    peer.hang_up()
    assert words in str(peer.ready.outcome)


def test_a_server_that_names_no_subprotocol_is_spoken_to():
    peer = Peer()
    peer.say(AcceptConnection())
    peer.answer(supportedVersions=[NEW], capabilities={})
    assert peer.ready.status == "completed"


def test_a_message_past_the_limit_fails_only_its_call():
    peer = Peer().agree()
    for text, outcome in (("x" * 2000, BadResponse), ("x", dict)):
        call = peer.client.request("acme/work", now=0)
        peer.answer(text=text)
        assert isinstance(call.outcome, outcome)


def test_pings_go_both_ways_and_a_silent_server_is_given_up():
    peer = Peer().agree()
    peer.say(Ping(b"a"))
    peer.clock.advance(15, peer.client)
    assert [type(event) for event in peer.hear()] == [Pong, Ping]
    call = peer.client.request("acme/work", now=15, timeout=500)
    peer.clock.advance(60, peer.client)
    peer.hang_up()
    assert "pings" in str(call.outcome)


@pytest.mark.parametrize("last", [CloseConnection(1001), b"\xff\xff\xff\xff"])
def test_a_close_or_a_broken_frame_fails_the_open_calls_and_a_new_connection_follows(last):
    peer = Peer().agree()
    call = peer.client.request("acme/work", now=0)
    peer.say(last)
    peer.hang_up()
    peer.clock.advance(1, peer.client)
    assert isinstance(call.outcome, ConnectionLost) and peer.binding.channel not in (None, peer.channel)


def test_closing_sends_the_closing_frame_and_leaves_no_timer():
    peer = Peer().agree()
    peer.client.close(now=0)
    assert [event.code for event in peer.hear()] == [1000]
    peer.hang_up()
    assert peer.client.deadline() is None


def test_the_closing_frame_follows_all_of_a_long_backlog():
    peer = Peer(message_bytes=10**6).agree()
    for _ in range(10):
        peer.client.notify("x/note", {"pad": "x" * 500_000}, now=0)
    peer.client.close(now=0)
    assert [type(event) for event in peer.hear()] == [TextMessage] * 10 + [CloseConnection]
