"""JSON-RPC batches, which only one revision has (2025-03-26, basic/index; 2025-06-18, changelog)."""

from collections.abc import Hashable
from typing import Any

from ..actions import Send
from ..errors import INVALID_REQUEST, ProtocolError
from ..limits import Limits
from ..revisions import Revision
from ..text import excerpt
from ..wire.codec import encode, trimmed
from ..wire.envelope import Malformed
from .budget import Room
from .link import Link


def open_batch(
    messages: list[Any],
    size: int,
    link: Link,
    room: Room,
    revision: Revision,
    limits: Limits,
    who: Hashable = None,
) -> "Batch | Malformed":
    """Start a batch, or say why not. `size` bytes are taken from `room` until its last member has ended."""
    if refusal := refuse_batch(messages, revision, limits):
        return refusal
    try:
        room.take(size, who)
    except ProtocolError as error:
        return Malformed("foreign", None, error.code, error.message, "")
    return Batch(link, len(messages), room, size, who)


def refuse_batch(messages: list[Any], revision: Revision, limits: Limits) -> Malformed | None:
    if not revision.batches:
        reason = "batches are accepted only after a handshake on revision 2025-03-26"
    elif not messages:
        reason = "the batch is empty"
    elif len(messages) > limits.running_calls:
        reason = f"the batch is longer than the limit running_calls, which is {limits.running_calls}"
    else:
        return None
    return Malformed("foreign", None, INVALID_REQUEST, reason, excerpt(messages[:3]))


class Batch(Link):
    """Stands in for the real link, and holds responses back until every member has ended."""

    __slots__ = ("_left", "_link", "_responses", "_room", "_size", "_who")

    def __init__(self, link: Link, members: int, room: Room, size: int, who: Hashable) -> None:
        super().__init__(link.agenda)
        self._link = link
        self._left = members
        self._room = room
        self._size = size
        self._who = who
        self._responses: list[Send] = []

    def send(self, send: Send) -> None:
        if send.final:
            self._responses.append(self._keep(send))
            self.release(send.route)
        else:
            self._link.send(send)

    def release(self, route: Any) -> None:
        self._left -= 1
        if self._left:
            return
        responses = self._responses
        self.drop()
        if responses:
            data = b"[" + b",".join(send.data for send in responses) + b"]"
            self._link.send(Send([send.message for send in responses], data, route, True))
        else:
            self._link.release(route)

    def drop(self) -> None:
        """Discard the held responses and give back their bytes, even if some members have not ended."""
        self._room.give_back(self._size, self._who)
        self._responses, self._size = [], 0

    def _keep(self, send: Send) -> Send:
        """Count a response against the budget. One that does not fit is replaced with an error."""
        message, data = send.message, send.data
        try:
            self._room.take(len(data), self._who)
            self._size += len(data)
        except ProtocolError as refusal:
            message = {"jsonrpc": "2.0", "id": message.get("id"), "error": refusal.to_wire()}
            data = encode(message)
        return Send(message, trimmed(data))
