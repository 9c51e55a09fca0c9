"""What a program adds to its gateway: tools of its own, and middleware around the calls of every backend."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from mcp_core import Entry, Hub, Misuse
from mcp_core import gateway as core
from mcp_core.gateway.facade import unwrap
from mcp_core.gateway.own_tools import check_own_tool
from mcp_core.protocol.lists import named_by
from mcp_core.wire.codec import Object

from ..app.context import BlockingContext, Context
from ..app.registrations import Registrations
from ..app.typed import is_async

_HANDLED = ("tools/call", "prompts/get", "resources/read", "completion/complete")
"""The requests that a server has handlers for, and so runs its middleware around."""


class OwnRegistrations(Registrations):
    """A gateway's tools go through its catalog, and all its middleware is on the interceptor seam."""

    def __init__(self, instructions: str | None, gateways: Mapping[Hub, core.Gateway]) -> None:
        super().__init__(instructions)
        self._gateways = gateways
        self._around_calls: list[Callable[..., Any]] = []

    def put(self, entry: Entry) -> None:
        check_own_tool(entry)
        with self.lock:
            self._admit([f"the tool {entry.key}"] if entry.target.is_async else [])
            self.entries[entry.kind.name, entry.key] = entry
            self.change(self.publish)

    def remove(self, kind: str, key: str) -> bool:
        with self.lock:
            found = self.entries.pop((kind, key), None) is not None
            self.change(self.publish)
            return found

    def publish(self, hub: Hub, now: float) -> None:
        if hub in self._gateways:
            self._gateways[hub].set_own_tools(list(self.entries.values()), now=now)

    def add_middleware(self, function: Callable[..., Any]) -> None:
        async def around_async(ctx: Context, call_next: Callable[[], Any]) -> Any:
            handled = ctx.method in _HANDLED
            return await (function(_CallContext(ctx._job), call_next) if handled else call_next())

        def around(ctx: BlockingContext, call_next: Callable[[], Any]) -> Any:
            return (
                function(_BlockingCallContext(ctx._job), call_next) if ctx.method in _HANDLED else call_next()
            )

        layer = around_async if is_async(function) else around
        self._around_calls.append(layer)
        self.add_wire_middleware(layer)

    def add_wire_middleware(self, function: Callable[..., Any]) -> None:
        with self.lock:
            # The chain only grows at its end, and middleware must stand before the gateway's own checks.
            if self._runtimes and not self.wire_middleware:
                raise Misuse("a gateway needs its first middleware before it starts to run")
            super().add_wire_middleware(function)
            layers = sorted(self.wire_middleware, key=lambda layer: layer[0] in self._around_calls)
            self.wire_middleware = tuple(layers)


class _Called:
    """A request that is yet to be dispatched, as a handler's middleware knows it."""

    __slots__ = ()
    _job: Any

    @property
    def name(self) -> str | None:
        named = named_by(self._job.call.method, self._inner_params)
        return None if named is None else named[1]

    @property
    def arguments(self) -> Object:
        arguments = self._inner_params.get("arguments")
        return arguments if type(arguments) is dict else {}

    @property
    def _inner_params(self) -> Object:
        return unwrap(self._job.call, self._job.params)


class _CallContext(_Called, Context):
    __slots__ = ()


class _BlockingCallContext(_Called, BlockingContext):
    __slots__ = ()
