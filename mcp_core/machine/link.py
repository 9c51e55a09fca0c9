"""Where a session's messages go: out as actions, or straight into a binding."""

from typing import Any

from ..actions import Closed, Connect, Disconnect, Release, Send
from .agenda import Agenda


class Link:
    """Hands everything to the driver as actions. A binding overrides what it does itself.

    A link never calls back into its session from these methods.
    """

    __slots__ = ("agenda", "congested")

    exchanges = False
    """Each request travels on an exchange of its own, as in HTTP, and not on one ordered connection."""

    def __init__(self, agenda: Agenda) -> None:
        self.agenda = agenda
        self.congested = False
        """The peer is not reading. Call the session's `resume` when it does again."""

    @property
    def unread(self) -> int:
        """The bytes that wait for the peer to read them, where the link holds those itself."""
        return 0

    def send(self, send: Send) -> None:
        self.agenda.emit(send)

    def respond(self, message: dict[str, Any], data: bytes, route: Any) -> None:
        """Send a server's response. A link that needs only the bytes can spare every call a `Send`."""
        self.send(Send(message, data, route, True))

    def release(self, route: Any) -> None:
        if route is not None:
            self.agenda.emit(Release(route))

    def interrupt(self, route: Any, retry: float) -> None:
        """End the route's exchange early, if the client can come back for the rest after `retry` seconds."""

    def held_until(self, route: Any) -> float:
        """The last time at which the request (or with None, any) was waiting for the user to log in.

        The server is not to blame for that wait, so timeouts count from this time.
        """
        return float("-inf")

    def connect(self) -> None:
        self.agenda.emit(Connect())

    def ready(self) -> None:
        """The client and the server have agreed on a revision."""

    def disconnect(self) -> None:
        self.agenda.emit(Disconnect())

    def close(self, session: object) -> None:
        self.agenda.emit(Closed(session))
