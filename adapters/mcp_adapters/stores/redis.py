"""A store in Redis or Valkey. It uses redis-py's blocking client, since the async one cannot run on trio."""

import contextlib
import itertools
import math
import re
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import quote

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from mcp_core import Load, Publish, Save, Scan, Swap
from mcp_core.actions import StoreRequest

from .base import SLACK, Outcome, StoreError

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
_TICK = 0.2
_FAILURES = (redis.RedisError, OSError)
_REASONS = (
    (redis.AuthenticationError, "Redis refused the user name or password"),
    (redis.exceptions.NoPermissionError, "the Redis user lacks a permission"),
    (redis.BusyLoadingError, "Redis is still loading its data"),
    (redis.OutOfMemoryError, "Redis is out of memory"),
    (redis.ReadOnlyError, "Redis is read-only"),
    (redis.TimeoutError, "Redis did not answer in time"),
    (redis.ResponseError, "Redis refused a command"),
)


class RedisStore:
    """A store whose values are Redis keys, and whose bus is a Redis channel."""

    blocking = shared = True

    def __init__(
        self,
        host: str,
        port: int,
        database: int,
        namespace: str,
        timeout: float,
        *,
        username: str | None,
        password: str | None,
        tls: dict[str, str] | None,
    ) -> None:
        secure: dict[str, Any] = {} if tls is None else {"ssl": True, "ssl_check_hostname": True, **tls}
        # Its pool makes new connections after a fork, and replaces an idle one that has been closed.
        self._client: Any = redis.Redis(
            host,
            port,
            database,
            username=username,
            password=password,
            socket_timeout=timeout,
            socket_connect_timeout=timeout,
            retry=Retry(NoBackoff(), 0),  # A write whose answer was lost may have happened.
            protocol=2,
            **secure,
        )
        self._place = f"{host}:{port}/{database}"
        self._prefix = f"mcp:{quote(namespace, safe='')}:"
        self._channel = f"{self._prefix}bus:{database}"  # Channels are common to all databases.
        self._timeout = timeout
        self._silent = False
        self._probe: threading.Thread | None = None

    def perform(self, requests: Sequence[StoreRequest]) -> list[Outcome]:
        """One round trip, apart from scans."""
        if self._silent:
            self._start_probe()  # A fork leaves it behind.
            raise _explain(redis.TimeoutError())
        outcomes: list[Outcome] = []
        try:
            for are_scans, group in itertools.groupby(requests, lambda request: isinstance(request, Scan)):
                run = list(group)
                outcomes += map(self._scan, run) if are_scans else self._pipe(run)
        except _FAILURES as error:
            if isinstance(error, redis.TimeoutError):
                self._silent = True
                self._start_probe()
            outcomes += [_explain(error)] * (len(requests) - len(outcomes))
        return outcomes

    def subscribe(self, receive: Callable[[bytes], None], gap: Callable[[], None]) -> Callable[[], None]:
        def joined() -> None:
            (gap if tried.is_set() else tried.set)()

        def follow() -> None:
            while not left.is_set():
                with contextlib.suppress(*_FAILURES), self._client.pubsub() as bus:
                    self._listen(bus, receive, joined, left)
                tried.set()
                left.wait(_TICK)

        tried, left = threading.Event(), threading.Event()
        threading.Thread(target=follow, name="mcp-sansio bus", daemon=True).start()
        tried.wait(self._timeout)
        tried.set()
        return left.set

    def close(self) -> None:
        self._silent = False
        self._client.connection_pool.disconnect(inuse_connections=False)

    def _listen(
        self, bus: Any, receive: Callable[[bytes], None], joined: Callable[[], None], left: threading.Event
    ) -> None:
        """Read the bus until the connection fails. A ping detects one that has died silently."""
        bus.subscribe(self._channel)
        heard_at, pinged = time.monotonic(), False
        while True:
            message = bus.get_message(timeout=_TICK)
            if left.is_set():
                return
            if message is not None:
                if message["type"] == "message":
                    receive(message["data"])
                elif message["type"] == "subscribe":
                    joined()
                heard_at, pinged = time.monotonic(), False
            elif time.monotonic() > heard_at + self._timeout:
                if pinged:
                    return
                bus.ping()
                heard_at, pinged = time.monotonic(), True

    def _start_probe(self) -> None:
        """While Redis is silent, only this thread waits for it, and requests fail at once."""

        def probe() -> None:
            while self._silent:
                try:
                    self._client.ping()
                except redis.TimeoutError:
                    continue
                except _FAILURES:
                    pass  # Requests can find that out for themselves, with no wait.
                self._silent = False

        if self._probe is None or not self._probe.is_alive():
            self._probe = threading.Thread(target=probe, name="mcp-sansio store probe", daemon=True)
            self._probe.start()

    def _pipe(self, requests: list[StoreRequest]) -> list[Outcome]:
        pipe = self._client.pipeline(transaction=False)
        for request in requests:
            match request:
                case Save(key, value, ttl):
                    pipe.set(self._prefix + key, value, px=_millis(ttl))
                case Load(key, longer) if longer is not None:
                    pipe.eval(_LOAD, 1, self._prefix + key, _millis(longer), _millis(longer * SLACK))
                case Load(key):
                    pipe.get(self._prefix + key)
                case Swap(key, expected, wanted, ttl):
                    pipe.eval(_SWAP, 1, self._prefix + key, _marked(expected), _marked(wanted), _millis(ttl))
                case Publish(data):
                    pipe.publish(self._channel, data)
        replies = pipe.execute(raise_on_error=False)
        if any(isinstance(reply, redis.ReadOnlyError) for reply in replies):
            self.close()  # After a failover, the name leads to another machine.
        return [_outcome(request, reply) for request, reply in zip(requests, replies, strict=True)]

    def _scan(self, request: StoreRequest) -> list[bytes]:
        assert isinstance(request, Scan)
        pattern = re.sub(r"[][*?\\]", r"\\\g<0>", self._prefix + request.prefix) + "*"
        keys = set(self._client.scan_iter(match=pattern, count=2000))
        return [value for value in (self._client.mget(keys) if keys else ()) if value is not None]

    def __repr__(self) -> str:
        return f"<RedisStore {self._place}>"


def _outcome(request: StoreRequest, reply: Any) -> Outcome:
    if isinstance(reply, Exception):
        return _explain(reply)
    if isinstance(request, Swap) and reply == 1:
        return request.value
    return reply if isinstance(reply, bytes) else None


def _explain(error: Exception) -> StoreError:
    """Describe a failure in our own words, since redis-py's messages hold addresses and stored values."""
    if isinstance(error, redis.ConnectionError) and "CERTIFICATE_VERIFY_FAILED" in str(error):
        return StoreError("the certificate of Redis is not trusted")
    reasons = (reason for kind, reason in _REASONS if isinstance(error, kind))
    return StoreError(next(reasons, "the connection to Redis failed"))


def _marked(value: bytes | None) -> bytes:
    return b"" if value is None else b"=" + value


def _millis(seconds: float) -> int:
    return max(math.ceil(min(seconds, _LONGEST_TTL) * 1000), 1)
