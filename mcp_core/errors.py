"""Errors, sorted by whose fault they are.

`Misuse` is the caller's and is raised. A `CallError` says why a request failed, and is delivered in a
`Failed` action. `ProtocolError` and `ToolError` are what a handler answers with.
"""

import json
from typing import Any

from .text import excerpt

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
RESOURCE_NOT_FOUND = -32002
HEADER_MISMATCH = -32020
MISSING_CAPABILITY = -32021
UNSUPPORTED_VERSION = -32022
URL_ELICITATION_REQUIRED = -32042

_LONGEST_RETRY = 3600


class McpError(Exception):
    """The base of every error in this library."""


class Misuse(McpError, ValueError):
    """The local caller asked for something that cannot be done. Nothing was changed."""


def check_type(name: str, value: object, kind: type) -> None:
    """For an argument that would otherwise fail later, and far from its cause."""
    if not isinstance(value, kind):
        raise Misuse(f"{name} must be of the type {kind.__name__}, not {type(value).__name__}")


def needs_extra(feature: str, extra: str) -> str:
    """The package is not on PyPI, so the command must not ask an index for its name."""
    return f"{feature} needs the extra {extra}: in a clone of mcp-sansio, run pip install '.[{extra}]'"


class ToolError(McpError):
    """Ends a tool call with an `isError` result that carries this message to the model."""


class ProtocolError(McpError):
    """Ends a request with a JSON-RPC error."""

    def __init__(self, code: int, message: str, data: Any = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.data = data

    def __reduce__(self) -> tuple[Any, ...]:
        # By default `args` go back to `__init__`, which takes others. A process pool pickles what is raised.
        return Exception.__new__, (type(self), *self.args), vars(self)

    def to_wire(self) -> dict[str, Any]:
        error = {"code": self.code, "message": self.message}
        return error if self.data is None else {**error, "data": self.data}


class ResourceNotFound(ProtocolError):
    """There is no such resource. It is sent with the code that the client's revision uses."""

    def __init__(self, uri: str) -> None:
        super().__init__(INVALID_PARAMS, f"Resource not found: {excerpt(uri)}", {"uri": uri})


class UrlElicitationRequired(ProtocolError):
    """The user must visit `url` first; the client then makes the request again."""

    def __init__(self, message: str, url: str, elicitation_id: str | None = None) -> None:
        super().__init__(URL_ELICITATION_REQUIRED, message)
        self.url = url
        self.elicitation_id = elicitation_id
        self.state: Any = None
        """As in `InputRequired`, for the revisions in which this is a round."""


class CallError(McpError):
    """A request of ours ended without a result."""

    retry_after: float | None = None
    """The seconds that the server asked us to wait, if its refusal had a `Retry-After`."""


def retry_delay(outcome: object, delay: float) -> float:
    """The wait before a request that ended so is made again: `delay`, or longer if the server asked."""
    asked = outcome.retry_after if isinstance(outcome, CallError) else None
    return max(delay, min(asked or 0, _LONGEST_RETRY))


class RemoteError(CallError):
    """The peer answered with a JSON-RPC error."""

    def __init__(self, code: int, message: str, data: Any = None) -> None:
        super().__init__(code, message, data)
        self.code = code
        self.message = message
        self.data = data

    def __str__(self) -> str:
        return f"{excerpt(self.message, 1000)} (error {self.code})"


class BadResponse(CallError):
    """The peer's answer broke the protocol, or the schema that the peer itself published."""


class CallTimeout(CallError, TimeoutError):
    """No answer came in time. The remote work was cancelled."""


class CallCancelled(CallError):
    """The call was cancelled."""


class ConnectionLost(CallError, ConnectionError):
    """The connection ended or could not be made. A call that was sent may have run."""


class HttpError(CallError):
    """An HTTP exchange failed with a status and no JSON-RPC answer."""

    def __init__(self, status: int, body: str, retry_after: float | None = None) -> None:
        super().__init__(status, body)
        self.status = status
        self.body = body
        self.retry_after = retry_after

    def __str__(self) -> str:
        try:
            reason = json.loads(self.body)["error"]["message"]
        except (ValueError, LookupError, TypeError, RecursionError):
            reason = self.body
        text = f"HTTP {self.status}: {excerpt(reason, 500)}" if reason else f"HTTP {self.status}"
        return f"{text} (retry after {self.retry_after:.0f} s)" if self.retry_after else text


class AuthError(CallError):
    """An OAuth token could not be had. The request that needed it did not run."""


class LoginRequired(AuthError):
    """Only the user can get a token, and they could not be asked. `scopes` are more that it must have."""

    def __init__(self, url: str, scopes: tuple[str, ...] = ()) -> None:
        super().__init__(url, scopes)
        self.url = url
        self.scopes = scopes

    def __str__(self) -> str:
        return f"{self.url} needs a login" + (
            f" with the scopes {' '.join(self.scopes)}" if self.scopes else ""
        )


class Unsupported(CallError):
    """The call needs something that one of the two sides does not offer."""


class LimitExceeded(CallError):
    """The call ran into one of the `Limits`; the message names it."""
