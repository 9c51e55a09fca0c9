"""What every type is reduced to: a schema, and a way from JSON that fits it to the Python value.

Loaders trust the schema. They convert, and refuse only what a schema cannot express.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from mcp_core.protocol.schemas import terse

Schema = dict[str, Any]
Loader = Callable[[Any], Any]

JSON_TYPES: dict[type, str] = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    type(None): "null",
    list: "array",
    dict: "object",
}


class Shape(NamedTuple):
    """A type's JSON schema, with the function that makes a Python value of JSON that fits it."""

    schema: Schema
    load: Loader | None = None  # None: the JSON value is the Python value
    content: bool = False  # a protocol model, or a list or union that holds one


class Invalid(ValueError):
    """A value was refused. The path to it grows as the error leaves each container."""

    def __init__(self, reason: str, *path: str | int) -> None:
        super().__init__(reason)
        self.reason = reason
        self.path = path

    @classmethod
    def at(cls, step: str | int, error: ValueError) -> "Invalid":
        if isinstance(error, Invalid):
            return cls(error.reason, step, *error.path)
        return cls(reason_of(error), step)

    def explain(self, noun: str) -> ValueError:
        if not self.path:
            return ValueError(self.reason)
        where = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.path)
        return ValueError(f"Invalid {noun} {shown(where.removeprefix('.'))}: {self.reason}")


def reason_of(error: Exception) -> str:
    # attrs validators put the attribute and the value after the message.
    if len(error.args) > 1 and isinstance(error.args[0], str) and not isinstance(error, UnicodeError):
        return error.args[0]
    return str(error) or "the value was refused"


def shown(value: object) -> str:
    """A peer's value, quoted and cut to fit in a message."""
    text = repr(value)
    return text if len(text) <= 80 else text[:77] + "..."


def types_of(schema: Schema) -> frozenset[str]:
    """The JSON types that a schema may admit."""
    if "type" in schema:
        named = schema["type"]
        return frozenset([named] if isinstance(named, str) else named)
    if "enum" in schema:
        return frozenset(JSON_TYPES[type(value)] for value in schema["enum"])
    if branches := schema.get("anyOf") or schema.get("oneOf"):
        return frozenset().union(*map(types_of, branches))
    return frozenset(JSON_TYPES.values())


def without_null(schema: Schema) -> Schema:
    """The schema of `X`, given that of `X | None`."""
    if "anyOf" in schema:
        rest = [branch for branch in schema["anyOf"] if branch.get("type") != "null"]
        outer = {key: value for key, value in schema.items() if key != "anyOf"}
        return rest[0] | outer if len(rest) == 1 else outer | {"anyOf": rest}
    if None in schema.get("enum", ()):
        return choice_schema([value for value in schema["enum"] if value is not None], schema)
    return schema


def choice_schema(values: list[Any], rest: Schema) -> Schema:
    schema = {key: value for key, value in rest.items() if key != "type"} | {"enum": values}
    types = types_of(schema)
    return {"type": next(iter(types))} | schema if len(types) == 1 else schema


class Check:
    """Validation against one schema, compiled when it is first needed."""

    def __init__(self, schema: Schema, definitions: dict[str, Schema]) -> None:
        self._schema = schema
        self._definitions = definitions
        self._validator: Any = None

    def fits(self, value: Any) -> bool:
        try:
            return bool(self._compiled().is_valid(value))
        except ValueError:
            return False

    def fault(self, value: Any) -> Invalid | None:
        import jsonschema_rs

        try:
            self._compiled().validate(value)
        except jsonschema_rs.ValidationError as error:
            return Invalid(error.message[:300], *error.instance_path)
        except ValueError as unreadable:
            return Invalid(reason_of(unreadable))
        return None

    def _compiled(self) -> Any:
        if self._validator is None:
            import jsonschema_rs

            schema = terse(self._schema | {"$defs": self._definitions})
            self._validator = jsonschema_rs.Draft202012Validator(
                schema, offline=True, validate_formats=False, mask="the value"
            )
        return self._validator
