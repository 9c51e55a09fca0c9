"""The whole of a link as two operations, which a recording watches and a replay plays back."""

from typing import Any

from ..actions import Send
from ..machine.agenda import Agenda
from ..machine.link import Link

NEVER = float("-inf")
"""JSON has no infinity, so a trace holds None in its place."""


class Port(Link):
    """A link reduced to `look`, which reads one of its properties, and `tell`, which calls a method."""

    def __init__(self, agenda: Agenda) -> None:
        self.agenda = agenda
        self.state: dict[str, Any] = {"congested": False, "exchanges": False, "unread": 0, "held_until": None}
        """The link's properties, as the session last read them."""

    def look(self, name: str, *args: Any) -> Any:
        raise NotImplementedError

    def tell(self, action: str | None, method: str, *args: Any) -> None:
        """`action` is the name under which a trace shows the call, or None if it is not shown."""
        raise NotImplementedError

    @property
    def congested(self) -> bool:  # type: ignore[override]
        return bool(self.look("congested"))

    @property
    def exchanges(self) -> bool:  # type: ignore[override]
        return bool(self.look("exchanges"))

    @property
    def unread(self) -> int:
        return int(self.look("unread"))

    def held_until(self, route: Any) -> float:
        until = self.look("held_until", route)
        return NEVER if until is None else float(until)

    def send(self, send: Send) -> None:
        self.tell("Send", "send", send)

    respond = Link.respond
    """By way of `send`, whatever shortcut the inner link has, so that a trace shows the message."""

    def release(self, route: Any) -> None:
        self.tell(None if route is None else "Release", "release", route)

    def interrupt(self, route: Any, retry: float) -> None:
        self.tell("Interrupt", "interrupt", route, retry)

    def connect(self) -> None:
        self.tell("Connect", "connect")

    def ready(self) -> None:
        self.tell(None, "ready")

    def disconnect(self) -> None:
        self.tell("Disconnect", "disconnect")

    def close(self, session: object) -> None:
        self.tell("Closed", "close", session)
