"""What every way of checking a token has in common, and the way that asks the application."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeAlias

from ...actions import Verify
from ...errors import McpError, Misuse
from ...principal import Principal

if TYPE_CHECKING:
    from .flow_runner import Flow, FlowRunner

Check: TypeAlias = "Callable[[str, frozenset[str]], Flow[Principal]]"
"""Given a token and the server's own addresses. It raises `InvalidToken` or `Unavailable`."""


class InvalidToken(McpError):
    """The token is refused with a 401. The client reads the message."""


class UnknownToken(InvalidToken):
    """The token is not this verifier's to judge, so the next one is asked."""

    def __init__(self, message: str = "The token is not known") -> None:
        super().__init__(message)


class Unavailable(McpError):
    """The token cannot be judged now. The message is for the operator."""


class Verifier:
    """A way to check tokens. It has only settings that never change, so many running servers can share it."""

    issuer: str | None = None
    """The authorization server to send clients to."""
    needs_address = False
    """It compares a token's audience with the server's address."""

    def start(self, runner: FlowRunner) -> Check:
        """Make the check for one running server. Any cache, as of the issuer's keys, lives in it."""
        raise NotImplementedError


class OwnVerifier(Verifier):
    """The application's function, which the driver calls."""

    def __init__(self, function: Callable[[str], Any]) -> None:
        self._function = function

    def start(self, runner: FlowRunner) -> Check:
        return self._check

    def _check(self, token: str, addresses: frozenset[str]) -> Flow[Principal]:
        try:
            answer = yield Verify(self._function, token)
        except InvalidToken as error:
            raise InvalidToken(str(error).replace(token, "[token]") or "The token is refused") from None
        if answer is None:
            raise UnknownToken
        if not isinstance(answer, Principal):
            raise Unavailable(f"a verifier gives a Principal or None, not {type(answer).__name__}")
        return answer


def names(given: str | Iterable[str] | None, what: str) -> tuple[str, ...]:
    found = (given,) if isinstance(given, str) else tuple(given or ())
    if not all(isinstance(name, str) and name for name in found):
        raise Misuse(f"{what} must be a string that is not empty, or a list of them")
    return found
