"""Moves bytes between one stream and one channel of the core, with a thread for each direction."""

import functools
import queue
import threading
from collections.abc import Callable

from mcp_core import Channel

from ..app.driver import FINAL_READ
from ..app.pool import ThreadGroup
from .driver import Driver
from .streams import Stream


class Pump:
    """Moves one channel's bytes: it writes in the thread that calls `run`, and reads in another."""

    def __init__(
        self, driver: Driver, channel: Channel, stream: Stream, writable: Callable[[], bool] = lambda: True
    ) -> None:
        self.error: OSError | None = None
        self.stopped = threading.Event()
        """Set even while `run` is stuck in a write that cannot be interrupted."""
        self._driver = driver
        self._channel = channel
        self._stream = stream
        self._writable = writable
        self._wakeups: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._unpaused = threading.Event()

    def run(self) -> None:
        """Return when the channel has finished or the stream has failed. Then call `connection_lost`."""
        channel, reader = self._channel, ThreadGroup(self._driver.pool)
        channel.tag = self
        try:
            self._driver.take(lambda now: channel.connection_made(now=now))
            reader.spawn(self._read)
            self._write()
        except OSError as error:
            self._fail(error)
            if channel.address is not None:
                reader.join(FINAL_READ)
        finally:
            channel.tag = None
            self.stop()
            reader.join(FINAL_READ)

    def stop(self) -> None:
        self.stopped.set()
        self._stream.interrupt()
        self._unpaused.set()
        self._wakeups.put(None)

    def wake(self) -> None:
        if self._channel.aborted:
            self.stop()
        else:
            self._wakeups.put(None)

    def _write(self) -> None:
        while not self.stopped.is_set():
            # The peer has closed this idle connection. A request that is left unsent can move to another.
            if not self._writable() and not self._channel.finished:
                self._wakeups.get()
                continue
            data, finished = self._driver.take(self._outgoing)
            if data:
                self._stream.send(data)
            elif finished:
                return
            else:
                self._wakeups.get()

    def _outgoing(self, now: float) -> tuple[bytes, bool]:
        channel = self._channel
        data = channel.data_to_send(now=now)
        if not self._unpaused.is_set() and channel.wants_data:
            self._unpaused.set()
        return data, channel.finished

    def _read(self) -> None:
        take = self._driver.take
        try:
            while (data := self._stream.receive()) and not self.stopped.is_set():
                if not take(functools.partial(self._incoming, data)) and not self.stopped.is_set():
                    self._unpaused.wait()
            if not self.stopped.is_set():
                take(lambda now: self._channel.receive_eof(now=now))
        except OSError as error:
            self._fail(error)
            self.stop()
        except BaseException:
            self.stop()
            raise

    def _incoming(self, data: bytes, now: float) -> bool:
        self._channel.receive_data(data, now=now)
        if self._channel.wants_data:
            return True
        self._unpaused.clear()
        return False

    def _fail(self, error: OSError) -> None:
        if self.error is None and not self.stopped.is_set():
            self.error = error
