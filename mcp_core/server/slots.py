"""Limits how many handlers run at once. The other calls wait, first come first served."""

import itertools
from collections import OrderedDict

from ..actions import Invoke
from ..machine.agenda import Agenda, Timer
from ..machine.link import Link
from ..protocol.shapes import tool_error
from .call import QUEUED, RUNNING, Phase, ServerCall

_AT_ONCE = 32
"""How many postponed calls are invoked again in one turn. The first few may congest the link anew."""


class RunSlots:
    """A fixed number of slots and the queue for them. No call starts while the link's peer is not reading."""

    __slots__ = ("_agenda", "_link", "_postponed", "_queue", "_slots", "_timer", "running")

    def __init__(self, link: Link, slots: int) -> None:
        self._link = link
        self._agenda = link.agenda
        self._slots = slots
        self.running = 0
        self._queue: OrderedDict[ServerCall, None] = OrderedDict()
        self._postponed: dict[ServerCall, None] = {}
        """Calls whose handlers the driver did not start. Each keeps its slot, and gets another `Invoke`."""
        self._timer: Timer | None = None

    def enter(self, call: ServerCall) -> None:
        call.slots = self
        if self.running < self._slots and not (self._queue or self._postponed or self._link.congested):
            self._start(call)
        else:
            call.phase = QUEUED
            self._queue[call] = None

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

    def left(self, call: ServerCall, was: Phase) -> None:
        """Free the slot, or the place in the queue, of a call that has just left the phase `was`."""
        if was is RUNNING:
            self.running -= 1
            if self._queue or self._postponed:
                self._postponed.pop(call, None)
                self.resume()
        elif was is QUEUED:
            del self._queue[call]

    def resume(self) -> None:
        # More results would only pile up behind a peer that is not reading.
        if self._postponed:
            self._invoke_again()
        while self._queue and self.running < self._slots and not (self._postponed or self._link.congested):
            self._start(self._queue.popitem(last=False)[0])

    def shut(self) -> None:
        """Start nothing more, so that aborting one call does not invoke the next."""
        self._slots = 0
        self._postponed.clear()
        if self._timer is not None:
            self._timer.stop()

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
