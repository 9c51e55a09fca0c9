"""Counts the bytes that peers make us hold. A limit on entries alone would allow `message_bytes` for each."""

import hashlib
from typing import Any, Protocol

from ..errors import INTERNAL_ERROR, Misuse, ProtocolError
from ..limits import Limits
from ..wire.codec import encode, levels

_PER_VALUE = 64
"""Roughly what Python spends on a decoded value, beyond its text."""


class Room(Protocol):
    """Anything from which bytes can be reserved and given back, such as a `Budget`."""

    def take(self, size: int) -> None:
        """Raises `ProtocolError`, and takes nothing, if that many bytes do not fit."""

    def give_back(self, size: int) -> None: ...


class Budget:
    """The bytes held under the limit `name`."""

    __slots__ = ("_limit", "_name", "_side", "used")

    def __init__(self, limits: Limits, name: str, side: str = "server") -> None:
        self.used = 0
        self._limit: int = getattr(limits, name)
        self._name = name
        self._side = side

    def take(self, size: int) -> None:
        """A negative size gives back, so a holder can pass the difference from what it had."""
        if self.used + size > self._limit:
            raise overloaded(self._name, self._limit, self._side)
        self.used += size

    def give_back(self, size: int) -> None:
        self.used -= size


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
    return _PER_VALUE * sum(len(parent) for level in levels(value) for parent in level)


def short_key(text: str) -> bytes:
    """A key of fixed size, for a table that only has to recognise a peer's string."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).digest()
