"""The files of a folder of skills, found and read without leaving that folder."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_LITTER = {"thumbs.db", "desktop.ini", "__pycache__", "node_modules"}
_FLAGS = sum(getattr(os, name, 0) for name in ("O_RDONLY", "O_BINARY", "O_NOFOLLOW", "O_NONBLOCK"))


class Found(NamedTuple):
    """One file as it was seen. It is equal to a later sighting unless the file has changed."""

    real: str
    size: int
    version: tuple[int, ...]

    def read(self) -> bytes:
        """Raises `OSError`, also if anything else has taken the file's place."""
        with open(os.open(self.real, _FLAGS), "rb") as file:
            if os.fstat(file.fileno()).st_ino != self.version[0]:
                raise OSError(f"{self.real} was replaced while it was being read")
            return file.read(self.size)


def scan(folder: Path, problems: dict[Path, str]) -> dict[str, Found]:
    """Every file by its path in the folder, but for hidden ones. What is amiss goes into `problems`."""
    root = os.path.realpath(folder)

    def walk(prefix: str, above: tuple[str, ...]) -> Iterator[tuple[str, Found]]:
        try:
            with os.scandir(above[-1]) as entries:
                names = sorted(entry.name for entry in entries)
        except OSError as error:
            problems[folder / prefix] = error.strerror or str(error)
            return
        for name in names:
            if name.startswith((".", "~$")) or name.endswith("~") or name.lower() in _LITTER:
                continue
            try:
                real, facts = _follow(os.path.join(above[-1], name), root)
                if "\\" in name or not name.isprintable():
                    raise OSError("hosts refuse a name with a backslash or a control character")
                if real in above:
                    raise OSError("it links to a folder that it is in")
            except OSError as error:
                problems[folder / prefix / name] = error.strerror or str(error)
                continue
            if stat.S_ISDIR(facts.st_mode):
                yield from walk(f"{prefix}{name}/", (*above, real))
            elif stat.S_ISREG(facts.st_mode):
                version = facts.st_ino, facts.st_mtime_ns, facts.st_ctime_ns
                yield prefix + name, Found(real, facts.st_size, version)

    return dict(walk("", (root,)))


def _follow(path: str, root: str) -> tuple[str, os.stat_result]:
    facts = os.lstat(path)
    if stat.S_ISLNK(facts.st_mode) or getattr(facts, "st_reparse_tag", False):  # Or a junction, on Windows.
        path = os.path.realpath(path)
        if not Path(path).is_relative_to(root):
            raise OSError("it links to something outside the folder")
        facts = os.stat(path)
    return path, facts
