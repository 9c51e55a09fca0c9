"""Results that keep the promises of their schema, as the strictest clients read it.

The TypeScript client asserts `format`, and reads `pattern` as JavaScript does. It throws away a result that
fails either, although the tool has run.
"""

import contextlib
import re
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from typing import Any

from mcp_core.wire.codec import levels, member

from .shape import Schema, rewritten

_UNLIKE_JAVASCRIPT = re.compile(r"\\[wWbBAZz]|\(\?[Pa-z]")
_CLOCK = r"\d\d:\d\d:\d\d(\.\d+)?"


def keepable(schema: Schema, *, pydantic: bool) -> Schema:
    """An output schema without the keywords that a good Python value would break.

    A `duration` cannot be negative or have a fraction, and JavaScript's `\\w` has no accented letters,
    as that of `pydantic` has.
    """

    def keep(node: Schema, judged: list[str]) -> Schema:
        if node.get("format") == "duration":
            del node["format"]
        if pydantic and _UNLIKE_JAVASCRIPT.search(node.get("pattern", "")):
            del node["pattern"]
        return node

    result: Schema = rewritten(schema, keep)
    return result


def _zoned(moment: datetime) -> datetime:
    """Python takes a naive time to be local. RFC 3339 has no seconds in an offset, as old dates have."""
    try:
        moment = moment.astimezone()
    except (ValueError, OverflowError, OSError):  # Such as datetime.min, which no zone knows.
        return moment.replace(tzinfo=UTC)
    return moment.astimezone(UTC) if (moment.utcoffset() or timedelta()).seconds % 60 else moment


_FORMATS: dict[str, tuple[str, Callable[[str], str]]] = {
    "date-time": (rf"[\d-]{{10}}(.{_CLOCK})?", lambda text: _zoned(datetime.fromisoformat(text)).isoformat()),
    "time": (_CLOCK, lambda text: _zoned(datetime.fromisoformat(f"{date.today()}T{text}")).isoformat()[11:]),
    "date": (r"[\d-]{10}T.*", lambda text: text[:10]),  # A datetime is a date, to Python.
}
"""For each format, the texts that break it, and how each is written instead."""


class Formats:
    """Writes dates and times in the format that a schema gives their place."""

    def __init__(self, schema: Schema) -> None:
        self._root = schema
        self._leading: set[int] = set()
        """The parts of the schema under which there may be such a format. No other is followed."""
        nodes = [node for level in levels(schema) for node in level]
        if any(str(member(node, "format")) in _FORMATS for node in nodes):
            for node in reversed(nodes):
                children = node.values() if isinstance(node, dict) else node
                direct = str(member(node, "format")) in _FORMATS or member(node, "$ref")
                if direct or any(id(child) in self._leading for child in children):
                    self._leading.add(id(node))
        self.needed = bool(self._leading)

    def write(self, value: Any) -> Any:
        return self._write([self._root], value)

    def _write(self, schemas: list[Any], value: Any) -> Any:
        if self._leading.isdisjoint(map(id, schemas)):
            return value
        nodes = self._alternatives(schemas)
        if type(value) is dict:
            return {
                name: self._write(
                    [
                        node.get("properties", {}).get(name, node.get("additionalProperties"))
                        for node in nodes
                    ],
                    item,
                )
                for name, item in value.items()
            }
        if type(value) is list:
            return [
                self._write([_item_schema(node, index) for node in nodes], item)
                for index, item in enumerate(value)
            ]
        formats = [node.get("format") for node in nodes if "string" in node.get("type", ())]
        if type(value) is str and None not in formats:
            for name, (broken, write) in _FORMATS.items():
                is_fine = name == "date" and "date-time" in formats
                is_fine |= name == "date-time" and "date" in formats and len(value) == 10
                if name in formats and not is_fine and re.fullmatch(broken, value):
                    with contextlib.suppress(ValueError):
                        return write(value)
        return value

    def _alternatives(self, schemas: list[Any]) -> list[Schema]:
        found: dict[int, Schema] = {}
        while schemas:
            node = schemas.pop()
            if type(node) is dict and id(node) not in found:
                found[id(node)] = node
                schemas += [*node.get("anyOf", ()), *node.get("oneOf", ()), *node.get("allOf", ())]
                if "$ref" in node:
                    schemas.append(member(self._root, *node["$ref"].split("/")[1:]))
        return list(found.values())


def _item_schema(node: Schema, index: int) -> Any:
    leading = node.get("prefixItems", ())
    return leading[index] if index < len(leading) else node.get("items")
