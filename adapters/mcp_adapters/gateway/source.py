"""What a gateway is to be now: the last good reading of files that may be edited at any time."""

import logging
import os
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Generic, TypeAlias, TypeVar

import attrs

from mcp_core import Limits
from mcp_core.gateway import BackendSpec
from mcp_core.gateway.rules import OPEN
from mcp_core.text import printable

from ..files import file_version
from .config import load_config, read_config
from .document import ConfigError, Unreadable
from .settings import Settings, load_settings, read_settings

log = logging.getLogger("mcp_adapters.gateway")

Follower: TypeAlias = Callable[[list[BackendSpec]], None]
Given: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]
_T = TypeVar("_T")

_POLL = 0.1
_RETRY = 0.5
"""The pause before a file that could not be read is tried again."""


class _Followed(Generic[_T]):
    """A file and its last good reading, or a mapping that stands for one."""

    def __init__(self, given: Given, read: Callable[[Any], _T], load: Callable[[Path], _T]) -> None:
        self._load = load
        self.problem: ConfigError | None = None
        # Not resolved: a link that is pointed elsewhere is an edit too.
        self.path = None if isinstance(given, Mapping) else Path(os.path.abspath(os.path.expanduser(given)))
        self._version = self.version()
        self.reading = read(given) if self.path is None else load(self.path)

    def version(self) -> object:
        return self.path and file_version(self.path)

    def refresh(self, *, retry: bool) -> bool:
        """Read it again if it has changed or is to be retried, and say whether that was so."""
        version = self.version()
        if self.path is None or (version == self._version and (version is None or not retry)):
            return False
        self._version = version
        try:
            self.reading, self.problem = self._load(self.path), None
        except ConfigError as error:
            self.problem = error
        return True


class Source:
    """Reads the configuration and the settings, and follows their files.

    Raises `ConfigError` if they cannot be used at all. `limits` is shared with every part of a gateway, and
    the settings change it in place, so it must be nobody else's.
    """

    def __init__(self, config: Given, limits: Limits, settings: Given | None = None) -> None:
        self._limits, self._given_limits = limits, attrs.asdict(limits)
        self._lock = threading.RLock()
        self._followers: dict[object, Follower] = {}
        self._stop = threading.Event()
        self._backends: dict[str, BackendSpec] = {}
        self._said: list[str] = []
        self.policy = OPEN
        fixed = attrs.evolve(limits)  # A limit in the file must not keep the file from being read.
        self._config = _Followed(
            config, lambda given: read_config(given, None, fixed), lambda path: load_config(path, fixed)
        )
        self._files: list[_Followed[Any]] = [self._config]
        if settings is not None:
            self._files.append(_Followed(settings, dict, lambda path: load_settings(path, fixed)))
        self._accept(self._read_settings(), [])

    @property
    def backends(self) -> list[BackendSpec]:
        return list(self._backends.values())

    def follow(self, key: object, start: Follower, follower: Follower) -> None:
        """Call `start` now, and `follower` after each edit, from another thread. Each may read `policy`."""
        with self._lock:
            if any(file.path for file in self._files) and not self._followers:
                self._refresh()
                self._stop = threading.Event()
                threading.Thread(
                    target=self._watch, args=[self._stop], name="mcp-config", daemon=True
                ).start()
            self._followers[key] = follower
            start(self.backends)

    def unfollow(self, key: object) -> None:
        with self._lock:
            self._followers.pop(key, None)
            if not self._followers:
                self._stop.set()

    def _watch(self, stop: threading.Event) -> None:
        """Polling by name sees a save by rename, on any file system. A file must rest before it is read."""
        before = [file.version() for file in self._files]
        while not stop.wait(_RETRY if self._unreadable() else _POLL):
            if before == (before := [file.version() for file in self._files]):
                self._refresh()

    def _unreadable(self) -> list[_Followed[Any]]:
        names_one = self._config.problem is None and self._config.reading.unreadable
        return [
            file
            for file in self._files
            if isinstance(file.problem, Unreadable) or (file is self._config and names_one)
        ]

    def _refresh(self) -> None:
        with self._lock:
            retried, warnings = self._unreadable(), []
            if not [file for file in self._files if file.refresh(retry=file in retried)]:
                return
            for file in self._files:
                if file.problem is not None:
                    again = ", and it will be tried again" if isinstance(file.problem, Unreadable) else ""
                    warnings.append(f"{file.problem}; the last good configuration stays{again}")
            try:
                settings = self._read_settings()
            except ConfigError as error:
                warnings.append(f"{error}; nobody sees or calls anything until this is mended")
                settings = Settings(attrs.evolve(self.policy, access=()), attrs.asdict(self._limits))
            self._accept(settings, warnings)
            for file in retried:
                if file.problem is None and file not in self._unreadable():
                    log.info("%s has now been read", printable(str(file.path)))

    def _read_settings(self) -> Settings:
        try:
            return read_settings(self._config.reading.document, *(file.reading for file in self._files[1:]))
        except ConfigError as error:
            path = self._files[-1].path
            raise error if path is None else ConfigError(f"{path}: {error}") from None

    def _accept(self, settings: Settings, warnings: list[str]) -> None:
        config = self._config.reading
        kept = {
            name: restrictions.on(self._backends[name])
            for name, restrictions in config.restrictions.items()
            if name in self._backends
        }
        fates = {
            name: "its last good entry stays" if name in kept else "left out" for name in config.problems
        }
        bad = (f"{name}: {why}; {fates[name]}" for name, why in config.problems.items())
        self._say([*warnings, *config.remarks, *bad])
        limits = (self._given_limits | settings.limits).items() - attrs.asdict(self._limits).items()
        for name, value in limits:
            object.__setattr__(self._limits, name, value)
        if self.policy.access is not None and settings.policy.access is None:
            log.warning("there are no access rules any more, so every caller sees everything")
        backends = config.backends | kept
        if limits or (backends, settings.policy) != (self._backends, self.policy):
            for name in self._backends.keys() - backends.keys():
                log.info("%s: removed", printable(name))
            self._backends, self.policy = backends, settings.policy
            for follower in self._followers.values():
                follower(self.backends)

    def _say(self, warnings: list[str]) -> None:
        """Log only new problems, since hosts often rewrite the file to save their own state."""
        for warning in warnings:
            if warning not in self._said:
                log.warning("%s", printable(warning))
        self._said = warnings
