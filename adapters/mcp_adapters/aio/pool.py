"""Awaits plain functions that run in the pool's threads."""

import contextvars
from collections.abc import Callable
from typing import Any

import anyio

from ..app.pool import Pool
from .loop import Loop


class Threads:
    """Runs plain functions in the pool for async callers, and counts those that were abandoned."""

    def __init__(self, loop: Loop, pool: Pool) -> None:
        self.abandoned = 0
        """How many functions still run although their waits were cancelled."""
        self._loop = loop
        self._pool = pool

    async def run(self, function: Callable[..., Any], *args: Any) -> Any:
        """It gets a copy of the context variables. If the wait is cancelled, the function runs on."""
        await anyio.lowlevel.checkpoint_if_cancelled()
        context, done = contextvars.copy_context(), self._loop.event()
        abandoned = False
        values: list[Any] = []
        errors: list[BaseException] = []

        def work() -> None:
            try:
                values.append(context.run(function, *args))
            except BaseException as error:
                errors.append(error)

        def finish() -> None:
            done.set()
            self.abandoned -= abandoned

        self._pool.start(work, lambda: self._loop.call_from_thread(finish))
        try:
            await done.wait()
        finally:
            abandoned = not done.is_set()
            self.abandoned += abandoned
        if errors:
            raise errors.pop()
        return values.pop()
