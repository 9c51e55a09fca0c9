"""The URIs that a backend's tools and skills point to: views, and the directories of skills.

They need be in no list of resources, and so the catalog cannot tell from those lists whose they are. A skill
is marked as a whole, so that its links still lead to its own files and its digests stay valid.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import TypeAlias

import attrs

from ..extensions.apps import view_uri
from ..protocol.lists import ancestors
from ..wire.codec import Object
from .naming import mark, mark_of, uri_prefix
from .spec import BackendSpec

MAIN = "/SKILL.md"
Items: TypeAlias = dict[str, Object] | None


@attrs.frozen
class Claims:
    """One backend's. `moved` are those that another backend has taken, with its resources among them."""

    views: frozenset[str] = frozenset()
    roots: frozenset[str] = frozenset()
    moved: frozenset[str] = frozenset()
    withheld: frozenset[str] = frozenset()
    """The roots of the skills that wait for approval."""

    @classmethod
    def of(cls, tools: Items, skills: Iterable[str]) -> Claims:
        views = frozenset(uri for tool in (tools or {}).values() if (uri := view_uri(tool)))
        return cls(views, frozenset(uri.removesuffix(MAIN) for uri in skills if uri.endswith(MAIN)))

    def roots_above(self, uri: str) -> list[str]:
        """The directories of the skills that have this file, the innermost last."""
        return sorted(self.roots.intersection(ancestors(uri)), key=len) if self.roots else []

    def has(self, uri: str) -> bool:
        return uri in self.views or bool(self.roots_above(uri))

    def moves(self, uri: str) -> bool:
        return uri in self.moved or not self.moved.isdisjoint(self.roots_above(uri))

    def permits(self, spec: BackendSpec, uri: str, published: str) -> bool:
        """A skill's files go with the skill, which a pattern may mean by its name or by its URI."""
        if not (roots := self.roots_above(uri)):
            return spec.permits(uri, published)
        if not self.withheld.isdisjoint(roots):
            return False
        prefix = uri_prefix(spec.name) if published != uri else ""
        skills = [(root + MAIN, mark(prefix, root + MAIN), root.rpartition("/")[2]) for root in roots]
        denied = any(spec.denies(*names) for names in (*skills, (uri, published)))
        return not denied and any(spec.permits(*names) for names in (*skills, (uri, published)))

    def tool(self, item: Object, spec: BackendSpec) -> Object:
        """A tool as it is published. Hosts older than the extension have keys of their own for a view."""
        if not self.moved or (uri := view_uri(item)) is None or not self.moves(uri):
            return item
        prefix = uri_prefix(spec.name)
        meta: Object = {
            key: mark(prefix, uri) if value == uri else value for key, value in item["_meta"].items()
        }
        if type(meta.get("ui")) is dict:
            meta["ui"] = {**meta["ui"], "resourceUri": mark(prefix, uri)}
        return {**item, "_meta": meta}

    def skill(self, spec: BackendSpec, item: Object) -> Object:
        """A valid entry as it is published, without the files that the filters hide."""
        prefix = uri_prefix(spec.name) if self.moves(item["uri"]) else ""
        files = item["resources"]
        if files != "dynamic":
            marked = ((file, mark(prefix, file["uri"])) for file in files)
            files = [{**file, "uri": uri} for file, uri in marked if self.permits(spec, file["uri"], uri)]
        return {**item, "uri": mark(prefix, item["uri"]), "resources": files}


def settle(wanted: Mapping[str, tuple[Claims, Collection[str]]]) -> dict[str, Claims]:
    """Decide what moves, given each backend's claims and listed resources in the order of their names."""
    if not any(claims.views or claims.roots for claims, _ in wanted.values()):
        return {name: claims for name, (claims, _) in wanted.items()}
    marks = set(map(uri_prefix, wanted))
    taken: set[str] = set()
    above: set[str] = set()
    earlier, settled = Claims(), {}
    for name, (claims, listed) in wanted.items():
        own = claims.views | claims.roots
        moved = {uri for uri in (*own, *listed) if earlier.has(uri)}
        # A backend must not pass its own off as the marked one of another.
        moved |= {uri for uri in own if uri in taken or mark_of(uri) in marks} | (claims.roots & above)
        settled[name] = attrs.evolve(claims, moved=frozenset(moved))
        taken.update(listed)
        above.update(each for uri in (*own, *listed) for each in ancestors(uri))
        earlier = Claims(earlier.views | claims.views, earlier.roots | claims.roots)
    return settled
