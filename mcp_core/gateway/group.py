"""What a host's group of clients decides: each server's state, the merged lists, and where a name leads.

It has the gateway's `Catalog`, so both give an item the same name and hide the same ones. It has no hub and
no relay: once a name has led to a server, the host's call is an ordinary one on that server's own client.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING

from ..actions import CatalogChanged
from ..errors import INVALID_PARAMS, CallError, RemoteError
from ..limits import Limits
from ..protocol.lists import KINDS, PROMPTS, RESOURCES, TEMPLATES, TOOLS, Kind
from ..server.entry import Entry
from ..text import excerpt
from ..wire.codec import Object
from .catalog import Catalog
from .naming import mark, may_publish, own_name, uri_prefix
from .published_list import Route
from .redaction import redact
from .spec import BackendSpec

if TYPE_CHECKING:
    from .connection import Connection

CLOSED = "closed"
STARTING = "starting"
UP = "up"
RESTARTING = "restarting"
"""It was lost, and its items stay listed until a start fails."""
DOWN = "down"
"""Its items are out of the lists, but keep their names, so that no call goes to another server instead."""

STATES: dict[str, dict[str, str]] = {
    CLOSED: {"start": STARTING, "give up": DOWN},
    STARTING: {"connect": UP, "lose": DOWN, "give up": DOWN, "close": CLOSED},
    UP: {"lose": RESTARTING, "give up": DOWN, "start": STARTING, "close": CLOSED},
    RESTARTING: {"connect": UP, "lose": DOWN, "give up": DOWN, "start": STARTING, "close": CLOSED},
    DOWN: {"connect": UP, "start": STARTING, "close": CLOSED},
}
"""For each state, the events that change it and the state that each leads to."""


class Member:
    """One server of a group: its state, its own lists, and how long a read of them waits for it."""

    isolated = makes_tasks = False
    approved = None
    own: Mapping[Hashable, Connection] = MappingProxyType({})

    def __init__(self, spec: BackendSpec, limits: Limits, report: Callable[[str, str], None]) -> None:
        self.spec = spec
        self.state = CLOSED
        self.last_error: Exception | None = None
        self.items: dict[Kind, dict[str, Object]] = {}
        self.capabilities: Object = {}
        self.report_limited = report
        self._limits = limits
        self._first_lists_due = -math.inf
        self._due: dict[Kind, float] = {}
        """When the answer that it owes for each list is, or was, due."""

    def start(self, now: float) -> None:
        self.move("start")
        self._first_lists_due = now + self._limits.backend_wait

    def move(self, event: str, error: Exception | None = None) -> None:
        self.state = STATES[self.state].get(event, self.state)
        self.last_error = error or self.last_error
        self._due.clear()
        if self.state is CLOSED:
            self.items = {}

    def ask(self, kind: Kind, now: float) -> float:
        """A read begins. Give the time at which it is due, which is now if the server is late already."""
        due = now if self.is_late(kind, now) else now + self._limits.group_wait * (self.state is UP)
        self._due.setdefault(kind, due)
        return due

    def answered(self, kind: Kind, now: float, *, stale: bool) -> None:
        """A client that gives up on a hung server answers with a stale list, and then it is still late."""
        if not (stale and self.is_late(kind, now)):
            self._due.pop(kind, None)

    def is_late(self, kind: Kind, now: float) -> bool:
        return kind in self._due and self.waited_for_until(self._due[kind]) <= now

    def waited_for_until(self, due: float) -> float:
        return max(due, self._first_lists_due) if self.state in (STARTING, UP) else -math.inf


class Directory:
    """The items of a group's members, under the names that its host sees."""

    def __init__(self, limits: Limits, name_length: int) -> None:
        self.members: dict[str, Member] = {}
        self.generation = 0
        """Rises whenever a list may have changed."""
        self._catalog = Catalog(limits, name_length, tasks_optional=False)
        self._shown: dict[tuple[str, Kind], dict[str, Entry]] = {}

    def rebuild(self) -> list[tuple[str, CatalogChanged]]:
        """Call it when a member, its state or its items have changed. It gives the changes, by server."""
        self._catalog.rebuild(self.members.values())
        self.generation += 1
        old = self._shown
        self._shown = new = {
            (name, kind): self._catalog.entries_of(member, kind)
            for name, member in sorted(self.members.items())
            for kind in KINDS.values()
            if member.state is not DOWN and kind in member.items
        }
        changes = []
        for place in {**old, **new}:
            if (before := old.get(place, {})) is not (after := new.get(place, {})):
                added, removed = [k for k in after if k not in before], [k for k in before if k not in after]
                changed = [key for key in after if key in before and before[key].digest != after[key].digest]
                if added or removed or changed:
                    change = CatalogChanged(place[1].name, added, removed, changed, place not in old)
                    changes.append((place[0], change))
        return changes

    def items(self, kind: Kind) -> list[Object]:
        """In the order of the servers' names, and then in each server's own."""
        lists = (entries for place, entries in self._shown.items() if place[1] is kind)
        return [entry.item for entries in lists for entry in entries.values()]

    def find(self, kind: Kind, key: str) -> Route | None:
        if kind is RESOURCES:
            return self._catalog.route_uri(self._catalog.shared, key)
        entry = self._catalog.shared.entries[kind].get(key)
        return None if entry is None else entry.target

    def item(self, kind: Kind, key: str) -> Object | None:
        route = self.find(kind, key)
        entry = route and self._shown.get((route.backend.spec.name, kind), {}).get(key)
        return entry.item if entry else None

    def candidates(self, name: str) -> list[Member]:
        """The members that a name could belong to, in the order in which they would get it."""
        longest = self._catalog.name_length
        found = [member for member in self.members.values() if may_publish(member.spec.name, name, longest)]
        return sorted(found, key=lambda member: member.spec.name)

    def unlisted(self, kind: Kind, name: str) -> Route:
        """A name in no list is left to its server to refuse, as with one client. Raises if there is none.

        With `allow` or `deny` it is refused here, since it could be another spelling of a hidden one. So is
        the former name of a tool that has been renamed.
        """
        for member in self.candidates(name)[-1:]:
            own = own_name(member.spec.name, name)
            if own and not member.spec.filters and not (kind is TOOLS and own in member.spec.new_names):
                return Route(member, member.spec.tool_called(own) if kind is TOOLS else own)
        raise unknown(kind, name)

    def settled(self, kind: Kind, key: str) -> Route | None:
        """Like `find`, but None while a list that is still to come could give the key to another member."""
        if (route := self.find(kind, key)) is None:
            return None
        if kind is TOOLS or kind is PROMPTS:
            rivals, kinds, listed = self.candidates(key), {kind}, True
        else:
            rivals, kinds = list(self.members.values()), {RESOURCES, TEMPLATES}
            listed = kind is TEMPLATES or self._catalog.shared.resolve(key) is not None
        unheard = (each for each in rivals if each.state is not DOWN and not each.items.keys() >= kinds)
        return (
            None if any(not listed or each.spec.name < route.backend.spec.name for each in unheard) else route
        )

    def published_uri(self, member: Member, uri: str) -> str | None:
        """The group's URI for one of a member's own, or None if the filters hide it."""
        marked = mark(uri_prefix(member.spec.name), uri)
        if self._catalog.shared.resolve(marked):
            return marked if self.find(RESOURCES, marked) else None
        return None if member.spec.denies(uri) else uri

    def publish(self, method: str | None, route: Route, result: Object) -> Object:
        """Give the URIs in a result the form under which the group reads them."""
        if method == "resources/read" and route.prefix and type(result.get("contents")) is list:
            return {**result, "contents": [route.marked(each) for each in result["contents"]]}
        if type(result.get("content")) is list:
            self._catalog.publish_links(route.backend, result)
        return result


def unknown(kind: Kind, key: str) -> RemoteError:
    """What a server of ours answers. A hidden item is refused just as one that does not exist."""
    if kind is RESOURCES:
        return RemoteError(INVALID_PARAMS, f"Resource not found: {excerpt(key)}", {"uri": key})
    what = {TOOLS: "tool", PROMPTS: "prompt", TEMPLATES: "resource template"}[kind]
    return RemoteError(INVALID_PARAMS, f"Unknown {what}: {excerpt(key)}")


def hide_secrets(error: CallError, secrets: Sequence[str]) -> None:
    """An error may quote what a server said, and so the credentials that it was given."""
    if secrets:
        error.args = tuple(redact(list(error.args), secrets))
        vars(error).update(redact(vars(error), secrets))
