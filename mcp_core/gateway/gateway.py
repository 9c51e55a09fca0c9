"""The gateway itself: it fills a hub from its backends, and handles that hub's calls."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, cast

from ..actions import Abort, Action, CatalogChanged, Completed, Failed, Invoke, Notified, Relayed, Wake
from ..errors import INTERNAL_ERROR, INVALID_PARAMS, METHOD_NOT_FOUND, Misuse, ProtocolError
from ..extensions.skills import extension
from ..machine.agenda import Agenda, Machine
from ..machine.budget import overloaded
from ..machine.link import Link
from ..protocol.lists import RESOURCES, TOOLS
from ..revisions import select
from ..server.call import RUNNING, ServerCall
from ..server.entry import Entry
from ..server.hub import Hub
from ..server.interceptors import Interceptor
from ..server.session import ServerSession
from ..server.slots import RunSlots
from ..text import excerpt
from ..wire.codec import Object, member
from . import apps, events
from .access import Access
from .admission import ROOTS_CHANGED, Admission
from .audit import Audit
from .backend import DOWN, Backend
from .backend_actions import BackendActions
from .catalog import Catalog
from .clients import Clients, owner_of
from .connection import BackendAction, Connection
from .facade import facade_entries, search, wrap
from .handover import Handover
from .idling import Idling
from .instructions import instructions_for
from .naming import LONGEST_NAME, check_name_length
from .own_tools import calls_own_tool, check_own_tool
from .pin_file import PinFile
from .pins import Pins
from .published_list import Route
from .rates import Rates
from .relay import Relay, RelayContext, conclude
from .rules import OPEN, Policy
from .search_index import ToolIndex
from .skills import Skills
from .spec import BackendSpec
from .subscriptions import SharedSubscriptions

if TYPE_CHECKING:
    from ..replicas.cluster import Cluster

_WITHDRAWN = "Access to this has been withdrawn"


class Gateway(Machine, Interceptor):
    """Takes over a hub, which is then served like any other: on a pipe, or over HTTP.

    The driver sees an `Open` for each connection to a backend, `Reported` for what concerns the operator, and
    `Invoke` only for tools of its own. With `single`, there is only ever one client, as on stdio, so every
    question, root and log is that client's. With `facade`, two fixed tools stand for all the others.
    `name_length` leaves room for a host's prefix. A hub that has no instructions gets those of the backends.

    `policy` has the access rules and the rates. With `pinned`, the driver keeps a file of pins: it gets
    `Offered`, and calls `set_pins`. With `audited`, it gets `Audited`.
    """

    def __init__(
        self,
        hub: Hub,
        backends: Iterable[BackendSpec],
        *,
        now: float,
        single: bool = False,
        facade: bool = False,
        name_length: int = LONGEST_NAME,
        policy: Policy = OPEN,
        pinned: bool = False,
        audited: bool = False,
    ) -> None:
        check_name_length(name_length)
        specs = _checked(backends, hub)
        super().__init__(hub.agenda)
        self.agenda.now = now
        self.hub = hub
        self.facade = facade
        self.backends: dict[str, Backend] = {}
        self.catalog = catalog = Catalog(hub.limits, name_length, tasks_optional=facade)
        self._index = ToolIndex(catalog.shared)
        self.access = access = Access(hub, catalog)
        self.audit = Audit(hub, self.backends, catalog, access) if audited else None
        self._rates = Rates(hub.limits)
        self._pins = Pins(hub.agenda) if pinned else None
        self.subscriptions = SharedSubscriptions(hub, catalog, access, self._release)
        self.clients = Clients(hub, self.backends, catalog, access, self.subscriptions.uses, facade=facade)
        self._idling = Idling(hub, self.backends, self.clients, self.subscriptions)
        self.waiting: dict[str, Relay] = {}
        """The relays that wait for a client's answers, by the token in the round's state."""
        self._relays = RelayContext(
            hub, catalog, self.clients, self.waiting, {}, self._free_slot, facade, hub.observed
        )
        self._own_calls: dict[ServerCall, None] = {}
        self._single = single
        self._routing: list[object] = []
        self._closed = False
        self._unlimited_slots = RunSlots(Link(hub.agenda), 1 << 62)
        self._handover: Handover | None = None
        if (cluster := cast("Cluster | None", hub.cluster)) is not None:
            self._handover = Handover(cluster)
            cluster.shares_list_changes = False  # Each replica hears of them from the backends itself.
            cluster.filling = True
            cluster.on_subscriptions.append(self.subscriptions.follow)
        self.admission = Admission(
            hub, self.backends, catalog, access, self.subscriptions, single=single, facade=facade
        )
        self._backend_actions = BackendActions(self.admission, self.clients, self.subscriptions)
        if self.audit is not None:
            hub.intercept(self.audit, now=now)
        self._skills = Skills(hub, self.backends, catalog, self._publish)
        hub.add_extension(extension(self._skills), now=now)
        hub.add_extension(events.OFFERED, now=now)
        hub.intercept(self, now=now)
        hub.replace(facade_entries() if facade else (), now=now)
        hub.on_close.append(lambda: self.close(now=hub.agenda.now))
        self.configure(specs.values(), policy, now=now)

    def configure(self, backends: Iterable[BackendSpec], policy: Policy | None = None, *, now: float) -> None:
        """Have just these backends, and any new policy. Unchanged backends keep their calls."""
        specs = _checked(backends, self.hub)
        if self._closed:
            return
        self.agenda.now = now
        if policy is not None:
            self._adopt(policy)
        for name in [name for name in self.backends if name not in specs]:
            self.backends.pop(name).close()
        for name, spec in specs.items():
            if name in self.backends:
                self.backends[name].reconfigure(spec)
            else:
                self.backends[name] = Backend(spec, self.hub, self._publish, single=self._single)
        self._publish()

    def set_own_tools(self, tools: Collection[Entry], *, now: float) -> None:
        """Offer just these beside those of the backends. The driver gets `Invoke` and `Abort` for them."""
        for entry in tools:
            check_own_tool(entry)
        self.agenda.now = now
        self._show(*self.catalog.set_own_tools(tools))

    def set_pins(self, pins: PinFile | None, *, now: float) -> None:
        """Give the file of pins, at the start and after each change. None means that it cannot be read."""
        if self._pins is None:
            raise Misuse("this gateway was not made with pinned=True")
        self.agenda.now = now
        with self.clients.announcing():
            self._pins.take(pins)
            self._publish()

    def close(self, *, now: float) -> None:
        """Close every backend. The calls that they had fail."""
        self.configure((), now=now)
        self.set_own_tools((), now=now)
        self._closed = True
        self._rates.configure(())
        for relay in [relay for relay in self.waiting.values() if relay.client_call is None]:
            relay.abandon()

    def _adopt(self, policy: Policy) -> None:
        self._rates.configure(policy.rates)
        if self.audit is not None:
            self.audit.arguments = policy.audit_arguments
        with self.clients.announcing():
            self.access.configure(policy.access)
        for call in [c for c in (*self._relays.attached, *self._own_calls) if not self.access.permits(c)]:
            if call.task is not None:
                call.task.fail(_WITHDRAWN)
            else:
                call.session.inbound.abort(call, _WITHDRAWN, ProtocolError(INVALID_PARAMS, _WITHDRAWN))
        self.subscriptions.rebind()

    def _release(self, connection: Connection) -> None:
        self.clients.release(connection)

    def _free_slot(self, call: ServerCall) -> None:
        """A call that waits for a backend holds no running slot, so a slow backend holds up no other."""
        if call.phase is RUNNING and call.slots is not self._unlimited_slots:
            self._unlimited_slots.adopt(call)

    def _show(self, put: list[Entry], removed: list[Entry]) -> None:
        behind_facade = TOOLS if self.facade else None
        for entry in put:
            if entry.kind is not behind_facade:
                self.hub.put(entry, now=self.agenda.now)
        for entry in removed:
            if entry.kind is not behind_facade:
                self.hub.remove(entry.kind.name, entry.key, now=self.agenda.now)

    def _publish(self) -> None:
        if self._pins is not None:
            self._pins.review(self.backends.values())
        put, removed = self.catalog.rebuild(self.backends.values())
        self._show(put, removed)
        if any(entry.kind is not RESOURCES for entry in (*put, *removed)):
            self.access.reconsider()
        routing = [*self.catalog.routing(), *(backend.shared for backend in self.backends.values())]
        if routing != self._routing:
            self.subscriptions.rebind()
        elif uris := {entry.key for entry in (*put, *removed) if entry.kind is RESOURCES}:
            self.subscriptions.rebind(uris)
        self._routing = routing
        self._idling.review()
        if self.admission.starting:
            self.hub.announcer.start_afresh()
            recording = self._pins is not None and self._pins.pending
            if not recording and all(backend.settled for backend in self.backends.values()):
                self.admission.start()

    # As the hub's interceptor.

    def request(self, call: ServerCall) -> bool:
        return self.admission.admit(call)

    def response(self, call: ServerCall, outcome: Object | ProtocolError) -> Object | ProtocolError:
        if isinstance(outcome, ProtocolError):
            return outcome
        if call.method == "tools/call":
            return outcome if outcome.get("content") else apps.result_for(call, outcome)
        if call.method in events.READS:
            return events.result(call, outcome)
        if call.method in ("initialize", "server/discover"):
            outcome = self._without_hidden_extensions(call, outcome)
        if call.method in ("tasks/get", "tasks/result"):
            return self.access.task_outcome(call, outcome)
        if call.method in ("initialize", "server/discover") and self.admission.joins_instructions:
            text = instructions_for(call.principal, self.backends.values(), self.access)
            return outcome if text is None else {**outcome, "instructions": text}
        return outcome

    def ended(self, call: ServerCall, outcome: Object | ProtocolError | None) -> None:
        self.admission.ended(call)
        self._own_calls.pop(call, None)
        if (relay := self._relays.attached.pop(call, None)) is not None:
            relay.client_call_ended()
        if self._handover is not None:
            self._handover.ended(call, outcome)

    def session_closed(self, session: ServerSession) -> None:
        self.subscriptions.remove(session)
        for relay in [
            each for each in self.waiting.values() if each.owner is session and each.client_call is None
        ]:
            relay.abandon()
        for connection in list(self.clients.connections_of(session)):
            if connection.owner is session:
                self.clients.release(connection)

    def action(self, action: Action | BackendAction) -> Action | None:
        """Handle an action of the hub or of a backend's session. Return what the driver is to see of it."""
        if type(action) is Wake:  # Every call gives one.
            return action
        if isinstance(action, BackendAction):
            inner, server = action.action, action.connection.session.server
            self._backend_actions.handle(action.connection, inner)
            if self._pins is not None and isinstance(inner, CatalogChanged):  # Also on a client's own.
                self._pins.review(self.backends.values())
            if (
                self._relays.observed
                and isinstance(inner, Completed | Failed)
                and inner.call.proxied is not None
            ):
                return Relayed(inner.call, server.revision.name if server else None)
        elif isinstance(action, Invoke):
            call = action.call
            if call.phase is not RUNNING or not self._lets_through(call):
                return None
            if calls_own_tool(call):
                self._own_calls[call] = None
                return action
            self._invoke(call)
        elif isinstance(action, Abort) and not calls_own_tool(action.call):
            for backend in self.backends.values():  # Any relay of the call has been told by `ended`.
                backend.waiting.pop(action.call, None)
        elif isinstance(action, Notified) and action.method == ROOTS_CHANGED:
            for connection in self.clients.connections_of(action.session):
                connection.roots_changed()
        else:
            return action
        return None

    def _without_hidden_extensions(self, call: ServerCall, greeting: Object) -> Object:
        declared, capabilities = self.admission.unknown.declared, {**greeting["capabilities"]}
        hidden = {name for name, backend in declared.items() if not self.access.sees(call.principal, backend)}
        for group in capabilities.keys() & {"extensions", "experimental"}:
            capabilities[group] = {
                name: its for name, its in capabilities[group].items() if name not in hidden
            }
        return {**greeting, "capabilities": capabilities}

    def _invoke(self, call: ServerCall) -> None:
        if call.target is self._skills:
            self._free_slot(call)
            self._skills.invoke(call)
            return
        if not isinstance(call.target, Route):
            view = self.admission.catalog_view(call)
            conclude(
                call, search(call, self._index, None if view is self.catalog.shared else view.each(TOOLS))
            )
            return
        self._free_slot(call)
        try:
            self._relay(call, call.target)
        except ProtocolError as refusal:
            conclude(call, refusal)

    def _lets_through(self, call: ServerCall) -> bool:
        """The last check, whatever has chosen the call's target and however long it has waited since."""
        try:
            if call.target is events.TARGET:
                events.route(call, self.admission.catalog_view(call))
            if call.target is not self._skills and not self.access.permits(call):  # It judges each URI.
                if call.entry is None:
                    raise ProtocolError(METHOD_NOT_FOUND, f"Method not found: {excerpt(call.method, 100)}")
                raise ProtocolError(INVALID_PARAMS, _WITHDRAWN)
            if call.method == "tools/call" and call.entry is not None and call.link is not self._handover:
                self._rates.count(call, call.entry, self.agenda.now)
        except ProtocolError as refusal:
            conclude(call, refusal)
            return False
        if self.audit is not None:
            self.audit.invoked(call)
        return True

    def _relay_once_awake(self, call: ServerCall, route: Route) -> None:
        """What was called may have changed or gone while its backend slept, and may now be withheld."""
        if call.phase is not RUNNING:
            return
        try:
            if route.backend.up and not self.admission.still_leads_to(call, route):
                if self.audit is not None:
                    self.audit.refused(call)
                name = call.method if call.entry is None else call.entry.key
                raise ProtocolError(INVALID_PARAMS, f"{excerpt(name)} is no longer offered")
            self._relay(call, route)
        except ProtocolError as refusal:
            conclude(call, refusal)

    def _resume(self, call: ServerCall, backend: Backend) -> bool:
        """Give a later round to the replica or the relay that waits for it, and say whether one does."""
        replica, token, asked_by = (member(call.state, key) for key in ("replica", "relay", "asker"))
        if self._handover is not None and replica not in (None, self._relays.replica):
            unwrapped = self.facade and call.method == "tools/call"
            self._handover.pass_on(call, wrap(call.params) if unwrapped else call.params, replica)
            return True
        # A URI can pass to another backend between two rounds, and that one must not get the answers.
        if (token and token not in self.waiting) or asked_by not in (None, backend.spec.name):
            raise ProtocolError(
                INVALID_PARAMS, "Invalid requestState: that round is over; start the call again"
            )
        if token:
            self.waiting[token].resume(call)
        return bool(token)

    def _relay(self, call: ServerCall, route: Route) -> None:
        backend, limit = route.backend, self.hub.limits.backend_calls
        if call.state is not None and self._resume(call, backend):
            return
        if backend.dormant:
            if len(backend.waiting) >= limit:
                raise overloaded("backend_calls", limit)
            backend.wake()
            apps.speak_for(call, backend.shared)
            backend.waiting[call] = functools.partial(self._relay_once_awake, call, route)
        elif backend.shared.session.closed:
            raise ProtocolError(INVALID_PARAMS, backend.explain("it has been removed"))
        elif backend.state is DOWN and not backend.isolated:
            raise ProtocolError(INTERNAL_ERROR, backend.explain(backend.last_error or "it is down"))
        elif backend.open_calls >= limit and not (
            call.principal and backend.load.calls.admits(backend.open_calls, 1, call.principal)
        ):
            raise overloaded("backend_calls", limit)
        else:
            owner = owner_of(call)
            connection = backend.connection_for(owner, call.principal)
            if connection.dedicated:
                apps.speak_for(call, connection)
            if (
                connection.dedicated
                and connection.roots is None
                and call.peer.revision.stateless
                and "roots" in call.peer.capabilities
            ):
                connection.roots = {"roots": []}
                connection.roots_changed()  # Prompts the backend to ask now, while a call is open.
            Relay(self._relays, call, route, connection, owner)


def _checked(backends: Iterable[BackendSpec], hub: Hub) -> dict[str, BackendSpec]:
    specs: dict[str, BackendSpec] = {}
    for spec in backends:
        if not spec.name or specs.setdefault(spec.name, spec) is not spec:
            raise Misuse(f"each backend needs a name of its own, and {spec.name!r} is not one")
        spec.binding(Agenda(), hub.limits)
        select(spec.revisions)
    return specs
