"""Threads for whatever blocks, on every runtime.

They are daemons: a function that cannot be interrupted, and that nobody waits for any more, must not keep
the process from exiting.
"""

import contextvars
import logging
import queue
import threading
from collections import deque
from collections.abc import Callable
from typing import Any, TypeAlias

log = logging.getLogger("mcp_adapters")

_IDLE = 32

_Work: TypeAlias = tuple[Callable[[], object], Callable[[], object]]
_Inbox: TypeAlias = "queue.SimpleQueue[_Work | None]"


class Pool:
    """Every function gets a thread at once, since the core limits how many handlers run."""

    def __init__(self) -> None:
        self.context = contextvars.copy_context()
        self._lock = threading.Lock()
        self._idle: list[tuple[threading.Thread, _Inbox]] = []
        self._leaving: list[threading.Thread] = []
        self._closed = False

    def start(self, function: Callable[[], object], then: Callable[[], object] = lambda: None) -> None:
        """Run it in a copy of `context`. `then` is called once the thread is free, and must not block."""
        with self._lock:
            inbox = self._idle.pop()[1] if self._idle else None
        if inbox is None:
            inbox = queue.SimpleQueue()
            threading.Thread(target=self._serve, args=(inbox,), name="mcp-sansio worker", daemon=True).start()
        inbox.put((function, then))

    def close(self) -> None:
        """End the idle threads. Each of the others ends when its function returns."""
        with self._lock:
            self._closed = True
            while self._idle:
                self._dismiss(*self._idle.pop())

    def join(self) -> None:
        """Wait for the threads that have been told to end."""
        for thread in self._leaving:
            thread.join()

    def _serve(self, inbox: _Inbox) -> None:
        while (work := inbox.get()) is not None:
            _logging_failure(self.context.copy().run, work[0])
            with self._lock:
                if self._closed or len(self._idle) >= _IDLE:
                    self._dismiss(threading.current_thread(), inbox)
                else:
                    self._idle.append((threading.current_thread(), inbox))
            work[1]()
            del work  # An idle thread keeps nothing of its last call alive.

    def _dismiss(self, thread: threading.Thread, inbox: _Inbox) -> None:
        self._leaving = [*filter(threading.Thread.is_alive, self._leaving), thread]
        inbox.put(None)


class ThreadGroup:
    """Functions that run side by side in a pool, and can be waited for together."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._members: dict[object, int | None] = {}
        self._changed = threading.Condition(threading.Lock())

    def __len__(self) -> int:
        return len(self._members)

    def spawn(self, function: Callable[..., object], *args: Any) -> None:
        def run() -> None:
            self._members[key] = threading.get_ident()
            function(*args)

        def leave() -> None:
            with self._changed:
                del self._members[key]
                self._changed.notify_all()

        key = object()
        self._members[key] = None
        try:
            self._pool.start(run, leave)
        except RuntimeError:  # The system has no more threads to give.
            leave()
            raise

    def join(self, timeout: float) -> None:
        """Wait for them all, except the one that is waiting."""
        own = threading.get_ident()
        with self._changed:
            self._changed.wait_for(lambda: set(self._members.values()) <= {own}, timeout)


class SerialThread(ThreadGroup):
    """Functions that run one at a time and in order. It holds a thread only while it has work."""

    def __init__(self, pool: Pool) -> None:
        super().__init__(pool)
        self._queue: deque[tuple[Any, ...]] = deque()
        self._lock = threading.Lock()

    def spawn(self, function: Callable[..., object], *args: Any) -> None:
        with self._lock:
            if not self._queue:
                super().spawn(self._work)
            self._queue.append((function, *args))

    def _work(self) -> None:
        with self._lock:
            work: tuple[Any, ...] | None = self._queue[0]
        while work is not None:
            _logging_failure(*work)
            with self._lock:
                self._queue.popleft()
                work = self._queue[0] if self._queue else None


def _logging_failure(function: Callable[..., object], *args: Any) -> None:
    try:
        function(*args)
    except BaseException:
        log.exception("A background task failed")
