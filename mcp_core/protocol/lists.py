"""The four lists, and the notices that announce changes to them."""

import functools
from collections.abc import Mapping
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
    notice: str | None
    filter: str | None
    """The key with which a listen asks for the notice."""


def _own(name: str, method: str, key: str, topic: str) -> Kind:
    return Kind(name, method, key, topic, f"notifications/{topic}/list_changed", f"{topic}ListChanged")


TOOLS = _own("tools", "tools/list", "name", "tools")
PROMPTS = _own("prompts", "prompts/list", "name", "prompts")
RESOURCES = _own("resources", "resources/list", "uri", "resources")
TEMPLATES = _own("resourceTemplates", "resources/templates/list", "uriTemplate", "resources")

KINDS = {kind.name: kind for kind in (TOOLS, PROMPTS, RESOURCES, TEMPLATES)}
TOPICS = ("tools", "prompts", "resources")
NOTICES = {topic: str(KINDS[topic].notice) for topic in TOPICS}
TOPIC_OF_NOTICE = {notice: topic for topic, notice in NOTICES.items()}
KIND_OF_METHOD = {kind.method: kind for kind in KINDS.values()}
FILTER_KEYS = {topic: str(KINDS[topic].filter) for topic in TOPICS}
_CALLED = {"tools/call": TOOLS, "prompts/get": PROMPTS, "resources/read": RESOURCES}

_ANCESTORS, _LONGEST_ANCESTOR = 128, 65_536
"""Bounds on `ancestors`, since each one copies part of a URI that may be as long as a message."""


def list_kind(
    name: str, method: str, key: str, *, notice: str | None = None, filter: str | None = None
) -> Kind:
    """An extension's list: `method` gives its items under `name`, and the field `key` identifies each.

    Its changes are announced with `notice`, to the listens whose `notifications` have `filter`.
    """
    if name in KINDS or not name or not key or (notice is None) != (filter is None):
        raise Misuse("a list needs a key and a name of its own, and a notice goes with a filter")
    return _kind(name, method, key, name, notice, filter)


_kind = functools.cache(Kind)
"""Kinds are compared by identity, which is quick, so the same words must give the same object."""


def kind_named(name: str, kinds: Mapping[str, Kind] = KINDS) -> Kind:
    if name not in kinds:
        raise Misuse(f"the kind must be one of {', '.join(kinds)}, not {name!r}")
    return kinds[name]


def named_by(method: Any, params: Any) -> tuple[Kind, str] | None:
    """The kind and the name or URI of what a request calls, reads or completes, if it is such a request."""
    if method == "completion/complete":
        params = member(params, "ref")
        kind = PROMPTS if member(params, "type") == "ref/prompt" else TEMPLATES
    elif type(method) is str and method in _CALLED:
        kind = _CALLED[method]
    else:
        return None
    key = member(params, "name" if kind in (TOOLS, PROMPTS) else "uri")
    return (kind, key) if type(key) is str and key else None


def item_problem(kind: Kind, item: Any) -> str | None:
    """Why an item cannot be listed, or None."""
    if type(item) is not dict:
        return f"{excerpt(item, 60)} is not an object"
    for field in (kind.key, "name") if kind.name in KINDS else (kind.key,):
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
