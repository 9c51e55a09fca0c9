"""Some servers announce a change whenever they are listed, and would be listed for ever."""

from collections.abc import Callable

from ..limits import Limits
from ..machine.agenda import Agenda, Timer

_TOLERATED = 3
"""How many spurious notices in a row may be chance."""


class RefreshGuard:
    """Delays the refreshes that nobody waits for, for longer and longer, while the notices are spurious.

    A notice is spurious if it comes during or just after a refresh, and no list then turns out to differ. The
    lists share one count, since listing one may announce another. A notice at any other time resets it.
    """

    def __init__(
        self, agenda: Agenda, limits: Limits, backoff: Callable[[int], float], on_release: Callable[[], None]
    ) -> None:
        self._agenda = agenda
        self._limits = limits
        self._backoff = backoff
        self._hold = Timer(agenda, on_release)
        self._count = 0
        self._suspect = False
        """A notice has come that the next refresh may show to be spurious."""
        self._suspect_until = float("-inf")

    @property
    def holding(self) -> bool:
        return self._hold.running

    def notice(self, *, refreshing: bool) -> None:
        if refreshing or self._agenda.now <= self._suspect_until:
            self._suspect = True
        else:
            self.reset()

    def refreshed(self, *, differs: bool) -> None:
        self._suspect_until = self._agenda.now + self._limits.max_delay
        if differs:
            self.reset()
        elif self._suspect and not self.holding:
            self._suspect = False
            self._count += 1
            if self._count > _TOLERATED:
                self._hold.start(self._backoff(self._count - _TOLERATED))

    def reset(self) -> None:
        """A list has probably changed for real, so stop delaying."""
        self._count, self._suspect = 0, False
        if self.holding:
            self._hold.start(0)

    def stop(self) -> None:
        self._hold.stop()
        self.reset()
