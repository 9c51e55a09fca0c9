"""The `Server` that applications use: what `app/server.py` registers, with the ways to run it.

Each method imports its driver when it is called, so that a program loads only the one that it runs on.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Concatenate, Literal, ParamSpec, TypeAlias, TypeVar, Unpack, overload

from mcp_core import Extension

from .app.server import ServerBase

if TYPE_CHECKING:
    from mcp_core.extensions.apps import Policy
    from mcp_core.http import HttpSettings

    from .aio.asgi import AsgiApp
    from .extensions.events import Emitter, EventOptions
    from .extensions.skills import SkillFolders
    from .threads.wsgi import WsgiApp

Backend: TypeAlias = Literal["asyncio", "trio", "threads"]
_T = TypeVar("_T")
_P = ParamSpec("_P")
_F = TypeVar("_F", bound=Callable[..., Any])


class Server(ServerBase):
    """Tools, prompts and resources made from typed functions.

    Add and remove them at any time, from any task or thread: every client hears of it. `lifespan` is as
    for the decorator of that name. `state_keys` seal the state that clients carry between rounds: the
    first seals and any opens. Servers with the same `store`, `sqlite:///FILE` or `redis://HOST`, are
    replicas. `cache_ttl` and `cache_scope` are the caching hints for lists, and the default ones for
    resources. `trace` is a file to record every session in, payloads included, for `mcp-sansio replay`.
    `telemetry` makes OpenTelemetry spans of requests: True, a `TracerProvider` or a `Telemetry`.

    Arguments are mended where hosts bend them, as in `"5"` for an `int`, unless `strict_arguments` is set.
    `unknown_arguments="ignore"` drops those that a tool lacks. `show_errors` tells the client the text of a
    handler's exception. `order="definition"` lists things as they were defined, and not by name.
    """

    _skills: SkillFolders | None = None

    def add_skills(self, folder: str | os.PathLike[str], *, prefix: str = "") -> None:
        """Serve each skill in a folder, or the one that it is, as `skill://PREFIX/PATH/SKILL.md`.

        Edits apply while the server runs. A skill that cannot be served is logged, with the cause.
        """
        from .extensions.skills import SkillFolders

        with self._registrations.lock:
            if self._skills is None:
                self._skills = SkillFolders(self._registrations)
            self._skills.add(folder, prefix)

    def view(self, uri: str, **policy: Unpack[Policy]) -> Callable[[_F], _F]:
        """Offer the HTML that the function returns as an app's view. A tool names it with `view=uri`."""
        from mcp_core.extensions import apps

        meta = apps.view_meta(uri, policy)

        def register(function: _F) -> _F:
            self._registrations.declare(Extension(apps.IDENTIFIER))
            self.add_resource(function, uri, mime_type=apps.MIME_TYPE, meta=meta)
            return function

        return register

    @overload
    def event(self, function: Callable[Concatenate[_T, _P], object], /) -> Emitter[_T]: ...
    @overload
    def event(
        self, /, **options: Unpack[EventOptions]
    ) -> Callable[[Callable[Concatenate[_T, _P], object]], Emitter[_T]]: ...
    def event(self, function: Any = None, /, **options: Unpack[EventOptions]) -> Any:
        """Declare an event type, and give its `Emitter` in the place of the function.

        The function's first parameter is the payload. Any others are a subscription's arguments, or its
        `Principal`, and then it says whether that subscription gets the event.
        """
        if function is None:
            return lambda found: self.event(found, **options)  # type: ignore[call-overload]
        return self._registrations.event_types().add(function, options, self.limits)

    def route(
        self, path: str, *, methods: Iterable[str] = ("GET",), public: bool = False
    ) -> Callable[[_F], _F]:
        """Answer HTTP requests for a path with `function(request)`: text, bytes, JSON, None or a `Response`.

        Where the server is protected, the route needs a token too, unless it is `public`.
        """
        from .app.routes import route_for

        if not isinstance(path, str):
            raise TypeError('a route needs its path, as in @server.route("/version")')

        def register(function: _F) -> _F:
            self._registrations.add_route(*route_for(path, function, methods, public))
            return function

        return register

    def run(
        self,
        *,
        http: str | int | None = None,
        settings: HttpSettings | None = None,
        backend: Backend = "asyncio",
    ) -> None:
        """Serve on stdio until the client goes away, or with `http="HOST:PORT"` until SIGTERM or Ctrl-C.

        The `threads` backend has no event loop, so every handler and hook must be a plain `def`.
        """
        if backend == "threads":
            from .threads import entry

            entry.run(self, http, settings)
        else:
            from .aio.entry import run

            run(self.serve_stdio if http is None else lambda: self.serve_http(http, settings), backend)

    async def serve_http(
        self, address: str | int = 8000, settings: HttpSettings | None = None, *, task_status: Any = None
    ) -> None:
        """Serve `/mcp` (Streamable HTTP and WebSocket) and `/sse`. A port with no host means loopback.

        Started with a task group's `start`, it gives the endpoint's URL; otherwise it prints it to stderr.
        """
        from .aio.network import serve_http

        await serve_http(self, address, settings, task_status)

    def asgi_app(self, settings: HttpSettings | None = None) -> AsgiApp:
        """The same endpoints as an ASGI app. It starts itself, so it can be mounted with no more ado."""
        from .aio.asgi import AsgiApp

        return AsgiApp(self, settings)

    def wsgi_app(self, settings: HttpSettings | None = None) -> WsgiApp:
        """The same endpoints, less WebSocket, as a WSGI app. Every handler and hook must be a plain `def`."""
        from .threads.wsgi import WsgiApp

        return WsgiApp(self, settings)

    async def serve_stdio(self) -> None:
        """`run`, inside an event loop of your own."""
        from .aio.entry import serve_stdio

        await serve_stdio(self)
