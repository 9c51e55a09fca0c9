"""What a running server does with the core's actions, whatever runs it."""

from __future__ import annotations

import functools
import logging
import os
import time
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, ClassVar, cast

from mcp_core import (
    Abort,
    Action,
    Authorize,
    Channel,
    CheckVisibility,
    Hub,
    Intercepted,
    Invoke,
    Load,
    Notified,
    Open,
    ProtocolError,
    Publish,
    Responding,
    Save,
    Scan,
    ServerCall,
    Swap,
    Verify,
    Violation,
)
from mcp_core.actions import Ended, Received, Relayed, Relaying, Reported, Routed
from mcp_core.errors import INTERNAL_ERROR
from mcp_core.machine.agenda import Timer
from mcp_core.text import printable
from mcp_core.wire.codec import Object

from ..stores.link import StoreLink
from .driver import DriverBase
from .intercepting import WireJob
from .job import Runtime, Step, log, log_failure, python_level
from .pool import ThreadGroup
from .registrations import Registrations, needs_loop
from .server import ServerBase
from .verifying import Verifiers

if TYPE_CHECKING:
    from mcp_core.bindings.http_server.pages import Route
    from mcp_core.bindings.http_server.status import Meter
    from mcp_core.http import HttpServer, HttpSettings
    from mcp_core.machine.via import Via

_CLOCK_CHECK = 10
_gateway_log = logging.getLogger("mcp_adapters.gateway")


class RuntimeBase:
    """The part of a running server that is the same on an event loop and on threads."""

    awaits: ClassVar[bool]
    """Whether it can run an `async def`."""
    _invoke: Callable[[ServerCall], None]

    def __init__(self, server: ServerBase, hub: Hub, driver: DriverBase) -> None:
        self.server = server
        self.hub = hub
        self.limits = hub.limits
        self.users = 0
        self.routes: dict[str, Route] = {}
        """Shared with each of its HTTP servers."""
        self.filled_from: Registrations | None = None
        self._intercepted: dict[ServerCall, WireJob] = {}
        self._checks = ThreadGroup(driver.pool)
        self._meter: Meter | None = None
        self.pid = os.getpid()
        self._driver = driver
        self._trace = server._trace
        self._spans = None if server._telemetry is None else server._telemetry._for_server(hub, self.submit)
        self._store = StoreLink(server.store, hub, driver)
        self._verifiers = Verifiers(driver, hub.limits, self._await_verifier)
        self._clock_check = Timer(hub.agenda, self._check_clock)
        self.submit(lambda now: self._clock_check.start_at(now + _CLOCK_CHECK))
        if self._store.shared:
            self._store.make_replica(share_key=not server._has_state_keys)

    def submit(self, step: Step, *, wait: bool = False) -> None:
        self._driver.submit(step, wait=wait)

    def new_http(self, settings: HttpSettings | None) -> HttpServer:
        """An HTTP server for the hub, with the routes and pages. Call it where the core may be touched."""
        from mcp_core.bindings.http_server.settings import HEALTH, METRICS
        from mcp_core.bindings.http_server.status import Meter, health_page, metrics_page

        http = self.server._new_http(self.hub, settings)
        http.routes = self.routes
        if http.settings.health:
            http.pages.setdefault(HEALTH, health_page(lambda _: {"status": "ok"}))
        if http.settings.metrics and METRICS not in http.pages:
            if self._meter is None:
                self._meter = Meter(self.hub)
                self._measure(self._meter)
            meter = self._meter
            http.pages[METRICS] = metrics_page(lambda _: meter.metrics())
        return http

    def _perform(self, action: Action) -> None:
        if type(action) is Invoke:  # Every call gives one, and a class pattern costs several times as much.
            self._invoke(action.call)
            return
        match action:
            case Abort(call, reason):
                log.debug("Cancelled %s: %s", call.method, printable(reason))
                self._abort(call)
            case Save() | Load() | Scan() | Swap() | Publish():
                self._store.request(action)
            case Notified(method, params) if listener := self.server._registrations.notifications.get(method):
                if self._notices_running() < self.limits.running_calls:
                    self._notify(listener[0], method, params, action.via)
                else:
                    log.warning("Dropped %s at the limit running_calls", method)
            case Intercepted(call):
                self._intercept(call)
            case Responding(call, outcome):
                self.submit(functools.partial(self._intercepted[call].responding, outcome))
            # A rule that hangs keeps its thread. Past the limit, the core's timeout is the answer.
            case CheckVisibility() if len(self._checks) < self.limits.verifications:
                self._driver.offload(self._check_visibility, action, group=self._checks)
            case Routed():
                self._route(action)
            case Open(channel):
                self._open(channel)
            case Verify():
                self._verifiers.start(action)
            case Authorize(errand):
                self.server._authorize(errand, self.submit)
            case Reported(backend, level, message):
                _gateway_log.log(python_level(level), "%s: %s", printable(backend), printable(message))
            case Violation(rule, detail):
                log.warning("%s: %s", rule, printable(detail))
            case Received() | Ended() | Relaying() | Relayed() if self._spans is not None:
                self._spans.take(action)

    def _check_visibility(self, check: CheckVisibility) -> Step:
        assert self.filled_from is not None
        visible = None
        try:
            visible = self.filled_from.visible(check.principal, check.items)
        except Exception as error:
            log_failure("the rule of visibility", error)
        return lambda now: self.hub.visibility_checked(check, visible, now=now)

    def _hold(self, call: ServerCall, wake: Callable[[], None]) -> WireJob:
        forget = functools.partial(self._intercepted.pop, call)
        job = self._intercepted[call] = WireJob(call, cast("Runtime", self), wake, forget)
        return job

    def _check_clock(self) -> None:
        """The monotonic clock stands still while the machine sleeps, and tokens expire meanwhile."""
        now, wall = time.monotonic(), time.time()
        if abs(self.hub.wall_clock() + now - self.hub.agenda.now - wall) > 1:
            self.hub.set_wall_clock(wall, now=now)
        self._clock_check.start(_CLOCK_CHECK)

    def _await_verifier(self, action: Verify, verdict: Coroutine[Any, Any, Any]) -> None:
        def refuse() -> Step:  # This runs in a thread, since the caller is a step and must not log.
            verdict.close()
            error = needs_loop(["the verifier of tokens"])
            log.error("%s", error)
            return lambda now: action.answer(error, now=now)

        self._driver.offload(refuse)

    def _check_abandoned(self, count: int) -> None:
        """Refuse a call if too many threads still run cancelled handlers, which the core no longer counts."""
        if count >= self.limits.running_calls:
            reason = "Cancelled handlers that have not returned have reached the limit running_calls"
            raise ProtocolError(INTERNAL_ERROR, reason)

    def _intercept(self, call: ServerCall) -> None:
        raise NotImplementedError

    def _abort(self, call: ServerCall) -> None:
        raise NotImplementedError

    def _open(self, channel: Channel) -> None:
        raise NotImplementedError

    def _measure(self, meter: Meter) -> None:
        """Called once there is a meter, which must count every later run of a handler."""

    def _route(self, action: Routed) -> None:
        raise NotImplementedError

    def _notify(self, function: Callable[..., Any], method: str, params: Object, via: Via | None) -> None:
        raise NotImplementedError

    def _notices_running(self) -> int:
        raise NotImplementedError
