"""A store in Redis or Valkey. It uses redis-py's blocking client, since the async one cannot run on trio."""

import itertools
import math
import re
import threading
from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import quote

import redis

from mcp_core import Load, Publish, Save, Scan, Swap
from mcp_core.actions import StoreRequest

from .base import SLACK, Outcome
from .redis_bus import RedisBus
from .redis_primary import FAILURES, Command, Primary, explain

# The mark before a value tells an empty one from none.
_SWAP = """
local found = redis.call('GET', KEYS[1])
if (found and '=' .. found or '') ~= ARGV[1] then return found end
if ARGV[2] == '' then redis.call('DEL', KEYS[1]) return false end
redis.call('SET', KEYS[1], ARGV[2]:sub(2), 'PX', ARGV[3])
return 1
"""
_LOAD = """
local found = redis.call('GET', KEYS[1])
if found and redis.call('PTTL', KEYS[1]) < tonumber(ARGV[1]) then redis.call('PEXPIRE', KEYS[1], ARGV[2]) end
return found
"""
_LONGEST_TTL = 100 * 365 * 86_400


class RedisStore:
    """A store whose values are Redis keys, and whose bus is a Redis channel."""

    blocking = shared = True

    def __init__(self, primary: Primary, place: str, database: int, namespace: str, timeout: float) -> None:
        self._primary = primary
        self._place = f"{place}/{database}"
        self._prefix = primary.prefix(quote(namespace, safe=""))
        self._bus = RedisBus(primary, self._prefix, database, timeout)
        self._silent = False
        self._probe: threading.Thread | None = None

    def perform(self, requests: Sequence[StoreRequest]) -> list[Outcome]:
        """One round trip, apart from scans."""
        if self._silent:
            self._start_probe()  # A fork leaves it behind.
            raise explain(redis.TimeoutError())
        outcomes: list[Outcome] = []
        try:
            for are_scans, group in itertools.groupby(requests, lambda request: isinstance(request, Scan)):
                run = list(group)
                outcomes += map(self._scan, run) if are_scans else self._pipe(run)
        except FAILURES as error:
            if isinstance(error, redis.TimeoutError):
                self._silent = True
                self._start_probe()
            outcomes += [explain(error)] * (len(requests) - len(outcomes))
        return outcomes

    def subscribe(self, receive: Callable[[bytes], None], gap: Callable[[], None]) -> Callable[[], None]:
        return self._bus.subscribe(receive, gap)

    def close(self) -> None:
        self._silent = False
        self._primary.close()

    def _start_probe(self) -> None:
        """While Redis is silent, only this thread waits for it, and requests fail at once."""

        def probe() -> None:
            while self._silent:
                try:
                    self._primary.client().ping()
                except redis.TimeoutError:
                    continue
                except FAILURES:
                    pass  # Requests can find that out for themselves, with no wait.
                self._silent = False

        if self._probe is None or not self._probe.is_alive():
            self._probe = threading.Thread(target=probe, name="mcp-sansio store probe", daemon=True)
            self._probe.start()

    def _pipe(self, requests: list[StoreRequest]) -> list[Outcome]:
        replies = self._primary.execute([self._command(request) for request in requests])
        return [_outcome(request, reply) for request, reply in zip(requests, replies, strict=True)]

    def _command(self, request: StoreRequest) -> Command:
        match request:
            case Save(key, value, ttl):
                return "SET", self._prefix + key, value, "PX", _millis(ttl)
            case Load(key, longer) if longer is not None:
                return "EVAL", _LOAD, 1, self._prefix + key, _millis(longer), _millis(longer * SLACK)
            case Load(key):
                return "GET", self._prefix + key
            case Swap(key, expected, wanted, ttl):
                return "EVAL", _SWAP, 1, self._prefix + key, _marked(expected), _marked(wanted), _millis(ttl)
        assert isinstance(request, Publish)
        return self._bus.publish(request.data)

    def _scan(self, request: StoreRequest) -> list[bytes]:
        assert isinstance(request, Scan)
        pattern = re.sub(r"[][*?\\]", r"\\\g<0>", self._prefix + request.prefix) + "*"
        start = (request.after and self._prefix + request.prefix + request.after).encode()
        keys = sorted(key for key in self._primary.keys(pattern) if key > start)
        found: list[bytes] = []
        # Some may expire before they are read, and a short page would look like the last.
        while keys and (missing := (request.limit or len(keys) + len(found)) - len(found)):
            found += self._primary.values(keys[:missing])
            del keys[:missing]
        return found

    def __repr__(self) -> str:
        return f"<RedisStore {self._place}>"


def _outcome(request: StoreRequest, reply: Any) -> Outcome:
    if isinstance(reply, Exception):
        return explain(reply)
    if isinstance(request, Swap) and reply == 1:
        return request.value
    return reply if isinstance(reply, bytes) else None


def _marked(value: bytes | None) -> bytes:
    return b"" if value is None else b"=" + value


def _millis(seconds: float) -> int:
    return max(math.ceil(min(seconds, _LONGEST_TTL) * 1000), 1)
