"""An author's edit of a generated schema. What it adds is checked, and what it removes still holds."""

import copy
import json
from collections import Counter
from collections.abc import Callable
from typing import Any, TypeAlias

from .plain import to_json
from .shape import Schema, rewritten

Edit: TypeAlias = Callable[[Schema], Schema | None]

_OWN = "#/$defs/the-signature"
_NOT_RULES = frozenset({"title", "description", "default", "examples", "properties", "items", "anyOf"})


def edited(generated: Schema, edit: Edit) -> Schema:
    schema = copy.deepcopy(generated)
    returned = edit(schema)
    # A lambda that pops a keyword returns its value, by accident.
    if returned is not None and (not isinstance(returned, dict) or returned.get("type") != "object"):
        raise TypeError(f"a schema's edit returns None or an object's schema, not {returned!r:.80}")
    result: Schema = to_json(schema if returned is None else returned)
    return result


def both(shown: Schema, generated: Schema, accepted: Schema) -> Schema:
    """What arguments must fit: the edited schema, and what is `accepted` of the generated one.

    An argument that pydantic judges is still left to it, unless the edit has given it a new rule.
    """
    properties = dict(shown.get("properties", {}))
    for name, schema in generated["properties"].items():
        judged = name in properties and schema != accepted["properties"][name]
        if judged and _rules(properties[name]) <= _rules(schema):
            properties[name] = {}
    return shown | {
        "properties": properties,
        "allOf": [*shown.get("allOf", ()), {"$ref": _OWN}],
        "$defs": {**shown.get("$defs", {}), _OWN.removeprefix("#/$defs/"): rewritten(accepted, _moved)},
    }


def _moved(node: Schema, judged: list[str]) -> Schema:
    return node | {"$ref": _OWN + node["$ref"][1:]} if node.get("$ref", "").startswith("#") else node


def _rules(schema: Any) -> Counter[str]:
    rules: Counter[str] = Counter()

    def count(node: Schema, judged: list[str]) -> Schema:
        rules.update(json.dumps([key, node[key]]) for key in node.keys() - _NOT_RULES)
        return {}

    rewritten(schema, count)
    return rules
