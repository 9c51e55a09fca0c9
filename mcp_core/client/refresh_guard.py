"""Some servers announce a change whenever they are listed, and would be listed for ever."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from ..machine.agenda import Timer

if TYPE_CHECKING:
    from .session import ClientSession

_TOLERATED = 3
"""Echoes in a row that may be chance."""


class RefreshGuard:
    """Holds off the refreshes that nobody waits for, for longer and longer, while they bring only echoes.

    An echo is a notice in the wake of a refresh, after which no list turns out to differ. The lists share
    one count, since listing one may announce another. A notice at any other time is taken as news.
    """

    def __init__(self, session: ClientSession, on_release: Callable[[], None]) -> None:
        self._session = session
        self._agenda = session.agenda
        self._limits = session.limits
        self._hold = Timer(session.agenda, on_release)
        self._count = 0
        self._heard = False
        self._wake_ends = float("-inf")

    @property
    def holding(self) -> bool:
        return self._hold.running

    def notice(self, *, refreshing: bool) -> None:
        if refreshing or self._agenda.now <= self._wake_ends:
            self._heard = True
        else:
            self.news()

    def refreshed(self, *, differs: bool) -> None:
        self._wake_ends = self._agenda.now + self._limits.max_delay
        if differs:
            self.news()
        elif self._heard and not self.holding:
            self._heard = False
            self._count += 1
            if self._count > _TOLERATED:
                self._hold.start(self._session.entropy.backoff(self._count - _TOLERATED, self._limits))

    def news(self) -> None:
        """There is reason to believe in a real change."""
        self._count, self._heard = 0, False
        if self.holding:
            self._hold.start(0)

    def stop(self) -> None:
        self._hold.stop()
        self.news()
