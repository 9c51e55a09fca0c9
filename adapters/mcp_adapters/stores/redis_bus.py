"""The bus of a Redis store.

Redis drops a subscriber that has 32 MiB waiting, and tells the publisher nothing. So a large message is
stored as a parcel, and only its key is published, on a second channel. Replicas of a release without parcels
listen to the first channel alone. While there is one, whatever the bus can carry still goes on it.
"""

import contextlib
import os
import threading
import time
from collections.abc import Callable
from typing import Any

import redis

from .outages import OutageLog
from .redis_primary import FAILURES, Command, Primary, explain

_TICK = 0.2
_LOCATE_EVERY = 1
_SMALL = 64 * 1024
_CARRIED = 28 * 1024 * 1024 - 1024
"""Redis rounds a larger message's buffer up to 32 MiB."""
_PARCEL_MILLIS = 30_000
_ROLL_CALL = b'{"format":1,"from":"","kind":"roll-call"}'
"""Every replica ignores it. `PUBLISH` counts who got it, and needs no further permission."""
_SEND_LARGE = f"""
local data, bus, parcels = ARGV[1], ARGV[2], ARGV[3]
if #data <= {_CARRIED} and redis.call('PUBLISH', bus, ARGV[4]) > redis.call('PUBLISH', parcels, ARGV[4]) then
    return redis.call('PUBLISH', bus, data)
end
redis.call('SET', KEYS[1], data, 'PX', {_PARCEL_MILLIS})
return redis.call('PUBLISH', parcels, KEYS[1])
"""


class RedisBus:
    """Makes the commands that publish, and follows the channels in a thread."""

    def __init__(self, primary: Primary, prefix: str, database: int, timeout: float) -> None:
        self._primary = primary
        self._prefix = prefix
        self._channel = f"{prefix}bus:{database}"  # Channels are common to all databases.
        self._parcels = f"{prefix}parcels:{database}"
        self._timeout = timeout

    def publish(self, data: bytes) -> Command:
        if len(data) <= _SMALL:
            return "PUBLISH", self._channel, data
        key = f"{self._prefix}parcel/{os.urandom(16).hex()}"
        return "EVAL", _SEND_LARGE, 1, key, data, self._channel, self._parcels, _ROLL_CALL

    def subscribe(self, receive: Callable[[bytes], None], gap: Callable[[], None]) -> Callable[[], None]:
        def joined() -> None:
            outages.worked()
            (gap if tried.is_set() else tried.set)()

        def follow() -> None:
            while not left.is_set():
                try:
                    with self._primary.client().pubsub() as bus:
                        self._listen(bus, receive, joined, left)
                except FAILURES as error:
                    denied = isinstance(error, redis.exceptions.NoPermissionError)
                    needs = f"; it needs SUBSCRIBE, PING and the channels {self._prefix}*" if denied else ""
                    if not left.is_set():
                        outages.failed(f"{explain(error)}{needs}")
                tried.set()
                left.wait(_TICK)

        def watch() -> None:
            """A primary that has been replaced may go on answering, and its writes will be thrown away."""
            while not left.wait(_LOCATE_EVERY):
                with contextlib.suppress(*FAILURES):
                    self._primary.locate()

        tried, left, outages = threading.Event(), threading.Event(), OutageLog("The store's bus")
        for work in (follow, watch) if self._primary.can_move else (follow,):
            threading.Thread(target=work, name="mcp-sansio bus", daemon=True).start()
        tried.wait(self._timeout)
        tried.set()
        return left.set

    def _listen(
        self, bus: Any, receive: Callable[[bytes], None], joined: Callable[[], None], left: threading.Event
    ) -> None:
        """Read the bus until it fails or the primary moves. A ping detects a silent death."""
        bus.subscribe(self._channel, self._parcels)
        heard_at, pinged = time.monotonic(), False
        while self._primary.address in (None, (bus.connection.host, bus.connection.port)):
            message = bus.get_message(timeout=_TICK)
            if left.is_set():
                return
            if message is not None:
                if message["type"] == "message" and message["data"] != _ROLL_CALL:
                    found = [message["data"]]
                    if message["channel"] == self._parcels.encode():
                        found = self._primary.values(found)
                    if not found:
                        return  # The parcel has expired, and joining again reports the gap.
                    receive(found[0])
                elif message["type"] == "subscribe" and message["data"] == 2:
                    joined()
                heard_at, pinged = time.monotonic(), False
            elif time.monotonic() > heard_at + self._timeout:
                if pinged:
                    raise redis.TimeoutError
                bus.ping()
                heard_at, pinged = time.monotonic(), True
