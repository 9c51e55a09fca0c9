"""Which client a backend can be working for, where its messages do not say."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable
from typing import TYPE_CHECKING

from ..server.call import ServerCall
from ..server.hub import Hub

if TYPE_CHECKING:
    from .relay import Relay


class Attribution:
    """Those of one connection. A backend is taken to work on for `backend_wait` after a call's end."""

    def __init__(self, hub: Hub, *, dedicated: bool) -> None:
        self.relays: dict[Relay, Hashable] = {}
        """The open calls, each with the client that it is for."""
        self._hub = hub
        self._dedicated = dedicated
        self._counts: Counter[Hashable] = Counter()
        self._quitters: dict[Hashable, float] = {}
        """The last two clients that gave a call up, and when."""
        self._last: Hashable = None
        self._last_at = self._other_at = -math.inf
        """When a call last ended that was of `_last`, and one that was of anybody else."""

    def add(self, relay: Relay, front: ServerCall) -> None:
        # Many hosts may share one principal, so with no session each call counts as a client.
        caller = self.relays[relay] = relay if front.session.shared and not self._dedicated else relay.owner
        self._counts[caller] += 1

    def remove(self, relay: Relay, *, given_up: bool) -> None:
        if relay not in self.relays:
            return
        caller = self.relays.pop(relay)
        self._counts[caller] -= 1
        if not self._counts[caller]:
            del self._counts[caller]
        if self._dedicated:
            return
        now = self._hub.agenda.now
        if (reader := _reader(relay)) != self._last:
            self._last, self._other_at = reader, self._last_at
        self._last_at = now
        if given_up:
            self._quitters.pop(caller, None)
            self._quitters = dict([*self._quitters.items(), (caller, now)][-2:])

    def to_ask(self) -> Relay | None:
        """A call of the one client that a question can be for, if there is just one."""
        suspects = {caller for caller, when in self._quitters.items() if self._is_recent(when)}
        if len(self._counts) != 1 or suspects - self._counts.keys():
            return None
        return next((relay for relay in self.relays if relay.can_ask), next(iter(self.relays)))

    def to_tell(self) -> Relay | None:
        """The same for a log, which may also be about a call that has just been answered."""
        if (relay := self.to_ask()) is None:
            return None
        return (
            None
            if self._is_recent(self._other_at if _reader(relay) == self._last else self._last_at)
            else relay
        )

    def _is_recent(self, when: float) -> bool:
        return when > self._hub.agenda.now - self._hub.limits.backend_wait


def _reader(relay: Relay) -> Hashable:
    """Calls with neither a session nor a principal count as one's, or only the first would get its logs."""
    return None if isinstance(relay.owner, ServerCall) else relay.owner
