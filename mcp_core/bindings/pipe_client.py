"""A client on one ordered byte stream, such as a subprocess's stdio. Each restart is a new channel."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ..actions import Open, Send, Stderr, Violation
from ..client.session import ClientSession
from ..errors import CallError
from ..machine.agenda import Agenda, Timer
from ..machine.link import Link
from ..text import printable
from ..wire.envelope import Malformed
from ..wire.frames import Frame, Oversize, find_glued, read, read_non_finite
from ..wire.lines import LineFramer, LineReader
from .channel import Channel

_STDERR_LINES = 10


class ClientBinding(Link):
    """A link that makes its own connections. Pass it to `ClientSession` as `link`, then `start` it."""

    session: ClientSession

    def __init__(self, agenda: Agenda | None = None) -> None:
        super().__init__(agenda or Agenda())
        self._tolerated: set[str] = set()

    @property
    def secrets(self) -> tuple[str, ...]:
        """The tokens and cookies that it has come by, to be removed from text that quotes the server."""
        return ()

    def start(self, session: ClientSession, *, now: float) -> None:
        """Begin to connect, for the session that has this as its `link`."""
        self.session = session
        self.agenda.now = now
        self.connect()

    def read(self, frame: Frame) -> Any:
        """The message in a frame from the server, or a `Malformed`."""
        message = read(frame, self.session.limits)
        if type(message) is Malformed and (mended := read_non_finite(frame, self.session.limits)):
            self.tolerate("malformed-message", "NaN and Infinity are not JSON, and were read as null")
            return mended
        return message

    def tolerate(self, rule: str, detail: str, evidence: str = "") -> None:
        """Report a habit of the server's that we get over. Once is enough."""
        if detail not in self._tolerated:
            self._tolerated.add(detail)
            self.agenda.emit(Violation(rule, detail, evidence))


class PipeClient(ClientBinding):
    """A client's binding for a byte stream. `address` comes back as `channel.address` in each `Open`."""

    def __init__(self, address: Any = None, agenda: Agenda | None = None) -> None:
        super().__init__(agenda)
        self.address = address
        self.channel: PipeChannel | None = None

    def connect(self) -> None:
        self.channel = self._new_channel()
        self.agenda.emit(Open(self.channel))

    def send(self, send: Send) -> None:
        if self.channel is not None:
            self.channel.put(send)

    def release(self, route: Any) -> None:
        pass

    def disconnect(self) -> None:
        channel, self.channel, self.congested = self.channel, None, False
        if channel is not None:
            channel.abort()

    def close(self, session: object) -> None:
        channel, self.channel = self.channel, None
        if channel is not None:
            channel.hang_up()
        super().close(session)

    def _new_channel(self) -> PipeChannel:
        return PipeChannel(self)


class PipeChannel(Channel):
    """One connection of a `PipeClient`.

    It always reads, and ignores what arrives after it has been replaced.
    """

    def __init__(self, binding: PipeClient) -> None:
        self._limits = binding.session.limits
        super().__init__(binding.agenda, self._limits.outbox_bytes, binding.address)
        self._binding = binding
        self._session = binding.session
        self._reader = LineReader(
            self._limits, lambda line, limits: find_glued(binding.read(line), line, limits)
        )
        self._stderr = LineFramer(self._limits.stderr_bytes)
        self._tail: list[str] = []
        self._linger = Timer(self.agenda, self.abort)
        self._fault: str | CallError | None = None

    def connection_made(self, *, now: float) -> None:
        if self._binding.channel is self:
            self._session.connection_made(now=now)

    def receive_data(self, data: bytes, *, now: float) -> None:
        self._deliver(self._reader.feed(data), now)

    def receive_eof(self, *, now: float) -> None:
        self._deliver(self._reader.finish(), now)
        self.abort()

    def receive_stderr(self, data: bytes, *, now: float) -> None:
        """Take a subprocess's stderr, which is only a log (2026-07-28, basic/transports/stdio).

        The last lines go into the error if the process dies.
        """
        self.agenda.now = now
        self._take_stderr(self._stderr.feed(data))

    def connection_lost(self, reason: str, *, now: float) -> None:
        self.agenda.now = now
        self._linger.stop()
        self._take_stderr([self._stderr.finish()])
        self.abort()
        if self._binding.channel is self:
            self._binding.disconnect()
            lines = "".join(f"\n  {printable(line[:300])}" for line in self._tail)
            cause = self._fault or reason
            self._session.connection_lost(f"{cause}; it last wrote:{lines}" if lines else cause, now=now)

    def put(self, send: Send) -> None:
        if self.aborted:
            return
        limits = self._limits
        # Calls are held back during congestion, so only answers and notifications can exceed this bound.
        if self._binding.congested and self.outbox.waiting > max(
            limits.connection_bytes, limits.outbox_bytes + limits.message_bytes
        ):
            self.give_up("the server has stopped reading, past the limit connection_bytes")
            return
        self.outbox.put(send.data + b"\n", send)
        self._binding.congested = self.outbox.congested
        self.wake()

    def give_up(self, reason: str) -> None:
        self._fault = self._fault or reason
        self.abort()

    def hang_up(self) -> None:
        self.finish()
        if self.outbox.size:
            self._linger.start(self._limits.exit_timeout)

    def _deliver(self, messages: Iterable[tuple[Any, int]], now: float) -> None:
        self.agenda.now = now
        for message, _ in messages:
            if self._binding.channel is self:
                self._session.receive(message, now=now)

    def _take_stderr(self, lines: list[Frame]) -> None:
        for line in lines:
            data = line.head if isinstance(line, Oversize) else line
            if text := data.decode("utf-8", "replace").rstrip():
                self._tail = [*self._tail[1 - _STDERR_LINES :], text]
                self.agenda.emit(Stderr(text))

    def _relieved(self) -> None:
        if self._binding.channel is self:
            self._binding.congested = False
            self._session.resume(now=self.agenda.now)
