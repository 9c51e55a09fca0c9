"""Reads a peer's JSON Schema, for showing it and for typing arguments. Any part of it may be malformed."""

from typing import Any
from urllib.parse import unquote

from mcp_core.wire.codec import Object, member

_MOST_BRANCHES = 200


def branches(schema: Any, root: Any) -> list[Object]:
    """The schema, and those that it refers to or combines. Each comes once, so a cycle ends."""
    found: list[Object] = []
    waiting = [schema]
    while waiting and len(found) < _MOST_BRANCHES:
        each = waiting.pop()
        if isinstance(each, dict) and not any(each is seen for seen in found):
            found.append(each)
            inner = [option for key in ("allOf", "anyOf", "oneOf") for option in listed(each.get(key))]
            waiting += reversed([_referent(each.get("$ref"), root), *inner])
    return found


def types(schemas: list[Object]) -> list[str]:
    """The types that they name, and those of their choices."""
    named = [kind for each in schemas for kind in listed(each.get("type")) or [each.get("type")]]
    named += ["string" for value in choices(schemas) if isinstance(value, str)]
    return list(dict.fromkeys(kind for kind in named if isinstance(kind, str)))


def choices(schemas: list[Object]) -> list[Any]:
    return [
        value
        for each in schemas
        for value in ([each["const"]] if "const" in each else listed(each.get("enum")))
    ]


def items(schemas: list[Object], root: Any) -> list[Object]:
    """The branches of the schema of an array's items."""
    return branches({"anyOf": [each.get("items") for each in schemas]}, root)[1:]


def properties(schemas: list[Object]) -> Object:
    tables = [each["properties"] for each in schemas if isinstance(each.get("properties"), dict)]
    return {name: schema for table in tables for name, schema in table.items()}


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _referent(reference: Any, root: Any) -> Any:
    if not isinstance(reference, str) or reference.partition("/")[0] != "#":
        return None
    steps = [step.replace("~1", "/").replace("~0", "~") for step in unquote(reference).split("/")[1:]]
    return member(root, *steps)
