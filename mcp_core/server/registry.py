"""What a server offers now, in a fixed order, with enough history to tell who needs a notice."""

from __future__ import annotations

import bisect
import itertools
import operator
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple, cast

from ..protocol.lists import KINDS, RESOURCES, TEMPLATES, TOPICS, Kind
from ..revisions import Revision
from ..wire.codec import Object
from ..wire.cursors import read_cursor, write_cursor
from .entry import Entry

_PLACE = operator.attrgetter("place")


class Mark(NamedTuple):
    """The state of a topic's lists at one moment."""

    version: int
    fingerprint: int
    """The same for the same items, in any process."""


_UNCHANGED = Mark(0, 0)


class _Written(NamedTuple):
    """One page, as a list of some revision has it."""

    page: list[Entry]
    revision: Revision
    items: list[Object]
    data: bytes


class View:
    """The part of a registry that one caller sees. What it hides is, to that caller, not there."""

    ready = True
    """False until its rule has answered for the first time."""

    @property
    def current(self) -> bool:
        """False while its rule has yet to answer for the latest changes."""
        return True

    def __init__(self, registry: Registry | None) -> None:
        self.marks: dict[str, Mark] = defaultdict(lambda: _UNCHANGED, dict.fromkeys(TOPICS, _UNCHANGED))
        """For each topic. A mark changes whenever this view of the topic's lists does, and only then."""
        self._registry = registry
        self._read: dict[str, int] = {}
        """The version at which each topic was last listed."""
        self._outdated_read: dict[str, int] = {}
        """The version of the last listing that a change has since made untrue."""

    @property
    def registry(self) -> Registry:
        return self._registry or cast(Registry, self)

    def shows(self, entry: Entry) -> bool:
        return True

    def over(self, registry: Registry) -> View:
        """What the same caller sees of other entries, such as those of a connection that is its alone."""
        return registry

    def get(self, kind: Kind, key: str) -> Entry | None:
        entry = self.registry.entries[kind].get(key)
        return entry if entry is not None and self.shows(entry) else None

    def each(self, kind: Kind) -> Iterator[Entry]:
        return filter(self.shows, self.registry.entries[kind].values())

    def resolve(self, uri: str) -> tuple[Entry, Object] | None:
        """The resource with this URI, or else the matching template whose variables match the least."""
        if entry := self.get(RESOURCES, uri):
            return entry, {}
        matches: list[tuple[Entry, Object]] = [
            (entry, values)
            for entry in self.each(TEMPLATES)
            if entry.template and (values := entry.template.match(uri)) is not None
        ]
        return min(matches, key=lambda match: (sum(map(len, match[1].values())), match[0].key), default=None)

    def find(self, kind: Kind, key: str) -> Entry | None:
        """The entry that serves what `named_by` gives."""
        if kind is RESOURCES:
            return found[0] if (found := self.resolve(key)) else None
        return (self.get(RESOURCES, key) if kind is TEMPLATES else None) or self.get(kind, key)

    def page(self, kind: Kind, cursor: Any, size: int | None) -> tuple[list[Entry], str | None]:
        """One page of a list, and the cursor of the next (2026-07-28, server/utilities/pagination).

        Items are sorted and a cursor names the last one sent, so the cursor stays valid while the list
        changes. Replicas may rank the same items differently, so we go by our own place for that item.
        """
        order, start = self.registry.ordered(kind), 0
        if cursor is not None:
            place = read_cursor(kind.name, cursor)
            last = self.get(kind, place) or self.get(kind, place.partition("\0")[2])
            start = bisect.bisect_right(order, last.place if last and place else place, key=_PLACE)
        rest = self._shown(order, range(start, len(order)))
        page = list(itertools.islice(rest, size))
        self._read[kind.topic] = self.marks[kind.topic].version
        if next(rest, None) is None:
            return page, None
        last = page[-1]
        # A rank would tell how many entries are hidden.
        place = last.place if self._registry is None or last.rank is None else f"\0{last.key}"
        return page, write_cursor(kind.name, place)

    def _shown(self, order: list[Entry], places: range) -> Iterator[Entry]:
        entries = map(order.__getitem__, places)
        return entries if self._registry is None else filter(self.shows, entries)

    def changed(self, topic: str, difference: int) -> bool:
        """Note that the topic's fingerprint has changed by this much, and say whether that is at all."""
        if difference:
            version, fingerprint = self.marks[topic]
            self.marks[topic] = Mark(version + 1, fingerprint ^ difference)
            self._outdated_read[topic] = max(self._read.get(topic, 0), self._outdated_read.get(topic, 0))
        return bool(difference)

    def changed_elsewhere(self, topic: str) -> None:
        """The list has changed in a provider or on another replica, and any client may have read it there."""
        version, fingerprint = self.marks[topic]
        self.marks[topic] = Mark(version + 1, fingerprint)
        self._outdated_read[topic] = version + 1

    def differs_from(self, topic: str, told: Mark) -> bool:
        """Whether a client whose last notice was sent at `told` may have an outdated list.

        That is so if the lists differ now, and also if somebody has read them between a change and its
        undoing.
        """
        outdated = self._outdated_read.get(topic, 0) > told.version
        return outdated or self.marks[topic].fingerprint != told.fingerprint


class Registry(View):
    """The entries of every list. It is also the view of a caller from whom nothing is hidden."""

    provided = False
    """It holds just the entry that a provider has found for one call."""

    def __init__(self) -> None:
        super().__init__(None)
        self.entries: dict[Kind, dict[str, Entry]] = defaultdict(dict, {kind: {} for kind in KINDS.values()})
        self.announced: dict[str, int] = {}
        """How often each topic has changed elsewhere."""
        self._order: dict[Kind, list[Entry]] = {}
        self._written: dict[Kind, _Written] = {}

    def get(self, kind: Kind, key: str) -> Entry | None:
        return self.entries[kind].get(key)

    def put(self, entry: Entry) -> bool:
        """Add or replace an entry, and say whether the list now differs."""
        old = self.entries[entry.kind].get(entry.key)
        self.entries[entry.kind][entry.key] = entry
        self._order.pop(entry.kind, None)
        self._written.pop(entry.kind, None)
        return self.changed(entry.kind.topic, entry.digest ^ (old.digest if old else 0))

    def remove(self, kind: Kind, key: str) -> bool:
        if (old := self.entries[kind].pop(key, None)) is None:
            return False
        self._order.pop(kind, None)
        self._written.pop(kind, None)
        return self.changed(kind.topic, old.digest)

    def ordered(self, kind: Kind) -> list[Entry]:
        if kind not in self._order:
            self._order[kind] = sorted(self.entries[kind].values(), key=_PLACE)
        return self._order[kind]

    def written(self, kind: Kind, page: list[Entry], revision: Revision) -> tuple[list[Object], bytes]:
        """The items of a page and their JSON. The latest is kept, since the next is most often the same."""
        last = self._written.get(kind)
        if last is None or last.revision is not revision or last.page != page:
            listed = [entry.listed(revision) for entry in page]
            items, data = [item for item, _ in listed], b"[%b]" % b",".join([data for _, data in listed])
            last = self._written[kind] = _Written(page, revision, items, data)
        return [*last.items], last.data

    def changed_elsewhere(self, topic: str) -> None:
        super().changed_elsewhere(topic)
        self.announced[topic] = self.announced.get(topic, 0) + 1
