"""Extensions, as they are declared in either side's capabilities (SEP-2133)."""

import re
from typing import Any

from ..errors import Misuse
from ..revisions import Revision
from ..wire.codec import Object, member

TASKS = "io.modelcontextprotocol/tasks"

_LABEL = r"[A-Za-z](?:[A-Za-z0-9-]*[A-Za-z0-9])?"
_IDENTIFIER = re.compile(rf"{_LABEL}(?:\.{_LABEL})*/[A-Za-z0-9](?:[\w.-]*[A-Za-z0-9])?", re.ASCII)
_RESERVED = frozenset(
    {"completion", "elicitation", "initialize", "logging", "ping", "prompts", "resources", "roots"}
    | {"sampling", "server", "subscriptions", "tasks", "tools", "cancelled", "initialized", "message"}
    | {"progress"}
)


def check_identifier(identifier: str) -> None:
    if not _IDENTIFIER.fullmatch(identifier):
        raise Misuse(f"an extension's identifier looks like com.example/name, and {identifier!r} does not")


def check_method(method: str) -> None:
    namespace, _, name = method.removeprefix("notifications/").partition("/")
    if not namespace or not name or namespace in _RESERVED:
        raise Misuse(f"{method!r} needs a namespace of its own, as in com.example/search")


def declared(extensions: dict[str, Object], revision: Revision) -> Object:
    """The capabilities that declare these extensions. The handshake era knows only `experimental`."""
    if revision.stateless:
        return {"extensions": {**extensions}} if extensions else {}
    return {"experimental": {**extensions}, "extensions": {**extensions}} if extensions else {}


def offered(capabilities: Any) -> dict[str, Object]:
    """The extensions in a peer's capabilities, with their settings."""
    groups = (member(capabilities, "experimental"), member(capabilities, "extensions"))
    return {
        identifier: settings
        for group in groups
        if isinstance(group, dict)
        for identifier, settings in group.items()
        if isinstance(settings, dict)
    }
