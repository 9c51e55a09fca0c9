"""The backends that are wanted now: the last good reading of a file that may be edited at any time."""

import logging
import os
import stat
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from mcp_core import Limits
from mcp_core.gateway import BackendSpec
from mcp_core.text import printable

from .config import Config, load_config, read_config
from .document import ConfigError, Unreadable

log = logging.getLogger("mcp_adapters.gateway")

Follower: TypeAlias = Callable[[list[BackendSpec]], None]

_POLL = 0.1
_RETRY = 0.5
"""The pause before a file that could not be read is tried again."""


class Source:
    """Reads the configuration, and follows its file. Raises `ConfigError` if it cannot be used at all."""

    def __init__(self, config: str | os.PathLike[str] | Mapping[str, Any], limits: Limits) -> None:
        self._limits = limits
        self._lock = threading.RLock()
        self._followers: dict[object, Follower] = {}
        self._stop = threading.Event()
        self._backends: dict[str, BackendSpec] = {}
        self._said: list[str] = []
        self._path: Path | None = None
        self._version: object = None
        self._retry = False
        if isinstance(config, Mapping):
            self._accept(read_config(config, None, limits))
        else:
            # Not resolved: a link that is pointed elsewhere is an edit too.
            self._path = Path(os.path.abspath(os.path.expanduser(config)))
            self._version = _version(self._path)
            self._accept(load_config(self._path, limits))

    @property
    def backends(self) -> list[BackendSpec]:
        return list(self._backends.values())

    def follow(self, key: object, start: Follower, follower: Follower) -> None:
        """Give `start` the backends now, and `follower` those after each edit, from another thread."""
        with self._lock:
            if self._path is not None and not self._followers:
                self._refresh(self._path)
                self._stop = threading.Event()
                arguments = self._path, self._stop
                threading.Thread(target=self._watch, args=arguments, name="mcp-config", daemon=True).start()
            self._followers[key] = follower
            start(self.backends)

    def unfollow(self, key: object) -> None:
        with self._lock:
            self._followers.pop(key, None)
            if not self._followers:
                self._stop.set()

    def _watch(self, path: Path, stop: threading.Event) -> None:
        """Polling by name sees a save by rename, on any file system. A file must rest before it is read."""
        before = self._version
        while not stop.wait(_RETRY if self._retry else _POLL):
            if before == (before := _version(path)):
                self._refresh(path)

    def _refresh(self, path: Path) -> None:
        with self._lock:
            version = _version(path)
            if version == self._version and (version is None or not self._retry):
                return
            self._version, was_retrying = version, self._retry
            try:
                self._accept(load_config(path, self._limits))
            except ConfigError as error:
                self._retry = isinstance(error, Unreadable)
                again = ", and it will be tried again" if self._retry else ""
                self._say([f"{error}; the last good configuration stays{again}"])
            else:
                if was_retrying and not self._retry:
                    log.info("%s has now been read", printable(str(path)))

    def _accept(self, config: Config) -> None:
        self._retry = config.unreadable
        kept = {
            name: restrictions.on(self._backends[name])
            for name, restrictions in config.restrictions.items()
            if name in self._backends
        }
        fates = {
            name: "its last good entry stays" if name in kept else "left out" for name in config.problems
        }
        self._say(
            [*config.remarks, *(f"{name}: {why}; {fates[name]}" for name, why in config.problems.items())]
        )
        if (backends := config.backends | kept) != self._backends:
            for name in self._backends.keys() - backends.keys():
                log.info("%s: removed", printable(name))
            self._backends = backends
            for follower in self._followers.values():
                follower(list(backends.values()))

    def _say(self, warnings: list[str]) -> None:
        """Log only new problems, since hosts often rewrite the file to save their own state."""
        for warning in warnings:
            if warning not in self._said:
                log.warning("%s", printable(warning))
        self._said = warnings


def _version(path: Path) -> object:
    """What changes when the file does. A pipe can be read only once, so it never changes."""
    try:
        facts = path.stat()
    except OSError as error:
        return error.errno
    if not stat.S_ISREG(facts.st_mode):
        return None
    return facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns
