"""One registry made of the lists of many backends."""

from __future__ import annotations

import functools
from collections import OrderedDict
from collections.abc import Hashable, Iterable, Iterator

from ..limits import Limits
from ..protocol.lists import KINDS, RESOURCES, TEMPLATES, Kind
from ..server.entry import Entry
from ..server.registry import Registry, View
from ..wire.codec import Object, member
from .naming import uri_prefix
from .published_list import PublishedList, Publisher, Route

_LONGEST_LINK = 4096
_WITH_URIS = (RESOURCES, TEMPLATES)


class Catalog:
    """The items of all backends, under the names and URIs that clients see.

    When two backends want the same one, the backend whose name sorts first gets it. The other's is marked: a
    name gains a digest, and a URI gains a prefix.
    """

    def __init__(self, limits: Limits, name_length: int, *, tasks_optional: bool) -> None:
        self.shared = Registry()
        self.name_length = name_length
        self._limits = limits
        self._new_list = functools.partial(
            PublishedList, name_length=name_length, limits=limits, tasks_optional=tasks_optional
        )
        self._lists: dict[tuple[Publisher, Kind], PublishedList] = {}
        self._backends: list[Publisher] = []
        self._isolated: list[Publisher] = []
        self._serving: dict[str, Publisher] = {}
        """The backends that have resources, by their `uri_prefix`."""
        self._views: dict[Hashable, Registry | None] = {}
        self._links: OrderedDict[str, Publisher] = OrderedDict()

    def rebuild(self, backends: Iterable[Publisher]) -> tuple[list[Entry], list[Entry]]:
        """Bring the shared registry up to date. Return the entries that were put, and those removed."""
        backends = sorted(backends, key=lambda backend: backend.spec.name)
        if gone := set(self._backends).difference(backends):
            self._links = OrderedDict(link for link in self._links.items() if link[1] not in gone)
        self._backends = backends
        self._isolated = [backend for backend in backends if backend.isolated]
        self._serving = {uri_prefix(backend.spec.name): backend for backend in backends if _serves(backend)}
        self._views.clear()
        old, self._lists = self._lists, dict(self._arrange(None))
        put = _entries_beyond(self._lists, old)
        for entry in put:
            self.shared.put(entry)
        kept = {(entry.kind, entry.key) for entry in put}
        removed = [each for each in _entries_beyond(old, self._lists) if (each.kind, each.key) not in kept]
        for entry in removed:
            self.shared.remove(entry.kind, entry.key)
        return put, removed

    def routing(self) -> list[object]:
        """All that `route_uri` goes by, except for the listed resources themselves."""
        return [
            (
                each,
                each.spec,
                _serves(each),
                self._lists[each, TEMPLATES],
                self._lists[each, RESOURCES].complete,
            )
            for each in self._backends
        ]

    def entries_of(self, backend: Publisher, kind: Kind) -> dict[str, Entry]:
        """In the backend's own order. It is the same object for as long as they are unchanged."""
        return self._lists[backend, kind].entries

    def published_by(self, backend: Publisher, kinds: Iterable[Kind] | None = None) -> Iterator[Entry]:
        """Its shared entries of these kinds, or else of all."""
        for kind in list(backend.items) if kinds is None else kinds:
            if (backend, kind) in self._lists:
                yield from self.entries_of(backend, kind).values()

    def view(self, owner: Hashable) -> Registry | None:
        """A registry for a client whose own connections list other items than the shared ones, or None."""
        if self._isolated and owner not in self._views:
            own = [backend.own[owner] for backend in self._isolated if owner in backend.own]
            if any(connection.differs_from_shared() for connection in own):
                view = self._views[owner] = Registry()
                for entry in _entries_beyond(dict(self._arrange(owner)), {}):
                    view.put(entry)
            elif own:
                self._views[owner] = None
        return self._views.get(owner)

    def registry_for(self, owner: Hashable) -> Registry:
        return self.view(owner) or self.shared

    def forget_view(self, owner: Hashable) -> None:
        self._views.pop(owner, None)

    def publish_links(self, backend: Publisher, result: Object) -> None:
        """Make the resource links in a tool's result readable through us (2026-07-28, server/tools).

        A link to a marked resource gets its prefix. Any other is remembered, since it may be in no list.
        """
        for block in result["content"]:
            if member(block, "type") != "resource_link" or type(uri := block.get("uri")) is not str:
                continue
            clashing = any(published.clashes for published in self._lists_with_uris(backend))
            if clashing and self.shared.resolve(marked := uri_prefix(backend.spec.name) + uri):
                block["uri"] = marked
            elif len(uri) <= _LONGEST_LINK and (backend, RESOURCES) in self._lists:
                self._links[uri] = backend
                if len(self._links) > self._limits.subscriptions:
                    self._links.popitem(last=False)

    def route_uri(self, view: View, uri: str) -> Route | None:
        """Where a URI is served: by its entry, by a link that we passed on, or by the only candidate."""
        registry = view.registry
        found = registry.resolve(uri)
        if found and not view.shows(found[0]):
            return None  # A template or a link would lead to the very thing that is hidden.
        route: Route | None = found[0].target if found else self._once_marked(registry, uri)
        if route is not None:
            backend, own = route.backend, uri.removeprefix(route.prefix)
            denied = () if own == route.key else self._lists[backend, TEMPLATES].denied
            if backend.spec.denies(own, uri) or any(template.match(own) is not None for template in denied):
                return None
            return Route(backend, own, route.prefix)
        candidate = next(iter(self._serving.values())) if len(self._serving) == 1 else self._links.get(uri)
        if candidate is None or not candidate.spec.permits(uri):
            return None
        # If the filters hide any resource, an unlisted URI could be another spelling of that one.
        complete = all(published.complete for published in self._lists_with_uris(candidate))
        return Route(candidate, uri) if complete else None

    def _once_marked(self, registry: Registry, uri: str) -> Route | None:
        """A marked URI goes on working when the backend that it clashed with has gone."""
        prefix = uri[: uri.find("+") + 1]
        found = registry.resolve(uri.removeprefix(prefix)) if prefix in self._serving else None
        if found is None or found[0].target.backend is not self._serving[prefix]:
            return None
        return Route(self._serving[prefix], found[0].key, prefix)

    def _lists_with_uris(self, backend: Publisher) -> list[PublishedList]:
        return [self._lists[backend, kind] for kind in _WITH_URIS if (backend, kind) in self._lists]

    def _arrange(self, owner: Hashable) -> Iterator[tuple[tuple[Publisher, Kind], PublishedList]]:
        for kind in KINDS.values():
            taken: set[str] = set()
            for backend in self._backends:
                shown = backend.own[owner].shown if owner in backend.own else {}
                items, published = shown.get(kind, backend.items.get(kind)), self._lists.get((backend, kind))
                if published is None or not published.fits(items, taken):
                    published = self._new_list(backend, kind, items, taken, published)
                taken.update(published.entries)
                yield (backend, kind), published


def _serves(backend: Publisher) -> bool:
    """Whether it has resources. One that is restarting counts, so its unlisted URIs do not go to another."""
    declared = backend.capabilities.get("resources") is not None
    return declared or any(backend.items.get(kind) for kind in _WITH_URIS)


def _entries_beyond(
    lists: dict[tuple[Publisher, Kind], PublishedList], others: dict[tuple[Publisher, Kind], PublishedList]
) -> list[Entry]:
    own = (published for place, published in lists.items() if others.get(place) is not published)
    return [entry for published in own for entry in published.entries.values()]
