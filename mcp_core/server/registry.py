"""What a server offers now, in a fixed order, with enough history to tell who needs a notice."""

import bisect
import operator
from typing import Any, NamedTuple

from ..protocol.lists import KINDS, RESOURCES, TEMPLATES, TOPICS, Kind
from ..protocol.shapes import shape_item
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


class Registry:
    """The entries of the four lists, and a fingerprint for each topic that changes whenever its lists do."""

    def __init__(self) -> None:
        self.entries: dict[Kind, dict[str, Entry]] = {kind: {} for kind in KINDS.values()}
        self.marks = dict.fromkeys(TOPICS, Mark(0, 0))
        self._order: dict[Kind, list[Entry]] = {}
        self._read = dict.fromkeys(TOPICS, 0)
        """The version at which each topic was last listed."""
        self._outdated_read = dict.fromkeys(TOPICS, 0)
        """The version of the last listing that a change has since made untrue."""

    def put(self, entry: Entry) -> bool:
        """Add or replace an entry, and say whether the list now differs."""
        old = self.entries[entry.kind].get(entry.key)
        self.entries[entry.kind][entry.key] = entry
        self._order.pop(entry.kind, None)
        return self._changed(entry.kind, entry.digest ^ (old.digest if old else 0))

    def remove(self, kind: Kind, key: str) -> bool:
        old = self.entries[kind].pop(key, None)
        return old is not None and self._changed(kind, old.digest)

    def changed_elsewhere(self, topic: str) -> None:
        """Another replica's list has changed, and any client may have read it there."""
        version, fingerprint = self.marks[topic]
        self.marks[topic] = Mark(version + 1, fingerprint)
        self._outdated_read[topic] = version + 1

    def differs_from(self, topic: str, told: Mark) -> bool:
        """Whether a client whose last notice was sent at `told` may have an outdated list.

        That is so if the lists differ now, and also if somebody has read them between a change and its
        undoing.
        """
        return self.marks[topic].fingerprint != told.fingerprint or self._outdated_read[topic] > told.version

    def page(self, kind: Kind, cursor: Any, size: int | None, revision: Revision) -> Object:
        """One page of a list (2026-07-28, server/utilities/pagination).

        Items are sorted and a cursor names the last one sent, so the cursor stays valid while the list
        changes. Replicas may rank the same items differently, so we go by our own place for that item.
        """
        entries = self.entries[kind]
        order = self._order.get(kind)
        if order is None:
            order = self._order[kind] = sorted(entries.values(), key=_PLACE)
        start = 0
        if cursor is not None:
            place = read_cursor(kind.name, cursor)
            last = entries.get(place) or entries.get(place.partition("\0")[2])
            start = bisect.bisect_right(order, last.place if last and place else place, key=_PLACE)
        page = order[start : None if size is None else start + size]
        self._read[kind.topic] = self.marks[kind.topic].version
        result: Object = {kind.name: [shape_item(entry.item, revision) for entry in page]}
        if start + len(page) < len(order):
            result["nextCursor"] = write_cursor(kind.name, page[-1].place)
        return result

    def resolve(self, uri: str) -> tuple[Entry, Object] | None:
        """The resource with this URI, or else the matching template whose variables match the least."""
        if entry := self.entries[RESOURCES].get(uri):
            return entry, {}
        matches: list[tuple[Entry, Object]] = [
            (entry, values)
            for entry in self.entries[TEMPLATES].values()
            if entry.template and (values := entry.template.match(uri)) is not None
        ]
        return min(matches, key=lambda match: (sum(map(len, match[1].values())), match[0].key), default=None)

    def _changed(self, kind: Kind, difference: int) -> bool:
        if not difference:
            return False
        version, fingerprint = self.marks[kind.topic]
        self.marks[kind.topic] = Mark(version + 1, fingerprint ^ difference)
        self._outdated_read[kind.topic] = max(self._read[kind.topic], self._outdated_read[kind.topic])
        self._order.pop(kind, None)
        return True
