"""Two tools that never change, through which a host that never refreshes can use every tool there is."""

import re

from ..protocol.lists import TOOLS
from ..protocol.shapes import text_block
from ..server.call import ServerCall
from ..server.entry import Entry
from ..server.registry import Registry
from ..wire.codec import Object, encode

_DEFAULT_MATCHES = 20
_WORD = re.compile(r"[^\W_]+")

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
    return [Entry("tools", SEARCH), Entry("tools", CALL)]


def wrap(params: Object) -> Object:
    """Turn the params of an unwrapped call back into those of `call_tool`, as its client sent them."""
    inner = {"name": params["name"], "arguments": params["arguments"] or {}}
    return {**params, "name": CALL["name"], "arguments": inner}


def search(call: ServerCall, registry: Registry) -> Object:
    """Run `search_tools`. A word in a tool's name counts for more than one in its title or description."""
    words = set(_WORD.findall(call.arguments.get("query", "").casefold()))
    scored = []
    for name, entry in registry.entries[TOOLS].items():
        text = f"{entry.item.get('title') or ''} {entry.item.get('description') or ''}".casefold()
        score = sum(3 * (word in name.casefold()) + (word in text) for word in words)
        if score or not words:
            scored.append((-score, name, entry.item))
    scored.sort(key=lambda match: match[:2])
    shown = scored[: int(call.arguments.get("limit", _DEFAULT_MATCHES))]
    tools = [
        {key: value for key, value in item.items() if key not in ("icons", "execution")}
        for _, _, item in shown
    ]
    found = {"tools": tools, "total": len(scored)}
    return {"content": [text_block(encode(found).decode())], "structuredContent": found}
