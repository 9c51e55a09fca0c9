"""A handler's outcome, checked and written in the form that the client can read."""

from collections.abc import Collection
from typing import Any

from ..errors import (
    INTERNAL_ERROR,
    RESOURCE_NOT_FOUND,
    URL_ELICITATION_REQUIRED,
    Misuse,
    ProtocolError,
    ResourceNotFound,
    ToolError,
)
from ..protocol.arguments import Mender
from ..protocol.lists import Kind
from ..protocol.meta import HINTED
from ..protocol.schemas import Schema
from ..protocol.shapes import shape_messages, shape_tool_result, tool_error
from ..wire.codec import Object, is_number, member
from .call import ServerCall
from .entry import Entry

_COMPLETIONS = 100
"""The most values that one completion may have (2026-07-28, server/utilities/completion)."""
_UNASSIGNED_CODES = range(-32099, -32027)
"""The specification reserves these codes for itself, and has given them no meaning (2026-07-28, basic).

SEP-3415 has assigned the five that follow the revision's own.
"""


def shape_result(call: ServerCall, result: Object) -> Object:
    """Raises `Misuse` for a result that is not what the method, or the tool's own schema, promises."""
    method, revision, entry = call.method, call.peer.revision, call.entry
    if entry is None:
        return result
    if method == "tools/call":
        _need_list(result, "content")
        if entry.output is not None and not result.get("isError"):
            # A result must conform to the tool's output schema (2026-07-28, server/tools).
            if "structuredContent" not in result:
                raise Misuse(f"the tool {entry.key} has an outputSchema but gave no structured content")
            if entry.output.problem(result["structuredContent"]):
                result = {
                    **result,
                    "structuredContent": _mended(entry, entry.output, result["structuredContent"]),
                }
        return shape_tool_result(result, entry.item, revision)
    if method == "prompts/get":
        _need_list(result, "messages")
        return {**result, "messages": shape_messages(result["messages"], revision)}
    if method == "resources/read":
        _need_list(result, "contents")
        ttl, scope = result.get("ttlMs", 0), result.get("cacheScope", "private")
        if type(ttl) is not int or ttl < 0 or scope not in ("public", "private"):
            raise Misuse("ttlMs is an integer of zero or more, and cacheScope is public or private")
        return with_cache_hints(call, result)
    return _cut_completion(result, counted=entry.checked) if method == "completion/complete" else result


def shape_error(call: ServerCall, error: ToolError | ProtocolError) -> Object | ProtocolError:
    if isinstance(error, ProtocolError):
        # The codes -32002 and -32042 belong to the older revisions only (2026-07-28, basic; SEP-2164).
        revision = call.peer.revision
        if isinstance(error, ResourceNotFound) or error.code == RESOURCE_NOT_FOUND:
            return ProtocolError(revision.not_found_code, error.message, error.data)
        dropped = error.code == URL_ELICITATION_REQUIRED and not revision.elicitation_ids
        if dropped or (revision.stateless and error.code in _UNASSIGNED_CODES):
            return ProtocolError(INTERNAL_ERROR, error.message, error.data)
        return error
    return (
        tool_error(str(error)) if call.method == "tools/call" else ProtocolError(INTERNAL_ERROR, str(error))
    )


def shape_outcome(call: ServerCall, outcome: Object | ToolError | ProtocolError) -> Object | ProtocolError:
    """An interceptor's outcome. A result is in wire form already, and is sent as it is."""
    if isinstance(outcome, ToolError | ProtocolError):
        return shape_error(call, outcome)
    if type(outcome) is not dict:
        raise Misuse(f"an outcome is a dict or an error, not {type(outcome).__name__}")
    return outcome


def list_page(call: ServerCall, kind: Kind, cursor: Any, without: Collection[str] = ()) -> Object:
    """A page of the caller's view, `without` some keys. If it is sent as it is, no item is encoded again."""
    entries, cursor = call.view.page(kind, cursor, call.hub.page_size)
    if without:
        entries = [entry for entry in entries if entry.key not in without]
    items, _ = call.encoded = call.view.registry.written(kind, entries, call.peer.revision)
    return {kind.name: items} if cursor is None else {kind.name: items, "nextCursor": cursor}


def list_result(call: ServerCall, page: Object) -> Object:
    """A page of the registry's own. It promises hints unless an interceptor could change it unannounced."""
    return with_cache_hints(call, page if call.hub.intercepted else {**page, "_meta": {HINTED: True}})


def with_cache_hints(call: ServerCall, result: Object) -> Object:
    if not call.peer.revision.stateless:
        return {key: value for key, value in result.items() if key not in ("ttlMs", "cacheScope")}
    result = {**call.hub.cache_hints, **result}
    if call.hub.views is not None or (call.entry is not None and call.entry.scopes):
        result["cacheScope"] = "private"  # A shared cache would show it to those from whom it is kept.
    # A result that depends on the client's answers must not be cached (2026-07-28, server/utilities/caching).
    return {**result, "ttlMs": 0, "cacheScope": "private"} if call.round or call.answers else result


def _mended(entry: Entry, output: Schema, content: Any) -> Any:
    """Results are bent as arguments are: a database gives a decimal for a number, or None for a default."""
    if entry.mender is not None and entry.mender.convert:
        content = Mender(entry.item["outputSchema"]).mend(content)
    if problem := output.problem(content):
        raise Misuse(f"the result of the tool {entry.key} breaks its outputSchema: {problem}")
    return content


def _cut_completion(result: Object, *, counted: bool) -> Object:
    values = member(result, "completion", "values")
    if type(values) is not list or any(type(value) is not str for value in values):
        raise Misuse("a completion needs a list of strings for its values")
    if not counted and len(values) <= _COMPLETIONS:  # Somebody else's handler may not know the total.
        return result
    completion = {"total": len(values), **result["completion"]}
    completion.setdefault("hasMore", is_number(completion["total"]) and completion["total"] > len(values))
    if len(values) > _COMPLETIONS:
        completion.update(values=values[:_COMPLETIONS], hasMore=True)
    return {**result, "completion": completion}


def _need_list(result: Object, key: str) -> None:
    items = result.get(key)
    if type(items) is not list:
        raise Misuse(f"the result needs a list for {key}")
    for item in items:
        if type(item) is not dict:
            raise Misuse(f"each item of {key} must be an object, not {type(item).__name__}")
