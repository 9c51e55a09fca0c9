"""Keeps a server going when nobody reads its standard error.

Whatever writes to `sys.stderr`, be it `print` or a handler of `logging` made long before, ends in one
`write` of the raw file. That method is replaced with one that hands the bytes to a thread, and waits for the
thread only while the reader keeps up. The descriptor stays as it is, for subprocesses and for crash reports.
"""

import atexit
import contextlib
import functools
import io
import os
import select
import stat
import sys
import threading
import time

_PATIENCE = 0.05
_BACKLOG = 4 * 1024 * 1024
_LAST_WAIT = 0.5
_LAST_WAITS = 10
_LATE_THREAD = 2


def _has_room() -> bool:
    with contextlib.suppress(OSError):  # It is closed.
        return bool(select.select([], [2], [], 0)[1])
    return False


class _Writer:
    """Writes to descriptor 2 in a thread. What does not fit in its backlog is dropped, counted and said."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._backlog = bytearray()
        """What has yet to be written, including what the thread is writing now."""
        self._lost = 0
        self._stalled = False
        threading.Thread(target=self._run, name="mcp-sansio stderr", daemon=True).start()

    def write(self, data: bytes | memoryview) -> int:
        if sys.is_finalizing():  # Threads have stopped.
            return len(data) if self._backlog else os.write(2, data)
        with self._changed:
            if self._lost or len(self._backlog) >= _BACKLOG:
                self._lost += bytes(data).count(b"\n")
            else:
                self._backlog += data
                self._changed.notify_all()
                # While the reader keeps up, a line is out before we go on, so that a crash loses none.
                self._stalled = self._stalled or not self._keeps_up()
        return len(data)

    def finish(self) -> None:
        """At exit, wait for a reader that is behind for as long as it gains, within reason."""
        for _ in range(_LAST_WAITS):
            left = len(self._backlog)
            if self._flush(_LAST_WAIT) or len(self._backlog) >= left:
                return

    def _flush(self, timeout: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: not self._backlog, timeout)

    def _keeps_up(self) -> bool:
        """While the descriptor has room, it is the thread that is late and not the reader."""
        deadline = time.monotonic() + _LATE_THREAD
        while not self._flush(_PATIENCE):
            if sys.platform == "win32" or time.monotonic() > deadline or not _has_room():
                return False
        return True

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._backlog)
                data = self._backlog[:65536]
            try:
                written = os.write(2, data)
            except BlockingIOError:  # Another process has made it non-blocking.
                time.sleep(_PATIENCE)
                continue
            except OSError:  # The reader has gone, so there is nobody to tell.
                written = len(data)
            with self._changed:
                del self._backlog[:written]
                if self._lost and len(self._backlog) < _BACKLOG // 2:
                    self._backlog += b"mcp-sansio: standard error was not read; lines lost: %d\n" % self._lost
                    self._lost = 0
                if not self._backlog:
                    self._stalled = False
                    self._changed.notify_all()


@functools.cache
def _writer() -> _Writer:
    writer = _Writer()
    atexit.register(writer.finish)
    return writer


_guarded: dict[io.FileIO, object] = {}
"""The raw files whose `write` is replaced, each with the buffer above it."""


def guard_stderr() -> None:
    """From now on Python's writes to standard error never block, nor those of an output that goes there."""
    for stream in (sys.__stderr__, sys.__stdout__):
        buffer = getattr(stream, "buffer", None)
        raw = getattr(buffer, "raw", buffer)  # There is no buffer under `python -u`.
        with contextlib.suppress(OSError, ValueError):  # It is closed.
            needs_reader = not stat.S_ISREG(os.fstat(2).st_mode)
            if needs_reader and isinstance(raw, io.FileIO) and os.path.sameopenfile(raw.fileno(), 2):
                vars(raw)["write"], _guarded[raw] = _writer().write, buffer


def _unguard() -> None:
    """A forked child has no writer's thread, and writes for itself."""
    while _guarded:
        raw, buffer = _guarded.popitem()
        del raw.write
        if isinstance(buffer, io.BufferedWriter) and not raw.closed:
            io.BufferedWriter.__init__(buffer, raw)  # Another thread may have held its lock at the fork.
    if _writer.cache_info().currsize:
        atexit.unregister(_writer().finish)
        _writer.cache_clear()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_unguard)
