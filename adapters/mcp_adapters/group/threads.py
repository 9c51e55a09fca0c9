"""The blocking group."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar

from ..app import operations
from ..app.operations import Operation, as_method
from ..threads.calls import ToolCall
from ..threads.client import Client, Events, _as_future, _blocking, _wake_all
from ..threads.waiting import wait_interruptibly
from .base import GroupBase, like
from .roster import Plan
from .servers import GroupEvent, named

if TYPE_CHECKING:
    from mcp_core.models import CallToolResult

_T = TypeVar("_T")
_P = ParamSpec("_P")

_run: Callable[[Client, Operation[Any]], Any] = _blocking(lambda operation: operation)
_start: Callable[[Client, Operation[Any]], ToolCall] = _as_future(lambda operation: operation)


def _follow(plan: Plan[_T]) -> _T:
    go_on: Callable[[Any], Callable[[], Any]] = plan.send
    outcome: Any = None
    while True:
        try:
            step = go_on(outcome)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
        try:
            go_on, outcome = plan.send, step()
        except BaseException as error:
            go_on, outcome = plan.throw, error


def _planned(plan: Callable[Concatenate[Any, _P], Plan[_T]]) -> Callable[Concatenate[ClientGroup, _P], _T]:
    def method(self: ClientGroup, /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        return _follow(plan(self, *args, **kwargs))

    return like(plan, method)


def _routed(operation: Callable[_P, Operation[_T]]) -> Callable[Concatenate[ClientGroup, _P], _T]:
    def method(self: ClientGroup, /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        result: _T = _follow(self._routed(operation, *args, **kwargs))
        return result

    return as_method(operation, method)


def _started(
    operation: Callable[_P, Operation[CallToolResult]],
) -> Callable[Concatenate[ClientGroup, _P], ToolCall]:
    def method(self: ClientGroup, /, *args: _P.args, **kwargs: _P.kwargs) -> ToolCall:
        call: ToolCall = _follow(self._routed(operation, *args, **kwargs))
        return call

    return as_method(operation, method)


class ClientGroup(GroupBase[Client]):
    __doc__ = f"{GroupBase.__doc__}\n    Its methods block, and any number of threads may share it.\n"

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

    def __enter__(self) -> Self:
        """Blocks may nest, overlap and follow one another. The last one to end closes the servers."""
        _follow(self._enter(block=True))
        return self

    def __exit__(self, *exc_info: object) -> None:
        _follow(self._exit())

    def connect(self) -> None:
        """Start the servers, and keep them until `close`."""
        _follow(self._enter(block=False))

    def close(self) -> None:
        """Cancel what is open and end every server's connection."""
        _follow(self._close())

    def events(self) -> GroupEvents:
        """The events of all servers from now on, until the group closes."""
        return GroupEvents(Events(self._limits, self._board.readers))

    def _prepare_waiting(self) -> Callable[[], None]:
        self._changed = threading.Condition(self._lock)
        return functools.partial(_wake_all, self._changed)

    def _wait(self, until: Callable[[], bool], seconds: float) -> None:
        with self._changed:
            wait_interruptibly(functools.partial(self._changed.wait_for, until), seconds)

    def _run(self, client: Client, operation: Operation[Any], *, background: bool) -> Any:
        return (_start if background else _run)(client, operation)

    def _release(self, clients: list[Client]) -> None:
        for finish in [client._begin_exit() for client in clients]:
            finish()


class GroupEvents:
    """An iterator of `GroupEvent`s. It buffers only for as long as it is held."""

    def __init__(self, events: Events) -> None:
        self._events = events

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> GroupEvent:
        return named(next(self._events))

    def get(self, timeout: float | None = None) -> GroupEvent | None:
        """The next event, or None when there will be no more. Raises `TimeoutError` if none comes in time."""
        event = self._events.get(timeout)
        return None if event is None else named(event)

    def close(self) -> None:
        self._events.close()
