"""A round that comes to another replica than the one whose backend asked.

The open question, or the process that can read its own state, is there alone. So the request goes there over
the bus, and what it leads to comes back. The replica that has the client keeps asking after the call, which
is how each of the two learns that the other has died.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

from attrs import define

from ..actions import Send
from ..errors import INTERNAL_ERROR, ProtocolError
from ..machine.agenda import Timer
from ..machine.link import Link
from ..principal import Principal
from ..server.call import ServerCall
from ..server.session import ServerSession
from ..wire.codec import Object

if TYPE_CHECKING:
    from ..replicas.cluster import Cluster

_GONE = "The replica that asked the question does not answer; start the call again"


@define
class _Guest:
    replica: str
    patience: Timer
    call: ServerCall | None = None


class Handover(Link):
    exchanges = True

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster.agenda)
        self._session: ServerSession | None = None
        self._cluster = cluster
        self._hub = cluster.hub
        self._sent: dict[str, tuple[ServerCall, Timer]] = {}
        self._taken: dict[str, _Guest] = {}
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
                call.session.inbound.answer(call, ProtocolError(INTERNAL_ERROR, _GONE))
            elif not call.ended:
                timer.start(self._hub.limits.replica_timeout)

        def ended(call: ServerCall) -> None:
            timer.stop()
            if self._sent.pop(ticket, None):
                self._cluster.tell("round-left", to=replica, round=ticket)

        timer = Timer(self._hub.agenda, functools.partial(ask, "round-awaited"))
        self._sent[ticket], call.on_end = (call, timer), ended
        request = {"jsonrpc": "2.0", "id": call.id, "method": call.method, "params": params}
        ask("round", request=request, principal=call.principal.identity if call.principal else None)

    def _take_message(self, message: Object) -> None:
        if message["round"] not in self._sent:
            return
        (call, _), said = self._sent[message["round"]], message["message"]
        if "method" in said:
            call.session.inbound.notify(call, said["method"], said["params"], None, True)
            return
        del self._sent[message["round"]]
        if (error := said.get("error")) is not None:
            call.session.inbound.answer(
                call, ProtocolError(error["code"], error["message"], error.get("data"))
            )
        else:
            call.session.inbound.answer(call, said["result"])

    # On the replica that asked.

    def _take(self, message: Object) -> bool:
        principal = None
        if message["principal"] is not None:
            issuer, subject, client_id = message["principal"]
            principal = Principal(subject, issuer, client_id)
        ticket = message["round"]
        patience = Timer(self.agenda, functools.partial(self._drop, {"round": ticket}))
        guest = self._taken[ticket] = _Guest(message["from"], patience)
        self._keep(message)
        self._session = self._session or ServerSession(self._hub, self, shared=True)
        guest.call = self._session.receive(
            message["request"], now=self.agenda.now, route=ticket, principal=principal
        )
        return True

    def _keep(self, message: Object) -> bool | None:
        if (guest := self._taken.get(message["round"])) is None:
            return None
        guest.patience.start(3 * self._hub.limits.replica_timeout)
        return True

    def _drop(self, message: Object) -> None:
        if (guest := self._taken.get(message["round"])) is not None and guest.call is not None:
            guest.call.session.abort(guest.call, "the client has left", now=self.agenda.now)

    # As the link of the session that serves other replicas' clients.

    def send(self, send: Send) -> None:
        if (guest := self._taken.get(send.route)) is not None:
            self._cluster.tell("round-message", to=guest.replica, round=send.route, message=send.message)
            if send.final:
                self.release(send.route)

    def release(self, route: str) -> None:
        if (guest := self._taken.pop(route, None)) is not None:
            guest.patience.stop()

    def close(self, session: object) -> None:
        self._session = None
