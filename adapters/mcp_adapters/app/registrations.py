"""A server's registered handlers and hooks, and the runtimes whose hubs are kept in step with them."""

import contextlib
import copy
import functools
import inspect
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

from mcp_core import Entry, Hub, Misuse
from mcp_core.wire.codec import Object

from .handlers import Handler
from .job import Runtime
from .typed import is_async, signature_of

if TYPE_CHECKING:
    from mcp_core.bindings.http_server.pages import Route

_ON_A_LOOP = "run the server on asyncio or trio"


class Registrations:
    """All that is registered on one server. Any thread may change it.

    An async function is refused while a runtime with no event loop is attached.
    """

    def __init__(self, instructions: str | None) -> None:
        self.lock = threading.RLock()
        self.entries: dict[tuple[str, str], Entry] = {}
        self.extensions: dict[str, Object] = {}
        self.notifications: dict[str, tuple[Callable[..., Any], str | None]] = {}
        self.middleware: tuple[tuple[Callable[..., Any], bool], ...] = ()
        self._methods: dict[str, tuple[Handler, str | None]] = {}
        self._routes: dict[str, Route] = {}
        self._lifespan: Callable[..., Any] | None = None
        self._instructions = instructions
        self._runtimes: list[Runtime] = []

    def put(self, entry: Entry) -> None:
        with self.lock:
            self._admit(_async_parts(entry))
            self.entries[entry.kind.name, entry.key] = entry
            self.change(lambda hub, now: hub.put(entry, now=now))

    def remove(self, kind: str, key: str) -> bool:
        with self.lock:
            self.change(lambda hub, now: hub.remove(kind, key, now=now))
            return self.entries.pop((kind, key), None) is not None

    def add_extension(self, identifier: str, settings: Object) -> None:
        with self.lock:
            self.extensions[identifier] = settings
            self.change(lambda hub, now: hub.set_extension(identifier, settings))

    def remove_extension(self, identifier: str) -> None:
        with self.lock:
            self.extensions.pop(identifier, None)
            self._methods = {name: got for name, got in self._methods.items() if got[1] != identifier}
            self.notifications = {
                name: got for name, got in self.notifications.items() if got[1] != identifier
            }
            self.change(lambda hub, now: hub.set_extension(identifier, None))

    def add_method(self, name: str, handler: Handler, extension: str | None) -> None:
        with self.lock:
            self._admit([f"the method {name}"] if handler.is_async else [])
            self._methods[name] = handler, extension
            self.change(lambda hub, now: hub.set_method(name, handler, extension=extension))

    def add_notification(self, name: str, function: Callable[..., Any], extension: str | None) -> None:
        with self.lock:
            self._admit([f"the notification {name}"] if is_async(function) else [])
            self.notifications[name] = function, extension

    def add_middleware(self, function: Callable[..., Any]) -> None:
        with self.lock:
            self._admit(["the middleware"] if is_async(function) else [])
            self.middleware += ((function, is_async(function)),)

    def add_route(self, path: str, route: "Route") -> None:
        with self.lock:
            self._admit([f"the route {path}"] if is_async(route.target) else [])
            self._routes[path] = route
            for runtime in self._runtimes:
                runtime.routes[path] = route

    def set_lifespan(self, function: Callable[..., Any]) -> None:
        self._admit(["the lifespan"] if _is_async_generator(function) else [])
        self._lifespan = function

    def change(self, change: Callable[[Hub, float], None]) -> None:
        with self.lock:
            for runtime in self._runtimes:
                runtime.submit(functools.partial(change, runtime.hub))

    # For runtimes.

    def attach(self, runtime: Runtime) -> None:
        """Fill the runtime's hub with what is registered, and pass every later change on to it."""
        with self.lock:
            entries, extensions, methods = {**self.entries}, {**self.extensions}, {**self._methods}
            self._runtimes.append(runtime)
            runtime.routes.update(self._routes)
            for path in runtime.routes.keys() - self._routes.keys():
                del runtime.routes[path]

            def fill(now: float) -> None:
                hub = runtime.hub
                hub.replace(entries.values(), now=now)
                hub.extensions, hub.methods, hub.instructions = extensions, {**methods}, self._instructions

            runtime.submit(fill)

    def detach(self, runtime: Runtime) -> None:
        with self.lock:
            self._runtimes = [other for other in self._runtimes if other is not runtime]

    def unattached(self) -> Self:
        twin = copy.copy(self)
        twin._runtimes = []
        return twin

    def open_lifespan(self, server: object) -> Any:
        """Call the lifespan hook, and return it as a context manager, async or plain."""
        function = self._lifespan
        if function is None:
            return contextlib.nullcontext()
        arguments = (server,) if signature_of(function).parameters else ()
        if inspect.isasyncgenfunction(function):
            return contextlib.asynccontextmanager(function)(*arguments)
        if inspect.isgeneratorfunction(function):
            return contextlib.contextmanager(function)(*arguments)
        return function(*arguments)

    def check_plain(self, remedy: str = _ON_A_LOOP) -> None:
        """Raise `Misuse` if anything is async. A runtime with no event loop calls this before it starts."""
        with self.lock:
            parts = [
                *(part for entry in self.entries.values() for part in _async_parts(entry)),
                *(f"the method {name}" for name, (handler, _) in self._methods.items() if handler.is_async),
                *(f"the notification {name}" for name, got in self.notifications.items() if is_async(got[0])),
                *(f"the route {path}" for path, route in self._routes.items() if is_async(route.target)),
                *(["the middleware"] if any(awaits for _, awaits in self.middleware) else []),
                *(["the lifespan"] if _is_async_generator(self._lifespan) else []),
            ]
        if parts:
            raise needs_loop(parts, remedy)

    def _admit(self, async_parts: list[str]) -> None:
        if async_parts and not all(runtime.awaits for runtime in self._runtimes):
            raise needs_loop(async_parts)


def needs_loop(parts: list[str], remedy: str = _ON_A_LOOP) -> Misuse:
    named = ", ".join(parts[:5]) + (f" and {len(parts) - 5} more" if len(parts) > 5 else "")
    return Misuse(
        f"the threads backend has no event loop, and {named} {'is' if len(parts) == 1 else 'are'} async; "
        f"use a plain def, or {remedy}"
    )


def _async_parts(entry: Entry) -> list[str]:
    name = f"the {entry.kind.name.removesuffix('s').replace('Template', ' template')} {entry.key}"
    handlers = {name: entry.target, f"a completion of {name}": entry.completer}
    return [part for part, handler in handlers.items() if handler is not None and handler.is_async]


def _is_async_generator(function: Any) -> bool:
    return inspect.isasyncgenfunction(inspect.unwrap(function))
