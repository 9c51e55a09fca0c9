"""Checks each token once for all the requests that carry it, and caches the accepted ones."""

from __future__ import annotations

import functools
import math
from collections import OrderedDict
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

from ...actions import Violation
from ...principal import Principal
from ...server.hub import EARLIEST_DATE
from .flow_runner import Flow, FlowRunner
from .static import digest
from .verifier import InvalidToken, Unavailable, UnknownToken

if TYPE_CHECKING:
    from ...server.hub import Hub
    from .protection import Protection

CheckResult: TypeAlias = Principal | InvalidToken | str
"""A string means that the token could not be checked, and tells the client why."""
_Key: TypeAlias = tuple[bytes, frozenset[str]]


class TokenCache:
    """Asks the verifiers in order. Accepted tokens are kept by their hash, for `cache_ttl` seconds."""

    def __init__(self, hub: Hub, protection: Protection) -> None:
        self._hub = hub
        self._protection = protection
        self._runner = FlowRunner(hub, protection.proxies)
        self._checks = [verifier.start(self._runner) for verifier in protection.verifiers]
        self._accepted: OrderedDict[_Key, tuple[Principal, float]] = OrderedDict()
        self._waiting: dict[_Key, list[Callable[[CheckResult], None]]] = {}
        self._waiters = 0
        self._reported_at = -math.inf
        hub.on_close.append(self._close)

    def ask(self, token: str, addresses: frozenset[str], then: Callable[[CheckResult], None]) -> None:
        key, limit = (digest(token), addresses), self._hub.limits.verifications
        principal, until = self._accepted.get(key, (None, 0.0))
        if principal is not None and self._hub.agenda.now < until and not self._has_expired(principal):
            then(principal)
        elif self._waiters >= limit:
            then(f"The server is at the limit verifications, which is {limit}")
        else:
            self._waiters += 1
            self._waiting.setdefault(key, []).append(then)
            if len(self._waiting[key]) == 1:
                self._runner.run(self._check(token, addresses), functools.partial(self._checked, key))

    def _check(self, token: str, addresses: frozenset[str]) -> Flow[Principal]:
        # One verifier that is down does not lock out those whom another knows.
        unknown: UnknownToken = UnknownToken()
        outage: Unavailable | None = None
        for check in self._checks:
            try:
                principal = yield from check(token, addresses)
                if (principal.expires_at or 0) >= EARLIEST_DATE and not self._hub.knows_the_date:
                    raise Unavailable("the hub has no date; use Hub.standalone, or call set_wall_clock")
            except UnknownToken as error:
                unknown = error
            except Unavailable as error:
                outage = error
                self._report_outage(str(error))
            else:
                if self._has_expired(principal):
                    raise InvalidToken("The token has expired")
                return self._protection.widen(principal)
        raise outage or unknown

    def _checked(self, key: _Key, outcome: Principal | InvalidToken | Unavailable) -> None:
        self._accepted.pop(key, None)
        if isinstance(outcome, Principal) and self._protection.cache_ttl:
            self._accepted[key] = outcome, self._hub.agenda.now + self._protection.cache_ttl
            if len(self._accepted) > self._hub.limits.known_tokens:
                self._accepted.popitem(last=False)
        waiting = self._waiting.pop(key)
        self._waiters -= len(waiting)
        for then in waiting:
            then("The token cannot be checked now" if isinstance(outcome, Unavailable) else outcome)

    def _has_expired(self, principal: Principal) -> bool:
        return principal.expires_at is not None and not self._hub.wall_clock() < principal.expires_at

    def _report_outage(self, reason: str) -> None:
        now = self._hub.agenda.now
        if now >= self._reported_at + self._hub.limits.key_interval:
            self._reported_at = now
            self._hub.agenda.emit(Violation("verifier-down", f"tokens cannot be checked: {reason}"))

    def _close(self) -> None:
        self._runner.close()
        self._accepted.clear()
