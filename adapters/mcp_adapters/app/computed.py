"""A list that the application's functions give page by page, as a provider of the core."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from mcp_core import Entry, InputRequired, Misuse, Provided, ResourceNotFound, ServerCall
from mcp_core.principal import check_scopes
from mcp_core.protocol.lists import KINDS
from mcp_core.wire.codec import Object, snapshot

from .context import BlockingContext, Context
from .job import Job
from .mounts import Mount, Mounted
from .returns import prompt_result, resource_result, tool_result
from .typed import is_async, signature_of, to_json

if TYPE_CHECKING:
    from .entries import Conventions


class _Function:
    """A handler that calls a function with any leading argument, and then the context if it takes one."""

    def __init__(
        self,
        function: Callable[..., Any],
        leading: Callable[[ServerCall], tuple[Any, ...]],
        finish: Callable[[Any, Job], Any],
    ) -> None:
        self.is_async = self.wraps_async = is_async(function)
        self.finish = finish
        self._function, self._leading = function, leading
        self._arity = len(signature_of(function).parameters)

    def choose(self, call: ServerCall) -> _Function:
        return self

    def invoke(self, job: Job) -> Any:
        context = (Context if self.is_async else BlockingContext)(job)
        return self._function(*(*self._leading(job.call), context)[: self._arity])


_ABSENT = _Function(lambda: None, lambda call: (), lambda value, job: Provided(None))


class Computed:
    """The target of a provider. It chooses the function for a page, or the one that finds an item."""

    def __init__(
        self,
        kind: str,
        page: Callable[..., Any],
        find: Callable[..., Any] | None,
        run: Callable[..., Any] | None,
        scopes: Sequence[str],
        conventions: Conventions,
    ) -> None:
        if kind not in ("tools", "prompts", "resources"):
            raise Misuse(f"a computed list is of tools, prompts or resources, not {kind!r}")
        if (find is None) != (run is None) or (find is None and (kind != "resources" or scopes)):
            raise Misuse("a computed list needs find and run, unless a template reads its resources")
        self.kind = kind
        self.mounts: tuple[Mount, ...] = ()
        self.is_async = any(is_async(function) for function in (page, find, run) if function is not None)
        self._prefix = ""
        self._page, self._find = page, find
        self._run: Any = run and _Function(run, lambda call: (), _result)
        self._scopes, self._conventions = check_scopes(scopes), conventions

    def under(self, mount: Mount) -> Computed:
        outer = copy.copy(self)
        outer.mounts, outer._prefix = (mount, *self.mounts), mount.prefix(self.kind) + self._prefix
        outer._run = self._run and Mounted(self._run, mount)
        return outer

    def choose(self, call: ServerCall) -> _Function:
        lookup = call.lookup
        if lookup is not None and lookup.key is None:
            return _Function(self._page, lambda call: (lookup.cursor,), self._take_page)
        if lookup is None or self._find is None or not (key := str(lookup.key)).startswith(self._prefix):
            return _ABSENT
        return _Function(self._find, lambda call: (key.removeprefix(self._prefix),), self._take_item)

    def _take_page(self, value: Any, job: Job) -> Provided:
        items, cursor = value if isinstance(value, tuple) and len(value) == 2 else (value, None)
        page: Object = {self.kind: [self._item(item) for item in items]}
        page |= {} if cursor is None else {"nextCursor": str(cursor)}
        return Provided(snapshot(page, self._conventions.limits))

    def _take_item(self, value: Any, job: Job) -> Provided:
        if value is None:
            return Provided(None)
        limits, convert, ignore_unknown, _ = self._conventions
        options: Object = {"scopes": self._scopes, "convert": convert, "ignore_unknown": ignore_unknown}
        return Provided(Entry(self.kind, self._item(value), self._run, limits=limits, **options))

    def _item(self, value: Any) -> Object:
        item: Object = to_json(value)
        if not isinstance(item, dict) or type(key := item.get(field := KINDS[self.kind].key)) is not str:
            raise Misuse(f"each of the {self.kind} is a dict with a {KINDS[self.kind].key}, unlike {value!r}")
        return {**item, field: self._prefix + key} if self._prefix else item


def _result(value: Any, job: Job) -> Object | InputRequired:
    call = job.call
    item = call.entry.item if call.entry else {}
    if isinstance(value, InputRequired):
        return job.suspend(value)
    if call.method == "tools/call":
        return tool_result(value)
    if call.method == "prompts/get":
        return prompt_result(value, item.get("description"))
    if value is None:
        raise ResourceNotFound(item["uri"])
    return resource_result(value, item["uri"], item.get("mimeType"), item.get("_meta"))
