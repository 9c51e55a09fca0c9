"""Runs one agenda on an event loop: performs its actions, keeps its timer, and lets other threads in."""

import math
import threading
import time
from collections.abc import Callable

import anyio

from mcp_core import Action
from mcp_core.machine.agenda import Agenda

from ..app.driver import BATCH, DriverBase
from ..app.job import Step
from ..app.pool import log
from .loop import Loop, Tasks
from .pool import Threads


class Driver(DriverBase):
    """Drives the core on an event loop. Only the loop's thread touches the core, so there is no lock."""

    def __init__(self, agenda: Agenda, perform: Callable[[Action], None]) -> None:
        super().__init__(agenda, perform)
        self.loop = Loop()
        self.tasks = Tasks(self.loop)
        self.threads = Threads(self.loop, self.pool)
        self._catch_up_due = self._flushing = False
        self._unflushed = 0
        self._alarm: anyio.CancelScope | None = None
        self._alarm_at = math.inf
        self.tasks.spawn(self._keep_time)

    @property
    def usable(self) -> bool:
        """Whether its loop still runs it, and this is that loop's thread."""
        return not self._stopped and threading.get_ident() == self.loop.thread

    @property
    def flush_due(self) -> bool:
        return self._unflushed > 0

    def submit(self, step: Step, *, wait: bool = False) -> None:
        if threading.get_ident() == self.loop.thread:
            self.catch_up()
            step(time.monotonic())
            self.flush()
        elif not self._stopped:
            super().submit(step, wait=wait)

    def flush(self) -> None:
        """Perform what the core has asked for. Call it after giving the core any input."""
        if self._flushing:
            return
        self._flushing, self._unflushed = True, 0
        try:
            while actions := self._agenda.drain():
                for action in actions:
                    self._dispatch(action)
        finally:
            self._flushing = False
        when = self._agenda.deadline()
        # An alarm that rings early does no harm, so it is only ever moved forward.
        if when is not None and when < self._alarm_at and self._alarm is not None:
            self._alarm_at = when
            self._alarm.deadline = self.loop.time() + when - time.monotonic()

    def flush_soon(self) -> None:
        """Like `flush`, but the tasks that run in this turn of the loop share a write."""
        self._unflushed += 1
        if self._unflushed == 1:
            self.loop.call_soon(self.flush)
        elif self._unflushed >= BATCH:
            self.flush()

    async def stop(self, timeout: float) -> None:
        self._stopped = True
        self.tasks.cancel()
        await self.tasks.join(timeout)

    def _schedule_catch_up(self) -> None:
        if not self._catch_up_due:
            self._catch_up_due = True
            self.loop.call_from_thread(self._run_submitted)

    def _run_submitted(self) -> None:
        self._catch_up_due = False
        self.catch_up()
        self.flush()

    async def _keep_time(self) -> None:
        try:
            while True:
                with anyio.CancelScope() as self._alarm:
                    self._alarm_at = math.inf
                    self.flush()
                    await anyio.sleep_forever()
                for until in self._pauses_for_reading(self._alarm_at):
                    await anyio.sleep(max(until - time.monotonic(), 0))
                try:
                    self._agenda.handle_timeout(now=time.monotonic())
                except Exception:
                    log.exception("A timer failed")
        finally:
            self._alarm, self._stopped = None, True
            self.pool.close()
