"""Reads one HTTP/1.1 request with h11, and enforces what h11 leaves to its user."""

import re
from typing import NamedTuple

import h11

from ..headers import Headers, from_bytes, gather
from .refusals import Refusal

_ABSOLUTE = re.compile(r"https?://([^/?]*)(.*)", re.IGNORECASE)


class Head(NamedTuple):
    """A request's line and headers. `repeated` names the headers that came more than once."""

    method: str
    target: str
    headers: Headers
    repeated: set[str]
    http_1_0: bool
    """The client speaks HTTP/1.0, which has no chunked encoding."""
    has_body: bool


class RequestReader:
    """Parses one request. A new one is made for each, with the limit `head_bytes`.

    h11 reads the head, and a chunked body. A body of a stated length only has to be counted.
    """

    __slots__ = ("_buffer", "_h11", "_limit", "_remaining", "_seen", "has_head")

    def __init__(self, head_bytes: int) -> None:
        self.has_head = False
        self._limit = head_bytes
        self._h11: h11.Connection | None = None
        self._buffer = b""
        """What has come and has not been read, except while h11 holds that."""
        self._seen = self._remaining = 0

    def feed(self, data: bytes) -> None:
        self._seen += len(data)
        if self._h11 is None:
            self._buffer += data
        elif data:  # To h11, no bytes mean the end.
            self._h11.receive_data(data)

    def next(self) -> Head | bytes | None:
        """The head, then pieces of the body, then `b""`; or None, when more bytes are needed.

        It raises `Refusal` for what is not HTTP.
        """
        if self._h11 is not None:
            return self._next_event(self._h11)
        if not self.has_head:
            return self._begin()
        if not self._remaining:
            return b""
        piece, self._buffer = self._buffer[: self._remaining], self._buffer[self._remaining :]
        self._remaining -= len(piece)
        return piece or None

    def rest(self) -> bytes:
        """What was fed beyond the end of the request."""
        return self._buffer if self._h11 is None else self._h11.trailing_data[0]

    def _begin(self) -> Head | bytes | None:
        data, self._buffer, self._seen = self._buffer.lstrip(b"\r\n"), b"", 0  # RFC 9112, section 2.2.
        if not data:
            return None
        self._h11 = h11.Connection(h11.SERVER, self._limit)
        self.feed(data)
        return self._next_event(self._h11)

    def _next_event(self, connection: h11.Connection) -> Head | bytes | None:
        try:
            event = connection.next_event()
        except h11.RemoteProtocolError as error:
            if error.error_status_hint == 431:
                raise self._too_large() from None
            raise Refusal(error.error_status_hint, "The request is not valid HTTP/1.1") from None
        if type(event) is h11.Request:
            return self._head(event)
        if type(event) is h11.Data:
            return bytes(event.data)
        return b"" if type(event) is h11.EndOfMessage else None

    def _head(self, request: h11.Request) -> Head:
        self.has_head, rest = True, self.rest()
        if self._seen - len(rest) > self._limit:  # h11 checks its limit only while a head is incomplete.
            raise self._too_large()
        headers, repeated = gather(from_bytes(request.headers.raw_items()))
        chunked = "transfer-encoding" in headers
        if not chunked:
            self._h11, self._buffer, self._remaining = None, rest, int(headers.get("content-length", 0))
        elif "content-length" in headers:
            raise Refusal(400, "A request cannot have both Content-Length and Transfer-Encoding")
        target = request.target.decode()
        if absolute := _ABSOLUTE.fullmatch(target):  # Its authority outranks Host: RFC 9112, section 3.2.2.
            headers["host"], target = absolute.groups()
        has_body = chunked or self._remaining > 0
        return Head(
            request.method.decode(), target, headers, repeated, request.http_version < b"1.1", has_body
        )

    def _too_large(self) -> Refusal:
        return Refusal(431, f"The head is larger than the limit head_bytes, which is {self._limit}")
