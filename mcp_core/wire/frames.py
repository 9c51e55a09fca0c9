"""One frame of bytes to one message, saving what can be saved of a frame that cannot be read."""

import re
from itertools import islice
from typing import Any, TypeAlias

from attrs import define

from ..errors import INVALID_REQUEST, PARSE_ERROR
from ..limits import Limits
from ..text import excerpt
from .codec import DecodeError, check_values, decode, decode_non_finite
from .envelope import Id, IncomingRequest, Kind, Malformed, as_id, parse

EDGE = 4096
"""How much of each end of a bad frame is searched for its id."""

_STRING = rb'"(?:[^"\\]|\\.)*+"'
_ID = rb"(-?\d{1,100}(?![\d.eE])|" + _STRING + rb")"
_TOKEN = re.compile(rb"(" + _STRING + rb")(\s*+:\s*+" + _ID + rb'?)?|[][{}]|".*', re.DOTALL)
_LAST_ID = re.compile(rb',\s*+"id"\s*+:\s*+' + _ID + rb'\s*+(?:,\s*+"jsonrpc"\s*+:\s*+"2.0"\s*+)?}\s*+\Z')
_OPENING = re.compile(rb'{\s*+"(?:jsonrpc|id|result|error|method)"')
_OPENINGS = 4  # Each costs a parse of the rest of the line.


@define
class Oversize:
    """What is kept of a frame that went past the size limit."""

    head: bytes
    tail: bytes = b""


Frame: TypeAlias = bytes | Oversize


def read(frame: Frame, limits: Limits) -> Any:
    """The JSON value in a frame, or a `Malformed`. A session's `receive` takes either."""
    if isinstance(frame, Oversize):
        reason = f"the message is larger than the limit message_bytes, which is {limits.message_bytes}"
        return _salvage(frame.head, frame.tail, INVALID_REQUEST, reason)
    try:
        if len(frame) > limits.message_values:
            check_values(frame, limits.message_values)
        return decode(frame, limits.nesting)
    except DecodeError as error:
        return _salvage(frame[:EDGE], frame[-EDGE:] if len(frame) > EDGE else b"", PARSE_ERROR, str(error))


def read_non_finite(frame: Frame, limits: Limits) -> Any:
    """The message in a frame that `read` refused only for a `NaN` or an `Infinity`, or None."""
    if isinstance(frame, Oversize) or not (b"NaN" in frame or b"Infinity" in frame):
        return None
    try:
        check_values(frame, limits.message_values)
        return decode_non_finite(frame, limits.nesting)
    except DecodeError:
        return None


def find_glued(message: Any, line: Frame, limits: Limits) -> Any:
    """On a server's standard output, a print with no newline runs into the next message.

    `message` is what was read from the line, and is returned unless that has happened.
    """
    if type(message) is Malformed and message.id is None and isinstance(line, bytes):
        for opening in islice(_OPENING.finditer(line, 1), _OPENINGS):
            behind = parse(read(line[opening.start() :], limits))
            if type(behind) is not Malformed:
                method = behind.method if type(behind) is IncomingRequest else None
                return Malformed("glued", behind.id, message.code, message.reason, message.evidence, method)
    return message


def _salvage(head: bytes, tail: bytes, code: int, reason: str) -> Malformed:
    if not head.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
        return Malformed("foreign", None, code, reason, excerpt(head))
    members = _top_level(head)
    raw_id = members.get(b'"id"')
    # Some peers write the id last, after a payload of any size.
    if raw_id is None and (found := _LAST_ID.search(tail)):
        raw_id = found[1]
    kind: Kind = "unknown"
    if b'"method"' in members:
        kind = "request"
    elif b'"result"' in members or b'"error"' in members:
        kind = "response"
    return Malformed(kind, _read_id(raw_id), code, reason, excerpt(head))


def _top_level(head: bytes) -> dict[bytes, bytes | None]:
    """The keys of the outermost object, each with its value if that could be an id."""
    members = {}
    depth = 0
    for token in _TOKEN.finditer(head):
        if token[0] in (b"{", b"["):
            depth += 1
        elif token[0] in (b"}", b"]"):
            depth -= 1
            if depth == 0:
                break
        elif depth == 1 and token[2]:
            # A number at the very cut may have lost digits, and would name another request.
            members[token[1]] = token[3] if token.end() < len(head) else None
    return members


def _read_id(raw: bytes | None) -> Id | None:
    try:
        return None if raw is None else as_id(decode(raw))
    except DecodeError:
        return None
