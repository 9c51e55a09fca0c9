"""One list of one backend, as it is published: filtered, renamed and checked."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Mapping
from typing import TYPE_CHECKING, Any, Protocol

import attrs

from ..errors import Misuse
from ..extensions.events import EVENTS
from ..extensions.skills import SKILLS, Skill
from ..limits import Limits
from ..protocol.lists import PROMPTS, TEMPLATES, TOOLS, Kind
from ..protocol.uri_template import UriTemplate
from ..server.entry import Entry
from ..text import excerpt
from ..wire.codec import Object, member
from . import events
from .claims import Claims
from .items import OPTIONAL_FIELDS, well_typed
from .naming import SEPARATOR, mark, marked_name, plain_name, plain_prefix, uri_prefix
from .pin_file import Offers, approves
from .spec import BackendSpec

if TYPE_CHECKING:
    from .connection import Connection

_NAMED = (TOOLS, PROMPTS, EVENTS)


class Publisher(Protocol):
    """A server whose lists are published: a gateway's `Backend`, or a group's `Member`."""

    spec: BackendSpec
    items: dict[Kind, dict[str, Object]]
    makes_tasks: bool

    @property
    def approved(self) -> Offers | None: ...
    @property
    def capabilities(self) -> Object: ...
    @property
    def isolated(self) -> bool: ...
    @property
    def own(self) -> Mapping[Hashable, Connection]: ...
    @property
    def report_limited(self) -> Callable[[str, str], None]: ...


@attrs.frozen
class Route:
    """The target of a published entry."""

    backend: Any
    """The `Publisher` that has it."""
    key: str
    """The backend's own name, URI or template for it."""
    prefix: str = ""
    """What its URI was marked with."""
    original: str = ""
    """For a tool that an override renames, the name that it would be published under without that."""

    def marked(self, contents: Any) -> Any:
        """A resource's contents, under the URI that is published."""
        named = type(contents) is dict and type(contents.get("uri")) is str
        return {**contents, "uri": mark(self.prefix, contents["uri"])} if named else contents


class PublishedList:
    """The entries made from one list. It is immutable, and is reused for as long as it `fits`.

    So a change in one backend's list does not rebuild the others. `taken` holds the names of the backends
    that sort before this one. The entries of unchanged items are reused from `previous`.
    """

    def __init__(
        self,
        backend: Publisher,
        kind: Kind,
        items: dict[str, Object] | None,
        taken: set[str],
        claims: Claims,
        previous: PublishedList | None,
        name_length: int,
        limits: Limits,
        *,
        tasks_optional: bool,
    ) -> None:
        self.entries: dict[str, Entry] = {}
        self.complete = items is not None or not backend.spec.filters or kind is SKILLS
        """Whether `allow` and `deny` are known to hide nothing in this list."""
        self.denied: list[UriTemplate] = []
        self._backend, self._kind, self._items = backend, kind, items
        self._spec, self._makes_tasks, self._claims = backend.spec, backend.makes_tasks, claims
        self._approved = backend.approved
        self._made: dict[tuple[str, str], tuple[Object, Entry | None]] = {}
        self._wanted: set[str] = set()
        self._tasks_optional = tasks_optional
        known = previous._made if previous and previous._offers_like(self) else {}
        new_names = self._new_names()
        # The operator's name wins, so that a backend cannot take it over by adding a tool.
        displaced = set(new_names.values()).difference(new_names)
        for key, item in (items or {}).items():
            name, original = new_names.get(key, key), ""
            published, prefix = self._name(name, taken, name_length, displaced=key in displaced)
            if name != key or key in displaced:
                owner = self._spec.name
                original = plain_name(owner, key, name_length) or marked_name(owner, key, name_length)
            # Patterns also apply to the plain name, so that a marked name cannot escape them.
            if kind in _NAMED:
                permitted = self._spec.permits(key, original or published, self._spec.name + SEPARATOR + key)
                permitted = permitted and not (original and self._spec.denies(name, published))
            else:
                permitted = claims.permits(self._spec, key, published)
            if not permitted:
                self._hide(key, published)
            elif not approves(self._approved, kind, key, item):
                continue
            elif published not in taken and published not in self.entries:
                was, entry = known.get((key, published), (None, None))
                # To Python, true and 1 are equal; in a schema they are not.
                if was is not item and repr(was) != repr(item):
                    entry = self._entry(Route(backend, key, prefix, original), item, published, limits)
                self._made[key, published] = item, entry
                if entry is not None:
                    self.entries[published] = entry
                    if key in displaced and was is None:
                        rival = excerpt(self._spec.tool_called(key))
                        clash = f"an override gives {rival} the name of the tool {excerpt(key)}"
                        backend.report_limited("warning", f"{clash}, so that one is published as {published}")
        self.clashes = self._wanted & taken

    def fits(self, items: dict[str, Object] | None, taken: set[str], claims: Claims) -> bool:
        same = (self._spec, self._makes_tasks) == (self._backend.spec, self._backend.makes_tasks)
        same = same and self._approved is self._backend.approved
        return (
            same and items is self._items and claims == self._claims and self._wanted & taken == self.clashes
        )

    def _offers_like(self, other: PublishedList) -> bool:
        filtered_alike = self._kind is not SKILLS or self._spec == other._spec
        if self._kind is TOOLS and self._spec.overrides != other._spec.overrides:
            return False
        return filtered_alike and (self._makes_tasks, self._claims) == (other._makes_tasks, other._claims)

    def _new_names(self) -> dict[str, str]:
        if self._kind is not TOOLS or not self._items:
            return {}
        for own in sorted(self._spec.overrides.keys() - self._items.keys()):
            self._backend.report_limited("warning", f"it has no tool {excerpt(own)} to override")
        return {own: new for own, new in self._spec.new_names.items() if own in self._items}

    def _name(self, key: str, taken: set[str], longest: int, *, displaced: bool) -> tuple[str, str]:
        backend, named = self._spec.name, self._kind in _NAMED
        published, prefix = plain_name(backend, key, longest) if named else key, ""
        if self._kind is EVENTS:  # No model calls one, so it can keep its dots and its length.
            published = plain_prefix(backend) + key
        if published is not None:
            self._wanted.add(published)
        moves = not named and self._claims.moves(key)
        if published is None or moves or displaced or published in taken or published in self.entries:
            prefix = "" if named else uri_prefix(backend)
            published = marked_name(backend, key, longest) if named else mark(prefix, key)
            self._wanted.add(published)
        return published, prefix

    def _hide(self, key: str, published: str) -> None:
        self.complete = False
        if self._kind is TEMPLATES and self._spec.denies(key, published):
            with contextlib.suppress(ValueError):  # A malformed template matches no URI.
                self.denied.append(UriTemplate(key))

    def _offer(self, item: Object, published: str) -> Object:
        item = well_typed(item, OPTIONAL_FIELDS[self._kind])
        if self._kind is SKILLS:
            Skill.from_wire(item)  # Some hosts refuse a whole list for one entry that is invalid.
            item = self._claims.skill(self._spec, item)
        elif self._kind is EVENTS:
            item = events.offer(item)
        elif self._kind is TOOLS:
            item = self._claims.tool(item, self._spec)
        item = {**item, self._kind.key: published}
        # A client may ask for a task only where `taskSupport` allows it (2025-11-25, basic/utilities/tasks).
        support = member(item, "execution", "taskSupport")
        may_choose = self._makes_tasks if support is None else support == "required" and self._tasks_optional
        if self._kind is TOOLS and may_choose:
            others = item["execution"] if type(item.get("execution")) is dict else {}
            item["execution"] = {**others, "taskSupport": "optional"}
        return item

    def _entry(self, route: Route, item: Object, published: str, limits: Limits) -> Entry | None:
        kind = self._kind
        override = self._spec.overrides.get(route.key) if kind is TOOLS else None
        if override is not None and override.description is not None:
            item = {**item, "description": override.description}
        try:
            item = self._offer(item, published)
            # A call becomes a task here only when the backend has made it one.
            return Entry(kind, item, route, completer=route, ask_first=True, checked=False, limits=limits)
        except (Misuse, ValueError) as error:
            self._backend.report_limited("warning", f"left out of the {kind.name}: {error}")
            return None
