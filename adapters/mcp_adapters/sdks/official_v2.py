"""The official SDK 2.x: `MCPServer` and the low-level `Server`. Its own `ServerRunner` runs each request."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from mcp import MCPError
from mcp.server._otel import OpenTelemetryMiddleware
from mcp.server.connection import Connection as SdkConnection
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.tools import Tool
from mcp.server.request_state import RequestStateBoundary
from mcp.server.runner import ServerRunner, aclose_shielded, modern_error_data
from mcp.shared.message import ServerMessageMetadata
from mcp.shared.subscriptions import event_to_notification
from mcp.shared.transport_context import TransportContext
from opentelemetry import trace

from mcp_core import REVISIONS, Misuse, ProtocolError
from mcp_core.wire.codec import Object

from .caller import Caller
from .sdk import LISTEN, Sdk, dump, need

_OWN_MIDDLEWARE = frozenset({OpenTelemetryMiddleware, RequestStateBoundary})
_UNTRACED = (type(None), trace.NoOpTracerProvider)


class OfficialV2(Sdk):
    """A server object of the official SDK 2.x."""

    stateless = True

    def __init__(self, server: Any, options: Any) -> None:
        super().__init__(server, options)
        need(self.low, "_request_handlers", "middleware", "lifespan", "get_tool_input_schema")
        if type(server) is MCPServer:
            need(server, "_extensions", "_handle_call_tool")
        need(SdkConnection, "from_envelope", "for_loop")
        need(trace, "_TRACER_PROVIDER")
        trace.get_tracer_provider()  # It loads any that the environment names, and is too slow for each call.
        for entry_point in (ServerRunner._on_request, ServerRunner._on_notify):
            inspect.signature(entry_point).bind("self", dctx=None, method="", params={})
        listen = self.low.get_request_handler(LISTEN)
        self._bus = listen and getattr(listen.handler, "_bus", None)
        if listen and self._bus is None:
            raise Misuse(f"this server cannot be run, since its handler of {LISTEN} is no ListenHandler")
        self._last_client: tuple[object, Any] = None, None

    def methods(self) -> list[str]:
        return list(self.low._request_handlers)

    def connect(self, caller: Caller, state: Any) -> _Connection:
        peer, outbound = caller.peer, _Dispatch(caller)
        if not peer.revision.stateless:
            own = SdkConnection.for_loop(outbound, session_id=caller.session_id)
        else:
            # One request after another describes the same client, and reading that is costly.
            described = peer.revision.name, peer.info, peer.capabilities
            if self._last_client[0] != described:
                self._last_client = described, SdkConnection.from_envelope(*described)
            own = SdkConnection.__new__(SdkConnection)
            vars(own).update(vars(self._last_client[1]), outbound=outbound, state={})
            own.exit_stack = contextlib.AsyncExitStack()
        return _Connection(_Runner(self.low, own, state, init_options=self.options))

    def error(self, code: int, message: str, data: Any = None) -> Exception:
        return MCPError(code=code, message=message, data=data)

    def may_ask(self, method: str, params: Object) -> bool:
        """In an `MCPServer` that nothing wraps or extends, only a tool that takes the context can ask."""
        server = self.server
        if method != "tools/call" or type(server) is not MCPServer or server._extensions:
            return True
        handler = self.low.get_request_handler(method).handler
        tool = server._tool_manager.get_tool(params["name"])
        return not (
            getattr(handler, "args", None) == (server._handle_call_tool,)
            and "call_tool" not in vars(server)
            and "call_tool" not in vars(server._tool_manager)
            and _OWN_MIDDLEWARE.issuperset(map(type, self.low.middleware))
            and type(tool) is Tool
            and not (tool.context_kwarg or tool.resolved_params)
        )

    def input_schema(self, name: str) -> Object | None:
        find = self.low.get_tool_input_schema
        return dict(schema) if find and (schema := find(name)) else None

    @contextlib.contextmanager
    def follow_notices(self, tell: Callable[[str, Object], object]) -> Iterator[None]:
        def take(event: Any) -> None:
            notice = dump(event_to_notification(event, {}))
            tell(notice["method"], notice["params"])

        with contextlib.ExitStack() as stack:
            if self._bus is not None:
                stack.callback(self._bus.subscribe(take))
            yield


class _Runner(ServerRunner[Any]):
    """Leaves out the SDK's spans while nothing records them, since they cost more than a small tool does."""

    def _compose_server_middleware(self, inner: Any) -> Any:
        idle = OpenTelemetryMiddleware if type(trace._TRACER_PROVIDER) in _UNTRACED else None
        for middleware in reversed(self.server.middleware):
            if type(middleware) is not idle:
                inner = _around(middleware, inner)
        return inner

    def _stamp_server_info(self, version: str, result: Object) -> Object:
        """The core names the server in each result, so the SDK's deep copy of its name would be wasted."""
        if "_meta" not in result and REVISIONS[version].stateless:
            result["_meta"] = {}
        return result


def _around(middleware: Any, inner: Any) -> Any:
    return lambda ctx: middleware(ctx, inner)


class _Connection:
    """The SDK's `Connection`, with the runner that serves it."""

    __slots__ = ("_runner",)

    def __init__(self, runner: _Runner) -> None:
        self._runner = runner

    async def request(self, caller: Caller, method: str, params: Object) -> Object:
        dispatch: Any = _Dispatch(caller)
        try:
            return await self._runner._on_request(dispatch, method, params or None)
        except Exception as error:
            known = modern_error_data(error)  # The SDK answers so in both eras.
            raise ProtocolError(known.code, known.message, dump(known).get("data")) from None

    def notify(self, caller: Caller, method: str, params: Object) -> Awaitable[None]:
        dispatch: Any = _Dispatch(caller)
        return self._runner._on_notify(dispatch, method, params or None)

    async def close(self) -> None:
        if self._runner.connection.exit_stack._exit_callbacks:  # type: ignore[attr-defined]
            await aclose_shielded(self._runner.connection)


class _Dispatch:
    """A `Caller` as the SDK's `DispatchContext`, through which its sessions talk to the client."""

    __slots__ = ("_caller", "message_metadata", "request_id")
    can_send_request = True

    def __init__(self, caller: Caller) -> None:
        self._caller, self.request_id = caller, caller.request_id
        self.message_metadata = caller.http and ServerMessageMetadata(
            request_context=caller.http, close_sse_stream=caller.interrupt_stream
        )

    @property
    def progress_token(self) -> Any:
        return self._caller.call and self._caller.call.meta.get("progressToken")

    @property
    def transport(self) -> TransportContext:
        http = self._caller.http
        kind = "streamable-http" if http else "stdio"
        return TransportContext(kind=kind, can_send_request=True, headers=http and http.headers)

    async def send_raw_request(self, method: str, params: Any, opts: Any = None) -> Object:
        return await self._caller.ask(method, dict(params or {}), (opts or {}).get("timeout"))

    async def notify(self, method: str, params: Any, opts: Any = None) -> None:
        await self._caller.tell(method, dict(params or {}))

    async def progress(self, progress: float, total: float | None = None, message: str | None = None) -> None:
        report = {"progress": progress, "total": total, "message": message}
        await self._caller.tell("notifications/progress", report)
