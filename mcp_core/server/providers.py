"""The provider seam: sources that are asked for each page of a list, and for a name that the registry lacks.

A provider is asked with an ordinary `Invoke` whose call has a `lookup`, so it runs in a slot, sees the
request and can be cancelled, as a handler does. Nothing that it gives is kept beyond the call.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Generator, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar

from attrs import define, frozen

from ..actions import Unsubscribed
from ..errors import INTERNAL_ERROR, Misuse, ProtocolError
from ..limits import Limits
from ..protocol.lists import RESOURCES, Kind, item_problem, named_by
from ..protocol.routing_headers import verify
from ..protocol.shapes import shape_item
from ..wire.codec import Object, member, snapshot
from ..wire.cursors import read_cursor, write_cursor
from .call import ServerCall
from .dispatch import check_declared
from .entry import Entry
from .interceptors import Interceptor
from .registry import Registry
from .results import list_page, with_cache_hints
from .views import Items, undecided

if TYPE_CHECKING:
    from .hub import Hub

_T = TypeVar("_T")
_Flow: TypeAlias = Generator[Callable[[Callable[[Any], None]], None], Any, _T]
"""Yields a function that starts something and passes its outcome on, and goes on with that outcome."""


@frozen
class Lookup:
    """What a provider is asked for: the entry with the name or URI `key`, or else the page at `cursor`."""

    kind: str
    key: str | None = None
    cursor: str | None = None


@define
class Provided:
    """A provider's outcome: for a key its `Entry` or None, and for a page the result in wire form."""

    found: Entry | Object | None


class Asking(NamedTuple):
    """A lookup that is under way, and what takes its outcome."""

    kind: Kind
    lookup: Lookup
    then: Callable[[Any], None]


def take_provided(call: ServerCall, outcome: Provided) -> None:
    """Raises `Misuse`, and changes nothing, if this is not what was asked for."""
    if call.passage is None or (asking := call.passage.asking) is None:
        raise Misuse("only a call that has a lookup takes Provided")
    kind, key, found = asking.kind, asking.lookup.key, outcome.found
    if key is None:
        items = member(found, kind.name)
        if type(items) is not list or not isinstance(member(found, "nextCursor"), str | None):
            raise Misuse(f"a page has a list for {kind.name}, and a string for any nextCursor")
        _check_items(kind, items)
    elif found is not None and not (isinstance(found, Entry) and _answers(found, kind, key)):
        raise Misuse(f"a provider was asked for {key!r} among the {kind.name}, and gave {found!r}")
    call.park()
    call.slots = call.passage.asking = None
    asking.then(found)


def checked_items(kind: Kind, items: Iterable[Object], limits: Limits) -> list[Object]:
    """A copy of the items that a provider says have changed. Raises `Misuse` if one is not of this kind."""
    copied = [snapshot(item, limits) for item in items]
    _check_items(kind, copied)
    return copied


def _check_items(kind: Kind, items: list[Object]) -> None:
    for item in items:
        if problem := item_problem(kind, item):
            raise Misuse(problem)


def _answers(entry: Entry, kind: Kind, key: str) -> bool:
    if kind is RESOURCES and entry.template is not None:
        return entry.template.match(key) is not None
    return entry.kind is kind and entry.key == key


class Providers(Interceptor):
    """A hub's providers. As the last interceptor, it serves a list or finds an entry before dispatch."""

    def __init__(self, hub: Hub) -> None:
        self.targets: dict[Kind, dict[str, Any]] = {}
        """For each kind, its providers by name, in the order in which they are asked."""
        self._hub = hub

    def set(self, name: str, kind: Kind, target: Any) -> bool:
        """Add, replace or with None remove a provider, and say whether that was a change."""
        named = self.targets.pop(kind, {})
        before = named.get(name)
        if target is None:
            named.pop(name, None)
        else:
            named[name] = target
        if named:
            self.targets[kind] = named
        return before is not None or target is not None

    def request(self, call: ServerCall) -> bool:
        kind = self._hub.lists.get(call.method)
        if kind is not None and kind in self.targets:
            flow = self._list(call, kind)
        elif (named := self._missing(call)) is not None:
            flow = self._serve(call, *named)
        elif uris := self._unknown_uris(call):
            flow = self._watch(call, uris)
        else:
            return True
        self._advance(call, flow, None)
        return False

    def ended(self, call: ServerCall, outcome: Object | ProtocolError | None) -> None:
        """A subscription that a provider was asked about may have come to nothing."""
        if call.passage is not None:
            for uri in call.passage.watched or ():
                if not self._hub.announcer.has_subscribers(uri):
                    self.unsubscribed(uri)

    def unsubscribed(self, uri: str) -> None:
        if RESOURCES in self.targets:
            self._hub.agenda.emit(Unsubscribed(uri))

    def _advance(self, call: ServerCall, flow: _Flow[None], value: Any) -> None:
        try:
            if not call.ended:
                flow.send(value)(functools.partial(self._advance, call, flow))
        except StopIteration:
            pass
        except ProtocolError as refusal:
            call.answer(refusal)

    def _missing(self, call: ServerCall) -> tuple[Kind, str] | None:
        named = named_by(call.method, call.params)
        if named is None or named[0] not in self.targets or call.view.find(*named) is not None:
            return None
        return named

    def _unknown_uris(self, call: ServerCall) -> list[str]:
        stateless = call.peer.revision.stateless
        if RESOURCES not in self.targets:
            return []
        if call.method == ("subscriptions/listen" if stateless else "resources/subscribe"):
            listed = member(call.params, "notifications", "resourceSubscriptions")
            uris = listed if stateless else [call.params.get("uri")]
            if type(uris) is list and len(uris) <= self._hub.limits.subscriptions:
                return [uri for uri in uris if type(uri) is str and call.view.resolve(uri) is None]
        return []

    def _serve(self, call: ServerCall, kind: Kind, key: str) -> _Flow[None]:
        if entry := (yield from self._find(call, kind, key)):
            if entry.mirrors and call.session.shared:
                self._hub.draw("headers", functools.partial(_verify_headers, call, entry))
            if call.via and call.principal and not call.principal.scopes.issuperset(entry.scopes):
                call.via.lacking = entry.scopes
            call.view = found = Registry()
            found.provided = True
            found.put(entry)
        call.session.pass_request(call, now=self._hub.agenda.now)

    def _watch(self, call: ServerCall, uris: list[str]) -> _Flow[None]:
        assert call.passage is not None
        watched = call.passage.watched = {}
        for uri in dict.fromkeys(uris):
            if entry := (yield from self._find(call, RESOURCES, uri)):
                watched[uri] = entry
        call.session.pass_request(call, now=self._hub.agenda.now)

    def _find(self, call: ServerCall, kind: Kind, key: str) -> _Flow[Entry | None]:
        for target in list(self.targets.get(kind, {}).values()):
            entry: Entry | None = yield functools.partial(_ask, call, target, kind, Lookup(kind.name, key))
            if entry is not None and (yield from self._visible(call, [(entry.kind.name, entry.item)])):
                return entry
        return None

    def _list(self, call: ServerCall, kind: Kind) -> _Flow[None]:
        """The registry's pages come first. A page that ends one source goes on with the next source."""
        hub, revision, providers = self._hub, call.peer.revision, dict(self.targets[kind])
        check_declared(call, hub.extension_of(kind))
        names = list(providers)
        name, cursor = _read_place(kind, call.params.get("cursor"), names)
        page: Object = {kind.name: []}
        if name is None:
            page, name, cursor = list_page(call, kind, cursor), names[0], None
        items = [*page[kind.name]]
        for _ in range(0 if "nextCursor" in page else hub.limits.list_pages):
            lookup = Lookup(kind.name, None, cursor)
            given = yield functools.partial(_ask, call, providers[name], kind, lookup)
            new = [(kind.name, i) for i in given[kind.name] if call.view.get(kind, i[kind.key]) is None]
            items += [shape_item(item, revision) for item in (yield from self._visible(call, new))]
            page = {**given, kind.name: items}
            if (cursor := page.pop("nextCursor", None)) is None:
                if name == names[-1]:
                    break
                name = names[names.index(name) + 1]
            elif items:  # An empty page would give away that something is hidden.
                page["nextCursor"] = _write_place(kind, name, cursor, names)
                break
        else:
            if "nextCursor" not in page:
                limit = hub.limits.list_pages
                raise ProtocolError(INTERNAL_ERROR, f"The list went past the limit list_pages, {limit}")
        call.answer(with_cache_hints(call, page))  # It promises no hints: a provider may change unannounced.

    def _visible(self, call: ServerCall, items: Items) -> _Flow[list[Object]]:
        if (views := self._hub.views) is None:
            return [item for _, item in items]
        visible = yield lambda then: views.ask(call.principal, lambda: (items, then))
        if visible is None:
            raise undecided()
        return [item for (_, item), shown in zip(items, visible, strict=True) if shown]


def _verify_headers(call: ServerCall, tool: Entry) -> None:
    """The binding could not check the headers of a tool that the registry lacks (SEP-2243)."""
    if call.via is not None:
        verify(call.via.headers, call.method, call.params, tool.mirrors)


def _ask(call: ServerCall, target: Any, kind: Kind, lookup: Lookup, then: Callable[[Any], None]) -> None:
    assert call.passage is not None
    call.target, call.passage.asking = target, Asking(kind, lookup, then)
    call.invoke()


def _read_place(kind: Kind, cursor: Any, names: list[str]) -> tuple[str | None, Any]:
    """The provider that a cursor belongs to, or None for the registry, and that source's own cursor."""
    if type(cursor) is not str or _within(kind.name, cursor) is not None:
        return None, cursor
    for name in names:
        if (own := _within(f"{kind.name} {name.encode().hex()}", cursor)) is not None:
            return name, own
    return names[0], cursor


def _write_place(kind: Kind, name: str, cursor: str, names: list[str]) -> str:
    """The first provider's cursors go out as they are, unless one could be taken for ours."""
    if _read_place(kind, cursor, names) == (name, cursor):
        return cursor
    return write_cursor(f"{kind.name} {name.encode().hex()}", cursor)


def _within(scope: str, cursor: str) -> str | None:
    try:
        return read_cursor(scope, cursor)
    except ProtocolError:
        return None
