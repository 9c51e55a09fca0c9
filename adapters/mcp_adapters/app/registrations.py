"""A server's registered handlers and hooks, and the runtimes whose hubs are kept in step with them."""

from __future__ import annotations

import contextlib
import copy
import functools
import inspect
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from mcp_core import Entry, Extension, Hub, Misuse, Principal, ServerCall
from mcp_core.wire.codec import Object

from .handlers import Handler
from .job import Runtime
from .mounts import Mount, mounts_of
from .typed import is_async, signature_of

if TYPE_CHECKING:
    from mcp_core.bindings.http_server.pages import Route

    from .computed import Computed

Layer: TypeAlias = tuple[Any, bool | None]
"""A middleware function and whether it is async, or with None the `Mount` that a call enters there."""

_NO_INNER_WIRE = "wire middleware sees all of a server's requests, so it belongs on the outermost server"
_NO_INNER_EVENTS = "a mount does not carry event types, so they belong on the outermost server"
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
        self.middleware: tuple[Layer, ...] = ()
        self.wire_middleware: tuple[Layer, ...] = ()
        self.composed = False
        """It has mounts or computed lists, so the layers of a call depend on its target."""
        self._rule: Callable[[Principal | None, str, Object], object] | None = None
        self._computed: dict[tuple[str, str], Computed] = {}
        """By the provider's name and its kind."""
        self._mounts: tuple[Mount, ...] = ()
        self._mounted_at: weakref.WeakSet[Mount] = weakref.WeakSet()
        """Our lock is always taken before that of a server in which we are mounted."""
        self._methods: dict[str, tuple[Handler, str | None]] = {}
        self.declared: dict[str, Extension] = {}
        """The extensions that were declared whole, with their methods and lists."""
        self._watchers: list[Callable[[threading.Event], None]] = []
        self._stopped: threading.Event | None = None
        self._setups: tuple[Callable[[Runtime, float], None], ...] = ()
        self._routes: dict[str, Route] = {}
        self._lifespan: Callable[..., Any] | None = None
        self._instructions = instructions
        self._runtimes: list[Runtime] = []

    def put(self, entry: Entry) -> None:
        with self.lock:
            self._admit(_async_parts(entry))
            for mount, outer in [(mount, mount.outer_entry(entry)) for mount in self._mounted_at]:
                mount.outer.put(outer)
            self.entries[entry.kind.name, entry.key] = entry
            self.change(lambda hub, now: hub.put(entry, now=now))

    def remove(self, kind: str, key: str) -> bool:
        with self.lock:
            for mount in self._mounted_at:
                mount.remove(kind, key)
            self.change(lambda hub, now: hub.remove(kind, key, now=now))
            return self.entries.pop((kind, key), None) is not None

    def add_extension(self, identifier: str, settings: Object) -> None:
        with self.lock:
            self.extensions[identifier] = settings
            self.change(lambda hub, now: hub.set_extension(identifier, settings))

    def declare(self, extension: Extension) -> None:
        with self.lock:
            for mount in self._mounted_at:
                mount.outer.declare(extension)
            self.declared[extension.identifier] = extension
            self.extensions[extension.identifier] = extension.settings
            self.change(lambda hub, now: hub.add_extension(extension, now=now))

    def add_watcher(self, start: Callable[[threading.Event], None]) -> None:
        """Call `start` whenever the server begins to run, with an event that is set when it stops."""
        with self.lock:
            self._watchers.append(start)
            stopped, mounts = self._stopped, list(self._mounted_at)
        for mount in mounts:
            mount.outer.add_watcher(start)
        if stopped is not None:
            start(stopped)

    def remove_extension(self, identifier: str) -> None:
        with self.lock:
            if whole := self.declared.pop(identifier, None):
                for place in [place for place, each in self.entries.items() if each.kind in whole.lists]:
                    del self.entries[place]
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

    def add_wire_middleware(self, function: Callable[..., Any]) -> None:
        with self.lock:
            if self._mounted_at:
                raise Misuse(_NO_INNER_WIRE)
            self._admit(["the middleware"] if is_async(function) else [])
            self.wire_middleware += ((function, is_async(function)),)
            self.change(lambda hub, now: hub.intercept(now=now))

    def add_setup(self, setup: Callable[[Runtime, float], None]) -> None:
        """Run `setup` as a step of every runtime, whenever its hub has been filled."""
        with self.lock:
            if self._mounted_at:
                raise Misuse(_NO_INNER_EVENTS)
            self._setups += (setup,)
            for runtime in self._runtimes:
                runtime.submit(functools.partial(setup, runtime))

    def set_rule(self, rule: Callable[[Principal | None, str, Object], object]) -> None:
        with self.lock:
            self._rule = rule
            self.visibility_changed()

    def visibility_changed(self) -> None:
        if self._restricted:
            self.announce(lambda hub, now: hub.set_visibility(now=now))

    def add_computed(self, name: str, computed: Computed) -> None:
        with self.lock:
            self._admit([f"the computed {computed.kind}"] if computed.is_async else [])
            for mount in self._mounted_at:
                mount.outer._add_mounted(mount, name, computed)
            self._computed, self.composed = {**self._computed, (name, computed.kind): computed}, True
            self.change(lambda hub, now: hub.set_provider(name, computed.kind, computed, now=now))

    def mount(self, mount: Mount) -> None:
        inner = mount.inner
        if inner is self or any(each.inner is self for each in inner.all_mounts()):
            raise Misuse("a server cannot be mounted inside itself")
        with inner.lock, self.lock:
            if inner.wire_middleware or inner._setups:
                raise Misuse(_NO_INNER_WIRE if inner.wire_middleware else _NO_INNER_EVENTS)
            self._admit(inner._all_async_parts())
            entries = [mount.outer_entry(entry) for entry in inner.entries.values()]
            self._mounts, self.composed = (*self._mounts, mount), True
            inner._mounted_at.add(mount)
            self.visibility_changed()  # Before the entries, so that none is ever shown unchecked.
            for extension in inner.declared.values():
                self.declare(extension)
            for entry in entries:
                self.put(entry)
            for (name, _), computed in inner._computed.items():
                self._add_mounted(mount, name, computed)
            for runtime in self._all_runtimes():
                runtime.submit(functools.partial(_start_mounts, runtime))
            watchers = list(inner._watchers)
        for start in watchers:
            self.add_watcher(start)

    def add_route(self, path: str, route: Route) -> None:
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

    def announce(self, change: Callable[[Hub, float], None]) -> None:
        """Like `change`, but also in the hubs of the servers in which this one is mounted."""
        with self.lock:
            for runtime in self._all_runtimes():
                runtime.submit(functools.partial(change, runtime.hub))

    # For runtimes.

    def shows(self, principal: Principal | None, kind: str, item: Object) -> bool:
        allowed = self._rule is None or self._rule(principal, kind, item)
        return bool(allowed) and all(mount.shows(principal, kind, item) for mount in self._mounts)

    def computes(self, kind: str) -> bool:
        return any(computed.kind == kind for computed in self._computed.values())

    def all_mounts(self) -> Iterator[Mount]:
        for mount in self._mounts:
            yield mount
            yield from mount.inner.all_mounts()

    def layers(self, call: ServerCall) -> tuple[Layer, ...]:
        """What a call passes on the way to its function. Middleware is for handlers, so a lookup has none."""
        handled = call.lookup is None
        layers = self.middleware if handled else ()
        for mount in mounts_of(call):
            layers += ((mount, None), *(mount.inner.middleware if handled else ()))
        return layers

    def attach(self, runtime: Runtime) -> None:
        """Fill the runtime's hub with what is registered, and pass every later change on to it."""
        with self.lock:
            watchers = [] if self._stopped else list(self._watchers)
            stopped = self._stopped = self._stopped or threading.Event()
            entries, extensions, methods = {**self.entries}, {**self.extensions}, {**self._methods}
            declared = list(self.declared.values())
            restricted, computed = self._restricted, self._computed
            self._runtimes.append(runtime)
            runtime.routes.update(self._routes)
            for path in runtime.routes.keys() - self._routes.keys():
                del runtime.routes[path]

            def fill(now: float) -> None:
                hub, before, runtime.filled_from = runtime.hub, runtime.filled_from, self
                if restricted or hub.views is not None:
                    hub.set_visibility(now=now)
                if self.wire_middleware:
                    hub.intercept(now=now)
                for name, kind in {**(before._computed if before else {}), **computed}:
                    hub.set_provider(name, kind, computed.get((name, kind)), now=now)
                hub.extensions, hub.methods, hub.instructions = extensions, {**methods}, self._instructions
                for extension in declared:
                    hub.add_extension(extension, now=now)
                hub.replace(entries.values(), now=now)
                for setup in self._setups:
                    setup(runtime, now)

            runtime.submit(fill)
        for start in watchers:  # Outside the lock, since one may take that of a mounted server.
            start(stopped)

    def detach(self, runtime: Runtime) -> None:
        with self.lock:
            self._runtimes = [other for other in self._runtimes if other is not runtime]
            if not self._runtimes and self._stopped is not None:
                self._stopped.set()
                self._stopped = None

    def unattached(self) -> Self:
        twin = copy.copy(self)
        twin._runtimes, twin._stopped = [], None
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
            parts = self._all_async_parts()
        if parts:
            raise needs_loop(parts, remedy)

    @property
    def _restricted(self) -> bool:
        return self._rule is not None or any(mount.inner._restricted for mount in self._mounts)

    def _all_runtimes(self) -> list[Runtime]:
        outer = (runtime for mount in list(self._mounted_at) for runtime in mount.outer._all_runtimes())
        return list(dict.fromkeys([*self._runtimes, *outer]))

    def _add_mounted(self, mount: Mount, name: str, computed: Computed) -> None:
        self.add_computed(f"{self._mounts.index(mount)}/{name}", computed.under(mount))

    def _all_async_parts(self) -> list[str]:
        servers = [self, *(mount.inner for mount in self.all_mounts())]
        layers = [layer for each in servers for layer in (*each.middleware, *each.wire_middleware)]
        return [
            *(part for entry in self.entries.values() for part in _async_parts(entry)),
            *(f"the computed {each.kind}" for each in self._computed.values() if each.is_async),
            *(f"the method {name}" for name, (handler, _) in self._methods.items() if handler.is_async),
            *(f"the notification {name}" for name, got in self.notifications.items() if is_async(got[0])),
            *(f"the route {path}" for path, route in self._routes.items() if is_async(route.target)),
            *(["the middleware"] if any(awaits for _, awaits in layers) else []),
            *(["the lifespan"] if any(_is_async_generator(each._lifespan) for each in servers) else []),
        ]

    def _admit(self, async_parts: list[str]) -> None:
        if async_parts and not all(runtime.awaits for runtime in self._all_runtimes()):
            raise needs_loop(async_parts)


def needs_loop(parts: list[str], remedy: str = _ON_A_LOOP) -> Misuse:
    named = ", ".join(parts[:5]) + (f" and {len(parts) - 5} more" if len(parts) > 5 else "")
    return Misuse(
        f"the threads backend has no event loop, and {named} {'is' if len(parts) == 1 else 'are'} async; "
        f"use a plain def, or {remedy}"
    )


def _start_mounts(runtime: Runtime, now: float) -> None:
    runtime.start_mounts()


def _async_parts(entry: Entry) -> list[str]:
    name = f"the {entry.kind.name.removesuffix('s').replace('Template', ' template')} {entry.key}"
    handlers = {name: entry.target, f"a completion of {name}": entry.completer}
    return [part for part, handler in handlers.items() if handler is not None and handler.is_async]


def _is_async_generator(function: Any) -> bool:
    return inspect.isasyncgenfunction(inspect.unwrap(function))
