"""The client for trio and asyncio."""

from __future__ import annotations

import contextvars
import functools
import inspect
import math
import time
from collections import deque
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar

import anyio

from mcp_core import CallCancelled, Channel, ClientSession, Limits, Misuse, Progressed, Question

from ..app import operations
from ..app.callbacks import argument_for
from ..app.client import ClientBase, ToolCallBase, answer, log
from ..app.events import Event, EventBuffer, Reader, Readers
from ..app.operations import Operation, as_method
from ..app.typed import is_async
from ..extensions import operations as extension_operations
from . import loop
from .connections import connect
from .driver import Driver
from .loop import Tasks

if TYPE_CHECKING:
    from mcp_core.models import CallToolResult

_T = TypeVar("_T")
_P = ParamSpec("_P")


def _awaited(
    operation: Callable[_P, Operation[_T]],
) -> Callable[Concatenate[Client, _P], Coroutine[Any, Any, _T]]:
    async def method(self: Client, /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        driver = self._running()
        await driver.loop.checkpoint_if_cancelled()  # A call that is sent may run, even if cancelled next.
        started = operation(*args, **kwargs)
        self._prepare(started)
        started.start(self._session, time.monotonic())
        waiter = _Waiter(driver, started)
        self._waiting += 1
        try:
            if self._waiting > 1:
                driver.flush_soon()
            else:  # No other call could share this write, so it goes at once.
                driver.flush()
            await waiter.wait()
            return started.result()
        except BaseException:
            if (call := started.call) is not None and call.outcome is None and not started.paused:
                driver.submit(lambda now: self._session.cancel(call, "the caller gave up", now=now))
            raise
        finally:
            self._waiting -= 1

    return as_method(operation, method)


def _backgrounded(
    operation: Callable[_P, Operation[CallToolResult]],
) -> Callable[Concatenate[Client, _P], Coroutine[Any, Any, ToolCall]]:
    async def method(self: Client, /, *args: _P.args, **kwargs: _P.kwargs) -> ToolCall:
        driver = self._running()
        await driver.loop.checkpoint_if_cancelled()
        started = operation(*args, **kwargs)
        self._prepare(started)
        started.start(self._session, time.monotonic())
        return ToolCall(self, driver, started)

    return as_method(operation, method)


class Client(ClientBase):
    __doc__ = ClientBase.__doc__

    _driver: Driver | None = None
    _closing: Tasks
    _waiting = 0

    tools = _awaited(operations.tools)
    prompts = _awaited(operations.prompts)
    resources = _awaited(operations.resources)
    resource_templates = _awaited(operations.resource_templates)
    tool = _awaited(operations.tool)
    call_tool = _awaited(operations.call_tool)
    start_tool = _backgrounded(operations.start_tool)
    resume_task = _backgrounded(operations.resume_task)
    resume_call = _awaited(operations.resume_call)
    get_prompt = _awaited(operations.get_prompt)
    read_resource = _awaited(operations.read_resource)
    complete = _awaited(operations.complete)
    subscribe = _awaited(operations.subscribe)
    unsubscribe = _awaited(operations.unsubscribe)
    ping = _awaited(operations.ping)
    set_roots = _awaited(operations.set_roots)
    set_log_level = _awaited(operations.set_log_level)
    add_extension = _awaited(operations.add_extension)
    remove_extension = _awaited(operations.remove_extension)
    request = _awaited(operations.request)
    notify = _awaited(operations.notify)
    read_list = _awaited(extension_operations.read_list)
    skills = _awaited(extension_operations.skills)
    get_skill = _awaited(extension_operations.get_skill)
    read_skill = _awaited(extension_operations.read_skill)
    read_directory = _awaited(extension_operations.read_directory)
    read_view = _awaited(extension_operations.read_view)
    event_types = _awaited(extension_operations.event_types)
    subscribe_events = _awaited(extension_operations.subscribe_events)
    unsubscribe_events = _awaited(extension_operations.unsubscribe_events)
    _wait_ready = _awaited(operations.wait_ready)

    async def __aenter__(self) -> Self:
        """Blocks may nest, overlap and follow one another. The last one to end closes the connection."""
        await self._join(block=True)
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        if self._leave():
            await self.close()

    async def connect(self) -> None:
        """Start the connection and wait until the server is ready. If that fails, the client is closed."""
        await self._join(block=False)
        self._kept = True
        self._leave()

    async def _join(self, *, block: bool, reader: Reader | None = None) -> None:
        """With a `reader`, which hears from its events when the server is ready, this does not wait."""
        while (
            self._session.closed and self._driver is not None and len(self._closing) and self._driver.usable
        ):
            await self._closing.join(math.inf)
        if self._enter(block=block, reader=reader):
            self._driver = driver = Driver(self._session.agenda, self._perform)
            self._connections, self._callers = Tasks(driver.loop), Tasks(driver.loop)
            self._closing = Tasks(driver.loop)
            self._start(time.monotonic())
        try:
            if reader is None:
                await self._wait_ready()
        except BaseException:
            await self.__aexit__()
            raise

    async def close(self) -> None:
        """Cancel what is open and end the connection. Any task may call this, any number of times."""
        first = not self._session.closed
        self._session.close(now=time.monotonic())
        if self._driver is None or (first and not self._driver.usable):
            self._readers.end()
            return
        if first:
            self._driver.flush()
            self._callers.cancel()
            # A task of its own, because no shield keeps asyncio's own cancellation from this one.
            self._closing.spawn(self._wind_down, self._driver, self._readers)
        callers = self._callers  # It may be entered again before this task wakes.
        await self._closing.join(math.inf)
        await callers.join(self._session.limits.exit_timeout)

    def events(self) -> Events:
        """Changes, progress, logs, questions and tasks from now on, in wire order, until the client closes.

        While anyone holds the iterator, the lists are kept current. One that had not been read before
        comes as a first `CatalogChanged`, with everything added.
        """
        events = Events(self._session.limits, self._readers)
        self._watch()
        return events

    async def _wind_down(self, driver: Driver, readers: Readers) -> None:
        """The client may be entered again as soon as the driver begins to stop, and has new readers then."""
        limits = self._session.limits
        try:
            await self._connections.join(limits.drain_timeout + 4 * limits.exit_timeout)
            self._connections.cancel()
            await self._connections.join(limits.exit_timeout)
            await driver.stop(limits.exit_timeout)
        finally:
            readers.end()
            if self._trace is not None:
                self._trace.flush()

    def _running(self) -> Driver:
        if self._driver is None:
            raise Misuse("the client is not connected; use `async with`, or await its connect()")
        if not self._driver.usable and not self._session.closed:
            raise Misuse("the client works only on the event loop that connected it, while that loop runs")
        return self._driver

    def _open(self, channel: Channel) -> None:
        self._connections.spawn(connect, self._driver, channel, self._session.limits, self._tls)

    def _ask(self, question: Question, callback: Any, context: contextvars.Context) -> Callable[[], None]:
        arguments = self._driver, self._session, question, callback, lambda: task.cancelled
        task: loop.Task = self._callers.spawn(self._call_back, *arguments, context=context)
        return task.cancel

    async def _call_back(
        self,
        driver: Driver,
        session: ClientSession,
        question: Question,
        callback: Any,
        cancelled: Callable[[], bool],
    ) -> None:
        try:
            argument = argument_for(callback, question)
            if is_async(callback):
                outcome = callback(argument)
            else:
                outcome = await driver.threads.run(callback, argument)
            if inspect.isawaitable(outcome):
                outcome = await outcome
        except Exception as error:
            outcome = error
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:
            if cancelled():
                raise
            # Such as a cancellation that leaked from something it awaited. The server still needs an answer.
            outcome = RuntimeError(f"the callback raised {type(error).__name__}")
            outcome.__cause__ = error
        answer(session, question, outcome, driver.submit)


class _Waiter:
    """Waits for a call. Its progress callback runs in the waiting task, and so never on the reader."""

    __slots__ = ("_changed", "_driver", "_operation", "_reports")

    def __init__(self, driver: Driver, operation: Operation[Any]) -> None:
        self._driver = driver
        self._operation = operation
        self._changed: loop.Event | None = None
        self._reports: deque[Progressed] | None = deque(maxlen=1000) if operation.on_progress else None
        if operation.call is not None:
            operation.call.tag = self._take

    async def wait(self) -> None:
        operation = self._operation
        call, on_progress = operation.call, operation.on_progress
        if call is None or call.outcome is not None or operation.paused:
            await anyio.lowlevel.checkpoint()
        while call is not None and ((call.outcome is None and not operation.paused) or self._reports):
            if self._reports and on_progress is not None:
                if inspect.isawaitable(returned := on_progress(self._reports.popleft())):
                    await returned
            else:
                self._changed = self._changed or self._driver.loop.event()
                await self._changed.wait()

    def _take(self, event: Event) -> None:
        if isinstance(event, Progressed):
            if self._reports is None:
                return
            self._reports.append(event)
        if self._changed is not None:
            self._changed.set()
            self._changed = None


class ToolCall(ToolCallBase):
    __doc__ = ToolCallBase.__doc__

    def __init__(self, client: Client, driver: Driver, operation: Operation[CallToolResult]) -> None:
        super().__init__(operation)
        self._session = client._session
        self._driver = driver
        self._waiter = _Waiter(driver, operation)
        self._reported: loop.Event | None = None
        if operation.on_progress is not None:
            self._reported = driver.loop.event()
            client._callers.spawn(self._report, self._reported, context=contextvars.copy_context())
        driver.flush()

    def done(self) -> bool:
        return self.call.outcome is not None or self._operation.paused is not None

    async def result(self, timeout: float | None = None) -> CallToolResult:
        """Wait for the result. Giving up this wait, or running out of `timeout`, leaves the call running."""
        ready = self.done() if self._reported is None else self._reported.is_set()
        with anyio.fail_after(None if ready else timeout):
            await (self._waiter if self._reported is None else self._reported).wait()
        return self._operation.result()

    async def cancel(self) -> bool:
        """Cancel the remote work, even if it has begun. False means that the call had already ended."""
        self._driver.submit(lambda now: self._session.cancel(self.call, now=now))
        return isinstance(self.call.outcome, CallCancelled)

    async def _report(self, reported: loop.Event) -> None:
        try:
            while True:
                try:
                    return await self._waiter.wait()
                except Exception:
                    log.exception("The callback on_progress failed")
        finally:
            reported.set()


class Events:
    """An async iterator of `Event`s. It buffers only for as long as it is held."""

    def __init__(self, limits: Limits, readers: Readers) -> None:
        # The buffer must not refer back to this object, or dropping it would not free the buffer at once.
        self._waiting: list[anyio.Event] = []
        self._buffer = EventBuffer(limits, functools.partial(_wake_all, self._waiting))
        self._readers = readers
        readers.add(self._buffer)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        if (event := await self._next()) is None:
            raise StopAsyncIteration
        return event

    async def get(self, timeout: float | None = None) -> Event | None:
        """The next event, or None when there will be no more. Raises `TimeoutError` if none comes in time."""
        if timeout is None or self._buffer.ready:
            return await self._next()
        with anyio.move_on_after(timeout):
            return await self._next()
        raise TimeoutError(f"no event came within {timeout} seconds")

    async def close(self) -> None:
        self._readers.discard(self._buffer)

    async def _next(self) -> Event | None:
        await anyio.lowlevel.checkpoint()
        while (event := self._buffer.take()) is None and not self._buffer.ended:
            if not self._waiting:
                self._waiting.append(anyio.Event())
            await self._waiting[0].wait()
        return event


def _wake_all(waiting: list[anyio.Event]) -> None:
    while waiting:
        waiting.pop().set()
