"""Delays the status of a response, so that a quick result can go as plain JSON and needs no stream."""

from collections import OrderedDict
from collections.abc import Callable, Hashable

from ...machine.agenda import Agenda, Timer


class DelayedStatuses:
    """The exchanges whose status is delayed. All wait equally long, so one timer serves them in order."""

    def __init__(self, agenda: Agenda, seconds: float) -> None:
        self._agenda = agenda
        self._seconds = seconds
        self._waiting: OrderedDict[Hashable, tuple[float, Callable[[], None]]] = OrderedDict()
        self._timer = Timer(agenda, self._release_due)

    def add(self, key: Hashable, then: Callable[[], None]) -> None:
        if not self._waiting:
            self._timer.start(self._seconds)
        self._waiting[key] = self._agenda.now + self._seconds, then

    def discard(self, key: Hashable) -> None:
        if self._waiting.pop(key, None) and not self._waiting:
            self._timer.stop()

    def _release_due(self) -> None:
        while self._waiting:
            key, (due, then) = next(iter(self._waiting.items()))
            if due > self._agenda.now:
                self._timer.start_at(due)
                return
            del self._waiting[key]
            then()
