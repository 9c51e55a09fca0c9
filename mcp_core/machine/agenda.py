"""What the parts of one machine share: the actions not yet drained, the timers, and the time."""

from __future__ import annotations

import heapq
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..actions import Action


class Agenda:
    """One queue of actions and one heap of timers. Sessions that share it are driven as one."""

    __slots__ = ("_actions", "_dead", "_heap", "_order", "emit", "filters", "now", "wrap_timer")

    def __init__(self) -> None:
        self.now = 0.0
        """The time of the latest input. Every entry point sets it, so the parts need not pass it on."""
        self._actions: list[Action] = []
        self.emit: Callable[[Action], None] = self._actions.append
        self.filters: list[Callable[[Action], Action | None]] = []
        """Each sees an action as it is drained, and returns what the next gets in its place, or None."""
        self.wrap_timer: Callable[[Callable[[], None]], Callable[[], None]] | None = None
        """Wraps the callback of each new timer, so that a recorder can see it fire."""
        self._heap: list[list[Any]] = []
        self._order = 0
        self._dead = 0

    def drain(self) -> list[Action]:
        actions = self._actions[:]
        self._actions.clear()
        if not self.filters:
            return actions
        kept = []
        while actions:
            for each in self.filters:
                actions = [left for action in actions if (left := each(action)) is not None]
            kept += actions
            actions = self._actions[:]
            self._actions.clear()
        return kept

    def deadline(self) -> float | None:
        heap = self._heap
        while heap and heap[0][2] is None:
            heapq.heappop(heap)
            self._dead -= 1
        return heap[0][0] if heap else None

    def handle_timeout(self, *, now: float) -> None:
        self.now = now
        while self.run_next():
            pass

    def run_next(self) -> bool:
        """Run the earliest timer if it is due, and say whether it was."""
        when = self.deadline()
        if when is None or when > self.now:
            return False
        timer: Timer = heapq.heappop(self._heap)[2]
        timer._entry = None
        timer._callback()
        return True

    def _add(self, when: float, timer: Timer) -> list[Any]:
        self._order += 1
        entry = [when, self._order, timer]
        heapq.heappush(self._heap, entry)
        return entry

    def _remove(self, entry: list[Any]) -> None:
        # Entries are only marked, and swept once they outnumber the live ones.
        entry[2] = None
        self._dead += 1
        if self._dead * 2 > len(self._heap):
            self._heap[:] = [entry for entry in self._heap if entry[2] is not None]
            heapq.heapify(self._heap)
            self._dead = 0


class Timer:
    """Calls a part of the core once, when its time has come. It can be started again."""

    __slots__ = ("_agenda", "_callback", "_entry")

    def __init__(self, agenda: Agenda, callback: Callable[[], None]) -> None:
        self._agenda = agenda
        self._callback = callback if agenda.wrap_timer is None else agenda.wrap_timer(callback)
        self._entry: list[Any] | None = None

    @property
    def running(self) -> bool:
        return self._entry is not None

    def due_by(self, when: float) -> bool:
        return self._entry is not None and self._entry[0] <= when

    def start(self, delay: float) -> None:
        self.start_at(self._agenda.now + delay)

    def start_at(self, when: float) -> None:
        self.stop()
        self._entry = self._agenda._add(when, self)

    def stop(self) -> None:
        if self._entry is not None:
            self._agenda._remove(self._entry)
            self._entry = None


class Machine:
    """The output side of every state machine in the core."""

    __slots__ = ("__weakref__", "agenda")

    def __init__(self, agenda: Agenda) -> None:
        self.agenda = agenda

    def drain(self) -> list[Action]:
        """Take the actions that have built up, oldest first. Draining late is safe."""
        return self.agenda.drain()

    def deadline(self) -> float | None:
        """When to call `handle_timeout` next. Any input may change it."""
        return self.agenda.deadline()

    def handle_timeout(self, *, now: float) -> None:
        """Run whatever is due. Calling it early is harmless."""
        self.agenda.handle_timeout(now=now)
