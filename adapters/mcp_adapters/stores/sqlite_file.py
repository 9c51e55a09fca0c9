"""The file of a SQLite store: its schema, and this process's one connection to it."""

import contextlib
import os
import sqlite3
import sys
import threading
import time
import weakref
from collections.abc import Iterator

from .base import StoreError

_VERSION = 1
_APPLICATION = int.from_bytes(b"MCPS")
_SCHEMA = (
    "CREATE TABLE items (namespace TEXT NOT NULL, key TEXT NOT NULL, expires REAL NOT NULL, "
    "value BLOB NOT NULL, PRIMARY KEY (namespace, key))",
    "CREATE INDEX items_by_expiry ON items (expires)",
    "CREATE TABLE bus (id INTEGER PRIMARY KEY AUTOINCREMENT, namespace TEXT NOT NULL, "
    "expires REAL NOT NULL, data BLOB NOT NULL)",
    f"PRAGMA application_id = {_APPLICATION}",
    f"PRAGMA user_version = {_VERSION}",
)
_IDENTITY = "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"


class Locked(StoreError):
    """Another process held the file's lock for too long."""


class SqliteFile:
    """Opens the file, checks its schema, and runs transactions on it."""

    def __init__(self, path: str, timeout: float) -> None:
        self.path = os.path.abspath(path)
        self._timeout = timeout
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        with _forking:
            _files.add(self)

    @contextlib.contextmanager
    def transaction(self, *, writes: bool) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                self._connection = self._connection or self._connect()
                with self._connection:
                    self._connection.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
                    if writes:  # A newer release may have changed the schema since we connected.
                        _check_version(self._connection.execute("PRAGMA user_version").fetchone()[0])
                    yield self._connection
            except sqlite3.Error as error:
                self._disconnect()
                raise _explain(error) from None

    def close(self) -> None:
        with self._lock:
            self._disconnect()

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def _connect(self) -> sqlite3.Connection:
        try:
            # Never an existing file: closing any descriptor of it would drop this process's locks.
            os.close(os.open(self.path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        except FileExistsError:
            pass
        except OSError as error:
            raise StoreError(f"its file cannot be created: {error.strerror}") from None
        connection = sqlite3.connect(
            self.path, timeout=self._timeout, isolation_level=None, check_same_thread=False
        )
        try:
            if self._is_blank(connection):
                with connection:
                    connection.execute("BEGIN IMMEDIATE")
                    if self._is_blank(connection):  # Another replica may have been first.
                        with contextlib.suppress(PermissionError):
                            os.chmod(self.path, 0o600)
                        for statement in _SCHEMA:
                            connection.execute(statement)
            self._enter_wal_mode(connection)
            connection.execute("PRAGMA synchronous = FULL")
        except BaseException:
            connection.close()
            raise
        return connection

    def _enter_wal_mode(self, connection: sqlite3.Connection) -> None:
        """Switch to WAL mode, with retries: SQLite does not wait for another process's lock here."""
        deadline = time.monotonic() + self._timeout
        while True:
            try:
                connection.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.Error as error:
                if not isinstance(_explain(error), Locked) or time.monotonic() > deadline:
                    raise
            time.sleep(0.005)

    def _is_blank(self, connection: sqlite3.Connection) -> bool:
        """Raises for a file that is neither blank nor ours."""
        application, version, tables = connection.execute(_IDENTITY).fetchone()
        if not (application or version or tables):
            if os.path.getsize(self.path) == 1:  # SQLite takes a file of one byte for an empty one.
                raise StoreError("its file is damaged, or is not a database")
            return True
        if application != _APPLICATION:
            raise StoreError("its file is another program's database")
        _check_version(version)
        return False


def _check_version(version: int) -> None:
    if version != _VERSION:
        raise StoreError(f"its file is in format {version}, and we read {_VERSION}; upgrade mcp-sansio")


def _explain(error: sqlite3.Error) -> StoreError:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
        return Locked("another process keeps its file locked")
    if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
        return StoreError("its file is damaged, or is not a database")
    return StoreError(f"SQLite says: {error}")


# A child that inherits a connection believes that it holds the parent's locks, and can corrupt the file.

_files: "weakref.WeakSet[SqliteFile]" = weakref.WeakSet()
_forking = threading.Lock()


def _before_fork() -> None:
    _forking.acquire()
    for file in _files:
        file._lock.acquire()
        file._disconnect()


def _after_fork() -> None:
    for file in _files:
        file._lock.release()
    _forking.release()


if sys.platform != "win32":
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
