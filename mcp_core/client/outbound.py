"""A client's open calls: when each may go ahead, how long it may take, and its one ending."""

import functools
import math
from collections import OrderedDict, deque
from collections.abc import Callable
from typing import Any, TypeAlias

from ..actions import Completed, Failed, Progressed, Violation
from ..errors import CallCancelled, CallError, CallTimeout, LimitExceeded, Misuse
from ..limits import Limits
from ..machine.agenda import Timer
from ..machine.requests import Outcome, Requests, own_number
from ..text import excerpt
from ..wire.codec import Object, is_number
from .call import ENDED, POLLING, SENT, STATES, WAITING, Call
from .questions import Candidate, Questions

Step: TypeAlias = Callable[[Call], None]


class Outbound:
    """The open calls of a session. It queues them while the server is away, times them and ends them."""

    def __init__(self, requests: Requests[Call], questions: Questions, limits: Limits) -> None:
        self.calls: dict[int | None, Call] = {}
        self.ready = False
        """A revision is agreed, so calls can be sent."""
        self.down: CallError | None = None
        """Why calls fail at once instead of waiting for the server."""
        self.last_failure: CallError | None = None
        """Why the server was last lost, or could not be reached."""
        self.on_wait: Callable[[], None] = lambda: None
        """Called whenever a call has to queue."""
        self.tool_calls = 0
        """How many tool calls have ended after reaching the server. Any of them may have changed a list."""
        self.hintless_calls = 0
        """How many of those ended where no server gives a hint: in a failure, a cancellation or a task."""
        self._agenda = requests.link.agenda
        self._requests = requests
        self._questions = questions
        self._limits = limits
        self._waiting: OrderedDict[Call, Step] = OrderedDict()
        self._given_up: deque[tuple[float, Candidate]] = deque(maxlen=limits.running_calls)
        self._last_id = 0
        self._sharing: set[int] = set()
        """The calls with no timer of their own. Most end early, so they share one until it first fires."""
        self._shared_timer = Timer(self._agenda, self._give_timers)
        self._shared_due = math.inf

    def open(self, method: str, params: Object, timeout: float | None, max_duration: float | None) -> Call:
        limits, now = self._limits, self._agenda.now
        timeout = limits.call_timeout if timeout is None else timeout
        max_duration = max(limits.call_max_duration, timeout) if max_duration is None else max_duration
        if not (timeout > 0 and max_duration > 0):
            raise Misuse("a call's timeout and max_duration must be above zero")
        self._last_id += 1
        call = self.calls[self._last_id] = Call(
            self._last_id, method, params, timeout, now, now + max_duration
        )
        self._sharing.add(call.id)
        if (due := now + min(timeout, max_duration)) < self._shared_due:
            self._shared_due = due
            self._shared_timer.start_at(due)
        return call

    def begin(self, call: Call, step: Step) -> Call:
        """Take a new call's first step, unless too many calls are open."""
        if len(self.calls) > self._limits.running_calls + self._limits.waiting_calls:
            reason = f"too many open calls: the limit waiting_calls is {self._limits.waiting_calls}"
            self.end(call, LimitExceeded(reason))
        else:
            self.proceed(call, step)
        return call

    def proceed(self, call: Call, step: Step) -> None:
        """Take the call's next step, as soon as the server is there and reading."""
        if call.state is ENDED:
            return
        if self.ready and not self._waiting and not self._requests.link.congested:
            step(call)
        elif self.down is not None:
            self.fail(call, self.down)
        else:
            self._waiting[call] = step
            self.on_wait()

    def resume(self) -> None:
        """Let the queued calls go ahead, oldest first."""
        if self.ready and not self._requests.link.congested:
            waiting, self._waiting = self._waiting, OrderedDict()
            while waiting and self.ready and not self._requests.link.congested:
                call, step = waiting.popitem(last=False)
                if call.state is not ENDED:
                    step(call)
            waiting.update(self._waiting)
            self._waiting = waiting

    def fail(self, call: Call, error: CallError) -> None:
        fallback = call.fallback() if call.fallback is not None else None
        self.end(call, error if fallback is None else fallback)

    def fail_waiting(self, error: CallError) -> None:
        for call in list(self._waiting):
            self.fail(call, error)

    def fail_sent(self, error: CallError) -> None:
        """Fail the calls that reached the server. They may have run, so they are never sent again."""
        for call in list(self.calls.values()):
            if call.state is not WAITING:
                self.fail(call, error)
        self._given_up.clear()

    def given_up(self) -> list[Candidate]:
        """The calls that were cancelled within `call_timeout`. A server may still be working on them."""
        since = self._agenda.now - self._limits.call_timeout
        return [candidate for when, candidate in self._given_up if when > since]

    def end(self, call: Call, outcome: Outcome) -> None:
        """End the call if it is open, and stop whatever remote work is still being done for it."""
        if call.state is ENDED:
            return
        if call.state is not WAITING and call.method == "tools/call":
            self.tool_calls += 1
            if call.state is not SENT or type(outcome) is not dict:
                self.hintless_calls += 1
        call.state = STATES[call.state]["end"]  # `move`, inlined because every call passes here.
        call.outcome = outcome
        del self.calls[call.id]
        if self._waiting:
            self._waiting.pop(call, None)
        if call.timer is not None:
            call.timer.stop()
            call.timer = None
        else:
            self._sharing.discard(call.id)
            if not self._sharing:
                self._shared_due = math.inf
                self._shared_timer.stop()
        if call.request is not None:
            if not self._requests.meta and call.method != "ping":
                self._given_up.append((self._agenda.now, Candidate(call.caller, call.capabilities)))
            if "task" in call.params:
                # Only `tasks/cancel` may stop a task (2025-11-25, basic/utilities/cancellation), and that
                # needs the id which the response brings.
                self._requests.detach(call.request, self._limits.ack_timeout)
            else:
                self._requests.cancel(call.request, str(outcome))
            call.request = None
        if call.poller is not None:
            call.poller.stop()
        for question in call.questions:
            self._questions.abandon(question)
        if call.on_end is not None:
            call.on_end()
        self._agenda.emit(Completed(call, outcome) if isinstance(outcome, dict) else Failed(call, outcome))

    def close(self) -> None:
        self.ready = False
        self.down = CallCancelled("the client was closed")
        for call in list(self.calls.values()):
            if call.poller is not None:
                call.poller.leave()  # A task outlives its client, and can be picked up again.
            self.end(call, self.down)
        self._given_up.clear()

    def take_progress(self, params: Object) -> None:
        call = self.calls.get(own_number(params.get("progressToken")))
        if call is not None and call.state in (SENT, POLLING):
            self.report(call, params)

    def report(self, call: Call, report: Any) -> None:
        """Pass on progress, if it has increased as it must (2026-07-28, basic/patterns/progress)."""
        value, total, message = report.get("progress"), report.get("total"), report.get("message")
        if not is_number(value):
            self._agenda.emit(Violation("malformed-message", "progress is not a number", excerpt(report)))
            return
        if value > call.reached:
            call.reached, call.active_at = value, max(call.active_at, self._agenda.now)
        if call.reported is None or value > call.reported[0]:
            call.reported = (
                value,
                total if is_number(total) else None,
                message if type(message) is str else None,
            )
            self._agenda.emit(Progressed(call, *call.reported))

    def _give_timers(self) -> None:
        ids, self._sharing, self._shared_due = sorted(self._sharing), set(), math.inf
        for call in filter(None, map(self.calls.get, ids)):
            call.timer = Timer(self._agenda, functools.partial(self._check_time, call))
            self._check_time(call)

    def _check_time(self, call: Call) -> None:
        """Progress restarts `timeout`, but not `max_duration` (2026-07-28, basic/patterns/cancellation)."""
        # Progress only moves `active_at`, so the timer may fire early. Then it is started again.
        now = self._agenda.now
        paused = bool(call.questions) or self._questions.unowned > 0
        held_until = self._requests.link.held_until(call.request)
        idle_at = call.timeout + (
            now if paused else max(call.active_at, self._questions.unowned_at, held_until)
        )
        name = excerpt(call.tool or call.method, 80)
        if now >= call.ends_at:
            self.fail(call, CallTimeout(f"{name} did not finish within {call.ends_at - call.started_at:g} s"))
        elif now >= idle_at:
            what = "answer or progress from the server" if self.ready else "connection to the server"
            cause = (
                "" if self.ready or self.last_failure is None else f"; the last failure: {self.last_failure}"
            )
            self.fail(call, CallTimeout(f"{name} timed out: no {what} for {call.timeout:g} s{cause}"))
        elif call.timer is not None:
            call.timer.start_at(min(idle_at, call.ends_at))
