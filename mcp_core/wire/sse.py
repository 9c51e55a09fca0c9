"""Server-sent events, as the HTML standard frames them, in linear time and bounded memory."""

from attrs import define

from .frames import EDGE, Frame, Oversize
from .lines import LineFramer

HEARTBEAT = b":\n\n"

_BOM = b"\xef\xbb\xbf"
_LONGEST_ID = 1024


@define
class Event:
    """One server-sent event. Its data is an `Oversize` if it went past the limit."""

    name: str
    data: Frame


def write_event(data: bytes, id: str | None = None, name: str = "message") -> bytes:
    """`data` is one line, as encoded JSON always is."""
    head = f"event: {name}\n" if id is None else f"event: {name}\nid: {id}\n"
    return b"".join((head.encode(), b"data: ", data, b"\n\n"))


def write_marker(id: str, retry: float) -> bytes:
    """An event with no data, which tells a client from where and when to resume (SEP-1699)."""
    return f"id: {id}\nretry: {int(retry * 1000)}\ndata: \n\n".encode()


class EventReader:
    """Events with no data are not passed on, though their id counts. An unfinished event is lost."""

    def __init__(self, limit: int) -> None:
        self.last_id: str | None = None
        self.retry: float | None = None
        """In seconds."""
        self._limit = limit
        self._lines = LineFramer(limit + len(_BOM + b"data: "))
        self._after_return = False
        self._first = True
        self._name = ""
        self._id: str | None = None
        self._data = bytearray()
        self._oversize: Oversize | None = None

    def feed(self, data: bytes) -> list[Event]:
        if not data:
            return []
        data, self._after_return = data[self._after_return and data[0] == 10 :], data[-1] == 13
        events = []
        for line in self._lines.feed(data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")):
            first, self._first = self._first, False
            if isinstance(line, Oversize):
                start = line.head.removeprefix(_BOM) if first else line.head
                if start.startswith(b"data:"):
                    head = self._oversize.head if self._oversize else bytes(self._data[:EDGE])
                    self._oversize = Oversize(head or start[5:], line.tail)
            elif line := line.removeprefix(_BOM) if first else line:
                self._take_field(line)
            elif event := self._dispatch():
                events.append(event)
        return events

    def _take_field(self, line: bytes) -> None:
        field, _, value = line.partition(b":")
        value = value.removeprefix(b" ")
        if field == b"data" and self._oversize is None:
            self._data += value + b"\n"
            if len(self._data) > self._limit + 1:
                self._oversize = Oversize(bytes(self._data[:EDGE]), bytes(self._data[-EDGE:]))
                self._data.clear()
        elif field == b"event":
            self._name = value[:100].decode("utf-8", "replace")
        elif field == b"id" and b"\0" not in value and len(value) <= _LONGEST_ID:
            self._id = value.decode("latin-1")  # It goes back in a header, byte for byte.
        elif field == b"retry" and value.isdigit() and len(value) < 12:
            self.retry = int(value) / 1000

    def _dispatch(self) -> Event | None:
        if self._id is not None:
            self.last_id = self._id or None
        data = self._oversize or bytes(self._data[:-1])
        event = Event(self._name or "message", data) if isinstance(data, Oversize) or data.strip() else None
        self._name, self._id, self._oversize = "", None, None
        self._data.clear()
        return event
