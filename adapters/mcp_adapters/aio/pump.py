"""Moves bytes between one stream and one channel of the core."""

import contextlib
import time
import types
from collections.abc import Iterator

import anyio

from mcp_core import Channel

from ..app.driver import FINAL_READ
from .driver import Driver
from .loop import Event, Task
from .streams import Stream


@contextlib.contextmanager
def while_wanted(channel: Channel) -> Iterator[anyio.CancelScope]:
    """A scope for connecting a channel, which is cancelled if the channel finishes meanwhile."""

    def wake() -> None:
        if channel.finished:
            scope.cancel()

    with anyio.CancelScope() as scope:
        channel.tag = types.SimpleNamespace(wake=wake)
        try:
            wake()
            yield scope
        finally:
            channel.tag = None


class Pump:
    """Moves one channel's bytes. It writes at once, and starts a task only for a write that must wait.

    If it is `one_of_many`, the core's actions wait for the other reads of this turn of the loop. That way a
    gateway relays many clients' calls in one write.
    """

    def __init__(self, driver: Driver, channel: Channel, stream: Stream, one_of_many: bool = False) -> None:
        self._after_read = driver.flush_soon if one_of_many else driver.flush
        self.error: OSError | None = None
        self._driver = driver
        self._channel = channel
        self._stream = stream
        self._scope = anyio.CancelScope()
        self._writer: Task | None = None
        self._writer_done: Event | None = None
        self._unpaused: Event | None = None
        self._at_end = False

    async def run(self) -> None:
        """Return when the channel has finished or the stream has failed. Then call `connection_lost`."""
        channel, driver = self._channel, self._driver
        try:
            with self._scope:
                channel.tag = self
                channel.connection_made(now=time.monotonic())
                self.wake()
                driver.flush()
                while not self._at_end:
                    await self._stream.pour(driver.loop, self._take)
                    while not self._at_end and not channel.wants_data:
                        self._unpaused = driver.loop.event()
                        await self._unpaused.wait()
                channel.receive_eof(now=time.monotonic())
                driver.flush()
                await anyio.sleep_forever()
            if self.error is not None and channel.address is not None:
                await self._read_remainder()
        except OSError as error:
            self.error = self.error or error
        finally:
            channel.tag = None
            if self._writer is not None and self._writer_done is not None:
                self._writer.cancel()
                with anyio.CancelScope(shield=True):  # The stream must not be closed under its writer.
                    await self._writer_done.wait()

    def stop(self) -> None:
        self._scope.cancel()

    def wake(self) -> None:
        channel = self._channel
        if channel.aborted:
            self.stop()
        elif self._writer is None and self.error is None:
            try:
                while data := channel.data_to_send(now=time.monotonic()):
                    sent = self._stream.send_nowait(data)
                    if sent < len(data):
                        self._writer_done = done = self._driver.loop.event()
                        self._writer = self._driver.tasks.spawn(self._write, memoryview(data)[sent:], done)
                        return
            except OSError as error:
                self.error = error
            if channel.finished or self.error is not None:
                self.stop()
        if self._unpaused is not None and channel.wants_data:
            self._unpaused.set()
            self._unpaused = None

    def _take(self, data: bytes) -> bool:
        """Pass bytes to the channel, and return whether to go on reading."""
        if not data:
            self._at_end = True
            return False
        self._driver.catch_up()
        self._channel.receive_data(data, now=time.monotonic())
        self._after_read()
        return self._channel.wants_data

    async def _read_remainder(self) -> None:
        """A server that can no longer be written to may have answered before it went."""
        with anyio.move_on_after(FINAL_READ):
            while not self._channel.finished and (data := await self._stream.receive()):
                self._channel.receive_data(data, now=time.monotonic())
                self._driver.flush()

    def _more(self) -> bytes:
        """What to write next. Asking tells the core that the rest is written, which may let it go on."""
        data = self._channel.data_to_send(now=time.monotonic())
        self._driver.flush()
        self.wake()
        return data

    async def _write(self, rest: memoryview, done: Event) -> None:
        try:
            with rest:  # Released, so that its bytes are not kept while later ones are written.
                spilling = self._stream.spill(self._driver.loop, rest[:], self._more)
            await spilling
        except OSError as error:
            self.error = error
            self.stop()
        finally:
            done.set()
        if self.error is None and self._channel.tag is self:
            self._writer = None
            self.wake()
            self._driver.flush()
