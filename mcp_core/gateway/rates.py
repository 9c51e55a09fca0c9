"""Counts each principal's calls of each tool, and refuses those beyond a rate (2026-07-28, server/tools)."""

from __future__ import annotations

import math
from collections import OrderedDict, deque
from collections.abc import Hashable, Iterable

from ..errors import INTERNAL_ERROR, ProtocolError
from ..limits import Limits
from ..machine.budget import overloaded, short_key
from ..server.call import ServerCall
from ..server.entry import Entry
from .access import aliases_of, names_of
from .rules import Rate


class Rates:
    """The times of recent calls, for each rate. A refused call does not count."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._recent: dict[Rate, OrderedDict[Hashable, deque[float]]] = {}
        """The counters of each rate, with the one that was used last at the end."""
        self._continued: OrderedDict[bytes, None] = OrderedDict()

    def configure(self, rates: Iterable[Rate]) -> None:
        """A rate that is unchanged keeps its counts."""
        self._recent = {rate: self._recent.get(rate, OrderedDict()) for rate in rates}
        if not self._recent:
            self._continued.clear()

    def count(self, call: ServerCall, tool: Entry, now: float) -> None:
        """Count a call of this tool, or raise the `ProtocolError` that refuses it."""
        if not self._recent or self._continues(call):
            return
        names = names_of(tool) + aliases_of(tool)
        # A user does not get a new allowance by registering another client.
        who = call.principal and (call.principal.issuer, call.principal.subject)
        due = [
            (rate, (who, None if rate.together else names[0]))
            for rate in self._recent
            if rate.callers.include(call.principal) and rate.tools.first(names) is not None
        ]
        waits = {rate: self._wait(rate, key, now) for rate, key in due}
        if any(waits.values()):
            raise _refusal(*max(waits.items(), key=lambda each: each[1]), names[0])
        for rate, key in due:
            self._recent[rate].setdefault(key, deque(maxlen=rate.calls)).append(now)
            self._recent[rate].move_to_end(key)

    def _wait(self, rate: Rate, key: Hashable, now: float) -> float:
        counters = self._recent[rate]
        while counters and next(iter(counters.values()))[-1] + rate.seconds <= now:
            counters.popitem(last=False)
        if key not in counters and len(counters) >= self._limits.rate_counters:
            raise overloaded("rate_counters", self._limits.rate_counters)
        times = counters.get(key, deque())
        while times and times[0] + rate.seconds <= now:
            times.popleft()
        return times[0] + rate.seconds - now if len(times) >= rate.calls else 0

    def _continues(self, call: ServerCall) -> bool:
        """A later round is part of a call that was counted, unless the client sends it a second time."""
        state = call.params.get("requestState")
        if not call.round or type(state) is not str or call.task is not None:
            return bool(call.round)
        if (key := short_key(state)) in self._continued:
            return False
        self._continued[key] = None
        if len(self._continued) > self._limits.rate_counters:
            self._continued.popitem(last=False)
        return True


def _refusal(rate: Rate, wait: float, tool: str) -> ProtocolError:
    message = (
        f"Too many calls{'' if rate.together else f' of {tool}'}: the rate is {rate.calls} in "
        f"{rate.seconds:g} s. Try again in {math.ceil(wait)} s"
    )
    return ProtocolError(INTERNAL_ERROR, message, {"limit": "rates", "retryAfterMs": math.ceil(wait * 1000)})
