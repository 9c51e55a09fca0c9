"""The gateway as a `Server`, so that it runs wherever one does."""

from __future__ import annotations

import copy
import functools
import importlib.util
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from mcp_core import Hub, Limits, Misuse
from mcp_core import gateway as core
from mcp_core.errors import needs_extra
from mcp_core.gateway.naming import LONGEST_NAME
from mcp_core.limits import DEFAULT_LIMITS
from mcp_core.version import VERSION

from ..app.job import Runtime, Step
from ..server import Backend, Server
from ..stores import Store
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
            limits=limits,
            telemetry=telemetry,
        )
        self._make = functools.partial(core.Gateway, facade=facade, name_length=name_length)
        self._make(self._new_hub(), (), now=0)  # Bad settings are refused here.
        self._source = Source(config, limits)
        if facade and importlib.util.find_spec("Stemmer") is None:
            log.info("%s", needs_extra("searching by the stems of words", "search"))
        self._unprotected = unprotected
        self._single = False
        self._gateways: dict[Hub, core.Gateway] = {}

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
        raise Misuse("a gateway offers only what its backends do, and runs no handler of its own")

    _put = add_skills = view = method = middleware = intercept = visible = computed = mount = _mount_in = (
        _refuse_handlers
    )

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
        twin = copy.copy(self)
        twin._single, twin._registrations = True, self._registrations.unattached()
        return twin

    def _attach(self, runtime: Runtime) -> None:
        hub = runtime.hub

        def configure(backends: list[core.BackendSpec], now: float) -> None:
            if hub in self._gateways:
                self._gateways[hub].configure(backends, now=now)

        def start(backends: list[core.BackendSpec], now: float) -> None:
            self._gateways[hub] = self._make(hub, backends, now=now, single=self._single)
            hub.on_close.append(lambda: self._gateways.pop(hub).close(now=hub.agenda.now))

        def take(step: Callable[..., None]) -> Callable[[list[core.BackendSpec]], None]:
            return lambda backends: runtime.submit(functools.partial(step, backends))

        super()._attach(runtime)
        self._source.follow(runtime, take(start), take(configure))

    def _detach(self, runtime: Runtime) -> None:
        self._source.unfollow(runtime)
        super()._detach(runtime)

    def _authorize(self, errand: Errand, submit: Callable[[Step], object]) -> None:
        from .logins import stored_logins

        stored_logins()._start(errand, None, True, self.limits, submit)

    def _new_http(self, hub: Hub, settings: HttpSettings | None) -> HttpServer:
        from mcp_core.bindings.http_server.settings import HEALTH, METRICS
        from mcp_core.bindings.http_server.status import health_page, metrics_page
        from mcp_core.gateway.status import health, metrics

        http, gateway = super()._new_http(hub, settings), self._gateways[hub]
        http.pages[HEALTH] = health_page(lambda: health(gateway))
        http.pages[METRICS] = metrics_page(lambda: metrics(gateway))
        return http
