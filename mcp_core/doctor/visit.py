"""One session with the server under examination, led by a script.

A script is a generator. It yields a `Wait`, and goes on once that is over. Every wait has an end.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable
from typing import TypeAlias, TypeVar

from ..actions import (
    Action,
    Authorize,
    CatalogChanged,
    Closed,
    Disconnected,
    Open,
    Reported,
    StreamLost,
    Violation,
    Wake,
)
from ..bindings.pipe_client import ClientBinding
from ..client.call import Call
from ..errors import CallError, CallTimeout
from ..limits import Limits
from ..machine.agenda import Machine, Timer
from ..machine.requests import Outcome
from ..version import VERSION
from ..wire.codec import Object, member
from .report import Report
from .strict import StrictSession

_T = TypeVar("_T")
Wait: TypeAlias = tuple[float, Callable[[], object]]
Script: TypeAlias = Generator[Wait, None, _T]

_INFO = {"name": "mcp-sansio doctor", "version": VERSION}


class Visit(Machine):
    """One session of an examination.

    Its driver performs `Open`, `Wake` and `Authorize`, shows `Reported`, and stops at `Closed`.
    """

    def __init__(
        self, report: Report, binding: ClientBinding, revisions: Iterable[str], limits: Limits, seed: bytes
    ) -> None:
        super().__init__(binding.agenda)
        self.report = report
        self.binding = binding
        self.limits = limits
        self.changes: list[CatalogChanged] = []
        self.lost: CallError | None = None
        self.on_credentials: Callable[[], None] = lambda: None
        """Called whenever tokens or session ids may be about to be replaced."""
        self._script: Script[None] | None = None
        self._failure: Exception | None = None
        self._until = 0.0
        self._over: Callable[[], object] = lambda: True
        self._timer = Timer(self.agenda, self._advance)
        self.session = StrictSession(
            _INFO, self.poke, seed=seed, revisions=revisions, restart=False, limits=limits, link=binding
        )
        self.agenda.filters.append(self._filter)

    def start(self, script: Script[None], *, now: float) -> None:
        self.agenda.now, self._script = now, script
        self.poke()

    def close(self, *, now: float) -> None:
        self._script = None
        self._timer.stop()
        self.on_credentials()
        self.session.close(now=now)

    def check(self) -> None:
        """Raise what broke the script, if anything did. That would be a fault of the doctor's own."""
        if self._failure is not None:
            raise self._failure

    # For scripts.

    @property
    def now(self) -> float:
        return self.agenda.now

    @property
    def server_name(self) -> str | None:
        """With its version."""
        info = self.session.server.info if self.session.server else None
        name, version = member(info, "name"), member(info, "version")
        return f"{name} {version or ''}".strip() if name else None

    def poke(self) -> None:
        """Check whether the script's wait is over. A timer does it, so no script runs inside an input."""
        if self._script is not None:
            self._timer.start(0)

    def violate(self, rule: str, detail: str, evidence: str = "") -> None:
        self.record(Violation(rule, detail, evidence))

    def record(self, violation: Violation) -> None:
        server = self.session.server
        if violation.rule == "unanswered" and self.binding.exchanges:
            return  # Over HTTP, `check_streams` reports this with a better diagnosis.
        violation.evidence = violation.evidence or "no answer"
        self.report.add(violation, server.revision.name if server else None)

    def tell(self, message: str) -> None:
        self.agenda.emit(Reported("doctor", "info", message))

    def connect(self) -> Script[CallError | None]:
        self.binding.start(self.session, now=self.now)
        ready = self.session.wait_ready(now=self.now, timeout=self.limits.start_timeout + 1)
        [outcome] = yield from self.finish(ready)
        return outcome if isinstance(outcome, CallError) else None

    def finish(self, *calls: Call) -> Script[list[Outcome]]:
        yield self.limits.call_max_duration + 1, lambda: all(call.outcome is not None for call in calls)
        return [CallTimeout("no answer") if call.outcome is None else call.outcome for call in calls]

    def request(self, method: str, params: Object | None = None) -> Call:
        return self.session.request(method, params, now=self.now, max_duration=self.limits.call_timeout)

    def _advance(self) -> None:
        while self._script is not None and (self.now >= self._until or self._over()):
            try:
                seconds, self._over = next(self._script)
                self._until = self.now + seconds
            except StopIteration:
                self.close(now=self.now)
            except Exception as error:  # Left to the timer, it would stop the driver and hang its caller.
                self._failure = error
                self.close(now=self.now)
        if self._script is not None and not self._timer.running:
            self._timer.start_at(self._until)

    def _filter(self, action: Action) -> Action | None:
        match action:
            case Authorize():
                self.on_credentials()
                return action
            case Open() | Wake() | Reported() | Closed():
                return action
            case _ if self._script is None:
                return None
            case Violation("failed-refresh") if self.lost is not None:
                pass
            case Violation():
                self.record(action)
            case CatalogChanged() if len(self.changes) < self.limits.events:
                self.changes.append(action)
            case StreamLost(reason) if self.lost is None:
                self.violate(
                    "stream-lost" if self.binding.exchanges else "unanswered", "notices stopped", reason
                )
            case Disconnected(error) if self.session.server is not None and self.lost is None:
                self.lost = error
                self.violate(
                    "connection-lost", "the session ended in the middle of the examination", str(error)
                )
        self.poke()
        return None
