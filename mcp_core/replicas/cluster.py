"""One replica's end of the store and the bus that join it to the others."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from ..actions import Publish, Violation
from ..errors import ProtocolError
from ..machine.agenda import Machine, Timer
from ..server.hub import Hub
from ..server.storage import StoreUnavailable, read_document, write_document
from ..text import excerpt
from ..wire.codec import Object
from .fanout import Fanout
from .state_key import StateKey
from .tasks import DurableTasks

if TYPE_CHECKING:
    from ..bindings.http_server.protocols import SessionFinder
    from ..bindings.http_server.server import HttpServer
    from ..server.call import ServerCall
    from ..server.task_record import Record
    from ..server.tasks import LiveTask, TaskHost
    from ..server.views import Items
    from .snapshot import OnSubscriptions

Done: TypeAlias = Callable[[ProtocolError | None], None]
"""Called with the store's error, or with None on success."""

_FORMAT = 1


class Cluster(Machine):
    """Makes a hub a replica. Create it before the hub's `HttpServer`, and `start` it once the hub is filled.

    The driver performs `Swap` and `Publish` beside the other store requests, all in order, and passes what
    any replica publishes to `receive`. With `share_key`, request state is sealed with a key from the store.
    """

    def __init__(self, hub: Hub, *, now: float, share_key: bool = True) -> None:
        super().__init__(hub.agenda)
        self.agenda.now = now
        self.hub = hub
        self.id = hub.entropy.token()
        self.shares_list_changes = True
        """False where each replica learns of a list's changes by itself, as a gateway's do from backends."""
        self.filling = False
        """The lists are still being filled, so they must not yet be compared with what clients have seen."""
        self.on_filled: list[Callable[[], None]] = []
        self.on_subscriptions: list[OnSubscriptions] = []
        self._handlers: dict[str, list[Callable[[Object], object]]] = {}
        self._asked: dict[str, tuple[Callable[[Any], None], Timer]] = {}
        self._gap_timer = Timer(self.agenda, lambda: self.tell("gap"))
        self.changes = Fanout(self)
        self.tasks = DurableTasks(self)
        self.on("reply", self._take_reply)
        hub.cluster = self
        hub.on_close.append(self._close)
        if share_key:
            StateKey(hub).fetch()

    def start(self) -> None:
        """Publish list changes from now on. The entries that a replica starts with are not changes."""
        self.changes.started = True

    def filled(self) -> None:
        self.filling = False
        while self.on_filled:
            self.on_filled.pop()()

    def receive(self, data: bytes, *, now: float) -> None:
        """Take a message from the bus. Our own, and those for other replicas, are ignored."""
        self.agenda.now = now
        try:
            message = read_document(_FORMAT, data, "it")
            if message["from"] != self.id and message.get("to", self.id) == self.id:
                self._dispatch(message)
        except (ValueError, TypeError, LookupError, AttributeError, ProtocolError) as error:
            cause = error.reason if isinstance(error, StoreUnavailable) else excerpt(str(error))
            self.agenda.emit(Violation("bus", f"a message from another replica was not understood: {cause}"))

    def bus_restored(self, *, now: float) -> None:
        """The bus is back after a time in which messages may have been missed."""
        self.agenda.now = now
        self._dispatch({"kind": "gap"})

    # As the hub's `Replication`.

    def list_changed(self, topic: str, items: Items | None = None) -> None:
        if self.shares_list_changes:
            self.changes.list_changed(topic, items)

    def visibility_changed(self) -> None:
        if self.shares_list_changes and self.changes.started:
            self.tell("visibility")

    def broadcast(self, method: str, params: Object, about: tuple[str, Object] | None) -> None:
        self.tell("broadcast", method=method, params=params, **({} if about is None else {"about": about}))

    def resource_updated(self, uri: str) -> None:
        self.changes.resource_updated(uri)

    def elicitation_completed(self, elicitation_id: str) -> None:
        self.tell("elicited", id=elicitation_id)

    def make_task(self, host: TaskHost, call: ServerCall, record: Record, refusal: Object | None) -> LiveTask:
        return self.tasks.make(host, call, record, refusal)

    def serve_remote_task(self, call: ServerCall, key: str) -> None:
        self.tasks.serve(call, key)

    def share_sessions(self, server: HttpServer) -> SessionFinder:
        from .session_finder import SharedSessionFinder  # A replica on stdio does not load the HTTP binding.

        return SharedSessionFinder(server, self)

    # For its parts.

    def on(self, kind: str, handler: Callable[[Object], object]) -> None:
        """Handle a kind of bus message. If `ask` sent it, any return value but None is the reply."""
        self._handlers.setdefault(kind, []).append(handler)

    def tell(self, kind: str, on_published: Done | None = None, /, **fields: Any) -> None:
        """Publish a message to the other replicas, or with the field `to`, to one of them."""

        def published(outcome: Any) -> None:
            error = outcome if isinstance(outcome, ProtocolError) else None
            # The other replicas cannot know that they missed this, so they are later sent a `gap`.
            if error is not None and not self._gap_timer.running:
                self._gap_timer.start(self.hub.limits.store_retry)
            if on_published is not None:
                on_published(error)

        data = write_document(_FORMAT, {"from": self.id, "kind": kind, **fields})
        self.hub.storage.ask(Publish(data), published)

    def ask(
        self, kind: str, then: Callable[[Any], None], on_published: Done | None = None, /, **fields: Any
    ) -> None:
        """Publish a message, and call `then` with the first reply, or with None if none comes in time."""
        ticket = self.hub.entropy.token()
        timer = Timer(self.agenda, functools.partial(self._take_reply, {"ticket": ticket, "reply": None}))
        timer.start(self.hub.limits.replica_timeout)
        self._asked[ticket] = then, timer
        self.tell(kind, on_published, ask=ticket, **fields)

    def _dispatch(self, message: Object) -> None:
        for handler in self._handlers.get(message["kind"], ()):
            reply = handler(message)
            if reply is not None and "ask" in message:
                self.tell("reply", to=message["from"], ticket=message["ask"], reply=reply)

    def _take_reply(self, message: Object) -> None:
        if message["ticket"] in self._asked:
            then, timer = self._asked.pop(message["ticket"])
            timer.stop()
            then(message["reply"])

    def _close(self) -> None:
        for timer in (self._gap_timer, *(timer for _, timer in self._asked.values())):
            timer.stop()
        self._asked.clear()
        self._handlers.clear()
        self.on_filled.clear()
        self.changes.close()
        self.tasks.close()
