"""A store's keys in memory, within a size. It refuses what does not fit, and evicts nothing."""

import bisect
import itertools
from collections.abc import Iterator

from ..actions import Load, Save, Scan, StoreRequest, Swap
from ..machine.shares import Shares
from ..wire.codec import trimmed

DEFAULT_BYTES = 256 * 1024 * 1024
_OVERHEAD = 256
"""Roughly what Python spends on an item, beyond its value."""


class Full(Exception):
    """The value does not fit, and nothing has changed."""


class Memory:
    """Values that expire. It has no bus, so a `Publish` does nothing.

    The owners of tasks share its size as principals share any limit.
    """

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self._items: dict[str, tuple[bytes, float]] = {}
        self._keys: list[str] = []
        """In order, so that a page of a scan costs the same however many there are."""
        self._bytes = 0
        self._shares = Shares(max_bytes)
        self._sweep_at = 0.0

    def perform(self, request: StoreRequest, now: float) -> bytes | list[bytes] | None:
        match request:
            case Save(key, value, ttl):
                self._put(key, value, now, ttl)
            case Load(key, longer):
                found = self._get(key, now)
                if found is not None and longer is not None:
                    self._items[key] = found, max(self._items[key][1], now + longer)
                return found
            case Swap(key, expected, wanted, ttl):
                if (found := self._get(key, now)) != expected:
                    return found
                self._put(key, wanted, now, ttl)
                return wanted
            case Scan(prefix, after=after, limit=limit):
                return list(itertools.islice(self._scan(prefix, after, now), limit or None))
        return None

    def _scan(self, prefix: str, after: str, now: float) -> Iterator[bytes]:
        keys = self._keys
        start = bisect.bisect_right(keys, prefix + after) if after else bisect.bisect_left(keys, prefix)
        for key in map(keys.__getitem__, range(start, len(keys))):
            if not key.startswith(prefix):
                return
            if (value := self._get(key, now)) is not None:
                yield value

    def _get(self, key: str, now: float) -> bytes | None:
        value, expires_at = self._items.get(key, (None, 0))
        return value if now < expires_at else None

    def _put(self, key: str, value: bytes | None, now: float, ttl: float) -> None:
        if now >= self._sweep_at:
            self._sweep(now)
        growth = 0 if value is None else len(value) + _OVERHEAD
        growth -= len(self._items[key][0]) + _OVERHEAD if key in self._items else 0
        if not self._shares.admits(self._bytes, growth, _owner(key)):
            raise Full
        if value is not None:
            if key not in self._items:
                bisect.insort(self._keys, key)
            self._items[key] = trimmed(value), now + ttl
        elif self._items.pop(key, None):
            del self._keys[bisect.bisect_left(self._keys, key)]
        self._count(key, growth)

    def _count(self, key: str, growth: int) -> None:
        self._bytes += growth
        self._shares.note(growth, _owner(key))

    def _sweep(self, now: float) -> None:
        for key in [key for key, (_, end) in self._items.items() if end <= now]:
            self._count(key, -len(self._items.pop(key)[0]) - _OVERHEAD)
        if len(self._keys) > len(self._items):
            self._keys = [key for key in self._keys if key in self._items]
        self._sweep_at = now + 1 + len(self._items) / 10_000


def _owner(key: str) -> str:
    """A task's key is `task/OWNER/ID`."""
    return key.rpartition("/")[0] if key.startswith("task/") else ""
