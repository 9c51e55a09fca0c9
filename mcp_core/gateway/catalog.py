"""One registry made of the lists of many backends."""

from __future__ import annotations

import functools
import operator
from collections import OrderedDict
from collections.abc import Hashable, Iterable, Iterator
from typing import cast

import attrs

from ..extensions.apps import for_model, view_uri
from ..extensions.skills import IDENTIFIER, SKILLS
from ..extensions.skills.skill import climbs
from ..limits import Limits
from ..protocol.extensions import offered
from ..protocol.lists import RESOURCES, TEMPLATES, TOOLS, Kind
from ..server.entry import Entry
from ..server.registry import Registry, View
from ..wire.codec import Object
from .claims import MAIN, Claims, Items, settle
from .items import CARRIED
from .naming import mark, mark_of, unmark, uri_prefix
from .pin_file import approves
from .published_list import PublishedList, Publisher, Route

_LONGEST_LINK = 4096
_WITH_URIS = (RESOURCES, TEMPLATES)


class Published(Registry):
    """The entries that some clients see, with the claims of the backends as they were arranged."""

    def __init__(self) -> None:
        super().__init__()
        self.claims: dict[Publisher, Claims] = {}
        self.only_for_views: set[str] = set()
        """The names of the tools that no model may be shown (SEP-1865)."""

    def put(self, entry: Entry) -> bool:
        if entry.kind is TOOLS:
            (self.only_for_views.discard if for_model(entry.item) else self.only_for_views.add)(entry.key)
        return super().put(entry)

    def remove(self, kind: Kind, key: str) -> bool:
        if kind is TOOLS:
            self.only_for_views.discard(key)
        return super().remove(kind, key)


class Catalog:
    """The items of all backends, under the names and URIs that clients see.

    When two backends want the same one, the backend whose name sorts first gets it. The other's is marked: a
    name gains a digest, and a URI gains a prefix.
    """

    def __init__(self, limits: Limits, name_length: int, *, tasks_optional: bool) -> None:
        self.shared = Published()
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
        self._views: dict[Hashable, Published | None] = {}
        self._own_tools: dict[str, Entry] = {}
        self._links: OrderedDict[str, Publisher] = OrderedDict()
        self._unlisted_skills: dict[Publisher, dict[str, None]] = {}
        self._wanted: dict[Publisher, tuple[list[object], Claims]] = {}
        """Each backend's claims, with the lists that they were found in."""

    def rebuild(self, backends: Iterable[Publisher]) -> tuple[list[Entry], list[Entry]]:
        """Bring the shared registry up to date. Return the entries that were put, and those removed."""
        backends = sorted(backends, key=lambda backend: backend.spec.name)
        if gone := set(self._backends).difference(backends):
            self._links = OrderedDict(link for link in self._links.items() if link[1] not in gone)
            for backend in gone:
                self._unlisted_skills.pop(backend, None)
                self._wanted.pop(backend, None)
        self._backends = backends
        self._isolated = [backend for backend in backends if backend.isolated]
        self._serving = {uri_prefix(backend.spec.name): backend for backend in backends if _serves(backend)}
        self._views.clear()
        old, self._lists = self._lists, dict(self._arrange(None, self.shared))
        put = _entries_beyond(self._lists, old)
        for entry in put:
            self.shared.put(entry)
        kept = {(entry.kind, entry.key) for entry in put}
        removed = [each for each in _entries_beyond(old, self._lists) if (each.kind, each.key) not in kept]
        for entry in removed:
            self.shared.remove(entry.kind, entry.key)
        return put, removed

    def set_own_tools(self, tools: Iterable[Entry]) -> tuple[list[Entry], list[Entry]]:
        """Replace the tools that are no backend's. Return those that were put, and those removed."""
        old, self._own_tools = self._own_tools, {entry.key: entry for entry in tools}
        put = [entry for key, entry in self._own_tools.items() if old.get(key) is not entry]
        removed = [entry for key, entry in old.items() if key not in self._own_tools]
        for entry in put:
            self.shared.put(entry)
        for entry in removed:
            self.shared.remove(TOOLS, entry.key)
        self._views.clear()
        return put, removed

    def routing(self) -> list[object]:
        """All that `route_uri` goes by, except for the listed resources themselves."""
        return [
            (
                each,
                each.spec,
                _serves(each),
                self.shared.claims[each],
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

    def view(self, owner: Hashable) -> Published | None:
        """A registry for a client whose own connections list other items than the shared ones, or None."""
        if self._isolated and owner not in self._views:
            own = [backend.own[owner] for backend in self._isolated if owner in backend.own]
            if any(connection.differs_from_shared() for connection in own):
                view = self._views[owner] = Published()
                arranged = dict(self._arrange(owner, view))
                for entry in (*_entries_beyond(arranged, {}), *self._own_tools.values()):
                    view.put(entry)
            elif own:
                self._views[owner] = None
        return self._views.get(owner)

    def registry_for(self, owner: Hashable) -> Published:
        return self.view(owner) or self.shared

    def forget_view(self, owner: Hashable) -> None:
        self._views.pop(owner, None)

    def publish_links(self, backend: Publisher, result: Object) -> None:
        """Make the resource links in a tool's result readable through us (2026-07-28, server/tools).

        A link to a marked resource gets its prefix. Any other is remembered, since it may be in no list.
        """
        for block in result["content"]:
            is_link = type(block) is dict and block.get("type") == "resource_link"
            if not is_link or type(uri := block.get("uri")) is not str:
                continue
            clashing = any(published.clashes for published in self._lists_with_uris(backend))
            marked = mark(uri_prefix(backend.spec.name), uri)
            if self.claims(self.shared, backend).moves(uri) or (clashing and self.shared.resolve(marked)):
                block["uri"] = marked
            elif len(uri) <= _LONGEST_LINK and (backend, RESOURCES) in self._lists:
                self._links[uri] = backend
                if len(self._links) > self._limits.subscriptions:
                    self._links.popitem(last=False)

    def claims(self, view: View, backend: Publisher) -> Claims:
        return cast(Published, view.registry).claims.get(backend, Claims())

    def note_skill(self, backend: Publisher, uri: str) -> bool:
        """Remember a skill that is in no list, and say whether that calls for a `rebuild`."""
        if backend not in self._backends or uri.removesuffix(MAIN) in self.claims(self.shared, backend).roots:
            return False
        known = [*self._unlisted_skills.get(backend, ()), uri]
        self._unlisted_skills[backend] = dict.fromkeys(known[-self._limits.subscriptions :])
        return True

    def route_uri(self, view: View, uri: str) -> Route | None:
        """Where a URI is served: by a claim, its entry, a link that we passed on, or the only candidate."""
        registry = view.registry
        found = registry.resolve(uri)
        if claimed := self.claimant(view, uri):
            own_entry = found[0] if found and found[0].target.backend is claimed.backend else None
            shown = own_entry is not None and view.shows(own_entry)
            hidden = own_entry is not None and own_entry.kind is RESOURCES and not shown
            return claimed if not hidden and self._opens(view, claimed, listed=shown) else None
        if found and not view.shows(found[0]):
            return None  # A template or a link would lead to the very thing that is hidden.
        route: Route | None = found[0].target if found else self._once_marked(registry, uri)
        if route is not None:
            backend, own = route.backend, unmark(route.prefix, uri)
            if backend.spec.denies(own, uri) or (own != route.key and self._in_denied_template(backend, own)):
                return None
            return Route(backend, own, route.prefix)
        candidate = next(iter(self._serving.values())) if len(self._serving) == 1 else self._links.get(uri)
        if candidate is None or not candidate.spec.permits(uri):
            return None
        # If the filters hide any resource, an unlisted URI could be another spelling of that one.
        complete = all(published.complete for published in self._lists_with_uris(candidate))
        return Route(candidate, uri) if complete else None

    def claimant(self, view: View, uri: str) -> Route | None:
        """The backend whose view or skill this is. A marked URI goes on working when the clash is over."""
        claiming = [
            each for each in cast(Published, view.registry).claims.items() if each[1].views or each[1].roots
        ]
        for backend, claims in claiming:
            if (prefix := uri_prefix(backend.spec.name)) == mark_of(uri) and claims.has(unmark(prefix, uri)):
                return Route(backend, unmark(prefix, uri), prefix)
        return next(
            (Route(b, uri) for b, claims in claiming if claims.has(uri) and not claims.moves(uri)), None
        )

    def _opens(self, view: View, route: Route, *, listed: bool) -> bool:
        """A skill's file is for those who see the skill, and a view in no list for those who see its tool."""
        backend, own = route.backend, route.key
        claims = self.claims(view, backend)
        prefix = uri_prefix(backend.spec.name) if claims.moves(own) else ""
        uri = mark(prefix, own)
        entry = view.registry.get(RESOURCES, uri)
        if not claims.permits(backend.spec, own, uri) or (entry is not None and not view.shows(entry)):
            return False
        if entry is None and self._in_denied_template(backend, own):
            return False
        if not (roots := claims.roots_above(own)):
            return listed or entry is not None or any(view_uri(tool.item) == uri for tool in view.each(TOOLS))
        main = mark(prefix, roots[-1] + MAIN)
        if (skill := view.get(SKILLS, main)) is None:
            is_listed = view.registry.get(SKILLS, main) or roots[-1] + MAIN in backend.items.get(SKILLS, ())
            return not is_listed and not climbs(own)
        if (files := skill.item["resources"]) == "dynamic" or entry is not None or not backend.spec.filters:
            return not climbs(own)
        # Any other URI could be another spelling of a file that the filters hide.
        return any(f"{file['uri']}/".startswith(f"{uri}/") for file in files)

    def _in_denied_template(self, backend: Publisher, uri: str) -> bool:
        return any(template.match(uri) is not None for template in self._lists[backend, TEMPLATES].denied)

    def _once_marked(self, registry: Registry, uri: str) -> Route | None:
        """A marked URI goes on working when the backend that it clashed with has gone."""
        prefix = mark_of(uri)
        found = registry.resolve(unmark(prefix, uri)) if prefix in self._serving else None
        if found is None or found[0].target.backend is not self._serving[prefix]:
            return None
        return Route(self._serving[prefix], found[0].key, prefix)

    def _lists_with_uris(self, backend: Publisher) -> list[PublishedList]:
        return [
            self._lists[backend, kind] for kind in (*_WITH_URIS, SKILLS) if (backend, kind) in self._lists
        ]

    def _arrange(
        self, owner: Hashable, into: Published
    ) -> Iterator[tuple[tuple[Publisher, Kind], PublishedList]]:
        wanted = {
            b.spec.name: (self._wants(b, owner), _items(b, owner, RESOURCES) or ()) for b in self._backends
        }
        into.claims = dict(zip(self._backends, settle(wanted).values(), strict=True))
        for kind in CARRIED.values():
            taken: set[str] = set()
            for backend, claims in into.claims.items():
                items, published = _items(backend, owner, kind), self._lists.get((backend, kind))
                if published is None or not published.fits(items, taken, claims):
                    published = self._new_list(backend, kind, items, taken, claims, published)
                taken.update(published.entries)
                yield (backend, kind), published

    def _wants(self, backend: Publisher, owner: Hashable) -> Claims:
        tools, skills, resources = (_items(backend, owner, kind) for kind in (TOOLS, SKILLS, RESOURCES))
        unlisted = self._unlisted_skills.get(backend)
        sources: list[object] = [tools, skills, resources, unlisted, backend.approved]
        if (known := self._wanted.get(backend)) and all(map(operator.is_, known[0], sources)):
            return known[1]
        # A new skill's files may be listed before the skill is, and must not escape a filter meanwhile.
        files = (resources or ()) if IDENTIFIER in offered(backend.capabilities) else ()
        early = (uri for uri in files if uri.startswith("skill://"))
        claims = Claims.of(tools, (*(skills or ()), *(unlisted or ()), *early))
        waiting = (
            uri for uri, item in (skills or {}).items() if not approves(backend.approved, SKILLS, uri, item)
        )
        claims = attrs.evolve(claims, withheld=frozenset(uri.removesuffix(MAIN) for uri in waiting))
        if owner not in backend.own:
            self._wanted[backend] = sources, claims
        return claims


def _items(backend: Publisher, owner: Hashable, kind: Kind) -> Items:
    shown = backend.own[owner].shown if owner in backend.own else {}
    return shown.get(kind, backend.items.get(kind))


def _serves(backend: Publisher) -> bool:
    """Whether it has resources. One that is restarting counts, so its unlisted URIs do not go to another."""
    declared = backend.capabilities.get("resources") is not None
    return declared or any(backend.items.get(kind) for kind in _WITH_URIS)


def _entries_beyond(
    lists: dict[tuple[Publisher, Kind], PublishedList], others: dict[tuple[Publisher, Kind], PublishedList]
) -> list[Entry]:
    own = (published for place, published in lists.items() if others.get(place) is not published)
    return [entry for published in own for entry in published.entries.values()]
