"""Reads one HTTP/1.1 request with h11, and enforces what h11 leaves to its user."""

import re
from typing import NamedTuple, Protocol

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


class Reader(Protocol):
    """Parses one request. A new one is made for each, with the limit `head_bytes`."""

    has_head: bool

    def feed(self, data: bytes) -> None: ...

    def next(self) -> Head | bytes | None:
        """The head, then pieces of the body, then `b""`; or None, when more bytes are needed.

        It raises `Refusal` for what is not HTTP.
        """

    def rest(self) -> bytes:
        """What was fed beyond the end of the request."""


class RequestReader:
    """The `Reader` that is built on h11."""

    __slots__ = ("_connection", "_limit", "_seen", "has_head")

    def __init__(self, head_bytes: int) -> None:
        self.has_head = False
        self._connection = h11.Connection(h11.SERVER, head_bytes)
        self._limit = head_bytes
        self._seen = 0

    def feed(self, data: bytes) -> None:
        if not self._seen:
            data = data.lstrip(b"\r\n")  # RFC 9112, section 2.2.
        if data:  # To h11, no bytes mean the end.
            self._seen += len(data)
            self._connection.receive_data(data)

    def next(self) -> Head | bytes | None:
        try:
            event = self._connection.next_event()
        except h11.RemoteProtocolError as error:
            if error.error_status_hint == 431:
                raise self._too_large() from None
            raise Refusal(error.error_status_hint, "The request is not valid HTTP/1.1") from None
        if type(event) is h11.Request:
            return self._head(event)
        if type(event) is h11.Data:
            return bytes(event.data)
        return b"" if type(event) is h11.EndOfMessage else None

    def rest(self) -> bytes:
        return self._connection.trailing_data[0]

    def _head(self, request: h11.Request) -> Head:
        self.has_head = True
        # h11 checks its limit only while a head is incomplete.
        if self._seen > self._limit and self._seen - len(self.rest()) > self._limit:
            raise self._too_large()
        headers, repeated = gather(from_bytes(request.headers.raw_items()))
        chunked = "transfer-encoding" in headers
        if chunked and "content-length" in headers:
            raise Refusal(400, "A request cannot have both Content-Length and Transfer-Encoding")
        target = request.target.decode()
        if absolute := _ABSOLUTE.fullmatch(target):  # Its authority outranks Host: RFC 9112, section 3.2.2.
            headers["host"], target = absolute.groups()
        has_body = chunked or bool(headers.get("content-length", "").strip("0"))
        return Head(
            request.method.decode(), target, headers, repeated, request.http_version < b"1.1", has_body
        )

    def _too_large(self) -> Refusal:
        return Refusal(431, f"The head is larger than the limit head_bytes, which is {self._limit}")
