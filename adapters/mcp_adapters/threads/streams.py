"""Blocking byte streams, for one thread to read while another writes. Failures are `OSError`s."""

import contextlib
import os
import select
import socket
import sys
import threading
from typing import Protocol

from ..forks import close_in_forks

CHUNK = 65536


class Stream(Protocol):
    """A blocking byte stream that a `Pump` reads and writes."""

    def receive(self) -> bytes:
        """Some bytes, or none at the end."""

    def send(self, data: bytes) -> None: ...

    def interrupt(self) -> None:
        """From any thread, end the waits that can be ended. The stream is of no use afterwards."""


class SocketStream:
    """A blocking socket."""

    def __init__(self, connection: socket.socket) -> None:
        self._socket = close_in_forks(connection)
        connection.setblocking(True)

    def receive(self) -> bytes:
        return self._socket.recv(CHUNK)

    def send(self, data: bytes) -> None:
        self._socket.sendall(data)

    def interrupt(self) -> None:
        with contextlib.suppress(OSError):
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)  # Below any TLS, which is in use.


class PipeStream:
    """Pipes, files or a terminal. Whoever opened them closes them.

    A write that is blocked cannot be interrupted, and nor can a read on Windows.
    """

    def __init__(self, reading: int, writing: int) -> None:
        self._reading, self._writing = reading, writing
        self._interrupted = False
        self._lock = threading.Lock()
        self._alarm: tuple[int, int] | None = None if sys.platform == "win32" else os.pipe()

    def receive(self) -> bytes:
        while not self._interrupted:
            if self._alarm is None or self._reading in ready([self._reading, self._alarm[0]]):
                with contextlib.suppress(BlockingIOError):  # Another process may have made it non-blocking.
                    return os.read(self._reading, CHUNK)
        return b""

    def send(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest and not self._interrupted:
            try:
                rest = rest[os.write(self._writing, rest) :]
            except BlockingIOError:
                ready([self._writing], writing=True, timeout=1)

    def interrupt(self) -> None:
        with self._lock:
            if not self._interrupted:
                self._interrupted = True
                if self._alarm is not None:
                    os.write(self._alarm[1], b".")

    def close(self) -> None:
        self.interrupt()
        for descriptor in self._alarm or ():
            os.close(descriptor)


def ready(descriptors: list[int], *, writing: bool = False, timeout: float | None = None) -> list[int]:
    """Wait until any can be read, or written."""
    if sys.platform == "win32" or (sys.platform == "darwin" and max(descriptors) < 1024):
        # macOS cannot poll a terminal; `select` is limited by the descriptor's number only outside Windows.
        readable, writable, _ = select.select(
            [] if writing else descriptors, descriptors if writing else [], [], timeout
        )
        return readable or writable
    else:
        poll = select.poll()
        for descriptor in descriptors:
            poll.register(descriptor, select.POLLOUT if writing else select.POLLIN)
        return [descriptor for descriptor, _ in poll.poll(None if timeout is None else timeout * 1000)]
