"""Long lists are answered one at a time, with a pause in which the driver serves everything else."""

from collections import OrderedDict
from collections.abc import Callable, Hashable

from ..machine.agenda import Agenda, Timer
from ..server.call import ServerCall

LONG = 1000
"""A page of so many items takes as long to send as several small calls."""
_PAUSE = 0.001


class LongLists:
    """The requests that wait for a long list. Their principals take turns."""

    def __init__(self, agenda: Agenda) -> None:
        self._waiting: OrderedDict[Hashable, OrderedDict[ServerCall, Callable[[], None]]] = OrderedDict()
        self._pause = Timer(agenda, self._next)

    def take_turn(self) -> bool:
        """Whether a list may be answered now. If so, the next one has to wait."""
        if self._pause.running:
            return False
        self._pause.start(_PAUSE)
        return True

    def wait(self, call: ServerCall, go_on: Callable[[], None]) -> None:
        """Call `go_on` in this held call's turn. It leaves the queue when it is parked again, or ends."""
        who = call.principal

        def leave() -> None:
            del self._waiting[who][call]
            if not self._waiting[who]:
                del self._waiting[who]

        call.park(leave)
        self._waiting.setdefault(who, OrderedDict())[call] = go_on

    def _next(self) -> None:
        if self._waiting:
            self._pause.start(_PAUSE)
            who, calls = next(iter(self._waiting.items()))
            self._waiting.move_to_end(who)
            next(iter(calls.values()))()
