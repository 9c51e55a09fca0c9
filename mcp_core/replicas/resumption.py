"""A call's stream, resumed on another replica. The one that runs the call sends it over the bus."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

from ..bindings.channel import Channel
from ..bindings.headers import SSE
from ..bindings.http_server.exchange import Exchange
from ..bindings.http_server.refusals import Refusal
from ..bindings.http_server.sessions import HttpSession
from ..machine.agenda import Timer
from ..wire.codec import Object
from .cluster import Cluster

if TYPE_CHECKING:
    from ..bindings.http_server.server import HttpServer


class Resumption:
    """Both ends of such a stream: it asks other replicas for theirs, and sends them ours."""

    def __init__(self, server: HttpServer, cluster: Cluster) -> None:
        self._server = server
        self._limits = server.hub.limits
        self._cluster = cluster
        self._receiving: dict[str, tuple[Exchange, Timer]] = {}
        self._sending: dict[str, _Sender] = {}
        cluster.on("resume", self._send)
        cluster.on("piece", self._take_piece)
        cluster.on("leave", lambda message: self._stop_sending(message["ticket"]))
        cluster.on("gap", lambda message: self._close())
        server.hub.on_close.append(self._close)

    def request(self, session: HttpSession, exchange: Exchange, stream: int, after: int) -> None:
        ticket = self._server.hub.entropy.token()
        timeout = Timer(self._server.agenda, functools.partial(self._stop_receiving, ticket))
        timeout.start(self._limits.replica_timeout)
        self._receiving[ticket] = exchange, timeout
        exchange.on_lost = functools.partial(self._stop_receiving, ticket)
        self._cluster.tell("resume", session=session.session.id, stream=stream, after=after, ticket=ticket)

    def _take_piece(self, message: Object) -> None:
        if message["ticket"] not in self._receiving:
            return
        exchange, timeout = self._receiving[message["ticket"]]
        timeout.start(3 * self._limits.heartbeat)  # The other end sends heartbeats too.
        if exchange.outbox.size > self._limits.connection_bytes:
            exchange.overflow()  # The other end cannot see that the client lags, and would never hold back.
        else:
            (exchange.write if exchange.streaming else exchange.start_stream)(message["data"].encode())
        if message["last"] or exchange.finished:
            self._stop_receiving(message["ticket"])

    def _stop_receiving(self, ticket: str) -> None:
        if ticket in self._receiving:
            exchange, timeout = self._receiving.pop(ticket)
            timeout.stop()
            self._cluster.tell("leave", ticket=ticket)
            if exchange.status is None and not exchange.finished:
                exchange.refuse(Refusal(410, "No replica has that stream any more"))
            elif not exchange.finished:
                exchange.finish()

    def _send(self, message: Object) -> None:
        session = self._server.sessions.get(message["session"])
        stream = session.streams.get(message["stream"]) if isinstance(session, HttpSession) else None
        if stream is not None:
            exchange = Exchange(self._server, "GET", "", {"accept": SSE}, "")
            exchange.carrier = self._sending[message["ticket"]] = _Sender(self, exchange, message)
            stream.resume(exchange, message["after"])

    def _forward(self, exchange: Exchange, to: str, ticket: str) -> None:
        data = b"".join(iter(lambda: exchange.data_to_send(now=self._server.agenda.now), b""))
        self._cluster.tell("piece", to=to, ticket=ticket, data=data.decode(), last=exchange.finished)
        if exchange.finished:
            self._stop_sending(ticket)

    def _stop_sending(self, ticket: str) -> None:
        if sender := self._sending.pop(ticket, None):
            sender.connection_lost("the other replica's client left", now=self._server.agenda.now)

    def _close(self) -> None:
        """End every relayed stream, since a piece may be lost. Each client resumes from its last event."""
        for ticket in list(self._sending):
            self._stop_sending(ticket)
        for ticket in list(self._receiving):
            self._stop_receiving(ticket)


class _Sender(Channel):
    """Stands in for the socket of an exchange whose body goes over the bus."""

    def __init__(self, resumption: Resumption, exchange: Exchange, request: Object) -> None:
        super().__init__(exchange.agenda, 1)
        self._exchange = exchange
        self._timer = Timer(
            self.agenda, lambda: resumption._forward(exchange, request["from"], request["ticket"])
        )

    def wake(self) -> None:
        if not self._timer.running and not self.aborted:
            self._timer.start(0)

    def abort(self) -> None:
        self.wake()

    def connection_lost(self, reason: str, *, now: float) -> None:
        self.aborted = True
        self._timer.stop()
        self._exchange.connection_lost(reason, now=now)
