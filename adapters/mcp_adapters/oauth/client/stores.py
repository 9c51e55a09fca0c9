"""Where one user's tokens are kept."""

import contextlib
import hashlib
import json
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from mcp_core.oauth.client import CredentialStoreError
from mcp_core.wire.codec import Object

from ...files import try_lock, write_atomically

_VERSION = 1
_WRITE_TIMEOUT = 10


class CredentialStore(Protocol):
    """The methods may block, and are called from any thread. Records are JSON, and are secret."""

    def load(self, key: str) -> Object | None: ...

    def save(self, key: str, record: Object | None) -> None:
        """All or nothing. None erases the record."""

    def lock(self, key: str, timeout: float) -> AbstractContextManager[object]:
        """Keep out every other thread and process that locks this key, or raise `TimeoutError`."""


class MemoryCredentials:
    """Shared by the clients that are given it, and gone with the process."""

    def __init__(self) -> None:
        self._records: dict[str, Object] = {}
        self._locks: dict[str, threading.Lock] = {}

    def load(self, key: str) -> Object | None:
        return self._records.get(key)

    def save(self, key: str, record: Object | None) -> None:
        if record is None:
            self._records.pop(key, None)
        else:
            self._records[key] = record

    @contextlib.contextmanager
    def lock(self, key: str, timeout: float) -> Iterator[None]:
        lock = self._locks.setdefault(key, threading.Lock())
        if not lock.acquire(timeout=timeout):
            raise TimeoutError
        try:
            yield
        finally:
            lock.release()


class FileCredentials:
    """One JSON file that only its owner can read, shared by any number of processes.

    With no `path`, it is the command line's: `$MCP_SANSIO_CREDENTIALS`, or `mcp-sansio/credentials.json` in
    `$XDG_CONFIG_HOME` or `~/.config`.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        config = os.environ.get("XDG_CONFIG_HOME") or "~/.config"
        default = os.environ.get("MCP_SANSIO_CREDENTIALS") or f"{config}/mcp-sansio/credentials.json"
        self.path = Path(os.path.realpath(os.path.expanduser(path or default)))

    def load(self, key: str) -> Object | None:
        # Windows can neither replace a file that is being read, nor open one that is being replaced.
        turn = self.lock("", _WRITE_TIMEOUT) if sys.platform == "win32" else contextlib.nullcontext()
        with turn, self._explained("read"):
            return self._read().get(key)

    def save(self, key: str, record: Object | None) -> None:
        with self.lock("", _WRITE_TIMEOUT), self._explained("write"):
            records = self._read()
            if record is None:
                records.pop(key, None)
            else:
                records[key] = record
            self._write(records)

    @contextlib.contextmanager
    def lock(self, key: str, timeout: float) -> Iterator[None]:
        """The system lets go of the lock if its process dies. The lock files are empty, and stay."""
        folder = self.path.with_name(f"{self.path.name}.locks")
        name = hashlib.sha256(key.encode(errors="replace")).hexdigest()[:24]
        with contextlib.ExitStack() as stack:
            with self._explained("lock"):
                self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
                folder.mkdir(0o700, exist_ok=True)
                descriptor = os.open(folder / name, os.O_RDWR | os.O_CREAT, 0o600)
                stack.callback(os.close, descriptor)
                deadline = time.monotonic() + timeout
                while not (held := try_lock(descriptor)) and time.monotonic() < deadline:
                    time.sleep(0.02)
            if not held:
                raise TimeoutError
            yield

    def _read(self) -> dict[str, Object]:
        try:
            content = json.loads(self.path.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except (ValueError, RecursionError):
            content = None
        match content:
            case {"version": int(version)} if version > _VERSION:
                problem = f"is in the newer format {version}, and we read {_VERSION}; upgrade mcp-sansio"
                raise CredentialStoreError(f"{self.path} {problem}")
            case {"version": version, "records": dict(records)} if version == _VERSION:
                return records
        raise CredentialStoreError(f"{self.path} is damaged; repair it, or delete it and log in again")

    def _write(self, records: dict[str, Object]) -> None:
        write_atomically(self.path, json.dumps({"version": _VERSION, "records": records}, indent=1).encode())

    @contextlib.contextmanager
    def _explained(self, verb: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise CredentialStoreError(f"cannot {verb} {self.path}: {error.strerror}") from None
