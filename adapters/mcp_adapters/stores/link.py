"""One running server's use of its store: the core's requests, and for a replica the bus."""

from __future__ import annotations

import functools
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from mcp_core import Hub
from mcp_core.actions import StoreRequest

from ..app.pool import SerialThread
from .base import Outcome, Store, StoreError
from .outages import OutageLog

if TYPE_CHECKING:
    from mcp_core.replicas.cluster import Cluster

    from ..app.driver import DriverBase
    from ..app.job import Step

_KEY_WAIT = 2


class StoreLink:
    """Performs a hub's store requests in order, and connects a replica to the bus.

    `join`, `settle` and `leave` block, and need the driver to be running meanwhile.
    """

    def __init__(self, store: Store, hub: Hub, driver: DriverBase) -> None:
        self.shared = store.shared
        self.joined = not store.shared
        self._store = store
        self._hub = hub
        self._driver = driver
        self._serial = SerialThread(driver.pool)
        self._waiting: deque[StoreRequest] = deque()
        self._cluster: Cluster
        self._membership = threading.Lock()
        self._unsubscribe: Callable[[], None] = lambda: None
        self._outages = OutageLog("The store")

    @property
    def idle(self) -> bool:
        """There is nothing for `leave` to do."""
        return not self.shared and not self._serial

    def make_replica(self, *, share_key: bool) -> None:
        from mcp_core.replicas.cluster import Cluster

        def make(now: float) -> None:
            self._cluster = Cluster(self._hub, now=now, share_key=share_key)

        self._driver.submit(make)

    def request(self, request: StoreRequest) -> None:
        if self._store.blocking:
            self._waiting.append(request)
            self._serial.spawn(self._perform_waiting)
        else:
            self._driver.submit(self._perform([request]))

    def join(self) -> None:
        """Subscribe to the other replicas, and wait briefly for the shared key.

        Call it once the hub is filled.
        """
        with self._membership:
            if not self.joined:
                self._driver.submit(lambda now: self._cluster.start())
                self._unsubscribe = self._store.subscribe(self._receive, self._gap)
                self.settle(_KEY_WAIT)
                self.joined = True

    def settle(self, timeout: float) -> None:
        """Send the changes that are being gathered, and wait until the core awaits nothing from the store."""
        answers: queue.SimpleQueue[bool] = queue.SimpleQueue()

        def look(now: float) -> None:
            self._hub.agenda.now = now
            self._cluster.changes.flush()
            answers.put(self._hub.storage.idle)

        deadline = time.monotonic() + timeout
        while (left := deadline - time.monotonic()) > 0:
            self._driver.submit(look)
            try:
                if answers.get(timeout=left):
                    return
            except queue.Empty:
                return
            time.sleep(0.002)

    def leave(self) -> None:
        """Once the hub is closed: finish its last writes."""
        self._serial.join(self._hub.limits.store_timeout)
        if self.shared:
            with self._membership:
                self.joined = True  # A `join` that was given up, and has yet to run, must do nothing.
                self._unsubscribe()
            self._store.close()

    def _receive(self, data: bytes) -> None:
        self._driver.submit(lambda now: self._cluster.receive(data, now=now), wait=True)

    def _gap(self) -> None:
        self._driver.submit(lambda now: self._cluster.bus_restored(now=now))

    def _perform_waiting(self) -> None:
        """Perform all waiting requests as one batch, so that none pile up behind a slow failure."""
        if requests := [self._waiting.popleft() for _ in range(len(self._waiting))]:
            self._driver.submit(self._perform(requests))

    def _perform(self, requests: Sequence[StoreRequest]) -> Step:
        outcomes: Sequence[Outcome]
        cause = None
        try:
            outcomes = self._store.perform(requests)
        except StoreError as error:
            outcomes = [error] * len(requests)
        except Exception as error:
            outcomes, cause = [StoreError("it failed")] * len(requests), error
        if failure := next((each for each in outcomes if isinstance(each, StoreError)), None):
            self._outages.failed(str(failure), cause)
        elif self.shared:
            self._outages.worked()
        return functools.partial(self._tell, requests, outcomes)

    def _tell(self, requests: Sequence[StoreRequest], outcomes: Sequence[Outcome], now: float) -> None:
        for request, outcome in zip(requests, outcomes, strict=True):
            if isinstance(outcome, StoreError):
                self._hub.store_failed(request, str(outcome), now=now)
            else:
                self._hub.stored(request, outcome, now=now)
