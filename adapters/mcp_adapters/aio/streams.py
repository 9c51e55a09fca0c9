"""Byte streams, each with a write that need not wait. Failures are `OSError`s."""

import contextlib
import os
import socket
import stat
import sys
import threading
from collections.abc import Callable
from functools import partial
from typing import Generic, TypeVar

from ..forks import close_in_forks
from .loop import Loop, wait_readable, wait_writable

_T = TypeVar("_T")
_CHUNK = 65536


class Stream:
    """A byte stream that a `Pump` reads and writes."""

    stuck = False
    """A thread is still in a write. On Windows, closing the descriptor would wait for it."""

    async def receive(self) -> bytes:
        """Some bytes, or none at the end."""
        raise NotImplementedError

    async def pour(self, loop: Loop, take: Callable[[bytes], bool]) -> None:
        """Give `take` what `receive` would, as it arrives, until it returns False."""
        while take(await self.receive()):
            pass

    def send_nowait(self, data: bytes | memoryview) -> int:
        """How many of the bytes could be written at once."""
        raise NotImplementedError

    async def send(self, data: memoryview) -> int:
        """Wait until some can be written, and say how many were."""
        raise NotImplementedError

    async def spill(self, loop: Loop, data: memoryview, more: Callable[[], bytes]) -> None:
        """Write all of `data`, and then whatever `more` gives, until it gives nothing."""
        while data:
            data = data[await self.send(data) :] or memoryview(more())


class _WatchedStream(Stream):
    """The event loop says when its descriptors are ready. Whoever opened them closes them."""

    def __init__(
        self,
        reading: int,
        read: Callable[[int], bytes],
        writing: int,
        write: Callable[[bytes | memoryview], int],
    ) -> None:
        self._reading, self._read, self._writing, self._write = reading, read, writing, write

    async def receive(self) -> bytes:
        while True:
            await wait_readable(self._reading)
            with contextlib.suppress(BlockingIOError):
                return self._read(_CHUNK)

    async def pour(self, loop: Loop, take: Callable[[bytes], bool]) -> None:
        def read() -> bool:
            try:
                data = self._read(_CHUNK)
            except BlockingIOError:
                return True
            return take(data)

        await loop.while_ready(self._reading, read)

    def send_nowait(self, data: bytes | memoryview) -> int:
        try:
            return self._write(data)
        except BlockingIOError:
            return 0

    async def send(self, data: memoryview) -> int:
        await wait_writable(self._writing)
        return self.send_nowait(data)

    async def spill(self, loop: Loop, data: memoryview, more: Callable[[], bytes]) -> None:
        def write() -> bool:
            nonlocal data
            data = data[self.send_nowait(data) :] or memoryview(more())
            return bool(data)

        await loop.while_ready(self._writing, write, writing=True)


class DescriptorStream(_WatchedStream):
    """A pair of non-blocking file descriptors, such as pipes."""

    def __init__(self, reading: int, writing: int) -> None:
        super().__init__(reading, partial(os.read, reading), writing, partial(os.write, writing))
        if sys.platform != "win32":  # Never used there.
            os.set_blocking(reading, False)
            os.set_blocking(writing, False)


class SocketStream(_WatchedStream):
    """A non-blocking socket."""

    def __init__(self, connection: socket.socket) -> None:
        super().__init__(connection.fileno(), connection.recv, connection.fileno(), connection.send)
        close_in_forks(connection).setblocking(False)


class ThreadStream(Stream):
    """Files, terminals and Windows pipes, which no event loop can watch."""

    def __init__(self, reading: int, writing: int, loop: Loop) -> None:
        self._reading, self._writing, self._loop = reading, writing, loop
        self._read: _ThreadCall[bytes] | None = None

    async def receive(self) -> bytes:
        # A read outlives a wait that is cancelled, and the next wait must get its bytes.
        self._read = self._read or _ThreadCall(self._loop, lambda: os.read(self._reading, _CHUNK))
        data = await self._read.result()
        self._read = None
        return data

    def send_nowait(self, data: bytes | memoryview) -> int:
        return 0

    async def send(self, data: memoryview) -> int:
        def write() -> int:
            try:
                return os.write(self._writing, data)
            finally:
                self.stuck = False

        self.stuck = True
        return await in_daemon_thread(self._loop, write)


def open_descriptors(reading: int, writing: int, loop: Loop) -> Stream:
    modes = [os.fstat(descriptor).st_mode for descriptor in (reading, writing)]
    if sys.platform != "win32" and all(stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) for mode in modes):
        return DescriptorStream(reading, writing)
    return ThreadStream(reading, writing, loop)


async def in_daemon_thread(loop: Loop, function: Callable[[], _T]) -> _T:
    """For a wait that cannot be interrupted. If it is cancelled, the thread is left, and holds nothing up."""
    return await _ThreadCall(loop, function).result()


class _ThreadCall(Generic[_T]):
    """One blocking call in a daemon thread, whose result can be awaited."""

    _value: _T
    _error: Exception | None = None

    def __init__(self, loop: Loop, function: Callable[[], _T]) -> None:
        def run() -> None:
            try:
                self._value = function()
            except Exception as error:
                self._error = error
            loop.call_from_thread(self._done.set)

        self._done = loop.event()
        threading.Thread(target=run, name="mcp-sansio wait", daemon=True).start()

    async def result(self) -> _T:
        await self._done.wait()
        if self._error is not None:
            raise self._error
        return self._value
