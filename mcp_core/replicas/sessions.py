"""This replica's copy of an HTTP session. The snapshot in the store is the session itself."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ..actions import Send
from ..bindings.headers import SESSION_ID
from ..bindings.http_server.exchange import Exchange
from ..bindings.http_server.sessions import HttpSession
from ..bindings.http_server.streams import OWN, Stream, last_event
from ..errors import ProtocolError
from ..machine.agenda import Timer
from ..machine.batch import refuse_batch
from ..principal import Principal
from ..protocol.lists import KIND_OF_METHOD, KINDS, NOTICES, TOPIC_OF_NOTICE, TOPICS, Kind
from ..revisions import PLAIN_JSON_RPC
from ..server.registry import Mark
from ..wire.codec import Object, encode, member
from ..wire.envelope import IncomingRequest, IncomingResponse, Malformed, parse, response
from .forwarding import Forwarder, acknowledge, portable
from .saving import Saver
from .snapshot import Snapshot

if TYPE_CHECKING:
    from ..bindings.http_server.server import HttpServer
    from .cluster import Cluster, Done
    from .resumption import Resumption

_UPDATED = "notifications/resources/updated"
_QUIET = 5
"""The seconds before a notice is repeated while replicas offer different lists, as in a rolling deploy."""


class SharedSession(HttpSession):
    """An `HttpSession` that saves its settings before it responds, and shares its streams over the bus."""

    __slots__ = ("_cluster", "_forwarder", "_hub", "_listing", "_refresh", "_resumption", "_saver")

    def __init__(
        self,
        server: HttpServer,
        cluster: Cluster,
        resumption: Resumption,
        principal: Principal | None,
        id: str | None = None,
    ) -> None:
        super().__init__(server, principal)
        session = self.session
        session.id, session.is_copy = id or session.id, True
        # Event ids and the ids of our questions must tell which replica they came from.
        self._count = int.from_bytes(server.hub.entropy.take(7))
        session.requests.count_from(int.from_bytes(server.hub.entropy.take(4)) >> 1)
        self._hub = server.hub
        self._cluster = cluster
        self._resumption = resumption
        self._saver = Saver(cluster, session.id, self._found)
        self._forwarder: Forwarder | None = None
        self._listing: set[Kind] = set()
        """The lists that the client has asked for while they were being filled."""
        self._refresh = Timer(self.agenda, self._keep_alive)

    def adopt(self, data: bytes, snapshot: Snapshot) -> None:
        # A setting whose response still waits for the rest of its batch has not been noted yet.
        self._note_settings()
        self._saver.adopt(data, snapshot)
        revision = self._hub.revisions[snapshot.revision]
        snapshot.restore(self.session, self.principal, revision, self._cluster.on_subscriptions)
        if not self._refresh.running:
            self._refresh.start(self._limits.session_idle / 3)
        if self._stream_is_elsewhere and self._own is not None:
            self._own.detach()

    def reload(self) -> None:
        self._saver.reload()

    def end(self) -> None:
        """The session has been deleted or has expired, so its tasks end too."""
        self.session.is_copy = False
        self.session.close(now=self.agenda.now)

    def lists_filled(self) -> None:
        while self._listing:
            self._note_listing(self._listing.pop())
        if self.has_get_stream:
            self._notify_if_stale(TOPICS)

    # Exchanges.

    def post(self, exchange: Exchange, message: Any, request: IncomingRequest | None, size: int) -> None:
        if request is not None and request.id is not None:
            listed = KIND_OF_METHOD.get(request.method)
            self._notify_if_stale([topic for topic in TOPICS if listed is None or listed.topic != topic])
        if self._is_for_another(message):
            self._forward(portable(message), acknowledge(exchange))
            return
        for part in self._parts(message):
            if part is not message and self._is_for_another(part):
                self._forward(part)
            elif (listed := KIND_OF_METHOD.get(str(member(part, "method")))) and not member(
                part, "params", "cursor"
            ):
                self._note_listing(listed)
        super().post(exchange, message, request, size)

    def get(self, exchange: Exchange) -> None:
        stream, after = last_event(exchange) or (OWN, 0)
        if stream == OWN:
            self._open_own(exchange)
        elif stream in self.streams:
            super().get(exchange)
        else:
            self._resumption.request(self, exchange, stream, after)

    def delete(self, exchange: Exchange) -> None:
        self._saver.delete(acknowledge(exchange, 204))

    def _parts(self, message: Any) -> list[Any]:
        """The messages in a body that the session will act on. A batch that it will refuse has none."""
        if type(message) is not list:
            return [message]
        assert self.session.peer is not None
        return [] if refuse_batch(message, self.session.peer.revision, self._limits) else message

    def _is_for_another(self, message: Any) -> bool:
        """Whether this answers a question, or cancels a call, that this replica does not have."""
        match parse(message) if type(message) is not list else None:
            case IncomingResponse(id) | Malformed("response", id):
                return id is not None and not self.session.requests.issued(id)
            case IncomingRequest(None, "notifications/cancelled", params):
                return not self.session.inbound.with_id(params.get("requestId"))
        return False

    def _forward(self, message: Any, on_published: Done | None = None) -> None:
        self._forwarder = self._forwarder or Forwarder(self._cluster, self.session.id, self.principal)
        self._forwarder.forward(message, on_published)

    def _open_own(self, exchange: Exchange) -> None:
        moved, listener = self._stream_is_elsewhere, self.session.own_listener()
        if moved or self._own is None:
            exchange.headers.pop("last-event-id", None)  # It counts another replica's events.
        # An id must be unique within the session, and every replica's own stream has the same number.
        self._own = self._own or Stream(self, OWN, after=self._count)
        self._saver.note("stream", functools.partial(Snapshot.move_stream, holder=self._cluster.id))
        if self._snapshot is not None:
            self._snapshot.told.clear()  # Those notices may have gone into a stream that was dead.
        super().get(exchange)
        self._notify_if_stale(TOPICS)
        for uri in listener.uris if moved else ():
            listener.send(_UPDATED, {"uri": uri}, uri)
        self._saver.save(lambda error: None)

    # From other replicas.

    def forward_again(self) -> None:
        if self._forwarder is not None:
            self._forwarder.repeat()

    def take_message(self, message: Object) -> None:
        if not self._is_for_another(message):
            self.session.receive(message, now=self.agenda.now, principal=self.principal)

    def take_again(self, message: Object, age: float) -> None:
        """We may have had it already. Clients reuse ids, so it cancels no call that came after it."""
        match parse(message):
            case IncomingResponse(id) | Malformed("response", id) if self.session.requests.get(id):
                self.take_message(message)
            case IncomingRequest(None, "notifications/cancelled", params):
                calls = self.session.inbound.with_id(params.get("requestId"))
                if all(call.route.opened_at <= self.agenda.now - age for call in calls):
                    self.take_message(message)

    def take_delivery(self, message: Object) -> None:
        if self._own is not None and self.has_get_stream:
            self._own.write(Send(message, encode(message)))

    def take_told(self, told: Object) -> None:
        """Another replica has put this notice ahead of a response, so it need not come from here too.

        That does not hold for a change of our own, which the client may have been too quick to see.
        """
        listener, method = self.session.own_listener(), told["method"]
        if (topic := TOPIC_OF_NOTICE.get(method)) is None:
            if not self._cluster.changes.updating:
                listener.updated.pop(told["about"], None)
            return
        mark, same = self._mark(topic), told["fingerprint"] == self._fingerprint(topic)
        if same or mark.fingerprint == listener.told[topic].fingerprint:
            listener.told[topic] = mark
        if same and (key := (method, None, told["about"])) in self._missed:
            self._take_missed(key)

    # As the session's link.

    def send(self, send: Send) -> None:
        stream: Stream | None = send.route
        if not send.final or stream is None:
            if stream is not None and _is_change(send) and stream.can_carry(send):
                self._note_notice(send)
                self._publish_told(send)
            super().send(send)
            return
        self._drop_delivered()
        if self._missed and stream.exchange is not None:
            self._catch_up(stream)
        self._note_settings()
        release = functools.partial(self._release, stream, send)
        if self._snapshot is None and self.session.peer is not None:
            snapshot = Snapshot.of(self.session.peer, self.principal)
            if not self._cluster.filling:
                snapshot.seen = {kind.name: self._fingerprint(kind.topic) for kind in KINDS.values()}
            self._saver.create(snapshot, release)
        else:
            self._saver.save(release)

    def close(self, session: object) -> None:
        self._refresh.stop()
        if self._forwarder is not None:
            self._forwarder.close()
        super().close(session)

    def _release(self, stream: Stream, send: Send, error: ProtocolError | None) -> None:
        """Send a response, now that what it promises is stored, or has failed to be."""
        never_stored = error is not None and self._snapshot is None
        if error is not None:
            if never_stored and stream.exchange is not None:
                stream.exchange.response_headers.pop(SESSION_ID, None)
            message = (
                _refused(send.message, error) if never_stored else _without_promises(send.message, error)
            )
            send = Send(message, encode(message), stream, True)
        stream.end(send)
        if never_stored:
            self.session.close(now=self.agenda.now)
        elif self.session.closed:
            self.replay.forget(stream)

    def _send_on_any_stream(self, send: Send) -> None:
        if self._stream_is_elsewhere and not _is_change(send) and "id" not in send.message:
            self._cluster.tell(
                "deliver",
                to=self._snapshot and self._snapshot.stream,
                session=self.session.id,
                message=send.message,
            )
        else:
            super()._send_on_any_stream(send)

    def _write(self, stream: Stream, send: Send) -> None:
        self._note_notice(send)
        if stream is not self._own and _is_change(send):
            self._publish_told(send)
        super()._write(stream, send)

    def _publish_told(self, send: Send) -> None:
        assert isinstance(send.key, tuple)
        cluster, (method, _, about) = self._cluster, send.key
        fingerprint = self._fingerprint(TOPIC_OF_NOTICE[method]) if method in TOPIC_OF_NOTICE else None
        cluster.changes.flush()
        cluster.tell("told", session=self.session.id, method=method, about=about, fingerprint=fingerprint)

    # The snapshot.

    @property
    def _snapshot(self) -> Snapshot | None:
        return self._saver.snapshot

    @property
    def _stream_is_elsewhere(self) -> bool:
        return self._snapshot is not None and self._snapshot.stream not in (None, self._cluster.id)

    def _fingerprint(self, topic: str) -> str:
        return f"{self._mark(topic).fingerprint:032x}"

    def _mark(self, topic: str) -> Mark:
        return self._hub.announcer.mark(self.session.own_listener(), topic)

    def _notify_if_stale(self, topics: Iterable[str]) -> None:
        """Tell the client of each list that is not as it last saw it, whatever process it saw it in."""
        self._drop_delivered()
        snapshot, hub, listener = self._snapshot, self._hub, self.session.own_listener()
        if snapshot is None or self._cluster.filling:
            return
        for topic in topics:
            current = self._fingerprint(topic)
            differs = any(
                snapshot.seen.get(k.name, current) != current for k in KINDS.values() if k.topic == topic
            )
            fresh = hub.wall_clock() < snapshot.told_until.get(topic, float("inf"))
            if differs and not (snapshot.told.get(topic) == current and fresh):
                listener.told[topic] = self._mark(topic)
                listener.send(NOTICES[topic], {})

    def _drop_delivered(self) -> None:
        """Drop the missed change notices if another replica has the GET stream, since it sends the same ones.

        They are put back if that replica turns out to have lost the stream.
        """
        if self._snapshot is None or not self._missed or not self._stream_is_elsewhere:
            return
        holder = self._snapshot.stream
        dropped = [self._take_missed(key) for key, send in list(self._missed.items()) if _is_change(send)]

        def replied(listening: bool | None) -> None:
            if (
                not listening
                and not self.session.closed
                and self._snapshot
                and self._snapshot.stream == holder
            ):
                self._saver.note("stream", lambda snapshot: snapshot.forget_stream(holder))
                for send in dropped:
                    self._miss(send)

        for send in dropped:
            self._note_notice(send)
        if dropped:
            self._cluster.ask("listening", replied, to=holder, session=self.session.id)

    def _note_notice(self, send: Send) -> None:
        if topic := TOPIC_OF_NOTICE.get(str(send.message.get("method"))):
            current = self._fingerprint(topic)
            self._saver.note(("told", topic), lambda snapshot: snapshot.note_notice(topic, current))

    def _note_listing(self, kind: Kind) -> None:
        if self._cluster.filling:
            self._listing.add(kind)
            return
        current, until = self._fingerprint(kind.topic), self._hub.wall_clock() + _QUIET
        self._saver.note(("seen", kind), lambda snapshot: snapshot.note_listing(kind, current, until))

    def _note_settings(self) -> None:
        peer, snapshot = self.session.peer, self._snapshot
        if peer is None or snapshot is None or self.session.closed:
            return
        level, uris = peer.log_level, self.session.own_listener().uris
        if level is not None and level != snapshot.log_level:
            self._saver.note("level", functools.partial(Snapshot.set_log_level, level=level))
        for uri in sorted(uris.keys() ^ snapshot.subscriptions):
            change = functools.partial(Snapshot.set_subscription, uri=uri, wanted=uri in uris)
            self._saver.note(("subscription", uri), change)

    def _found(self, data: bytes | None) -> None:
        if self.session.closed:
            return
        if data is None:
            self.end()
        else:
            try:
                self.adopt(data, Snapshot.load(data))
            except (ProtocolError, KeyError):
                self.session.close(now=self.agenda.now)  # The next request will say what is wrong with it.

    def _keep_alive(self) -> None:
        """Keep the snapshot from expiring while a stream is open or work goes on, as each request does."""
        self._refresh.start(self._limits.session_idle / 3)
        if self.busy:
            self.reload()


def _is_change(send: Send) -> bool:
    method = send.message.get("method")
    return method == _UPDATED or method in TOPIC_OF_NOTICE


def _refused(message: Object, error: ProtocolError) -> Object:
    return response(message.get("id"), error, PLAIN_JSON_RPC)


def _without_promises(message: Any, error: ProtocolError) -> Any:
    """Turn each empty result into the error, since it would confirm a setting that was not saved."""
    if type(message) is list:
        return [_without_promises(part, error) for part in message]
    return _refused(message, error) if message.get("result") == {} else message
