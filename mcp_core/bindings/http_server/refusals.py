"""Errors that end an exchange with an HTTP status of their own."""

from ...errors import INTERNAL_ERROR, INVALID_REQUEST, ProtocolError
from ..headers import Headers


class Refusal(ProtocolError):
    """Ends an exchange with this status and a JSON-RPC error."""

    def __init__(
        self, status: int, message: str, code: int = INVALID_REQUEST, headers: Headers | None = None
    ) -> None:
        super().__init__(code, message)
        self.status = status
        self.headers = headers or {}


def no_such_session() -> Refusal:
    """The 404 that tells a client to start a new session (2025-11-25, basic/transports)."""
    return Refusal(404, "The session is unknown or has expired. Start a new one")


def busy(name: str, limit: int) -> Refusal:
    message = f"The server is at the limit {name}, which is {limit}"
    return Refusal(503, message, INTERNAL_ERROR, {"retry-after": "10"})


def too_large(limit: int) -> Refusal:
    return Refusal(413, f"The body is larger than the limit message_bytes, which is {limit}")
