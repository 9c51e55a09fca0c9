"""What waits to be written to one stream."""

from collections.abc import Hashable

from ..actions import Send

_ITEM, _KEY = 64, 256
"""Roughly what Python spends on a message that waits, and on its key, beyond their text."""
_PIECE = 2 * 1024 * 1024
"""A longer backlog is handed out in pieces. Joining it, and then framing it, would each copy all of it."""


class Outbox:
    """A queue of framed messages that sheds what it can when the peer reads slowly.

    Newer progress replaces older, equal change notifications are merged, and logs are dropped while it is
    congested. Nothing else is dropped: its owner must stop taking new work, or disconnect the peer.
    """

    __slots__ = (
        "_behind",
        "_items",
        "_keys",
        "_leaving",
        "_limit",
        "_taken",
        "_taken_unasked",
        "size",
        "unasked",
    )

    def __init__(self, limit: int) -> None:
        self.size = 0
        """The bytes that wait, and those last taken, which may not have been written yet."""
        self.unasked = 0
        """The memory used by messages other than responses.

        Refusing requests does not stop this from growing.
        """
        self._limit = limit
        self._taken = self._taken_unasked = 0
        self._behind = False
        self._items: list[bytes] = []
        self._keys: dict[Hashable, int] = {}
        self._leaving: list[bytes] = []
        """The rest of a long backlog, last first. It all counts as taken until its last piece is written."""

    def __bool__(self) -> bool:
        return bool(self._items or self._leaving)

    @property
    def waiting(self) -> int:
        """The memory of all that has not been taken."""
        return self.size - self._taken + _ITEM * len(self._items)

    @property
    def congested(self) -> bool:
        """True from reaching the limit until everything is written, so that its owner sees it end."""
        return self._behind or self.size >= self._limit

    def put(self, data: bytes, send: Send | None = None) -> None:
        """`data` is the framed form of `send`, or with none it counts as a response.

        Framing copies it, which frees orjson's oversized buffer.
        """
        if send is None or send.final:
            if self._keys:
                self._keep_order()
        elif send.droppable and self.size >= self._limit:
            return
        elif send.key is None:
            if not send.droppable:
                self._keep_order()
            self.unasked += len(data) + _ITEM
        elif send.key in self._keys and (self._taken or self.size >= self._limit):
            # Every progress report is sent while the peer keeps up. After that, only the latest is.
            self._replace(self._keys[send.key], data)
            return
        else:
            self._keys[send.key] = len(self._items)
            self.unasked += 2 * len(data) + _ITEM + _KEY  # The key may repeat a URI.
        self._items.append(data)
        self.size += len(data)

    def take(self) -> bytes:
        """The next whole messages. Taking again says that what was taken before has been written."""
        if self._leaving:
            return self._next_piece()
        if not self._items:
            self.size = self._taken = self.unasked = self._taken_unasked = 0
            self._behind = False
            return b""
        self._behind = self._behind or self.size >= self._limit
        self.size = self._taken = self.size - self._taken
        self.unasked = self._taken_unasked = self.unasked - self._taken_unasked
        if self.size > _PIECE and self.size > self._limit:
            self._leaving = self._items[::-1]
            data = self._next_piece()
        else:
            data = b"".join(self._items)
        self._items.clear()
        self._keys.clear()
        return data

    def clear(self) -> None:
        self._items.clear()
        self._keys.clear()
        self._leaving.clear()
        self.take()

    def _next_piece(self) -> bytes:
        """A message that is too long to share a piece goes alone, and so is not copied."""
        piece = [self._leaving.pop()]
        room = _PIECE - len(piece[0])
        while self._leaving and (room := room - len(self._leaving[-1])) >= 0:
            piece.append(self._leaving.pop())
        return b"".join(piece)

    def _keep_order(self) -> None:
        """Stop merging notifications, lest a change be announced before a list that predates it."""
        if self.size < self._limit:
            self._keys.clear()

    def _replace(self, index: int, data: bytes) -> None:
        growth = len(data) - len(self._items[index])
        self.size += growth
        self.unasked += growth
        self._items[index] = data
