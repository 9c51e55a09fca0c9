"""A client's connection over time: agree on a revision, lose the server, back off, and start again."""

from __future__ import annotations

import enum
from typing import TYPE_CHECKING

from ..actions import Connected, Disconnected
from ..errors import CallError, ConnectionLost, Misuse, retry_delay
from ..machine.agenda import Timer
from ..machine.requests import Outcome
from ..protocol.eras import Peer
from .detection import Detection, FailureKind, discovered

if TYPE_CHECKING:
    from .session import ClientSession


class State(enum.Enum):
    """Where the connection stands. Calls are sent only while it is `READY`."""

    CONNECTING = "connecting"
    NEGOTIATING = "negotiating"
    READY = "ready"
    BACKING_OFF = "backing off"
    STOPPED = "stopped"


STATES: dict[State, dict[str, State]] = {
    State.CONNECTING: {
        "connection made": State.NEGOTIATING,
        "setback": State.BACKING_OFF,
        "stop": State.STOPPED,
    },
    State.NEGOTIATING: {"revision agreed": State.READY, "setback": State.BACKING_OFF, "stop": State.STOPPED},
    State.READY: {"setback": State.BACKING_OFF, "stop": State.STOPPED},
    State.BACKING_OFF: {"retry": State.CONNECTING, "stop": State.STOPPED},
    State.STOPPED: {},
}
"""For each state, the events that can happen in it and the state that each leads to."""


class Lifecycle:
    """Moves the connection through its states, and tells the session's other parts of each change."""

    def __init__(self, session: ClientSession, *, restart: bool) -> None:
        self.state = State.CONNECTING
        self.detection: Detection | None = None
        self.unknown_method_failure: FailureKind | None = None
        """How a request for an unknown method fails on this server, if a probe has shown that."""
        self._session = session
        self._restart = restart
        self._timer = Timer(session.agenda, self._connect)
        self.skip_probe = False
        """The server was of the handshake era last time, or died when it was probed.

        A client should remember the era, and probe again if that fails (2026-07-28, basic/versioning).
        """
        self._ready_at: float | None = None
        self._failed_starts = 0
        self._setbacks = 0
        session.outbound.on_wait = self._cut_backoff_short

    def connection_made(self) -> None:
        if self.state is State.STOPPED:
            return
        if self.state is not State.CONNECTING:
            raise Misuse(f"the session is {self.state.value}, and has not asked for a connection")
        session = self._session
        self._move("connection made")
        session.requests.meta = {}
        self.detection = Detection(session.requests, session.declaration, session.limits, self._negotiated)
        self.detection.start(skip_probe=self.skip_probe)

    def connection_lost(self, error: CallError) -> None:
        if self.state is State.READY:
            self._interrupt(error)
            self._back_off(error, self._delay())
        elif self.detection is not None and self.detection.probes and self._may_fall_back():
            # The probe kills some old servers. That is not a failed start.
            self.skip_probe = True
            self._stop_detection()
            self._move("setback")
            self._connect()
        elif self.state in (State.CONNECTING, State.NEGOTIATING):
            self._fail_start(error)

    def renew(self, reason: str) -> None:
        """Negotiate again with a server that is still there, as after a 404 (2025-11-25, basic/transports).

        Over HTTP the calls in flight go on, each on its own exchange. Any other connection is closed.
        """
        if self.state is not State.READY:
            return
        error = ConnectionLost(reason)
        if not self._session.link.exchanges:
            self._session.link.disconnect()
            self.connection_lost(error)
            return
        self._interrupt(None)
        self._session.link.disconnect()
        delay = self._delay()
        self._back_off(error, delay if self._setbacks > 1 else 0, always=True)

    def rediscover(self) -> None:
        """Ask a stateless server for its capabilities again, since it may have been replaced unnoticed."""
        session, asked = self._session, self._session.server

        def answered(outcome: Outcome) -> None:
            unchanged = self.state is State.READY and session.server is asked
            if isinstance(outcome, dict) and "capabilities" in outcome and unchanged:
                before = session.capabilities
                session.server = discovered(outcome, session.revision)
                if session.capabilities != before:
                    session.subscriptions.disconnected()
                    session.subscriptions.connected()
                    session.catalog.invalidate()

        session.requests.send("server/discover", {}, answered, timeout=session.limits.probe_timeout)

    def stop(self) -> None:
        self._timer.stop()
        self._stop_detection()
        self.state = State.STOPPED

    def _may_fall_back(self) -> bool:
        revisions = self._session.declaration.revisions.values()
        if self.skip_probe or self._session.link.exchanges:  # A network failure says nothing of the era.
            return False
        return any(not revision.stateless for revision in revisions)

    def _negotiated(self, outcome: Peer | CallError) -> None:
        session = self._session
        detection, self.detection = self.detection, None
        if isinstance(outcome, CallError):
            self.skip_probe = False  # Skipping the probe may be why it failed.
            session.link.disconnect()
            self._fail_start(outcome)
            return
        if detection is not None and detection.probes:
            self.unknown_method_failure = detection.unknown_method_failure
        self._move("revision agreed")
        self._ready_at, self._failed_starts = session.agenda.now, 0
        self.skip_probe = not outcome.revision.stateless and not (detection and detection.may_be_modern)
        session.server = outcome
        session.declare()
        session.link.ready()
        if not outcome.revision.stateless:
            session.requests.notify("notifications/initialized")  # (2025-11-25, basic/lifecycle)
            session.send_log_level()
        session.agenda.emit(Connected(outcome.revision.name))
        session.outbound.ready, session.outbound.down = True, None
        session.subscriptions.connected()
        session.catalog.advance()
        session.outbound.resume()

    def _interrupt(self, error: CallError | None) -> None:
        """Stop all that depends on the connection. With no `error`, the calls in flight go on."""
        session = self._session
        session.outbound.ready = False
        session.server_requests.reset()
        if error is not None:
            for request in list(session.requests):
                session.requests.forget(request)  # There is nobody to send a cancellation to.
            session.outbound.fail_sent(error)
        session.subscriptions.disconnected(error)
        session.catalog.interrupt(error)
        if self._ready_at is not None and session.agenda.now - self._ready_at >= session.limits.stable_after:
            self._setbacks = 0

    def _fail_start(self, error: CallError) -> None:
        session = self._session
        self._stop_detection()
        self._failed_starts += 1
        given_up = self._failed_starts >= session.limits.failed_starts and not session.link.exchanges
        if given_up:
            session.outbound.down = ConnectionLost(
                f"{self._failed_starts} starts in a row failed; the last: {error}"
            )
        self._back_off(error, self._delay())
        # A server that has never worked is more likely misconfigured than restarting.
        if given_up or self._ready_at is None or session.link.exchanges:
            session.subscriptions.disconnected(error)
            session.catalog.interrupt(error)
            session.outbound.fail_waiting(session.outbound.down or error)

    def _delay(self) -> float:
        self._setbacks += 1
        return self._session.entropy.backoff(self._setbacks - 1, self._session.limits)

    def _back_off(self, error: CallError, delay: float, *, always: bool = False) -> None:
        session = self._session
        restart, delay = self._restart or always, retry_delay(error, delay)
        session.outbound.last_failure = error
        self._move("setback" if restart else "stop")
        session.agenda.emit(Disconnected(error, delay if restart else None))
        if restart:
            self._timer.start(delay)
        else:
            session.outbound.down = error
            session.outbound.fail_waiting(error)

    def _cut_backoff_short(self) -> None:
        """Trying an HTTP server costs one request, so a waiting call ends the backoff at once."""
        if self.state is State.BACKING_OFF and self._session.link.exchanges and self._failed_starts:
            self._timer.start(0)

    def _connect(self) -> None:
        self._move("retry")
        self._session.link.connect()

    def _stop_detection(self) -> None:
        if self.detection is not None:
            self.detection.stop()
            self.detection = None

    def _move(self, event: str) -> None:
        self.state = STATES[self.state][event]
