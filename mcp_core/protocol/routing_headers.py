"""The HTTP headers that mirror a stateless request's body, so that proxies can route without parsing it.

See SEP-2243, and 2026-07-28, basic/transports/streamable-http.
"""

import base64
import contextlib
import re
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

from ..errors import HEADER_MISMATCH, Misuse, ProtocolError
from ..text import excerpt
from ..wire.codec import Object, member

Mirrors: TypeAlias = tuple[tuple[str, tuple[str, ...]], ...]
"""For each argument that a tool marks with `x-mcp-header`: its header's name and its path."""

DESCRIBED_IN = {"tools/call": "tools", "events/poll": "events", "events/stream": "events"}
"""For each method whose arguments may be mirrored, the list that has their `inputSchema` (also SEP-3415)."""

_NAME_FIELD = {
    **dict.fromkeys((*DESCRIBED_IN, "events/subscribe", "events/unsubscribe"), "name"),
    "prompts/get": "name",
    "resources/read": "uri",
    "tasks/get": "taskId",
    "tasks/update": "taskId",
    "tasks/cancel": "taskId",
}
_TOKEN = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_PLAIN = re.compile(r"(?:[!-~](?:[ -~]*[!-~])?)?")
_ENCODED = re.compile(r"=\?base64\?(.*)\?=")
_INTEGER = re.compile(r"(-?[0-9]{1,100})(?:\.0+)?")
_SCHEMA_MAPS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_DATA_KEYWORDS = ("const", "default", "enum", "examples")


def mirrors(schema: Any) -> Mirrors:
    """The marked arguments of an input schema. Raises `Misuse` for a mark that breaks the rules."""
    found: dict[str, tuple[str, tuple[str, ...]]] = {}
    for node, path in _marked(schema, ()):
        name, kinds = node["x-mcp-header"], node.get("type")
        kinds = [kind for kind in (kinds if type(kinds) is list else [kinds]) if kind != "null"]
        if type(name) is not str or not _TOKEN.fullmatch(name):
            problem = "is not a valid header name"
        elif name.lower() in found:
            problem = "is used twice"
        elif not path:
            problem = "is not on a property reached through properties alone"
        elif not kinds or any(kind not in ("string", "integer", "boolean") for kind in kinds):
            problem = "is not on a string, integer or boolean"
        else:
            found[name.lower()] = (f"Mcp-Param-{name}", path)
            continue
        raise Misuse(f"x-mcp-header {excerpt(repr(name), 60)} {problem}")
    return tuple(found.values())


def derive(method: str, params: Object, marked: Mirrors) -> list[tuple[str, str]]:
    """The headers for a request, from its final body."""
    return [(name, _encode(value)) for name, value in _mirrored(method, params, marked) if value is not None]


def verify(headers: Mapping[str, str], method: str, params: Object, marked: Mirrors) -> None:
    """Raise `ProtocolError` unless the headers, keyed in lower case, agree with the body."""
    for name, value in _mirrored(method, params, marked):
        sent = headers.get(name.lower())
        if sent is not None and sent == value and sent.isascii() and sent.isprintable() and "=" not in sent:
            continue  # That is not the encoded form, so there is nothing to decode.
        if sent is None and value is not None:
            raise ProtocolError(HEADER_MISMATCH, f"Header mismatch: the {name} header is missing")
        if sent is not None and not _agrees(_decode(sent, name), value):
            raise ProtocolError(HEADER_MISMATCH, f"Header mismatch: {name} differs from the request's body")


def _mirrored(method: str, params: Object, marked: Mirrors) -> Iterator[tuple[str, str | int | None]]:
    yield "Mcp-Method", method
    if method in _NAME_FIELD:
        yield "Mcp-Name", _primitive(params.get(_NAME_FIELD[method]))
    for name, path in marked:
        yield name, _primitive(member(params, "arguments", *path))


def _primitive(value: Any) -> str | int | None:
    if type(value) is float and value.is_integer():
        return int(value)
    return value if isinstance(value, str | int) else None


def _text(value: str | int) -> str:
    return str(value).lower() if type(value) is bool else str(value)


def _agrees(sent: str, value: str | int | None) -> bool:
    if type(value) is int:
        number = _INTEGER.fullmatch(sent)
        return number is not None and int(number[1]) == value
    return value is not None and sent == _text(value)


def _encode(value: str | int) -> str:
    text = _text(value)
    if _PLAIN.fullmatch(text) and not (text.startswith("=?base64?") and text.endswith("?=")):
        return text
    return f"=?base64?{base64.b64encode(text.encode('utf-8', 'surrogatepass')).decode()}?="


def _decode(sent: str, name: str) -> str:
    encoded = _ENCODED.fullmatch(sent) if name != "Mcp-Method" else None
    if encoded is not None:
        with contextlib.suppress(ValueError):
            return base64.b64decode(encoded[1], validate=True).decode("utf-8", "surrogatepass")
    elif sent.isascii() and (sent.isprintable() or sent.replace("\t", "").isprintable()):
        return sent
    raise ProtocolError(HEADER_MISMATCH, f"Header mismatch: {name} is not validly encoded")


def _marked(node: Any, path: tuple[str, ...] | None) -> Iterator[tuple[Object, tuple[str, ...] | None]]:
    """Every subschema with a mark, and its path if only `properties` lead to it."""
    if type(node) is list:
        for child in node:
            yield from _marked(child, None)
    elif type(node) is dict:
        if "x-mcp-header" in node:
            yield node, path
        for keyword, value in node.items():
            if keyword in _SCHEMA_MAPS and type(value) is dict:
                for name, child in value.items():
                    direct = keyword == "properties" and path is not None
                    yield from _marked(child, (*(path or ()), name) if direct else None)
            elif keyword not in _DATA_KEYWORDS:
                yield from _marked(value, None)
