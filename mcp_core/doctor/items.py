"""What is wrong with an item or a result that a lenient client still takes, and a strict one refuses."""

import functools
from collections.abc import Iterator

from ..actions import Violation
from ..errors import Misuse
from ..limits import Limits
from ..protocol.lists import RESOURCES, TEMPLATES, TOOLS, Kind
from ..protocol.schemas import Schema
from ..protocol.uri_template import UriTemplate
from ..server.entry import ABSOLUTE_URI, TOOL_NAME
from ..wire.codec import Object
from .strict import quote


def _object(*required: str, **properties: Object) -> Object:
    return {"type": "object", "required": list(required), "properties": properties}


def _array(items: Object) -> Object:
    return {"type": "array", "items": items}


def _block(kind: str, *required: str, **properties: Object) -> Object:
    return {"if": _object("type", type={"const": kind}), "then": _object(*required, **properties)}


_TEXT, _FLAG, _NUMBER = {"type": "string"}, {"type": "boolean"}, {"type": "number"}
_NAMED = {
    "title": _TEXT,
    "description": _TEXT,
    "icons": _array(_object("src", src=_TEXT, mimeType=_TEXT, sizes=_array(_TEXT))),
    "_meta": _object(),
}
_HINTS = dict.fromkeys(("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"), _FLAG)
_ANNOTATIONS = _object(
    audience=_array({"enum": ["user", "assistant"]}), priority={**_NUMBER, "minimum": 0, "maximum": 1}
)
_BLOCKS = [
    _block("text", "text", text=_TEXT),
    _block("image", "data", "mimeType", data=_TEXT, mimeType=_TEXT),
    _block("audio", "data", "mimeType", data=_TEXT, mimeType=_TEXT),
    _block("resource_link", "uri", "name", uri=_TEXT, name=_TEXT),
    _block("resource", "resource", resource=_object("uri", uri=_TEXT)),
]
# What every revision agrees on. Unknown fields and kinds of content pass, and null is not absence.
_SHAPES = {
    "tools": _object(**_NAMED, outputSchema=_object(), annotations=_object(title=_TEXT, **_HINTS)),
    "prompts": _object(
        **_NAMED, arguments=_array(_object("name", name=_TEXT, description=_TEXT, required=_FLAG))
    ),
    "resources": _object(**_NAMED, mimeType=_TEXT, size=_NUMBER, annotations=_ANNOTATIONS),
    "resourceTemplates": _object(**_NAMED, mimeType=_TEXT, annotations=_ANNOTATIONS),
    "result": _object("content", content=_array({**_object("type"), "allOf": _BLOCKS}), isError=_FLAG),
}


@functools.cache
def _shape(name: str) -> Schema:
    return Schema(_SHAPES[name])


def result_problem(result: Object) -> str | None:
    """What is wrong with a tool's result, if anything."""
    return _shape("result").problem(result)


def audit(kind: Kind, item: Object, limits: Limits) -> Iterator[Violation]:
    key = item[kind.key]
    name = quote(key)
    if problem := _shape(kind.name).problem(item) or _address_problem(kind, key):
        yield Violation("malformed-item", f"{name} in the {kind.name}: {problem}", quote(item))
    if kind is not TOOLS:
        return
    if not TOOL_NAME.fullmatch(key):  # (SEP-986)
        yield Violation("bad-name", f"the tool {name} has a name that hosts may refuse", quote(item))
    for field in ("inputSchema", "outputSchema"):
        try:
            if type(item.get(field)) is dict:
                Schema(item[field], limits)
        except Misuse as error:
            yield Violation("bad-schema", f"the {field} of {name}: {error}", quote(item[field]))


def _address_problem(kind: Kind, key: str) -> str | None:
    if kind is TEMPLATES:
        try:
            UriTemplate(key)
        except ValueError as error:
            return str(error)
    return "a URI starts with a scheme" if kind is RESOURCES and not ABSOLUTE_URI.match(key) else None
