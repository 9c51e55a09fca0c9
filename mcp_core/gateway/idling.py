"""Stops the lazy backends that nothing needs. The next call wakes them, as `Backend.wake` describes."""

from __future__ import annotations

from collections.abc import Mapping

from ..machine.agenda import Timer
from ..server.hub import Hub
from .backend import UP, Backend
from .clients import Clients
from .connection import Connection
from .subscriptions import SharedSubscriptions


class Idling:
    """One timer for all of them. A call only notes when it ended, and the timer catches up as it fires."""

    def __init__(
        self, hub: Hub, backends: Mapping[str, Backend], clients: Clients, subscriptions: SharedSubscriptions
    ) -> None:
        self._hub = hub
        self._backends = backends
        self._clients = clients
        self._subscriptions = subscriptions
        self._timer = Timer(hub.agenda, self._check)

    def review(self) -> None:
        """A backend has come up, or the configuration has changed."""
        if any(backend.spec.lazy and backend.state is UP for backend in self._backends.values()):
            self._timer.start(0)
        else:
            self._timer.stop()

    def _check(self) -> None:
        now, waits = self._hub.agenda.now, list[float]()
        for backend in [each for each in self._backends.values() if each.spec.lazy and each.state is UP]:
            for connection in (*backend.own.values(), backend.shared):
                if (due := self._due(connection)) > now:
                    waits.append(due)
                elif connection is not backend.shared:
                    self._clients.close(connection)
                elif not backend.own:
                    backend.sleep()
        if waits:
            self._timer.start_at(min(waits))

    def _due(self, connection: Connection) -> float:
        """When it may be closed, if nothing happens before. Tasks and streams of events are relays too."""
        now, idle = self._hub.agenda.now, self._hub.limits.backend_idle
        due = max(connection.used_at + idle, connection.awaits_client_until)
        busy = connection.attribution.relays or connection.open_questions or connection.session.outbound.calls
        return now + idle if due <= now and (busy or self._subscriptions.uses(connection)) else due
