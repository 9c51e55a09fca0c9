"""The events that a server keeps so that clients can resume a stream, bounded in bytes and in age."""

from __future__ import annotations

from collections import OrderedDict
from typing import TYPE_CHECKING

from ...limits import Limits
from ...machine.agenda import Agenda, Timer

if TYPE_CHECKING:
    from .streams import Stream

_OVERHEAD = 400
"""Roughly what Python spends on an event and its stream, beyond the data."""


class Replay:
    """Expires the events that streams keep for resumption, oldest first, across all sessions."""

    def __init__(self, agenda: Agenda, limits: Limits) -> None:
        self._agenda = agenda
        self._limits = limits
        self._order: OrderedDict[tuple[Stream, int], float] = OrderedDict()
        self._bytes = 0
        self._timer = Timer(agenda, self._trim)

    def keep(self, stream: Stream, number: int, data: bytes) -> None:
        stream.events[number] = data
        self._order[stream, number] = self._agenda.now + self._limits.replay_age
        self._bytes += len(data) + _OVERHEAD
        self._trim()

    def forget(self, stream: Stream, up_to: float = float("inf")) -> None:
        for number in [number for number in stream.events if number <= up_to]:
            self._remove(stream, number)
        stream.event_expired()
        if not self._order:
            self._timer.stop()

    def _trim(self) -> None:
        while self._order:
            (stream, number), expires_at = next(iter(self._order.items()))
            if self._bytes <= self._limits.replay_bytes and self._agenda.now < expires_at:
                if not self._timer.running:
                    self._timer.start_at(expires_at)
                return
            self._remove(stream, number)
            stream.event_expired()
        self._timer.stop()

    def _remove(self, stream: Stream, number: int) -> None:
        del self._order[stream, number]
        self._bytes -= len(stream.events.pop(number)) + _OVERHEAD
