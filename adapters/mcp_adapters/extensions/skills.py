"""A server's skills, kept in step with the folders that they come from.

Files are served from memory, as they were when their digests were made, and no request touches the disk.
"""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from mcp_core import Entry, Misuse, ProtocolError, ResourceNotFound, ServerCall
from mcp_core.errors import INVALID_PARAMS
from mcp_core.extensions.skills import GET, SKILLS, Bundle, directory, extension
from mcp_core.extensions.skills.front_matter import load_yaml
from mcp_core.extensions.skills.serving import check_size
from mcp_core.extensions.skills.skill import MAIN
from mcp_core.protocol.lists import RESOURCES, Kind
from mcp_core.text import excerpt, printable
from mcp_core.wire.codec import Object

from ..app.handlers import Handler
from ..app.job import log
from .skill_files import Found, scan

if TYPE_CHECKING:
    from ..app.registrations import Registrations

_POLL = 0.25
_IDLE = 50
"""A large folder is looked at less often: the pause is at least this many times as long as a look."""


class _Loaded(NamedTuple):
    """One skill's files as they were seen, and what they made: a skill, or the reason why not."""

    files: dict[str, Found]
    outcome: Bundle | str


class _CallHandler(Handler):
    """Its function takes the call itself, for the caller's view."""

    def __init__(self, function: Callable[[Any], Object]) -> None:
        super().__init__(lambda call: function(call))

    def _bind(self, call: ServerCall) -> Object:
        return {"call": call}


class SkillFolders:
    """All the folders of one server. Its state changes only under the lock of the registrations."""

    def __init__(self, registrations: Registrations) -> None:
        load_yaml()
        self._registrations = registrations
        self._folders: list[tuple[Path, str]] = []
        self._loaded: dict[tuple[Path, str], _Loaded] = {}
        self._seen: dict[tuple[Path, str], dict[str, Found]] = {}
        self._problems: dict[Path, str] = {}
        self._skills: dict[str, Bundle] = {}
        self._files: dict[str, Bundle] = {}
        """The innermost skill that has each file."""
        self._reader = _CallHandler(self._read)
        registrations.declare(extension(_CallHandler(_answer)))
        registrations.add_watcher(self._watch)

    def add(self, folder: str | os.PathLike[str], prefix: str) -> None:
        path = Path(os.path.abspath(os.path.expanduser(folder)))
        if not path.is_dir():
            raise Misuse(f"skills come from a folder, and {path} is none")
        parts = prefix.strip("/").split("/") if prefix else []
        if any(part in ("", ".", "..") or "\\" in part for part in parts):
            raise Misuse(f"a prefix is one or more names, as in acme/billing, not {prefix!r}")
        with self._registrations.lock:
            self._folders = [*self._folders, (path, "".join(f"{part}/" for part in parts))]
        self._refresh(patient=False)

    def _watch(self, stop: threading.Event) -> None:
        """Catch up with the disk now, and follow it from a thread until `stop` is set."""

        def follow() -> None:
            pause = _POLL
            while not stop.wait(pause):
                started = time.thread_time()
                self._refresh(patient=True)
                pause = max(_POLL, _IDLE * min(time.thread_time() - started, 0.1))

        self._refresh(patient=False)
        threading.Thread(target=follow, name="mcp-skills", daemon=True).start()

    def _refresh(self, *, patient: bool) -> None:
        """With `patient`, a skill's files must rest between two looks, so that half a save is not served."""
        folders, before = self._folders, self._loaded
        problems: dict[Path, str] = {}
        seen = {place: files for each in folders for place, files in _skills_in(*each, problems).items()}
        loaded = {}
        for place in {**seen, **before}:
            files, old = seen.get(place), before.get(place)
            if (old and old.files == files) or (patient and files != self._seen.get(place)):
                new = old
            else:
                new = (files and _load(place[1], files)) or None
            if new is not None:
                loaded[place] = new
        skills: dict[str, Bundle] = {}
        for (folder, _), (_, outcome) in loaded.items():
            if isinstance(outcome, str):
                problems[folder / MAIN] = outcome
            elif skills.setdefault(outcome.uri, outcome) is not outcome:
                problems[folder / MAIN] = f"another folder has {outcome.uri}; give one of them a prefix"
        with self._registrations.lock:
            if folders is not self._folders or before is not self._loaded:
                return  # A later look has overtaken this one.
            said, self._problems, self._seen = self._problems, problems, seen
            if loaded != before:
                self._loaded = loaded
                self._publish(skills)
        for path, cause in problems.items() - said.items():
            log.warning("%s is not served: %s", printable(str(path)), printable(cause))

    def _publish(self, skills: dict[str, Bundle]) -> None:
        registrations, old_skills, old_files = self._registrations, self._skills, self._files
        outer_first = sorted(skills.values(), key=lambda skill: len(skill.uri))
        files = {uri: skill for skill in outer_first for uri in skill.contents}
        self._skills, self._files = skills, files
        for uri, skill in skills.items():
            if old_skills.get(uri) is not skill:
                self._put(SKILLS, skill.entry)
        for uri in {**old_files, **files}:
            old, new = old_files.get(uri), files.get(uri)
            if new is None:
                registrations.remove(RESOURCES.name, uri)
            elif new is not old:
                self._put(RESOURCES, new.resources[uri])
            if (old and old.contents[uri]) != (new and new.contents[uri]):
                self._announce(uri)
        # Last, since a file is hidden with its skill only for as long as that is listed.
        for uri in old_skills.keys() - skills.keys():
            registrations.remove(SKILLS.name, uri)
        registrations.ties_changed()

    def _put(self, kind: Kind, item: Object) -> None:
        """A refusal, as from a server that has mounted this one and has the URI, must not stop the rest."""
        try:
            self._registrations.put(Entry(kind, item, self._reader))
        except Misuse as error:
            log.warning("%s is not served: %s", printable(item["uri"]), printable(str(error)))

    def _announce(self, uri: str) -> None:
        self._registrations.announce(lambda hub, now: hub.resource_updated(uri, now=now))

    def _read(self, call: ServerCall) -> Object:
        """A skill that the caller cannot see has no files for it either."""
        skill = self._files.get(uri := call.params["uri"])
        if skill is None or call.view.get(SKILLS, skill.uri) is None:
            raise ResourceNotFound(uri)
        return skill.read(uri)


def _answer(call: ServerCall) -> Object:
    """It goes by the caller's view alone, and so serves the skills of mounted servers too."""
    uri, view = call.params.get("uri"), call.view
    hints = {"ttlMs": 0, "cacheScope": "private"} if call.peer.revision.stateless else {}
    if call.method != GET:
        skills = filter(view.shows, list(view.registry.entries[SKILLS].values()))  # The hub may change it.
        files = (view.get(RESOURCES, file["uri"]) for skill in skills for file in skill.item["resources"])
        return {**directory(uri, (file.item for file in files if file)), **hints}
    if type(uri) is not str or (entry := view.get(SKILLS, uri)) is None:
        raise ProtocolError(INVALID_PARAMS, f"No skill is served at {excerpt(uri)}")
    return {"skill": entry.item, **hints}


def _skills_in(
    folder: Path, prefix: str, problems: dict[Path, str]
) -> dict[tuple[Path, str], dict[str, Found]]:
    """The files of each skill, by its folder and its path in URIs. `folder` may itself be a skill."""
    found = scan(folder, problems)
    if MAIN in found:
        prefix += f"{folder.name}/"
    skills: dict[str, dict[str, Found]] = {}
    for path in found:
        if (name := path.rpartition("/")[2]) == MAIN:
            skills[path.removesuffix(MAIN)] = {}
        elif name.lower() in ("skill.md", "skill.md.txt") and path.removesuffix(name) + MAIN not in found:
            problems[folder / path] = f"its name must be {MAIN}"
    for path, file in found.items():
        for start in (0, *(at + 1 for at, character in enumerate(path) if character == "/")):
            if path[:start] in skills:
                skills[path[:start]][path[start:]] = file
    return {(folder / inner, (prefix + inner).removesuffix("/")): files for inner, files in skills.items()}


def _load(path: str, files: dict[str, Found]) -> _Loaded:
    try:
        check_size(len(files), sum(file.size for file in files.values()))
        return _Loaded(files, Bundle(path, {name: file.read() for name, file in files.items()}))
    except OSError as error:
        return _Loaded({}, str(error))  # It is tried again, since Windows locks a file that is being saved.
    except (ValueError, Misuse) as error:
        return _Loaded(files, str(error))
