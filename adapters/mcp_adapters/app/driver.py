"""What the two drivers share: a queue of steps from other threads, and threads for actions that block."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from mcp_core import Action, Misuse, Wake
from mcp_core.machine.agenda import Agenda

from .job import Step
from .pool import Pool, ThreadGroup, log

BATCH = 32
"""The most messages in one write. With more, the peer would sit idle until we had finished them all."""
FINAL_READ = 0.2
"""How long to go on reading from a server that has gone: it may have answered first."""

_INBOX = 256
_LATE = 0.1
"""An alarm this late shows that we were not running."""
_LONGEST_CATCH_UP = 2


class DriverBase:
    """Runs one agenda of the core. Subclasses supply the thread or the event loop that does so."""

    def __init__(self, agenda: Agenda, perform: Callable[[Action], None]) -> None:
        self.pool = Pool()
        self.background = ThreadGroup(self.pool)
        self._agenda = agenda
        self._perform = perform
        self._inbox: deque[Step] = deque()
        self._stopped = False

    def submit(self, step: Step, *, wait: bool = False) -> None:
        """Queue a step, from any thread. Steps run in order. With `wait`, block while the queue is long."""
        self._inbox.append(step)
        self._schedule_catch_up()
        while wait and len(self._inbox) > _INBOX and not self._stopped:
            time.sleep(0.001)

    def offload(self, work: Callable[..., Step], *args: Any, group: ThreadGroup | None = None) -> None:
        """Perform an action that blocks. `work` runs in a thread, and returns the step that tells the core.

        It runs in `group`, if one is given. For actions that must keep their order, pass a `SerialThread`.
        """
        (self.background if group is None else group).spawn(lambda: self.submit(work(*args)))

    def catch_up(self) -> None:
        """Take the steps that other threads have left, so that what follows comes after them."""
        for _ in range(len(self._inbox)):
            try:
                self._inbox.popleft()(time.monotonic())
            except Exception as error:
                self._step_failed(error)

    def _pauses_for_reading(self, due: float) -> Iterator[float]:
        """The times until which to go on reading, before the timers of an alarm that was `due` are run.

        A process that was suspended, or whose loop was blocked, may hold answers that came in time. Silence
        shows that all has been read. After a long pause it must last longer: the peer may be waking too.
        """
        start = now = time.monotonic()
        allowed, heard = min(start - due, _LONGEST_CATCH_UP), None
        while allowed > _LATE and now - start < allowed and heard != self._agenda.now:
            heard = self._agenda.now  # Every input moves it.
            yield now + max(_LATE, allowed / 4)
            now = time.monotonic()

    def _schedule_catch_up(self) -> None:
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
            elif (pump := action.channel.tag) is not None:
                pump.wake()
        except Exception:
            log.exception("The action %s failed", type(action).__name__)
