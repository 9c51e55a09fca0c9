"""A server on one ordered byte stream, such as stdio."""

from collections import deque
from typing import Any

from ..actions import Send
from ..machine.agenda import Timer
from ..machine.budget import overhead
from ..machine.link import Link
from ..machine.unread import NOTABLE
from ..machine.via import Via
from ..principal import Principal
from ..server.hub import Hub
from ..server.session import ServerSession
from ..wire.codec import Object
from ..wire.lines import LineReader
from .channel import Channel


class PipeServer(Channel):
    """Bytes in and out for one session. It stops reading only while its peer is not reading.

    For a WebSocket, `via` is its handshake.
    """

    def __init__(self, hub: Hub, principal: Principal | None = None, via: Via | None = None) -> None:
        super().__init__(hub.agenda, hub.limits.outbox_bytes)
        self._limits = hub.limits
        self._principal = principal
        self._via = via
        self._reader = LineReader(hub.limits)
        self._backlog: deque[tuple[Any, int]] = deque()
        self._ended = False
        self._unread = hub.budgets.unread
        self._small = self._recount_at = min(NOTABLE, hub.limits.outbox_bytes)
        self._parked = 0
        """The memory of the requests that wait for the peer to read."""
        self._linger = Timer(hub.agenda, self.abort)
        self._link = _PipeLink(self)
        self.session = ServerSession(hub, self._link)
        self._expiry = Timer(hub.agenda, lambda: self.session.finish(now=self.agenda.now))
        if principal is not None and principal.expires_at is not None:
            self._expiry.start(principal.expires_at - hub.wall_clock())

    @property
    def wants_data(self) -> bool:
        return not self._link.congested

    @property
    def unparsed(self) -> int:
        """The bytes of a message that has not arrived in full."""
        return self._reader.unparsed

    def receive_data(self, data: bytes, *, now: float) -> None:
        self.agenda.now = now
        if not self.finished and not self._ended:
            self._backlog.extend(self._reader.feed(data))
            self._work()

    def receive_eof(self, *, now: float) -> None:
        """Finish the accepted work, within the limit `drain_timeout`, and then finish."""
        self.agenda.now = now
        if not self.finished and not self._ended:
            # The end of input is the signal to shut down (2026-07-28, basic/transports/stdio).
            self._ended = True
            self._backlog.extend(self._reader.finish())
            self._work()

    def connection_lost(self, reason: str, *, now: float) -> None:
        self.session.close(now=now)
        self._linger.stop()
        self.abort()
        self._unread.count(self, 0, self._principal)

    def put(self, data: bytes, send: Send | None = None) -> None:
        if self.aborted:
            return
        outbox = self.outbox
        if outbox.unasked > self._limits.connection_bytes:
            self.shed("connection_bytes", self._limits.connection_bytes)
            return
        outbox.put(data + b"\n", send)
        if outbox.size >= self._recount_at:
            self._count_unread()
        if not self._awake:
            self.wake()

    def session_closed(self) -> None:
        self._expiry.stop()
        self._backlog.clear()
        self._reader.clear()
        self.finish()
        if self.outbox.size:
            self._linger.start(self._limits.drain_timeout)

    def _work(self) -> None:
        backlog, link, now = self._backlog, self._link, self.agenda.now
        while backlog and not link.congested and not self.aborted:
            message, size = backlog.popleft()
            self.session.receive(message, now=now, principal=self._principal, size=size, via=self._via)
        if self._ended and not backlog:
            self.session.finish(now=now)

    def _count_unread(self) -> None:
        """Count the output in steps, at the most that it has been since the peer last caught up."""
        size, limit = self.outbox.size, self._limits.outbox_bytes
        self._was_congested = True  # So `_relieved` is called once all is written.
        if size >= limit and not self._link.congested:
            self._link.congested = True
            if self._unread.used > self._unread.limit // 32:  # Many peers have stopped, so this adds up.
                self._parked = sum(length + overhead(message) for message, length in self._backlog)
        self._recount_at = size + size // 8 if size >= limit else min(size + size // 2, limit)
        self._unread.count(self, self._recount_at + self._parked, self._principal)

    def _relieved(self) -> None:
        self._recount_at, self._parked = self._small, 0
        self._unread.count(self, 0, self._principal)
        self._link.congested = False
        self.session.resume(now=self.agenda.now)
        self._work()


class _PipeLink(Link):
    """Writes a session's messages straight into its pipe's outbox."""

    __slots__ = ("_channel",)

    def __init__(self, channel: PipeServer) -> None:
        super().__init__(channel.agenda)
        self._channel = channel

    @property
    def unread(self) -> int:
        return self._channel.outbox.size

    def send(self, send: Send) -> None:
        self._channel.put(send.data, send)

    def respond(self, message: Object, data: bytes, route: Any) -> None:
        self._channel.put(data)

    def release(self, route: Any) -> None:
        pass

    def close(self, session: object) -> None:
        self._channel.session_closed()
        super().close(session)
