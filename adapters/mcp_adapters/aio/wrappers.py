"""Runs a handler that is a plain wrapper of an async function, as a decorator with `functools.wraps` makes.

Nothing on the outside tells what such a wrapper does. One that blocks, as with `asyncio.run`, needs a thread.
One that makes a task or a future, as with `asyncio.shield`, needs the event loop. So it starts in a thread,
and moves to the loop for good if it asks for the loop there.
"""

import contextvars
import inspect
import re
import traceback
import weakref
from typing import Any

from ..app.job import Job
from .pool import Threads
from .workers import in_context

_NO_LOOP = re.compile(r"no (running|current) event loop|async context|any asynchronous event loop")
"""What asyncio, trio and anyio say in a thread."""


class Wrappers:
    def __init__(self, threads: Threads) -> None:
        self._threads = threads
        self._on_the_loop: weakref.WeakSet[Any] = weakref.WeakSet()

    async def invoke(self, handler: Any, job: Job) -> Any:
        """The handler's value. The async function sees the context variables that its wrapper has set."""
        if handler not in self._on_the_loop:
            context = contextvars.copy_context()
            try:
                value = await self._threads.run(context.run, handler.invoke, job)
            except RuntimeError as error:
                if not _wrapper_wants_the_loop(error):
                    raise
                self._on_the_loop.add(handler)
            else:
                return await in_context(context, _awaited(value))
        return await _awaited(handler.invoke(job))


async def _awaited(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


def _wrapper_wants_the_loop(error: RuntimeError) -> bool:
    """An error from a coroutine does not count: the function has begun, and must not run twice."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    outside = [frame for frame in frames if frame.f_globals.get("__package__") != __package__]
    began = any(frame.f_code.co_flags & inspect.CO_COROUTINE for frame in outside)
    return not began and _NO_LOOP.search(str(error)) is not None
