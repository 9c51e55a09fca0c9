"""What a rule of visibility hides besides the thing that it has refused.

A skill's entry names every file with its digest, and each file's listing tells of the skill. So a skill is
shown whole or not at all. A view tells of its tool, so it is hidden along with the last tool that names it.
"""

from collections.abc import Callable, Iterable

from mcp_core import Entry
from mcp_core.extensions.apps import view_uri
from mcp_core.extensions.skills.skill import MAIN, SKILLS
from mcp_core.protocol.lists import RESOURCES, TOOLS
from mcp_core.wire.codec import Object


class TiedRule:
    """One caller's rule, for one check. It asks `allows` once about each thing that others depend on."""

    def __init__(self, allows: Callable[[str, Object], bool], entries: Iterable[Entry]) -> None:
        self._allows = allows
        self._skills: dict[str, Object] = {}
        self._files: dict[str, Object] = {}
        self._tools_of: dict[str, list[Object]] = {}
        self._whole: dict[str, bool] = {}
        for entry in entries:
            if entry.kind is SKILLS:
                self._skills[entry.key] = entry.item
            elif entry.kind is RESOURCES:
                self._files[entry.key] = entry.item
            elif entry.kind is TOOLS and (view := view_uri(entry.item)):
                self._tools_of.setdefault(view, []).append(entry.item)

    def shows(self, kind: str, item: Object) -> bool:
        if not self._allows(kind, item):
            return False
        if kind not in (SKILLS.name, RESOURCES.name):
            return True
        if tools := self._tools_of.get(item["uri"]):
            return any(self._allows(TOOLS.name, tool) for tool in tools)
        folder = item["uri"]
        while folder := folder.rpartition("/")[0]:
            if f"{folder}/{MAIN}" in self._skills:
                return self._is_whole(f"{folder}/{MAIN}")
        return True

    def _is_whole(self, uri: str) -> bool:
        if uri not in self._whole:
            self._whole[uri] = all(self._allows_file(file["uri"]) for file in self._skills[uri]["resources"])
        return self._whole[uri]

    def _allows_file(self, uri: str) -> bool:
        """A `SKILL.md` stands for its skill too, which may be nested in the one that is being judged."""
        if uri in self._skills and not self._allows(SKILLS.name, self._skills[uri]):
            return False
        return uri in self._files and self._allows(RESOURCES.name, self._files[uri])
