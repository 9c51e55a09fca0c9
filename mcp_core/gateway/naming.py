"""The names and URIs under which a backend's items are published.

They depend only on what is offered, never on the order in which backends arrived.
"""

import hashlib
import re

from ..errors import Misuse

SEPARATOR = "__"
LONGEST_NAME = 64

_UNSAFE = re.compile(r"[^A-Za-z0-9_-]")
_KEPT = ("ui", "skill")
_DIGEST = 8
_SHORTEST_LIMIT = 24


def check_name_length(longest: int) -> None:
    if not _SHORTEST_LIMIT <= longest <= LONGEST_NAME:
        raise Misuse(f"name_length must be from {_SHORTEST_LIMIT} to {LONGEST_NAME}")


def plain_prefix(backend: str) -> str:
    return _UNSAFE.sub("_", backend) + SEPARATOR


def _short_prefix(backend: str, longest: int) -> str:
    """It takes up half a name at most, so that some of the tool's own always shows."""
    return _UNSAFE.sub("_", backend)[: (longest - _DIGEST) // 2] + SEPARATOR


def plain_name(backend: str, name: str, longest: int) -> str | None:
    """`backend__name`, where that fits and `name` needs no change."""
    joined = plain_prefix(backend) + name
    return joined if len(joined) <= longest and not _UNSAFE.search(name) else None


def marked_name(backend: str, name: str, longest: int) -> str:
    """For a name that does not fit, or that is taken: as much of it as fits, and a digest of the whole."""
    digest = hashlib.sha256(f"{len(backend)}:{backend}{name}".encode("utf-8", "surrogatepass")).hexdigest()
    readable = _short_prefix(backend, longest) + _UNSAFE.sub("_", name)
    return f"{readable[: longest - _DIGEST - 1]}_{digest[:_DIGEST]}"


def own_name(backend: str, published: str) -> str | None:
    """The backend's own name for a published plain name, or None if that lacks the backend's prefix."""
    prefix = plain_prefix(backend)
    return published.removeprefix(prefix) if published.startswith(prefix) else None


def may_publish(backend: str, published: str, longest: int) -> bool:
    """Whether a name, plain or marked, could be one of this backend's."""
    return published.startswith((plain_prefix(backend), _short_prefix(backend, longest)))


def uri_prefix(backend: str) -> str:
    """The prefix for a URI that another backend has taken. With it, the URI is still valid."""
    plain = re.sub(r"[^a-z0-9-]", "-", backend.lower())
    if plain != backend:
        plain += "-" + hashlib.sha256(backend.encode("utf-8", "surrogatepass")).hexdigest()[:4]
    return f"mcp.{plain}+"


def mark(prefix: str, uri: str) -> str:
    """A URI with its backend's `uri_prefix`. Hosts know a view or a skill by its scheme, which stays."""
    scheme, separator, rest = uri.partition("://")
    return f"{scheme}://{prefix[:-1]}/{rest}" if prefix and separator and scheme in _KEPT else prefix + uri


def mark_of(uri: str) -> str:
    """The prefix that a URI has, if it is a marked one."""
    scheme, _, rest = uri.partition("://")
    return rest.partition("/")[0] + "+" if scheme in _KEPT else uri[: uri.find("+") + 1]


def unmark(prefix: str, uri: str) -> str:
    if not prefix or mark_of(uri) != prefix:
        return uri
    return uri.removeprefix(prefix) if uri.startswith(prefix) else uri.replace(f"{prefix[:-1]}/", "", 1)
