"""Pydantic's types, which bring their own schemas and validation.

Pydantic is used only if already imported.
"""

import functools
import inspect
import json
import sys
from typing import Any

from mcp_core.protocol.arguments import Mender

from .shape import JUDGED, Invalid, Loader, Schema, Shape, rewritten

_PREFIX = "#/$defs/"
_SDK_MODULES = ("mcp_types.", "mcp.types.", "mcp.server.mcpserver.", "mcp.server.fastmcp.")


def knows_pydantic(thing: Any) -> bool:
    """Whether a class, or an item of `Annotated`, brings its own pydantic validation."""
    marked = hasattr(thing, "__get_pydantic_core_schema__") or hasattr(thing, "__pydantic_validator__")
    return marked and "pydantic" in sys.modules


def is_pydantic_rule(item: Any) -> bool:
    """Whether an item of `Annotated` is a constraint whose meaning is pydantic's, such as its `pattern`."""
    return type(item).__name__ == "_PydanticGeneralMetadata"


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
    load = _loader(adapter, Mender(dict(schema)))
    schema = _Inliner(schema.pop("$defs", {}), definitions).inline(schema)
    for node in schema["anyOf"] if list(schema) == ["anyOf"] else [schema]:  # A union may take the branches.
        if node:
            node[JUDGED] = list(node)
    return Shape(schema, load)


def pydantic_loader(annotation: Any) -> Loader | None:
    adapter = _complete_adapter(annotation)
    return None if adapter is None else _loader(adapter, None)


def pydantic_writer(annotation: Any, *, serializes: bool) -> Loader | None:
    """Validates a result. With `serializes` it writes it too, since the annotation says how."""
    adapter = _complete_adapter(annotation)
    if adapter is None:
        return None
    options = {"from_attributes": True}
    if "by_name" in inspect.signature(adapter.validate_python).parameters:  # From pydantic 2.11.
        options |= {"by_alias": True, "by_name": True}
    validate = functools.partial(adapter.validate_python, **options)
    if not serializes:
        return validate
    return lambda value: adapter.dump_python(validate(value), mode="json", by_alias=True)


def _complete_adapter(annotation: Any) -> Any:
    """None where pydantic cannot read a type that we can, or its pattern, or a name in quotes."""
    try:
        adapter = adapter_for(annotation)
    except Exception:  # Its errors have no common base.
        return None
    return adapter if getattr(adapter, "pydantic_complete", True) else None


def _loader(adapter: Any, mender: Mender | None) -> Loader:
    def load(value: Any) -> Any:
        text = json.dumps(value)
        # A validator that splits a string would take a list's JSON for words, and refuse nothing.
        if ('"[' in text or '"{' in text) and mender is not None:
            text = json.dumps(mender.mend(value))
        try:
            # From text, because a strict model takes a string for a date only there.
            return adapter.validate_json(text)
        except ValueError as error:
            if not hasattr(error, "errors"):
                raise
            first = error.errors()[0]
            raise Invalid(first["msg"], *first["loc"]) from error

    return load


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

    def inline(self, schema: Schema) -> Schema:
        result: Schema = rewritten(schema, self._resolved)
        return result

    def _resolved(self, node: Schema, judged: list[str]) -> Schema:
        node.pop("discriminator", None)  # OpenAPI's, and it points into the `$defs` that are dissolved here
        if node.get("$ref", "").startswith(_PREFIX):
            return self._follow(node.pop("$ref").removeprefix(_PREFIX)) | node
        return node

    def _follow(self, name: str) -> Schema:
        if name not in self._moved:
            if name in self._open:
                self._moved[name] = unused_name(name, self._definitions)
                self._definitions[self._moved[name]] = {}
            else:
                self._open.add(name)
                schema = self.inline(self._source[name])
                self._open.remove(name)
                if name not in self._moved:
                    return schema
                self._definitions[self._moved[name]] = schema
        return {"$ref": _PREFIX + self._moved[name]}
