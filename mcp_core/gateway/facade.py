"""Two tools that never change, through which a host that never refreshes can use every tool there is."""

from collections.abc import Iterable

from ..extensions import apps
from ..protocol.lists import TOOLS
from ..protocol.shapes import text_block
from ..server.call import ServerCall
from ..server.entry import Entry
from ..wire.codec import Object, encode
from .search_index import ToolIndex

FACADE = object()
"""The target of its two entries."""
_DEFAULT_MATCHES = 20

SEARCH: Object = {
    "name": "search_tools",
    "description": (
        "Search the tools that are available right now. They change over time, so search again rather than "
        "rely on an earlier result. Each match has the name and the input schema that call_tool needs."
    ),
    "inputSchema": {
        "type": "object",
        "properties": {
            "query": {
                "type": "string",
                "maxLength": 1000,
                "description": "Words to look for. None lists all.",
            },
            "limit": {"type": "integer", "minimum": 1, "default": _DEFAULT_MATCHES},
        },
    },
    "annotations": {"readOnlyHint": True},
}
CALL: Object = {
    "name": "call_tool",
    "description": "Call a tool that search_tools found.",
    "inputSchema": {
        "type": "object",
        "properties": {
            "name": {"type": "string", "description": "The tool's name, as search_tools gave it."},
            "arguments": {"type": "object", "description": "Arguments that fit the tool's input schema."},
        },
        "required": ["name"],
    },
}


def facade_entries() -> list[Entry]:
    return [Entry("tools", SEARCH, FACADE), Entry("tools", CALL, FACADE)]


def _has_facade(call: ServerCall) -> bool:
    entry = call.hub.registry.get(TOOLS, CALL["name"])
    return entry is not None and entry.target is FACADE


def usable_capabilities(call: ServerCall, declared: Object) -> Object:
    """A host finds a view in the listing of the tool that it calls, so behind the facade it shows none."""
    if not _has_facade(call):
        return declared
    groups = {key: declared[key] for key in ("extensions", "experimental") if type(declared.get(key)) is dict}
    return declared | {
        key: {name: settings for name, settings in group.items() if name != apps.IDENTIFIER}
        for key, group in groups.items()
    }


def unwrap(call: ServerCall, params: Object) -> Object:
    """The name and arguments inside a call of `call_tool`, or the params of any other request as they are."""
    wraps = call.method == "tools/call" and params.get("name") == CALL["name"] and _has_facade(call)
    return inner if wraps and type(inner := params.get("arguments")) is dict else params


def wrap(params: Object) -> Object:
    """Turn the params of an unwrapped call back into those of `call_tool`, as its client sent them."""
    inner = {"name": params["name"], "arguments": params["arguments"] or {}}
    return {**params, "name": CALL["name"], "arguments": inner}


def search(call: ServerCall, index: ToolIndex, visible: Iterable[Entry] | None) -> Object:
    """Run `search_tools` among the tools that the caller may see. None stands for all that are indexed."""
    limit = int(call.arguments.get("limit", _DEFAULT_MATCHES))
    best, total = index.search(call.arguments.get("query", ""), limit, visible)
    tools = [
        {key: value for key, value in entry.item.items() if key not in ("icons", "execution")}
        for entry in best
    ]
    found = {"tools": tools, "total": total}
    return {"content": [text_block(encode(found).decode())], "structuredContent": found}
