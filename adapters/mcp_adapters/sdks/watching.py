"""Dicts and lists that report their edits. They stand in for the tables in which an SDK keeps its tools.

Watching the table, and not `add_tool`, also covers the applications that reach into it themselves.
"""

from collections.abc import Callable
from typing import Any


def _reporting(base: type, edits: str) -> type:
    def report(name: str) -> Callable[..., Any]:
        def edit(self: Any, *args: Any, **options: Any) -> Any:
            result = getattr(base, name)(self, *args, **options)
            for watcher in self.watchers:
                watcher(args[0] if name in ("__setitem__", "__delitem__") else None)
            return result

        return edit

    members = {name: report(name) for name in f"__setitem__ __delitem__ pop clear {edits}".split()}
    copied = {"__reduce_ex__": lambda self, protocol: (base, (base(self),))}  # A copy is watched by nobody.
    return type(f"Watched{base.__name__.title()}", (base,), members | copied)


_WATCHED: dict[type, type] = {
    dict: _reporting(dict, "popitem setdefault update __ior__"),
    list: _reporting(list, "append extend insert remove reverse sort __iadd__"),
}


def watch(owner: object, attribute: str, changed: Callable[[Any], None]) -> None:
    """Call `changed` after each edit of this attribute's table, with the key if there is just one."""
    table = getattr(owner, attribute)
    if type(table) not in _WATCHED.values():
        if type(table) not in _WATCHED:
            raise TypeError(f"{attribute} is a {type(table).__name__}")
        table = _WATCHED[type(table)](table)
        table.watchers = {}
        setattr(owner, attribute, table)
    table.watchers[changed] = None
