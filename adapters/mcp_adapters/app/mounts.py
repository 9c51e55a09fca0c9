"""One server inside another. Its entries are copied as they change, so notices stay as exact as they are."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from mcp_core import Entry, Misuse, Principal, ServerCall
from mcp_core.protocol.lists import KINDS
from mcp_core.wire.codec import Object

if TYPE_CHECKING:
    from .entries import Ranks
    from .registrations import Registrations
    from .server import ServerBase

_NAMED = ("tools", "prompts", "events")
"""The kinds whose names get a prefix. A URI stays as it is, since results and contents refer to it."""


class Mounted:
    """A handler of a mounted server. `mounts` are those that lead to it, outermost first."""

    def __init__(self, target: Any, mount: Mount) -> None:
        self.mounts: tuple[Mount, ...] = (mount, *getattr(target, "mounts", ()))
        self.choose, self.is_async = target.choose, target.is_async


class Mount:
    """Keeps the outer server's registrations in step with those of `server`."""

    def __init__(self, outer: Registrations, server: ServerBase, name: str, ranks: Ranks | None) -> None:
        self.outer = outer
        self.server = server
        self.inner = server._registrations
        self.name = name
        self._ranks = ranks

    def prefix(self, kind: str) -> str:
        return f"{self.name}__" if self.name and kind in _NAMED else ""

    def outer_entry(self, entry: Entry) -> Entry:
        """Raises `Misuse` if its name or URI is taken, or cannot be used."""
        kind = entry.kind.name
        key = self.prefix(kind) + entry.key
        if (taken := self.outer.entries.get((kind, key))) is not None and not self._made(taken):
            raise Misuse(f"{self.server!r} is mounted in a server that already has {key} among its {kind}")
        completer = entry.completer and Mounted(entry.completer, self)
        rank = None if self._ranks is None else self._ranks.of(kind, key)
        return entry.renamed(key, Mounted(entry.target, self), completer, rank)

    def outer_item(self, kind: str, item: Object) -> Object:
        return {**item, "name": prefix + item["name"]} if (prefix := self.prefix(kind)) else item

    def remove(self, kind: str, key: str) -> None:
        key = self.prefix(kind) + key
        with self.outer.lock:
            if (entry := self.outer.entries.get((kind, key))) is not None and self._made(entry):
                self.outer.remove(kind, key)

    def shows(self, principal: Principal | None, kind: str, item: Object) -> bool:
        """The inner server's rule binds its own things, under their own names."""
        if kind == "events":
            name = self.own_event(item["name"])
            return name is None or self.inner.shows(principal, kind, {**item, "name": name})
        added = {each.name: each for extension in self.inner.declared.values() for each in extension.lists}
        if (listed := KINDS.get(kind) or added.get(kind)) is None:
            return True
        field, prefix = listed.key, self.prefix(kind)
        key = item[field]
        if (entry := self.outer.entries.get((kind, key))) is not None:
            ours = self._made(entry)
        else:  # It is computed, or on another replica. Where it may be ours, it counts as ours.
            ours = key.startswith(prefix) if prefix else self.inner.computes(kind)
        return not ours or self.inner.shows(principal, kind, {**item, field: key.removeprefix(prefix)})

    def own_event(self, name: str) -> str | None:
        """The inner server's name for an event type of the outer one, if it is the inner server's."""
        own, events = name.removeprefix(prefix := self.prefix("events")), self.inner.events
        return own if name.startswith(prefix) and events is not None and own in events.types else None

    def _made(self, entry: Entry) -> bool:
        return isinstance(entry.target, Mounted) and entry.target.mounts[0] is self


def mounts_of(call: ServerCall) -> tuple[Mount, ...]:
    return getattr(call.target, "mounts", ())
