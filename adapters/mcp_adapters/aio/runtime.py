"""A server running on one event loop: its hub, its lifespan, its store and its handlers."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import inspect
import math
import socket
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import TYPE_CHECKING, Any

import anyio

from mcp_core import Channel, PipeServer, ServerCall, Verify
from mcp_core.actions import Routed
from mcp_core.wire.codec import Object

from ..app.context import BlockingContext, Context
from ..app.intercepting import WireJob
from ..app.job import Job, MountedJob, Outcome, log_failure, variables
from ..app.registrations import Layer
from ..app.runtime import RuntimeBase
from ..app.server import ServerBase
from ..app.typed import is_async
from .driver import Driver
from .lifespan import Lifespan
from .loop import Event, Tasks, loop_key
from .plain import PlainHandlers
from .pump import Pump
from .streams import SocketStream, Stream
from .workers import Workers, in_context
from .wrappers import Wrappers

if TYPE_CHECKING:
    from mcp_core.bindings.http_server.status import Meter
    from mcp_core.machine.via import Via

_running: dict[tuple[ServerBase, object], AioRuntime] = {}


@contextlib.asynccontextmanager
async def serving(server: ServerBase) -> AsyncIterator[AioRuntime]:
    """The server's runtime on this loop. The first user starts it, and the last one stops it."""
    key = (server, loop_key())
    if key not in _running:
        _running[key] = AioRuntime(server)
    runtime = _running[key]
    runtime.users += 1
    try:
        await runtime.started()
        yield runtime
    finally:
        runtime.users -= 1
        if not runtime.users:
            del _running[key]
            with anyio.CancelScope(shield=True):
                await runtime.stop()


def _run_from_thread(function: Callable[..., Coroutine[Any, Any, Any]], *args: Any, **keywords: Any) -> Any:
    """Run it on the loop, with this thread's context variables, and raise here just what it raised."""
    context = contextvars.copy_context()

    async def run() -> tuple[Any, BaseException | None]:
        try:
            return await in_context(context, function(*args, **keywords)), None
        except GeneratorExit:
            raise
        except BaseException as error:
            return None, error

    value, error = anyio.from_thread.run(run)
    if error is not None:
        raise error
    return value


class AioRuntime(RuntimeBase):
    """A server while it runs on trio or asyncio."""

    awaits = True

    def __init__(self, server: ServerBase) -> None:
        hub = server._new_hub()
        self.driver = Driver(hub.agenda, self._perform)
        super().__init__(server, hub, self.driver)
        self._notices = Tasks(self.driver.loop)
        self._outgoing = Tasks(self.driver.loop)
        self._wrappers = Wrappers(self.driver.threads)
        self._threads = anyio.CapacityLimiter(math.inf)  # The core limits how many handlers run.
        run = self._run if self._spans is None else self._spans.around_async(self._run)
        self._workers = Workers(self.driver, run, self._divert)
        self._plain = PlainHandlers(self, self._workers.tasks, self._wrappers, self._check_threads)
        self._invoke = self._workers.invoke
        self._routed = Tasks(self.driver.loop)
        self._lifespan = Lifespan(server._open_lifespan, server.limits, self.driver.loop)
        self._mounted: dict[ServerBase, Lifespan] = {}
        server._attach(self)

    @property
    def lifespan(self) -> Any:
        return self._lifespan.value

    async def checkpoint(self) -> None:
        await anyio.lowlevel.checkpoint()

    async def started(self) -> None:
        await self._lifespan.entered()
        await self._enter_mounts(self.server)
        if not self._store.joined:
            await self._in_thread(self._store.join)

    def start_mounts(self, server: ServerBase | None = None) -> None:
        for mount in (server or self.server)._registrations.all_mounts():
            if mount.server not in self._mounted:
                self._mounted[mount.server] = Lifespan(
                    mount.server._open_lifespan, self.limits, self.driver.loop
                )

    async def _enter_mounts(self, server: ServerBase) -> None:
        self.start_mounts(server)
        for lifespan in list(self._mounted.values()):
            await lifespan.entered()

    async def _leave_mounts(self, *, keep: ServerBase | None = None) -> None:
        kept = [mount.server for mount in keep._registrations.all_mounts()] if keep else []
        for server in [server for server in reversed(self._mounted) if server not in kept]:
            await self._mounted.pop(server).exit()

    async def replace(self, server: ServerBase) -> None:
        """Serve other code to the same clients. If its lifespan fails, this raises and nothing changes."""
        lifespan = Lifespan(server._open_lifespan, server.limits, self.driver.loop)
        try:
            await lifespan.entered()
            await self._enter_mounts(server)
            self.server._detach(self)
            self.server, self._lifespan, lifespan = server, lifespan, self._lifespan
            server._attach(self)
        finally:
            await self._leave_mounts(keep=self.server)
            await lifespan.exit()

    async def connect(self, channel: Channel, stream: Stream, *, one_of_many: bool = False) -> None:
        """Serve one connection until it ends."""
        pump = Pump(self.driver, channel, stream, one_of_many)
        try:
            await pump.run()
        finally:
            channel.connection_lost(str(pump.error or "the connection closed"), now=time.monotonic())
            self.driver.flush()

    async def connect_socket(self, connection: socket.socket) -> None:
        with connection:
            await self.connect(PipeServer(self.hub), SocketStream(connection))

    async def stop(self) -> None:
        timeout = self.limits.exit_timeout
        self.server._detach(self)
        if self._store.shared:
            await self._in_thread(self._store.settle, self.limits.store_timeout)
        self.submit(lambda now: self.hub.close(now=now))
        for tasks in (self._workers.tasks, self._notices, self._routed):
            tasks.cancel()
            await tasks.join(timeout)
        await self._outgoing.join(2 * timeout)
        self._outgoing.cancel()
        if not self._store.idle:
            await self._in_thread(self._store.leave)
        await self._leave_mounts()
        await self._lifespan.exit()
        await self.driver.stop(timeout)
        if self._trace is not None:
            self._trace.flush()

    def _divert(self, call: ServerCall) -> bool:
        """Hand a plain handler straight to a thread, unless something around it needs a task."""
        known = self.server._registrations
        watched = self._spans is not None or self._meter is not None or self._trace is not None
        if watched or (known.layers(call) if known.composed else known.middleware):
            return False
        self._plain.calls.invoke(call)
        return True

    def _abort(self, call: ServerCall) -> None:
        self._workers.abort(call)
        self._plain.calls.abort(call)

    def _check_threads(self) -> None:
        self._check_abandoned(self.driver.threads.abandoned + len(self._plain.calls.abandoned))

    def _open(self, channel: Channel) -> None:
        from .connections import connect

        self._outgoing.spawn(connect, self.driver, channel, self.limits, None)

    def _measure(self, meter: Meter) -> None:
        async def measured(call: ServerCall) -> Outcome:
            began = time.monotonic()
            outcome = await run(call)
            meter.count(call, outcome, time.monotonic() - began)
            return outcome

        run, self._workers.run = self._workers.run, measured

    def _route(self, action: Routed) -> None:
        from ..app.routes import Request, answered, failed

        async def serve() -> None:
            try:
                running = self._call(action.target, Request(action, self))
                step = answered(action, await in_context(variables(action.exchange), running))
            except (KeyboardInterrupt, GeneratorExit):
                raise
            except BaseException as error:
                await anyio.lowlevel.checkpoint_if_cancelled()  # That the server stops is no failure.
                step = failed(action, error)
            self.submit(step)

        self._routed.spawn(serve)

    def _notify(self, function: Callable[..., Any], method: str, params: Object, via: Via | None) -> None:
        async def take() -> None:
            try:
                await in_context(variables(via), self._call(function, params))
            except Exception as error:
                log_failure(method, error)

        self._notices.spawn(take)

    def _await_verifier(self, action: Verify, verdict: Coroutine[Any, Any, Any]) -> None:
        async def wait() -> None:
            with anyio.move_on_after(self.limits.verify_timeout):
                try:
                    outcome = await verdict
                except Exception as error:
                    outcome = error
                self.submit(lambda now: action.answer(outcome, now=now))

        self._outgoing.spawn(wait)

    def _notices_running(self) -> int:
        return len(self._notices)

    async def _run(self, call: ServerCall) -> Outcome:
        job, known = Job(call, self), self.server._registrations
        outcome: Outcome
        try:
            if layers := known.layers(call) if known.composed else known.middleware:
                outcome = await self._layer(job, layers)
                call.encoded = None  # Middleware may have changed the result in place.
            elif (handler := call.target.choose(call)).is_async:  # This spares most calls a coroutine.
                outcome = handler.finish(await handler.invoke(job), job)
            else:
                outcome = await self._layer(job, ())
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:
            outcome = job.failure(error)
        return outcome

    async def _layer(self, job: Job, middleware: tuple[Layer, ...]) -> Any:
        if not middleware:
            handler = job.call.target.choose(job.call)
            if handler.is_async:
                return handler.finish(await handler.invoke(job), job)
            self._check_threads()
            if handler.wraps_async:
                return handler.finish(await self._wrappers.invoke(handler, job), job)
            value = await self._in_thread(handler.invoke, job)
            return handler.finish(await value if inspect.isawaitable(value) else value, job)
        function, awaits = middleware[0]
        if awaits is None:
            await (lifespan := self._mounted[function.server]).entered()
            return await self._layer(MountedJob(job, function, lifespan.value), middleware[1:])
        return await self._around(job, function, awaits, functools.partial(self._layer, job, middleware[1:]))

    def _intercept(self, call: ServerCall) -> None:
        async def run() -> None:
            try:
                job.returned(await self._wire_layer(job, responded, middleware))
            except (KeyboardInterrupt, GeneratorExit):
                raise
            except BaseException as error:
                job.raised(error)

        def wake() -> None:
            task.cancel() if job.given_up else responded.set()

        responded, middleware = self.driver.loop.event(), self.server._registrations.wire_middleware
        job = self._hold(call, wake)
        context = None if call.via is None or call.via.context is None else variables(call.via)
        task = self._routed.spawn(run, context=context)

    async def _wire_layer(
        self, job: WireJob, responded: Event, middleware: tuple[Layer, ...], params: Object | None = None
    ) -> Any:
        job.change(params)
        if middleware:
            function, awaits = middleware[0]
            inner = functools.partial(self._wire_layer, job, responded, middleware[1:])
            return await self._around(job, function, bool(awaits), inner)
        job.pass_on()
        await responded.wait()
        return job.result()

    async def _around(self, job: Job, function: Any, awaits: bool, inner: Callable[..., Any]) -> Any:
        if awaits:
            return await function(Context(job), inner)
        # Not abandoned on cancellation: the thread waits for `inner`, which is cancelled, and then returns.
        call_next = functools.partial(_run_from_thread, inner)
        return await anyio.to_thread.run_sync(
            function, BlockingContext(job), call_next, limiter=self._threads
        )

    async def _call(self, function: Callable[..., Any], *args: Any) -> Any:
        value = function(*args) if is_async(function) else await self._in_thread(function, *args)
        return await value if inspect.iscoroutine(value) else value

    async def _in_thread(self, function: Callable[..., Any], *args: Any) -> Any:
        return await self.driver.threads.run(function, *args)
