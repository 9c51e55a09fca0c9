"""The targets that the core invokes for another SDK's server: one for lookups, and one for requests."""

from __future__ import annotations

import copy
import functools
from collections.abc import Awaitable
from typing import Any

from mcp_core import Entry, InputRequired, Kind, Misuse, Provided, ServerCall
from mcp_core.protocol.lists import PROMPTS, RESOURCES, TEMPLATES, TOOLS
from mcp_core.server.registry import Registry
from mcp_core.wire.codec import Object

from ..app.job import Job, MountedJob
from ..app.mounts import Mount, Mounted
from .running import Running
from .sdk import LISTEN, Sdk

_STAND_INS = 1024
"""How many entries are kept for the names that clients have called, and how long those names may be."""


def _running(job: Job) -> Running:
    running: Running = job.lifespan
    if type(job) is MountedJob:
        running.listen_to(job.runtime)
    running.submit = job.runtime.submit
    return running


class _Forward:
    """The handler of every call, read, completion and custom method."""

    is_async = True

    def choose(self, call: ServerCall) -> _Forward:
        return self

    def invoke(self, job: Job) -> Awaitable[Any]:
        call, params = job.call, job.call.params
        if type(job) is MountedJob and call.entry is not None and call.entry.kind in (TOOLS, PROMPTS):
            if call.method == "completion/complete":
                params = {**params, "ref": {**params["ref"], "name": job.name}}
            else:
                params = {**params, "name": job.name}
        return _running(job).forward(call, call.method, params)

    def finish(self, value: Any, job: Job) -> Any:
        return job.suspend(value) if isinstance(value, InputRequired) else value


FORWARD = _Forward()


class Provider(_Forward):
    """Answers the core's lookups for one kind: a page of the list, or the entry for a name."""

    def __init__(self, kind: Kind, sdk: Sdk) -> None:
        self.kind = kind.name
        self.mounts: tuple[Mount, ...] = ()
        self._kind, self._sdk = kind, sdk
        self._prefix = ""
        self._target: Any = FORWARD

    def under(self, mount: Mount) -> Provider:
        outer = copy.copy(self)
        outer.mounts, outer._prefix = (mount, *self.mounts), mount.prefix(self.kind) + self._prefix
        outer._target = Mounted(self._target, mount)
        return outer

    async def invoke(self, job: Job) -> Provided:
        call, running, kind, lookup = job.call, _running(job), self._kind, job.call.lookup
        assert lookup is not None
        if (key := lookup.key) is None:
            return Provided(await self._page(running, call, kind, lookup.cursor))
        entry: Entry | None
        if not key.startswith(self._prefix):
            entry = None
        elif call.hub.views is not None or (self.mounts and not self._prefix):
            entry = await self._listed(running, call, key)
        elif kind is TOOLS and call.via and (schema := self._sdk.input_schema(key[len(self._prefix) :])):
            entry = _entry(kind, {"name": key, "inputSchema": schema}, self._target)
        else:  # Whether the name exists is for the SDK to say, in its own words.
            entry = (_kept_stand_in if len(key) < _STAND_INS else _stand_in)(kind, key, self._target)
        if entry is not None and call.method in ("resources/subscribe", LISTEN):
            await running.subscribe(call, key)
        return Provided(entry)

    async def _page(self, running: Running, call: ServerCall, kind: Kind, cursor: str | None) -> Object:
        if self.mounts and not running.handles(kind.method):
            return {kind.name: []}
        page = await running.page(call, kind.method, cursor)
        if self._prefix:
            page[kind.name] = [{**item, "name": self._prefix + item["name"]} for item in page[kind.name]]
        return page

    async def _listed(self, running: Running, call: ServerCall, key: str) -> Entry | None:
        """The entry as this caller finds it in the lists: a rule must judge it, or it may be another's."""
        for kind in (RESOURCES, TEMPLATES) if self._kind is RESOURCES else (self._kind,):
            cursor = None
            for _ in range(call.hub.limits.list_pages):
                page = await self._page(running, call, kind, cursor)
                for item in page[kind.name]:
                    if kind is self._kind and item[kind.key] == key:
                        return _entry(kind, item, self._target)
                    entry = None if kind is self._kind else _entry(kind, item, self._target)
                    if entry and entry.template and entry.template.match(key) is not None:
                        return entry
                if (cursor := page.get("nextCursor")) is None:
                    break
        return None


@functools.lru_cache(_STAND_INS)
def _view_with(name: str) -> Registry:
    view = Registry()
    view.provided = True
    if (entry := _stand_in(TOOLS, name, FORWARD)) is not None:
        view.put(entry)
    return view


def skip_lookup(call: ServerCall) -> None:
    """Give a tool's call the stand-in that a lookup would, since that costs as much as the rest of our work.

    It is not for a call whose headers must match its tool's schema, nor for a hub that is being recorded.
    """
    name = call.params.get("name")
    if type(name) is str and len(name) < _STAND_INS and not call.session.shared:
        call.view = _view_with(name)


def _entry(kind: Kind, item: Object, target: Any) -> Entry | None:
    try:
        return Entry(kind, item, target, completer=target, checked=False)
    except Misuse:
        return None


def _stand_in(kind: Kind, key: str, target: Any) -> Entry | None:
    return _entry(kind, {"name": key, kind.key: key, "inputSchema": {"type": "object"}}, target)


_kept_stand_in = functools.lru_cache(_STAND_INS)(_stand_in)
