"""Requests to our own server. httptools agrees with h11, and nothing is malformed or left behind."""

import re

from mcp_core.bindings.http_server.httptools_parsing import HttptoolsReader
from mcp_core.bindings.http_server.parsing import Head, RequestReader
from mcp_core.bindings.http_server.refusals import Refusal
from tests.core.bindings.http_server.site import Site, hello, raw, stateless
from tests.core.server.transcript import text
from tests.fuzz.inputs import as_json, pieces

ROOMY = 1 << 20
RESPONSE = re.compile(rb"HTTP/1\.1 [1-5]\d\d [ -~]*\r\n(?:[A-Za-z-]+: [^\0\r\n]*\r\n)*\r\n")
WORDS = [
    *b"GET POST DELETE HEAD OPTIONS CONNECT HTTP/1.0 /sse /messages?session_id= http://localhost".split(),
    *(
        b"\r\n" + line
        for line in (
            *(b"", b" ", b"\r\n", b"0\r\n\r\n", b"Host: a", b"content-length: 2", b"expect: 100-continue"),
            *(b"transfer-encoding: chunked", b"connection: close", b"upgrade: h2c", b"origin: null"),
            *(b"mcp-session-id: a", b"last-event-id: 1-1", b"access-control-request-headers: a"),
        )
    ),
]


def seeds():
    message, headers = stateless("tools/call", name="t")
    yield raw(message, **headers)
    yield raw(hello(), expect="100-continue") + raw(line="GET /sse HTTP/1.1")
    yield raw(line="OPTIONS http://localhost/mcp HTTP/1.0", origin="https://app.example")
    yield raw(b"2;a=b\r\n{}\r\n0\r\nc: d\r\n\r\n", content_length=None, transfer_encoding="chunked")
    upgrade = {"connection": "upgrade", "upgrade": "websocket", "sec_websocket_version": 13}
    ping = as_json({"jsonrpc": "2.0", "id": 1, "method": "ping"})
    frames = bytes([0x81, 0x80 + len(ping)]) + bytes(4) + ping + b"\x89\x80" + bytes(4)
    yield raw(line="GET /mcp HTTP/1.1", sec_websocket_key="A" * 22 + "==", **upgrade) + frames


def check(data):
    parts = pieces(data)
    for some, limit in (([data], 150), (parts, 150)):
        assert _read(HttptoolsReader(limit), some) == _read(RequestReader(limit), some)
    whole, split = _read(HttptoolsReader(ROOMY), [data]), _read(RequestReader(ROOMY), parts)
    assert whole == _read(RequestReader(ROOMY), [data])
    # What is not HTTP may be refused sooner or later. What is, is the same request however it comes.
    assert whole == split or not any(type(outcome[2]) is bytes for outcome in (whole, split))
    written = _converse(parts)
    assert not written or RESPONSE.match(written)


def _read(reader, parts):
    """The head, the body, and then the bytes that follow, or a refusal's status, or None."""
    head, body = None, []
    try:
        for at, part in enumerate(parts, 1):
            reader.feed(part)
            while (event := reader.next()) is not None:
                if isinstance(event, Head):
                    head = event
                elif event:
                    body.append(event)
                else:
                    return head, b"".join(body), reader.rest() + b"".join(parts[at:])
    except Refusal as refusal:
        return head, b"".join(body), refusal.status
    return head, b"".join(body), None


def _converse(parts):
    site = Site({"allowed_origins": ["https://app.example"]}, message_bytes=1000, head_bytes=1000)
    site.reader = HttptoolsReader
    socket = site.connect()
    for part in parts:
        if not socket.closed:
            socket.send(part).pull()
    for call in list(site.invoked):
        site.respond(call, text())
    site.wait(3)
    socket.pull()
    site.assert_empty()
    return socket.data
