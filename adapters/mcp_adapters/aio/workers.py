"""Runs handlers on reused tasks, because a task and a cancel scope for each call cost more than the call.

One worker at a time takes calls from the queue, and runs one after another without yielding. When a handler
really suspends, that worker stays with it, and a standby worker takes over the queue. That takes a turn of
the loop, so two are woken if there are calls for both, and a burst of such handlers starts in few turns.
"""

import contextvars
import math
import time
import types
from collections import deque
from collections.abc import Callable, Coroutine, Generator
from typing import Any

import anyio

from mcp_core import Misuse, ServerCall
from mcp_core.server.call import ABORTED

from ..app.driver import BATCH
from ..app.job import Outcome, unsendable
from .driver import Driver
from .loop import Event, Task, Tasks, current_task

_SECONDS_PER_TURN = 0.005
"""As long as Python lets one thread keep the others waiting."""
_BYTES_PER_TURN = 40 * 1024
"""So the next write is likely to fit a pipe, which holds 64 KiB."""
_STANDBYS = 256


class Workers:
    """A queue of calls, and the worker tasks that run their handlers.

    `divert` is offered each call whose handler is plain, and says whether it has taken it.
    """

    def __init__(
        self,
        driver: Driver,
        run: Callable[[ServerCall], Coroutine[Any, Any, Outcome]],
        divert: Callable[[ServerCall], bool],
    ) -> None:
        self._divert = divert
        self.tasks = Tasks(driver.loop)
        self._driver = driver
        self.run = run
        self._queue: deque[ServerCall] = deque()
        self._standbys: list[Event] = []
        self._takers = 0
        """How many workers are taking calls from the queue, or have been woken to."""

    def invoke(self, call: ServerCall) -> None:
        if not call.target.is_async and self._divert(call):
            return
        self._queue.append(call)
        if not self._takers:
            self._wake_worker()

    def abort(self, call: ServerCall) -> None:
        if call.tag is not None:
            call.tag.cancel()

    def _wake_worker(self) -> None:
        self._takers += 1
        if self._standbys:
            self._standbys.pop().set()
        else:
            self.tasks.spawn(self._work)

    async def _work(self) -> None:
        task = current_task()
        while await self._take(task) and len(self._standbys) < _STANDBYS:
            wakeup = self._driver.loop.event()
            self._standbys.append(wakeup)
            try:
                await wakeup.wait()
            except BaseException:
                if wakeup.is_set():
                    self._hand_over()
                else:
                    self._standbys.remove(wakeup)
                raise

    async def _take(self, task: Task) -> bool:
        """Run queued calls until there are none. Returns whether this task can be reused."""
        queue, driver, base = self._queue, self._driver, self._driver.loop.context
        cancellations = driver.loop.cancellations()
        taking, unsent, turn_ends = True, 0, time.monotonic() + _SECONDS_PER_TURN
        enough: float = _BYTES_PER_TURN
        try:
            while queue:
                call = queue.popleft()
                session = call.session
                if call.phase is ABORTED:
                    continue
                if session.link.congested and session.postpone(call, now=time.monotonic()):
                    continue
                via = call.via  # This is `variables`, without the cost of a call.
                context = (base if via is None or via.context is None else via.context).copy()
                call.tag, coroutine = task, self.run(call)
                try:
                    signal = context.run(coroutine.send, None)
                except StopIteration as finished:
                    outcome = finished.value
                else:
                    # The loop has yet to hear that this task waits, so nothing here may wake or cancel it.
                    taking = False
                    self._takers -= 1
                    for _ in range(min((len(queue) or unsent > 0) - self._takers, 2)):
                        self._wake_worker()
                    outcome = await _carry_on(coroutine, context, signal)
                    driver.catch_up()
                call.tag = None
                now = time.monotonic()
                try:
                    session.respond(call, outcome, now=now)
                except Misuse as error:
                    session.respond(call, unsendable(call, error), now=now)
                if taking:
                    unsent += 1
                else:
                    taking, unsent, turn_ends = True, 0, now + _SECONDS_PER_TURN
                    self._resumed()
                if task.cancelled or cancellations():
                    return False  # A cancellation must not reach the next call.
                if unsent and self._takers > 1:
                    return True  # One worker is enough for handlers that do not suspend.
                if queue and (unsent >= BATCH or now >= turn_ends or call.link.unread >= enough):
                    driver.flush()
                    await anyio.lowlevel.checkpoint()
                    # To write sooner is of no use while the peer is behind.
                    enough = math.inf if call.link.unread else _BYTES_PER_TURN
                    unsent, turn_ends = 0, time.monotonic() + _SECONDS_PER_TURN
            return True
        finally:
            if taking:
                self._hand_over()
            if unsent or not driver.flush_due:
                driver.flush()

    def _resumed(self) -> None:
        """A worker's suspended handler has ended. It goes back to the queue, which spares waking another."""
        self._takers += 1
        if len(self.tasks) > len(self._standbys) + 1:
            self._driver.flush_soon()  # Other handlers may end in this turn, and can share the write.
        else:
            self._driver.flush()

    def _hand_over(self) -> None:
        self._takers -= 1
        if self._queue and not self._takers:
            self._wake_worker()


async def in_context(context: contextvars.Context, coroutine: Coroutine[Any, Any, Any]) -> Any:
    """Await a coroutine with every step in `context`, whichever task does the waiting."""
    try:
        signal = context.run(coroutine.send, None)
    except StopIteration as finished:
        return finished.value
    return await _carry_on(coroutine, context, signal)


@types.coroutine
def _carry_on(coroutine: Any, context: contextvars.Context, signal: Any) -> Generator[Any, Any, Any]:
    """Await a coroutine that has already started, with every step in its own context."""
    try:
        while True:
            try:
                step, value = coroutine.send, (yield signal)
            except GeneratorExit:
                coroutine.close()
                raise
            except BaseException as error:
                step, value = coroutine.throw, error
            signal = context.run(step, value)
    except StopIteration as finished:
        return finished.value
