"""The official SDK 1.x: `FastMCP` and the low-level `Server`. It knows only the handshake era."""

from __future__ import annotations

import inspect
import logging
from importlib import import_module
from typing import Any, get_args

from mcp_core import ProtocolError
from mcp_core.errors import INVALID_PARAMS, METHOD_NOT_FOUND
from mcp_core.wire.codec import Object

from .caller import Caller
from .sdk import Sdk, dump, need

# These are imported by name, since the type checker sees version 2.
_mcp: Any = import_module("mcp")
_types: Any = import_module("mcp.types")
_low: Any = import_module("mcp.server.lowlevel.server")
_log = logging.getLogger("mcp.server")


class OfficialV1(Sdk):
    """A server object of the official SDK 1.x."""

    stateless = False

    def __init__(self, server: Any, options: Any) -> None:
        super().__init__(server, options)
        need(self.low, "request_handlers", "notification_handlers", "lifespan", "_tool_cache")
        need(_mcp, "McpError")
        need(_mcp.ServerSession, "_client_params")
        need(_low, "request_ctx", "Experimental", "ServerMessageMetadata")
        inspect.signature(self.low._handle_request).bind("message", "request", "session", "state", False)

    def methods(self) -> list[str]:
        return [_method(request) for request in self.low.request_handlers]

    def connect(self, caller: Caller, state: Any) -> _Connection:
        return _Connection(self.low, _Session(caller, self.options), state)

    def input_schema(self, name: str) -> Object | None:
        if self.server is not self.low and (tool := self.server._tool_manager.get_tool(name)):
            return dict(tool.parameters)
        listed = self.low._tool_cache.get(name)
        return None if listed is None else dict(listed.inputSchema)

    def error(self, code: int, message: str, data: Any = None) -> Exception:
        error: Exception = _mcp.McpError(_types.ErrorData(code=code, message=message, data=data))
        return error


def _method(message: Any) -> str:
    field = message.model_fields["method"]
    return str(next(iter(get_args(field.annotation)), field.default))


def _read(handlers: dict[Any, Any], method: str, params: Object) -> Any:
    """The message as the class that has a handler, or None. Raises `ValueError`."""
    kind = next((kind for kind in handlers if _method(kind) == method), None)
    return kind and kind.model_validate({"method": method, **({"params": params} if params else {})})


class _Session(_mcp.ServerSession):  # type: ignore[misc]
    """The SDK's session, with our `Caller` in the place of its streams."""

    def __init__(self, caller: Caller, options: Any) -> None:
        self._caller, self._init_options = caller, options

    async def send_request(
        self, request: Any, result_type: Any, request_read_timeout_seconds: Any = None, *_: Any, **__: Any
    ) -> Any:
        sent, timeout = dump(request), request_read_timeout_seconds
        answer = await self._caller.ask(
            sent["method"], sent.get("params", {}), timeout and timeout.total_seconds()
        )
        return result_type.model_validate(answer)

    async def send_notification(self, notification: Any, related_request_id: Any = None) -> None:
        sent = dump(notification)
        await self._caller.tell(sent["method"], sent.get("params", {}))


class _Responder:
    """Stands in for the SDK's `RequestResponder`, and keeps the response."""

    cancelled = False
    response: Any

    def __init__(self, caller: Caller, request: Any) -> None:
        self.request_id = caller.request_id
        self.request_meta = getattr(request.params, "meta", None)
        self.message_metadata = caller.http and _low.ServerMessageMetadata(
            request_context=caller.http, close_sse_stream=caller.interrupt_stream
        )

    async def respond(self, response: Any) -> None:
        self.response = response


class _Connection:
    """One session of a low-level server."""

    def __init__(self, low: Any, session: _Session, state: Any) -> None:
        self._low, self._session, self._state = low, session, state

    async def request(self, caller: Caller, method: str, params: Object) -> Object:
        try:
            if method == "initialize":
                self._session._client_params = _types.InitializeRequestParams.model_validate(params)
                return {}
            request = _read(self._low.request_handlers, method, params)
        except ValueError:
            raise ProtocolError(INVALID_PARAMS, "Invalid request parameters", "") from None
        if request is None:
            raise ProtocolError(METHOD_NOT_FOUND, "Method not found")
        responder = _Responder(caller, request)
        await self._low._handle_request(responder, request, self._session, self._state, False)
        response: Object = dump(responder.response)
        if isinstance(responder.response, _types.ErrorData):
            raise ProtocolError(response["code"], response["message"], response.get("data"))
        return response

    async def notify(self, caller: Caller, method: str, params: Object) -> None:
        try:
            if notification := _read(self._low.notification_handlers, method, params):
                await self._low.notification_handlers[type(notification)](notification)
        except Exception:
            _log.exception("The handler of %s failed", method)

    async def close(self) -> None:
        """The session holds nothing open."""
