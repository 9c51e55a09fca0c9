"""Counts the bytes that peers make us hold. A limit on entries alone would allow `message_bytes` for each."""

import hashlib
from collections.abc import Hashable
from typing import Any, Protocol

from ..errors import INTERNAL_ERROR, Misuse, ProtocolError
from ..limits import Limits
from ..wire.codec import encode
from .shares import Shares
from .unread import UnreadOutput

_PER_VALUE, _PER_KEY, _PER_CONTAINER = 64, 96, 64
"""Roughly what Python spends on each of these when it is decoded, beyond its text."""


class Room(Protocol):
    """Anything from which bytes can be reserved and given back, such as a `Budget`."""

    def take(self, size: int, who: Hashable = None) -> None:
        """Raises `ProtocolError`, and takes nothing, if that many bytes do not fit."""

    def give_back(self, size: int, who: Hashable = None) -> None: ...


class Budget(Shares):
    """What is held under the limit `name`, in all and by each principal."""

    __slots__ = ("_name", "_side", "used")

    def __init__(self, limits: Limits, name: str, side: str = "server") -> None:
        super().__init__(getattr(limits, name))
        self.used = 0
        self._name = name
        self._side = side

    def take(self, size: int, who: Hashable = None) -> None:
        """A negative size gives back, so a holder can pass the difference from what it had."""
        if not self.admits(self.used, size, who):
            raise overloaded(self._name, self.limit, self._side)
        self.used += size
        self.note(size, who)

    def give_back(self, size: int, who: Hashable = None) -> None:
        self.used -= size
        self.note(-size, who)


class ServerBudgets:
    """A server's budgets. Each counts all connections together, since one peer can open many.

    They are kept apart so that idle sessions or long tasks cannot crowd out calls, and so that tasks which
    wait cannot keep those that run from finishing.
    """

    def __init__(self, limits: Limits) -> None:
        self.requests = Budget(limits, "server_bytes")
        self.sessions = Budget(limits, "server_bytes")
        """Handshakes, listens and subscribed URIs."""
        self.tasks = Budget(limits, "server_bytes")
        """Requests whose work outlives their response: tasks, and a gateway's calls between two rounds."""
        self.results = Budget(limits, "server_bytes")
        """The results of tasks, until the store has saved them."""
        self.unread = UnreadOutput(limits.server_bytes)


def overloaded(limit: str, value: int, side: str = "server") -> ProtocolError:
    message = f"The {side} is busy: it has reached the limit {limit}, which is {value}"
    return ProtocolError(INTERNAL_ERROR, message, {"limit": limit})


def json_size(value: Any) -> int:
    try:
        return len(encode(value))
    except Misuse:  # An embedder's decoder may have let a NaN through, and a peer's input never raises.
        return len(repr(value))


def memory_size(value: Any) -> int:
    return json_size(value) + overhead(value)


def overhead(value: Any) -> int:
    """The memory that decoded values take beyond their text. It walks them all, so use it sparingly."""
    size, level = 0, [value]
    while level:
        below: list[Any] = []
        for each in level:
            kind = type(each)
            if kind is str:
                if not each.isascii():  # One wide character makes each of the others take up to four bytes.
                    size += 3 * len(each) + _PER_VALUE
            elif kind is dict:
                size += _PER_CONTAINER + _PER_KEY * len(each)
                if each:
                    below += each.values()
                    size += 0 if (keys := "".join(map(str, each))).isascii() else 3 * len(keys)
            elif kind is list:
                size += _PER_CONTAINER
                below += each
        size += _PER_VALUE * len(below)
        level = below
    return size


def short_key(text: str) -> bytes:
    """A key of fixed size, for a table that only has to recognise a peer's string."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).digest()
