"""The way back to the client for another SDK's handlers: their notifications and their questions."""

from __future__ import annotations

import contextvars
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

import anyio

from mcp_core import CallError, Misuse, Peer, ProtocolError, RemoteError, ServerCall, ServerSession
from mcp_core.errors import INTERNAL_ERROR, INVALID_REQUEST
from mcp_core.protocol.inputs import METHODS, shape_question
from mcp_core.protocol.log_levels import passes
from mcp_core.server.input_requests import InputRequests
from mcp_core.wire.codec import Object

from ..app.job import Step, log

if TYPE_CHECKING:
    from .suspension import Suspension

_TIMED_OUT = -32001
"""The code that the SDKs give to a request that timed out."""
ACKNOWLEDGED = "notifications/subscriptions/acknowledged"

current: contextvars.ContextVar[Caller] = contextvars.ContextVar("caller")
"""That of the running handler. An SDK's session lasts longer than a request, and does not say which it is."""


class Host(Protocol):
    """What a caller needs of the running server."""

    submit: Callable[[Step], None]
    error: Callable[[int, str, Any], Exception]
    announce: Callable[[str, Object], bool]
    """Pass on a change notice, and say whether it was one."""


class Caller:
    """The client of one request, or without a `call` the client of a session."""

    __slots__ = ("_host", "call", "http", "on_acknowledged", "peer", "request_id", "session", "suspension")

    def __init__(
        self, host: Host, session: ServerSession, peer: Peer, call: ServerCall | None = None, http: Any = None
    ) -> None:
        self._host = host
        self.session = session
        self.peer = peer
        self.call = call
        """In the stateless era, this is the request of the latest round."""
        self.request_id = None if call is None else call.id
        self.http = http
        """The HTTP request, as a Starlette `Request`."""
        self.suspension: Suspension | None = None
        self.on_acknowledged: Callable[[Object], None] | None = None

    @property
    def session_id(self) -> str | None:
        return self.http.headers.get("mcp-session-id") if self.http else None

    async def tell(self, method: str, params: Object) -> None:
        caller = self._active()
        if method == ACKNOWLEDGED and caller.on_acknowledged is not None:
            caller.on_acknowledged(params)
        elif not self._host.announce(method, params):
            self._host.submit(functools.partial(caller._send, method, params))
        await anyio.lowlevel.checkpoint()

    async def ask(self, method: str, params: Object, timeout: float | None) -> Object:
        """Wait for the client's answer. A failure is raised as the SDK's own error."""
        caller = self._active()
        try:
            if method == "ping" and caller.call is not None and caller.call.peer.revision.stateless:
                return {}  # That era has no pings, and a request is cancelled when its client goes away.
            if method in METHODS:
                peer = self.peer if caller.call is None else caller.call.peer
                params = shape_question({"method": method, "params": params}, peer, "")["params"]
            with anyio.move_on_after(timeout):
                if caller.suspension is not None and method in METHODS:
                    return await caller.suspension.ask({"method": method, "params": params})
                return await caller._request(method, params)
            raise ProtocolError(_TIMED_OUT, f"The client did not answer {method} in {timeout} s")
        except (ProtocolError, RemoteError) as error:
            raise self._host.error(error.code, error.message, error.data) from None
        except (CallError, Misuse) as error:
            raise self._host.error(INTERNAL_ERROR, str(error), None) from None

    async def interrupt_stream(self) -> None:
        if (call := self.call) is not None:
            self._host.submit(lambda now: call.session.interrupt_stream(call, 1, now=now))

    def _active(self) -> Caller:
        if self.call is None and (running := current.get(None)) is not None and running.peer is self.peer:
            return running
        return self

    def _send(self, method: str, params: Object, now: float) -> None:
        call, session = self.call, self.session
        try:
            if method == "notifications/progress":
                if call is not None:
                    total, message = params.get("total"), params.get("message")
                    call.session.progress(call, params["progress"], total=total, message=message, now=now)
            elif call is not None and not call.ended and method == "notifications/message":
                call.session.log(
                    call, params["level"], params.get("data"), logger=params.get("logger"), now=now
                )
            elif call is not None and not call.ended and "/" in method.removeprefix("notifications/"):
                call.session.notify(call, method, params, now=now)
            elif session.peer is self.peer and not session.closed and not session.link.congested:
                wanted = method != "notifications/message" or passes(params["level"], self.peer.log_level)
                if wanted:
                    session.requests.notify(method, params)
        except Misuse as error:
            log.warning("Dropped %s: %s", method, error)

    async def _request(self, method: str, params: Object) -> Object:
        """Ask by a request of the server's own, as the handshake era does."""
        session, call = self.session, self.call
        if session.peer is not self.peer:
            reason = "only a tool, a prompt or a resource that is being served can ask this client"
            raise ProtocolError(INVALID_REQUEST, f"Cannot send {method}: {reason}")
        if session.closed or session.draining:
            raise ProtocolError(INTERNAL_ERROR, f"Cannot send {method}: the connection is closing")
        outcomes: list[Object | CallError] = []
        ended = anyio.Event()

        def end(outcome: Object | CallError) -> None:
            outcomes.append(outcome)
            ended.set()

        def send(now: float) -> None:
            session.agenda.now = now
            session.remember_elicitation(params.get("elicitationId"))
            route = call.route if call is not None and call.pending else None
            requests.ask({"": {"method": method, "params": params}}, route, session.hub.limits.answer_timeout)

        requests = InputRequests(session.requests, lambda key, answer: end(answer), end)
        self._host.submit(send)
        try:
            await ended.wait()
        finally:
            self._host.submit(lambda now: requests.withdraw())
        if isinstance(outcomes[0], CallError):
            raise outcomes[0]
        return outcomes[0]
