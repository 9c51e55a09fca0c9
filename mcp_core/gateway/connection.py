"""One client session of the gateway's, whose actions come back to the gateway and not to the driver."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Hashable, Iterable
from typing import TYPE_CHECKING, Any, cast

from attrs import define, evolve

from ..actions import Action, Authorize, Open, Wake
from ..client.call import Call
from ..client.questions import Question
from ..client.session import ClientSession
from ..extensions import apps, events, skills
from ..machine.agenda import Agenda, Timer
from ..machine.budget import short_key
from ..machine.shares import with_reserve
from ..principal import Principal
from ..protocol.lists import Kind
from ..server.hub import Hub
from ..server.session import ServerSession
from ..wire.codec import Object
from .attribution import Attribution
from .watchdog import Watchdog

if TYPE_CHECKING:
    from .backend import Backend

_FOR_THE_DRIVER = frozenset({Wake, Open, Authorize})
_SPARE = 8
"""Connections to a backend beyond those of relayed calls, so that a full backend can still be pinged."""
_EVERYTHING: Object = {"elicitation": {"form": {}, "url": {}}, "sampling": {"tools": {}}}


@define
class BackendAction:
    """An action of a connection's session, queued in the hub's agenda for the gateway to handle."""

    connection: Connection
    action: Action


class _ConnectionAgenda(Agenda):
    """Shares the hub's time, timers and queue, but marks its actions with their connection."""

    __slots__ = ("_parent",)

    def __init__(self, parent: Agenda, connection: Connection) -> None:
        self._parent = parent
        self.wrap_timer = parent.wrap_timer

        def emit(action: Action) -> None:
            parent.emit(
                action if type(action) in _FOR_THE_DRIVER else cast(Action, BackendAction(connection, action))
            )

        self.emit = emit

    @property
    def now(self) -> float:
        return self._parent.now

    @now.setter
    def now(self, now: float) -> None:
        self._parent.now = now

    def _add(self, when: float, timer: Timer) -> list[Any]:
        return self._parent._add(when, timer)

    def _remove(self, entry: list[Any]) -> None:
        self._parent._remove(entry)


class Connection:
    """A session with a backend. All clients share it, unless it is `dedicated` to one.

    That one is `owner` for an isolated backend, and otherwise the gateway's single client. One that `follows`
    another begins with what that knew of the server, as a session does after a restart.
    """

    def __init__(
        self,
        backend: Backend,
        hub: Hub,
        *,
        dedicated: bool,
        owner: Hashable = None,
        follows: Connection | None = None,
    ) -> None:
        self.backend = backend
        self.dedicated = dedicated
        self.owner = owner
        self.attribution = Attribution(hub, dedicated=dedicated)
        self.url_elicitations: dict[bytes, ServerSession] = {}
        """The client of each URL elicitation, by its id. An id is unique only within one backend."""
        self.shown: dict[Kind, dict[str, Object]] = {}
        """The lists of a client's own connection, as that client was last told of them."""
        self.roots: Object | None = None
        """The client's last answer, for a backend that asks when the client cannot be asked."""
        self.principal: Principal | None = None
        """Its owner's."""
        self.used_at = hub.agenda.now
        self.awaits_client_until = hub.agenda.now
        """A client is expected back with answers, which may mean something only to this process."""
        self._hub = hub
        limits = hub.limits
        if backend.spec.url is not None:  # Over HTTP/1.1, each open call needs a connection.
            limits = evolve(
                limits,
                pool_connections=max(limits.pool_connections, with_reserve(limits.backend_calls) + _SPARE),
            )
        binding = backend.spec.binding(_ConnectionAgenda(hub.agenda, self), limits)
        self.session = ClientSession(
            hub.info,
            seed=hub.entropy.take(32),
            capabilities={**_EVERYTHING, "roots": {"listChanged": True}} if dedicated else _EVERYTHING,
            revisions=backend.spec.revisions,
            log_level="debug",
            check_output=False,
            limits=limits,
            link=binding,
        )
        self.session.add_extension(skills.extension(), now=hub.agenda.now, declare=False)
        self.session.add_extension(events.EXTENSION, now=hub.agenda.now, declare=False)
        self.session.set_extension(apps.IDENTIFIER, apps.SUPPORT[apps.IDENTIFIER])
        if follows is not None:
            self.session.server = follows.session.server
            self.session.lifecycle.skip_probe = follows.session.lifecycle.skip_probe
        self.watchdog = Watchdog(self.session, self.attribution.relays)
        binding.start(self.session, now=hub.agenda.now)
        self.session.watch(now=hub.agenda.now)

    @property
    def exchanges(self) -> bool:
        """Whether each request has its own response stream, as over HTTP, so a message shows its call."""
        return self.session.link.exchanges

    @property
    def stateless(self) -> bool:
        return self.session.revision.stateless

    @property
    def open_questions(self) -> Collection[Question]:
        return self.session.questions.open

    def await_client(self) -> None:
        self.awaits_client_until = self._hub.agenda.now + self._hub.limits.answer_timeout

    def expect_completion(self, elicitation_id: Any, client: ServerSession) -> None:
        """Note who gets `notifications/elicitation/complete` for this id (2025-11-25, client/elicitation)."""
        if type(elicitation_id) is str:
            self.await_client()
            client.remember_elicitation(elicitation_id)
            self.url_elicitations[short_key(elicitation_id)] = client
            if len(self.url_elicitations) > self._hub.limits.backend_calls:
                del self.url_elicitations[next(iter(self.url_elicitations))]

    def connected(self) -> None:
        """A shared connection declares roots only to a stateless backend.

        That asks for them within a call (2026-07-28, client/roots), so one client's roots cannot reach
        another's call. A backend of the handshake era would keep them for the whole session.
        """
        features = self.session.declaration.features
        if not self.dedicated and self.stateless:
            features["roots"] = {"listChanged": True}
            self.session.declare()

    def disconnected(self) -> None:
        if not self.dedicated:
            self.session.declaration.features.pop("roots", None)

    def roots_changed(self) -> None:
        """Only the handshake era has this notification (2025-11-25, client/roots)."""
        if self.dedicated and self.session.outbound.ready and not self.stateless:
            self.session.requests.notify("notifications/roots/list_changed")

    def items(self, kind: Kind) -> dict[str, Object] | None:
        return self.session.catalog.lists[kind].items

    def differs_from_shared(self) -> bool:
        return any(items != self.backend.items.get(kind, {}) for kind, items in self.shown.items())

    def changing(self) -> list[Kind]:
        """The lists that are being fetched again, and that it is worth waiting for."""
        if not self.session.outbound.ready:
            return []
        return [kind for kind, live in self.session.catalog.lists.items() if live.due and not live.stuck]

    def should_confirm(self, kind: Kind) -> bool:
        """Whether a client's read of this list has to ask the backend first, and that is worth the wait."""
        live = self.session.catalog.lists[kind]
        able = self.session.outbound.ready and not self.backend.dormant
        return able and (live.unconfirmed or self.lacks_notice(kind)) and not live.stuck

    def lacks_notice(self, kind: Kind) -> bool:
        """Whether the backend has this list, and the protocol gives it no way to announce a change."""
        offers = self.session.catalog.lists[kind].settings
        return (
            kind.notice is None and not self.session.closed and offers(self.session.capabilities) is not None
        )

    def vouches_for(self, kind: Kind) -> bool:
        """Whether the list can be taken as true, once any confirmation has had its time."""
        if self.backend.dormant:
            return kind in self.backend.vouched
        live = self.session.catalog.lists[kind]
        return not live.stale and not live.stuck

    def read(self, kinds: Iterable[Kind], then: Callable[[], None], key: str | None = None) -> None:
        """Call `then` once these lists are current, or have failed or taken too long."""
        after([self.start_read(kind, key) for kind in kinds], then)

    def start_read(self, kind: Kind, key: str | None = None) -> Call:
        hub = self._hub
        return self.session.read_list(kind.name, key, now=hub.agenda.now, timeout=hub.limits.backend_wait)

    def close(self) -> None:
        self.session.close(now=self._hub.agenda.now)
        self.watchdog.reset()
        self.roots = None
        self.url_elicitations.clear()


def after(calls: list[Call], then: Callable[[], None]) -> None:
    """Call `then` once the gateway has handled the end of each of these calls."""
    left = len(calls)

    def ended(earlier: Callable[[], None] | None) -> None:
        nonlocal left
        if earlier is not None:
            earlier()
        left -= 1
        if not left:
            then()

    for call in calls:
        call.tag = functools.partial(ended, call.tag)
    if not calls:
        then()
