"""The little that differs between trio and asyncio, and tasks that belong to an object and not to a scope."""

import asyncio
import contextvars
import functools
import logging
import sys
import threading
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Protocol

import anyio

if sys.platform == "win32":
    from .windows_sockets import wait_readable as wait_readable
    from .windows_sockets import wait_writable as wait_writable
else:
    wait_readable, wait_writable = anyio.wait_readable, anyio.wait_writable

log = logging.getLogger("mcp_adapters")


class Event(Protocol):
    """What trio's events and ours for asyncio have in common."""

    def set(self) -> None: ...
    def is_set(self) -> bool: ...
    def wait(self) -> Awaitable[Any]: ...


class _AsyncioEvent:
    """Every call waits on one of these, and `asyncio.Event` costs twice as much."""

    __slots__ = ("_loop", "_set", "_waiters")

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._set = False
        self._waiters: list[asyncio.Future[None]] = []

    def is_set(self) -> bool:
        return self._set

    def set(self) -> None:
        self._set = True
        for waiter in self._waiters:
            if not waiter.done():
                waiter.set_result(None)

    def wait(self) -> Awaitable[None]:
        waiter: asyncio.Future[None] = asyncio.Future(loop=self._loop)
        if self._set:
            waiter.set_result(None)
        else:
            while self._waiters and self._waiters[-1].done():  # Waits that were given up.
                self._waiters.pop()
            self._waiters.append(waiter)
        return waiter


def loop_key() -> object:
    """A key that identifies the current run of the current event loop."""
    if anyio.get_cancelled_exc_class() is asyncio.CancelledError:
        return asyncio.get_running_loop()
    import trio

    return trio.lowlevel.current_trio_token()


class Loop:
    """The running event loop. Its methods work from callbacks too, where anyio cannot tell the backend."""

    event: Callable[[], Event]
    time: Callable[[], float]
    call_soon: Callable[[Callable[[], None]], object]
    """Only for the loop's own thread."""

    def __init__(self) -> None:
        self.thread = threading.get_ident()
        self.context = contextvars.copy_context()
        self._asyncio = key if isinstance(key := loop_key(), asyncio.AbstractEventLoop) else None
        # Asking anyio for the backend at every call is slow. The token is opaque, so do without if need be.
        backend = getattr(anyio.lowlevel.current_token(), "backend_class", anyio.lowlevel)
        self.checkpoint_if_cancelled: Callable[[], Awaitable[None]] = backend.checkpoint_if_cancelled
        self._tasks: set[asyncio.Task[None]] = set()
        if self._asyncio is not None:
            self.event, self.time = functools.partial(_AsyncioEvent, self._asyncio), self._asyncio.time
            self.call_soon = self._asyncio.call_soon
            self._call_soon: Callable[[Callable[[], None]], object] = self._asyncio.call_soon_threadsafe
            self._wait_readable: Callable[[int], Awaitable[None]] = wait_readable
            self._wait_writable: Callable[[int], Awaitable[None]] = wait_writable
        else:
            import trio

            self.event, self.time = trio.Event, trio.current_time
            self.call_soon = self._call_soon = trio.lowlevel.current_trio_token().run_sync_soon
            self._wait_readable = trio.lowlevel.wait_readable
            self._wait_writable = trio.lowlevel.wait_writable

    def call_from_thread(self, callback: Callable[[], None]) -> bool:
        """Schedule a call from another thread. Returns False if the loop has ended."""
        try:
            self._call_soon(callback)
        except RuntimeError:
            return False
        return True

    def spawn(
        self, function: Callable[[], Coroutine[Any, Any, None]], context: contextvars.Context | None = None
    ) -> None:
        context = self.context.copy() if context is None else context
        if self._asyncio is not None:
            # Not through the loop's task factory: an eager one would run it inside its spawner.
            task = asyncio.Task(function(), loop=self._asyncio, context=context)
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        else:
            import trio

            trio.lowlevel.spawn_system_task(function, context=context)

    async def while_ready(self, descriptor: int, step: Callable[[], bool], *, writing: bool = False) -> None:
        """Call `step` whenever the descriptor is readable, or writable, until it returns False.

        asyncio can keep watching. A wait for each step would cost two system calls and a turn of the loop.
        """
        if (loop := self._asyncio) is None or sys.platform == "win32":
            wait = self._wait_writable if writing else self._wait_readable
            while True:
                await wait(descriptor)
                if not step():
                    return
        ended = loop.create_future()

        def on_ready() -> None:
            try:  # A step may have this task cancelled, which ends the future.
                if not ended.done() and not step() and not ended.done():
                    ended.set_result(None)
            except Exception as error:
                if ended.done():
                    raise
                ended.set_exception(error)

        (loop.add_writer if writing else loop.add_reader)(descriptor, on_ready)
        try:
            await ended
        finally:
            (loop.remove_writer if writing else loop.remove_reader)(descriptor)

    def cancellations(self) -> Callable[[], int]:
        """A function that says how often asyncio's own cancellation has touched this task."""
        task = asyncio.current_task(self._asyncio) if self._asyncio is not None else None
        return task.cancelling if task is not None else lambda: 0


class Task:
    """A task that can be cancelled by itself, even before it has started."""

    __slots__ = ("cancelled", "scope")

    def __init__(self) -> None:
        self.scope: anyio.CancelScope | None = None
        self.cancelled = False

    def cancel(self) -> None:
        self.cancelled = True
        if self.scope is not None:
            self.scope.cancel()


_current: contextvars.ContextVar[Task | None] = contextvars.ContextVar("task", default=None)


def current_task() -> Task:
    """The `Task` of the caller, which must have been started by `Tasks`."""
    task = _current.get()
    assert task is not None
    return task


class Tasks:
    """A connection's tasks. Unlike a task group, it can be closed from any task, and in any order."""

    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._running: dict[Task, None] = {}
        self._ended: Event | None = None

    def __len__(self) -> int:
        return len(self._running)

    def spawn(
        self, function: Callable[..., Awaitable[None]], *args: Any, context: contextvars.Context | None = None
    ) -> Task:
        task = Task()

        async def run() -> None:
            _current.set(task)
            try:
                with anyio.CancelScope() as task.scope:
                    if task.cancelled:
                        task.scope.cancel()
                    await function(*args)
            except (Exception, SystemExit):  # Either would bring down a loop that is not ours.
                log.exception("A background task failed")
            finally:
                del self._running[task]
                if len(self._running) <= 1 and self._ended is not None:
                    self._ended.set()

        self._running[task] = None
        self._loop.spawn(run, context)
        return task

    def cancel(self) -> None:
        for task in list(self._running):
            task.cancel()

    async def join(self, timeout: float) -> None:
        """Wait for them all, except the one that is waiting."""
        own = _current.get()
        with anyio.move_on_after(timeout, shield=True):
            while len(self._running) > (own in self._running):
                if self._ended is None or self._ended.is_set():
                    self._ended = self._loop.event()
                await self._ended.wait()
