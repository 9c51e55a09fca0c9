"""Saves this replica's changes to a session, while other replicas save theirs.

A change is a function, so that it can be applied again to whatever the store turns out to hold. Only one
write is under way at a time, and it takes all the changes that have gathered. Otherwise the writes for a
burst of requests would keep conflicting with each other.
"""

from collections.abc import Callable, Hashable
from typing import Any, TypeAlias

from ..actions import Load, Save
from ..errors import ProtocolError
from .cluster import Cluster, Done
from .snapshot import Snapshot, session_key

Change: TypeAlias = Callable[[Snapshot], object]


class Saver:
    """Keeps one session's snapshot in step with the store.

    `on_found` is called with the stored bytes whenever they are new to us, and with None if the session is
    gone.
    """

    def __init__(self, cluster: Cluster, id: str, on_found: Callable[[bytes | None], None]) -> None:
        self.snapshot: Snapshot | None = None
        """As last read, with our own changes made. None until the session has been stored."""
        self._cluster = cluster
        self._storage = cluster.hub.storage
        self._ttl = cluster.hub.limits.session_idle
        self._id = id
        self._key = session_key(id)
        self._on_found = on_found
        self._known: bytes | None = None
        self._changes: dict[Hashable, Change] = {}
        """The changes for the next write, keyed by what they set, so that a later one replaces an earlier."""
        self._writing: list[Change] = []
        self._waiting: list[Done] = []
        self._waiting_for_next: list[Done] = []

    @property
    def unsaved(self) -> bool:
        return bool(self._changes or self._writing)

    def adopt(self, data: bytes, snapshot: Snapshot) -> None:
        """Take a snapshot that was read from the store, and apply our unsaved changes to it again."""
        self._known, self.snapshot = data, snapshot
        for change in (*self._writing, *self._changes.values()):
            change(snapshot)

    def note(self, about: Hashable, change: Change) -> None:
        if self.snapshot is not None:
            before = self.snapshot.dump()
            change(self.snapshot)
            if self.snapshot.dump() != before:
                self._changes.pop(about, None)
                self._changes[about] = change

    def create(self, snapshot: Snapshot, then: Done) -> None:
        def saved(outcome: Any) -> None:
            if isinstance(outcome, ProtocolError):
                then(outcome)
            else:
                self._found(data)
                then(None)

        data = snapshot.dump()
        self._storage.ask(Save(self._key, data, self._ttl), saved)

    def save(self, then: Done) -> None:
        """Call `then` once all that has been noted so far is stored."""
        if not self.unsaved:
            then(None)
        elif not self._changes:
            self._waiting.append(then)
        else:
            self._waiting_for_next.append(then)
            if not self._writing:
                self._write()

    def reload(self) -> None:
        """Read the snapshot again, which also keeps it from expiring."""
        self._storage.ask(Load(self._key, self._ttl), self._found)

    def delete(self, then: Done) -> None:
        def deleted(outcome: Any) -> None:
            if outcome is None:
                self._cluster.tell("session", session=self._id)
                self._found(None)
            then(outcome)

        self._storage.update(self._key, self._known, lambda data: None, self._ttl, deleted)

    def _write(self) -> None:
        self._writing, self._changes = list(self._changes.values()), {}
        self._waiting, self._waiting_for_next = self._waiting_for_next, []
        self._storage.update(self._key, self._known, self._changed, self._ttl, self._written)

    def _changed(self, data: bytes | None) -> bytes | None:
        if data is None:
            return None  # It has been deleted, and must not come back.
        snapshot = Snapshot.load(data)
        for change in self._writing:
            change(snapshot)
        return snapshot.dump()

    def _written(self, outcome: Any) -> None:
        error = outcome if isinstance(outcome, ProtocolError) else None
        waiting, self._waiting, self._writing = self._waiting, [], []
        # The next write would probably fail too, so its waiters are told now.
        if error is not None:
            waiting += self._waiting_for_next
            self._changes, self._waiting_for_next = {}, []
        else:
            self._cluster.tell("session", session=self._id)
            self._found(outcome)
            if self._waiting_for_next and not self._writing:
                self._write()
        for then in waiting:
            then(error)

    def _found(self, data: Any) -> None:
        if data is None or (data != self._known and not isinstance(data, ProtocolError)):
            self._on_found(data)
