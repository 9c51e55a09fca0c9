"""Before a request is dispatched, it may have to wait for a backend, or be given a view of its own."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from ..errors import INTERNAL_ERROR, INVALID_PARAMS, ProtocolError, ResourceNotFound
from ..machine.agenda import Timer
from ..protocol.lists import KIND_OF_METHOD, PROMPTS, RESOURCES, TOOLS, Kind
from ..protocol.shapes import tool_error
from ..server.call import ServerCall
from ..server.entry import Entry
from ..server.registry import Registry
from ..server.results import shape_error
from ..server.session import ServerSession
from ..text import excerpt
from ..wire.params import object_param, string_param, strings_param
from . import facade
from .clients import owner_of
from .instructions import joined_instructions
from .naming import own_name

if TYPE_CHECKING:
    from .gateway import Gateway

_SUBSCRIBING = ("resources/subscribe", "resources/unsubscribe")
_NEED_THE_CATALOG = {*KIND_OF_METHOD, *_SUBSCRIBING, "resources/read", "completion/complete"}

# A call's tag says how far it has come, since it passes the gate again after each wait.
_UNWRAPPED, _LOOKED_UP, _SUBSCRIBED = 1, 2, 4


class Admission:
    """The hub's gate."""

    def __init__(self, gateway: Gateway, *, single: bool) -> None:
        self.starting = True
        """The first lists wait, so that a client does not see the catalog fill up."""
        self._gateway = gateway
        self._joins_instructions = gateway.hub.instructions is None
        self.greeting = single and self._joins_instructions
        """A client that started the gateway is there before any backend, and reads instructions only once.
        So for a moment nothing is said to it."""
        self.questions: list[Callable[[], None]] = []
        """Those of backends meanwhile. Many ask for roots just once, as they start."""
        self._early: dict[ServerCall, None] = {}
        self._patience = Timer(gateway.agenda, self.start)
        self._patience.start(gateway.hub.limits.backend_wait)
        self._greeting_patience = Timer(gateway.agenda, self._release)
        if self.greeting:
            self._greeting_patience.start(gateway.hub.limits.greeting_wait)

    def start(self) -> None:
        if not self.starting:
            return
        self.starting = False
        self._patience.stop()
        self._gateway.hub.announcer.start_afresh()
        for backend in self._gateway.backends.values():
            if not backend.settled:
                backend.report("warning", "still starting, so the first lists may lack its things")
        if self._gateway.hub.cluster is not None:
            self._gateway.hub.cluster.filled()
        self._release()

    def admit(self, call: ServerCall) -> bool:
        method = call.method
        call.tag = call.tag or 0
        if self.greeting:
            if method == "initialize":
                call.session.initialize(call)  # Requests may be piped in behind it, and they wait too.
            return self._wait_for_start(call)
        if method == "tools/call":
            return self._admit_tool(call)
        if self._gateway.facade and method == TOOLS.method:
            return True
        if self.starting and method in _NEED_THE_CATALOG:
            return self._wait_for_start(call)
        call.view = self._gateway.catalog.view(owner_of(call))
        if method == "prompts/get":
            return self._find(call, PROMPTS, self._gateway.registry_for(owner_of(call)))
        if method == "resources/read":
            return self._admit_read(call)
        if method in _SUBSCRIBING and not call.peer.revision.stateless:
            return self._admit_subscription(call)
        if method == "subscriptions/listen" and call.peer.revision.stateless:
            return self._admit_listen(call)
        if method == "initialize":
            call.on_end = self._gateway.client_arrived
        if method in ("initialize", "server/discover") and self._joins_instructions:
            self._gateway.hub.instructions = joined_instructions(self._gateway.backends.values())
        return True

    def session_closed(self, session: ServerSession) -> None:
        self._gateway.client_left(session)

    def _admit_tool(self, call: ServerCall) -> bool:
        gateway = self._gateway
        if gateway.facade and not call.tag & _UNWRAPPED:
            if call.params.get("name") != facade.CALL["name"]:
                return not self.starting or self._wait_for_start(call)
            wrapped = object_param(call.params, "arguments")
            entry = gateway.hub.registry.entries[TOOLS][facade.CALL["name"]]
            if entry.input is not None and (problem := entry.input.problem(wrapped)):
                call.session.inbound.answer(call, tool_error(f"Invalid arguments for {entry.key}: {problem}"))
                return False
            call.params = {**call.params, "name": wrapped["name"], "arguments": wrapped.get("arguments")}
            call.tag |= _UNWRAPPED
        call.view = gateway.registry_for(owner_of(call))
        return self._find(call, TOOLS, call.view)

    def _find(self, call: ServerCall, kind: Kind, registry: Registry) -> bool:
        """A name that is missing may be one that its backend has only just added."""
        name = string_param(call.params, "name")
        if name in registry.entries[kind]:
            return True
        backends = [(b, own) for b in self._gateway.backends.values() if (own := own_name(b.spec.name, name))]
        backend, own = max(backends, key=lambda match: len(match[0].spec.name), default=(None, ""))
        if backend is None or not backend.spec.permits(own, name):
            if self.starting and backend is None:
                return self._wait_for_start(call)
        elif backend.state == "down":
            raise ProtocolError(INTERNAL_ERROR, backend.explain(backend.last_error or "it is down"))
        elif not call.tag & _LOOKED_UP:
            go_on = self._hold(call, _LOOKED_UP)
            backend.own.get(owner_of(call), backend.shared).read([kind], go_on, own)
            return False
        elif backend.state != "up":
            raise ProtocolError(INTERNAL_ERROR, backend.explain(f"it is still {backend.state}"))
        if call.tag & _UNWRAPPED:
            message = f"There is no tool {excerpt(name)}. Use {facade.SEARCH['name']} to see what there is."
            call.session.inbound.answer(call, tool_error(message))
            return False
        return True

    def _admit_read(self, call: ServerCall) -> bool:
        uri, gateway = string_param(call.params, "uri"), self._gateway
        registry = gateway.registry_for(owner_of(call))
        route = gateway.catalog.route_uri(registry, uri)
        if route is None:
            call.session.inbound.answer(call, shape_error(call, ResourceNotFound(uri)))
            return False
        if uri not in registry.entries[RESOURCES]:
            call.view = Registry()
            call.view.put(Entry("resources", {"uri": uri, "name": "unlisted"}, route, checked=False))
        return True

    def _admit_subscription(self, call: ServerCall) -> bool:
        uri, interests = string_param(call.params, "uri"), self._gateway.interests
        if call.method == "resources/unsubscribe":
            interests.remove(call.session, uri)
        if call.method == "resources/unsubscribe" or call.tag & _SUBSCRIBED:
            return True
        self._check_room(interests.count(call.session) + 1)
        go_on = self._hold(call, _SUBSCRIBED)

        def subscribed(refusal: ProtocolError | None) -> None:
            if refusal is None and not call.ended:
                go_on()
                if call.session.closed or uri in call.session.own_listener().uris:
                    return  # Otherwise there was no room for it, and the client has been told.
            interests.remove(call.session, uri)
            if refusal is not None and not call.ended:
                call.session.inbound.answer(call, refusal)

        interests.add(call, [uri], subscribed)
        return False

    def _admit_listen(self, call: ServerCall) -> bool:
        uris = strings_param(object_param(call.params, "notifications"), "resourceSubscriptions")
        if not uris or call.tag & _SUBSCRIBED:
            return True
        self._check_room(len(uris))
        go_on = self._hold(call, _SUBSCRIBED)
        call.on_end = self._gateway.interests.remove
        self._gateway.interests.add(call, uris, lambda error: go_on())
        return False

    def _check_room(self, count: int) -> None:
        limit = self._gateway.hub.limits.subscriptions
        if count > limit:
            raise ProtocolError(INVALID_PARAMS, f"Too many subscriptions: the limit subscriptions is {limit}")

    def _wait_for_start(self, call: ServerCall) -> bool:
        call.session.inbound.hold(call)
        call.park(lambda: self._early.pop(call, None))
        self._early[call] = None
        return False

    def _release(self) -> None:
        self.greeting = False
        self._greeting_patience.stop()
        early, self._early = self._early, {}
        for call in early:
            if not call.peer.revision.stateless:  # Answering `initialize` makes the session's peer anew.
                call.peer = call.session.peer or call.peer
            self._go_on(call)
        while self.questions:
            self.questions.pop(0)()

    def _hold(self, call: ServerCall, stage: int) -> Callable[[], None]:
        call.session.inbound.hold(call)
        call.tag |= stage
        return lambda: self._go_on(call)

    def _go_on(self, call: ServerCall) -> None:
        if not call.ended:
            call.park()
            call.session.dispatch(call)
