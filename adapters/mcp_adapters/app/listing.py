"""The lists that a client gives to its host. Each is parsed once, however often it is read."""

from __future__ import annotations

import copy
import gc
import logging
import sys
import threading
from collections import deque
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from mcp_core.wire.codec import Object, encode

if TYPE_CHECKING:
    from mcp_core.models.base import Listed

_T = TypeVar("_T")


class Listing(list[_T]):
    """A list from the server, which is yours to change. It is `stale` if it may be incomplete or out of date.

    Its `version` changes only when the list does, so a host can keep whatever it has derived from it.
    """

    stale = False
    version = 0


class _Copier:
    """Gives each listing items of its own.

    Making a thousand objects costs ten times the rest of a read. A host that only compares versions never
    looks at them, so copies that nobody holds or has touched serve again, as the tuples of `zip` do.
    """

    def __init__(self, model: type[Listed], originals: list[Any]) -> None:
        self._model, self._originals = model, originals
        self._given: deque[tuple[list[Any], int, int]] = deque(maxlen=2)
        """The host may still hold its last listing while it reads the next."""

    def listing(self) -> Listing[Any]:
        if not hasattr(self._model, "_copies"):  # An extension's model may be any class.
            return Listing(copy.deepcopy(self._originals))
        for copies, holders, fields in self._given:
            if _holders(copies) == holders and _fields(copies) == fields:
                return Listing(copies)
        copies = self._model._copies(self._originals)
        self._given.append((copies, _holders(copies), _fields(copies)))
        return Listing(copies)


def _holders(items: list[Any]) -> int:
    return sum(map(sys.getrefcount, items))


def _fields(items: list[Any]) -> int:
    """It rises when any field is read or set, since a new copy's slots are empty."""
    return len(gc.get_referents(*items))


class _Parsed(NamedTuple):
    """One list as it was last read."""

    source: tuple[object, int]
    """The session or the group that gave it, and its version there."""
    items: list[Object]
    copier: _Copier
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
                parsed = _Parsed(source, items, _Copier(model, _valid(kind, model, items)), version)
            parsed = self._parsed[kind] = parsed._replace(source=source)
            listing = parsed.copier.listing()
        listing.stale, listing.version = result["stale"], parsed.version
        return listing
