"""The file of pins on disk. Replicas and the command `pins` share it, so each change is made under a lock."""

import contextlib
import logging
import os
import threading
from collections import deque
from collections.abc import Callable
from pathlib import Path

from mcp_core.actions import Offered
from mcp_core.gateway import pin_file
from mcp_core.gateway.pin_file import PinFile
from mcp_core.text import printable

from ..files import file_version, locked, write_atomically
from .document import ConfigError

log = logging.getLogger("mcp_adapters.gateway")

_POLL = 0.1
_LOCK_WAIT = 10


def read_pins(path: Path) -> PinFile:
    try:
        return pin_file.load(path.read_bytes())
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {(error.strerror or str(error)).lower()}") from None
    except ValueError as error:
        raise ConfigError(f"{path} {error}") from None


def change_pins(path: Path, change: Callable[[PinFile], PinFile], *, create: bool = False) -> None:
    """Raises `ConfigError`. A file that cannot be read is never overwritten."""
    real = Path(os.path.realpath(path))
    try:
        with locked(real.with_name(f".{real.name}.lock"), _LOCK_WAIT):
            old = None if create and not real.exists() else read_pins(path)
            data = pin_file.dump(change(old or {}))
            if old is None or data != pin_file.dump(old):
                write_atomically(real, data, like=None if old is None else real.stat())
    except OSError as error:
        cause = (error.strerror or "another process keeps it locked").lower()
        raise ConfigError(f"cannot write {path}: {cause}") from None


class PinStore:
    """Follows the file for running gateways, and writes their reports into it, all from a thread.

    Raises `ConfigError` if the file is there and cannot be used, or is not there and cannot be made.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(os.path.abspath(os.path.expanduser(path)))
        if not os.path.lexists(self._path):
            change_pins(self._path, dict, create=True)
        self._version = file_version(self._path)
        self._pins: PinFile | None = read_pins(self._path)
        self._lock = threading.RLock()
        self._followers: dict[object, Callable[[PinFile | None], None]] = {}
        self._reports: deque[Offered] = deque()
        self._wake = threading.Event()
        self._thread: threading.Thread | None = None
        self._said: dict[str, str | None] = {}

    def follow(self, key: object, follower: Callable[[PinFile | None], None]) -> None:
        """Give `follower` the pins now and after each change. None means that they cannot be read."""
        with self._lock:
            self._refresh()
            self._followers[key] = follower
            follower(self._pins)
            if self._thread is None or not self._thread.is_alive():
                self._thread = threading.Thread(target=self._watch, name="mcp-pins", daemon=True)
                self._thread.start()

    def unfollow(self, key: object) -> None:
        with self._lock:
            self._followers.pop(key, None)
            thread = None if self._followers else self._thread
        self._wake.set()
        if thread is not None:
            thread.join(1)  # So that a short run leaves its reports behind.

    def report(self, offered: Offered) -> None:
        self._reports.append(offered)
        self._wake.set()

    def _watch(self) -> None:
        waiting: dict[tuple[str, str], Offered] = {}
        while True:
            self._wake.wait(_POLL)
            self._wake.clear()
            with contextlib.suppress(IndexError):
                while offered := self._reports.popleft():
                    waiting.pop((offered.backend, offered.why), None)
                    waiting[offered.backend, offered.why] = offered
            if waiting and self._write(list(waiting.values())):
                waiting.clear()
            with self._lock:
                self._refresh()
                if not self._followers and not self._reports:
                    self._thread = None
                    return

    def _write(self, reports: list[Offered]) -> bool:
        def note(pins: PinFile) -> PinFile:
            for offered in reports:
                pins = pin_file.note(pins, offered)
            return pins

        try:
            change_pins(self._path, note)
        except ConfigError as error:
            self._say("write", f"{error}; what is not recorded there stays withheld")
            return False
        self._say("write", None)
        return True

    def _refresh(self) -> None:
        version = file_version(self._path)
        if version == self._version and self._pins is not None:
            return
        self._version, old = version, self._pins
        try:
            self._pins = read_pins(self._path)
            self._say("read", None)
        except ConfigError as error:
            self._pins = None
            self._say("read", f"{error}; all that is pinned is withheld until it is mended")
        for follower in self._followers.values() if self._pins is not old else ():
            follower(self._pins)

    def _say(self, topic: str, problem: str | None) -> None:
        if problem is not None and problem != self._said.get(topic):
            log.error("%s", printable(problem))
        self._said[topic] = problem
