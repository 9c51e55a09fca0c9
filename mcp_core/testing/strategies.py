"""Hypothesis strategies for what a peer may send. This module needs the `testing` extra."""

import functools
import json
from typing import Any

from ..errors import needs_extra
from ..protocol import inputs
from ..protocol.lists import NOTICES
from ..protocol.meta import CLIENT_CAPABILITIES, LOG_LEVEL, RELATED_TASK, SUBSCRIPTION, VERSION
from ..protocol.tasks import STATUS_NOTICE, TRANSITIONS
from ..revisions import REVISIONS
from ..server.dispatch import METHODS

try:
    from hypothesis import strategies as st
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(needs_extra(__name__, "testing"), name=error.name) from None
from ..wire.codec import Object

__all__ = [
    "garbage",
    "ids",
    "json_objects",
    "json_values",
    "line",
    "messages",
    "near_misses",
    "splits",
    "strings",
    "tools",
]

_REQUESTS = sorted({*inputs.METHODS, *(method for table in METHODS.values() for method in table)})
_NOTICES = [
    *NOTICES.values(),
    *STATUS_NOTICE.values(),
    "notifications/cancelled",
    "notifications/elicitation/complete",
    "notifications/initialized",
    "notifications/message",
    "notifications/progress",
    "notifications/resources/updated",
    "notifications/roots/list_changed",
    "notifications/subscriptions/acknowledged",
]
_FIELDS = [
    *("action", "argument", "arguments", "capabilities", "content", "contents", "cursor", "data", "error"),
    *("inputRequests", "inputResponses", "level", "message", "method", "name", "nextCursor", "notifications"),
    *("params", "pollInterval", "pollIntervalMs", "progress", "progressToken", "protocolVersion", "reason"),
    *("ref", "requestId", "requestState", "requestedSchema", "result", "resultType", "status", "task"),
    *("supportedVersions", "taskId", "tools", "total", "ttl", "ttlMs", "uri", "_meta"),
    *(CLIENT_CAPABILITIES, LOG_LEVEL, RELATED_TASK, SUBSCRIPTION, VERSION),
]
_WORDS = [*REVISIONS, *TRANSITIONS, *inputs.METHODS, "accept", "complete", "debug", "task"]


def line(message: Any) -> bytes:
    """Any JSON value as a line of a pipe, written without the core's codec."""
    return json.dumps(message).encode() + b"\n"


def strings() -> st.SearchStrategy[str]:
    """Any text, including line breaks and the lone surrogates that JavaScript peers send."""
    awkward = st.sampled_from(
        ["\ud800", "cut \ud83d", "\udfff tail", "\n", "\r\n", "\u2028", "\x00", "\ufeff"]
    )
    return st.text(max_size=12) | awkward


@functools.cache
def json_values(max_leaves: int = 8) -> st.SearchStrategy[Any]:
    """Anything that JSON can carry, including integers beyond 64 bits and beyond the range of a float."""
    return st.recursive(
        _scalars(),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(strings(), inner, max_size=3),
        max_leaves=max_leaves,
    )


def json_objects(max_leaves: int = 4) -> st.SearchStrategy[Object]:
    return st.dictionaries(strings(), json_values(max_leaves), max_size=3)


def ids() -> st.SearchStrategy[int | str]:
    """Valid request ids. Most are small, so that they collide with those in use."""
    return st.integers(0, 12) | st.integers(0, 12).map(str) | _integers() | strings()


@functools.cache
def messages() -> st.SearchStrategy[Object]:
    """Valid JSON-RPC messages with the protocol's methods and field names, but any values in those fields."""
    head, payload = {"jsonrpc": st.just("2.0")}, _payloads()
    codes = st.sampled_from([-32700, -32601, -32602, -32603, -32020, -32022, -32042, 0])
    error = st.fixed_dictionaries({"code": codes, "message": strings()}, optional={"data": payload})
    shapes: list[dict[str, st.SearchStrategy[Any]]] = [
        {"id": ids(), "method": st.sampled_from(_REQUESTS), "params": payload},
        {"method": st.sampled_from(_NOTICES), "params": payload},
        {"id": ids(), "result": payload},
        {"id": ids(), "error": error},
    ]
    return st.one_of([st.fixed_dictionaries({**head, **shape}) for shape in shapes])


@st.composite
def near_misses(draw: st.DrawFn, of: st.SearchStrategy[Object] | None = None) -> Any:
    """A message with one member, at any depth, left out or replaced by another value."""
    message = json.loads(json.dumps(draw(messages() if of is None else of)))
    places, parents = [], [message]
    for parent in parents:
        for key in list(parent) if type(parent) is dict else range(len(parent)):
            places.append((parent, key))
            if isinstance(parent[key], dict | list):
                parents.append(parent[key])
    parent, key = places[draw(st.integers(0, len(places) - 1))]
    if draw(st.integers(0, 3)):
        parent[key] = draw(json_values(2))
    else:
        del parent[key]
    return message


def garbage() -> st.SearchStrategy[bytes]:
    """One line, with its newline, that is no JSON-RPC message: noise, other JSON, or a message cut short."""
    noise = st.sampled_from(
        [
            b"Listening on port 3000",
            b"\xff\xfe",
            b"\xef\xbb\xbf",
            b"{",
            b"[]",
            b"NaN",
            b"[" * 2000,
            b"9" * 5000,
        ]
    )
    cut = st.builds(lambda message, size: line(message)[:-2][:size], messages(), st.integers(1, 80))
    lines = noise | st.binary(max_size=20) | json_values(3).map(line) | cut
    return lines.map(lambda data: data.replace(b"\n", b"") + b"\n")


def splits() -> st.SearchStrategy[list[int]]:
    """Sizes of pieces, for `Conditions.split`."""
    return st.lists(st.integers(1, 8) | st.integers(1, 300), min_size=1, max_size=4)


def tools(names: st.SearchStrategy[str] | None = None) -> st.SearchStrategy[Object]:
    """Tools as they are listed, valid in every revision."""
    field = st.fixed_dictionaries({"type": st.sampled_from(["string", "integer", "boolean"])})
    fields = st.dictionaries(st.sampled_from("xyz"), field, max_size=2)
    required: dict[str, st.SearchStrategy[Any]] = {
        "name": st.from_regex(r"[A-Za-z0-9_.-]{1,12}", fullmatch=True) if names is None else names,
        "inputSchema": st.fixed_dictionaries({"type": st.just("object")}, optional={"properties": fields}),
    }
    return st.fixed_dictionaries(required, optional={"description": strings()})


def _integers() -> st.SearchStrategy[int]:
    return st.integers() | st.sampled_from([2**53 + 1, 2**63, 2**64, -(2**63) - 1, 10**30, 10**400])


def _scalars() -> st.SearchStrategy[Any]:
    floats = st.floats(allow_nan=False, allow_infinity=False)
    return st.none() | st.booleans() | _integers() | floats | strings()


def _payloads() -> st.SearchStrategy[Object]:
    fields = st.sampled_from(_FIELDS)
    values = st.recursive(
        st.integers(0, 12) | st.sampled_from(_WORDS) | _scalars(),
        lambda inner: st.lists(inner, max_size=2) | st.dictionaries(fields, inner, max_size=3),
        max_leaves=4,
    )
    return st.dictionaries(fields, values, max_size=4)
