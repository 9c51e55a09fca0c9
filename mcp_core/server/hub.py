"""What all the sessions of one server share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar

from ..actions import CheckVisibility, StoreRequest
from ..entropy import Entropy
from ..errors import Misuse
from ..limits import DEFAULT_LIMITS, Limits
from ..machine.agenda import Agenda, Machine
from ..machine.budget import ServerBudgets, short_key
from ..principal import Principal
from ..protocol import extensions
from ..protocol.extensions import Extension
from ..protocol.lists import KIND_OF_METHOD, KINDS, Kind, kind_named
from ..protocol.tasks import CORE_CAPABILITY
from ..revisions import Revision, select
from ..wire.codec import Object, snapshot
from .announcer import Announcer
from .call import ObservedCall, ServerCall
from .entry import Entry
from .interceptors import DriverInterceptor, Interceptor
from .memory import DEFAULT_BYTES
from .providers import Providers, checked_items
from .registry import Registry, View
from .request_state import Sealer
from .storage import Storage, StoreUnavailable
from .tasks import TaskHost
from .views import Guard, Rule, Views

if TYPE_CHECKING:
    from .replication import Replication
    from .session import ServerSession

EARLIEST_DATE = 1e9
"""A Unix time in 2001. No monotonic clock has run this long."""
_T = TypeVar("_T")
_DRIVER = DriverInterceptor()


def cache_hints(ttl: float, scope: str) -> Object:
    if not 0 <= ttl < float("inf") or scope not in ("public", "private"):
        raise Misuse("a cache's TTL is zero or more seconds, and its scope is public or private")
    return {"ttlMs": round(ttl * 1000), "cacheScope": scope}


class Hub(Machine):
    """A server's registry, listeners and tasks. Changing the registry announces the change.

    Its sessions share its agenda, so one `drain` and one timer serve them all.

    `info` is the server's `name`, `version` and so on. `seed` is the source of every id: pass
    `os.urandom(32)`. `state_keys` seal request state; replicas must share them, and the default is derived
    from the seed. With `page_size`, lists come in pages. With `store_bytes`, the hub keeps its tasks in that
    much memory, and asks for no store.
    """

    session_class: type[ServerSession] | None = None
    """What `ServerSession(hub)` makes in place of itself, for a hub that is being recorded."""

    def __init__(
        self,
        info: Object,
        *,
        seed: bytes,
        instructions: str | None = None,
        revisions: Iterable[str] | None = None,
        state_keys: Sequence[bytes] | None = None,
        page_size: int | None = None,
        cache_ttl: float = 0,
        cache_scope: str = "private",
        store_bytes: int | None = None,
        limits: Limits = DEFAULT_LIMITS,
        agenda: Agenda | None = None,
    ) -> None:
        super().__init__(agenda or Agenda())
        if type(info.get("name")) is not str:
            raise Misuse("a server needs a string for its name")
        if page_size is not None and page_size < 1:
            raise Misuse(f"page_size must be at least 1, not {page_size}")
        self.info: Object = snapshot({**info, "version": info.get("version", "0")}, limits)
        self.instructions = instructions
        self.revisions = select(revisions)
        self.page_size = page_size
        self.cache_hints = cache_hints(cache_ttl, cache_scope)
        self.limits = limits
        self.entropy = Entropy(seed)
        self.sealer = Sealer([self.entropy.take(32)] if state_keys is None else state_keys)
        self.registry = Registry()
        self.budgets = ServerBudgets(limits)
        self.announcer = Announcer(self.agenda, limits, self.registry, self.budgets.sessions)
        self.storage = Storage(self.agenda, limits, store_bytes)
        self.tasks = TaskHost(self)
        self.extensions: dict[str, Object] = {}
        self.methods: dict[str, tuple[Any, str | None]] = {}
        self.sessions: dict[ServerSession, None] = {}
        self.added: dict[str, Extension] = {}
        """The extensions that were declared as values."""
        self.kinds, self.lists = dict(KINDS), dict(KIND_OF_METHOD)
        """Every list, by its name and by its method."""
        self.has_scoped_resources = False
        self.views: Views | None = None
        self.chain: tuple[Interceptor, ...] = ()
        """The interceptors, and behind them the views and the providers. Empty while no seam is used."""
        self._interceptors: list[Interceptor] = []
        self._providers: Providers | None = None
        self.cluster: Replication | None = None
        """Set when this hub is one of several replicas."""
        self.on_close: list[Callable[[], None]] = []
        """Called when the hub closes, so that other parts of the core can stop their timers."""
        self.on_limits: list[Callable[[], None]] = []
        self.call_class: type[ServerCall] = ServerCall
        self._wall_offset: float | None = None

    @classmethod
    def standalone(cls, info: Object, *, seed: bytes, wall: float, now: float, **options: Any) -> Self:
        """A hub for one process, which knows the date and keeps its own tasks. `wall` is `time.time()`."""
        hub = cls(info, seed=seed, **{"store_bytes": DEFAULT_BYTES, **options})
        hub.set_wall_clock(wall, now=now)
        return hub

    def observe(self) -> None:
        """Give `Received` and `Ended` for each later request.

        A gateway on this hub also gives `Relaying` and `Relayed`.
        """
        self.call_class = ObservedCall

    @property
    def observed(self) -> bool:
        return self.call_class is ObservedCall

    @property
    def intercepted(self) -> bool:
        return bool(self._interceptors)

    def put(self, entry: Entry, *, now: float) -> None:
        """Offer something, in place of whatever had its name."""
        kind = entry.kind
        if self.kinds.get(kind.name) is not kind:
            raise Misuse(f"no extension of this hub has that list of {kind.name}; call add_extension first")
        self.agenda.now = now
        self.has_scoped_resources = self.has_scoped_resources or bool(
            entry.scopes and kind.topic == "resources"
        )
        old = self.registry.get(kind, entry.key)
        # A guard sees the whole entry, so to it the same item with another target is a change.
        if self.registry.put(entry) or (self.views is not None and self.views.guard and old is not entry):
            self._entry_changed(kind, entry.key, old, entry)

    def remove(self, kind: str, key: str, *, now: float) -> None:
        which = kind_named(kind, self.kinds)
        self.agenda.now = now
        old = self.registry.get(which, key)
        if self.registry.remove(which, key):
            self._entry_changed(which, key, old, None)

    def replace(self, entries: Iterable[Entry], *, now: float) -> None:
        """Offer just these. Clients hear only of the lists that differ."""
        wanted = {(entry.kind, entry.key): entry for entry in entries}
        for kind, offered in self.registry.entries.items():
            for key in [key for key in offered if (kind, key) not in wanted]:
                self.remove(kind.name, key, now=now)
        for entry in wanted.values():
            self.put(entry, now=now)

    def resource_updated(self, uri: str, *, now: float) -> None:
        """Tell whoever subscribed to this URI, or to one above it."""
        self.agenda.now = now
        self.announcer.resource_updated(uri)
        if self.cluster is not None:
            self.cluster.resource_updated(uri)

    def complete_elicitation(self, elicitation_id: str, *, now: float) -> None:
        """Tell the client that was sent to a URL that the user is done, where its revision has the notice."""
        self.agenda.now = now
        self.tell_elicited(elicitation_id)
        if self.cluster is not None:
            self.cluster.elicitation_completed(elicitation_id)

    # The four seams. docs/seams.md explains them.

    def intercept(self, interceptor: Interceptor | None = None, *, now: float) -> None:
        """Add to the end of the chain. With None, the driver takes that place, and gets `Intercepted`."""
        self.agenda.now = now
        if (interceptor or _DRIVER) not in self._interceptors:
            self._interceptors.append(interceptor or _DRIVER)
            if interceptor is not None:
                self.agenda.filters.append(interceptor.action)
            self._link_chain()

    def set_visibility(self, rule: Rule | None = None, *, now: float) -> None:
        """Show a caller just what `rule(principal, kind, item)` allows. With None, give `CheckVisibility`.

        Answers are kept, so call this again whenever they may have changed.
        """
        self.agenda.now = now
        if self.views is None:
            self.views = Views(self.agenda, self.limits, self.registry, self.announcer, self._authorization)
            self.announcer.use_views(self.views)
            self._link_chain()
        if self.cluster is not None:
            self.cluster.visibility_changed()
        self.recheck_views(rule)

    def restrict(self, guard: Guard) -> None:
        """For an add-on in the core: also hide what `guard(principal, entry)` refuses, under any rule.

        Answers are kept, so call this again whenever they may have changed.
        """
        if self.views is None:
            self.set_visibility(lambda principal, kind, item: True, now=self.agenda.now)
        assert self.views is not None
        self.views.guard = guard
        self.recheck_views(self.views.rule)

    def visibility_checked(self, check: CheckVisibility, visible: list[bool] | None, *, now: float) -> None:
        """Answer for each item of the check. None means that the rule failed, and so do the requests."""
        self.agenda.now = now
        if self.views is not None:
            self.views.answer(check, visible)

    def view(self, principal: Principal | None, *, now: float) -> View:
        """What a principal sees. It lacks whatever the driver has yet to be asked about."""
        self.agenda.now = now
        if self.views is None:
            return self.registry
        view = self.views.of(principal)
        view.refresh()
        return view

    def set_provider(self, name: str, kind: str, target: Any, *, now: float) -> None:
        """Have `target` invoked with a `lookup` for what the registry lacks of a kind. None removes it.

        Providers are asked in the order in which they were first set. Replicas must use the same names.
        """
        which = kind_named(kind, self.kinds)
        if self._providers is None:
            self._providers = Providers(self)
            self.announcer.on_unsubscribed = self._providers.unsubscribed
            self._link_chain()
        if self._providers.set(name, which, target):
            self.list_changed(kind, now=now)

    def list_changed(self, kind: str, items: Sequence[Object] | None = None, *, now: float) -> None:
        """Announce that a provider's list has changed.

        With the `items` that came, went or were edited, only a caller who may see one of them is told.
        """
        which = kind_named(kind, self.kinds)
        items = None if items is None else checked_items(which, items, self.limits)
        self.agenda.now = now
        if items is None or self.views is None:
            self.changed_elsewhere(which.topic)
            items = None
        else:
            self.views.changed_elsewhere([(which, item) for item in items])
        if self.cluster is not None:
            self.cluster.list_changed(which.topic, None if items is None else [(kind, i) for i in items])

    def add_extension(self, extension: Extension, *, now: float) -> None:
        """Declare an extension with its methods, lists and filters, in the place of any earlier form."""
        extension.check_beside(self.added.values())
        settings = snapshot(extension.settings, self.limits)
        self.agenda.now = now
        self._withdraw(extension.identifier, keep=extension.lists)
        self.extensions[extension.identifier], self.added[extension.identifier] = settings, extension
        self.methods.update({name: (to, extension.identifier) for name, to in extension.methods.items()})
        for kind in extension.lists:
            self.kinds[kind.name] = self.lists[kind.method] = kind
            self.announcer.add_topic(kind)

    def broadcast(self, method: str, params: Object, *, now: float, about: Entry | None = None) -> None:
        """Send one of an extension's `filters` to each client that asked for it and may see any `about`."""
        if not any(method in extension.filters.values() for extension in self.added.values()):
            raise Misuse(f"no extension of this hub has a filter for {method!r}")
        params = snapshot(params, self.limits)
        self.agenda.now = now
        item = None if about is None else (about.kind.name, about.item)
        self.announcer.broadcast(method, params, item)
        if self.cluster is not None:
            self.cluster.broadcast(method, params, item)

    def set_extension(self, identifier: str, settings: Object | None) -> None:
        """Declare an extension. With None, withdraw it, its methods and its lists."""
        extensions.check_identifier(identifier)
        if settings is not None:
            self.extensions[identifier] = snapshot(settings, self.limits)
        else:
            self._withdraw(identifier)

    def set_method(self, method: str, target: Any, *, extension: str | None = None) -> None:
        """Have a method of our own invoked, or with None no longer. Clients must declare its `extension`."""
        extensions.check_method(method)
        if target is None:
            self.methods.pop(method, None)
        else:
            self.methods[method] = target, extension

    def set_wall_clock(self, wall: float, *, now: float) -> None:
        """Say which Unix time `now` is. Tasks and sealed state carry wall-clock times."""
        self._wall_offset = wall - now

    def wall_clock(self) -> float:
        return self.agenda.now + (self._wall_offset or 0.0)

    @property
    def knows_the_date(self) -> bool:
        """Whether the driver has set the wall clock, or passes Unix times as `now`."""
        return self._wall_offset is not None or self.agenda.now >= EARLIEST_DATE

    def stored(self, request: StoreRequest, value: bytes | list[bytes] | None = None, *, now: float) -> None:
        """Give the outcome of a request to the store."""
        self.agenda.now = now
        self.storage.settle(request, value)

    def store_failed(self, request: StoreRequest, reason: str, *, now: float) -> None:
        """The client will read `reason`, so keep addresses and passwords out of it."""
        self.agenda.now = now
        self.storage.settle(request, StoreUnavailable(reason))

    def close(self, *, now: float) -> None:
        """Fail every unfinished task and close every session."""
        self.agenda.now = now
        self.tasks.close()
        for session in list(self.sessions):
            session.close(now=now)
        self.announcer.close()
        if self.views is not None:
            self.views.close()
        self.storage.close()
        self.on_limits.clear()
        while self.on_close:
            self.on_close.pop()()

    # For the hub's parts, its bindings and its replicas.

    def view_of(self, principal: Principal | None) -> View:
        """As `view`, but no input to a hub that has no rule."""
        return self.registry if self.views is None else self.view(principal, now=self.agenda.now)

    def offers(self, extension: str | None, revision: Revision) -> bool:
        return revision.stateless or extension not in self.added or not self.added[extension].stateless_only

    def limits_changed(self) -> None:
        """A gateway's settings change its `limits` in place, and some parts keep a copy of one."""
        for budget in vars(self.budgets).values():
            budget.resize(self.limits.server_bytes)
        self.tasks.shares.resize(self.limits.tasks)
        for resize in self.on_limits:
            resize()

    def extension_of(self, kind: Kind) -> str | None:
        return next((name for name, extension in self.added.items() if kind in extension.lists), None)

    def changed_elsewhere(self, topic: str) -> None:
        self.registry.changed_elsewhere(topic)
        if self.views is not None:
            self.views.outdate()
        self.announcer.list_changed(topic)

    def recheck_views(self, rule: Rule | None) -> None:
        if self.views is not None:
            self.views.set_rule(rule)
            self.announcer.recheck()

    def draw(self, name: str, function: Callable[[], _T]) -> _T:
        """Work out something from what a trace must not hold. A recorded hub keeps just the outcome."""
        return function()

    def tell_elicited(self, elicitation_id: str) -> None:
        for session in self.sessions:
            session.complete_elicitation(elicitation_id)

    def _authorization(self, principal: Principal | None) -> str:
        """The same for two requests only if all that a rule can know of them is."""
        known = principal and [principal.identity, sorted(principal.scopes), principal.claims]
        return self.draw("authorization", lambda: short_key(repr(known)).hex())

    def _link_chain(self) -> None:
        self.chain = (*self._interceptors, *(part for part in (self.views, self._providers) if part))

    def _withdraw(self, identifier: str, keep: tuple[Kind, ...] = ()) -> None:
        self.extensions.pop(identifier, None)
        self.methods = {name: known for name, known in self.methods.items() if known[1] != identifier}
        for kind in self.added.pop(identifier).lists if identifier in self.added else ():
            if kind not in keep:
                for key in list(self.registry.entries[kind]):
                    self.remove(kind.name, key, now=self.agenda.now)
                del self.kinds[kind.name], self.lists[kind.method]

    def _entry_changed(self, kind: Kind, key: str, old: Entry | None, new: Entry | None) -> None:
        if self.views is not None:
            self.views.entry_changed(kind, key, new)
        self.announcer.list_changed(kind.topic)
        if self.cluster is not None:
            items = [(kind.name, entry.item) for entry in (old, new) if entry is not None]
            self.cluster.list_changed(kind.topic, None if self.views is None else items)

    def describe(self, revision: Revision) -> Object:
        """Our capabilities and instructions. Every list is declared, since an empty one may grow."""
        declared = {
            name: settings for name, settings in self.extensions.items() if self.offers(name, revision)
        }
        if revision.tasks == "extension":
            declared[extensions.TASKS] = {}
        capabilities = {
            "tools": {"listChanged": True},
            "prompts": {"listChanged": True},
            "resources": {"listChanged": True, "subscribe": True},
            "logging": {},
            "completions": {},
            **extensions.declared(declared, revision),
        }
        if revision.tasks == "core":
            capabilities["tasks"] = CORE_CAPABILITY
        result: Object = {"capabilities": capabilities}
        return result if self.instructions is None else {**result, "instructions": self.instructions}
