"""Payloads, rewritten into the form that a peer's revision can read. Unknown fields pass through."""

from typing import Any

from ..revisions import Revision
from ..wire.codec import Object, encode, member

_NEWER_CONTENT = ("audio", "resource_link")
_SCHEMA_ROOT_KEYS = ("$schema", "$defs", "definitions")


def shape_item(item: Object, revision: Revision) -> Object:
    """A tool, prompt, resource or template in a list."""
    if not revision.absent_fields.isdisjoint(item):
        item = {key: value for key, value in item.items() if key not in revision.absent_fields}
    if _wraps_output(item, revision):
        schema = _rebased(item["outputSchema"])
        # References start at the root, so definitions move up to the new one.
        root = {key: schema[key] for key in _SCHEMA_ROOT_KEYS if key in schema}
        inner = {key: value for key, value in schema.items() if key not in root}
        wrapped = {**root, "type": "object", "properties": {"result": inner}, "required": ["result"]}
        item = {**item, "outputSchema": wrapped}
    return item


def shape_tool_result(result: Object, tool: Object, revision: Revision) -> Object:
    if "structuredContent" in result and revision.structured != "any":
        value = result["structuredContent"]
        if revision.structured == "none":
            result = {key: value for key, value in result.items() if key != "structuredContent"}
            result["content"] = result["content"] or [text_block(encode(value).decode())]
        elif type(value) is not dict or _wraps_output(tool, revision):
            result = {**result, "structuredContent": {"result": value}}
    if "resource_link" in revision.content_types:
        return result
    return {**result, "content": [shape_block(block, revision) for block in result["content"]]}


def shape_messages(messages: list[Any], revision: Revision) -> list[Any]:
    """The messages of a prompt."""
    return [{**message, "content": shape_block(message.get("content"), revision)} for message in messages]


def shape_block(block: Any, revision: Revision) -> Any:
    kind = member(block, "type")
    if kind not in _NEWER_CONTENT or kind in revision.content_types:
        return block
    if kind == "resource_link":
        return text_block(f"{block.get('name')}: {block.get('uri')}")
    # An embedded resource can carry the sound whole.
    resource = {"uri": "audio:content", "mimeType": block.get("mimeType"), "blob": block.get("data")}
    return {"type": "resource", "resource": resource}


def text_block(text: str) -> Object:
    return {"type": "text", "text": text}


def tool_error(message: str) -> Object:
    return {"content": [text_block(message)], "isError": True}


def _rebased(node: Any) -> Any:
    """A schema whose references to itself still hold once it stands under the property `result`."""
    if type(node) is list:
        return [_rebased(child) for child in node]
    if type(node) is not dict:
        return node
    rebased = {key: _rebased(child) for key, child in node.items()}
    if type(reference := node.get("$ref")) is str:
        start, _, path = reference.partition("/")
        if start == "#" and path.partition("/")[0] not in _SCHEMA_ROOT_KEYS:
            rebased["$ref"] = f"#/properties/result{reference[1:]}"
    return rebased


def _wraps_output(tool: Object, revision: Revision) -> bool:
    """Until SEP-2106, structured content had to be an object, so any other value goes under `result`."""
    schema = tool.get("outputSchema")
    return revision.structured == "objects" and type(schema) is dict and schema.get("type") != "object"
