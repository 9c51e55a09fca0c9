"""A store in a dict, which can be slow or fail."""

from collections import deque

from ..actions import Load, Publish, Save, StoreRequest, Swap
from ..replicas.cluster import Cluster
from ..server.hub import Hub
from .clock import Clock


class SimulatedStore:
    """It answers in the order in which it was asked, each request after `delay` seconds.

    While `failure` is set, every request fails with that reason.
    """

    def __init__(self, clock: Clock) -> None:
        self.delay = 0.0
        self.failure: str | None = None
        self.replicas: list[Cluster] = []
        """The replicas that receive what is published."""
        self._clock = clock
        self._values: dict[str, tuple[bytes, float]] = {}
        self._asked: deque[tuple[float, Hub, StoreRequest]] = deque()

    @property
    def values(self) -> dict[str, bytes]:
        """A copy of what has not expired."""
        return {key: value for key, (value, expires) in self._values.items() if self._clock.now < expires}

    def ask(self, hub: Hub, request: StoreRequest) -> None:
        self._asked.append((self._clock.now + self.delay, hub, request))

    def deadline(self) -> float | None:
        return self._asked[0][0] if self._asked else None

    def step(self) -> bool:
        """Answer the next request if it is due, and say whether there was one."""
        now = self._clock.now
        if not self._asked or self._asked[0][0] > now:
            return False
        _, hub, request = self._asked.popleft()
        if self.failure is not None:
            hub.store_failed(request, self.failure, now=now)
        elif isinstance(request, Save):
            self._values[request.key] = request.value, now + request.ttl
            hub.stored(request, now=now)
        elif isinstance(request, Load):
            value = self.values.get(request.key)
            if value is not None and request.ttl is not None:
                self._values[request.key] = value, max(self._values[request.key][1], now + request.ttl)
            hub.stored(request, value, now=now)
        elif isinstance(request, Swap):
            if self.values.get(request.key) == request.expected:
                self._values.pop(request.key, None)
                if request.value is not None:
                    self._values[request.key] = request.value, now + request.ttl
            hub.stored(request, self.values.get(request.key), now=now)
        elif isinstance(request, Publish):
            for replica in self.replicas:
                replica.receive(request.data, now=now)
            hub.stored(request, now=now)
        else:
            values, start = self.values, request.after and request.prefix + request.after
            keys = sorted(key for key in values if key.startswith(request.prefix) and key > start)
            hub.stored(request, [values[key] for key in keys[: request.limit]], now=now)
        return True
