"""The group for trio and asyncio."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar

import anyio

from ..aio.client import Client, Events, ToolCall, _awaited, _backgrounded, _wake_all
from ..aio.loop import Loop, Tasks
from ..app import operations
from ..app.operations import Operation, as_method
from .base import GroupBase, like
from .roster import Plan
from .servers import GroupEvent, named

if TYPE_CHECKING:
    from mcp_core.models import CallToolResult

_T = TypeVar("_T")
_P = ParamSpec("_P")

_run: Callable[[Client, Operation[Any]], Coroutine[Any, Any, Any]] = _awaited(lambda operation: operation)
_start: Callable[[Client, Operation[Any]], Coroutine[Any, Any, ToolCall]] = _backgrounded(
    lambda operation: operation
)


async def _follow(plan: Plan[_T]) -> _T:
    go_on: Callable[[Any], Callable[[], Any]] = plan.send
    outcome: Any = None
    while True:
        try:
            step = go_on(outcome)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
        try:
            go_on, outcome = plan.send, await step()
        except GeneratorExit:
            raise
        except BaseException as error:
            go_on, outcome = plan.throw, error


def _planned(
    plan: Callable[Concatenate[Any, _P], Plan[_T]],
) -> Callable[Concatenate[ClientGroup, _P], Coroutine[Any, Any, _T]]:
    async def method(self: ClientGroup, /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        return await _follow(plan(self, *args, **kwargs))

    return like(plan, method)


def _routed(
    operation: Callable[_P, Operation[_T]],
) -> Callable[Concatenate[ClientGroup, _P], Coroutine[Any, Any, _T]]:
    async def method(self: ClientGroup, /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        result: _T = await _follow(self._routed(operation, *args, **kwargs))
        return result

    return as_method(operation, method)


def _started(
    operation: Callable[_P, Operation[CallToolResult]],
) -> Callable[Concatenate[ClientGroup, _P], Coroutine[Any, Any, ToolCall]]:
    async def method(self: ClientGroup, /, *args: _P.args, **kwargs: _P.kwargs) -> ToolCall:
        call: ToolCall = await _follow(self._routed(operation, *args, **kwargs))
        return call

    return as_method(operation, method)


class ClientGroup(GroupBase[Client]):
    __doc__ = GroupBase.__doc__

    _client_type = Client

    tools = _planned(GroupBase._tools)
    prompts = _planned(GroupBase._prompts)
    resources = _planned(GroupBase._resources)
    resource_templates = _planned(GroupBase._resource_templates)
    tool = _planned(GroupBase._tool)
    call_tool = _routed(operations.call_tool)
    start_tool = _started(operations.start_tool)
    resume_call = _routed(operations.resume_call)
    get_prompt = _routed(operations.get_prompt)
    read_resource = _routed(operations.read_resource)
    complete = _routed(operations.complete)
    subscribe = _routed(operations.subscribe)
    unsubscribe = _routed(operations.unsubscribe)
    set_roots = _planned(GroupBase._set_roots)
    set_log_level = _planned(GroupBase._set_log_level)
    add = _planned(GroupBase._add)
    remove = _planned(GroupBase._remove)
    restart = _planned(GroupBase._restart)

    async def __aenter__(self) -> Self:
        """Blocks may nest, overlap and follow one another. The last one to end closes the servers."""
        await _follow(self._enter(block=True))
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await _follow(self._exit())

    async def connect(self) -> None:
        """Start the servers, and keep them until `close`."""
        await _follow(self._enter(block=False))

    async def close(self) -> None:
        """Cancel what is open and end every server's connection."""
        await _follow(self._close())

    def events(self) -> GroupEvents:
        """The events of all servers from now on, until the group closes."""
        return GroupEvents(Events(self._limits, self._board.readers))

    def _prepare_waiting(self) -> Callable[[], None]:
        self._waiting: list[anyio.Event] = []
        return functools.partial(_wake_all, self._waiting)

    async def _wait(self, until: Callable[[], bool], seconds: float) -> None:
        if seconds <= 0:
            return await anyio.lowlevel.checkpoint()
        with anyio.move_on_after(seconds):
            while not until():
                if not self._waiting:
                    self._waiting.append(anyio.Event())
                await self._waiting[0].wait()

    async def _run(self, client: Client, operation: Operation[Any], *, background: bool) -> Any:
        return await (_start if background else _run)(client, operation)

    async def _release(self, clients: list[Client]) -> None:
        tasks = Tasks(Loop())
        for client in clients:
            tasks.spawn(client.__aexit__)
        await tasks.join(math.inf)


class GroupEvents:
    """An async iterator of `GroupEvent`s. It buffers only for as long as it is held."""

    def __init__(self, events: Events) -> None:
        self._events = events

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> GroupEvent:
        return named(await anext(self._events))

    async def get(self, timeout: float | None = None) -> GroupEvent | None:
        """The next event, or None when there will be no more. Raises `TimeoutError` if none comes in time."""
        event = await self._events.get(timeout)
        return None if event is None else named(event)

    async def close(self) -> None:
        await self._events.close()
