"""A flow that a session has handed to its driver."""

from collections.abc import Callable
from typing import Any

from ...actions import Authorize
from ...errors import AuthError
from ...machine.agenda import Agenda, Timer
from .effects import Flow


class Errand:
    """Run `flow`, which may block and touches nothing of the session's; then call `finish`.

    Once it is `cancelled`, stop at the next effect that is outside a `Locked`.
    """

    def __init__(
        self,
        agenda: Agenda,
        flow: Flow[Any],
        on_end: Callable[[Any, float | None], None],
        *,
        attended: bool,
        timeout: float,
    ) -> None:
        self.flow = flow
        self.attended = attended
        """It waits for a person."""
        self.cancelled = False
        self._agenda = agenda
        self._on_end = on_end
        what = "the login" if attended else "getting a token"
        late = AuthError(f"{what} did not finish within the limit login_timeout, {timeout:g} s")
        self._timer = Timer(agenda, lambda: self._end(late, None))
        self._timer.start(timeout)
        agenda.emit(Authorize(self))

    def finish(self, outcome: Any, *, now: float, wall: float) -> None:
        """`outcome` is what the flow returned, or the `CallError` that it raised."""
        self._agenda.now = now
        self._end(outcome, wall)

    def cancel(self) -> None:
        self.cancelled = True
        self._timer.stop()

    def _end(self, outcome: Any, wall: float | None) -> None:
        if not self.cancelled:
            self.cancel()
            self._on_end(outcome, wall)
