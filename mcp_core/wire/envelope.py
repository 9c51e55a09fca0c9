"""JSON-RPC envelopes: what kind of message is this, and is it well formed?

MCP is stricter than JSON-RPC: an id is never null, and params and results are objects
(2026-07-28, basic/index).
"""

import re
from typing import Any, Literal, TypeAlias

from attrs import define

from ..errors import INVALID_PARAMS, INVALID_REQUEST, BadResponse, CallError, ProtocolError, RemoteError
from ..revisions import Revision
from ..text import excerpt
from .codec import Object

Id: TypeAlias = int | str
Kind: TypeAlias = Literal["request", "notification", "response", "unknown", "foreign", "glued"]

_WHOLE = re.compile(r"(-?[0-9]{1,18})(?:\.0)?")


@define
class IncomingRequest:
    """A request, or with no id a notification."""

    id: Id | None
    method: str
    params: Object


@define
class IncomingResponse:
    """A result or an error, for a request of ours."""

    id: Id | None
    outcome: Object | CallError


@define
class Malformed:
    """A message that cannot be used, with as much as could be learnt of it."""

    kind: Kind
    """What it was meant to be. `foreign` shows no sign of being JSON-RPC, like a log line. `glued` is
    text with a whole message behind it, which may be meant or only quoted."""
    id: Id | None
    code: int
    reason: str
    evidence: str
    method: str | None = None
    """Of a request or a notification that is `glued`."""


def as_id(value: Any) -> Id | None:
    """Ids and progress tokens go by exact type: to a dict, `True`, `1.0` and `1` are one key."""
    return value if type(value) is int or type(value) is str else None


def parse(message: Any) -> IncomingRequest | IncomingResponse | Malformed:
    if type(message) is not dict:
        if isinstance(message, Malformed):
            return message
        return Malformed("foreign", None, INVALID_REQUEST, "a message must be an object", excerpt(message))
    method = message.get("method")
    id = message.get("id")
    if type(id) is not int and type(id) is not str:
        id = None
    if type(method) is not str or message.get("jsonrpc") != "2.0":
        return _parse_other(message, id)
    if id is None and "id" in message:
        return _malformed("request", message, "a request's id must be a string or an integer")
    params = message.get("params")
    if type(params) is not dict:
        if params is not None:
            kind: Kind = "notification" if id is None else "request"
            return _malformed(kind, message, "params must be an object", INVALID_PARAMS)
        params = {}
    return IncomingRequest(id, method, params)


def _parse_other(message: Object, id: Id | None) -> IncomingResponse | Malformed:
    result, error = message.get("result"), message.get("error")
    if message.get("method") is not None:
        if "jsonrpc" not in message:
            return _malformed("foreign", message, 'a message must have "jsonrpc": "2.0"')
        return _malformed("request", message, 'a request needs "jsonrpc": "2.0" and a string for its method')
    # Some libraries, such as Gson, hold every number as a float, and so send our 5 back as 5.0.
    if type(echoed := message.get("id")) is float and echoed.is_integer():
        id = int(echoed)
    if type(error) is dict:
        return IncomingResponse(id, remote_error(error))
    if error is None and type(result) is dict:
        return IncomingResponse(id, result)
    if "jsonrpc" not in message:
        return _malformed("foreign", message, "this is not a JSON-RPC message")
    if error is not None:
        return _malformed("response", message, "the response's error is not an object")
    if "result" in message:
        return _malformed("response", message, "the response's result is not an object")
    return _malformed("unknown", message, "the message has no method, result or error")


def _malformed(kind: Kind, message: Object, reason: str, code: int = INVALID_REQUEST) -> Malformed:
    return Malformed(kind, as_id(message.get("id")), code, reason, excerpt(message))


def remote_error(error: Any) -> CallError:
    code = error.get("code") if type(error) is dict else None
    if type(code) in (float, str) and (whole := _WHOLE.fullmatch(str(code))):
        code = int(whole[1])
    if type(code) is not int:
        return BadResponse(f"the peer sent an error with no integer code: {excerpt(error)}")
    message = error.get("message")
    return RemoteError(code, message if type(message) is str else "", error.get("data"))


def notification(method: str, params: Object | None = None) -> Object:
    message = {"jsonrpc": "2.0", "method": method}
    return {**message, "params": params} if params else message


def response(id: Id | None, outcome: Object | ProtocolError, revision: Revision) -> Object:
    if not isinstance(outcome, ProtocolError):
        return {"jsonrpc": "2.0", "id": id, "result": outcome}
    if id is None and not revision.null_ids:
        return {"jsonrpc": "2.0", "error": outcome.to_wire()}
    return {"jsonrpc": "2.0", "id": id, "error": outcome.to_wire()}


def with_meta(payload: Object, meta: Object) -> Object:
    """A copy of params or a result, with these keys added to its `_meta`."""
    own = payload.get("_meta")
    return {**payload, "_meta": {**own, **meta} if type(own) is dict else meta}
