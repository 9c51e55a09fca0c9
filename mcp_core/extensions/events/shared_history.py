"""One history for all replicas.

The store holds the newest batch of events, the head, under one key. A replica adds a batch by swapping it for
the head, so all replicas agree on the order. First it copies the old head into a ring of keys, where a
replica that is behind can walk back to the last event that it knows. The bus only says that the head has
moved. If such a message is lost, the next poll or heartbeat makes up for it.
"""

import functools
import json
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from mcp_core import Hub, Load, ProtocolError, Save, Swap, Timer

from .declaration import IDENTIFIER, event_problem
from .history import History, Record

_FORMAT = 1
_MOST_EVENTS = 2**62
"""A cursor cannot name a much later event, so a reader would report one gap after another."""


class Batch(NamedTuple):
    """Events that were stored together. `number` counts batches, and `start` events."""

    epoch: str
    number: int
    start: int
    records: list[Record]

    @property
    def end(self) -> int:
        return self.start + len(self.records)


def write_batch(batch: Batch) -> bytes:
    return json.dumps({"format": _FORMAT, **batch._asdict()}, separators=(",", ":")).encode()


def read_batch(data: bytes | None) -> Batch | None:
    """None if it is missing, damaged or in another format. Its events then count as missed."""
    try:
        match json.loads(data or b""):
            case {"format": 1, "epoch": str(epoch), "number": int(n), "start": int(start), "records": rows}:
                records = [Record(event, float(at), int(size)) for event, at, size in rows]
                usable = not any(event_problem(record.event) for record in records)
                if usable and 0 <= start < _MOST_EVENTS and "." not in epoch:
                    return Batch(epoch, n, start, records)
    except (ValueError, TypeError, OverflowError, RecursionError):
        pass
    return None


class SharedHistory(History):
    """A replica's copy of the stored history. It makes one request of the store at a time."""

    def __init__(self, hub: Hub, changed: Callable[[], None], name: str) -> None:
        super().__init__(hub, changed)
        self._name = name
        self._key = f"events/head/{name}"
        self._queue: deque[Record] = deque()
        self._overflowed = False
        self._writing: list[Record] = []
        self._after_loss = False
        """Events were dropped ahead of those being written. Skipping a number makes that a gap."""
        self._waiting: list[Callable[[ProtocolError | None], None]] = []
        self._served: list[Callable[[ProtocolError | None], None]] | None = None
        """Those who wait for the pass that is under way. None between passes."""
        self._wanted = False
        self._retry = Timer(hub.agenda, self.refresh)

    def add(self, record: Record) -> None:
        self._queue.append(record)
        if len(self._queue) > self.keep:
            self._queue.popleft()
            self._overflowed = True
        if not self._retry.running:
            self.refresh()

    def refresh(self, then: Callable[[ProtocolError | None], None] | None = None) -> None:
        self._wanted = True
        if then is not None:
            self._waiting.append(then)
        if self._served is None:
            self._wanted, self._served, self._waiting = False, self._waiting, []
            self._ask(Load(self._key, self._head_ttl), self._take_head)

    def close(self) -> None:
        super().close()
        self._retry.stop()
        self._queue.clear()
        self._writing = []

    @property
    def _head_ttl(self) -> float:
        return self.keep_for + self._hub.limits.max_task_ttl

    def _ring_key(self, number: int) -> str:
        return f"events/{number % self.keep}/{self._name}"

    def _ask(self, request: Load | Save | Swap, then: Callable[[Any], None]) -> None:
        self._hub.storage.ask(
            request, lambda got: self._end(got) if isinstance(got, ProtocolError) else then(got)
        )

    def _take_head(self, data: bytes | None) -> None:
        head = read_batch(data)
        # A store that was restored from a backup would give old numbers to new events.
        if head is None or (head.epoch == self.epoch and head.end < self.end):
            first = Batch(self._hub.entropy.token(), 0, 0, [])
            self._ask(Swap(self._key, data, write_batch(first), self._head_ttl), self._take_head)
        else:
            self._walk_back(data, [head])

    def _walk_back(self, head_data: bytes | None, batches: list[Batch]) -> None:
        oldest = batches[-1]
        known = self.end if oldest.epoch == self.epoch else 0
        if oldest.start > known and batches[0].end - oldest.start < self.keep:
            take = functools.partial(self._take_earlier, head_data, batches)
            self._ask(Load(self._ring_key(oldest.number - 1)), take)
        else:
            self._caught_up(head_data, batches)

    def _take_earlier(self, head_data: bytes | None, batches: list[Batch], data: bytes | None) -> None:
        batch, later = read_batch(data), batches[-1]
        if batch is not None and (batch.epoch, batch.number) == (later.epoch, later.number - 1):
            self._walk_back(head_data, [*batches, batch])
        else:
            self._caught_up(head_data, batches)

    def _caught_up(self, head_data: bytes | None, batches: list[Batch]) -> None:
        for batch in reversed(batches):
            self._extend(batch.epoch, batch.start, batch.records)
        self._changed()
        # A swap whose answer was lost may have worked.
        self._writing = [record for record in self._writing if record.event["eventId"] not in self._ids]
        if not self._writing:
            new = {r.event["eventId"]: r for r in self._queue if r.event["eventId"] not in self._ids}
            self._writing, self._after_loss = list(new.values()), self._overflowed
            self._queue.clear()
            self._overflowed = False
        if not self._writing or head_data is None:
            self._end(None)
            return
        head = batches[0]
        batch = Batch(head.epoch, head.number + 1, head.end + self._after_loss, self._writing)
        swap = Swap(self._key, head_data, write_batch(batch), self._head_ttl)
        self._ask(
            Save(self._ring_key(head.number), head_data, self.keep_for),
            lambda _: self._ask(swap, functools.partial(self._swapped, swap, batch)),
        )

    def _swapped(self, swap: Swap, batch: Batch, found: bytes | None) -> None:
        if found != swap.value:
            self._take_head(found)
            return
        self._writing = []
        self._extend(batch.epoch, batch.start, batch.records)
        self._changed()
        if self._hub.cluster is not None:
            self._hub.cluster.tell(IDENTIFIER, name=self._name)
        self._end(None)

    def _end(self, error: ProtocolError | None) -> None:
        served, self._served = self._served or [], None
        for then in served:
            then(error)
        if error is not None:
            self._retry.start(self._hub.limits.store_retry)
        if self._waiting or (error is None and (self._wanted or self._queue)):
            self.refresh()
