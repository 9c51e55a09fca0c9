"""Bytes to lines and their messages, in linear time and bounded memory."""

from collections.abc import Callable, Iterable
from typing import Any, cast

from ..limits import Limits
from .codec import decode_all
from .frames import EDGE, Frame, Oversize, read

_BLANK = b"\xef\xbb\xbf \t\r"
_LONG = 2048


class LineReader:
    """One message a line, as on stdio (2026-07-28, basic/transports/stdio).

    CRLF, blank lines and a byte order mark are tolerated.
    """

    __slots__ = ("_framer", "_limits", "_read")

    def __init__(self, limits: Limits, read: Callable[[Frame, Limits], Any] = read) -> None:
        self._limits = limits
        self._read = read
        self._framer = LineFramer(limits.message_bytes)

    def feed(self, data: bytes) -> Iterable[tuple[Any, int]]:
        """The messages that these bytes complete, each as `read` gives it, and with its size."""
        frames = self._framer.feed(data)
        if len(frames) > 1 and Oversize not in map(type, frames):
            lines = cast("list[bytes]", frames)
            if values := decode_all(lines, self._limits.nesting, self._limits.message_values):
                return zip(values, map(len, lines), strict=True)
        return [
            (self._read(frame, self._limits), 0 if isinstance(frame, Oversize) else len(frame))
            for frame in frames
            if isinstance(frame, Oversize) or frame.lstrip(_BLANK)
        ]

    def finish(self) -> Iterable[tuple[Any, int]]:
        """A last line with no newline."""
        return self.feed(b"\n")

    @property
    def unparsed(self) -> int:
        return self._framer.unparsed

    def clear(self) -> None:
        self._framer.finish()


class LineFramer:
    """Splits bytes into lines. A line past the limit becomes an `Oversize`, and the next one is read."""

    __slots__ = ("_head", "_limit", "_partial")

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._partial = bytearray()
        self._head: bytes | None = None
        """The start of an oversize line, while the rest of it is being skipped."""

    def feed(self, data: bytes) -> list[Frame]:
        """The lines that these bytes complete, with any carriage return still on them."""
        lines = data.split(b"\n") if len(data) < _LONG else _split_long(data)
        rest = lines.pop()
        frames: list[Frame] = [*lines]
        if len(data) > self._limit:
            frames = [line if len(line) <= self._limit else self._cut(line) for line in lines]
        if lines and (self._partial or self._head is not None):
            self._keep(lines[0])
            frames[0] = self.finish()
        if rest:
            self._keep(rest)
        return frames

    def finish(self) -> Frame:
        """The line that no newline has ended yet; it may be empty."""
        line, head = bytes(self._partial), self._head
        self._partial.clear()
        self._head = None
        return line if head is None else Oversize(head, line)

    @property
    def unparsed(self) -> int:
        return len(self._partial)

    def _keep(self, piece: bytes) -> None:
        self._partial += piece
        if self._head is None and len(self._partial) > self._limit:
            self._head = bytes(self._partial[: self._edge])
        if self._head is not None:
            self._partial = self._partial[-self._edge :]

    def _cut(self, line: bytes) -> Oversize:
        return Oversize(line[: self._edge], line[-self._edge :])

    @property
    def _edge(self) -> int:
        return min(EDGE, self._limit)


def _split_long(data: bytes) -> list[bytes]:
    """`split` looks at each byte. `find` is forty times as fast, so it is used while the lines are long."""
    lines: list[bytes] = []
    start = 0
    while (end := data.find(b"\n", start)) >= 0:
        if lines and end - start < _LONG:
            return lines + data[start:].split(b"\n")
        lines.append(data[start:end])
        start = end + 1
    return [*lines, data[start:]]
