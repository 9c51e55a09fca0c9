"""Reads one HTTP/1.1 request with httptools, which the `speed` extra brings.

The two parsers disagree about odd requests. So httptools reads only the usual kind: a head that arrives
whole, and a body of a stated length. Anything else goes to h11 from its first byte, and so every refusal
is the same with either reader.
"""

import re
import types

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser

from .parsing import Head, RequestReader

_REQUEST_LINE = re.compile(rb"([A-Z]+) (/[!-~]*) HTTP/1\.1\r\n")


class HttptoolsReader:
    """A `Reader` that parses usual requests with httptools, and hands any other to `RequestReader`."""

    __slots__ = ("_buffer", "_limit", "_other", "_remaining", "has_head")

    def __init__(self, head_bytes: int) -> None:
        self.has_head = False
        self._limit = head_bytes
        self._buffer = b""
        self._remaining = 0
        self._other: RequestReader | None = None

    def feed(self, data: bytes) -> None:
        if self._other is None:
            self._buffer += data
        else:
            self._other.feed(data)

    def next(self) -> Head | bytes | None:
        if self._other is None:
            if self.has_head:
                return self._body()
            if not self._buffer:
                return None
            if head := self._usual_head():
                self.has_head = True
                return head
            self._other = RequestReader(self._limit)
            self._other.feed(self._buffer)
            self._buffer = b""
        event = self._other.next()
        self.has_head = self._other.has_head
        return event

    def rest(self) -> bytes:
        return self._buffer if self._other is None else self._other.rest()

    def _body(self) -> bytes | None:
        if not self._remaining:
            return b""
        piece, self._buffer = self._buffer[: self._remaining], self._buffer[self._remaining :]
        self._remaining -= len(piece)
        return piece or None

    def _usual_head(self) -> Head | None:
        data = self._buffer
        line, end = _REQUEST_LINE.match(data), data.find(b"\r\n\r\n", 0, self._limit)
        if line is None or end < 0:
            return None
        fields: dict[bytes, bytes] = {}
        try:
            HttpRequestParser(types.SimpleNamespace(on_header=fields.__setitem__)).feed_data(data[: end + 4])
        except (HttpParserError, HttpParserUpgrade):
            return None
        headers = {
            name.decode().lower(): value.decode("latin-1").rstrip(" \t") for name, value in fields.items()
        }
        length = headers.get("content-length", "0")
        if (
            len(headers) != data.count(b"\n", 0, end)  # Some header is repeated or folded.
            or "host" not in headers
            or "transfer-encoding" in headers
            or not (length.isdecimal() and len(length) <= 18)
        ):
            return None
        self._buffer, self._remaining = data[end + 4 :], int(length)
        return Head(line[1].decode(), line[2].decode(), headers, set(), False, self._remaining > 0)
