"""Runs plain handlers for an event loop. No task waits for them: their outcomes come back in batches."""

from __future__ import annotations

import functools
import inspect
import time
from collections import deque
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from mcp_core import Misuse, ServerCall

from ..app.handoff import Batch, Handoff
from ..app.job import Job, Outcome, unsendable, variables
from .loop import Tasks
from .wrappers import Wrappers

if TYPE_CHECKING:
    from .runtime import AioRuntime


class _Unfinished(NamedTuple):
    """A plain function has returned something to await, as one that wraps an async function does."""

    job: Job
    handler: Any
    awaitable: Awaitable[Any]


class PlainHandlers:
    """`check` raises if no more handlers may start. What is left to await runs in `tasks`."""

    def __init__(
        self, runtime: AioRuntime, tasks: Tasks, wrappers: Wrappers, check: Callable[[], None]
    ) -> None:
        self._runtime, self._driver, self._tasks, self._check = runtime, runtime.driver, tasks, check
        self._wrappers = wrappers
        self._batches: deque[Batch] = deque()
        self.calls = Handoff(
            self._driver.pool,
            self._run,
            lambda call, error: Job(call, runtime).failure(error),
            self._deliver,
            self._batches,
        )

    def _run(self, call: ServerCall) -> Outcome | _Unfinished | None:
        """This runs in a thread. None means that the handler was not started."""
        if call.aborted or call.session.link.congested:
            return None
        job = Job(call, self._runtime)
        try:
            if self.calls.abandoned or self._driver.threads.abandoned:
                self._check()
            handler = call.target.choose(call)
            value = self._wrappers.invoke(handler, job) if handler.wraps_async else handler.invoke(job)
            if type(value) is not str and inspect.isawaitable(value):
                return _Unfinished(job, handler, value)
            outcome: Outcome = handler.finish(value, job)
            return outcome
        except BaseException as error:
            return job.failure(error)

    def _deliver(self, batch: Batch) -> None:
        self._batches.append(batch)
        self._driver.loop.call_from_thread(self._take)

    def _take(self) -> None:
        self._driver.catch_up()  # What a handler has logged or changed goes ahead of its result.
        now = time.monotonic()
        for call, outcome in self._batches.popleft():
            if outcome is None:
                if not call.aborted and not call.session.postpone(call, now=now):
                    self.calls.invoke(call)
            elif type(outcome) is not _Unfinished:
                _respond(call, outcome, now)
            elif not call.aborted:
                context = None if call.via is None or call.via.context is None else variables(call.via)
                call.tag = self._tasks.spawn(self._finish, *outcome, context=context)
            elif inspect.iscoroutine(outcome.awaitable):
                outcome.awaitable.close()
        self._driver.flush()
        self.calls.resume()

    async def _finish(self, job: Job, handler: Any, awaitable: Awaitable[Any]) -> None:
        try:
            outcome = handler.finish(await awaitable, job)
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:
            outcome = job.failure(error)
        job.call.tag = None
        self._driver.submit(functools.partial(_respond, job.call, outcome))


def _respond(call: ServerCall, outcome: Outcome, now: float) -> None:
    try:
        call.session.respond(call, outcome, now=now)
    except Misuse as error:
        call.session.respond(call, unsendable(call, error), now=now)
