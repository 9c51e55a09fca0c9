"""Limits how many handlers run at once. The other calls wait, and their principals take turns."""

import itertools
from collections import OrderedDict
from collections.abc import Hashable

from ..actions import Invoke
from ..machine.agenda import Agenda, Timer
from ..machine.link import Link
from ..machine.shares import Shares
from ..protocol.meta import RESERVE
from ..protocol.shapes import tool_error
from .call import QUEUED, RUNNING, Phase, ServerCall

_AT_ONCE = 32
"""How many postponed calls are invoked again in one turn. The first few may congest the link anew."""


class RunSlots:
    """A fixed number of slots and the queue for them. No call starts while the link's peer is not reading.

    Slots that are `shared` serve many principals, and have a reserve for those who hold few.
    """

    __slots__ = (
        "_agenda",
        "_counted",
        "_free",
        "_link",
        "_postponed",
        "_queue",
        "_shared",
        "_shares",
        "_timer",
        "running",
    )

    def __init__(self, link: Link, slots: int, *, shared: bool = False) -> None:
        self._link = link
        self._agenda = link.agenda
        self._shared = shared
        self._shares = Shares(slots)
        self._free = self._shares.uncounted if shared else slots
        """So many calls run without a look at the shares."""
        self.running = 0
        self._counted: dict[ServerCall, None] = {}
        self._queue: OrderedDict[Hashable, OrderedDict[ServerCall, None]] = OrderedDict()
        """The waiting calls of each principal. The principal whose turn is next comes first."""
        self._postponed: dict[ServerCall, None] = {}
        """Calls whose handlers the driver did not start. Each keeps its slot, and gets another `Invoke`."""
        self._timer: Timer | None = None

    def enter(self, call: ServerCall) -> None:
        call.slots = self
        if self.running < self._free and not (self._queue or self._postponed or self._link.congested):
            self._start(call)
        elif not (self._postponed or self._link.congested) and self._may_pass(call):
            self._count(call)
            self._start(call)
        else:
            call.phase = QUEUED
            self._queue.setdefault(self._turn(call), OrderedDict())[call] = None

    def postpone(self, call: ServerCall) -> bool:
        if self._link.congested:
            self._postponed[call] = None
        return call in self._postponed

    def adopt(self, call: ServerCall) -> None:
        """Take over a call that is running in other slots."""
        if call.slots is not None:
            call.slots.left(call, RUNNING)
        call.slots = self
        self.running += 1
        self._count(call)

    def left(self, call: ServerCall, was: Phase) -> None:
        """Free the slot, or the place in the queue, of a call that has just left the phase `was`."""
        if was is RUNNING:
            self.running -= 1
            if self._counted or self._queue or self._postponed:
                if call in self._counted:
                    del self._counted[call]
                    self._shares.note(-1, call.principal)
                self._postponed.pop(call, None)
                self.resume()
        elif was is QUEUED:
            self._dequeue(call)

    def resume(self) -> None:
        # More results would only pile up behind a peer that is not reading.
        if self._postponed:
            self._invoke_again()
        while self._queue and not (self._postponed or self._link.congested) and (call := self._next()):
            self._queue.move_to_end(self._turn(call))
            self._dequeue(call)
            self._count(call)
            self._start(call)

    def shut(self) -> None:
        """Start nothing more, so that aborting one call does not invoke the next."""
        self._free = self._shares.limit = self._shares.ceiling = 0
        self._postponed.clear()
        if self._timer is not None:
            self._timer.stop()

    def _may_pass(self, call: ServerCall) -> bool:
        """Whether a new call starts at once. Whoever waits has been passed over by the shares already."""
        return (who := self._turn(call)) not in self._queue and self._admits(who)

    def _turn(self, call: ServerCall) -> Hashable:
        """The queue that a call waits in. Asking for the reserve cannot get it past another principal's."""
        return RESERVE if call.wants_reserve and not (self._shared and call.principal) else call.principal

    def _next(self) -> ServerCall | None:
        for who, calls in self._queue.items() if self.running < self._shares.ceiling else ():
            if self._admits(who):
                return next(iter(calls))
        return None

    def _admits(self, who: Hashable) -> bool:
        if who is RESERVE:
            return self.running < self._shares.ceiling
        return self._shares.admits(self.running, 1, who) if self._shared else self.running < self._free

    def _count(self, call: ServerCall) -> None:
        if self._shared:
            self._counted[call] = None
            self._shares.note(1, call.principal)

    def _dequeue(self, call: ServerCall) -> None:
        calls = self._queue[who := self._turn(call)]
        del calls[call]
        if not calls:
            del self._queue[who]

    def _invoke_again(self) -> None:
        self._timer = self._timer or Timer(self._agenda, self.resume)
        if not self._timer.running and not self._link.congested:
            for call in list(itertools.islice(self._postponed, _AT_ONCE)):
                del self._postponed[call]
                self._agenda.emit(Invoke(call))
            if self._postponed:
                self._timer.start(0)

    def _start(self, call: ServerCall) -> None:
        call.phase = RUNNING
        self.running += 1
        self._agenda.emit(Invoke(call))
        if call.timeout is not None:
            _start_clock(self._agenda, call, call.timeout)


def _start_clock(agenda: Agenda, call: ServerCall, seconds: float) -> None:
    """Only a run counts against a tool's timeout, and not the wait for a slot or for a user's answer."""

    def expire() -> None:
        reason = f"The tool {call.params['name']} did not finish within its timeout of {seconds:g} s"
        outcome = tool_error(reason)
        if call.task is None:
            call.session.inbound.abort(call, reason, outcome)
        else:
            call.abort(reason, outcome)
            call.task.finish(outcome)

    timer = Timer(agenda, expire)
    timer.start(seconds)
    call.unpark = timer.stop
