"""A store in a SQLite file, for the processes of one machine. Its bus is a table that they poll."""

import contextlib
import sqlite3
import threading
import time
from collections.abc import Callable, Sequence

from mcp_core import Load, Publish, Save, Scan, Swap
from mcp_core.actions import StoreRequest

from .base import SLACK, Outcome, StoreError
from .sqlite_file import Locked, SqliteFile

_POLL = 0.02
"""Well within the default quiet period, so that a burst of changes arrives as one."""
_RETRY = 0.25
_MESSAGE_TTL = 60
_SWEEP = 10


class SqliteStore:
    """A store whose values and bus are tables of one SQLite file."""

    blocking = shared = True

    def __init__(self, path: str, namespace: str, timeout: float) -> None:
        self._file = SqliteFile(path, timeout)
        self._namespace = namespace
        self._sweep_at = 0.0
        try:
            with contextlib.suppress(Locked), self._file.transaction(writes=False) as db:
                db.execute("SELECT 1 FROM items, bus LIMIT 1").fetchall()
        except StoreError as error:
            raise StoreError(f"the store {self._file.path!r} cannot be used: {error}") from None
        finally:
            self._file.close()

    def perform(self, requests: Sequence[StoreRequest]) -> list[Outcome]:
        """One transaction, and so one wait for the disk."""
        with self._file.transaction(writes=True) as db:
            now = time.time()
            if time.monotonic() >= self._sweep_at:
                self._sweep_at = time.monotonic() + _SWEEP
                db.execute("DELETE FROM items WHERE expires <= ?", (now,))
                db.execute("DELETE FROM bus WHERE expires <= ?", (now,))
            return [self._perform(db, request, now) for request in requests]

    def subscribe(self, receive: Callable[[bytes], None], gap: Callable[[], None]) -> Callable[[], None]:
        def follow(seen: int | None) -> None:
            while not left.wait(_POLL):
                try:
                    seen, messages, whole = self._read_bus(seen)
                except StoreError:
                    left.wait(_RETRY)
                    continue
                for data in messages:
                    receive(data)
                if not whole:
                    gap()

        def leave() -> None:
            left.set()
            thread.join()

        left, start = threading.Event(), None
        with contextlib.suppress(StoreError):
            start = self._read_bus(None)[0]
        thread = threading.Thread(target=follow, args=(start,), name="mcp-sansio bus", daemon=True)
        thread.start()
        return leave

    def close(self) -> None:
        self._file.close()

    def _read_bus(self, seen: int | None) -> tuple[int, list[bytes], bool]:
        """The last id, our messages after `seen`, and whether none is missing. Ids have no holes."""
        with self._file.transaction(writes=False) as db:
            [last] = db.execute("SELECT ifnull(max(seq), 0) FROM sqlite_sequence").fetchone()
            if seen is None or last == seen:
                return last, [], last == seen
            query = "SELECT CASE namespace WHEN ? THEN data END FROM bus WHERE id > ? ORDER BY id"
            rows = db.execute(query, (self._namespace, seen)).fetchall()
        return last, [data for [data] in rows if data is not None], len(rows) == last - seen

    def _perform(self, db: sqlite3.Connection, request: StoreRequest, now: float) -> Outcome:
        match request:
            case Save(key, value, ttl):
                self._put(db, key, value, now + ttl)
            case Load(key, None):
                return self._get(db, key, now)
            case Load(key, longer) if longer is not None:
                db.execute(
                    "UPDATE items SET expires = ? "
                    "WHERE namespace = ? AND key = ? AND expires BETWEEN ? AND ?",
                    (now + longer * SLACK, self._namespace, key, now, now + longer),
                )
                return self._get(db, key, now)
            case Swap(key, expected, wanted, ttl):
                if (found := self._get(db, key, now)) != expected:
                    return found
                self._put(db, key, wanted, now + ttl)
                return wanted
            case Scan(prefix, after=after, limit=limit):
                query = (
                    f"SELECT value FROM items WHERE namespace = ? AND key {'>' if after else '>='} ? "
                    "AND key <= ? AND expires > ? ORDER BY key LIMIT ?"
                )
                rows = db.execute(
                    query, (self._namespace, prefix + after, f"{prefix}\U0010ffff", now, limit or -1)
                )
                return [value for [value] in rows]
            case Publish(data):
                query = "INSERT INTO bus (namespace, expires, data) VALUES (?, ?, ?)"
                db.execute(query, (self._namespace, now + _MESSAGE_TTL, data))
        return None

    def _get(self, db: sqlite3.Connection, key: str, now: float) -> bytes | None:
        query = "SELECT value FROM items WHERE namespace = ? AND key = ? AND expires > ?"
        row: tuple[bytes] | None = db.execute(query, (self._namespace, key, now)).fetchone()
        return None if row is None else row[0]

    def _put(self, db: sqlite3.Connection, key: str, value: bytes | None, expires: float) -> None:
        if value is None:
            db.execute("DELETE FROM items WHERE namespace = ? AND key = ?", (self._namespace, key))
        else:
            db.execute("REPLACE INTO items VALUES (?, ?, ?, ?)", (self._namespace, key, expires, value))

    def __repr__(self) -> str:
        return f"<SqliteStore {self._file.path!r}>"
