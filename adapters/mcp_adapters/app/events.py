"""The events that a host can read. They are the core's own actions, in wire order."""

import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable
from typing import Protocol, TypeAlias

from attrs import astuple, define

from mcp_core import (
    Asked,
    CatalogChanged,
    Completed,
    Connected,
    Disconnected,
    ElicitationCompleted,
    ExtensionAction,
    Failed,
    Limits,
    Logged,
    Notified,
    Progressed,
    ResourceUpdated,
    Started,
    Stderr,
    StreamLost,
    TaskChanged,
    Violation,
)
from mcp_core.wire.codec import levels


@define
class Overflow:
    """The reader fell behind by the limit `events` or `connection_bytes`, and missed this many here."""

    dropped: int


Event: TypeAlias = (
    Connected
    | Disconnected
    | StreamLost
    | CatalogChanged
    | ResourceUpdated
    | Started
    | Progressed
    | Logged
    | Asked
    | TaskChanged
    | Completed
    | Failed
    | ElicitationCompleted
    | Notified
    | ExtensionAction
    | Stderr
    | Violation
    | Overflow
)


class EventBuffer:
    """One reader's events. When it is full, the oldest go, and an `Overflow` stands in their place."""

    def __init__(self, limits: Limits, wake: Callable[[], None]) -> None:
        self.ended = False
        self._limits = limits
        self._wake = wake
        self._events: deque[tuple[Event, int]] = deque()
        self._weight = 0
        self._dropped = 0
        self._lock = threading.Lock()

    @property
    def ready(self) -> bool:
        """Whether a reader need not wait: there is an event, or the buffer has ended."""
        return self.ended or bool(self._events)

    def put(self, event: Event) -> None:
        if self.ended:
            return
        # Sizes are estimated only once there is a backlog, so two events of any size always fit.
        budget = self._limits.connection_bytes
        weight = min(_weigh(event), budget // 2) if self._events else 0
        with self._lock:
            while len(self._events) >= self._limits.events or self._weight + weight > budget:
                self._pop()
                self._dropped += 1
            self._events.append((event, weight))
            self._weight += weight
        self._wake()

    def take(self) -> Event | None:
        with self._lock:
            if self._dropped:
                dropped, self._dropped = self._dropped, 0
                return Overflow(dropped)
            return self._pop() if self._events else None

    def end(self) -> None:
        self.ended = True
        self._wake()

    def _pop(self) -> Event:
        event, weight = self._events.popleft()
        self._weight -= weight
        return event


def _weigh(event: Event) -> int:
    """Roughly the memory that an event keeps alive."""
    if isinstance(event, tuple):  # A group's, with the name of its server.
        event = event[1]
    payload = list(astuple(event, recurse=False))
    match event:
        case Completed(call):
            payload.append(call.params)
        case Failed(call, error):
            payload += (call.params, *error.args)
        case Asked(question):
            payload.append(question.params)
    return sum(
        sys.getsizeof(value)
        for level in levels(payload)
        for parent in level
        for value in (parent.values() if isinstance(parent, dict) else parent)
    )


class Reader(Protocol):
    """An `EventBuffer`, or a group that has the client."""

    def put(self, event: Event) -> None: ...
    def end(self) -> None: ...


class Readers:
    """The buffers that somebody still holds. Any thread may add one while another fills them."""

    def __init__(self) -> None:
        self.held: set[weakref.ref[Reader]] = set()
        self._ended = False
        self._kept: EventBuffer | None = None
        self._lock = threading.Lock()

    def add(self, buffer: Reader) -> None:
        with self._lock:
            while self._kept is not None and (event := self._kept.take()) is not None:
                buffer.put(event)
            self.held.add(weakref.ref(buffer, self.held.discard))
        if self._ended:
            buffer.end()

    def keep(self, event: Event, limits: Limits) -> None:
        """For what the host has subscribed to: if nobody reads now, the next reader gets it."""
        with self._lock:
            if self.held:
                self.put(event)
            else:
                self._kept = self._kept or EventBuffer(limits, lambda: None)
                self._kept.put(event)

    def discard(self, buffer: Reader) -> None:
        self.held.discard(weakref.ref(buffer))
        buffer.end()

    def put(self, event: Event) -> None:
        for buffer in self._buffers():
            buffer.put(event)

    def end(self) -> None:
        self._ended = True
        for buffer in self._buffers():
            buffer.end()

    def _buffers(self) -> list[Reader]:
        return [buffer for reference in self.held.copy() if (buffer := reference()) is not None]
