"""A skill's entry, and the verification of its files against that entry (SEP-2640)."""

import base64
import copy
import hashlib
import re
from typing import Any, Self
from urllib.parse import quote, unquote

import attrs

from mcp_core import BadResponse, list_kind

from .front_matter import read_front_matter

IDENTIFIER = "io.modelcontextprotocol/skills"
SKILLS = list_kind("skills", "skills/list", "uri")
"""The extension defines no notice for its list, so a client asks again once the list's TTL is over."""
GET, READ_DIRECTORY = "skills/get", "resources/directory/read"
MAIN = "SKILL.md"

_DIGEST = re.compile(r"sha256:[0-9a-f]{64}")


class SkillMismatch(BadResponse):
    """A file is not what the skill's entry says. Get the entry again, and have the user approve it anew."""


@attrs.frozen
class SkillFile:
    """One file of a skill. It is `verified` unless the skill is dynamic, and so has no digests."""

    uri: str
    content: bytes = attrs.field(repr=False)
    mime_type: str | None
    verified: bool

    @property
    def text(self) -> str:
        return self.content.decode("utf-8-sig")


@attrs.frozen(unsafe_hash=False)
class Skill:
    """A skill's entry. Its `uri` identifies it within one server, and its `name` is only a label."""

    uri: str
    frontmatter: dict[str, Any]
    files: dict[str, tuple[str, int]] | None = attrs.field(repr=False)
    """The digest and the size of each file, by URI. It is None for a dynamic skill."""
    _wire: dict[str, Any] = attrs.field(repr=False, eq=False)

    @classmethod
    def from_wire(cls, item: Any) -> Self:
        """Raises `ValueError` for an entry that no host may load."""
        match item:
            case {"uri": str(uri), "frontmatter": {"name": str(name), "description": str()} as fields}:
                pass
            case _:
                raise ValueError("a skill needs a uri, and a frontmatter with a name and a description")
        if not uri.endswith(f"/{MAIN}") or unquote(uri.split("/")[-2]) != name or climbs(uri):
            raise ValueError(f"the URI {uri!r:.200} does not end in the skill's name and /{MAIN}")
        listed = item.get("resources")
        return cls(uri, fields, None if listed == "dynamic" else _manifest(uri, listed), item)

    def to_wire(self) -> dict[str, Any]:
        return copy.deepcopy(self._wire)

    @property
    def name(self) -> str:
        return str(self.frontmatter["name"])

    @property
    def description(self) -> str:
        return str(self.frontmatter["description"])

    @property
    def root(self) -> str:
        """The URI of its directory."""
        return self.uri.removesuffix(f"/{MAIN}")

    def locate(self, path: str) -> str:
        """The URI for a path or a link within the skill, or for a URI. Raises `SkillMismatch` if unlisted."""
        by_path = {unquote(uri.removeprefix(f"{self.root}/")): uri for uri in self.files or ()}
        if path in (self.files or ()) or path in by_path:
            return by_path.get(path, path)
        parts: list[str] = []
        for part in unquote(path.removeprefix(f"{self.root}/").partition("#")[0]).split("/"):
            if part == ".." and parts and parts[-1] != "..":
                parts.pop()
            elif part != ".":
                parts.append(part)
        inner = "/".join(parts)
        if inner in by_path:
            return by_path[inner]
        if self.files is None and parts and all(parts) and not climbs(inner):
            return f"{self.root}/{quote(inner)}"
        raise SkillMismatch(f"the entry of {self.uri!r:.200} has no file {path!r:.200}")

    def verify(self, uri: str, result: dict[str, Any]) -> SkillFile:
        """The file in the result of `resources/read`. Raises `SkillMismatch` unless it is as listed."""
        try:
            content, mime_type = _content(uri, result)
            if self.files is not None:
                _compare(content, self.files.get(uri))
            if uri == self.uri:
                _compare_fields(read_front_matter(content), self.frontmatter)
        except ValueError as error:
            raise SkillMismatch(f"{uri!r:.200} does not match its skill's entry: {error}") from None
        return SkillFile(uri, content, mime_type, self.files is not None)


def digest(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def climbs(path: str) -> bool:
    """Whether a host that makes a file of this path could end up outside the folder that it meant."""
    return not {".", ".."}.isdisjoint(re.split(r"[/\\]", unquote(path)))


def _manifest(own: str, listed: Any) -> dict[str, tuple[str, int]]:
    if not isinstance(listed, list):
        raise ValueError(f'the resources of {own!r:.200} are neither a list nor "dynamic"')
    files: dict[str, tuple[str, int]] = {}
    for file in listed:
        match file:
            case {"uri": str(uri), "digest": str(stated), "size": int(size)} if _DIGEST.fullmatch(stated):
                pass
            case _:
                raise ValueError(f"a file of {own!r:.200} lacks a uri, a SHA-256 digest or a size")
        inner = uri.removeprefix(own.removesuffix(MAIN))
        if inner == uri or climbs(inner) or not all(re.split(r"[/\\]", unquote(inner))):
            raise ValueError(f"{uri!r:.200} is outside the directory of {own!r:.200}")
        if uri in files:
            raise ValueError(f"{own!r:.200} lists {uri!r:.200} twice")
        files[uri] = stated, size
    if own not in files:
        raise ValueError(f"{own!r:.200} is not among its own resources")
    return files


def _content(uri: str, result: dict[str, Any]) -> tuple[bytes, str | None]:
    contents = result.get("contents")
    parts = [part for part in contents if isinstance(part, dict)] if isinstance(contents, list) else []
    match parts if len(parts) == 1 else [part for part in parts if part.get("uri") == uri]:
        case [{"text": str(text)} as part]:
            content = text.encode()
        case [{"blob": str(blob)} as part]:
            content = base64.b64decode(blob)
        case _:
            raise ValueError("the server did not send one text or blob for it")
    return content, mime_type if isinstance(mime_type := part.get("mimeType"), str) else None


def _compare(content: bytes, listed: tuple[str, int] | None) -> None:
    if listed is None:
        raise ValueError("it is not listed")
    if len(content) != listed[1]:
        raise ValueError(f"its size is {len(content)} bytes, and not {listed[1]}")
    if digest(content) != listed[0]:
        raise ValueError("its digest differs")


def _compare_fields(read: dict[str, Any], listed: dict[str, Any]) -> None:
    for key in sorted(read.keys() | listed.keys()):
        if not _same(read.get(key, ...), listed.get(key, ...)):
            raise ValueError(f"its front matter differs in {key!r:.60}")


def _same(one: Any, other: Any) -> bool:
    """To Python, true and 1 are equal. In JSON they are not, though 1.0 and 1 are."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_same(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_same, one, other))
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)
