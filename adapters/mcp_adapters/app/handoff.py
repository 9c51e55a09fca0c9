"""Hands calls to threads in batches, because waking a thread for each costs more than a small call does.

One thread takes call after call from a queue. Before it starts a handler while other calls or outcomes wait,
it makes sure that a standby thread has been woken. That one gets Python's lock as soon as the handler blocks,
or after the interpreter's switch interval if it only computes. It delivers the outcomes and takes over the
queue, with a standby of its own. So no handler holds up another, and nobody has to guess which will block.
"""

import time
from collections import deque
from collections.abc import Callable, Sized
from typing import Any, TypeAlias

from mcp_core import ServerCall

from .driver import BATCH
from .pool import Pool, ThreadGroup

_SECONDS_PER_BATCH = 0.001
_BATCHES_AHEAD = 2

Batch: TypeAlias = list[tuple[ServerCall, Any]]


class Handoff:
    """A queue of calls whose handlers are plain functions, and the threads that run them.

    `run` gives a call's outcome, in a copy of the request's context variables. `refuse` gives that of a call
    for which the system has no thread. `deliver` is called in any thread, with each call and its outcome.

    `untaken` holds the batches that have yet to reach the core. No handler starts while there are several,
    since the core cannot yet tell that its peer is not reading them. Call `resume` after each.
    """

    def __init__(
        self,
        pool: Pool,
        run: Callable[[ServerCall], Any],
        refuse: Callable[[ServerCall, RuntimeError], Any],
        deliver: Callable[[Batch], object],
        untaken: Sized = (),
    ) -> None:
        self._untaken = untaken
        self.threads = ThreadGroup(pool)
        self.abandoned: set[ServerCall] = set()
        """The calls that were aborted, and whose handlers still run."""
        self._context = pool.context
        self._run, self._refuse, self._deliver = run, refuse, deliver
        self._queue: deque[ServerCall] = deque()
        self._running: set[ServerCall] = set()
        self._done: deque[tuple[ServerCall, Any]] = deque()
        self._standby = False
        """A thread has been woken, and has yet to look at the queue and the outcomes."""

    def invoke(self, call: ServerCall) -> None:
        self._queue.append(call)
        if not self._standby:
            self._wake_standby()

    def resume(self) -> None:
        if self._queue and not self._standby:
            self._wake_standby()

    def abort(self, call: ServerCall) -> None:
        self.abandoned.add(call)
        if call not in self._running:  # Checked last, so that a handler that ends meanwhile is not missed.
            self.abandoned.discard(call)

    def _wake_standby(self) -> None:
        self._standby = True
        try:
            self.threads.spawn(self._work)
        except RuntimeError as error:
            self._standby = False
            self._done.extend([(call, self._refuse(call, error)) for call in _take_all(self._queue)])
            self._flush()

    def _work(self) -> None:
        self._standby = False
        queue, done, running = self._queue, self._done, self._running
        due = self._flush()
        while queue and len(self._untaken) < _BATCHES_AHEAD:
            try:
                call = queue.popleft()
            except IndexError:  # Another thread was quicker.
                break
            if not self._standby and (queue or done):
                self._wake_standby()
            via = call.via  # This is `variables`, without the cost of a call.
            context = (self._context if via is None or via.context is None else via.context).copy()
            running.add(call)
            outcome = context.run(self._run, call)
            running.discard(call)
            self.abandoned.discard(call)
            done.append((call, outcome))
            if len(done) >= BATCH or time.monotonic() >= due:
                due = self._flush()
        self._flush()

    def _flush(self) -> float:
        """Deliver the outcomes, and say when the next are due."""
        if self._done and (batch := _take_all(self._done)):
            self._deliver(batch)
        return time.monotonic() + _SECONDS_PER_BATCH


def _take_all(shared: deque[Any]) -> list[Any]:
    """Empty a queue that other threads fill and empty too."""
    taken = []
    try:
        while True:
            taken.append(shared.popleft())
    except IndexError:
        return taken
