"""A blocking client, on plain sockets, pipes and threads. No event loop is imported or started.

A `Server` gets on to this runtime with `run(backend="threads")` or `wsgi_app()`.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..group.threads import ClientGroup, GroupEvents
    from .calls import ToolCall
    from .client import Client, Events

__all__ = ["Client", "ClientGroup", "Events", "GroupEvents", "ToolCall"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        # A server does not pay for the client.
        if name in __all__:
            home = "..group.threads" if "Group" in name else ".client"
            return getattr(importlib.import_module(home, __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
