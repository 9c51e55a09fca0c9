"""What the two drivers share: steps that other threads leave for the core, and errands that block."""

import time
from collections import deque
from collections.abc import Callable
from typing import Any

from mcp_core import Action, Misuse, Wake
from mcp_core.machine.agenda import Agenda

from .job import Step
from .pool import Pool, ThreadGroup, log

LAST_WORDS = 0.2
"""How long to go on reading from a server that has gone: it may have answered first."""

_INBOX = 1000


class DriverBase:
    def __init__(self, agenda: Agenda, perform: Callable[[Action], None]) -> None:
        self.pool = Pool()
        self.errands = ThreadGroup(self.pool)
        self._agenda = agenda
        self._perform = perform
        self._inbox: deque[Step] = deque()
        self._stopped = False

    def submit(self, step: Step, *, wait: bool = False) -> None:
        """Take a step, from any thread and in order. With `wait`, a thread that floods the core is slowed."""
        self._inbox.append(step)
        self._summon()
        while wait and len(self._inbox) > _INBOX and not self._stopped:
            time.sleep(0.001)

    def offload(self, work: Callable[..., Step], *args: Any, crew: ThreadGroup | None = None) -> None:
        """Perform an action that blocks. `work` runs in a thread, and returns the step that tells the core.

        For actions that must keep their order, pass a `Lane` as the `crew`.
        """
        (self.errands if crew is None else crew).spawn(lambda: self.submit(work(*args)))

    def catch_up(self) -> None:
        """Take the steps that other threads have left, so that what follows comes after them."""
        for _ in range(len(self._inbox)):
            try:
                self._inbox.popleft()(time.monotonic())
            except Exception as error:
                self._step_failed(error)

    def _summon(self) -> None:
        """Have the driver's own thread catch up soon."""
        raise NotImplementedError

    def _step_failed(self, error: Exception) -> None:
        if isinstance(error, Misuse):
            log.error("A handler's request was refused: %s", error)
        else:
            log.error("A request from another thread failed", exc_info=error)

    def _dispatch(self, action: Action) -> None:
        try:
            if type(action) is not Wake:
                self._perform(action)
            elif (carrier := action.channel.tag) is not None:
                carrier.wake()
        except Exception:
            log.exception("The action %s failed", type(action).__name__)
