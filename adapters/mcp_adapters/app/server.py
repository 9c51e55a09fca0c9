"""A server's settings, and the registration of its handlers. It may run on several runtimes at once."""

from __future__ import annotations

import inspect
import os
import time
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeVar, Unpack, overload

import attrs

from mcp_core import Entry, Extension, Hub, Limits, Misuse
from mcp_core.errors import check_type
from mcp_core.limits import DEFAULT_LIMITS
from mcp_core.protocol.extensions import check_identifier, check_method
from mcp_core.protocol.lists import Kind, kind_named
from mcp_core.server.providers import checked_items
from mcp_core.server.request_state import Sealer
from mcp_core.wire.codec import Object, snapshot

from ..sdks.recognition import ForeignServer, as_server
from ..stores import MemoryStore, Store, open_store
from .entries import (
    Conventions,
    PromptOptions,
    Ranks,
    ResourceOptions,
    ToolOptions,
    prompt_entry,
    resource_entry,
    tool_entry,
)
from .handlers import Handler
from .job import Runtime, Step
from .mounts import Mount
from .registrations import Registrations
from .typed import is_async, to_json

if TYPE_CHECKING:
    from mcp_core.http import HttpServer, HttpSettings
    from mcp_core.oauth.client import Errand

    from ..telemetry import Switch, Telemetry
    from ..trace_file import TraceFile

_F = TypeVar("_F", bound=Callable[..., Any])
_UNTRACEABLE = "a server with a shared store cannot be traced, since a replay would lack the other replicas"


class ServerBase:
    """All of `Server` but the ways to run it. Drivers depend on this class, and it on none of them."""

    _operators_limits: ClassVar[dict[str, Any]] = {}
    """Those of `serve --limit`. They hold from the start, since registering a tool checks some."""

    def __init__(
        self,
        name: str,
        version: str = "0",
        *,
        title: str | None = None,
        description: str | None = None,
        website_url: str | None = None,
        instructions: str | None = None,
        icons: Sequence[Any] | None = None,
        lifespan: Callable[..., Any] | None = None,
        revisions: Iterable[str] | None = None,
        strict_arguments: bool = False,
        unknown_arguments: Literal["refuse", "ignore"] = "refuse",
        show_errors: bool = False,
        order: Literal["name", "definition"] = "name",
        page_size: int | None = None,
        cache_ttl: float = 0,
        cache_scope: Literal["public", "private"] = "private",
        state_keys: Sequence[bytes] | None = None,
        store: Store | str | None = None,
        limits: Limits = DEFAULT_LIMITS,
        trace: str | os.PathLike[str] | None = None,
        telemetry: Switch = False,
    ) -> None:
        check_type("limits", limits, Limits)
        if self._operators_limits:
            limits = attrs.evolve(limits, **self._operators_limits)
        if unknown_arguments not in ("refuse", "ignore"):
            raise Misuse(f'unknown_arguments is "refuse" or "ignore", not {unknown_arguments!r}')
        if order not in ("name", "definition"):
            raise Misuse(f'order is "name" or "definition", not {order!r}')
        self.name = name
        self.limits = limits
        self.store: Store = MemoryStore()
        self._has_state_keys = state_keys is not None
        info = {"name": name, "version": version, "title": title, "icons": to_json(icons)}
        info |= {"description": description, "websiteUrl": to_json(website_url)}
        self._info = {key: value for key, value in info.items() if value is not None}
        self._settings: dict[str, Any] = {
            "instructions": instructions,
            "revisions": revisions if revisions is None or isinstance(revisions, str) else tuple(revisions),
            "page_size": page_size,
            "cache_ttl": cache_ttl,
            "cache_scope": cache_scope,
            "state_keys": [os.urandom(32)] if state_keys is None else state_keys,
            "limits": limits,
        }
        self._registrations = Registrations(instructions)
        ranks = Ranks(self._registrations.entries) if order == "definition" else None
        self._conventions = Conventions(limits, not strict_arguments, unknown_arguments == "ignore", ranks)
        self._show_errors = show_errors
        if lifespan is not None:
            self.lifespan(lifespan)
        self._trace: TraceFile | None = None
        self._telemetry: Telemetry | None = None
        if telemetry:
            self._report_to(telemetry)
        self._new_hub()  # Bad settings are refused here, and not when a client first calls.
        if store is not None:
            self._store_in(store)
        if trace is not None:
            self._trace_to(trace)

    # Tools, prompts and resources.

    @overload
    def tool(self, function: _F, /) -> _F: ...
    @overload
    def tool(self, /, **options: Unpack[ToolOptions]) -> Callable[[_F], _F]: ...
    def tool(self, function: Any = None, /, **options: Unpack[ToolOptions]) -> Any:
        """Offer the function as a tool. It may take a `Context`; a plain `def` runs in a thread."""
        return _decorator(function, lambda found: self.add_tool(found, **options))

    @overload
    def prompt(self, function: _F, /) -> _F: ...
    @overload
    def prompt(self, /, **options: Unpack[PromptOptions]) -> Callable[[_F], _F]: ...
    def prompt(self, function: Any = None, /, **options: Unpack[PromptOptions]) -> Any:
        """Offer the function as a prompt. It returns a string, a message, or a list of them."""
        return _decorator(function, lambda found: self.add_prompt(found, **options))

    def resource(self, uri: str, **options: Unpack[ResourceOptions]) -> Callable[[_F], _F]:
        """Offer the function as a resource, or as a template if `uri` has `{variables}`.

        It returns text, bytes or a JSON value; None means that there is no such resource.
        """
        if not isinstance(uri, str):
            raise TypeError('a resource needs its URI, as in @server.resource("notes://today")')
        return _registering(lambda found: self.add_resource(found, uri, **options))

    def add_tool(self, function: Callable[..., Any], **options: Unpack[ToolOptions]) -> None:
        """Add a tool, in place of any with the same name."""
        self._put(tool_entry(function, options, self._conventions))

    def add_prompt(self, function: Callable[..., Any], **options: Unpack[PromptOptions]) -> None:
        self._put(prompt_entry(function, options, self._conventions))

    def add_resource(
        self, function: Callable[..., Any], uri: str, **options: Unpack[ResourceOptions]
    ) -> None:
        replaces = ("resources", uri) in self._registrations.entries
        self._put(resource_entry(function, uri, options, self._conventions))
        if replaces:
            self.resource_updated(uri)

    def remove_tool(self, name: str) -> bool:
        """Say whether there was such a tool. Calls that are running go on."""
        return self._remove("tools", name)

    def remove_prompt(self, name: str) -> bool:
        return self._remove("prompts", name)

    def remove_resource(self, uri: str) -> bool:
        return self._remove("resources", uri) or self._remove("resourceTemplates", uri)

    def resource_updated(self, uri: str) -> None:
        """Say that a resource's content changed. Its subscribers hear of it."""
        self._registrations.announce(lambda hub, now: hub.resource_updated(str(uri), now=now))

    def complete_elicitation(self, elicitation_id: str) -> None:
        """Say that the user has done what they were sent to a URL for."""
        self._registrations.announce(lambda hub, now: hub.complete_elicitation(elicitation_id, now=now))

    # Lists that vary, and other servers.

    def visible(self, function: _F) -> _F:
        """Show a caller just what `function(principal, kind, item)` allows; the rest does not exist for it.

        It is a plain `def`, and `item` is in wire form. Its answers are kept until `visibility_changed`.
        """
        if is_async(function):
            raise TypeError("the rule of visibility is a plain def; it runs in a thread, so it may block")
        self._registrations.set_rule(function)
        return function

    def visibility_changed(self) -> None:
        """Say that the rule's answers may have changed. Those whose lists then differ hear of it."""
        self._registrations.visibility_changed()

    def computed(
        self,
        kind: Literal["tools", "prompts", "resources"],
        *,
        find: Callable[..., Any] | None = None,
        run: Callable[..., Any] | None = None,
        scopes: Sequence[str] = (),
    ) -> Callable[[_F], _F]:
        """List more things with `function(cursor, ctx)`, which returns a page's items and the next cursor.

        `find(name_or_uri, ctx)` returns one item or None, and `run(ctx)` is the handler of them all. Each may
        leave out `ctx`. This takes the place of any earlier function for the kind.
        """
        from .computed import Computed

        return _registering(
            lambda page: self._registrations.add_computed(
                "own", Computed(kind, page, find, run, scopes, self._conventions)
            )
        )

    def list_changed(
        self, kind: Literal["tools", "prompts", "resources"], items: Iterable[Any] | None = None
    ) -> None:
        """Say that a computed list has changed. With `items`, only those who may see one hear of it."""
        which = kind_named(kind)
        changed = None if items is None else checked_items(which, map(to_json, items), self.limits)
        self._registrations.list_changed(kind, changed)

    def mount(self, other: ServerBase | ForeignServer, prefix: str = "") -> None:
        """Offer another server's things, live, with its lifespan, its middleware and its rule of visibility.

        Its tools, prompts and event types are named `prefix__name`, and its resources keep their URIs.
        `other` may be a server of the official SDK or FastMCP.
        """
        inner: ServerBase = as_server(other)
        check_type("the server to mount", inner, ServerBase)
        check_type("the prefix", prefix, str)
        self._registrations.mount(inner._mount_in(self, prefix))

    # Extensions and hooks.

    def add_extension(self, identifier: str | Extension, settings: Object | None = None) -> None:
        """Declare an extension, such as `com.example/search`, to clients that connect from now on.

        An `Extension` brings its lists and streams too, and starts afresh in the place of any earlier form.
        """
        if not isinstance(identifier, Extension):
            check_identifier(identifier)
            self._registrations.add_extension(identifier, snapshot(to_json(settings or {}), self.limits))
        elif identifier.methods or identifier.filters or settings is not None:
            raise Misuse(
                "an Extension has its own settings, and on a Server no filters and no methods: "
                "give those with @server.method"
            )
        else:
            settings = snapshot(identifier.settings, self.limits)
            self._registrations.add_whole(attrs.evolve(identifier, settings=settings))

    def add_item(self, kind: Kind, item: Object) -> None:
        """Put an item, in wire form, in a list of an added `Extension`, in the place of any with its key."""
        with self._registrations.lock:
            self._registrations.put_item(Entry(self._added_list(kind), to_json(item), limits=self.limits))

    def remove_item(self, kind: Kind, key: str) -> bool:
        with self._registrations.lock:
            return self._registrations.remove_item(self._added_list(kind).name, key)

    def remove_extension(self, identifier: str) -> None:
        """Withdraw an extension, with its methods and notifications."""
        check_identifier(identifier)
        self._registrations.remove_extension(identifier)

    def method(self, name: str, *, extension: str | None = None) -> Callable[[_F], _F]:
        """Answer a namespaced method with `function(params)`. Clients must have declared `extension`."""
        self._check_extension_method(name, extension)
        return _registering(lambda found: self._registrations.add_method(name, Handler(found), extension))

    def notification(self, name: str, *, extension: str | None = None) -> Callable[[_F], _F]:
        """Run `function(params)` for each namespaced notification of this name."""
        self._check_extension_method(name, extension)
        return _registering(lambda found: self._registrations.add_notification(name, found, extension))

    def middleware(self, function: _F) -> _F:
        """Run `function(ctx, call_next)` around every handler; the first one added is the outermost.

        `call_next()` gives the result in wire form, or raises what the handler raised.
        """
        self._registrations.add_middleware(function)
        return function

    def intercept(self, function: _F) -> _F:
        """Run `function(ctx, call_next)` around every request, lists and bad arguments included.

        `call_next()` gives the result in wire form or raises `ProtocolError`, and may be given other params
        than `ctx.params`. The first one added is the outermost, and all are outside any `middleware`.
        """
        self._registrations.add_wire_middleware(function)
        return function

    def lifespan(self, function: _F) -> _F:
        """Hold something open while the server runs, such as a pool or background work.

        The function may take the server. It is a generator, async or plain, or returns a context manager.
        What it yields is `ctx.lifespan`.
        """
        if inspect.iscoroutinefunction(function):
            raise TypeError("a lifespan must yield: the server runs while it waits there")
        self._registrations.set_lifespan(function)
        return function

    # For runtimes.

    def _trace_to(self, path: str | os.PathLike[str]) -> None:
        from ..trace_file import TraceFile

        if self.store.shared:
            raise Misuse(_UNTRACEABLE)
        self._trace = TraceFile(path)

    def _report_to(self, telemetry: Switch) -> None:
        from ..telemetry import Telemetry

        self._telemetry = Telemetry._of(telemetry)

    def _store_in(self, store: Store | str) -> None:
        if isinstance(store, str) or not hasattr(store, "perform"):
            store = open_store(str(store), self.name)
        self.store = store
        if self.store.shared and self._trace is not None:
            raise Misuse(_UNTRACEABLE)

    def _seal_with(self, keys: Sequence[bytes]) -> None:
        self._settings["state_keys"], self._has_state_keys = Sealer(keys).keys, True

    def _new_hub(self) -> Hub:
        hub = (self._trace.hub if self._trace else Hub)(self._info, seed=os.urandom(32), **self._settings)
        hub.set_wall_clock(time.time(), now=time.monotonic())
        return hub

    def _new_http(self, hub: Hub, settings: HttpSettings | None) -> HttpServer:
        from mcp_core.http import HttpServer

        return HttpServer(hub, settings)

    def _for_one_client(self) -> ServerBase:
        """What a client in this process connects to."""
        return self

    def _mount_in(self, outer: ServerBase, prefix: str) -> Mount:
        return Mount(outer._registrations, self, prefix, outer._conventions.ranks)

    def _attach(self, runtime: Runtime) -> None:
        self._registrations.attach(runtime)

    def _detach(self, runtime: Runtime) -> None:
        self._registrations.detach(runtime)

    def _open_lifespan(self) -> Any:
        return self._registrations.open_lifespan(self)

    def _authorize(self, errand: Errand, submit: Callable[[Step], object]) -> None:
        """Run an OAuth flow. Only a gateway is asked to, for the tokens of its backends."""
        raise NotImplementedError

    def _check_extension_method(self, name: str, extension: str | None) -> None:
        check_method(name)
        if extension is not None and extension not in self._registrations.extensions:
            raise Misuse(f"the extension {extension!r} is not declared; call add_extension first")

    def _added_list(self, kind: Kind) -> Kind:
        if not any(kind in extension.lists for extension in self._registrations.added.values()):
            raise Misuse("give a list_kind of an Extension that has been passed to add_extension")
        return kind

    def _put(self, entry: Entry) -> None:
        self._registrations.put(entry)

    def _remove(self, kind: str, key: str) -> bool:
        check_type("the name or URI to remove", key, str)
        return self._registrations.remove(kind, key)

    def __repr__(self) -> str:
        return f"<Server {self.name!r}>"


def _registering(register: Callable[[Any], object]) -> Callable[[_F], _F]:
    def decorate(function: _F) -> _F:
        register(function)
        return function

    return decorate


def _decorator(function: Any, register: Callable[[Any], object]) -> Any:
    if function is not None and not callable(function):
        raise TypeError(f"options go by keyword, as in name={function!r}")
    return _registering(register) if function is None else _registering(register)(function)
