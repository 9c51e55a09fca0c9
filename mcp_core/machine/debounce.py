"""Turns a burst of changes into one event, which comes even if the changes never stop."""

from collections.abc import Callable

from ..limits import Limits
from .agenda import Agenda, Timer


class Debouncer:
    """Fires once it has been left alone for the quiet period, or at the maximum delay."""

    __slots__ = ("_agenda", "_latest", "_limits", "_rest_until", "_timer")

    def __init__(self, agenda: Agenda, limits: Limits, callback: Callable[[], None]) -> None:
        self._agenda = agenda
        self._limits = limits
        self._timer = Timer(agenda, callback)
        self._latest = 0.0
        self._rest_until = float("-inf")

    @property
    def pending(self) -> bool:
        return self._timer.running

    def touch(self) -> None:
        now = self._agenda.now
        if not self._timer.running:
            self._latest = now + self._limits.max_delay
        self._timer.start_at(max(min(now + self._limits.quiet_period, self._latest), self._rest_until))

    def rest(self, seconds: float) -> None:
        """Let the next burst fire no sooner than this."""
        self._rest_until = self._agenda.now + seconds

    def stop(self) -> None:
        self._timer.stop()
