"""What a server offers for a skill: an entry, a resource for each file, and directories (SEP-2640)."""

import base64
import re
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import quote, unquote

from mcp_core import Extension, ProtocolError

from .front_matter import read_front_matter
from .skill import GET, IDENTIFIER, MAIN, READ_DIRECTORY, SKILLS, digest

MOST_FILES, MOST_BYTES = 512, 16 << 20
"""What every host must take of one skill, and a server should not exceed (SEP-2640, Limits)."""
DIRECTORY = "inode/directory"
INVALID_PARAMS = -32602

_DIGEST = "io.modelcontextprotocol.skills/digest"
"""Skills have no notice. With this in a file's listing, every edit is a change to the list of resources.

The prefix is the one that a skill's resources should use (SEP-2640, Resource Metadata).
"""
_NAME = re.compile(r"(?=.{1,64}\Z)[a-z0-9]+(-[a-z0-9]+)*")
_LONGEST_DESCRIPTION = 1024
_TYPES = {
    **{ending: f"text/{ending}" for ending in ("css", "csv", "html")},
    **{ending: f"image/{ending}" for ending in ("gif", "jpeg", "png", "webp")},
    **{ending: f"application/{ending}" for ending in ("json", "pdf", "xml", "yaml", "zip")},
    "md": "text/markdown",
    "py": "text/x-python",
    "js": "text/javascript",
    "sh": "text/x-shellscript",
    "jpg": "image/jpeg",
    "svg": "image/svg+xml",
    "yml": "application/yaml",
}
"""The system's own table differs from one machine to the next, and replicas must list the same."""


def extension(target: Any = None) -> Extension:
    """The extension for a client, or with the `target` of its two methods for a server."""
    lists: Any = (SKILLS,)
    if target is None:
        return Extension(IDENTIFIER, lists=lists)
    return Extension(IDENTIFIER, {"directoryRead": True}, {GET: target, READ_DIRECTORY: target}, lists)


class Bundle:
    """The files of one skill, by their paths within it. `path` ends in its name, as in `billing/refunds`.

    Raises `ValueError` with the cause if they make no skill that a host would load.
    """

    def __init__(self, path: str, files: Mapping[str, bytes]) -> None:
        check_size(len(files), sum(map(len, files.values())))
        if MAIN not in files:
            raise ValueError(f"there is no {MAIN}")
        fields = read_front_matter(files[MAIN])
        check_fields(fields, path.rpartition("/")[2])
        root = f"skill://{quote(path)}"
        self.uri = f"{root}/{MAIN}"
        self.contents = {f"{root}/{quote(name)}": files[name] for name in sorted(files)}
        """Each file's bytes, by its URI. They are served as they are, since the digests are of those."""
        self.resources = {uri: _resource(uri, content) for uri, content in self.contents.items()}
        """Each file as `resources/list` has it."""
        self.resources[self.uri] |= {"name": fields["name"], "description": fields["description"]}
        manifest = [
            {"uri": uri, "digest": item["_meta"][_DIGEST], "size": item["size"]}
            for uri, item in self.resources.items()
        ]
        self.entry = {"uri": self.uri, "frontmatter": fields, "resources": manifest}
        """The skill as `skills/list` has it."""

    def read(self, uri: str) -> dict[str, Any]:
        """The result of `resources/read` for one of the files."""
        content = self.contents[uri]
        text = _text(content)
        body = {"blob": base64.b64encode(content).decode()} if text is None else {"text": text}
        return {"contents": [{"uri": uri, "mimeType": self.resources[uri]["mimeType"], **body}]}


def directory(uri: Any, files: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """The result of `resources/directory/read`, given the files that the caller sees, as resources."""
    children: dict[str, dict[str, Any]] = {}
    for file in files if isinstance(uri, str) and not uri.endswith(("/", ":")) else ():
        if file["uri"].startswith(f"{uri}/"):
            name, below, _ = file["uri"][len(uri) + 1 :].partition("/")
            folder = {"uri": f"{uri}/{name}", "name": unquote(name), "mimeType": DIRECTORY}
            children[name] = folder if below else file
    if not children:
        raise ProtocolError(INVALID_PARAMS, f"No directory is served at {uri!r:.200}")
    return {"resources": [children[name] for name in sorted(children)]}


def check_size(files: int, size: int) -> None:
    if files > MOST_FILES:
        raise ValueError(f"the skill has {files} files, and hosts need take only {MOST_FILES}")
    if size > MOST_BYTES:
        raise ValueError(f"the skill has {size} bytes, and hosts need take only {MOST_BYTES}")


def check_fields(fields: dict[str, Any], folder: str) -> None:
    name, description = fields.get("name"), fields.get("description")
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise ValueError(
            f"its name must have 1 to 64 small letters, digits and single hyphens, and is {name!r:.80}"
        )
    if name != folder:
        raise ValueError(f"its name {name!r} must be that of its folder, {folder!r:.80}")
    if not isinstance(description, str) or not description.strip() or len(description) > _LONGEST_DESCRIPTION:
        raise ValueError(f"its description must be text of 1 to {_LONGEST_DESCRIPTION} characters")


def _resource(uri: str, content: bytes) -> dict[str, Any]:
    name = unquote(uri.rpartition("/")[2])
    mime_type = _TYPES.get(name.rpartition(".")[2].lower()) or (
        "application/octet-stream" if _text(content) is None else "text/plain"
    )
    meta = {_DIGEST: digest(content)}
    return {"uri": uri, "name": name, "mimeType": mime_type, "size": len(content), "_meta": meta}


def _text(content: bytes) -> str | None:
    """A byte order mark stays in the text, which must encode to the very bytes that were read."""
    try:
        return None if b"\0" in content else content.decode()
    except UnicodeDecodeError:
        return None
