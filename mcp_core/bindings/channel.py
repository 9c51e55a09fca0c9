"""A byte stream as a driver sees it. Every transport that owns its bytes has this one shape."""

from typing import Any

from ..actions import Violation, Wake
from ..machine.agenda import Agenda, Machine
from .outbox import Outbox


class Channel(Machine):
    """A byte stream that the driver moves.

    The driver's duties:

    - while `wants_data`, read, and pass the bytes to `receive_data`, or report `receive_eof`;
    - on `Wake`, write what `data_to_send` gives, asking again after each write until it gives nothing;
    - when it gives nothing and the channel has `finished`, close the stream; when it is `aborted`, at once;
    - whatever ends the stream, call `connection_lost`.
    """

    def __init__(self, agenda: Agenda, outbox_bytes: int, address: Any = None) -> None:
        super().__init__(agenda)
        self.address = address
        """Where to connect, for a channel that came in an `Open`."""
        self.tag: Any = None
        """The driver's own."""
        self.finished = False
        self.aborted = False
        self.outbox = Outbox(outbox_bytes)
        self.carrier: Channel | None = None
        """The channel that moves this one's bytes, in place of the driver."""
        self._awake = self._was_congested = False

    @property
    def wants_data(self) -> bool:
        return True

    def connection_made(self, *, now: float) -> None:
        self.agenda.now = now

    def receive_data(self, data: bytes, *, now: float) -> None:
        """Where the bytes were split makes no difference, and no bytes can make this raise."""
        raise NotImplementedError

    def receive_eof(self, *, now: float) -> None:
        """The peer will send no more, but may still be reading."""
        self.agenda.now = now
        self.abort()

    def connection_lost(self, reason: str, *, now: float) -> None:
        raise NotImplementedError

    def data_to_send(self, *, now: float) -> bytes:
        self.agenda.now = now
        if not self.outbox.size and not self._was_congested:
            self._awake = False
            return b""
        self._was_congested = self._was_congested or self.outbox.congested
        data = self.outbox.take()
        if not data and self._was_congested:
            self._was_congested = False
            self._relieved()
            data = self.outbox.take()
            self._was_congested = self._was_congested or self.outbox.congested
        self._awake = bool(data)
        return data

    def wake(self) -> None:
        if self.carrier is not None:
            self.carrier.wake()
        elif not self._awake:
            self._awake = True
            self.agenda.emit(Wake(self))

    def finish(self) -> None:
        self.finished = True
        self.wake()

    def abort(self) -> None:
        if not self.aborted:
            self.finished = self.aborted = True
            self.outbox.clear()
            if self.carrier is not None:
                self.carrier.abort()
            else:
                self.agenda.emit(Wake(self))

    def shed(self, limit: str, value: int) -> None:
        """Disconnect a peer whose unread output has passed the limit of that name."""
        detail = f"the peer was disconnected for not reading, at the limit {limit}, which is {value}"
        self.agenda.emit(Violation("unread-output", detail))
        self.abort()

    def _relieved(self) -> None:
        """Called when a congested outbox has been written in full."""
