"""The latest events of one type, numbered in order."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable
from typing import NamedTuple

from mcp_core import Hub, ProtocolError

from .declaration import Object

_BATCH = 500


class Record(NamedTuple):
    """An event in wire form, with the Unix time at which it was emitted and its size in bytes."""

    event: Object
    at: float
    size: int


class History:
    """Holds the events from number `start` up to `end`, as far as its bounds allow.

    A cursor is the `epoch` and the number of the next event. Numbers mean nothing in another epoch, such as
    the one before a restart.
    """

    def __init__(self, hub: Hub, changed: Callable[[], None]) -> None:
        self.epoch = hub.entropy.token()
        self.start = 0
        self.keep, self.keep_for = 1, 1.0
        self._hub = hub
        self._changed = changed
        self._records: deque[Record] = deque()
        self._ids: set[str] = set()
        self._bytes = 0

    @property
    def end(self) -> int:
        return self.start + len(self._records)

    def add(self, record: Record) -> None:
        """Add an event, unless one with its id is still kept."""
        if record.event["eventId"] not in self._ids:
            self._extend(self.epoch, self.end, [record])
            self._changed()

    def refresh(self, then: Callable[[ProtocolError | None], None] | None = None) -> None:
        """Call `then` once every event so far is known here."""
        if then is not None:
            then(None)

    def close(self) -> None:
        self._records.clear()
        self._ids.clear()

    def cursor(self, number: int) -> str:
        return f"{self.epoch}.{number}"

    def locate(self, cursor: str | None, oldest: float = 0) -> tuple[int, bool]:
        """Where to go on from a cursor, and whether that skips events. None is the present."""
        self._trim()
        if cursor is None:
            return self.end, False
        epoch, _, digits = cursor.partition(".")
        ours = epoch == self.epoch and digits.isascii() and digits.isdigit() and len(digits) < 20
        asked = int(digits) if ours and int(digits) <= self.end else -1
        number = max(asked, self.start)
        if oldest:
            number += sum(
                1 for _ in itertools.takewhile(lambda record: record.at < oldest, self._from(number))
            )
        return number, number != asked

    def read(self, number: int) -> list[Object]:
        """The next events from there: as many as are fit to send at once."""
        events, size = [], 0
        for record in itertools.islice(self._from(number), _BATCH):
            events.append(record.event)
            if (size := size + record.size) >= self._hub.limits.outbox_bytes:
                break
        return events

    def _from(self, number: int) -> Iterable[Record]:
        return (self._records[at] for at in range(number - self.start, len(self._records)))

    def _extend(self, epoch: str, start: int, records: list[Record]) -> None:
        """Take the events from number `start` on. If they do not join up with ours, ours are dropped."""
        if epoch != self.epoch or start > self.end:
            self._records.clear()
            self._ids.clear()
            self.epoch, self.start, self._bytes = epoch, start, 0
        for record in records[self.end - start :]:
            self._records.append(record)
            self._ids.add(record.event["eventId"])
            self._bytes += record.size
        self._trim()

    def _trim(self) -> None:
        records, oldest = self._records, self._hub.wall_clock() - self.keep_for
        while records and (
            len(records) > self.keep or self._bytes > self._hub.limits.replay_bytes or records[0].at < oldest
        ):
            record = records.popleft()
            self._ids.discard(record.event["eventId"])
            self._bytes -= record.size
            self.start += 1
