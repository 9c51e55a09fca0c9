"""Extensions, as they are declared in either side's capabilities (SEP-2133)."""

import re
from collections.abc import Iterable
from typing import Any

from attrs import field, frozen

from ..errors import Misuse
from ..revisions import Revision
from ..wire.codec import Object, member
from .lists import FILTER_KEYS, KIND_OF_METHOD, TOPIC_OF_NOTICE, Kind

TASKS = "io.modelcontextprotocol/tasks"

_LABEL = r"[A-Za-z](?:[A-Za-z0-9-]*[A-Za-z0-9])?"
_IDENTIFIER = re.compile(rf"{_LABEL}(?:\.{_LABEL})*/[A-Za-z0-9](?:[\w.-]*[A-Za-z0-9])?", re.ASCII)
_REQUESTS = """completion/complete elicitation/create logging/setLevel prompts/get resources/read
resources/subscribe resources/unsubscribe roots/list sampling/createMessage server/discover
subscriptions/listen tasks/cancel tasks/get tasks/list tasks/result tasks/update tools/call"""
_NOTIFICATIONS = """elicitation/complete resources/updated roots/list_changed subscriptions/acknowledged
tasks/status"""
_RESERVED = frozenset(
    {*_REQUESTS.split(), *KIND_OF_METHOD, *TOPIC_OF_NOTICE}
    | {f"notifications/{name}" for name in _NOTIFICATIONS.split()}
)
"""The methods with a slash that some revision defines. An extension may have any other."""
_RESERVED_FILTERS = frozenset({*FILTER_KEYS.values(), "resourceSubscriptions", "taskIds"})


def _as_tuple(values: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(values)


@frozen
class Extension:
    """All that an extension adds to the protocol. The same value serves a hub and a client.

    `methods` maps the name of each request to the `target` of its `Invoke`. `lists` come from `list_kind`.
    `filters` maps each key that a listen may ask for to the notification that `broadcast` then sends it.
    With `required`, only a client that declares the extension may use its methods.

    `streams` are those of its methods that stay open as a listen does: they hold no running slot, have no
    timeout, and end with an empty result when the server closes or the caller's token expires. With
    `stateless_only`, a server does not offer the extension in the handshake era.
    """

    identifier: str
    settings: Object = field(factory=dict)
    methods: dict[str, Any] = field(factory=dict)
    lists: tuple[Kind, ...] = field(default=(), converter=_as_tuple)
    filters: dict[str, str] = field(factory=dict)
    required: bool = False
    streams: tuple[str, ...] = field(default=(), converter=_as_tuple)
    stateless_only: bool = False

    def __attrs_post_init__(self) -> None:
        check_identifier(self.identifier)
        filters = {**self.filters, **{k.filter: k.notice for k in self.lists if k.filter and k.notice}}
        for method in (*self.methods, *(kind.method for kind in self.lists), *filters.values()):
            check_method(method)
        for key in _RESERVED_FILTERS.intersection(filters):
            raise Misuse(f"the filter {key} is the protocol's own")

    def check_beside(self, others: Iterable["Extension"]) -> None:
        """Raise `Misuse` if another extension has one of our names."""
        for other in others:
            if other.identifier != self.identifier and (shared := self._names() & other._names()):
                raise Misuse(f"{self.identifier} and {other.identifier} both have {min(shared)}")

    def _names(self) -> set[str]:
        of_lists = (name for kind in self.lists for name in (kind.name, kind.method, kind.filter) if name)
        return {*self.methods, *self.filters, *of_lists}


def check_identifier(identifier: str) -> None:
    if not _IDENTIFIER.fullmatch(identifier):
        raise Misuse(f"an extension's identifier looks like com.example/name, and {identifier!r} does not")


def check_method(method: str) -> None:
    namespace, _, name = method.removeprefix("notifications/").partition("/")
    if not namespace or not name:
        raise Misuse(f"{method!r} needs a namespace of its own, as in com.example/search")
    if method in _RESERVED:
        raise Misuse(f"{method!r} is the protocol's own; give yours a namespace, as in com.example/search")


def declared(extensions: dict[str, Object], revision: Revision) -> Object:
    """The capabilities that declare these extensions. The handshake era knows only `experimental`."""
    if revision.stateless:
        return {"extensions": {**extensions}} if extensions else {}
    return {"experimental": {**extensions}, "extensions": {**extensions}} if extensions else {}


def offered(capabilities: Any) -> dict[str, Object]:
    """The extensions in a peer's capabilities, with their settings."""
    groups = (member(capabilities, "experimental"), member(capabilities, "extensions"))
    return {
        identifier: settings
        for group in groups
        if isinstance(group, dict)
        for identifier, settings in group.items()
        if isinstance(settings, dict)
    }
