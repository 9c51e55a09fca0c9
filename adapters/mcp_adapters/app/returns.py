"""Turns a handler's value into its method's result.

Models are recognised by `to_wire`, to avoid an import.
"""

import base64
from typing import Any

from mcp_core import Misuse
from mcp_core.protocol.shapes import text_block
from mcp_core.wire.codec import Object, encode

from .typed import to_json, without_nan


def is_model(value: Any) -> bool:
    return hasattr(value, "to_wire")


def written(value: Any) -> tuple[Any, str]:
    """A value as JSON that can be sent, and as text."""
    plain = to_json(value)
    try:
        return plain, plain if isinstance(plain, str) else encode(plain).decode()
    except Misuse:
        plain = without_nan(plain)
        return plain, encode(plain).decode()


def as_text(value: Any) -> str:
    return written(value)[1]


def tool_result(value: Any) -> Object:
    """For a tool with no output schema, or one that built its result itself."""
    if value is None:
        return {"content": []}
    if is_model(value):
        wire: Object = value.to_wire()
        if "structuredContent" in wire:
            wire = {**wire, "structuredContent": written(wire["structuredContent"])[0]}
        return {"content": [wire]} if "type" in wire else {"content": [], **wire}
    if isinstance(value, list | tuple) and any(is_model(item) for item in value):
        return {"content": [_block(item) for item in value]}
    if isinstance(value, str | bytes):
        return {"content": [_block(value)]}
    plain, text = written(value)
    result: Object = {"content": [text_block(text)]}
    return {**result, "structuredContent": plain} if isinstance(plain, dict) else result


def prompt_result(value: Any, description: str | None) -> Object:
    if is_model(value) and "messages" in (wire := value.to_wire()):
        return dict(wire)
    messages = [_message(item) for item in (value if isinstance(value, list | tuple) else [value])]
    return (
        {"messages": messages} if description is None else {"description": description, "messages": messages}
    )


def resource_result(value: Any, uri: str, mime_type: str | None, meta: Object | None) -> Object:
    if is_model(value):
        wire: Object = value.to_wire()
        return wire if "contents" in wire else {"contents": [wire]}
    if isinstance(value, list | tuple) and value and all(is_model(item) for item in value):
        return {"contents": [item.to_wire() for item in value]}
    contents = _contents(value, uri, mime_type)
    return {"contents": [contents if meta is None else {**contents, "_meta": meta}]}


def _contents(value: Any, uri: str, mime_type: str | None) -> Object:
    if isinstance(value, bytes | bytearray | memoryview):
        blob = base64.b64encode(value).decode()
        return {"uri": uri, "mimeType": mime_type or "application/octet-stream", "blob": blob}
    default = "text/plain" if isinstance(value, str) else "application/json"
    return {"uri": uri, "mimeType": mime_type or default, "text": as_text(value)}


def _block(value: Any) -> Any:
    if isinstance(value, bytes):
        return {"type": "resource", "resource": _contents(value, "bytes:result", None)}
    return value.to_wire() if is_model(value) else text_block(as_text(value))


def _message(value: Any) -> Object:
    wire = to_json(value) if is_model(value) or isinstance(value, dict) else None
    if wire is None or "role" not in wire:
        return {"role": "user", "content": _block(value)}
    if wire["role"] not in ("user", "assistant"):
        raise ValueError(f"a prompt's message has the role user or assistant, not {wire['role']!r}")
    content = wire.get("content")
    return {**wire, "content": text_block(content) if isinstance(content, str) else content}
