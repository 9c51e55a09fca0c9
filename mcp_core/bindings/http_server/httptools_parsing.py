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


class HttptoolsReader(RequestReader):
    """Parses a usual head with httptools, and leaves any other to h11."""

    __slots__ = ()

    def _begin(self) -> Head | bytes | None:
        return self._usual_head() or super()._begin()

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
        self.has_head, self._buffer, self._remaining = True, data[end + 4 :], int(length)
        return Head(line[1].decode(), line[2].decode(), headers, set(), False, self._remaining > 0)
