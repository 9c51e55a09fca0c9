"""Two ways to wait for a call: in the caller's thread, and as a future."""

from __future__ import annotations

import concurrent.futures
import contextlib
import contextvars
import inspect
import queue
from collections import deque
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from mcp_core import CallCancelled, ClientSession, Misuse, Progressed

from ..app.client import ToolCallBase, log
from ..app.events import Event
from ..app.operations import Operation
from ..app.pool import SerialThread
from ..app.typed import is_async
from .driver import Driver
from .waiting import SLICE, wait_interruptibly

if TYPE_CHECKING:
    from mcp_core.models import CallToolResult

_T = TypeVar("_T")


def check_plain(name: str, callback: Callable[..., Any] | None) -> None:
    if callback is not None and is_async(callback):
        raise _not_plain(name)


def call_plain(name: str, callback: Callable[[Any], _T], argument: Any) -> _T:
    """Call a function, and refuse it if it turns out to return a coroutine."""
    value = callback(argument)
    if inspect.iscoroutine(value):
        value.close()
        raise _not_plain(name)
    return value


def _not_plain(name: str) -> Misuse:
    return Misuse(
        f"{name} is async, and the blocking client has no event loop to run it on; "
        "make it a plain def, or use mcp_adapters.Client"
    )


class Waiter(Generic[_T]):
    """One operation, as its caller's thread sees it. The progress callback runs in that thread."""

    def __init__(self, driver: Driver, session: ClientSession, operation: Operation[_T]) -> None:
        check_plain("on_progress", operation.on_progress)
        self.driver = driver
        self.operation = operation
        self._session = session
        self._reports: deque[Progressed] = deque(maxlen=1000)
        self._wakeups: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._refusal: Exception | None = None
        self._over = False

    def run(self, listener: Callable[[Event], None] | None = None) -> None:
        """Return once the call has ended; or once it has begun, if a `listener` is to hear the rest."""
        on_progress = self.operation.on_progress
        try:
            self.driver.submit(lambda now: self._begin(listener, now))
            while not self._over or self._reports:
                if self._reports and on_progress is not None:
                    call_plain("on_progress", on_progress, self._reports.popleft())
                else:
                    with contextlib.suppress(queue.Empty):
                        self._wakeups.get(timeout=SLICE)
        except BaseException:
            self.driver.submit(lambda now: self.cancel("the caller gave up", now))
            raise
        if self._refusal is not None:
            raise self._refusal

    def cancel(self, reason: str, now: float) -> None:
        if self.operation.call is not None:
            self._session.cancel(self.operation.call, reason, now=now)

    def _begin(self, listener: Callable[[Event], None] | None, now: float) -> None:
        try:
            call = self.operation.start(self._session, now)
        except Exception as error:
            call, self._refusal = None, error
        if call is not None:
            call.tag = listener or self._take
        if call is None or listener is not None:
            self._end()

    def _take(self, event: Event) -> None:
        if not isinstance(event, Progressed):
            self._end()
        elif self.operation.on_progress is not None:
            self._reports.append(event)
            self._wakeups.put(None)

    def _end(self) -> None:
        self._over = True
        self._wakeups.put(None)


class Cancelled(CallCancelled, CancelledError):
    """A cancellation that can be caught both as a future's and as a call's."""


class ToolCall(ToolCallBase, Future["CallToolResult"]):
    """A tool call that runs in the background, as a future. Its events carry `call`.

    Its progress callback and then its done callbacks run in order, in a thread where they hold nothing up.
    """

    def __init__(self, waiter: Waiter[CallToolResult]) -> None:
        Future.__init__(self)
        self._waiter = waiter
        self._serial = SerialThread(waiter.driver.pool)
        self._reports: deque[Progressed] = deque(maxlen=1000)
        self._context = contextvars.copy_context()
        ToolCallBase.__init__(self, waiter.operation)
        waiter.run(self._take)

    @property
    def status(self) -> str:
        """`working`, `input_required`, `completed`, `failed` or `cancelled`."""
        return "cancelled" if self.cancelled() else self.call.status

    def result(self, timeout: float | None = None) -> CallToolResult:
        """Wait for the result. Ctrl-C cancels the call; running out of `timeout` leaves it running."""
        self.exception(timeout)
        return super().result(0)

    def exception(self, timeout: float | None = None) -> BaseException | None:
        try:
            if not self.done():
                wait_interruptibly(lambda seconds: concurrent.futures.wait([self], seconds).done, timeout)
            return super().exception(0)
        except CancelledError:
            raise Cancelled(str(self.call.outcome or "the call was cancelled")) from None
        except KeyboardInterrupt:
            self.cancel()
            raise

    def cancel(self) -> bool:
        """Cancel the remote work, even if it has begun. False means that the call had already ended."""
        if self.call.outcome is not None and not isinstance(self.call.outcome, CallCancelled):
            return False
        self._waiter.driver.submit(lambda now: self._waiter.cancel("the call was cancelled", now))
        return super().cancel()

    def done(self) -> bool:
        # The events of a call come just before its future is settled, and must not find it running.
        ended = self._operation.on_progress is None and self.call.outcome is not None
        if ended and not super().done() and not self._waiter.driver.performing:
            concurrent.futures.wait([self])
        return super().done()

    def running(self) -> bool:
        return not self.done()

    def add_done_callback(self, fn: Callable[[Self], object]) -> None:
        if self.done():
            super().add_done_callback(lambda _: fn(self))
        else:
            super().add_done_callback(lambda _: self._serial.spawn(fn, self))

    def _take(self, event: Event) -> None:
        if self._operation.on_progress is None:
            if not isinstance(event, Progressed):
                self._settle()
        elif isinstance(event, Progressed):
            self._reports.append(event)
            if len(self._reports) == 1:
                self._serial.spawn(self._context.run, self._report, self._operation.on_progress)
        else:
            self._serial.spawn(self._settle)

    def _report(self, on_progress: Callable[[Progressed], Any]) -> None:
        while self._reports:
            try:
                call_plain("on_progress", on_progress, self._reports.popleft())
            except Exception:
                log.exception("The callback on_progress failed")

    def _settle(self) -> None:
        if isinstance(self.call.outcome, CallCancelled):
            super().cancel()
        if self.set_running_or_notify_cancel():
            try:
                result = self._operation.result()
            except Exception as error:
                self.set_exception(error)
            else:
                self.set_result(result)
