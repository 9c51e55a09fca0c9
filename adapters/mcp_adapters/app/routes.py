"""HTTP routes of the author's own: what their functions get, and how their values become responses."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl

import attrs
import h11

from mcp_core import Misuse, Principal, ProtocolError
from mcp_core.actions import Routed
from mcp_core.bindings.headers import JSON, Headers
from mcp_core.bindings.http_server.pages import Route
from mcp_core.bindings.http_server.settings import ENDPOINT, LEGACY_MESSAGES, LEGACY_STREAM
from mcp_core.errors import PARSE_ERROR
from mcp_core.machine.via import RequestHeaders
from mcp_core.wire.codec import DecodeError, check_values, decode, encode

from .job import Runtime, Step, log_failure
from .typed import to_json

_PATH = re.compile(r"(/[\w.~-]+)*/?", re.ASCII)
_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE")
_THE_SERVERS = {"connection", "content-length", "date", "transfer-encoding", "upgrade"}


class Request:
    """What the function of a route is given."""

    def __init__(self, action: Routed, runtime: Runtime) -> None:
        exchange = action.exchange
        self.method: str = exchange.method
        self.path: str = exchange.path
        self.query: Mapping[str, str] = dict(parse_qsl(exchange.query, keep_blank_values=True))
        """Of a name that is repeated, the last value."""
        self.headers: Mapping[str, str] = RequestHeaders(exchange.headers)
        """By name in any letter case."""
        self.body: bytes = action.body
        self.principal: Principal | None = exchange.principal
        self.lifespan: Any = runtime.lifespan
        """What the server's lifespan hook yielded."""
        self._limits = runtime.hub.limits

    def json(self) -> Any:
        """The body as JSON. If it is not, this raises `ProtocolError`, which gives the client a 400."""
        try:
            check_values(self.body, self._limits.message_values)
            return decode(self.body, self._limits.nesting)
        except DecodeError as error:
            raise ProtocolError(PARSE_ERROR, str(error).replace("the message", "The body", 1)) from None


@attrs.frozen
class Response:
    """What the function of a route returns to set a status or headers. `body` is text, bytes or JSON."""

    body: Any = None
    status: int = 200
    headers: Mapping[str, str] = attrs.field(factory=dict)


def route_for(
    path: str, function: Callable[..., Any], methods: Iterable[str], public: bool
) -> tuple[str, Route]:
    """The route, and its path as the core looks it up."""
    if not path or not _PATH.fullmatch(path):
        raise Misuse(
            f"a route has a fixed path of letters, digits and -._~, such as /hooks/git, not {path!r}"
        )
    path = path.removesuffix("/") or "/"
    if path in (ENDPOINT, LEGACY_STREAM, LEGACY_MESSAGES):
        raise Misuse(f"the path {path} is one of the protocol's own")
    wanted = {method.upper() for method in ([methods] if isinstance(methods, str) else methods)}
    if not wanted or not wanted.issubset(_METHODS):
        raise Misuse(f"the methods of a route are any of {', '.join(_METHODS)}")
    wanted |= {"HEAD"} if "GET" in wanted else set()
    return path, Route(function, tuple(method for method in _METHODS if method in wanted), public)


def answered(action: Routed, value: Any) -> Step:
    """The step that sends a function's value. Raises `Misuse` if that is no valid response."""
    response = value if isinstance(value, Response) else Response(value, 204 if value is None else 200)
    body, kind = _encoded(response.body)
    headers: Headers = {"content-type": kind} if body else {}
    headers |= {name.lower(): text for name, text in response.headers.items()}
    if ours := _THE_SERVERS & headers.keys():
        raise Misuse(f"the server sets the header {min(ours)} itself")
    try:
        status = h11.Response(
            status_code=HTTPStatus(response.status), headers=list(headers.items())
        ).status_code
    except (ValueError, TypeError, h11.ProtocolError):  # Their messages would quote a header's value.
        raise Misuse(
            "a response needs a standard status from 200 up, and headers of printable ASCII"
        ) from None
    if body and status in (204, 304):
        raise Misuse(f"a response with the status {status} has no body")
    return lambda now: action.answer(status, headers, body, now=now)


def failed(action: Routed, error: BaseException) -> Step:
    if isinstance(error, ProtocolError):
        return answered(action, Response(error.message, 400))
    log_failure(f"the route {action.exchange.path}", error)
    return answered(action, Response("Internal error. The server's log has the cause.", 500))


def _encoded(body: Any) -> tuple[bytes, str]:
    if body is None or isinstance(body, bytes):
        return body or b"", "application/octet-stream"
    if isinstance(body, str):
        return body.encode(), "text/plain; charset=utf-8"
    return encode(to_json(body)), JSON
