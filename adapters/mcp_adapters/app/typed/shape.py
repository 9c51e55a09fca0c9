"""What every type is reduced to: a schema, and a way from JSON that fits it to the Python value.

Loaders trust the schema. They convert, and refuse only what a schema cannot express. Pydantic judges
its own types, so their keywords are marked: they are published, and left out of what is checked.
"""

from collections.abc import Callable, Iterable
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
JUDGED = "x-judged-by-pydantic"
"""Lists the keywords beside it that the loader answers for. It is never published."""
_HOLD_DATA = frozenset({"const", "default", "enum", "examples", JUDGED})
_HOLD_NAMES = frozenset({"properties", "patternProperties", "dependentSchemas", "$defs"})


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
        return ValueError(f"Invalid {noun} {place(self.path)}: {self.reason}")


def place(path: Iterable[str | int]) -> str:
    where = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
    return shown(where.removeprefix("."))


def reason_of(error: Exception) -> str:
    # attrs validators put the attribute and the value after the message.
    if len(error.args) > 1 and isinstance(error.args[0], str) and not isinstance(error, UnicodeError):
        return error.args[0]
    return str(error) or "the value was refused"


def shown(value: object) -> str:
    """A peer's value, quoted and cut to fit in a message."""
    text = repr(value)
    return text if len(text) <= 80 else text[:77] + "..."


def rewritten(node: Any, change: Callable[[Schema, list[str]], Schema]) -> Any:
    """A copy of a schema, with `change(subschema, judged keywords)` for each subschema, innermost first."""
    if isinstance(node, list):
        return [rewritten(item, change) for item in node]
    if not isinstance(node, dict):
        return node
    copy: Schema = {}
    for key, value in node.items():
        if key in _HOLD_NAMES and isinstance(value, dict):
            copy[key] = {name: rewritten(item, change) for name, item in value.items()}
        else:
            copy[key] = value if key in _HOLD_DATA else rewritten(value, change)
    return change(copy, copy.pop(JUDGED, []))


def published(schema: Schema) -> Schema:
    result: Schema = rewritten(schema, lambda node, judged: node)
    return result


def accepted(schema: Schema) -> Schema:
    """A schema without what pydantic judges."""
    result: Schema = rewritten(schema, lambda node, judged: {k: node[k] for k in node if k not in judged})
    return result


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
    """Validation against one schema, compiled when it is first needed. `lenient` leaves pydantic its part."""

    def __init__(self, schema: Schema, definitions: dict[str, Schema], *, lenient: bool = False) -> None:
        self._lenient = lenient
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

            whole = self._schema | {"$defs": self._definitions}
            schema = terse(accepted(whole) if self._lenient else whole)
            self._validator = jsonschema_rs.Draft202012Validator(
                schema, offline=True, validate_formats=False, mask="the value"
            )
        return self._validator
