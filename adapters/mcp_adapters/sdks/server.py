"""A `Server` whose providers are the request handlers of another SDK's server object."""

from __future__ import annotations

from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Any, cast

import attrs

from mcp_core import (
    REVISIONS,
    Action,
    Hub,
    Interceptor,
    Invoke,
    Misuse,
    ProtocolError,
    ServerCall,
    ServerSession,
)
from mcp_core.protocol.lists import KINDS, NOTICES
from mcp_core.server.dispatch import METHODS
from mcp_core.wire.codec import Object

from ..app.job import Runtime, log
from ..server import Server
from .provider import FORWARD, Provider, skip_lookup
from .recognition import FASTMCP, foreign_class, low_level
from .running import Running, run
from .sdk import Sdk, dump, recognised

if TYPE_CHECKING:
    from mcp_core.http import HttpServer, HttpSettings

    from ..app.computed import Computed
    from ..app.handlers import Handler
    from ..app.mounts import Mount
    from ..app.server import ServerBase

_ADOPTED = "_mcp_sansio_server"
_TOPICS = {notice: topic for topic, notice in NOTICES.items()}
_GREETINGS = ("initialize", "server/discover")
_OURS = ("tools", "prompts", "resources")


def adopt(server: Any, options: Any = None) -> SdkServer:
    """The one `Server` that stands for this object. `options` are the SDK's `InitializationOptions`."""
    if _ADOPTED not in vars(server):
        with recognised("fastmcp 4.2" if foreign_class(server) == FASTMCP else "mcp 1.30", "mcp 2.4"):
            vars(server)[_ADOPTED] = SdkServer(_sdk_of(server, options))
    adopted: SdkServer = vars(server)[_ADOPTED]
    return adopted


def _sdk_of(server: Any, options: Any) -> Sdk:
    old = hasattr(low_level(server), "request_handlers")
    if foreign_class(server) == FASTMCP:
        if old:
            raise TypeError("it is older than FastMCP 4")
        from .fastmcp import FastMcp

        return FastMcp(server, options)
    if old:
        from .official_v1 import OfficialV1

        return OfficialV1(server, options)
    from .official_v2 import OfficialV2

    return OfficialV2(server, options)


class SdkServer(Server):
    """Another SDK's server on our core. Every list, call and read goes to its own handlers."""

    def __init__(self, sdk: Sdk) -> None:
        options = sdk.options
        super().__init__(
            options.server_name,
            options.server_version,
            title=getattr(options, "title", None),
            description=getattr(options, "description", None),
            website_url=getattr(options, "website_url", None),
            icons=[dump(icon) for icon in getattr(options, "icons", None) or ()] or None,
            instructions=options.instructions,
            lifespan=self._hold,
        )
        self._sdk = sdk
        self._authorization = sdk.authorization()
        self.obstacles = [f"it replaces {name}" for name in sdk.overridden()]
        """The protection that it has over HTTP and that we cannot give."""
        if self._authorization is not None and self._authorization.obstacle is not None:
            self.obstacles.append(self._authorization.obstacle)
        methods = sdk.methods()
        if any(method.startswith("tasks/") for method in methods):
            raise Misuse(f"{self.name} cannot be run, since it uses its SDK's own tasks")
        self._capabilities = dump(options.capabilities)
        for method in methods:
            if not any(method in METHODS[revision] for revision in REVISIONS.values()):
                self._registrations._methods[method] = cast("Handler", FORWARD), None
        for kind in KINDS.values():
            self._registrations.add_computed("sdk", cast("Computed", Provider(kind, sdk)))
        self._add_routes()
        sdk.watch_lists(self._changed)

    async def _hold(self) -> AsyncIterator[Running]:
        async with run(self._sdk, self.limits, self._announce) as running:
            yield running

    def _announce(self, method: str, params: Object) -> bool:
        if method in _TOPICS:
            self._changed(_TOPICS[method])
        elif method == "notifications/resources/updated":
            self.resource_updated(params["uri"])
        elif method == "notifications/elicitation/complete":
            self.complete_elicitation(params["elicitationId"])
        else:
            return False
        return True

    def _changed(self, kind: Any) -> None:
        self.list_changed(kind)

    def declare(self, ours: Object) -> Object:
        """The SDK's capabilities. Its lists are ours to announce, and its logs ours to filter."""
        own = {name: value for name, value in self._capabilities.items() if name != "tasks"}
        return own | {name: ours[name] for name in _OURS if name in own} | {"logging": {}}

    def _add_routes(self) -> None:
        from .http import route_function

        for route in reversed(self._sdk.routes()):
            try:
                function = route_function(route, self._authorization)
                # Its own verifier leaves its routes open. Tokens that the operator adds guard everything.
                public = self._authorization is not None
                self.route(route.path, methods=route.methods - {"OPTIONS"}, public=public)(function)
            except Misuse as error:
                log.warning("The route %s is not served: %s", getattr(route, "path", route), error)

    def _attach(self, runtime: Runtime) -> None:
        super()._attach(runtime)
        runtime.submit(lambda now: runtime.hub.intercept(_Listener(runtime), now=now))

    def _mount_in(self, outer: ServerBase, prefix: str) -> Mount:
        if self._authorization is not None or self.obstacles:
            reason = "; ".join(self.obstacles) or "it has authorization configured"
            raise Misuse(f"{self.name} cannot be mounted, where it would lose its protection: {reason}")
        return super()._mount_in(outer, prefix)

    def _new_http(self, hub: Hub, settings: HttpSettings | None) -> HttpServer:
        """One that protects the server as its own SDK would. Raises `Misuse` if none can."""
        from mcp_core.http import HttpSettings

        from .http import describe, protected

        if self.obstacles:
            raise Misuse(
                f"{self.name} is not served over HTTP, where it would lose its protection: "
                f"{'; '.join(self.obstacles)}. It can be served on stdio"
            )
        settings = settings or HttpSettings()
        settings = attrs.evolve(settings, transports=settings.transports or frozenset({"http"}))
        if (authorization := self._authorization) is None:
            return super()._new_http(hub, settings)
        http = super()._new_http(hub, protected(settings, authorization))
        if authorization.url is not None and settings.public_url is None:
            describe(http, authorization)
        return http


@attrs.frozen
class _Listener(Interceptor):
    """Declares what the SDK declares, and passes on what its `Running` listens for. It outlasts a reload."""

    runtime: Runtime

    def request(self, call: ServerCall) -> bool:
        if call.method == "tools/call" and type(call.hub) is Hub and type(self.runtime.server) is SdkServer:
            skip_lookup(call)
        return True

    def response(self, call: ServerCall, outcome: Object | ProtocolError) -> Object | ProtocolError:
        if call.method in _GREETINGS and isinstance(outcome, dict):
            server = self.runtime.server
            if isinstance(server, SdkServer):
                return {**outcome, "capabilities": server.declare(outcome["capabilities"])}
        return outcome

    def action(self, action: Action) -> Action:
        if type(action) is not Invoke and isinstance(running := self.runtime.lifespan, Running):
            running.submit = self.runtime.submit
            running.action(action)
        return action

    def session_closed(self, session: ServerSession) -> None:
        if isinstance(running := self.runtime.lifespan, Running):
            running.session_closed(session)
