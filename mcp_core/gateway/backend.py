"""One backend: its connections, what it offers, and whether it is well."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Hashable

from ..actions import Reported
from ..client.call import Call
from ..errors import CallError, ConnectionLost, RemoteError
from ..machine.agenda import Timer
from ..machine.budget import overloaded
from ..protocol.lists import KINDS, Kind
from ..protocol.tasks import has_extension
from ..server.hub import Hub
from ..text import excerpt
from ..wire.codec import Object
from .connection import Connection, after
from .redaction import redact
from .spec import BackendSpec


class Backend:
    """`state` is `starting`, `up`, `restarting` or `down`. Until it is down, its things stay listed, so that
    a restart that changes nothing is no news to anybody.

    The shared connection gives the lists. For an isolated backend that is all that it does.
    """

    def __init__(self, spec: BackendSpec, hub: Hub, on_change: Callable[[], None], *, single: bool) -> None:
        self.spec = spec
        self.state = "starting"
        self.settled = False
        """It has given its first lists, or has failed to."""
        self.last_error: str | None = None
        self.items: dict[Kind, dict[str, Object]] = {}
        self.makes_tasks = False
        """Any of its tools may answer with a task, as the extension allows."""
        self.own: dict[Hashable, Connection] = {}
        self.open_calls = 0
        self.outcomes: Counter[str] = Counter()
        self.seconds = 0.0
        self.restarts = 0
        self._hub = hub
        self._single = single
        self._on_change = on_change
        self._grace = Timer(hub.agenda, self._go_down)
        self._checkup = Timer(hub.agenda, self._check)
        self._checking = False
        self._failed_checks = 0
        self._quoted_since, self._quoted = float("-inf"), 0
        self._said: set[str] = set()
        self.shared = Connection(self, hub, dedicated=single)

    @property
    def isolated(self) -> bool:
        return self.spec.isolated and not self._single

    @property
    def secrets(self) -> list[str]:
        """Those that it was configured with, and the tokens of a login."""
        logins = (getattr(each.session.link, "auth", None) for each in (self.shared, *self.own.values()))
        return [*self.spec.secrets, *(token for login in logins if login for token in login.secrets)]

    def connection_for(self, owner: Hashable) -> Connection:
        """Raises `ProtocolError` at the limit."""
        if not self.isolated:
            return self.shared
        if owner not in self.own:
            if len(self.own) >= self._hub.limits.own_connections:
                raise overloaded("own_connections", self._hub.limits.own_connections)
            self.own[owner] = Connection(self, self._hub, dedicated=True, owner=owner)
        return self.own[owner]

    def respecify(self, spec: BackendSpec) -> None:
        """Its connections and calls are left alone unless the way to reach it has changed."""
        old, self.spec = self.spec, spec
        if not spec.connects_like(old):
            self.close()
            self.state, self._checking = "starting", False
            self.shared = Connection(self, self._hub, dedicated=self._single)
            self._grace.start(self._hub.limits.backend_wait)

    def close(self) -> None:
        self._grace.stop()
        self._checkup.stop()
        for connection in (self.shared, *self.own.values()):
            connection.close()
        self.own.clear()

    def report(self, level: str, message: str) -> None:
        self._hub.agenda.emit(Reported(self.spec.name, level, excerpt(redact(message, self.secrets), 4000)))

    def quote(self, level: str, message: str) -> None:
        """Report what the backend can cause at will, at a rate that leaves the log fit for the others."""
        now, limit = self._hub.agenda.now, self._hub.limits.backend_reports
        if now >= self._quoted_since + 1:
            self._quoted_since, self._quoted = now, 0
        self._quoted += 1
        if self._quoted <= limit:
            self.report(level, message)
        elif self._quoted == limit + 1:
            self.report("warning", f"more is left out: the limit backend_reports is {limit} a second")

    def quote_once(self, level: str, message: str) -> None:
        """What is wrong with a list is wrong again at every poll, and is no news then."""
        if message not in self._said:
            if len(self._said) >= self._hub.limits.backend_reports:
                self._said.clear()
            self._said.add(message)
            self.quote(level, message)

    def explain(self, error: CallError | str) -> str:
        return f"The backend {excerpt(self.spec.name, 80)} failed: {self._cause(error)}"

    def _cause(self, error: CallError | str) -> str:
        """For clients. What the process last wrote may concern somebody else, so it is left out."""
        return redact(str(error).partition("; it last wrote:")[0], self.secrets)

    # News of the shared connection.

    def connected(self) -> None:
        shared = self.shared
        self._grace.stop()
        self._checkup.stop()
        if self.state != "up":
            self.report("info", f"up, on revision {shared.session.revision.name}")
        self.state, self._failed_checks = "up", 0
        self.makes_tasks = shared.session.revision.stateless and has_extension(shared.session.capabilities)
        shared.read(KINDS.values(), functools.partial(self._loaded, shared))

    def lists_changed(self) -> None:
        if self.state != "down":
            fetched = {kind: self.shared.items(kind) for kind in KINDS.values()}
            self.items |= {kind: items for kind, items in fetched.items() if items is not None}
            self._on_change()

    def lost(self, error: CallError) -> None:
        cause = self._cause(error)
        if cause != self.last_error or self.state == "up":
            self.report("warning", str(error))
        self.last_error = cause
        if self.state == "up":
            self.state = "restarting"
            self.restarts += 1
            self._grace.start(self._hub.limits.backend_wait)
        if not self.settled or self.shared.session.outbound.down is not None:
            self._go_down()
        self.doubt()

    def doubt(self) -> None:
        """A stateless HTTP server has no connection to lose, so whether it is there has to be asked."""
        if not self._checkup.running and not self._checking:
            delay = self._hub.entropy.backoff(self._failed_checks + 1, self._hub.limits)
            self._checkup.start(min(delay, self._hub.limits.backend_wait))

    def _check(self) -> None:
        session = self.shared.session
        if session.outbound.ready or session.link.exchanges:
            self._checking = True
            ping = session.ping(now=self._hub.agenda.now, timeout=self._hub.limits.backend_wait)
            after([ping], functools.partial(self._checked, self.shared, ping))

    def _checked(self, connection: Connection, ping: Call) -> None:
        if connection is not self.shared or connection.session.closed:
            return
        self._checking = False
        if isinstance(ping.outcome, CallError) and not isinstance(ping.outcome, RemoteError):
            self._failed_checks += 1
            connection.watchdog.suspect()
            self.lost(ping.outcome)
        elif self.state != "up":
            self.connected()

    def _loaded(self, connection: Connection) -> None:
        if connection is self.shared and not connection.session.closed:
            self.settled = True
            self.lists_changed()

    def _go_down(self) -> None:
        self._grace.stop()
        if self.state != "down":
            self.state, self.settled, self.items = "down", True, {}
            self.last_error = self.last_error or "it has not started yet"
            self.shared.session.outbound.fail_waiting(ConnectionLost(self.last_error))
            self._on_change()
