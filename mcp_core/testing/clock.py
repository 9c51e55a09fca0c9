"""Virtual time."""

from typing import Protocol

from ..errors import Misuse

_SPINS = 10_000


class Timed(Protocol):
    """Anything with deadlines that a `Clock` can run."""

    def deadline(self) -> float | None: ...

    def handle_timeout(self, *, now: float) -> None: ...


class Clock:
    """Pass its `now` to the core wherever a driver would pass `time.monotonic()`."""

    def __init__(self, now: float = 0.0) -> None:
        self.now = now

    def advance(self, seconds: float, *machines: Timed) -> None:
        """Move on, and stop at every deadline of the machines on the way to call its `handle_timeout`."""
        if not seconds >= 0:
            raise Misuse(f"time only moves forward, and cannot move by {seconds!r} s")
        end, spins = self.now + seconds, 0
        while (when := earliest(*(machine.deadline() for machine in machines))) is not None and when <= end:
            spins = spins + 1 if when <= self.now else 0
            if spins > _SPINS:
                raise AssertionError(f"a deadline keeps falling due at {self.now}, so a driver would spin")
            self.now = max(self.now, when)
            for machine in machines:
                machine.handle_timeout(now=self.now)
        self.now = end


def earliest(*deadlines: float | None) -> float | None:
    return min((when for when in deadlines if when is not None), default=None)
