"""Works out which client a backend's question or log is for, when the message does not name its call."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import TYPE_CHECKING

from ..server.call import ServerCall
from ..server.hub import Hub

if TYPE_CHECKING:
    from .relay import Relay


class Attribution:
    """Tracks which clients are using one connection.

    A backend may go on working after a call has ended, so its client still counts for `backend_wait`.
    """

    def __init__(self, hub: Hub, *, dedicated: bool) -> None:
        self.relays: dict[Relay, Hashable] = {}
        """The open calls, each with the client that it is for."""
        self._hub = hub
        self._dedicated = dedicated
        self._counts: dict[Hashable, int] = {}
        self._cancelled: dict[Hashable, float] = {}
        """The last two clients that cancelled a call, and when. Two are enough to show a doubt."""
        self._last: Hashable = None
        self._last_at = self._other_at = -math.inf
        """When the latest call ended, which was `_last`'s; and when any other client's last did."""

    def add(self, relay: Relay, call: ServerCall) -> None:
        # Many hosts may share one principal, so with no session each call counts as a client.
        client = self.relays[relay] = relay if call.session.shared and not self._dedicated else relay.owner
        self._counts[client] = self._counts.get(client, 0) + 1

    def remove(self, relay: Relay, *, given_up: bool) -> None:
        if relay not in self.relays:
            return
        client = self.relays.pop(relay)
        self._counts[client] -= 1
        if not self._counts[client]:
            del self._counts[client]
        if self._dedicated:
            return
        now = self._hub.agenda.now
        if (reader := _log_reader(relay)) != self._last:
            self._last, self._other_at = reader, self._last_at
        self._last_at = now
        if given_up:
            self._cancelled.pop(client, None)
            self._cancelled = dict([*self._cancelled.items(), (client, now)][-2:])

    def relay_to_ask(self) -> Relay | None:
        """A relay of the only client that a question can be for. None if there could be several."""
        possible = {client for client, when in self._cancelled.items() if self._is_recent(when)}
        if len(self._counts) != 1 or possible - self._counts.keys():
            return None
        return next((relay for relay in self.relays if relay.can_ask), next(iter(self.relays)))

    def relay_to_log(self) -> Relay | None:
        """Like `relay_to_ask`, but a log may also be about another client's call that has just finished."""
        if (relay := self.relay_to_ask()) is None:
            return None
        return (
            None
            if self._is_recent(self._other_at if _log_reader(relay) == self._last else self._last_at)
            else relay
        )

    def _is_recent(self, when: float) -> bool:
        return when > self._hub.agenda.now - self._hub.limits.backend_wait


def _log_reader(relay: Relay) -> Hashable:
    """Who may read a call's logs. All calls with no session and no principal count as the same client.

    Otherwise each such call would look like a new client, and only the first would be sent its logs.
    """
    return None if isinstance(relay.owner, ServerCall) else relay.owner
