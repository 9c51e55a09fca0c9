"""Another SDK's server while it runs: its lifespan's state, its sessions, and the route of each request."""

from __future__ import annotations

import contextlib
import contextvars
import functools
from collections.abc import AsyncIterator, Callable
from typing import Any

import anyio
import attrs
from anyio.abc import TaskGroup

from mcp_core import (
    REVISIONS,
    Action,
    InputRequired,
    Interceptor,
    Limits,
    Notified,
    Peer,
    ProtocolError,
    ServerCall,
    ServerSession,
    Unsubscribed,
    UrlElicitationRequired,
)
from mcp_core.errors import INVALID_PARAMS, URL_ELICITATION_REQUIRED
from mcp_core.protocol.inputs import METHODS_WITH_ROUNDS
from mcp_core.wire.codec import Object, member

from ..aio.loop import Loop, Tasks
from ..aio.workers import in_context
from ..app.job import Runtime, Step, log, variables
from .caller import Caller, current
from .http import admit, http_request, with_token
from .sdk import LISTEN, Connection, Sdk
from .suspension import TICKET, Suspensions

_HANDSHAKE = REVISIONS["2025-11-25"]
_ASKABLE = frozenset({"elicitation", "sampling", "roots"})
_ROUND = ("requestState", "inputResponses")
_UNNAMED = {"name": "unknown", "version": "0"}


@contextlib.asynccontextmanager
async def run(sdk: Sdk, limits: Limits, announce: Callable[[str, Object], bool]) -> AsyncIterator[Running]:
    """Enter the server's own lifespan."""
    before = contextvars.copy_context()
    async with sdk.low.lifespan(sdk.low) as state, anyio.create_task_group() as tasks:
        after = contextvars.copy_context()
        settings = [(name, value) for name, value in after.items() if before.get(name, after) is not value]
        running = Running(sdk, state, settings, tasks, limits, announce)
        try:
            with sdk.follow_notices(announce):
                yield running
        finally:
            tasks.cancel_scope.cancel()
            await running.close()


@attrs.define
class _Session:
    """The SDK's side of a session. It is told of the handshake and the log level when it next has work."""

    peer: Peer
    connection: Connection
    log_level: str | None = "info"
    ready: bool = False
    greeting: anyio.Lock = attrs.Factory(anyio.Lock)


class Running(Interceptor):
    """Hands requests to the SDK. As an interceptor it only listens, for notifications and closed sessions."""

    submit: Callable[[Step], None]

    def __init__(
        self,
        sdk: Sdk,
        state: Any,
        settings: list[tuple[contextvars.ContextVar[Any], Any]],
        tasks: TaskGroup,
        limits: Limits,
        announce: Callable[[str, Object], bool],
    ) -> None:
        self.announce = announce
        self.error: Callable[[int, str, Any], Exception] = sdk.error
        self._sdk = sdk
        self._state = state
        self._settings = settings
        """The context variables that the lifespan set, which the SDK's handlers inherit."""
        self._limits = limits
        self._authorization = sdk.authorization()
        self._methods = frozenset(sdk.methods())
        self._suspensions = Suspensions(tasks)
        self._sessions: dict[ServerSession, _Session] = {}
        self._subscribers: dict[str, tuple[Caller, Connection]] = {}
        """For each URI that the SDK's `resources/subscribe` was told of, who subscribed last."""
        self._background = Tasks(Loop())
        self._closed = False

    def listen_to(self, runtime: Runtime) -> None:
        """For a mounted server, which meets its runtime only with its first request."""
        if "submit" not in vars(self):
            runtime.submit(lambda now: runtime.hub.intercept(self, now=now))

    async def close(self) -> None:
        self._closed = True
        self._subscribers.clear()
        self._background.cancel()
        await self._background.join(self._limits.exit_timeout)
        while self._sessions:
            await self._sessions.popitem()[1].connection.close()

    # Requests.

    def handles(self, method: str) -> bool:
        return method in self._methods

    async def forward(self, call: ServerCall, method: str, params: Object) -> Object | InputRequired:
        """Serve a request that may take rounds."""
        caller = await self._admitted(call)
        if not call.peer.revision.stateless or method not in METHODS_WITH_ROUNDS:
            return await self._request(caller, method, params)
        if call.state is not None:
            state = member(call.state, "state") or {}
            if TICKET in state:
                return _as_round(await self._suspensions.resume(call, state[TICKET]))
            params = {key: value for key, value in params.items() if key not in _ROUND}
            if answers := {key: call.answers[key] for key in state.get("asked", ()) if key in call.answers}:
                params["inputResponses"] = answers
            if state.get("own") is not None:
                params["requestState"] = state["own"]
        # A task costs as much as a small call, and only a handler that asks needs one.
        if _ASKABLE.isdisjoint(call.peer.capabilities) or not self._sdk.may_ask(method, params):
            return _as_round(await self._request(caller, method, params))
        work = functools.partial(self._request, caller, method, params)
        return _as_round(await self._suspensions.start(caller, work))

    async def page(self, call: ServerCall, method: str, cursor: str | None) -> Object:
        params = {} if cursor is None else {"cursor": cursor}
        return await self._request(await self._admitted(call), method, _with_meta(params, call))

    async def subscribe(self, call: ServerCall, uri: str) -> None:
        """Raises `ProtocolError` unless the SDK's handlers and middleware let the client follow this."""
        caller, stateless = await self._admitted(call), call.peer.revision.stateless
        if stateless and LISTEN in self._methods:
            await self._listen(caller, call, uri)
        if "resources/subscribe" in self._methods:
            if stateless:
                caller.peer = attrs.evolve(call.peer, revision=_HANDSHAKE)
            connection = await self._connection(caller)
            current.set(caller)
            await connection.request(caller, "resources/subscribe", {"uri": uri})
            if "resources/unsubscribe" in self._methods:
                self._subscribers[uri] = caller, connection

    # As an interceptor.

    def action(self, action: Action) -> Action:
        if type(action) is Notified and not self._closed:
            if len(self._background) < self._limits.running_calls:
                self._background.spawn(self._notify, action)
        elif type(action) is Unsubscribed and (found := self._subscribers.pop(action.uri, None)):
            self._background.spawn(self._unsubscribe, *found, action.uri)
        return action

    def session_closed(self, session: ServerSession) -> None:
        if not self._closed and (ended := self._sessions.pop(session, None)):
            self._background.spawn(ended.connection.close)

    async def _admitted(self, call: ServerCall) -> Caller:
        for name, value in self._settings:
            name.set(value)
        via, http = call.via, None
        if via is not None or call.principal is not None:
            headers = with_token(call.headers, call.principal)
            http = http_request(headers, "POST", getattr(via, "path", "/mcp"), getattr(via, "query", ""))
            if self._authorization is not None:
                await admit(self._authorization, http)
        return Caller(self, call.session, call.peer, call, http)

    async def _request(self, caller: Caller, method: str, params: Object) -> Object:
        current.set(caller)
        if not caller.peer.revision.stateless:
            return await (await self._connection(caller)).request(caller, method, params)
        connection = self._sdk.connect(caller, self._state)
        try:
            if not self._sdk.stateless:
                await self._greet(connection, caller)
            return await connection.request(caller, method, params)
        except ProtocolError as error:
            asked = error.code == URL_ELICITATION_REQUIRED and member(error.data, "elicitations")
            if asked and method in METHODS_WITH_ROUNDS:
                raise UrlElicitationRequired(asked[0]["message"], asked[0]["url"]) from None
            raise
        finally:
            await connection.close()

    async def _connection(self, caller: Caller) -> Connection:
        """The SDK's session for a client of the handshake era. Each replica makes its own."""
        known, peer = self._sessions.get(caller.session), caller.peer
        if known is None or known.peer is not peer:
            standing = Caller(self, caller.session, peer, None, caller.http)
            known = _Session(peer, self._sdk.connect(standing, self._state))
            if peer is caller.session.peer and not caller.session.closed:
                self.session_closed(caller.session)
                self._sessions[caller.session] = known
        if not known.ready:
            async with known.greeting:
                if not known.ready:
                    await self._greet(known.connection, caller)
                    known.ready = True
                    announcer = Caller(self, caller.session, peer, None, caller.http)
                    await known.connection.notify(announcer, "notifications/initialized", {})
        if known.log_level != peer.log_level:
            known.log_level = peer.log_level
            if "logging/setLevel" in self._methods and peer.log_level is not None:
                await known.connection.request(caller, "logging/setLevel", {"level": peer.log_level})
        return known.connection

    async def _greet(self, connection: Connection, caller: Caller) -> None:
        """If the SDK's middleware refuses the client, so it does each of the client's requests."""
        peer = caller.peer
        hello = {"protocolVersion": peer.revision.name, "capabilities": peer.capabilities}
        greeter = Caller(self, caller.session, peer, caller.call, caller.http)
        greeter.request_id = 0 if caller.call is None else caller.call.id
        await connection.request(greeter, "initialize", {**hello, "clientInfo": peer.info or _UNNAMED})

    async def _listen(self, caller: Caller, call: ServerCall, uri: str) -> None:
        """Open a listen as far as its acknowledgement. The notices themselves come from the SDK's bus."""
        granted: list[str] = []
        with anyio.CancelScope() as scope:

            def acknowledged(params: Object) -> None:
                granted.extend(member(params, "notifications", "resourceSubscriptions") or ())
                scope.cancel()

            caller.on_acknowledged = acknowledged
            wanted = {"notifications": {"resourceSubscriptions": [uri]}}
            await self._request(caller, LISTEN, _with_meta(wanted, call))
        if not granted:
            raise ProtocolError(INVALID_PARAMS, "The server does not allow one of these subscriptions")

    async def _notify(self, action: Notified) -> None:
        async def deliver(session: ServerSession, peer: Peer) -> None:
            via, principal = action.via, getattr(action.via, "principal", None)
            http = None if via is None else http_request(with_token(via.headers, principal))
            if http is not None and self._authorization is not None:
                await admit(self._authorization, http)
            caller = Caller(self, session, peer, None, http)
            await (await self._connection(caller)).notify(caller, action.method, action.params)

        if isinstance(session := action.session, ServerSession):
            with contextlib.suppress(ProtocolError):
                await in_context(
                    variables(action.via), deliver(session, session.peer or Peer(_HANDSHAKE, {}))
                )

    async def _unsubscribe(self, caller: Caller, connection: Connection, uri: str) -> None:
        try:
            await connection.request(caller, "resources/unsubscribe", {"uri": uri})
        except ProtocolError as error:
            log.warning("The handler of resources/unsubscribe failed: %s", error)


def _with_meta(params: Object, call: ServerCall) -> Object:
    return {**params, "_meta": call.meta} if call.meta else params


def _as_round(result: Object | InputRequired) -> Object | InputRequired:
    """A handler of the SDK 2.x may end a round itself. Its own state then travels inside ours."""
    if isinstance(result, InputRequired) or result.get("resultType") != "input_required":
        return result
    asked = result.get("inputRequests") or {}
    return InputRequired(asked, {"own": result.get("requestState"), "asked": list(asked)})
