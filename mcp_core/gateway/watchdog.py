"""Restarts a backend that has stopped answering on a connection that stays open, such as a pipe.

From outside, a server that does one thing at a time cannot be told from one that hangs. So it is left alone
for as long as any client waits for a call that it may be busy with.
"""

from collections.abc import Collection, Hashable

from ..client.call import Call
from ..client.session import ClientSession
from ..machine.agenda import Timer


class Watchdog:
    """Probes one connection after something went unanswered, and reconnects if the probe does too."""

    def __init__(self, session: ClientSession, calls: Collection[Hashable]) -> None:
        """`calls` is a live view of the calls that clients are waiting for."""
        self._session = session
        self._calls = calls
        self._timer = Timer(session.agenda, self._check)
        self._probe: Call | None = None
        self._ahead: set[Hashable] = set()
        """The calls that were sent before the probe."""

    def suspect(self) -> None:
        """Something has gone unanswered."""
        session = self._session
        if session.outbound.ready and not session.link.exchanges and not self._timer.running:
            self._timer.start(session.limits.backend_wait)

    def reset(self) -> None:
        self._timer.stop()
        self._probe = None
        self._ahead.clear()

    def _check(self) -> None:
        session, now, timeout = self._session, self._session.agenda.now, self._session.limits.call_timeout
        if not session.outbound.ready:
            return
        if self._probe is None:
            # Some servers ignore pings, so the probe asks for a list that this one has given before.
            method = next((kind.method for kind, live in session.catalog.lists.items() if live.items), None)
            if method is not None:
                self._probe = session.request(method, now=now, timeout=session.limits.max_task_ttl)
                self._probe.tag, self._ahead = self.reset, set(self._calls)
                self._timer.start(timeout)
        elif self._ahead.isdisjoint(self._calls) and not session.questions.open:
            session.cancel(self._probe, now=now)
            session.lifecycle.renew(f"it did not answer within the limit call_timeout, {timeout:g} s")
