"""What `Annotated` adds to a type: descriptions, schema keywords, constraints and headers."""

import operator
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from .plain import to_json
from .shape import JUDGED, Invalid, Schema, Shape, shown, types_of, without_null

HEADER = "x-mcp-header"

_BOUNDS: dict[str, tuple[str, str, Callable[[Any, Any], Any]]] = {
    "gt": ("exclusiveMinimum", "greater than", operator.gt),
    "ge": ("minimum", "at least", operator.ge),
    "lt": ("exclusiveMaximum", "less than", operator.lt),
    "le": ("maximum", "at most", operator.le),
    "multiple_of": ("multipleOf", "a multiple of", lambda value, step: not value % step),
}
_SIZES = {"string": "Length", "array": "Items", "object": "Properties"}


@dataclass(frozen=True, slots=True)
class Header:
    """`Annotated[str, Header("Region")]`: over HTTP, clients repeat the argument in `Mcp-Param-Region`."""

    name: str

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[0-9A-Za-z!#$%&'*+.^_`|~-]+", self.name):
            raise ValueError(f"{self.name!r} cannot be part of the name of an HTTP header")


def is_field_info(item: Any) -> bool:
    """Whether this is what pydantic's `Field()` returns."""
    return not isinstance(item, type) and hasattr(item, "is_required") and hasattr(item, "metadata")


def flattened(metadata: Iterable[Any]) -> Iterator[Any]:
    for item in metadata:
        if is_field_info(item):
            yield item
            yield from flattened(item.metadata)
        elif getattr(item, "__is_annotated_types_grouped_metadata__", False):
            yield from flattened(item)
        else:
            yield item


def constrain(shape: Shape, metadata: Iterable[Any], *, output: bool) -> Shape:
    """Apply each item that we know. The others are meant for other tools, as PEP 593 has it."""
    for item in flattened(metadata):
        if isinstance(item, str):
            shape = _with(shape, {"description": item})
        elif isinstance(item, Mapping):
            shape = _with(shape, item)
        elif isinstance(item, Header):
            shape = shape if output else _with(shape, {HEADER: item.name})
        elif is_field_info(item):
            said = {key: getattr(item, key) for key in ("title", "description", "examples")}
            shape = _with(shape, {key: value for key, value in said.items() if value is not None})
            if isinstance(item.json_schema_extra, Mapping):
                shape = _with(shape, item.json_schema_extra)
        else:
            shape = _constrained(shape, item)
    if HEADER in shape.schema:
        # Clients look for a primitive `type` beside the keyword, so an optional value is left out, not null.
        shape = shape._replace(schema=without_null(shape.schema))
    return shape


def _with(shape: Shape, keywords: Mapping[str, Any]) -> Shape:
    schema = shape.schema | to_json(keywords)
    if JUDGED in schema:  # Pydantic knows nothing of a keyword that is set over its own.
        schema[JUDGED] = [key for key in schema[JUDGED] if key not in keywords]
    return shape._replace(schema=schema)


def _constrained(shape: Shape, item: Any) -> Shape:
    types = types_of(shape.schema)
    for attribute, (keyword, words, holds) in _BOUNDS.items():
        if (bound := getattr(item, attribute, None)) is None:
            continue
        numeric = type(bound) in (int, float)
        if numeric:
            shape = _with(shape, {keyword: bound})
        # A schema cannot bound what travels as a string: a date, a Decimal.
        if not numeric or "string" in types:
            shape = _checked(shape, f"be {words} {to_json(bound)}", holds, bound)
    for end in ("min", "max"):
        if (size := getattr(item, f"{end}_length", None)) is None:
            continue
        if "contentEncoding" in without_null(shape.schema):
            _, words, holds = _BOUNDS["ge" if end == "min" else "le"]
            shape = _checked(shape, f"hold {words} {size} bytes", _by_length, holds, size)
        else:
            shape = _with(shape, {end + noun: size for kind, noun in _SIZES.items() if kind in types})
    if (pattern := getattr(item, "pattern", None)) is not None:
        shape = _with(shape, {"pattern": getattr(pattern, "pattern", pattern)})
    if isinstance(said := getattr(item, "documentation", None), str):
        shape = _with(shape, {"description": said})
    if type(item).__name__ == "Predicate":
        shape = _checked(shape, f"satisfy {getattr(item.func, '__name__', 'its predicate')}", item.func)
    return shape


def _by_length(value: bytes, holds: Callable[[int, int], bool], size: int) -> bool:
    return holds(len(value), size)


def _checked(shape: Shape, duty: str, holds: Callable[..., Any], *operands: Any) -> Shape:
    def load(raw: Any) -> Any:
        value = shape.load(raw) if shape.load else raw
        try:
            if value is None or holds(value, *operands):
                return value
        except (TypeError, ArithmeticError) as error:  # such as a naive time against an aware bound
            raise Invalid(f"must {duty}, got {shown(raw)} ({error})") from error
        raise Invalid(f"must {duty}, got {shown(raw)}")

    return shape._replace(load=load)


def check_headers(schema: Schema) -> None:
    """Refuse a use of `x-mcp-header` for which clients must drop the whole tool (SEP-2243)."""
    seen: set[str] = set()

    def visit(node: Any, parameter: str, reachable: bool) -> None:
        if isinstance(node, list):
            for item in node:
                visit(item, parameter, False)
        if not isinstance(node, dict):
            return
        if HEADER in node:
            name = Header(node[HEADER]).name
            where = f"parameter {parameter!r}: the header {name!r}"
            if not reachable:
                raise TypeError(f"{where} cannot be inside a list, a dict, a union or a recursive type")
            if node.get("type") not in ("string", "integer", "boolean"):
                raise TypeError(f"{where} can only carry a str, an int or a bool")
            if name.lower() in seen:
                raise TypeError(f"{where} is used twice")
            seen.add(name.lower())
        for key, value in node.items():
            if key in ("properties", "$defs"):
                for name, child in value.items():
                    visit(child, parameter or name, reachable and key == "properties")
            elif key not in ("const", "default", "enum", "examples"):
                visit(value, parameter, False)

    visit(schema, "", True)
