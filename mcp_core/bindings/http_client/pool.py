"""HTTP/1.1 on connections that are kept alive. The driver only opens sockets and moves bytes."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Mapping

import h11

from ...actions import Open
from ...limits import Limits
from ...machine.agenda import Agenda, Timer
from ..channel import Channel
from ..headers import from_bytes
from .addresses import Route, find_route
from .fetch import Fetch, Traffic, Transport
from .http11 import read_usual, reader_for, unreadable, write_head


class _Quota:
    """The connections that one kind of traffic is using, and the requests that wait for one."""

    def __init__(self) -> None:
        self.busy = 0
        self.queue: OrderedDict[Fetch, None] = OrderedDict()


class Pool(Transport):
    """Performs fetches on a pool of connections. Each is a channel whose address is a `Tcp`."""

    decompresses = False

    def __init__(self, agenda: Agenda, limits: Limits, proxies: Mapping[str, str] | None = None) -> None:
        super().__init__(agenda)
        self.limits = limits
        self.closed = False
        self._proxies = proxies or {}
        self._idle: dict[PooledConnection, None] = {}
        self._quotas: dict[Traffic, _Quota] = {"calls": _Quota(), "notices": _Quota(), None: _Quota()}

    def start(self, fetch: Fetch, *, fresh: bool = False) -> None:
        url, quota = fetch.address.url, self._quotas[fetch.address.traffic]
        fetch.may_have_arrived = False
        if fetch.address.traffic is not None and quota.busy >= self.limits.pool_connections:
            quota.queue[fetch] = None
            fetch.on_abort = lambda: quota.queue.pop(fetch)
            return
        quota.busy += 1
        connection = None if fresh else self._idle_one(url.origin)
        if connection is None:
            route = find_route(url, self._proxies, public_only=fetch.address.public_only)
            connection = PooledConnection(self, url.origin, route)
            self.agenda.emit(Open(connection))
        self._idle.pop(connection, None)
        connection.carry(fetch)

    def close(self) -> None:
        self.closed = True
        for connection in list(self._idle):
            connection.drop()

    def keep_idle(self, connection: PooledConnection) -> None:
        self._idle[connection] = None

    def forget(self, connection: PooledConnection) -> None:
        self._idle.pop(connection, None)

    def ended(self, fetch: Fetch) -> None:
        quota = self._quotas[fetch.address.traffic]
        quota.busy -= 1
        if quota.queue:
            self.start(quota.queue.popitem(last=False)[0])

    def _idle_one(self, origin: str) -> PooledConnection | None:
        for connection in reversed(self._idle):
            if connection.can_carry(origin):
                return connection
        return None


class PooledConnection(Channel):
    """One HTTP/1.1 connection. It carries one request at a time, and is kept for the next."""

    def __init__(self, pool: Pool, origin: str, route: Route) -> None:
        super().__init__(pool.agenda, pool.limits.outbox_bytes, route.address)
        self.origin = origin
        self._pool = pool
        self._limits = pool.limits
        self._route = route
        self._reader: h11.Connection | None = None
        """Of the present response, if that is not of the usual kind."""
        self._fetch: Fetch | None = None
        self._reused = self._received = False
        self._idle_until = 0.0
        self._idle_timer = Timer(self.agenda, self.drop)

    def can_carry(self, origin: str) -> bool:
        """Whether it can be reused.

        This checks the time too, since a busy driver may not have run the idle timer.
        """
        return origin == self.origin and self.agenda.now < self._idle_until

    def carry(self, fetch: Fetch) -> None:
        request = fetch.address
        self._idle_timer.stop()
        self._fetch, self._reader, self._received = fetch, None, False
        fetch.on_abort = self.drop
        headers = {"host": request.url.authority, "accept-encoding": "identity", **request.headers}
        target = request.url.target
        if self._route.proxy_headers is not None:
            headers, target = {**headers, **self._route.proxy_headers}, request.url.origin + target
        if request.body:
            headers["content-length"] = str(len(request.body))
        self.outbox.put(write_head(request.method, target, headers))
        self.outbox.put(request.body)
        self.wake()

    def data_to_send(self, *, now: float) -> bytes:
        data = super().data_to_send(now=now)
        if data and self._fetch is not None:
            self._fetch.may_have_arrived = True
        return data

    def receive_data(self, data: bytes, *, now: float) -> None:
        self.agenda.now = now
        self._received = True
        if data:
            self._receive(data)

    def receive_eof(self, *, now: float) -> None:
        self.agenda.now = now
        if self._received:
            self._receive(b"")
        self.connection_lost("the server closed the connection before it had answered", now=now)

    def connection_lost(self, reason: str, *, now: float) -> None:
        self.agenda.now = now
        fetch = self._fetch
        self.drop()
        if fetch is None or fetch.finished:
            return
        if self._reused and (not fetch.may_have_arrived or (fetch.address.repeatable and not self._received)):
            self._pool.start(fetch, fresh=True)
        else:
            fetch.connection_lost(reason, now=now)

    def drop(self) -> None:
        self._idle_timer.stop()
        self._pool.forget(self)
        self.abort()
        self._release_fetch()

    def _receive(self, data: bytes) -> None:
        now, fetch = self.agenda.now, self._fetch
        if fetch is None or not fetch.may_have_arrived:
            self.connection_lost("the server spoke before it was asked", now=now)
        elif self._reader is None and (whole := read_usual(data, self._limits)):
            fetch.receive_head(whole.status, whole.headers.items(), now=now)
            fetch.receive_data(whole.body, now=now)
            if self._fetch is fetch:
                self._finish_cycle(reusable=True)
                fetch.receive_eof(now=now)
        else:
            self._reader = self._reader or reader_for(fetch.address.method, self._limits)
            self._read(self._reader, data)

    def _read(self, reader: h11.Connection, data: bytes) -> None:
        now = self.agenda.now
        reader.receive_data(data)
        while (fetch := self._fetch) is not None:
            try:
                event = reader.next_event()
            except (h11.RemoteProtocolError, ValueError) as error:
                # h11 raises ValueError for a Content-Length with thousands of digits.
                fault = unreadable(error, self._limits)
                reason = f"the server's answer {fault}" if data else "the response was cut off"
                self.connection_lost(reason, now=now)
                return
            if isinstance(event, h11.Response):
                fetch.receive_head(event.status_code, from_bytes(event.headers), now=now)
            elif isinstance(event, h11.Data):
                fetch.receive_data(bytes(event.data), now=now)
            elif isinstance(event, h11.EndOfMessage):
                done = reader.our_state is h11.DONE and reader.their_state is h11.DONE
                self._finish_cycle(reusable=done and not any(reader.trailing_data))
                fetch.receive_eof(now=now)
                return
            elif not isinstance(event, h11.InformationalResponse):
                return

    def _finish_cycle(self, *, reusable: bool) -> None:
        if not reusable or self._pool.closed or self.outbox.size:
            self.drop()
            return
        self._reused = True
        self._idle_until = self.agenda.now + self._limits.pool_idle
        self._idle_timer.start_at(self._idle_until)
        self._pool.keep_idle(self)
        self._release_fetch()

    def _release_fetch(self) -> None:
        fetch, self._fetch = self._fetch, None
        if fetch is not None:
            self._pool.ended(fetch)
