"""The files of a folder of skills, found and read without leaving that folder."""

import itertools
import os
import re
import stat
from pathlib import Path
from typing import NamedTuple

from mcp_core.extensions.skills.skill import MAIN

MOST_NAMES, MOST_NAMES_IN_A_SKILL, DEEPEST = 50_000, 2_048, 32
"""A scan gives up beyond these. A few links to folders can stand for billions of paths."""

_LITTER = {"thumbs.db", "desktop.ini", "__pycache__", "node_modules"}
_REFUSED = re.compile(r"[\\\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_FLAGS = sum(getattr(os, name, 0) for name in ("O_RDONLY", "O_BINARY", "O_NOFOLLOW", "O_NONBLOCK"))


class Found(NamedTuple):
    """One file as it was seen. It is equal to a later sighting unless the file has changed."""

    root: str
    real: str
    size: int
    version: tuple[int, ...]

    def read(self) -> bytes:
        """Raises `OSError`, also if anything else has taken the file's place."""
        with open(self._open(), "rb") as file:
            if os.fstat(file.fileno()).st_ino != self.version[0]:
                raise OSError(f"{self.real} was replaced while it was being read")
            return file.read(self.size)

    def _open(self) -> int:
        """Go down one name at a time, since any folder on the way may have become a link."""
        if os.open not in os.supports_dir_fd:
            return os.open(self.real, _FLAGS)
        opened = os.open(self.root, _FLAGS)
        for name in Path(self.real).relative_to(self.root).parts:
            above = opened
            try:
                opened = os.open(name, _FLAGS, dir_fd=above)
            finally:
                os.close(above)
        return opened


class _TooMany(Exception):
    """The scan has come to more names than it may look at."""


def scan(folder: Path, problems: dict[Path, str]) -> dict[str, Found]:
    """Every file by its path in the folder, but for hidden ones. What is amiss goes into `problems`."""
    root, count = os.path.realpath(folder), 0

    def walk(prefix: str, above: tuple[str, ...], limit: int) -> dict[str, Found]:
        """Raises `_TooMany` once the scan has seen more than `limit` names."""
        nonlocal count
        own = min(limit, count + MOST_NAMES_IN_A_SKILL)
        if not os.path.isfile(os.path.join(above[-1], MAIN)):
            own = limit
        found: dict[str, Found] = {}
        try:
            with os.scandir(above[-1]) as entries:
                names = sorted(entry.name for entry in itertools.islice(entries, own - count + 1))
            if (count := count + len(names)) > own:
                raise _TooMany
            for name in names:
                if not (name.startswith((".", "~$")) or name.endswith("~") or name.lower() in _LITTER):
                    found |= look_at(prefix, name, above, own)
        except OSError as error:
            problems[folder / prefix] = error.strerror or str(error)
        except _TooMany:
            if count > limit:
                raise
            problems[folder / prefix] = f"a skill may have {MOST_NAMES_IN_A_SKILL} files and folders at most"
            return {}
        return found

    def look_at(prefix: str, name: str, above: tuple[str, ...], limit: int) -> dict[str, Found]:
        try:
            real, facts = _follow(os.path.join(above[-1], name), root)
            if _REFUSED.search(name):
                raise OSError("hosts refuse a name with a backslash or a control character, or not in UTF-8")
            if real in above:
                raise OSError("it links to a folder that it is in")
            if len(above) > DEEPEST:
                raise OSError(f"it is more than {DEEPEST} folders deep")
        except OSError as error:
            problems[folder / prefix / name] = error.strerror or str(error)
            return {}
        if stat.S_ISDIR(facts.st_mode):
            return walk(f"{prefix}{name}/", (*above, real), limit)
        version = facts.st_ino, facts.st_mtime_ns, facts.st_ctime_ns
        return (
            {prefix + name: Found(root, real, facts.st_size, version)} if stat.S_ISREG(facts.st_mode) else {}
        )

    try:
        return walk("", (root,), MOST_NAMES)
    except _TooMany:
        problems[folder] = f"it has more than {MOST_NAMES} files and folders; name one that has just skills"
        return {}


def _follow(path: str, root: str) -> tuple[str, os.stat_result]:
    facts = os.lstat(path)
    if stat.S_ISLNK(facts.st_mode) or getattr(facts, "st_reparse_tag", False):  # Or a junction, on Windows.
        path = os.path.realpath(path)
        if not Path(path).is_relative_to(root):
            raise OSError("it links to something outside the folder")
        facts = os.stat(path)
    return path, facts
