"""The default store: this process's memory."""

import threading
import time
from collections.abc import Callable, Sequence

from mcp_core import Publish
from mcp_core.actions import StoreRequest
from mcp_core.server.memory import DEFAULT_BYTES, Full, Memory

from .base import Outcome, StoreError


class MemoryStore:
    """It refuses what does not fit in `max_bytes`, and never evicts what it has accepted.

    With `shared`, the servers of this process that are given it are replicas, which is of use in tests.
    """

    blocking = False

    def __init__(self, max_bytes: int = DEFAULT_BYTES, *, shared: bool = False) -> None:
        self.shared = shared
        if shared:
            self.blocking = True  # A replica must not run in the middle of another's `Publish`.
        self._memory = Memory(max_bytes)
        self._lock = threading.Lock()
        self._subscribers: dict[object, Callable[[bytes], None]] = {}

    def perform(self, requests: Sequence[StoreRequest]) -> list[Outcome]:
        with self._lock:
            return [self._perform(request, time.monotonic()) for request in requests]

    def subscribe(self, receive: Callable[[bytes], None], gap: Callable[[], None]) -> Callable[[], None]:
        def leave() -> None:
            self._subscribers.pop(key, None)

        key = object()
        self._subscribers[key] = receive
        return leave

    def close(self) -> None:
        pass

    def _perform(self, request: StoreRequest, now: float) -> Outcome:
        if isinstance(request, Publish):
            for receive in list(self._subscribers.values()):
                receive(request.data)
        try:
            return self._memory.perform(request, now)
        except Full:
            return StoreError(f"it is full: its limit max_bytes is {self._memory.max_bytes}")
