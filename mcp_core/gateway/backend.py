"""One backend: its connections, its lists and its health."""

from __future__ import annotations

import enum
import functools
from collections import Counter
from collections.abc import Callable, Hashable

from ..actions import Reported
from ..client.call import Call
from ..errors import CallError, ConnectionLost, RemoteError
from ..machine.agenda import Timer
from ..machine.budget import overloaded
from ..machine.shares import Shares
from ..principal import Principal
from ..protocol.lists import Kind
from ..protocol.tasks import has_extension
from ..server.hub import Hub
from ..text import excerpt
from ..wire.codec import Object
from .connection import Connection, after
from .items import CARRIED
from .load import BackendLoad
from .pin_file import Offers
from .redaction import redact
from .spec import BackendSpec


class State(enum.StrEnum):
    """Where a backend stands, going by its shared connection."""

    STARTING = "starting"
    LOADING = "loading"
    """It has connected for the first time, and its lists are being fetched."""
    UP = "up"
    RESTARTING = "restarting"
    """It was lost. Its items stay listed for `backend_wait`, so that clients need not see a quick restart."""
    RECONFIGURED = "reconfigured"
    """It is starting with a new command or URL. Its items stay listed, as in a restart."""
    DOWN = "down"
    """Its items are withdrawn, and calls to it fail at once. It is still being retried."""
    ASLEEP = "asleep"
    """It is lazy, and was stopped for being idle. Its items stay listed."""
    WAKING = "waking"
    """It is starting again. Calls wait until its lists are fetched, since it may have changed meanwhile."""


STARTING, LOADING, UP, RESTARTING, RECONFIGURED, DOWN, ASLEEP, WAKING = State

STATES: dict[State, dict[str, State]] = {
    STARTING: {"connect": LOADING, "give up": DOWN},
    LOADING: {"first fetch ends": UP, "reconfigure": STARTING, "give up": DOWN},
    UP: {"lose the server": RESTARTING, "reconfigure": RECONFIGURED, "be idle": ASLEEP},
    RESTARTING: {"connect": UP, "reconfigure": RECONFIGURED, "give up": DOWN},
    RECONFIGURED: {"connect": UP, "give up": DOWN},
    DOWN: {"connect": UP, "reconfigure": RECONFIGURED},
    ASLEEP: {"be needed": WAKING, "reconfigure": WAKING},
    WAKING: {"first fetch ends": UP, "give up": DOWN},
}
"""For each state, the events that can happen in it and the state that each leads to."""

_REPORTED_AS = {LOADING: UP, RECONFIGURED: STARTING}


class Backend:
    """One server behind the gateway.

    Its lists and its state come from the `shared` connection. Calls use that connection too, unless the
    backend is isolated: then each client has one of its `own`.
    """

    def __init__(self, spec: BackendSpec, hub: Hub, on_change: Callable[[], None], *, single: bool) -> None:
        self.spec = spec
        self.state = STARTING
        self.last_error: str | None = None
        self.items: dict[Kind, dict[str, Object]] = {}
        self.approved: Offers | None = None
        """What its pins let it offer, or None where there are none."""
        self.makes_tasks = False
        """It declares the tasks extension, so any of its tools may answer with a task (SEP-2663)."""
        self.dormant = False
        """It is asleep or waking, and has not been closed. Every call asks, so this is no property."""
        self.vouched: set[Kind] = set()
        """The lists that were known to be true when it fell asleep."""
        self.waiting: dict[Hashable, Callable[[], None]] = {}
        """What to go on with once it has woken, or has failed to."""
        self.own: dict[Hashable, Connection] = {}
        self.open_calls = 0
        self.load = BackendLoad(hub.limits)
        self.outcomes: Counter[str] = Counter()
        self.seconds = 0.0
        self.restarts = 0
        self._hub = hub
        self._single = single
        self._on_change = on_change
        self._grace = Timer(hub.agenda, self._go_down)
        self._ping_timer = Timer(hub.agenda, self._send_ping)
        self._ping: Call | None = None
        self._failed_pings = 0
        self._woken_at = 0.0
        self._window_start, self._window_reports = float("-inf"), 0
        self._reported: set[str] = set()
        self.shared = Connection(self, hub, dedicated=single)

    @property
    def up(self) -> bool:
        return self.state is UP or self.state is LOADING

    @property
    def healthy(self) -> bool:
        return self.up or self.dormant

    @property
    def settled(self) -> bool:
        """Whether it has given its first lists, or has failed to."""
        return self.state is not STARTING and self.state is not LOADING

    @property
    def status(self) -> str:
        """The state as operators and clients are told it."""
        return _REPORTED_AS.get(self.state, self.state).value

    @property
    def capabilities(self) -> Object:
        return self.shared.session.capabilities

    @property
    def instructions(self) -> str | None:
        server = self.shared.session.server
        return None if self.state is DOWN or server is None else server.instructions

    @property
    def isolated(self) -> bool:
        return self.spec.isolated and not self._single

    @property
    def secrets(self) -> list[str]:
        """What to hide in its messages: the secrets of its configuration, its tokens and its cookies."""
        links = (each.session.link for each in (self.shared, *self.own.values()))
        return [*self.spec.secrets, *(secret for link in links for secret in getattr(link, "secrets", ()))]

    def connection_for(self, owner: Hashable, principal: Principal | None) -> Connection:
        """The connection for this client's calls. Raises `ProtocolError` at the limit `own_connections`."""
        if self.dormant:
            self.wake()
        if not self.isolated:
            return self.shared
        if owner not in self.own:
            shares = Shares(self._hub.limits.own_connections)
            shares.note(sum(each.principal == principal for each in self.own.values()), principal)
            if not shares.admits(len(self.own), 1, principal):
                raise overloaded("own_connections", shares.limit)
            self.own[owner] = Connection(self, self._hub, dedicated=True, owner=owner)
            self.own[owner].principal = principal
        return self.own[owner]

    def reconfigure(self, spec: BackendSpec) -> None:
        """Its connections and calls are left alone unless the way to reach it has changed."""
        old, self.spec = self.spec, spec
        if not spec.connects_like(old):
            self._disconnect()
            if self.state not in (STARTING, RECONFIGURED, WAKING):
                self._move("reconfigure")
            self.shared = Connection(self, self._hub, dedicated=self._single)
            if self.dormant:
                self._woken_at = self._hub.agenda.now
            else:
                self._grace.start(self._hub.limits.backend_wait)
        elif not spec.lazy:
            self.wake()

    def sleep(self) -> None:
        self.vouched = {kind for kind in CARRIED.values() if self.shared.vouches_for(kind)}
        self.report("info", "asleep until it is needed")
        self._move("be idle")
        self._disconnect()

    def wake(self) -> None:
        """Start it if it is asleep. Whatever is put in `waiting` goes on when its lists have been fetched."""
        if self.state is ASLEEP and self.dormant:
            self._move("be needed")
            self._woken_at = self._hub.agenda.now
            self.shared = Connection(self, self._hub, dedicated=self._single, follows=self.shared)

    def close(self) -> None:
        self._disconnect()
        self.dormant = False
        self._go_on()

    def _go_on(self) -> None:
        while self.waiting:
            self.waiting.pop(next(iter(self.waiting)))()

    def _disconnect(self) -> None:
        self._ping = None
        self._grace.stop()
        self._ping_timer.stop()
        for connection in (self.shared, *self.own.values()):
            connection.close()
        self.own.clear()

    def report(self, level: str, message: str) -> None:
        self._hub.agenda.emit(Reported(self.spec.name, level, excerpt(redact(message, self.secrets), 4000)))

    def report_limited(self, level: str, message: str) -> None:
        """Report something that the backend can cause at will, at a rate that cannot flood the log."""
        now, limit = self._hub.agenda.now, self._hub.limits.backend_reports
        if now >= self._window_start + 1:
            self._window_start, self._window_reports = now, 0
        self._window_reports += 1
        if self._window_reports <= limit:
            self.report(level, message)
        elif self._window_reports == limit + 1:
            self.report("warning", f"more is left out: the limit backend_reports is {limit} a second")

    def report_once(self, level: str, message: str) -> None:
        """Report a fault in a list only once, though every fetch of the list finds it again."""
        if message not in self._reported:
            if len(self._reported) >= self._hub.limits.backend_reports:
                self._reported.clear()
            self._reported.add(message)
            self.report_limited(level, message)

    def explain(self, error: CallError | str) -> str:
        return f"The backend {excerpt(self.spec.name, 80)} failed: {self._cause(error)}"

    def _cause(self, error: CallError | str) -> str:
        """An error's text for clients, without the last stderr, which may be about another client."""
        return redact(str(error).partition("; it last wrote:")[0], self.secrets)

    # Events of the shared connection.

    def connected(self) -> None:
        shared, was_down = self.shared, self.state is DOWN
        self._grace.stop()
        self._ping_timer.stop()
        if not self.up:
            self.report("info", f"up, on revision {shared.session.revision.name}")
            if self.state is not WAKING:
                self._move("connect")
        self._failed_pings, shared.used_at = 0, self._hub.agenda.now
        self.makes_tasks = shared.stateless and has_extension(shared.session.capabilities)
        shared.read(CARRIED.values(), functools.partial(self._loaded, shared))
        if was_down:  # Its session tells only of what differs from the lists that were withdrawn.
            self.lists_changed()

    def lists_changed(self) -> None:
        if self.state is not DOWN:
            fetched = {kind: self.shared.items(kind) for kind in CARRIED.values()}
            self.items |= {kind: items for kind, items in fetched.items() if items is not None}
            self._on_change()

    def lost(self, error: CallError) -> None:
        cause = self._cause(error)
        if cause != self.last_error or self.up:
            self.report("warning", str(error))
        self.last_error = cause
        if self.up:
            self.restarts += 1
        if self.state is UP:
            self._move("lose the server")
            self._grace.start(self._hub.limits.backend_wait)
        # A waking backend is tried again for a while, as its last process may still hold a lock or a port.
        late = self.state is WAKING and self._hub.agenda.now >= self._woken_at + self._hub.limits.backend_wait
        if late or not self.settled or self.shared.session.outbound.down is not None:
            self._go_down()
        self.check_health()

    def check_health(self) -> None:
        """Ping it after a backoff. A stateless HTTP server has no connection whose loss would tell us."""
        if not self._ping_timer.running and self._ping is None and not self.dormant:
            delay = self._hub.entropy.backoff(self._failed_pings + 1, self._hub.limits)
            self._ping_timer.start(min(delay, self._hub.limits.backend_wait))

    def _send_ping(self) -> None:
        session = self.shared.session
        if session.outbound.ready or session.link.exchanges:
            ping = self._ping = session.ping(now=self._hub.agenda.now, timeout=self._hub.limits.backend_wait)
            after([ping], functools.partial(self._ping_ended, self.shared, ping))

    def _ping_ended(self, connection: Connection, ping: Call) -> None:
        if connection is not self.shared or connection.session.closed:
            return
        self._ping = None
        if isinstance(ping.outcome, CallError) and not isinstance(ping.outcome, RemoteError):
            self._failed_pings += 1
            connection.watchdog.suspect()
            self.lost(ping.outcome)
        elif not self.up:
            self.connected()

    def _loaded(self, connection: Connection) -> None:
        if connection is self.shared and not connection.session.closed:
            if self.state is LOADING:
                self._move("first fetch ends")
            elif self.state is WAKING and connection.session.outbound.ready:
                self._move("first fetch ends")
                self.items = {}  # What it has not listed again may have changed, and so is not served.
            self.lists_changed()
            if not self.dormant:
                self._go_on()

    def _go_down(self) -> None:
        self._grace.stop()
        if self.state is not DOWN:
            self._move("give up")
            self.items = {}
            self.last_error = self.last_error or "it has not started yet"
            self.shared.session.outbound.fail_waiting(ConnectionLost(self.last_error))
            self._on_change()
            self._go_on()

    def _move(self, event: str) -> None:
        self.state = STATES[self.state][event]
        self.dormant = self.state in (ASLEEP, WAKING)
