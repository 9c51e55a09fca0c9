"""A response that our client reads without h11 is one that h11 reads alike, on a connection that it keeps."""

import h11

from mcp_core import Limits
from mcp_core.bindings.headers import from_bytes
from mcp_core.bindings.http_client.http11 import read_usual, reader_for

LIMITS = Limits()
WORDS = [b"\r\n", b"\r\n ", b"Connection: ", b"keep-alive", b"close", b"Transfer-Encoding: ", b"Upgrade: "]


def seeds():
    yield b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: 2\r\n\r\n{}"
    yield b"HTTP/1.1 202 \r\ncontent-length:0\r\nConnection: Keep-Alive\r\nA: \t\xe9 \r\n\r\n"


def check(data):
    if (whole := read_usual(data, LIMITS)) is None:
        return
    reader = reader_for("POST", LIMITS)
    reader.receive_data(data)
    head = reader.next_event()
    assert (head.status_code, from_bytes(head.headers)) == (whole.status, list(whole.headers.items()))
    if whole.body:
        assert reader.next_event().data == whole.body
    assert reader.next_event() == h11.EndOfMessage()
    assert reader.their_state is h11.DONE and reader.trailing_data == (b"", False)
