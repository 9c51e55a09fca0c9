"""Runs one agenda on threads. One lock guards the core, and another keeps its actions in order."""

import contextlib
import math
import os
import queue
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import TypeVar

from mcp_core import Action
from mcp_core.machine.agenda import Agenda

from ..app.driver import DriverBase
from ..app.job import Step
from ..app.pool import log

_T = TypeVar("_T")
_LONGEST_SLEEP = 3600


class Driver(DriverBase):
    """Drives the core on threads.

    The library's own threads `take` steps; the application's only `submit` them. So a `KeyboardInterrupt`
    cannot land in the middle of the core, and a signal handler cannot find that its own thread has the lock.
    """

    def __init__(self, agenda: Agenda, perform: Callable[[Action], None]) -> None:
        super().__init__(agenda, perform)
        self._process = os.getpid()
        self._core, self._order = threading.Lock(), threading.Lock()
        self._due: deque[Action | Exception] = deque()
        self._performer: int | None = None
        self._wakeups: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._alarm_at = math.inf
        self._thread = threading.Thread(target=self._keep_time, name="mcp-sansio driver", daemon=True)
        self._thread.start()

    @property
    def forked(self) -> bool:
        """This is a copy in a child process, where none of its threads exist."""
        return os.getpid() != self._process

    @property
    def performing(self) -> bool:
        """This thread is in the middle of an action, such as logging, so it cannot wait for a later one."""
        return self._performer == threading.get_ident()

    def submit(self, step: Step, *, wait: bool = False) -> None:
        super().submit(step, wait=wait)
        if self._stopped:  # Whoever waits for this step must still get an answer.
            self.take(lambda now: None)

    def take(self, step: Callable[[float], _T]) -> _T:
        """Run a step under the lock; then, outside it, perform what the core has asked for."""
        try:
            with self._core:
                try:
                    self.catch_up()
                    return step(time.monotonic())
                finally:
                    self._due.extend(self._agenda.drain())
                    when = self._agenda.deadline()
                    # An alarm that rings early does no harm, so it is only ever moved forward.
                    if when is not None and when < self._alarm_at:
                        self._alarm_at = when
                        self._wakeups.put(None)
        finally:
            if self._due and not self.performing:
                self._flush()

    def stop(self, timeout: float) -> None:
        self.background.join(timeout)
        self._stopped = True
        self._wakeups.put(None)
        self._thread.join(timeout)
        self.take(lambda now: None)
        self.pool.close()
        self.pool.join()

    def _flush(self) -> None:
        # Waiting for this lock keeps a reader from running ahead of a slow log.
        with self._order:
            self._performer = threading.get_ident()
            try:
                while self._due:
                    if isinstance(due := self._due.popleft(), Exception):
                        super()._step_failed(due)
                    else:
                        self._dispatch(due)
            finally:
                self._performer = None

    def _step_failed(self, error: Exception) -> None:
        self._due.append(error)  # Logging runs the application's code, so it waits for the lock's release.

    def _schedule_catch_up(self) -> None:
        if self._wakeups.empty():  # A flag of our own would be left wrong by an ill-timed Ctrl-C.
            self._wakeups.put(None)

    def _keep_time(self) -> None:
        def ring(now: float) -> None:
            if woke_at >= self._alarm_at:
                self._alarm_at = math.inf
                self._agenda.handle_timeout(now=now)

        while not self._stopped:
            self._sleep(self._alarm_at)
            woke_at = time.monotonic()
            try:
                for until in self._pauses_for_reading(self._alarm_at):
                    while time.monotonic() < until and not self._stopped:
                        self.take(lambda now: None)
                        self._sleep(until)
                self.take(ring)
            except Exception:
                log.exception("A timer failed")

    def _sleep(self, until: float) -> None:
        """Until then, or until there are steps to take or the alarm has moved."""
        with contextlib.suppress(queue.Empty):
            self._wakeups.get(timeout=min(max(until - time.monotonic(), 0), _LONGEST_SLEEP))
