"""One list of one backend, as it is published: filtered, renamed and checked."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Mapping
from typing import TYPE_CHECKING, Any, Protocol

import attrs

from ..errors import Misuse
from ..limits import Limits
from ..protocol.lists import PROMPTS, TEMPLATES, TOOLS, Kind
from ..protocol.uri_template import UriTemplate
from ..server.entry import Entry
from ..wire.codec import Object, member
from .items import OPTIONAL_FIELDS, well_typed
from .naming import SEPARATOR, marked_name, plain_name, uri_prefix
from .pin_file import Offers, approves
from .spec import BackendSpec

if TYPE_CHECKING:
    from .connection import Connection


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
    """What was put in front of its URI."""

    def marked(self, contents: Any) -> Any:
        """A resource's contents, under the URI that is published."""
        named = type(contents) is dict and type(contents.get("uri")) is str
        return {**contents, "uri": self.prefix + contents["uri"]} if named else contents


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
        previous: PublishedList | None,
        name_length: int,
        limits: Limits,
        *,
        tasks_optional: bool,
    ) -> None:
        self.entries: dict[str, Entry] = {}
        self.complete = items is not None or not backend.spec.filters
        """Whether `allow` and `deny` are known to hide nothing in this list."""
        self.denied: list[UriTemplate] = []
        self._backend, self._kind, self._items = backend, kind, items
        self._spec, self._makes_tasks = backend.spec, backend.makes_tasks
        self._approved = backend.approved
        self._made: dict[tuple[str, str], tuple[Object, Entry | None]] = {}
        self._wanted: set[str] = set()
        known = previous._made if previous and previous._makes_tasks == self._makes_tasks else {}
        for key, item in (items or {}).items():
            published, prefix = self._name(key, taken, name_length)
            # Patterns also apply to the plain name, so that a marked name cannot escape them.
            plain = (self._spec.name + SEPARATOR + key,) if kind is TOOLS or kind is PROMPTS else ()
            if not self._spec.permits(key, published, *plain):
                self._hide(key, published)
            elif not approves(self._approved, kind, key, item):
                continue
            elif published not in taken and published not in self.entries:
                was, entry = known.get((key, published), (None, None))
                # To Python, true and 1 are equal; in a schema they are not.
                if was is not item and repr(was) != repr(item):
                    offered = self._offer(item, published, tasks_optional)
                    entry = self._entry(Route(backend, key, prefix), offered, limits)
                self._made[key, published] = item, entry
                if entry is not None:
                    self.entries[published] = entry
        self.clashes = self._wanted & taken

    def fits(self, items: dict[str, Object] | None, taken: set[str]) -> bool:
        same = (self._spec, self._makes_tasks) == (self._backend.spec, self._backend.makes_tasks)
        same = same and self._approved is self._backend.approved
        return same and items is self._items and self._wanted & taken == self.clashes

    def _name(self, key: str, taken: set[str], longest: int) -> tuple[str, str]:
        backend, named = self._spec.name, self._kind is TOOLS or self._kind is PROMPTS
        published, prefix = plain_name(backend, key, longest) if named else key, ""
        if published is not None:
            self._wanted.add(published)
        if published is None or published in taken or published in self.entries:
            prefix = "" if named else uri_prefix(backend)
            published = marked_name(backend, key, longest) if named else prefix + key
            self._wanted.add(published)
        return published, prefix

    def _hide(self, key: str, published: str) -> None:
        self.complete = False
        if self._kind is TEMPLATES and self._spec.denies(key, published):
            with contextlib.suppress(ValueError):  # A malformed template matches no URI.
                self.denied.append(UriTemplate(key))

    def _offer(self, item: Object, published: str, tasks_optional: bool) -> Object:
        item = {**well_typed(item, OPTIONAL_FIELDS[self._kind]), self._kind.key: published}
        # A client may ask for a task only where `taskSupport` allows it (2025-11-25, basic/utilities/tasks).
        support = member(item, "execution", "taskSupport")
        may_choose = self._makes_tasks if support is None else support == "required" and tasks_optional
        if self._kind is TOOLS and may_choose:
            others = item["execution"] if type(item.get("execution")) is dict else {}
            item["execution"] = {**others, "taskSupport": "optional"}
        return item

    def _entry(self, route: Route, item: Object, limits: Limits) -> Entry | None:
        kind = self._kind.name
        try:
            # A call becomes a task here only when the backend has made it one.
            return Entry(kind, item, route, completer=route, ask_first=True, checked=False, limits=limits)
        except Misuse as error:
            self._backend.report_limited("warning", f"left out of the {kind}: {error}")
            return None
