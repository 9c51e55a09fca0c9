"""The blocking client."""

from __future__ import annotations

import atexit
import functools
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Concatenate, ParamSpec, Self, TypeVar

from mcp_core import Channel, Limits, Misuse, Question

from ..app import operations
from ..app.client import ClientBase
from ..app.events import Event, EventBuffer, Readers
from ..app.operations import Operation, as_method
from ..app.pool import ThreadGroup
from . import connections
from .calls import ToolCall, Waiter, call_plain, check_plain
from .driver import Driver
from .waiting import wait_interruptibly

if TYPE_CHECKING:
    from mcp_core.models import CallToolResult

_T = TypeVar("_T")
_P = ParamSpec("_P")

_connecting = threading.Lock()
_ASYNC_CLIENT = (
    "use the async client in place of threads.Client, as in `async with mcp_adapters.Client(server)`. "
    "threads.Client can also reach this server by its command or its URL"
)


def _blocking(operation: Callable[_P, Operation[_T]]) -> Callable[Concatenate[Client, _P], _T]:
    def method(self: Client, /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        waiter = self._waiter(operation(*args, **kwargs))
        waiter.run()
        return waiter.operation.result()

    return as_method(operation, method)


def _as_future(
    operation: Callable[_P, Operation[CallToolResult]],
) -> Callable[Concatenate[Client, _P], ToolCall]:
    def method(self: Client, /, *args: _P.args, **kwargs: _P.kwargs) -> ToolCall:
        return ToolCall(self._waiter(operation(*args, **kwargs)))

    return as_method(operation, method)


class Client(ClientBase):
    __doc__ = f"{ClientBase.__doc__}\n    Its methods block, and any number of threads may share it.\n"

    _driver: Driver | None = None

    tools = _blocking(operations.tools)
    prompts = _blocking(operations.prompts)
    resources = _blocking(operations.resources)
    resource_templates = _blocking(operations.resource_templates)
    tool = _blocking(operations.tool)
    call_tool = _blocking(operations.call_tool)
    start_tool = _as_future(operations.start_tool)
    resume_task = _as_future(operations.resume_task)
    get_prompt = _blocking(operations.get_prompt)
    read_resource = _blocking(operations.read_resource)
    complete = _blocking(operations.complete)
    subscribe = _blocking(operations.subscribe)
    unsubscribe = _blocking(operations.unsubscribe)
    ping = _blocking(operations.ping)
    set_roots = _blocking(operations.set_roots)
    set_log_level = _blocking(operations.set_log_level)
    add_extension = _blocking(operations.add_extension)
    remove_extension = _blocking(operations.remove_extension)
    request = _blocking(operations.request)
    notify = _blocking(operations.notify)
    _wait_ready = _blocking(operations.wait_ready)

    def __enter__(self) -> Self:
        self.connect()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def connect(self) -> None:
        """Start the connection and wait until the server is ready. If that fails, the client is closed."""
        check_plain("on_elicit", self._callbacks["elicitation"])
        check_plain("on_sample", self._callbacks["sampling"])
        if self._target is not None:
            self._target._registrations.check_plain(_ASYNC_CLIENT)
        with _connecting:
            self._check_unused()
            driver = Driver(self._session.agenda, self._perform)
            self._connections, self._callers = ThreadGroup(driver.pool), ThreadGroup(driver.pool)
            self._closer = threading.Thread(
                target=self._wind_down, args=(driver,), name="mcp-sansio closer", daemon=True
            )
            self._closing = threading.Event()
            self._closer.start()
            self._driver = driver
            driver.submit(self._start)
        try:
            # After Ctrl-C, cancellations must still be sent and the session ended.
            atexit.register(self.close)
            self._wait_ready()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Cancel what is open and end the connection. Any thread may call this, any number of times."""
        if self._driver is None:
            self._session.close(now=0)
            self._readers.end()
        elif not self._driver.forked:
            self._driver.submit(lambda now: self._session.close(now=now))
            self._closing.set()
            if not self._driver.performing:
                self._closer.join()
                self._callers.join(self._session.limits.exit_timeout)
                self._driver.pool.join()
                atexit.unregister(self.close)
                if self._trace is not None:
                    self._trace.flush()

    def events(self) -> Events:
        """Changes, progress, logs, questions and tasks from now on, in wire order, until the client closes.

        While anyone holds the iterator, all four lists are kept current. One that had not been read before
        comes as a first `CatalogChanged`, with everything added.
        """
        events = Events(self._session.limits, self._readers)
        self._watch()
        return events

    def _wind_down(self, driver: Driver) -> None:
        # A thread of its own, so that Ctrl-C cannot leave it half done. It is started ahead of time because
        # an interpreter that is exiting starts no threads.
        self._closing.wait()
        limits = self._session.limits
        try:
            driver.take(lambda now: None)
            self._connections.join(limits.drain_timeout + 6 * limits.exit_timeout)
            driver.stop(limits.exit_timeout)
        finally:
            self._readers.end()

    def _waiter(self, operation: Operation[_T]) -> Waiter[_T]:
        waiter = Waiter(self._running(), self._session, operation)
        self._prepare(operation)
        return waiter

    def _running(self) -> Driver:
        if self._driver is None:
            raise Misuse("the client is not connected; use `with`, or call its connect()")
        if self._driver.forked:
            raise Misuse("the client belongs to the process that connected it; make a new one after a fork")
        if self._driver.performing:
            raise Misuse("a log handler cannot wait for the client whose message it is handling")
        return self._driver

    def _open(self, channel: Channel) -> None:
        assert self._driver is not None
        connections.start(self._connections, self._driver, channel, self._session.limits, self._tls)

    def _ask(self, question: Question) -> None:
        self._callers.spawn(self._call_back, self._driver, question)

    def _call_back(self, driver: Driver, question: Question) -> None:
        try:
            outcome = call_plain(f"the callback for {question.kind}", *self._callback_for(question))
        except BaseException as error:
            outcome = error
        self._answer(question, outcome, driver.take)


class Events:
    """An iterator of `Event`s. It buffers only for as long as it is held."""

    def __init__(self, limits: Limits, readers: Readers) -> None:
        # The buffer must not refer back to this object, or dropping it would not free the buffer at once.
        self._changed = threading.Condition()
        self._buffer = EventBuffer(limits, functools.partial(_wake_all, self._changed))
        self._readers = readers
        readers.add(self._buffer)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Event:
        if (event := self.get()) is None:
            raise StopIteration
        return event

    def get(self, timeout: float | None = None) -> Event | None:
        """The next event, or None when there will be no more. Raises `TimeoutError` if none comes in time."""
        buffer = self._buffer
        with self._changed:
            if not wait_interruptibly(
                functools.partial(self._changed.wait_for, lambda: buffer.ready), timeout
            ):
                raise TimeoutError(f"no event came within {timeout} seconds")
            return buffer.take()

    def close(self) -> None:
        self._readers.discard(self._buffer)


def _wake_all(changed: threading.Condition) -> None:
    with changed:
        changed.notify_all()
