"""The four lists, and the notices that announce changes to them."""

from typing import Any

import attrs

from ..errors import Misuse
from ..text import excerpt
from ..wire.codec import member


@attrs.frozen(eq=False)
class Kind:
    """One of the lists that a server offers, and how it is asked for and announced."""

    name: str
    """The list's key in a result."""
    method: str
    key: str
    """The field that identifies an item."""
    topic: str
    """The capability that offers the list. Lists with the same topic share a notice."""


TOOLS = Kind("tools", "tools/list", "name", "tools")
PROMPTS = Kind("prompts", "prompts/list", "name", "prompts")
RESOURCES = Kind("resources", "resources/list", "uri", "resources")
TEMPLATES = Kind("resourceTemplates", "resources/templates/list", "uriTemplate", "resources")

KINDS = {kind.name: kind for kind in (TOOLS, PROMPTS, RESOURCES, TEMPLATES)}
TOPICS = ("tools", "prompts", "resources")
NOTICES = {topic: f"notifications/{topic}/list_changed" for topic in TOPICS}
TOPIC_OF_NOTICE = {notice: topic for topic, notice in NOTICES.items()}
KIND_OF_METHOD = {kind.method: kind for kind in KINDS.values()}
FILTER_KEYS = {topic: f"{topic}ListChanged" for topic in TOPICS}

_ANCESTORS, _LONGEST_ANCESTOR = 128, 65_536
"""Bounds on `ancestors`, since each one copies part of a URI that may be as long as a message."""


def kind_named(name: str) -> Kind:
    if name not in KINDS:
        raise Misuse(f"the kind must be one of {', '.join(KINDS)}, not {name!r}")
    return KINDS[name]


def item_problem(kind: Kind, item: Any) -> str | None:
    """Why an item cannot be listed, or None."""
    if type(item) is not dict:
        return f"{excerpt(item, 60)} is not an object"
    for field in (kind.key, "name"):
        if type(item.get(field)) is not str or not item[kind.key]:
            return f"{excerpt(item, 80)} has no {field}"
    if kind is TOOLS and member(item, "inputSchema", "type") != "object":
        return f'the tool {excerpt(item["name"])} has no inputSchema with "type": "object"'
    return None


def ancestors(uri: str) -> list[str]:
    """The URIs whose subscribers hear of a change to this one: itself, and those above it.

    An update may name a sub-resource of the one subscribed to (schema, ResourceUpdatedNotificationParams).
    """
    found = [uri]
    start = uri.find("://") + 3 if "://" in uri else 0
    while len(found) < _ANCESTORS and (slash := uri.find("/", start, _LONGEST_ANCESTOR)) >= 0:
        found += [uri[:slash], uri[: slash + 1]]
        start = slash + 1
    return found
