"""The blocking client."""

from __future__ import annotations

import atexit
import contextvars
import functools
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar

from mcp_core import Channel, ClientSession, Limits, Misuse, Question

from ..app import operations
from ..app.callbacks import OPTIONS, argument_for
from ..app.client import ClientBase, answer
from ..app.events import Event, EventBuffer, Reader, Readers
from ..app.operations import Operation, as_method
from ..app.pool import ThreadGroup
from ..extensions import operations as extension_operations
from . import connections
from .calls import ToolCall, Waiter, call_plain, check_plain
from .driver import Driver
from .waiting import wait_interruptibly

if TYPE_CHECKING:
    from mcp_core.models import CallToolResult

_T = TypeVar("_T")
_P = ParamSpec("_P")

_connecting = threading.RLock()
"""Held, never for long, while a client counts its users or opens a connection."""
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
    resume_call = _blocking(operations.resume_call)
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
    read_list = _blocking(extension_operations.read_list)
    skills = _blocking(extension_operations.skills)
    get_skill = _blocking(extension_operations.get_skill)
    read_skill = _blocking(extension_operations.read_skill)
    read_directory = _blocking(extension_operations.read_directory)
    read_view = _blocking(extension_operations.read_view)
    event_types = _blocking(extension_operations.event_types)
    subscribe_events = _blocking(extension_operations.subscribe_events)
    unsubscribe_events = _blocking(extension_operations.unsubscribe_events)
    _wait_ready = _blocking(operations.wait_ready)

    def __enter__(self) -> Self:
        """Blocks may nest, overlap and follow one another. The last one to end closes the connection."""
        self._join(block=True)
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._begin_exit()()

    def connect(self) -> None:
        """Start the connection and wait until the server is ready. If that fails, the client is closed."""
        self._join(block=False)
        with _connecting:
            self._kept = True
            self._leave()

    def close(self) -> None:
        """Cancel what is open and end the connection. Any thread may call this, any number of times."""
        with _connecting:
            finish = self._begin_closing()
        finish()

    def _join(self, *, block: bool, reader: Reader | None = None) -> None:
        """With a `reader`, which hears from its events when the server is ready, this does not wait."""
        _check_plain(self._callbacks.own)
        if self._target is not None:
            self._target._registrations.check_plain(_ASYNC_CLIENT)
        while True:
            with _connecting:
                if self._driver is None or not self._closing.is_set() or not self._closer.is_alive():
                    if self._enter(block=block, reader=reader):
                        self._start_driver()
                    break
                closer = self._closer
            self._running()  # It refuses a thread that the closer has to wait for.
            closer.join()
        try:
            if reader is None:
                self._wait_ready()
        except BaseException:
            self.__exit__()
            raise

    def _start_driver(self) -> None:
        driver = Driver(self._session.agenda, self._perform)
        self._connections, self._callers = ThreadGroup(driver.pool), ThreadGroup(driver.pool)
        self._closer = threading.Thread(
            target=self._wind_down, args=(driver,), name="mcp-sansio closer", daemon=True
        )
        self._closing = threading.Event()
        self._closer.start()
        self._driver = driver
        driver.submit(self._start)
        # After Ctrl-C, cancellations must still be sent and the session ended.
        self._at_exit = atexit.register(functools.partial(self.close))

    def _begin_exit(self) -> Callable[[], None]:
        with _connecting:
            return self._begin_closing() if self._leave() else lambda: None

    def _begin_closing(self) -> Callable[[], None]:
        """Give the wait for this connection's end. By then the client may have another."""
        driver, session = self._driver, self._session
        if driver is None:
            session.close(now=0)
            self._readers.end()
        if driver is None or driver.forked:
            return lambda: None
        closer, callers, at_exit = self._closer, self._callers, self._at_exit
        driver.submit(lambda now: session.close(now=now))
        self._closing.set()

        def finish() -> None:
            if not driver.performing:
                closer.join()
                callers.join(session.limits.exit_timeout)
                driver.pool.join()
                atexit.unregister(at_exit)
                if self._trace is not None:
                    self._trace.flush()

        return finish

    def events(self) -> Events:
        """Changes, progress, logs, questions and tasks from now on, in wire order, until the client closes.

        While anyone holds the iterator, the lists are kept current. One that had not been read before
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
        if operation.caller is not None:
            _check_plain(operation.caller.callbacks)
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

    def _ask(self, question: Question, callback: Any, context: contextvars.Context) -> Callable[[], None]:
        assert self._driver is not None
        work = functools.partial(_call_back, self._driver, self._session, question, callback)
        self._callers.spawn(context.run, work)
        return lambda: None


def _call_back(driver: Driver, session: ClientSession, question: Question, callback: Any) -> None:
    try:
        outcome = call_plain(f"the callback for {question.kind}", callback, argument_for(callback, question))
    except BaseException as error:
        outcome = error
    answer(session, question, outcome, driver.take)


def _check_plain(callbacks: dict[str, Any]) -> None:
    for kind, callback in callbacks.items():
        if callable(callback):
            check_plain(OPTIONS[kind], callback)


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
