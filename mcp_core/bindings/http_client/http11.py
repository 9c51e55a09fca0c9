"""A client's requests and responses as the bytes of HTTP/1.1 (RFC 9112).

h11 costs as much as all the rest of a small call. So the usual response is read here: it arrives whole, with
a stated length, on a connection that stays open. Any other goes to h11 from its first byte, and so only h11
ever refuses one.
"""

import re
from typing import NamedTuple

import h11

from ...errors import Misuse
from ...limits import Limits
from ..headers import Headers

_FIELDS = rb"(?:[!#$%&'*+.^_`|~0-9A-Za-z-]++:[^\0\n\v\f\r]*+\r\n)*+\r\n"
_REQUEST_HEAD = re.compile(rb"[A-Z]++ [!-~]++ HTTP/1\.1\r\n" + _FIELDS)
_USUAL_HEAD = re.compile(rb"HTTP/1\.1 (200|202) [ -~]*+\r\n(" + _FIELDS + rb")")


class WholeResponse(NamedTuple):
    """The names of its headers are in lower case."""

    status: int
    headers: Headers
    body: bytes


def write_head(method: str, target: str, headers: Headers) -> bytes:
    """Raises `Misuse` for what would not be read as it was meant, such as a line break in a value."""
    fields = "\r\n".join(map(": ".join, headers.items()))
    head = f"{method} {target} HTTP/1.1\r\n{fields}\r\n\r\n".encode("latin-1")
    if not _REQUEST_HEAD.fullmatch(head) or head.count(b"\n") != len(headers) + 2:
        raise Misuse("a request's target or header has a character that HTTP does not allow there")
    return head


def read_usual(data: bytes, limits: Limits) -> WholeResponse | None:
    """The response, if these bytes are just one of the usual kind."""
    head = _USUAL_HEAD.match(data, 0, limits.head_bytes)
    if head is None:
        return None
    lines, headers = head[2].decode("latin-1").split("\r\n")[:-2], {}
    for line in lines:
        name, _, value = line.partition(":")
        headers[name.lower()] = value.strip(" \t")
    if (
        len(headers) != len(lines)
        or headers.get("content-length") != str(len(data) - head.end())
        or "transfer-encoding" in headers
        or headers.get("connection", "keep-alive").lower() != "keep-alive"
    ):
        return None
    return WholeResponse(int(head[1]), headers, data[head.end() :])


def reader_for(method: str, limits: Limits) -> h11.Connection:
    """h11, about to read the response to such a request. How that is framed depends on the method alone."""
    reader = h11.Connection(h11.CLIENT, limits.head_bytes)
    reader.send(h11.Request(method=method, target="/", headers=[("host", "")]))
    reader.send(h11.EndOfMessage())
    return reader


def unreadable(error: Exception, limits: Limits) -> str:
    """What is wrong with an answer that h11 refuses."""
    if isinstance(error, h11.RemoteProtocolError) and error.error_status_hint == 431:
        return f"has a head larger than the limit head_bytes, which is {limits.head_bytes}"
    return "is not valid HTTP/1.1"
