"""A class as an elicitation form: a flat schema that a client can draw, and the way back from it."""

import copy
import json
import math
from collections.abc import Mapping
from typing import Any, NamedTuple, get_origin

from .compiler import Compiler
from .scopes import Scope
from .shape import Check, Invalid, Loader, Schema, published, types_of, without_null

# The keywords that a field may have besides type, title, description and default (2026-07-28,
# client/elicitation).
_KEYWORDS = {
    "string": ("minLength", "maxLength", "format", "enum", "enumNames", "oneOf"),
    "integer": ("minimum", "maximum"),
    "number": ("minimum", "maximum"),
    "boolean": (),
    "array": ("minItems", "maxItems", "items"),
}
_FORMATS = ("email", "uri", "date", "date-time")

# Kept on the class: a plan refers to its class, so even a weak table would keep both alive for ever.
_PLAN = "__mcp_form__"


class _Plan(NamedTuple):
    """What is worked out once for a class: its form's schema, and how to read an answer back."""

    schema: Schema
    choices: dict[str, dict[str, Any]]  # by field: the value behind each option that is not really a string
    blanks: dict[str, None]  # the optional fields that have no default
    check: Check  # the class's whole schema, which may say more than a form can
    load: Loader | None


class Form:
    """The form for a dataclass, attrs class, TypedDict, NamedTuple or pydantic model, or a ready schema.

    Raises TypeError for a class with a field that a form cannot hold. `schema` is shared: do not change it.
    """

    def __init__(self, source: type | Mapping[str, Any]) -> None:
        self._plan: _Plan | None = None
        if isinstance(source, Mapping):
            self.schema: Schema = source if isinstance(source, dict) else dict(source)
            _check_flat(self.schema)
            return
        if not isinstance(get_origin(source) or source, type):
            raise TypeError(f"A form is a class or a JSON Schema, not a {type(source).__qualname__}")
        plan = vars(source).get(_PLAN)
        if plan is None:
            try:
                plan = _plan(source)
            except TypeError as error:
                raise TypeError(f"{source.__qualname__} cannot be a form: {error}") from error
            setattr(source, _PLAN, plan)
        self._plan = plan
        self.schema = plan.schema

    def read(self, content: Mapping[str, Any]) -> Any:
        """An instance (or a dict) from content that fits `schema`; ValueError if the class refuses it."""
        properties = self.schema.get("properties", {})
        plan = self._plan
        if plan is None:
            defaults = {name: field["default"] for name, field in properties.items() if "default" in field}
            return copy.deepcopy(defaults) | dict(content)
        # A form's schema cannot forbid other members, so a client may send some.
        values = plan.blanks | {name: value for name, value in content.items() if name in properties}
        for name, options in plan.choices.items():
            if (chosen := values.get(name)) is not None:
                values[name] = (
                    [options[each] for each in chosen] if isinstance(chosen, list) else options[chosen]
                )
        try:
            if fault := plan.check.fault(values):
                raise fault
            return plan.load(values) if plan.load else values
        except Invalid as error:
            raise error.explain("field") from error


def _check_flat(schema: Schema) -> None:
    for name, field in schema.get("properties", {}).items():
        match field:
            case {"type": "object"} | {"items": {"type": "object"}}:
                raise TypeError(f"field {name!r} is an object, or a list of them; forms are flat")


def _plan(cls: type) -> _Plan:
    compiler = Compiler(output=False)
    shape = compiler.shape(cls, Scope({}, {}, {}, {}))
    whole = compiler.opened(shape.schema)
    if "properties" not in whole:
        raise TypeError("it has no fields; put the value in a dataclass")
    properties, choices, blanks, required = {}, {}, dict[str, None](), []
    for name, field in whole["properties"].items():
        properties[name], options = _flat(name, without_null(published(field)))
        if options:
            choices[name] = options
        if name in whole.get("required", ()):
            if "null" in types_of(field):
                blanks[name] = None
            else:
                required.append(name)
    schema: Schema = {"type": "object", "properties": properties}
    if required:
        schema["required"] = required
    return _Plan(
        copy.deepcopy(schema), choices, blanks, Check(whole, compiler.definitions, lenient=True), shape.load
    )


def _flat(name: str, field: Schema) -> tuple[Schema, dict[str, Any]]:
    """One field in the terms that a form has, and the values behind its options."""
    field = dict(field)
    many = field.get("type") == "array"
    options = _options(field.get("items", {}) if many else field)
    if options:
        select = {"type": "string", "enum": list(options)}
        field |= {"items": select} if many else select
        if (default := field.get("default")) is not None:
            field["default"] = [_label(each) for each in default] if many else _label(default)
    elif types_of(field) == {"string", "number"}:  # a Decimal, which only text keeps exact
        field["type"] = "string"
    elif types_of(field) == {"integer", "number"}:
        field["type"] = "number"

    kind = field.get("type")
    if many and not options:
        titled = field.get("items", {}).get("anyOf", [{}])
        if not all(each.keys() >= {"const", "title"} for each in titled):
            raise TypeError(f"field {name!r} is a list, which must hold an Enum or a Literal")
    if not isinstance(kind, str) or kind not in _KEYWORDS:
        raise TypeError(
            f"field {name!r} is not a string, a number, a boolean or a choice; forms are flat, "
            "with no nested objects and one type for each field"
        )
    if kind == "integer" and "exclusiveMinimum" in field:
        field.setdefault("minimum", math.floor(field["exclusiveMinimum"]) + 1)
    if kind == "integer" and "exclusiveMaximum" in field:
        field.setdefault("maximum", math.ceil(field["exclusiveMaximum"]) - 1)
    if field.get("format") not in _FORMATS:
        field.pop("format", None)
    allowed = ("type", "title", "description", "default", *_KEYWORDS[kind])
    flat = {key: field[key] for key in allowed if field.get(key) is not None}
    return flat, options if any(label != value for label, value in options.items()) else {}


def _options(schema: Schema) -> dict[str, Any]:
    if schema.get("type") == "boolean":
        return {}
    values = schema.get("enum", [schema["const"]] if "const" in schema else [])
    return {_label(value): value for value in values}


def _label(value: Any) -> str:
    """A form's options are strings."""
    return value if isinstance(value, str) else json.dumps(value)
