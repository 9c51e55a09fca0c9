"""Drops malformed optional fields from the items of backends.

A strict host refuses a whole list for one such field, so one item could hide those of every backend.
"""

from typing import Any

from ..extensions.events import EVENTS
from ..extensions.skills import SKILLS
from ..protocol.lists import KINDS, PROMPTS, RESOURCES, TEMPLATES, TOOLS, Kind
from ..wire.codec import Object

CARRIED = {**KINDS, SKILLS.name: SKILLS, EVENTS.name: EVENTS}
"""The lists that are followed at each backend, and published."""

_LABELS: Object = {"title": str, "description": str}
_HINTS = dict.fromkeys(("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"), bool)
_SCHEMA: Object = {"properties": dict, "required": list}
_ANY_ITEM: Object = {**_LABELS, "_meta": dict, "icons": [{"mimeType": str, "sizes": list, "theme": str}]}
_CONTENT: Object = {
    **_ANY_ITEM,
    "annotations": {"audience": list, "priority": int | float, "lastModified": str},
    "mimeType": str,
}

OPTIONAL_FIELDS: dict[Kind, Object] = {
    TOOLS: {
        **_ANY_ITEM,
        "annotations": {**_HINTS, "title": str},
        "execution": {"taskSupport": str},
        "inputSchema": _SCHEMA,
        "outputSchema": _SCHEMA,
    },
    PROMPTS: {**_ANY_ITEM, "arguments": [{**_LABELS, "required": bool}]},
    RESOURCES: {**_CONTENT, "size": int | float},
    TEMPLATES: _CONTENT,
    SKILLS: {"_meta": dict},
    EVENTS: {**_LABELS, "_meta": dict},
}
"""The shape of each field that may be left out: a type, an object's fields, or a list of objects."""


def well_typed(item: Object, fields: Object) -> Object:
    """A copy without the optional fields that have the wrong type, such as Go's `null` and PHP's `[]`."""
    kept: Object = {}
    for name, value in item.items():
        shape: Any = fields.get(name, object)
        if type(shape) is dict:
            if type(value) is dict:
                kept[name] = well_typed(value, shape)
        elif type(shape) is list:
            if type(value) is list:
                kept[name] = [well_typed(each, shape[0]) for each in value if type(each) is dict]
        elif isinstance(value, shape):
            kept[name] = value
    return kept
