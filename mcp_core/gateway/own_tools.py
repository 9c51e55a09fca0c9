"""Tools that the gateway's driver runs itself. They are in the catalog, so the rules and rates bind them."""

from collections.abc import Hashable, Iterable
from typing import Any

from ..errors import Misuse
from ..protocol.lists import TOOLS
from ..server.call import ServerCall
from ..server.entry import Entry
from .catalog import Catalog
from .facade import CALL, FACADE, SEARCH
from .naming import SEPARATOR
from .published_list import Route


def check_own_tool(entry: Entry) -> None:
    """Every name of a backend's has the separator, so neither can take the other's name or its rules."""
    if entry.kind is not TOOLS:
        raise Misuse(
            f"a gateway may have tools of its own, but its {entry.kind.name} are those of its backends"
        )
    if SEPARATOR in entry.key:
        raise Misuse(f"{entry.key!r} cannot be offered: a name with {SEPARATOR} is that of a backend's tool")
    if entry.key in (SEARCH["name"], CALL["name"]):
        raise Misuse(f"{entry.key!r} cannot be offered: that name is kept for the facade")
    if entry.task_support:  # Its stored result would not name its tool, and so would escape the rules.
        raise Misuse(f"{entry.key!r} cannot be offered: a gateway's own tool cannot be a task")


def calls_own_tool(call: ServerCall) -> bool:
    return call.method == "tools/call" and not isinstance(call.target, Route) and call.target is not FACADE


class OwnCatalog(Catalog):
    _own_tools: dict[str, Entry] = {}  # noqa: RUF012

    def set_own_tools(self, tools: Iterable[Entry]) -> tuple[list[Entry], list[Entry]]:
        old, self._own_tools = self._own_tools, {entry.key: entry for entry in tools}
        put = [entry for key, entry in self._own_tools.items() if old.get(key) is not entry]
        removed = [entry for key, entry in old.items() if key not in self._own_tools]
        for entry in put:
            self.shared.put(entry)
        for entry in removed:
            self.shared.remove(TOOLS, entry.key)
        self._views.clear()
        return put, removed

    def view(self, owner: Hashable) -> Any:
        known, view = owner in self._views, super().view(owner)
        for entry in self._own_tools.values() if view and not known else ():
            view.put(entry)  # type: ignore[union-attr]
        return view
