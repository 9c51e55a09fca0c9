"""A server running on threads: its hub, its lifespan and its handlers."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import threading
import time
import types
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from mcp_core import Channel, Misuse, ServerCall
from mcp_core.actions import Routed
from mcp_core.wire.codec import Object

from ..app.context import BlockingContext
from ..app.handoff import Batch, Handoff
from ..app.intercepting import WireJob
from ..app.job import Job, MountedJob, Outcome, log_failure, unsendable, variables
from ..app.pool import ThreadGroup
from ..app.registrations import Layer, needs_loop
from ..app.runtime import RuntimeBase
from ..app.server import ServerBase
from .driver import Driver
from .lifespan import Lifespan
from .pump import Pump
from .streams import Stream

if TYPE_CHECKING:
    from mcp_core.machine.via import Via

_CANCEL_GRACE = 0.25
"""How long a server that stops waits for handlers to notice `ctx.cancelled`."""

_running: dict[ServerBase, ThreadRuntime] = {}
_lock = threading.Lock()


def _forget_parents() -> None:
    """Drop the parent's runtimes after a fork: their threads are gone, and their locks may stay held."""
    global _lock
    _lock = threading.Lock()
    for runtime in _running.values():
        runtime.server._registrations.lock = threading.RLock()
        runtime.server._detach(runtime)
    _running.clear()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_forget_parents)


@contextlib.contextmanager
def serving(server: ServerBase) -> Iterator[ThreadRuntime]:
    """The server's runtime in this process. The first user starts it, and the last one stops it."""
    with _lock:
        if server not in _running:
            _running[server] = ThreadRuntime(server)
        runtime = _running[server]
        runtime.users += 1
    try:
        runtime.started()
        yield runtime
    finally:
        with _lock:
            runtime.users -= 1
            if last := not runtime.users and not runtime.driver.forked:
                del _running[server]
        if last:
            runtime.stop()


class ThreadRuntime(RuntimeBase):
    """A server while it runs on threads."""

    awaits = False

    def __init__(self, server: ServerBase) -> None:
        server._registrations.check_plain()
        hub = server._new_hub()
        self.driver = Driver(hub.agenda, self._perform)
        super().__init__(server, hub, self.driver)
        self._notices, self._outgoing = ThreadGroup(self.driver.pool), ThreadGroup(self.driver.pool)
        run = self._run if self._spans is None else self._spans.around(self._run)
        self._untaken: dict[int, Batch] = {}
        """The batches whose threads wait for the core's lock."""
        self._calls = Handoff(
            self.driver.pool,
            run,
            lambda call, error: Job(call, self).failure(error),
            self._deliver,
            self._untaken,
        )
        self._invoke = self._calls.invoke
        self._handlers = self._calls.threads
        self._mounted: dict[ServerBase, Lifespan] = {}
        server._attach(self)
        self._lifespan = Lifespan(server._open_lifespan, server.limits, self.driver.pool)

    @property
    def lifespan(self) -> Any:
        return self._lifespan.value

    async def checkpoint(self) -> None:
        """A handler that awaits here runs a loop of its own, in its own thread."""

    def started(self) -> None:
        self._lifespan.entered()
        self._enter_mounts(self.server)
        self._store.join()

    def start_mounts(self, server: ServerBase | None = None) -> None:
        for mount in (server or self.server)._registrations.all_mounts():
            if mount.server not in self._mounted:
                self._mounted[mount.server] = Lifespan(
                    mount.server._open_lifespan, self.limits, self.driver.pool
                )

    def _enter_mounts(self, server: ServerBase) -> None:
        if any(server._registrations.all_mounts()):
            self.driver.take(lambda now: self.start_mounts(server))
        for lifespan in list(self._mounted.values()):
            lifespan.entered()

    def _leave_mounts(self, *, keep: ServerBase | None = None) -> None:
        kept = [mount.server for mount in keep._registrations.all_mounts()] if keep else []
        for server in [server for server in reversed(list(self._mounted)) if server not in kept]:
            self._mounted.pop(server).exit()

    def replace(self, server: ServerBase) -> None:
        """Serve other code to the same clients. If its lifespan fails, this raises and nothing changes."""
        server._registrations.check_plain()
        lifespan = Lifespan(server._open_lifespan, server.limits, self.driver.pool)
        try:
            lifespan.entered()
            self._enter_mounts(server)
            server._attach(self)
            self.server._detach(self)
            self.server, self._lifespan, lifespan = server, lifespan, self._lifespan
        finally:
            self._leave_mounts(keep=self.server)
            lifespan.exit()

    def connect(self, channel: Channel, stream: Stream) -> None:
        """Serve one connection until it ends."""
        pump = Pump(self.driver, channel, stream)
        try:
            pump.run()
        finally:
            reason = str(pump.error or "the connection closed")
            self.driver.take(lambda now: channel.connection_lost(reason, now=now))

    def stop(self) -> None:
        limits = self.limits
        self.server._detach(self)
        if self._store.shared:
            self._store.settle(limits.store_timeout)
        self.driver.take(lambda now: self.hub.close(now=now))
        self._handlers.join(_CANCEL_GRACE)
        self._notices.join(_CANCEL_GRACE)
        self._outgoing.join(4 * limits.exit_timeout)
        self._store.leave()
        self._leave_mounts()
        self._lifespan.exit()
        self.driver.stop(limits.exit_timeout)
        if self._trace is not None:
            self._trace.flush()

    def _abort(self, call: ServerCall) -> None:
        self._calls.abort(call)

    def _open(self, channel: Channel) -> None:
        from .connections import start

        start(self._outgoing, self.driver, channel, self.limits, None)

    def _route(self, action: Routed) -> None:
        from ..app.routes import Request, answered, failed

        def serve() -> None:
            try:
                value = variables(action.exchange).run(action.target, Request(action, self))
                step = answered(action, _plain(value))
            except BaseException as error:
                step = failed(action, error)
            self.submit(step)

        try:
            self._handlers.spawn(serve)
        except RuntimeError as error:
            self.submit(failed(action, error))

    def _notify(self, function: Callable[..., Any], method: str, params: Object, via: Via | None) -> None:
        def take() -> None:
            try:
                _plain(variables(via).run(function, params))
            except Exception as error:
                log_failure(method, error)

        self._notices.spawn(take)

    def _notices_running(self) -> int:
        return len(self._notices)

    def _run(self, call: ServerCall) -> Outcome | None:
        """None if the call is postponed."""
        # A link that is being recorded may be looked at only under the core's lock.
        doubtful = self._trace is not None or call.session.link.congested
        if doubtful and self.driver.take(lambda now: call.session.postpone(call, now=now)):
            return None
        job, meter = Job(call, self), self._meter
        if meter is not None:
            began = time.monotonic()
        try:
            if self._calls.abandoned:
                self._check_abandoned(len(self._calls.abandoned))
            known = self.server._registrations
            layers = known.layers(call) if known.composed else known.middleware
            outcome: Outcome = {} if call.aborted else self._layer(job, layers)
            if layers:
                call.encoded = None  # Middleware may have changed the result in place.
        except BaseException as error:
            outcome = job.failure(error)
        if meter is not None:
            self.driver.take(lambda now: meter.count(call, outcome, now - began))
        return outcome

    def _layer(self, job: Job, middleware: tuple[Layer, ...]) -> Any:
        if middleware:
            function, awaits = middleware[0]
            if awaits is None:
                (lifespan := self._mounted[function.server]).entered()
                return self._layer(MountedJob(job, function, lifespan.value), middleware[1:])
            return _plain(function(BlockingContext(job), functools.partial(self._layer, job, middleware[1:])))
        handler = job.call.target.choose(job.call)
        return handler.finish(_plain(handler.invoke(job)), job)

    def _intercept(self, call: ServerCall) -> None:
        def run() -> None:
            try:
                job.returned(self._wire_layer(job, responded, self.server._registrations.wire_middleware))
            except BaseException as error:
                job.raised(error)

        responded = threading.Event()
        job = self._hold(call, responded.set)
        try:
            self._handlers.spawn(variables(call.via).run, run)
        except RuntimeError as error:
            job.raised(error)

    def _wire_layer(
        self,
        job: WireJob,
        responded: threading.Event,
        middleware: tuple[Layer, ...],
        params: Object | None = None,
    ) -> Any:
        job.change(params)
        if middleware:
            call_next = functools.partial(self._wire_layer, job, responded, middleware[1:])
            return _plain(middleware[0][0](BlockingContext(job), call_next))
        job.pass_on()
        responded.wait()
        return job.result()

    def _deliver(self, batch: Batch) -> None:
        def respond(now: float) -> None:
            for call, outcome in batch:
                try:
                    if outcome is not None:
                        call.session.respond(call, outcome, now=now)
                except Misuse as error:
                    refused.append((call, error))  # Logging it must wait for the lock's release.

        refused: list[tuple[ServerCall, Misuse]] = []
        self._untaken[id(batch)] = batch
        try:
            self.driver.take(respond)
        finally:
            del self._untaken[id(batch)]
            self._calls.resume()
        if refused:
            self._deliver([(call, unsendable(call, error)) for call, error in refused])


def _plain(value: Any) -> Any:
    """Refuse the value of a function that turns out to return a coroutine."""
    if type(value) is types.CoroutineType:
        value.close()
        raise needs_loop([value.__qualname__])
    return value
