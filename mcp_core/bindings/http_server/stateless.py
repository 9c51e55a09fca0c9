"""Streamable HTTP in the stateless era: each request stands alone, and lives as long as its exchange."""

from typing import Any

from ...actions import Send
from ...errors import (
    HEADER_MISMATCH,
    INVALID_PARAMS,
    INVALID_REQUEST,
    METHOD_NOT_FOUND,
    MISSING_CAPABILITY,
    UNSUPPORTED_VERSION,
    ProtocolError,
)
from ...machine.link import Link
from ...protocol.eras import choose
from ...protocol.meta import SUBSCRIPTION, VERSION
from ...protocol.routing_headers import DESCRIBED_IN, verify
from ...server.call import ServerCall
from ...server.hub import Hub
from ...server.session import ServerSession
from ...server.storage import is_outage
from ...wire.codec import Object, member
from ...wire.envelope import IncomingRequest
from ...wire.sse import write_event
from ..headers import PROTOCOL_VERSION, SESSION_ID
from .exchange import Exchange
from .refusals import Refusal

_STATUS = {
    METHOD_NOT_FOUND: 404,
    INVALID_REQUEST: 400,
    HEADER_MISMATCH: 400,
    MISSING_CAPABILITY: 400,
    UNSUPPORTED_VERSION: 400,
}
"""The errors that have an HTTP status of their own (2026-07-28, basic/transports/streamable-http)."""


def is_stateless(hub: Hub, exchange: Exchange, request: IncomingRequest | None) -> bool:
    """A request belongs to this era if its body or its header says so."""
    claimed = member(request.params["_meta"], VERSION) if request and "_meta" in request.params else None
    if claimed is None and request is not None and request.method == "initialize":
        return False
    for version in (claimed, exchange.headers.get(PROTOCOL_VERSION)):
        if type(version) is str and version in hub.revisions and hub.revisions[version].stateless:
            return True
    # An unknown revision in `_meta` is left to this era, whose error lists the revisions that we support.
    unknown = claimed is not None and SESSION_ID not in exchange.headers
    return unknown and any(revision.stateless for revision in hub.revisions.values())


class Stateless(Link):
    """The link of the one shared session that serves every stateless request. A route is an exchange."""

    exchanges = True

    def __init__(self, hub: Hub) -> None:
        super().__init__(hub.agenda)
        self._hub = hub
        self.session = ServerSession(hub, self, shared=True)

    def post(self, exchange: Exchange, message: Any, request: IncomingRequest | None, size: int) -> None:
        if request is not None and request.id is not None:
            self._check(exchange, request)
        elif request is None:
            raise Refusal(400, "In this revision a POST holds one request or one notification")
        call = self.session.receive(
            message,
            now=self.agenda.now,
            route=exchange,
            principal=exchange.principal,
            size=size,
            via=exchange,
        )
        if call is not None and not exchange.finished:
            exchange.on_lost = lambda: self._lost(call)
            if call.method != "subscriptions/listen":  # An abandoned listen costs little until its heartbeat.
                exchange.probe_peer()
            exchange.delay_status(exchange.start_stream)

    def send(self, send: Send) -> None:
        exchange: Exchange | None = send.route
        if exchange is None or exchange.finished:
            return
        if exchange.streaming:
            exchange.write(write_event(send.data), send)
        elif send.final:
            code = send.message["error"]["code"] if "error" in send.message else None
            status = 200 if code is None else 503 if is_outage(send.message) else _STATUS.get(code, 200)
            if code == INVALID_REQUEST and exchange.can_challenge:
                exchange.challenge(send.message["id"])
            elif exchange.accept.json or status != 200:
                exchange.respond(status, send.data)
            else:
                exchange.start_stream(write_event(send.data))
        elif exchange.accept.wants_sse or (exchange.accept.sse and _opens_listen(send)):
            exchange.start_stream(write_event(send.data))
        if send.final:
            self.release(exchange)

    def respond(self, message: Object, data: bytes, route: Exchange | None) -> None:
        if route and not (route.streaming or route.finished) and route.accept.json and "result" in message:
            route.respond(200, data)
        else:
            super().respond(message, data, route)

    def release(self, route: Exchange | None) -> None:
        if route is not None and not route.finished:
            if route.status is None:
                route.respond(202)
            else:
                route.finish()

    def close(self, session: object) -> None:
        pass

    def _check(self, exchange: Exchange, request: IncomingRequest) -> None:
        """Raise `ProtocolError` unless the request's headers agree with its body (SEP-2243)."""
        meta, params = request.params.get("_meta"), request.params
        if type(meta) is not dict or type(meta.get(VERSION)) is not str:
            raise ProtocolError(INVALID_PARAMS, f"params._meta lacks the string {VERSION}")
        if exchange.headers.get(PROTOCOL_VERSION) != meta[VERSION]:
            problem = "differs from the body" if PROTOCOL_VERSION in exchange.headers else "is missing"
            raise ProtocolError(HEADER_MISMATCH, f"Header mismatch: MCP-Protocol-Version {problem}")
        choose(request.method, meta, None, self._hub.revisions)
        kind, name = self._hub.kinds.get(DESCRIBED_IN.get(request.method, "")), params.get("name")
        entry = self._hub.view_of(exchange.principal).get(kind, name) if kind and type(name) is str else None
        verify(exchange.headers, request.method, params, entry.mirrors if entry else ())
        if not exchange.accept.sse and (
            request.method == "subscriptions/listen"
            or any(request.method in extension.streams for extension in self._hub.added.values())
        ):
            raise Refusal(
                406, "A listen is answered with text/event-stream, which the Accept header rules out"
            )

    def _lost(self, call: ServerCall) -> None:
        """In this era, closing the stream cancels the call (2026-07-28, basic/patterns/cancellation)."""
        self.session.abort(call, "the client closed the stream", now=self.agenda.now)


def _opens_listen(send: Send) -> bool:
    """Or one of an extension's streams, whose notifications name it in the same way."""
    return member(send.message, "params", "_meta", SUBSCRIPTION) is not None
