"""Extensions that the gateway knows nothing of. One that just one backend declares is passed through.

No declaration says which methods an extension has (SEP-2133). So a method goes to the backend whose
extension its name points to, or else to the only backend that has any such extension.
"""

from __future__ import annotations

import contextlib
from collections.abc import Mapping

from ..errors import Misuse
from ..extensions import apps
from ..protocol.extensions import TASKS, check_identifier, check_method, offered
from ..protocol.lists import list_kind
from ..server.call import ServerCall
from ..server.entry import Entry
from ..server.hub import Hub
from ..server.registry import Registry
from .backend import Backend
from .naming import SEPARATOR
from .pin_file import EXTENSIONS, has
from .published_list import Route

METHODS = list_kind("methods", "methods/list", "name")
"""The kind under which a rule of visibility is asked about a method. Nobody can list it."""

_LONGEST = 256
_TAKEN = (
    *("completion", "elicitation", "events", "logging", "notifications", "prompts", "resources", "roots"),
    *("sampling", "server", "skills", "subscriptions", "tasks", "tools", "ui"),
)
"""Namespaces whose things the gateway filters and renames. An unknown method there could get round that."""


def is_foreign(hub: Hub, method: str) -> bool:
    """Whether only an extension that the gateway does not know could have this method."""
    try:
        check_method(method)
    except Misuse:
        return False
    return len(method) <= _LONGEST and method not in hub.methods and method.partition("/")[0] not in _TAKEN


class UnknownExtensions:
    """Declares them to clients, and finds the backend for a method."""

    def __init__(self, hub: Hub, backends: Mapping[str, Backend]) -> None:
        self.declared: dict[str, Backend] = {}
        self._hub = hub
        self._backends = backends

    def declare(self) -> None:
        for identifier in self.declared:
            self._hub.set_extension(identifier, None)
        self.declared = {}
        for identifier, (backend, *others) in self._declarers().items():
            if not others:
                with contextlib.suppress(Misuse):  # Its settings may be past a limit.
                    self._hub.set_extension(identifier, offered(backend.capabilities)[identifier])
                    self.declared[identifier] = backend

    def route(self, call: ServerCall) -> Route | None:
        """None if it is not clear whose the method is, or if a filter or the caller's view hides it."""
        method, declarers = call.method, self._declarers()
        closeness = {identifier: _closeness(identifier, method) for identifier in declarers}
        best = max(closeness.values(), default=0)
        found = {each for name, backends in declarers.items() if closeness[name] == best for each in backends}
        if len(found) != 1:
            return None
        route = Route(backend := found.pop(), method)
        name, alone = backend.spec.name + SEPARATOR + method, Registry()
        alone.put(entry := Entry(METHODS, {"name": name}, route))
        shown = self._hub.view_of(call.principal).over(alone).shows(entry)
        return route if shown and backend.spec.permits(method, name) else None

    def _declarers(self) -> dict[str, list[Backend]]:
        known = {TASKS, apps.IDENTIFIER, *self._hub.extensions} - self.declared.keys()
        found: dict[str, list[Backend]] = {}
        for backend in self._backends.values():
            for identifier, settings in offered(backend.capabilities).items():
                with contextlib.suppress(Misuse):
                    check_identifier(identifier)
                    approved = backend.approved is None or has(
                        backend.approved, EXTENSIONS, identifier, settings
                    )
                    if identifier not in known and approved:
                        found.setdefault(identifier, []).append(backend)
        return found


def _closeness(identifier: str, method: str) -> int:
    """To `com.example/search`, `search/find` is closer than `com.example/find`, and that than any other."""
    vendor, _, name = identifier.partition("/")
    if method == identifier or method.startswith((f"{identifier}/", f"{identifier}.", f"{name}/")):
        return 2
    return int(method.startswith(f"{vendor}/"))
