"""Shapes made of other shapes: arrays, tuples, mappings, objects, choices and unions."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .constraints import HEADER
from .plain import to_json
from .shape import (
    JSON_TYPES,
    JUDGED,
    Check,
    Invalid,
    Loader,
    Schema,
    Shape,
    choice_schema,
    published,
    shown,
    types_of,
)
from .text import TextReader


def _load_at(step: str | int, load: Loader | None, value: Any) -> Any:
    try:
        return load(value) if load else value
    except ValueError as error:
        raise Invalid.at(step, error) from error


def array_shape(item: Shape, make: Callable[[Any], Any]) -> Shape:
    schema: Schema = {"type": "array", "items": item.schema}
    if make in (set, frozenset):
        schema["uniqueItems"] = True

    def load(values: list[Any]) -> Any:
        if item.load:
            values = [_load_at(index, item.load, value) for index, value in enumerate(values)]
        try:
            return values if make is list else make(values)
        except TypeError as error:
            raise Invalid(f"these items cannot be members of a set ({error})") from error

    return Shape(schema, load if item.load or make is not list else None, item.content)


def tuple_shape(items: Sequence[Shape]) -> Shape:
    schema: Schema = {"type": "array", "minItems": len(items), "maxItems": len(items)}
    schemas = [item.schema for item in items]
    if schemas and all(each == schemas[0] for each in schemas):
        schema["items"] = schemas[0]  # says the same, and more hosts understand it
    elif schemas:
        schema["prefixItems"] = schemas

    def load(values: list[Any]) -> tuple[Any, ...]:
        return tuple(_load_at(index, item.load, values[index]) for index, item in enumerate(items))

    return Shape(schema, load, any(item.content for item in items))


def mapping_shape(key: Shape, item: Shape, make: Callable[[Any], Any]) -> Shape:
    schema: Schema = {"type": "object"}
    if item.schema:
        schema["additionalProperties"] = item.schema
    types = types_of(key.schema)
    load_key = key.load
    if types == {"string"}:
        if len(published(key.schema)) > 1:
            schema["propertyNames"] = key.schema
    elif key.schema:
        if types & {"array", "object"}:
            raise TypeError("the keys of a JSON object cannot be collections or objects")
        if types == {"integer"}:
            schema["propertyNames"] = {"pattern": "^-?[0-9]+$"}
        reader = TextReader(key.schema, {})

        def load_key(text: str) -> Any:
            return key.load(reader.read(text)) if key.load else reader.read(text)

    def load(values: dict[str, Any]) -> Any:
        loaded = {_load_at(name, load_key, name): _load_at(name, item.load, values[name]) for name in values}
        if len(loaded) != len(values):
            raise Invalid("two keys mean the same")
        return loaded if make is dict else make(loaded)

    return Shape(schema, load if load_key or item.load or make is not dict else None)


def object_loader(loaders: Mapping[str, Loader], defaults: Mapping[str, Callable[[], Any]]) -> Loader | None:
    """Converts the members of an object, which is copied only if one of them changes."""
    if not loaders and not defaults:
        return None
    pairs = tuple(loaders.items())

    def load(values: dict[str, Any]) -> dict[str, Any]:
        result = values
        for name, convert in pairs:
            if name in values:
                value = values[name]
                try:
                    loaded = convert(value)
                except ValueError as error:
                    raise Invalid.at(name, error) from error
                if loaded is not value:
                    if result is values:
                        result = values.copy()
                    result[name] = loaded
        if defaults:
            return {name: make() for name, make in defaults.items() if name not in values} | result
        return result

    return load


def choice_shape(choices: Sequence[Any]) -> Shape:
    """The members of an Enum or a Literal."""
    if not choices:
        raise TypeError("an enumeration needs at least one member")
    values = [to_json(choice) for choice in choices]

    def load(raw: Any) -> Any:
        for value, choice in zip(values, choices, strict=True):
            if value == raw and isinstance(value, bool) == isinstance(raw, bool):
                return choice
        raise Invalid(f"expected one of {values}, got {shown(raw)}")

    ready = all(type(choice) in (str, bool, type(None)) for choice in choices)
    return Shape(choice_schema(values, {}), None if ready else load)


def union_shape(members: Sequence[Shape], definitions: dict[str, Schema]) -> Shape:
    present = [member for member in members if member.schema.get("type") != "null"]
    if len(present) == 1 and HEADER in present[0].schema:
        return present[0]
    branches: list[Schema] = []
    for member in members:
        for branch in _branches(member.schema):
            if published(branch) not in map(published, branches):
                branches.append(branch)
    schema = {} if {} in branches else branches[0] if len(branches) == 1 else {"anyOf": branches}
    load = _union_loader(members, definitions) if any(member.load for member in members) else None
    return Shape(schema, load, any(member.content for member in members))


def _branches(schema: Schema) -> list[Schema]:
    return schema["anyOf"] if list(schema) == ["anyOf"] else [schema]


def _union_loader(members: Sequence[Shape], definitions: dict[str, Schema]) -> Loader:
    """Load a value as the union's first member whose type and schema it fits, and that accepts it.

    Failing that, pydantic may take what does not fit the schema of its member.
    """
    lenient = [Check(each.schema, definitions, lenient=True) for each in members]
    takes_more = [each for each in members if any(JUDGED in part for part in _branches(each.schema))]
    options = [(types_of(each.schema), Check(each.schema, definitions), each.load) for each in members]
    by_type = {}
    for cls, kind in JSON_TYPES.items():
        other = {"integer": "number", "number": "integer"}.get(kind)
        exact = [(check, load) for types, check, load in options if kind in types]
        near = [(check, load) for types, check, load in options if other in types and kind not in types]
        # The only member of its type needs no check, unless another has let any type through.
        alone = len(exact + near) == 1 and (
            cls is type(None) or all(each.load is (exact + near)[0][1] for each in takes_more)
        )
        by_type[cls] = exact + near, alone

    def load_union(value: Any) -> Any:
        candidates, alone = by_type[type(value)]
        refusal = None
        for check, load in candidates:
            if alone or check.fits(value):
                try:
                    return load(value) if load else value
                except ValueError as error:
                    refusal = refusal or error
        for (_, check, load), loosely in zip(options, lenient, strict=True):
            if load and not (alone and check is candidates[0][0]) and not check.fits(value):
                try:
                    if loosely.fits(value):
                        return load(value)
                except ValueError as error:
                    refusal = refusal or error
        raise refusal or Invalid(f"{shown(value)} fits none of the allowed types")

    return load_union
