"""The view seam: which part of the registry each caller sees, by a rule of the core or of the application.

A view belongs to an authorization, never to a connection (2026-07-28, server/tools). It keeps the rule's
answers as one bit for each entry, and asks only about the entries that it has not seen. That happens when it
is needed: for a request, or for a client that listens. Until the answer comes, an entry is hidden and
requests wait.
"""

from __future__ import annotations

import functools
import itertools
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable, Iterator
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from ..actions import CheckVisibility
from ..errors import INTERNAL_ERROR, Misuse, ProtocolError
from ..limits import Limits
from ..machine.agenda import Agenda, Timer
from ..principal import Principal
from ..protocol.lists import Kind
from ..wire.codec import Object
from .entry import Entry
from .interceptors import Interceptor
from .registry import Registry, View

if TYPE_CHECKING:
    from .announcer import Announcer, Listener
    from .call import ServerCall

Rule: TypeAlias = Callable[[Principal | None, str, Object], bool]
Guard: TypeAlias = Callable[[Principal | None, Entry], bool]
Items: TypeAlias = list[tuple[str, Object]]
"""Things to ask the rule about, each as the name of its kind and its item."""
_Change: TypeAlias = list[tuple[Kind, Object]]
"""Items that came, went or were edited together, in a provider or on another replica."""
_Then: TypeAlias = Callable[[list[bool] | None], None]

_AT_ONCE = 32
"""How many checks the driver is given at a time."""
_ATTEMPTS = 8
"""How often a view asks in a row while the registry keeps changing, before its requests go on anyway."""
_SHARED_ANSWERS = 256
_UNJUDGED = 1000
"""How many changes outside the registry a view keeps for its next check. An older one counts as seen."""


def undecided() -> ProtocolError:
    return ProtocolError(INTERNAL_ERROR, "The server could not decide what this caller may see")


class _Slot(NamedTuple):
    """Where every view keeps its bit for one entry. A bit from before the version `born` is another's."""

    number: int
    born: int
    entry: Entry


class _Filtered(View):
    """Entries other than the hub's own, such as those of a gateway's isolated backends, under a rule."""

    def __init__(self, registry: Registry, shows: Callable[[Entry], bool]) -> None:
        super().__init__(registry)
        self._shows = shows

    def shows(self, entry: Entry) -> bool:
        return self._shows(entry)


class OwnView(View):
    """What one authorization sees of the hub's registry."""

    def __init__(self, views: Views, key: Hashable, principal: Principal | None) -> None:
        super().__init__(views.registry)
        self.ready = False
        self.key = key
        self.principal = principal
        self.listeners: dict[Listener, None] = {}
        self.waiters: dict[Hashable, Callable[[bool], None]] = {}
        """Each is called once the check has ended, with whether it succeeded."""
        self.owes_notices = False
        self.version = self.epoch = 0
        """The registry's version and the rule's, as of the last answers."""
        self._views = views
        self._bits = bytearray()
        self._checking = False
        self._announced = dict(views.registry.announced)
        self._unjudged: list[_Change] = []

    def shows(self, entry: Entry) -> bool:
        slot = self._views.slots.get((entry.kind, entry.key))
        return slot is not None and self._has(slot)

    def over(self, registry: Registry) -> View:
        rule, principal = self._views.rule, self.principal
        if registry is self.registry:
            return self
        if rule is None:  # The driver cannot be asked in time, so only what it has allowed by name is shown.
            return _Filtered(registry, lambda entry: self.shows(entry) and self._passes(entry))
        return _Filtered(registry, lambda e: self._passes(e) and rule(principal, e.kind.name, e.item))

    def refresh(self, *, urgent: bool = True) -> bool:
        """Ask the rule about whatever is new, and say whether the view is up to date now."""
        if self.version != self._views.version and not self._checking:
            self._check(1, urgent)
        return self.current

    @property
    def current(self) -> bool:
        return not self._checking and self.version == self._views.version

    def consider(self, change: _Change) -> None:
        """Have the next check ask about these items too, and count any that is visible as a change."""
        self._unjudged.append(change)
        if len(self._unjudged) > _UNJUDGED:
            self._count(self._unjudged.pop(0), None)

    def _count(self, change: _Change, visible: list[bool] | None) -> None:
        seen = change if visible is None else itertools.compress(change, visible)
        for topic in dict.fromkeys(kind.topic for kind, _ in seen):
            self.changed_elsewhere(topic)

    def _shown(self, order: list[Entry], places: range) -> Iterator[Entry]:
        """What `shows` would let through, with no call or look-up for each entry."""
        if not places:
            return iter(())
        version, bits = self.version, self._bits
        slots = map(self._views.slots_in(order).__getitem__, places)
        return (e for n, born, e in slots if born <= version and bits[n >> 3] >> (n & 7) & 1)

    def _passes(self, entry: Entry) -> bool:
        return self._views.guard is None or self._views.guard(self.principal, entry)

    def _has(self, slot: _Slot) -> bool:
        return slot.born <= self.version and bool(self._bits[slot.number >> 3] >> (slot.number & 7) & 1)

    def _check(self, attempt: int, urgent: bool) -> None:
        views, self._checking = self._views, True

        def prepare() -> tuple[Items, _Then]:
            since = self.version if self.epoch == views.epoch else 0
            new = list(itertools.takewhile(lambda slot: slot.born > since, reversed(views.slots.values())))
            outside, self._unjudged = list(itertools.chain(*self._unjudged)), []
            items = [(slot.entry.kind.name, slot.entry.item) for slot in new]
            items += [(kind.name, item) for kind, item in outside]
            return items, functools.partial(take, new, outside, views.version, views.epoch)

        def take(
            slots: list[_Slot], outside: _Change, version: int, epoch: int, visible: list[bool] | None
        ) -> None:
            self._count(outside, None if visible is None else visible[len(slots) :])
            if visible is not None:
                self._note(slots, visible[: len(slots)])
                self.version, self.epoch = version, epoch
                if version != views.version and attempt < _ATTEMPTS:
                    self._check(attempt + 1, True)
                    return
                self._update_marks()
            self._checking = False
            views.checked(self, visible is not None)

        views.ask(self.principal, prepare, urgent=urgent)

    def _note(self, slots: list[_Slot], visible: list[bool]) -> None:
        bits = self._bits
        for slot, shown in zip(slots, visible, strict=True):
            byte, bit = slot.number >> 3, 1 << (slot.number & 7)
            if byte >= len(bits):
                bits.extend(bytes(byte + 1 - len(bits)))
            bits[byte] = bits[byte] | bit if shown and self._passes(slot.entry) else bits[byte] & ~bit

    def _update_marks(self) -> None:
        views, answers = self._views, (self.version, bytes(self._bits))
        fingerprints = views.fingerprints.get(answers)
        if fingerprints is None:
            if len(views.fingerprints) >= _SHARED_ANSWERS:
                views.fingerprints.clear()
            fingerprints = views.fingerprints[answers] = {}
            for slot in filter(self._has, views.slots.values()):
                topic = slot.entry.kind.topic
                fingerprints[topic] = fingerprints.get(topic, 0) ^ slot.entry.digest
        for topic in list(views.registry.marks):
            self.changed(topic, self.marks[topic].fingerprint ^ fingerprints.get(topic, 0))
        for topic, count in views.registry.announced.items():
            if self._announced.get(topic) != count:
                self._announced[topic] = count
                self.changed_elsewhere(topic)
        self.ready = True


class Views(Interceptor):
    """The views of one hub. As an interceptor, it gives each call its own, and waits until that is known."""

    def __init__(
        self,
        agenda: Agenda,
        limits: Limits,
        registry: Registry,
        announcer: Announcer,
        key_of: Callable[[Principal | None], Hashable],
    ) -> None:
        self.registry = registry
        self.rule: Rule | None = None
        """None where the driver is asked."""
        self.guard: Guard | None = None
        self.version = 1
        """Counts the changes of the registry and of the rule."""
        self.epoch = 0
        self.slots: dict[tuple[Kind, str], _Slot] = {}
        """In the order in which they were filled."""
        self.fingerprints: dict[tuple[int, bytes], dict[str, int]] = {}
        """By the rule's answers, which many callers have in common."""
        self._agenda, self._limits, self._announcer, self._key_of = agenda, limits, announcer, key_of
        self._free: list[int] = []
        self._ordered: dict[Kind, tuple[list[Entry], list[_Slot]]] = {}
        self._followed: dict[Hashable, OwnView] = {}
        """The views that have listeners. There are no more of them than of listeners."""
        self._recent: OrderedDict[Hashable, OwnView] = OrderedDict()
        self._queue: deque[tuple[Principal | None, Callable[[], tuple[Items, _Then]]]] = deque()
        self._asked: dict[CheckVisibility, tuple[_Then, Timer]] = {}
        self._retry = Timer(agenda, announcer.recheck)
        for entries in registry.entries.values():
            for entry in entries.values():
                self.entry_changed(entry.kind, entry.key, entry)

    def set_rule(self, rule: Rule | None) -> None:
        self.rule, self.epoch = rule, self.epoch + 1
        self.outdate()

    def outdate(self) -> None:
        self.version += 1
        self.fingerprints.clear()
        self._ordered.clear()

    def entry_changed(self, kind: Kind, key: str, entry: Entry | None) -> None:
        self.outdate()
        if old := self.slots.pop((kind, key), None):
            self._free.append(old.number)
        if entry is not None:
            number = self._free.pop() if self._free else len(self.slots)
            self.slots[kind, key] = _Slot(number, self.version, entry)

    def slots_in(self, order: list[Entry]) -> list[_Slot]:
        """The slots of one of the registry's lists, in its order."""
        kind = order[0].kind
        if kind not in self._ordered or self._ordered[kind][0] is not order:
            slots = [_Slot(*self.slots[kind, entry.key][:2], entry) for entry in order]
            self._ordered[kind] = order, slots
        return self._ordered[kind][1]

    def of(self, principal: Principal | None) -> OwnView:
        key = self._key_of(principal)
        view = self._followed.get(key)
        if view is None:
            view = self._recent.pop(key, None) or OwnView(self, key, principal)
            self._keep(view)
        return view

    def close(self) -> None:
        while self._asked:
            self.answer(next(iter(self._asked)), None)
        self._retry.stop()
        self._recent.clear()
        self.fingerprints.clear()

    def _keep(self, view: OwnView) -> None:
        self._recent[view.key] = view
        if len(self._recent) > self._limits.known_tokens:
            self._recent.popitem(last=False)

    # Asking the rule.

    def ask(
        self, principal: Principal | None, prepare: Callable[[], tuple[Items, _Then]], *, urgent: bool = True
    ) -> None:
        """`prepare` gives the items and what takes the answers. It is called late, to keep the queue small.

        A check for a request is `urgent`, and goes ahead of those for notices.
        """
        if self.rule is not None:
            items, then = prepare()
            then([bool(self.rule(principal, kind, item)) for kind, item in items])
            return
        (self._queue.appendleft if urgent else self._queue.append)((principal, prepare))
        self._ask_driver()

    def answer(self, check: CheckVisibility, visible: list[bool] | None) -> None:
        if visible is not None and len(visible) != len(check.items):
            raise Misuse(f"the check has {len(check.items)} items, and the answer {len(visible)}")
        if check in self._asked:
            then, timer = self._asked.pop(check)
            timer.stop()
            then(visible)
            self._ask_driver()

    def checked(self, view: OwnView, succeeded: bool) -> None:
        if view.owes_notices and succeeded:
            view.owes_notices = False
            for listener in list(view.listeners):
                self._announcer.flush(listener)
        elif view.owes_notices and not self._retry.running:
            self._retry.start(self._limits.verify_timeout)
        for key in list(view.waiters):
            if waiter := view.waiters.pop(key, None):
                waiter(succeeded)

    def _ask_driver(self) -> None:
        while self._queue and len(self._asked) < _AT_ONCE:
            principal, prepare = self._queue.popleft()
            items, then = prepare()
            if not items:
                then([])
                continue
            check = CheckVisibility(principal, items)
            timer = Timer(self._agenda, functools.partial(self.answer, check, None))
            timer.start(self._limits.verify_timeout)
            self._asked[check] = then, timer
            self._agenda.emit(check)

    # For the announcer.

    def follow(self, listener: Listener) -> OwnView:
        """Give a listener the view of its principal, in the place of any that it had."""
        view = self.of(listener.principal)
        if view is not listener.view:
            self.unfollow(listener)
            self._recent.pop(view.key, None)
            self._followed[view.key] = listener.view = view
            view.listeners[listener] = None
        return view

    def unfollow(self, listener: Listener) -> None:
        if isinstance(view := listener.view, OwnView):
            del view.listeners[listener]
            if not view.listeners:
                self._keep(self._followed.pop(view.key))
        listener.view = None

    def known(self, listener: Listener) -> bool:
        """Whether the listener's view is up to date. If not, the listener is flushed once it is."""
        view = listener.view
        if not isinstance(view, OwnView) or view.refresh(urgent=False):
            return True
        view.owes_notices = True
        return False

    def shows_update(self, listener: Listener, uri: str, send_later: Callable[[], None]) -> bool:
        """An update is sent only for a resource that is known, and known to be visible."""
        if found := self.registry.resolve(uri):
            return listener.view is not None and listener.view.shows(found[0])

        def send_if_subscribed() -> None:
            if uri in listener.uris:
                send_later()

        if entry := listener.provided.get(uri):
            self.if_visible(listener, (entry.kind.name, entry.item), send_if_subscribed)
        return False

    def if_visible(self, listener: Listener, about: tuple[str, Object], send: Callable[[], None]) -> None:
        """Call `send` once the rule has shown this item to the listener, unless that has gone by then."""

        def take(visible: list[bool] | None) -> None:
            if visible == [True] and listener.view is not None:
                send()

        if len(self._queue) <= len(self._followed) + self._limits.known_tokens:
            self.ask(listener.principal, lambda: ([about], take), urgent=False)

    def changed_elsewhere(self, change: _Change) -> None:
        """Tell those who may see one of these items, or may have seen it."""
        self.outdate()
        for view in self._followed.values():
            view.consider(change)
        for topic in dict.fromkeys(kind.topic for kind, _ in change):
            self._announcer.list_changed(topic)

    # As an interceptor.

    def request(self, call: ServerCall) -> bool:
        assert call.passage is not None
        view = call.passage.view = self.of(call.principal)
        if view.refresh():
            self._admit(call, view)
            return True

        def known(succeeded: bool) -> None:
            if succeeded:
                self._admit(call, view)
                call.session.pass_request(call, now=self._agenda.now)
            else:
                call.answer(undecided())

        call.hold()
        view.waiters[call] = known
        return False

    def response(self, call: ServerCall, outcome: Object | ProtocolError) -> Object | ProtocolError | None:
        """What the call has changed must be known before it is answered, since its notice goes first."""
        assert call.passage is not None
        if not isinstance(view := call.passage.view, OwnView):
            return outcome
        view.waiters.pop(call, None)
        if not call.pending or isinstance(outcome, ProtocolError) or view.refresh():
            return outcome
        view.waiters[call] = lambda _: call.session.pass_response(call, outcome, now=self._agenda.now)
        return None

    def unanswered(self, call: ServerCall) -> None:
        if call.passage is not None and isinstance(call.passage.view, OwnView):
            call.passage.view.waiters.pop(call, None)

    def _admit(self, call: ServerCall, view: OwnView) -> None:
        assert call.passage is not None
        call.view = view.over(call.view.registry)
        call.passage.marks = {**view.marks}
        listener = call.session.listeners.get(None)
        if listener is not None and listener.told and not call.peer.revision.stateless:
            self._announcer.see_as(listener, call.principal)  # A new token may have other scopes.
