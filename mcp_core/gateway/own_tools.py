"""Tools that the gateway's driver runs itself. They are in the catalog, so the rules and rates bind them."""

from ..errors import Misuse
from ..protocol.lists import TOOLS
from ..server.call import ServerCall
from ..server.entry import Entry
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
