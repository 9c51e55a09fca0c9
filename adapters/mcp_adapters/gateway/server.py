"""The gateway as a `Server`, so that it runs wherever one does."""

from __future__ import annotations

import copy
import functools
import importlib.util
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from mcp_core import Action, Hub, Limits, Misuse
from mcp_core import gateway as core
from mcp_core.actions import Audited, Offered
from mcp_core.errors import needs_extra
from mcp_core.gateway.naming import LONGEST_NAME
from mcp_core.gateway.pin_file import PinFile
from mcp_core.gateway.rules import Policy
from mcp_core.limits import DEFAULT_LIMITS
from mcp_core.server.interceptors import Interceptor
from mcp_core.version import VERSION

from ..app.job import Runtime, Step
from ..server import Backend, Server
from ..stores import Store
from .audit_file import AuditFile
from .own import OwnRegistrations
from .pin_store import PinStore
from .source import Source, log

if TYPE_CHECKING:
    from mcp_core.http import HttpServer, HttpSettings
    from mcp_core.oauth.client import Errand

    from ..telemetry import Switch


class Gateway(Server):
    """The servers of a host's configuration, as one: `backend__tool`, in lists that stay true.

    `config` is the path of the file, whose edits apply while running, or its content as a mapping. With
    `facade`, two fixed tools search and call all the others. `name_length` leaves room for a host's prefix.
    Without `unprotected`, it listens beyond loopback only with a `Protection`.

    `settings` is a second file, or its content, for the key `gateway`: access rules, rates and limits. `pins`
    is the file of what backends may offer, and `audit` the file that gets a line for each call. It takes
    tools of its own and middleware as any server does, and the rules, the rates and the audit bind those too.

    The clients of HTTP share their backends. The client of stdio, and each `Client` in this process, has
    its own. Raises `ConfigError` if the configuration cannot be used at all; a bad entry is only logged.
    """

    def __init__(
        self,
        config: str | os.PathLike[str] | Mapping[str, Any],
        *,
        facade: bool = False,
        name_length: int = LONGEST_NAME,
        unprotected: bool = False,
        settings: str | os.PathLike[str] | Mapping[str, Any] | None = None,
        pins: str | os.PathLike[str] | None = None,
        audit: str | os.PathLike[str] | None = None,
        name: str = "mcp-sansio-gateway",
        version: str = VERSION,
        instructions: str | None = None,
        revisions: Iterable[str] | None = None,
        state_keys: Sequence[bytes] | None = None,
        store: Store | str | None = None,
        limits: Limits = DEFAULT_LIMITS,
        telemetry: Switch = False,
    ) -> None:
        super().__init__(
            name,
            version,
            instructions=instructions,
            revisions=revisions,
            state_keys=state_keys,
            store=store,
            limits=copy.copy(limits),  # The settings change it.
            telemetry=telemetry,
        )
        self._make = functools.partial(
            core.Gateway,
            facade=facade,
            name_length=name_length,
            pinned=pins is not None,
            audited=audit is not None,
        )
        self._make(self._new_hub(), (), now=0)  # Bad settings are refused here.
        self._source = Source(config, self.limits, settings)
        self._pins = None if pins is None else PinStore(pins)
        self._audit = None if audit is None else AuditFile(audit, self.limits)
        if facade and importlib.util.find_spec("snowballstemmer") is None:
            log.info("%s", needs_extra("searching by the stems of words", "search"))
        self._unprotected = unprotected
        self._single = False
        self._gateways: dict[Hub, core.Gateway] = {}
        self._registrations = self._own = OwnRegistrations(instructions, self._gateways)

    def run(
        self,
        *,
        http: str | int | None = None,
        settings: HttpSettings | None = None,
        backend: Backend = "asyncio",
    ) -> None:
        if http is not None:
            self._check_exposure(http, settings)
        served = self._for_one_client() if http is None else self
        Server.run(served, http=http, settings=settings, backend=backend)

    async def serve_http(
        self, address: str | int = 8000, settings: HttpSettings | None = None, *, task_status: Any = None
    ) -> None:
        """As for any server, with `/health` and `/metrics` besides."""
        self._check_exposure(address, settings)
        await super().serve_http(address, settings, task_status=task_status)

    async def serve_stdio(self) -> None:
        await Server.serve_stdio(self._for_one_client())

    def _refuse_handlers(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise Misuse("a gateway takes tools and middleware; anything else belongs in a backend")

    event = add_skills = view = method = visible = computed = mount = _mount_in = _refuse_handlers

    def _check_exposure(self, address: str | int, settings: HttpSettings | None) -> None:
        from mcp_core.bindings.urls import is_loopback

        host = str(address).rpartition(":")[0].strip("[]")
        if host and not is_loopback(host) and not (self._unprotected or (settings and settings.protection)):
            raise Misuse(
                f"anybody who can reach {host} could use every backend with its credentials. Protect the "
                "gateway (--token-env, --token-file or --issuer), or say that you mean it (--unprotected)"
            )

    # For runtimes.

    def _for_one_client(self) -> Server:
        """Return a copy. Each server object has its own runtime, so the copy gets backends of its own."""
        rules = self._source.policy.access
        if not self._single and rules is not None and not any(rule.callers.include(None) for rule in rules):
            log.warning("this client has no token, and no access rule is for everybody, so it sees nothing")
        twin = copy.copy(self)
        twin._single = True
        return twin

    def _attach(self, runtime: Runtime) -> None:
        hub = runtime.hub

        def configure(backends: list[core.BackendSpec], policy: Policy, now: float) -> None:
            if hub in self._gateways:
                hub.limits_changed()
                self._gateways[hub].configure(backends, policy, now=now)

        def start(backends: list[core.BackendSpec], policy: Policy, now: float) -> None:
            hub.limits_changed()
            self._gateways[hub] = self._make(hub, backends, now=now, single=self._single, policy=policy)
            self._own.publish(hub, now)
            hub.on_close.append(lambda: self._gateways.pop(hub).close(now=hub.agenda.now))
            if self._pins is not None or self._audit is not None:
                hub.intercept(_Records(hub, self._pins, self._audit), now=now)

        def set_pins(pins: PinFile | None, now: float) -> None:
            if hub in self._gateways:
                self._gateways[hub].set_pins(pins, now=now)

        def take(step: Callable[..., None]) -> Callable[[list[core.BackendSpec]], None]:
            return lambda backends: runtime.submit(functools.partial(step, backends, self._source.policy))

        super()._attach(runtime)
        self._source.follow(runtime, take(start), take(configure))
        if self._pins is not None:
            self._pins.follow(runtime, lambda pins: runtime.submit(functools.partial(set_pins, pins)))

    def _detach(self, runtime: Runtime) -> None:
        self._source.unfollow(runtime)
        if self._pins is not None:
            self._pins.unfollow(runtime)
        super()._detach(runtime)

    def _authorize(self, errand: Errand, submit: Callable[[Step], object]) -> None:
        from .logins import stored_logins

        stored_logins()._start(errand, None, True, self.limits, submit)

    def _new_http(self, hub: Hub, settings: HttpSettings | None) -> HttpServer:
        from mcp_core.bindings.http_server.settings import HEALTH, METRICS
        from mcp_core.bindings.http_server.status import health_page, metrics_page
        from mcp_core.gateway.status import health, metrics

        http, gateway = super()._new_http(hub, settings), self._gateways[hub]
        http.pages[HEALTH] = health_page(functools.partial(health, gateway))
        http.pages[METRICS] = metrics_page(functools.partial(metrics, gateway))
        if gateway.audit is not None:
            http.on_denied = gateway.audit.turned_away
        return http


class _Records(Interceptor):
    """Hands one gateway's actions to the threads that write its files."""

    def __init__(self, hub: Hub, pins: PinStore | None, audit: AuditFile | None) -> None:
        self._pins, self._audit = pins, audit
        self._last = Audited({})
        """Queued as the hub closes, behind the lines of the calls that this ends."""
        if audit is not None:
            audit.open()
            hub.on_close.insert(0, lambda: hub.agenda.emit(self._last))

    def action(self, action: Action) -> Action | None:
        if isinstance(action, Offered) and self._pins is not None:
            self._pins.report(action)
        elif not isinstance(action, Audited) or self._audit is None:
            return action
        elif action is self._last:
            self._audit.close()
        else:
            self._audit.write(action.record)
        return None
