"""Pydantic's types, which bring their own schemas and validation.

Pydantic is used only if already imported.
"""

import json
import sys
from typing import Any

from .shape import Invalid, Schema, Shape

_PREFIX = "#/$defs/"
_SDK_MODULES = ("mcp_types.", "mcp.types.", "mcp.server.mcpserver.", "mcp.server.fastmcp.")
_HOLD_DATA = frozenset({"const", "default", "enum", "examples"})
_HOLD_NAMES = frozenset({"properties", "patternProperties", "dependentSchemas"})


def knows_pydantic(thing: Any) -> bool:
    """Whether a class, or an item of `Annotated`, brings its own pydantic validation."""
    marked = hasattr(thing, "__get_pydantic_core_schema__") or hasattr(thing, "__pydantic_validator__")
    return marked and "pydantic" in sys.modules


def refuse_sdk_class(cls: Any) -> None:
    """The official SDK's content, messages and context are pydantic models, and would pass for data."""
    if f"{getattr(cls, '__module__', '')}.".startswith(_SDK_MODULES):
        raise TypeError(
            f"{cls.__name__} is a class of the official SDK; use its like from mcp_core.models or "
            "mcp_adapters, or to send it as data, its model_dump()"
        )


def adapter_for(annotation: Any) -> Any:
    return sys.modules["pydantic"].TypeAdapter(annotation)


def model_shape(annotation: Any, definitions: dict[str, Schema], *, output: bool) -> Shape:
    refuse_sdk_class(annotation)
    try:
        adapter = adapter_for(annotation)
        schema = adapter.json_schema(mode="serialization" if output else "validation")
    except (RuntimeError, NameError, TypeError) as error:
        raise TypeError(f"pydantic cannot describe {annotation!r}: {error}") from error

    def load(value: Any) -> Any:
        try:
            # From text, because a strict model takes a string for a date only there.
            return adapter.validate_json(json.dumps(value))
        except ValueError as error:
            if not hasattr(error, "errors"):
                raise
            first = error.errors()[0]
            raise Invalid(first["msg"], *first["loc"]) from error

    return Shape(_Inliner(schema.pop("$defs", {}), definitions).inline(schema), load)


def unused_name(name: str, taken: dict[str, Schema]) -> str:
    """A key for `$defs` that needs no escaping in a reference."""
    stem = "".join(letter if letter.isascii() and letter.isalnum() else "_" for letter in name)
    name, count = stem, 1
    while name in taken:
        count += 1
        name = f"{stem}{count}"
    return name


class _Inliner:
    """Replaces each reference with its target, and moves the recursive ones to `definitions`."""

    def __init__(self, source: dict[str, Schema], definitions: dict[str, Schema]) -> None:
        self._source = source
        self._definitions = definitions
        self._open: set[str] = set()
        self._moved: dict[str, str] = {}

    def inline(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.inline(item) for item in node]
        if not isinstance(node, dict):
            return node
        result: Schema = {}
        for key, value in node.items():
            if key in _HOLD_NAMES:
                result[key] = {name: self.inline(item) for name, item in value.items()}
            elif key != "discriminator":  # OpenAPI's, and it points into the `$defs` that are dissolved here
                result[key] = value if key in _HOLD_DATA else self.inline(value)
        if result.get("$ref", "").startswith(_PREFIX):
            return self._follow(result.pop("$ref").removeprefix(_PREFIX)) | result
        return result

    def _follow(self, name: str) -> Schema:
        if name not in self._moved:
            if name in self._open:
                self._moved[name] = unused_name(name, self._definitions)
                self._definitions[self._moved[name]] = {}
            else:
                self._open.add(name)
                schema: Schema = self.inline(self._source[name])
                self._open.remove(name)
                if name not in self._moved:
                    return schema
                self._definitions[self._moved[name]] = schema
        return {"$ref": _PREFIX + self._moved[name]}
