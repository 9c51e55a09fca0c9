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

    from ..extensions.events import EventTypes
    from .computed import Computed

Layer: TypeAlias = tuple[Any, bool | None]
"""A middleware function and whether it is async, or with None the `Mount` that a call enters there."""

_NO_INNER_WIRE = "wire middleware sees all of a server's requests, so it belongs on the outermost server"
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
        self.mounts: tuple[Mount, ...] = ()
        self.mounted_at: weakref.WeakSet[Mount] = weakref.WeakSet()
        """Our lock is always taken before that of a server in which we are mounted."""
        self._methods: dict[str, tuple[Handler, str | None]] = {}
        self.declared: dict[str, Extension] = {}
        """Skills and Apps, where they are used. A mount carries them."""
        self.added: dict[str, Extension] = {}
        """The application's own extensions that were given as values. They stay with this server."""
        self._items: dict[tuple[str, str], Entry] = {}
        """The entries of their lists."""
        self.events: EventTypes | None = None
        self._watchers: list[Callable[[threading.Event], None]] = []
        self._stopped: threading.Event | None = None
        self._routes: dict[str, Route] = {}
        self._lifespan: Callable[..., Any] | None = None
        self._instructions = instructions
        self._runtimes: list[Runtime] = []

    def put(self, entry: Entry) -> None:
        with self.lock:
            self._admit(_async_parts(entry))
            for mount, outer in [(mount, mount.outer_entry(entry)) for mount in self.mounted_at]:
                mount.outer.put(outer)
            old = self.entries.get((entry.kind.name, entry.key))
            self.entries[entry.kind.name, entry.key] = entry
            self.change(lambda hub, now: hub.put(entry, now=now))
            if _is_of_an_app(entry) or _is_of_an_app(old):
                self.visibility_changed()

    def remove(self, kind: str, key: str) -> bool:
        with self.lock:
            for mount in self.mounted_at:
                mount.remove(kind, key)
            self.change(lambda hub, now: hub.remove(kind, key, now=now))
            old = self.entries.pop((kind, key), None)
            if _is_of_an_app(old):
                self.visibility_changed()
            return old is not None

    def put_item(self, entry: Entry) -> None:
        with self.lock:
            self._items[entry.kind.name, entry.key] = entry
            self.change(lambda hub, now: hub.put(entry, now=now))

    def remove_item(self, kind: str, key: str) -> bool:
        with self.lock:
            self.change(lambda hub, now: hub.remove(kind, key, now=now))
            return self._items.pop((kind, key), None) is not None

    def add_whole(self, extension: Extension) -> None:
        with self.lock:
            extension.check_beside([*self.declared.values(), *self.added.values()])
            if extension.identifier in self.extensions:
                self.remove_extension(extension.identifier)
            self.added[extension.identifier] = extension
            self.extensions[extension.identifier] = extension.settings
            self.change(lambda hub, now: hub.add_extension(extension, now=now))

    def add_extension(self, identifier: str, settings: Object) -> None:
        with self.lock:
            self.extensions[identifier] = settings
            self.change(lambda hub, now: hub.set_extension(identifier, settings))

    def declare(self, extension: Extension) -> None:
        with self.lock:
            for mount in self.mounted_at:
                mount.outer.declare(extension)
            self.declared[extension.identifier] = extension
            self.extensions[extension.identifier] = extension.settings
            self.change(lambda hub, now: hub.add_extension(extension, now=now))

    def add_watcher(self, start: Callable[[threading.Event], None]) -> None:
        """Call `start` whenever the server begins to run, with an event that is set when it stops."""
        with self.lock:
            self._watchers.append(start)
            stopped, mounts = self._stopped, list(self.mounted_at)
        for mount in mounts:
            mount.outer.add_watcher(start)
        if stopped is not None:
            start(stopped)

    def remove_extension(self, identifier: str) -> None:
        with self.lock:
            for values, entries in ((self.declared, self.entries), (self.added, self._items)):
                lists = values.pop(identifier).lists if identifier in values else ()
                for place in [place for place, each in entries.items() if each.kind in lists]:
                    del entries[place]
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
            if self.mounted_at:
                raise Misuse(_NO_INNER_WIRE)
            self._admit(["the middleware"] if is_async(function) else [])
            self.wire_middleware += ((function, is_async(function)),)
            self.change(lambda hub, now: hub.intercept(now=now))

    def event_types(self) -> EventTypes:
        from ..extensions.events import EventTypes

        with self.lock:
            if self.events is None:
                self.events = EventTypes(self)
                for runtime in self._runtimes:
                    runtime.submit(functools.partial(self.events.serve, runtime))
            return self.events

    def set_rule(self, rule: Callable[[Principal | None, str, Object], object]) -> None:
        with self.lock:
            self._rule = rule
            self.visibility_changed()

    def visibility_changed(self) -> None:
        if self._restricted:
            self.announce(lambda hub, now: hub.set_visibility(now=now))

    def list_changed(self, kind: str, items: list[Object] | None) -> None:
        with self.lock:
            self.change(lambda hub, now: hub.list_changed(kind, items, now=now))
            for mount in self.mounted_at:
                mount.outer.list_changed(kind, items and [mount.outer_item(kind, item) for item in items])

    def ties_changed(self) -> None:
        """Some things are shown or hidden with others, which have changed, here and in any outer server."""
        with self.lock:
            self.visibility_changed()
            for mount in self.mounted_at:
                mount.outer.ties_changed()

    def add_computed(self, name: str, computed: Computed) -> None:
        with self.lock:
            self._admit([f"the computed {computed.kind}"] if computed.is_async else [])
            for mount in self.mounted_at:
                mount.outer._add_mounted(mount, name, computed)
            self._computed, self.composed = {**self._computed, (name, computed.kind): computed}, True
            self.change(lambda hub, now: hub.set_provider(name, computed.kind, computed, now=now))

    def mount(self, mount: Mount) -> None:
        inner = mount.inner
        if inner is self or any(each.inner is self for each in inner.all_mounts()):
            raise Misuse("a server cannot be mounted inside itself")
        with inner.lock, self.lock:
            if inner.wire_middleware:
                raise Misuse(_NO_INNER_WIRE)
            self._admit(inner._all_async_parts())
            entries = [mount.outer_entry(entry) for entry in inner.entries.values()]
            types = inner.events.under(mount) if inner.events else []
            self.mounts, self.composed = (*self.mounts, mount), True
            inner.mounted_at.add(mount)
            self.visibility_changed()  # Before the entries, so that none is ever shown unchecked.
            for extension in inner.declared.values():
                self.declare(extension)
            for entry in entries:
                self.put(entry)
            for each in types:
                self.event_types().put(each)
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

    def visible(self, principal: Principal | None, items: list[tuple[str, Object]]) -> list[bool]:
        shows: Callable[[str, Object], bool] = functools.partial(self.shows, principal)
        if self.declared and any(kind in ("resources", "skills") for kind, _ in items):
            from ..extensions.visibility import TiedRule

            with self.lock:
                shows = TiedRule(shows, self.entries.values()).shows
        return [shows(kind, item) for kind, item in items]

    def shows(self, principal: Principal | None, kind: str, item: Object) -> bool:
        allowed = self._rule is None or self._rule(principal, kind, item)
        return bool(allowed) and all(mount.shows(principal, kind, item) for mount in self.mounts)

    def computes(self, kind: str) -> bool:
        return any(computed.kind == kind for computed in self._computed.values())

    def all_mounts(self) -> Iterator[Mount]:
        for mount in self.mounts:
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
            entries, extensions = {**self.entries, **self._items}, {**self.extensions}
            declared, methods = [*self.declared.values(), *self.added.values()], {**self._methods}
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
                hub.extensions, hub.methods, hub.instructions = extensions, {}, self._instructions
                for extension in declared:
                    hub.add_extension(extension, now=now)
                hub.methods = {**hub.methods, **methods}
                hub.replace(entries.values(), now=now)
                if self.events is not None:
                    self.events.serve(runtime, now)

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
        return self._rule is not None or any(mount.inner._restricted for mount in self.mounts)

    def _all_runtimes(self) -> list[Runtime]:
        outer = (runtime for mount in list(self.mounted_at) for runtime in mount.outer._all_runtimes())
        return list(dict.fromkeys([*self._runtimes, *outer]))

    def _add_mounted(self, mount: Mount, name: str, computed: Computed) -> None:
        self.add_computed(f"{self.mounts.index(mount)}/{name}", computed.under(mount))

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


def _is_of_an_app(entry: Entry | None) -> bool:
    """Who may see a view depends on the tools that name it."""
    meta = entry.item.get("_meta") if entry is not None and entry.kind.name == "tools" else None
    return isinstance(meta, dict) and ("ui" in meta or "ui/resourceUri" in meta)


def _start_mounts(runtime: Runtime, now: float) -> None:
    runtime.start_mounts()


def _async_parts(entry: Entry) -> list[str]:
    name = f"the {entry.kind.name.removesuffix('s').replace('Template', ' template')} {entry.key}"
    handlers = {name: entry.target, f"a completion of {name}": entry.completer}
    return [part for part, handler in handlers.items() if handler is not None and handler.is_async]


def _is_async_generator(function: Any) -> bool:
    return inspect.isasyncgenfunction(inspect.unwrap(function))
