"""What a call tells its client while it runs: progress, and any other notification.

Progress must rise, and its rate should be limited (2026-07-28, basic/patterns/progress). The last value is
always sent before the result.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING

from ..limits import Limits
from ..machine.agenda import Agenda, Timer
from ..wire.codec import Object
from ..wire.envelope import as_id

if TYPE_CHECKING:
    from .call import ServerCall


def notify_client(call: ServerCall, method: str, params: Object, key: Hashable, droppable: bool) -> None:
    if call.ended:
        return
    if call.pending:
        call.session.inbound.notify(call, method, params, key, droppable)
    elif call.task is not None:
        call.task.notify(method, params, key, droppable)


def report_progress(call: ServerCall, progress: float, total: float | None, message: str | None) -> None:
    report: Object = {"progress": progress}
    if total is not None:
        report["total"] = total
    if message is not None:
        report["message"] = str(message)[:4096]
    if call.throttle is None:
        call.throttle = ProgressThrottle(call.hub.agenda, call.hub.limits, functools.partial(_send, call))
    call.throttle.report(report)


def _send(call: ServerCall, report: Object) -> None:
    if call.task is not None:
        call.task.record.progress = report
    if (token := as_id(call.meta.get("progressToken"))) is not None:
        notify_client(call, "notifications/progress", {"progressToken": token, **report}, call, False)


class ProgressThrottle:
    """A token bucket. A report that finds it empty waits, and a newer one takes its place."""

    __slots__ = ("_agenda", "_allowance", "_counted_at", "_limits", "_pending", "_send", "_timer", "_value")

    def __init__(self, agenda: Agenda, limits: Limits, send: Callable[[Object], None]) -> None:
        self._agenda = agenda
        self._limits = limits
        self._send = send
        self._timer: Timer | None = None
        self._allowance = float(limits.progress_burst)
        self._counted_at = agenda.now
        self._value = float("-inf")
        self._pending: Object | None = None

    def report(self, report: Object) -> None:
        if report["progress"] <= self._value:
            return
        self._value = report["progress"]
        self._pending = report
        if self._timer is not None:
            return
        self._refill()
        if self._allowance >= 1:
            self.flush()
        else:
            self._timer = Timer(self._agenda, self.flush)
            self._timer.start((1 - self._allowance) / self._limits.progress_rate)

    def flush(self) -> None:
        report = self._pending
        self.stop()
        if report is not None:
            self._refill()
            self._allowance -= 1
            self._send(report)

    def stop(self) -> None:
        self._pending = None
        if self._timer is not None:
            self._timer.stop()
            self._timer = None

    def _refill(self) -> None:
        earned = (self._agenda.now - self._counted_at) * self._limits.progress_rate
        self._allowance = min(self._allowance + earned, self._limits.progress_burst)
        self._counted_at = self._agenda.now
