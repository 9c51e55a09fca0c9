"""WebSocket frames to the lines of a pipe and back, so that a WebSocket has just the pipe's rules.

One message is one text frame, and the subprotocol is `mcp`. Compression is off: it would defeat the limits.
"""

from collections.abc import Callable
from io import BytesIO

from wsproto.connection import Connection, ConnectionState, ConnectionType
from wsproto.events import CloseConnection, Message, Ping, TextMessage

from ..limits import Limits
from ..machine.agenda import Agenda, Timer

SUBPROTOCOL = "mcp"
VERSION = "13"


def as_line(piece: str | bytes, last: bool = True) -> bytes:
    """Turn part of a message into part of a line.

    Newlines become carriage returns, which JSON reads alike.
    """
    data = piece.encode() if isinstance(piece, str) else bytes(piece)
    return data.replace(b"\n", b"\r") + (b"\n" if last else b"")


def as_messages(lines: bytes) -> list[str]:
    return lines.decode().split("\n")[:-1]


class WebSocketWire:
    """The framing of an open WebSocket (RFC 6455).

    It pings a quiet peer, and calls `on_dead` if none answers.
    """

    def __init__(
        self,
        *,
        client: bool,
        agenda: Agenda,
        limits: Limits,
        wake: Callable[[], None],
        on_dead: Callable[[], None],
    ) -> None:
        self.closed: str | None = None
        """Why the peer closed, once it has."""
        self._connection = Connection(ConnectionType.CLIENT if client else ConnectionType.SERVER)
        self._agenda = agenda
        self._limits = limits
        self._wake = wake
        self._on_dead = on_dead
        self._ping = self._pong = b""
        self._code = 1000
        self._heard_at = agenda.now
        self._timer = Timer(agenda, self._beat)
        self._timer.start(limits.heartbeat)

    def alive(self) -> None:
        """The peer has shown that it is there."""
        self._heard_at = self._agenda.now

    def decode(self, data: bytes) -> bytes:
        if self.closed is not None or self._connection.state is ConnectionState.CLOSED:
            return b""
        self.alive()
        self._connection.receive_data(data)
        pieces = []
        for event in self._connection.events():
            if isinstance(event, Message):
                pieces.append(as_line(event.data, event.message_finished))
            elif isinstance(event, Ping) and self._connection.state is ConnectionState.OPEN:
                # Only the latest ping needs a pong (RFC 6455, section 5.5.3).
                self._pong = self._connection.send(event.response())
                self._wake()
            elif isinstance(event, CloseConnection):
                self.closed = f"the WebSocket was closed with code {int(event.code)}"
                self._code = event.code  # The peer's own, or the one for the rule that it broke.
                self._wake()
                break
        return b"".join(pieces)

    def encode(self, lines: bytes) -> bytes:
        """The frames for these lines, after any control frames that are due."""
        frames = BytesIO()  # A long backlog is copied once, a message at a time.
        frames.write(self._pong + self._ping)
        self._ping = self._pong = b""
        if self._connection.state is ConnectionState.OPEN:
            for line in BytesIO(lines):
                frames.write(self._connection.send(TextMessage(line[:-1].decode())))
        return frames.getvalue()

    def close(self) -> bytes:
        """The closing frame, the first time."""
        self._timer.stop()
        if self._connection.state in (ConnectionState.OPEN, ConnectionState.REMOTE_CLOSING):
            return self._connection.send(CloseConnection(self._code))
        return b""

    def _beat(self) -> None:
        if self._agenda.now - self._heard_at >= self._limits.heartbeat + self._limits.peer_timeout:
            self._on_dead()
            return
        self._timer.start(self._limits.heartbeat)
        if self._connection.state is ConnectionState.OPEN:
            self._ping = self._connection.send(Ping())
            self._wake()
