"""Interceptors and rules in the core, which a replay lacks. A trace keeps what they decided.

An interceptor is recorded as a link is: whatever inputs it gives are nested in the open record, and what it
returns is a fact.
"""

from collections.abc import Callable
from typing import Any

from ..actions import Action
from ..server.call import ServerCall
from ..server.interceptors import Interceptor
from ..server.session import ServerSession
from .tap import Tap

_SAME = "same"


class StandIn(Interceptor):
    """Passes every hook of an interceptor to `consult`, with the hook's name and its arguments."""

    def __init__(self, consult: Callable[..., Any], inner: Interceptor) -> None:
        self._consult, self._inner = consult, inner

    def request(self, call: ServerCall) -> bool:
        return bool(self._consult("request", call))

    def response(self, call: ServerCall, outcome: Any) -> Any:
        passed = self._consult("response", call, outcome)
        return outcome if passed == _SAME else passed and passed[0]

    def unanswered(self, call: ServerCall) -> None:
        self._consult("unanswered", call)

    def ended(self, call: ServerCall, outcome: Any) -> None:
        self._consult("ended", call, outcome)

    def session_closed(self, session: ServerSession) -> None:
        self._consult("session_closed", session)

    def action(self, action: Action) -> Action | None:
        return self._inner.action(action)  # Draining is no input, so a replay shows every action.

    def __eq__(self, other: object) -> bool:
        return isinstance(other, StandIn) and other._inner is self._inner


def recorded_interceptor(tap: Tap, inner: Interceptor) -> Interceptor:
    def consult(hook: str, *args: Any) -> Any:
        def run() -> Any:
            returned: list[Any] = []
            tap.tell(None, lambda: returned.append(getattr(inner, hook)(*args)))
            if hook != "response" or returned[0] is None:
                return returned[0]
            return _SAME if returned[0] is args[1] else returned

        tap.names.meet(args[0])
        return tap.fact(hook, run)

    return StandIn(consult, inner)


def recorded_rule(tap: Tap, rule: Callable[..., bool]) -> Callable[..., bool]:
    return lambda *args: tap.fact("visible", lambda: bool(rule(*args)))
