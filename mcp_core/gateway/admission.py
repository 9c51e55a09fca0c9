"""Before a request is dispatched, it may have to wait for a backend, or be given a view of its own."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping

from ..actions import Notified
from ..errors import INTERNAL_ERROR, INVALID_PARAMS, ProtocolError, ResourceNotFound
from ..extensions.apps import for_model
from ..extensions.events import EVENTS
from ..extensions.skills import GET, READ_DIRECTORY, SKILLS
from ..machine.agenda import Timer
from ..protocol.lists import PROMPTS, RESOURCES, TOOLS, Kind
from ..protocol.meta import STALE
from ..protocol.shapes import tool_error
from ..server.call import ServerCall
from ..server.entry import Entry
from ..server.hub import Hub
from ..server.registry import Registry, View
from ..server.results import list_page, shape_error, with_cache_hints
from ..text import excerpt
from ..wire.codec import member
from ..wire.params import object_param, string_param, strings_param
from . import apps, events, facade
from .access import Access
from .backend import DOWN, UP, Backend
from .catalog import Catalog
from .clients import owner_of
from .connection import Connection, after
from .items import CARRIED
from .long_lists import LONG, LongLists
from .naming import own_name
from .published_list import Route
from .subscriptions import SharedSubscriptions
from .unknown_extensions import UnknownExtensions, is_foreign

ROOTS_CHANGED = "notifications/roots/list_changed"
_SUBSCRIBING = ("resources/subscribe", "resources/unsubscribe")
_LISTS = {kind.method: kind for kind in CARRIED.values()}
_NEED_THE_CATALOG = {*_LISTS, *_SUBSCRIBING, "resources/read", "completion/complete", GET, READ_DIRECTORY}

# A call is admitted again after each wait, so we record the steps that are already done.
_UNWRAPPED, _LOOKED_UP, _SUBSCRIBED, _CONFIRMED, _UNCONFIRMED, _QUEUED = 1, 2, 4, 8, 16, 32


class Admission:
    """`admit` sees every request of the gateway, and returns False for one that it holds or has answered."""

    def __init__(
        self,
        hub: Hub,
        backends: Mapping[str, Backend],
        catalog: Catalog,
        access: Access,
        subscriptions: SharedSubscriptions,
        *,
        single: bool,
        facade: bool,
    ) -> None:
        self.starting = True
        """Requests for lists wait for the backends, so that a client does not see the catalog fill up."""
        self.unknown = UnknownExtensions(hub, backends)
        self._hub = hub
        self._backends = backends
        self._catalog = catalog
        self._access = access
        self._subscriptions = subscriptions
        self._steps: dict[ServerCall, int] = {}
        self._facade = facade
        self._long_lists = LongLists(hub.agenda)
        self.joins_instructions = hub.instructions is None
        self.delaying_greeting = single and self.joins_instructions
        """A client that started the gateway connects before any backend, and reads instructions only once.
        So all its requests wait, for up to `greeting_wait`, until the backends have given theirs."""
        self.questions: list[Callable[[], None]] = []
        """The backends' questions during that delay. Many ask for roots just once, as they start."""
        self._early: dict[ServerCall, None] = {}
        self._start_timer = Timer(hub.agenda, self.start)
        self._start_timer.start(hub.limits.backend_wait)
        self._greeting_timer = Timer(hub.agenda, self._release)
        if self.delaying_greeting:
            self._greeting_timer.start(hub.limits.greeting_wait)

    def start(self) -> None:
        if not self.starting:
            return
        self.starting = False
        self._start_timer.stop()
        self._hub.announcer.start_afresh()
        for backend in self._backends.values():
            if not backend.settled:
                backend.report("warning", "still starting, so the first lists may lack its things")
        if self._hub.cluster is not None:
            self._hub.cluster.filled()
        self._release()

    def admit(self, call: ServerCall) -> bool:
        method = call.method
        if self.starting:
            for backend in self._backends.values():
                apps.speak_for(call, backend.shared)
        if self.delaying_greeting:
            return self._wait_for_start(call)
        if method == "tools/call":
            return self._admit_tool(call)
        if self._facade and method == TOOLS.method:
            return True
        foreign = is_foreign(self._hub, method)
        if self.starting and (foreign or method in _NEED_THE_CATALOG):
            return self._wait_for_start(call)
        call.view = self._view(call, self._catalog.view(owner_of(call)) or self._hub.registry)
        if method in _LISTS:
            return self._admit_list(call, _LISTS[method])
        if method == READ_DIRECTORY:
            return self._confirm(call, SKILLS)
        if method in events.READS and call.peer.revision.stateless:
            return self._find(call, EVENTS, call.view)
        if foreign:
            call.target = self.unknown.route(call)
        if method == "prompts/get":
            return self._find(call, PROMPTS, self.catalog_view(call))
        if method == "resources/read":
            return self._admit_read(call)
        if method in _SUBSCRIBING and not call.peer.revision.stateless:
            return self._admit_subscription(call)
        if method == "subscriptions/listen" and call.peer.revision.stateless:
            return self._admit_listen(call)
        if method in ("initialize", "server/discover"):
            self.unknown.declare()
            apps.declare(self._hub, self._backends.values())
        return True

    def ended(self, call: ServerCall) -> None:
        if self._steps.pop(call, 0) & _SUBSCRIBED and call.method == "subscriptions/listen":
            self._subscriptions.remove(call)
        # Backends that asked for roots before there was a client were given none, and should ask again.
        if call.method == "initialize" and member(call.peer.capabilities, "roots") is not None:
            self._hub.agenda.emit(Notified(ROOTS_CHANGED, {}, call.session))

    def catalog_view(self, call: ServerCall) -> View:
        """All that the caller may use, with the tools that are behind the facade."""
        return self._view(call, self._catalog.registry_for(owner_of(call)))

    def still_leads_to(self, call: ServerCall, route: Route) -> bool:
        """Whether a call that has waited since it was admitted would be sent the same way now."""
        if not self._access.permits(call):
            return False
        if call.entry is None:
            return self.unknown.route(call) == route
        view = self.catalog_view(call)
        if call.method == "resources/read":
            found = self._catalog.route_uri(view, call.params["uri"])
            return found is not None and found.backend is route.backend
        if (entry := view.get(call.entry.kind, call.entry.key)) is None or entry.target != route:
            return False
        call.entry = entry
        return True

    def _view(self, call: ServerCall, registry: Registry) -> View:
        return self._hub.view_of(call.principal).over(registry)

    def _done(self, call: ServerCall, step: int) -> bool:
        return bool(self._steps.get(call, 0) & step)

    def _note(self, call: ServerCall, step: int) -> None:
        if not call.ended:
            self._steps[call] = self._steps.get(call, 0) | step

    def _admit_list(self, call: ServerCall, kind: Kind) -> bool:
        """Answer with a page that says if it is stale. It promises no hints, as a backend may give none."""
        if call.params.get("cursor") is None and not self._confirm(call, kind):
            return False
        long = len(call.view.registry.entries[kind]) >= LONG
        if long and not self._done(call, _QUEUED) and not self._long_lists.take_turn():
            self._long_lists.wait(call, self._hold(call, _QUEUED))
            return False
        if kind is TOOLS:
            page = apps.page_of_tools(call, self._catalog.registry_for(owner_of(call)).only_for_views)
        else:
            page = list_page(call, kind, call.params.get("cursor"))
        sound = all(backend.state is UP or backend.dormant for backend in self._backends.values())
        if self._done(call, _UNCONFIRMED) or not (
            sound and all(c.vouches_for(kind) for c in self._sources(call))
        ):
            page = {**page, "_meta": {STALE: True}}
        page = with_cache_hints(call, page)
        call.answer({**page, "ttlMs": 0} if "_meta" in page and "ttlMs" in page else page)
        return False

    def _confirm(self, call: ServerCall, kind: Kind) -> bool:
        """Hold a read until the backends whose list a call may have changed have been asked for it again."""
        if self._done(call, _CONFIRMED) or not (
            doubtful := [c for c in self._sources(call) if c.should_confirm(kind)]
        ):
            return True
        go_on = self._hold(call, _CONFIRMED)
        reads = [connection.start_read(kind) for connection in doubtful]

        def confirmed() -> None:
            if any(member(read.outcome, "stale") is not False for read in reads):
                self._note(call, _UNCONFIRMED)
            go_on()

        after(reads, confirmed)
        return False

    def _sources(self, call: ServerCall) -> list[Connection]:
        """The connections whose lists this client sees."""
        owner = owner_of(call)
        return [backend.own.get(owner, backend.shared) for backend in self._backends.values()]

    def _admit_tool(self, call: ServerCall) -> bool:
        if self._facade and not self._done(call, _UNWRAPPED):
            if call.params.get("name") != facade.CALL["name"]:
                return self._wait_for_start(call) if self.starting else self._confirm(call, TOOLS)
            wrapped = object_param(call.params, "arguments")
            entry = self._hub.registry.entries[TOOLS][facade.CALL["name"]]
            if entry.input is not None and (problem := entry.input.problem(wrapped)):
                call.answer(tool_error(f"Invalid arguments for {entry.key}: {problem}"))
                return False
            call.params = {**call.params, "name": wrapped["name"], "arguments": wrapped.get("arguments")}
            self._note(call, _UNWRAPPED)
        call.view = self.catalog_view(call)
        return self._find(call, TOOLS, call.view)

    def _find(self, call: ServerCall, kind: Kind, view: View) -> bool:
        """If the name is unknown, fetch its backend's list again first: it may have only just been added."""
        name = string_param(call.params, "name")
        for_a_model = self._facade and self._done(call, _UNWRAPPED)
        if (entry := view.get(kind, name)) is not None and (not for_a_model or for_model(entry.item)):
            return True
        backends = [(b, own) for b in self._backends.values() if (own := own_name(b.spec.name, name))]
        backend, own = max(backends, key=lambda match: len(match[0].spec.name), default=(None, ""))
        original, permitted = name, False
        if backend is not None:
            own, original, permitted = backend.spec.trace_back(name, own, is_tool=kind is TOOLS)
        if not self._access.allows(call.principal, original, aliases=[name]):
            backend = None  # Neither an error nor a wait may tell the caller that there is one.
        if backend is None or not permitted:
            if self.starting and backend is None:
                return self._wait_for_start(call)
            may_be_bare = kind is TOOLS and not for_a_model
            if may_be_bare and (entry := apps.by_own_name(name, self._backends.values(), view)):
                call.params = {**call.params, "name": entry.key}
        elif backend.state is DOWN:
            raise ProtocolError(INTERNAL_ERROR, backend.explain(backend.last_error or "it is down"))
        elif backend.dormant:
            backend.wake()
            apps.speak_for(call, backend.shared)
            backend.waiting[call] = self._hold(call, _LOOKED_UP)
            call.park(functools.partial(backend.waiting.pop, call, None))
            return False
        elif not self._done(call, _LOOKED_UP):
            go_on = self._hold(call, _LOOKED_UP)
            backend.own.get(owner_of(call), backend.shared).read([kind], go_on, own)
            return False
        elif not backend.up:
            raise ProtocolError(INTERNAL_ERROR, backend.explain(f"it is still {backend.status}"))
        elif kind not in backend.items and backend.shared.items(kind) is None:
            raise ProtocolError(INTERNAL_ERROR, backend.explain(f"it has not listed its {kind.name}"))
        elif self.starting and backend.approved is not None:  # Its first offers may not be recorded yet.
            return self._wait_for_start(call)
        if for_a_model:
            message = f"There is no tool {excerpt(name)}. Use {facade.SEARCH['name']} to see what there is."
            call.answer(tool_error(message))
            return False
        return True

    def _admit_read(self, call: ServerCall) -> bool:
        uri = string_param(call.params, "uri")
        view = self.catalog_view(call)
        route = self._catalog.route_uri(view, uri)
        if route is None or self._access.route_uri(call.principal, owner_of(call), uri) is None:
            call.answer(shape_error(call, ResourceNotFound(uri)))
            return False
        if view.get(RESOURCES, uri) is None:  # Any rule is asked about it, as about a listed one.
            call.view = unlisted = Registry()
            unlisted.put(Entry("resources", {"uri": uri, "name": "unlisted"}, route, checked=False))
        return True

    def _admit_subscription(self, call: ServerCall) -> bool:
        uri = string_param(call.params, "uri")
        if call.method == "resources/unsubscribe":
            self._subscriptions.remove(call.session, uri)
        if call.method == "resources/unsubscribe" or self._done(call, _SUBSCRIBED):
            return True
        self._check_room(self._subscriptions.count(call.session) + 1)
        go_on = self._hold(call, _SUBSCRIBED)

        def subscribed(refusals: dict[str, ProtocolError]) -> None:
            refusal = refusals.get(uri)
            if refusal is None and not call.ended:
                go_on()
                if call.session.closed or uri in call.session.own_listener().uris:
                    return  # Otherwise there was no room for it, and the client has been told.
            self._subscriptions.remove(call.session, uri)
            if refusal is not None and not call.ended:
                call.answer(refusal)

        self._subscriptions.add(call, [uri], subscribed)
        return False

    def _admit_listen(self, call: ServerCall) -> bool:
        uris = strings_param(object_param(call.params, "notifications"), "resourceSubscriptions")
        if not uris or self._done(call, _SUBSCRIBED):
            return True
        self._check_room(len(uris))
        go_on = self._hold(call, _SUBSCRIBED)

        def subscribed(refusals: dict[str, ProtocolError]) -> None:
            if refusals:
                # The acknowledgement names only what we honour (2026-07-28, basic/patterns/subscriptions).
                kept = {"resourceSubscriptions": [uri for uri in uris if uri not in refusals]}
                call.params = {**call.params, "notifications": {**call.params["notifications"], **kept}}
            go_on()

        self._subscriptions.add(call, uris, subscribed)
        return False

    def _check_room(self, count: int) -> None:
        limit = self._hub.limits.subscriptions
        if count > limit:
            raise ProtocolError(INVALID_PARAMS, f"Too many subscriptions: the limit subscriptions is {limit}")

    def _wait_for_start(self, call: ServerCall) -> bool:
        call.hold()
        call.park(lambda: self._early.pop(call, None))
        self._early[call] = None
        return False

    def _release(self) -> None:
        self.delaying_greeting = False
        self._greeting_timer.stop()
        early, self._early = self._early, {}
        for call in early:
            if not call.peer.revision.stateless:  # Answering `initialize` replaces the session's peer.
                call.peer = call.session.peer or call.peer
            self._go_on(call)
        while self.questions:
            self.questions.pop(0)()

    def _hold(self, call: ServerCall, stage: int) -> Callable[[], None]:
        call.hold()
        self._note(call, stage)
        return lambda: self._go_on(call)

    def _go_on(self, call: ServerCall) -> None:
        if call.ended:
            return
        call.park()
        try:
            if self.admit(call):
                call.session.pass_request(call, now=call.session.now)
        except ProtocolError as refusal:
            call.answer(refusal)
