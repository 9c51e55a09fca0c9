"""Passes a round's answers to the replica whose backend asked the question.

A stateless client may send its answers to any replica, but the open question, or the process that can read
its `requestState`, is on just one. So the request goes there over the bus, and the messages that it leads to
come back. The replica that has the client keeps polling, which is how each learns that the other has died.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

from attrs import define

from ..actions import Send
from ..errors import INTERNAL_ERROR, ProtocolError
from ..machine.agenda import Timer
from ..machine.budget import short_key
from ..machine.link import Link
from ..principal import Principal
from ..server.call import ServerCall
from ..server.session import ServerSession
from ..wire.codec import Object, member

if TYPE_CHECKING:
    from ..replicas.cluster import Cluster

_GONE = "The replica that asked the question does not answer; start the call again"


@define
class _RemoteCall:
    """A call that is served here for a client of `replica`. It is aborted if that stops polling."""

    replica: str
    expiry: Timer
    call: ServerCall | None = None


class Handover(Link):
    """Both ends of the exchange between replicas, and the link of the session that serves remote calls."""

    exchanges = True

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster.agenda)
        self._session: ServerSession | None = None
        self._cluster = cluster
        self._hub = cluster.hub
        self._sent: dict[str, ServerCall] = {}
        self._passed: dict[ServerCall, tuple[str, str, Timer]] = {}
        self._taken: dict[str, _RemoteCall] = {}
        self._asked: dict[bytes, Principal] = {}
        """Whom each round was put to. Claims stay off the bus, and the access rules need them."""
        cluster.on("round", self._take)
        cluster.on("round-message", self._take_message)
        cluster.on("round-awaited", self._keep)
        cluster.on("round-left", self._drop)

    # On the replica that has the client.

    def pass_on(self, call: ServerCall, params: Object, replica: str) -> None:
        ticket = self._hub.entropy.token()

        def ask(kind: str, **fields: Any) -> None:
            self._cluster.ask(kind, replied, to=replica, round=ticket, **fields)

        def replied(reply: Any) -> None:
            if reply is None and not call.ended:
                call.answer(ProtocolError(INTERNAL_ERROR, _GONE))
            elif not call.ended:
                timer.start(self._hub.limits.replica_timeout)

        timer = Timer(self._hub.agenda, functools.partial(ask, "round-awaited"))
        self._sent[ticket], self._passed[call] = call, (ticket, replica, timer)
        request = {"jsonrpc": "2.0", "id": call.id, "method": call.method, "params": params}
        ask("round", request=request, principal=call.principal.identity if call.principal else None)

    def ended(self, call: ServerCall, outcome: Object | ProtocolError | None) -> None:
        if call.principal is not None and type(state := member(outcome, "requestState")) is str:
            self._asked[short_key(state)] = call.principal
            if len(self._asked) > self._hub.limits.known_tokens:
                del self._asked[next(iter(self._asked))]
        if call in self._passed:
            ticket, replica, timer = self._passed.pop(call)
            timer.stop()
            if self._sent.pop(ticket, None):
                self._cluster.tell("round-left", to=replica, round=ticket)

    def _take_message(self, message: Object) -> None:
        if message["round"] not in self._sent:
            return
        call, sent = self._sent[message["round"]], message["message"]
        if "method" in sent:
            call.session.inbound.notify(call, sent["method"], sent["params"], None, True)
            return
        del self._sent[message["round"]]
        if (error := sent.get("error")) is not None:
            call.answer(ProtocolError(error["code"], error["message"], error.get("data")))
        else:
            call.answer(sent["result"])

    # On the replica that asked.

    def _take(self, message: Object) -> bool:
        principal = None
        if message["principal"] is not None:
            issuer, subject, client_id = message["principal"]
            principal = Principal(subject, issuer, client_id)
            asked = self._asked.get(short_key(str(member(message, "request", "params", "requestState"))))
            principal = asked if asked == principal else principal
        ticket = message["round"]
        expiry = Timer(self.agenda, functools.partial(self._drop, {"round": ticket}))
        remote = self._taken[ticket] = _RemoteCall(message["from"], expiry)
        self._keep(message)
        self._session = self._session or ServerSession(self._hub, self, shared=True)
        remote.call = self._session.receive(
            message["request"], now=self.agenda.now, route=ticket, principal=principal
        )
        return True

    def _keep(self, message: Object) -> bool | None:
        if (remote := self._taken.get(message["round"])) is None:
            return None
        remote.expiry.start(3 * self._hub.limits.replica_timeout)
        return True

    def _drop(self, message: Object) -> None:
        if (remote := self._taken.get(message["round"])) is not None and remote.call is not None:
            remote.call.session.abort(remote.call, "the client has left", now=self.agenda.now)

    # As the link of the session that serves other replicas' clients.

    def send(self, send: Send) -> None:
        if (remote := self._taken.get(send.route)) is not None:
            self._cluster.tell("round-message", to=remote.replica, round=send.route, message=send.message)
            if send.final:
                self.release(send.route)

    def release(self, route: str) -> None:
        if (remote := self._taken.pop(route, None)) is not None:
            remote.expiry.stop()

    def close(self, session: object) -> None:
        self._session = None
