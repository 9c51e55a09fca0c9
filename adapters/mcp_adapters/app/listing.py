"""The lists that a client gives to its host. Each is parsed once, however often it is read."""

from __future__ import annotations

import copy
import functools
import logging
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from mcp_core.wire.codec import Object, encode

if TYPE_CHECKING:
    from mcp_core.models.base import Listed

_T = TypeVar("_T")
_owning = threading.Lock()


class Listing(list[_T]):
    """A list from the server, which is yours to change. It is `stale` if it may be incomplete or out of date.

    Its `version` changes only when the list does, so a host can keep whatever it has derived from it.
    """

    stale = False
    version = 0
    _own_items: Callable[[], list[_T]] | None = None
    """Until an item is taken out or the list is changed, it holds stand-ins that all listings share."""

    def _own(self) -> None:
        if self._own_items is not None:
            with _owning:
                if self._own_items is not None:
                    list.__setitem__(self, slice(None), self._own_items())
                    del self._own_items

    def __radd__(self, other: list[Any]) -> Any:
        self._own()  # A plain list on the left is about to read the items directly.
        return NotImplemented


def _owning_first(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def wrapper(self: Listing[Any], /, *args: Any, **keywords: Any) -> Any:
        for each in (self, *args):
            if isinstance(each, Listing):
                each._own()
        return method(self, *args, **keywords)

    return wrapper


for _name in (
    *("__getitem__", "__iter__", "__reversed__", "__add__", "__mul__", "__rmul__", "__reduce_ex__", "copy"),
    *("__setitem__", "__delitem__", "__iadd__", "__imul__"),
    *("append", "clear", "extend", "insert", "pop", "remove", "reverse", "sort"),
):
    setattr(Listing, _name, _owning_first(getattr(list, _name)))


class _Parsed(NamedTuple):
    """One list as it was last read."""

    source: tuple[object, int]
    """The session or the group that gave it, and its version there."""
    items: list[Object]
    copies: Callable[[], list[Any]]
    stand_ins: list[Any]
    version: int


def _valid(kind: str, model: type[Listed], items: list[Object]) -> list[Any]:
    """The session knows only the key of an extension's item, so one may yet turn out to be malformed."""
    found = []
    for item in items:
        try:
            found.append(model.from_wire(item))
        except ValueError as error:
            logging.getLogger("mcp_adapters.client").warning(
                "malformed-item: left out of the %s: %s", kind, error
            )
    return found


class Listings:
    """One client's parsed lists. Their versions go on counting when it is closed and entered again."""

    def __init__(self) -> None:
        self._parsed: dict[str, _Parsed] = {}
        self._lock = threading.Lock()

    def read(self, giver: object, kind: str, model: type[Listed], result: Object) -> Listing[Any]:
        source, items = (giver, result["version"]), result[kind]
        with self._lock:
            parsed = self._parsed.get(kind)
            if parsed is None or (parsed.source != source and encode(parsed.items) != encode(items)):
                version = 1 if parsed is None else parsed.version + 1
                copies = functools.partial(
                    getattr(model, "_copies", copy.deepcopy), _valid(kind, model, items)
                )
                parsed = _Parsed(source, items, copies, copies(), version)
            parsed = self._parsed[kind] = parsed._replace(source=source)
        listing = Listing(parsed.stand_ins)
        listing.stale, listing.version, listing._own_items = result["stale"], parsed.version, parsed.copies
        return listing
