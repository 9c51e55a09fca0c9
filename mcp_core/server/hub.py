"""What all the sessions of one server share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Protocol, Self

from ..actions import StoreRequest
from ..entropy import Entropy
from ..errors import Misuse
from ..limits import DEFAULT_LIMITS, Limits
from ..machine.agenda import Agenda, Machine
from ..machine.budget import ServerBudgets
from ..protocol import extensions
from ..protocol.lists import kind_named
from ..protocol.tasks import CORE_CAPABILITY
from ..revisions import Revision, select
from ..wire.codec import Object, snapshot
from .announcer import Announcer
from .call import ObservedCall, ServerCall
from .entry import Entry
from .memory import DEFAULT_BYTES
from .registry import Registry
from .request_state import Sealer
from .storage import Storage, StoreUnavailable
from .tasks import TaskHost

if TYPE_CHECKING:
    from .replication import Replication
    from .session import ServerSession

EARLIEST_DATE = 1e9
"""A Unix time in 2001. No monotonic clock has run this long."""


def cache_hints(ttl: float, scope: str) -> Object:
    if not 0 <= ttl < float("inf") or scope not in ("public", "private"):
        raise Misuse("a cache's TTL is zero or more seconds, and its scope is public or private")
    return {"ttlMs": round(ttl * 1000), "cacheScope": scope}


class Gate(Protocol):
    """A part of the core that sees each request before it is dispatched, as the gateway must."""

    def admit(self, call: ServerCall) -> bool:
        """Whether to dispatch the call now. If not, the gate answers it, or has it dispatched again later."""

    def session_closed(self, session: ServerSession) -> None: ...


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
        self.gate: Gate | None = None
        self.cluster: Replication | None = None
        """Set when this hub is one of several replicas."""
        self.on_close: list[Callable[[], None]] = []
        """Called when the hub closes, so that other parts of the core can stop their timers."""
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

    def put(self, entry: Entry, *, now: float) -> None:
        """Offer something, in place of whatever had its name."""
        self.agenda.now = now
        if self.registry.put(entry):
            self._list_changed(entry.kind.topic)

    def remove(self, kind: str, key: str, *, now: float) -> None:
        which = kind_named(kind)
        self.agenda.now = now
        if self.registry.remove(which, key):
            self._list_changed(which.topic)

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

    def set_extension(self, identifier: str, settings: Object | None) -> None:
        """Declare an extension. With None, withdraw it and its methods."""
        extensions.check_identifier(identifier)
        if settings is not None:
            self.extensions[identifier] = snapshot(settings, self.limits)
        else:
            self.extensions.pop(identifier, None)
            self.methods = {name: known for name, known in self.methods.items() if known[1] != identifier}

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
        self.storage.close()
        while self.on_close:
            self.on_close.pop()()

    def tell_elicited(self, elicitation_id: str) -> None:
        for session in self.sessions:
            session.complete_elicitation(elicitation_id)

    def _list_changed(self, topic: str) -> None:
        self.announcer.list_changed(topic)
        if self.cluster is not None:
            self.cluster.list_changed(topic)

    def describe(self, revision: Revision) -> Object:
        """Our capabilities and instructions. Every list is declared, since an empty one may grow."""
        declared = (
            {**self.extensions, extensions.TASKS: {}} if revision.tasks == "extension" else self.extensions
        )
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
