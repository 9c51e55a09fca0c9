"""The stored form of an HTTP session."""

import hashlib
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import attrs
from attrs.validators import deep_iterable, deep_mapping, instance_of, optional

from ..principal import Principal
from ..protocol.eras import Peer
from ..protocol.lists import Kind
from ..protocol.log_levels import LEVELS
from ..revisions import Revision
from ..server.handshake import agree
from ..server.session import ServerSession
from ..server.storage import StoreUnavailable, read_document, write_document
from ..wire.codec import Object

OnSubscriptions: TypeAlias = Callable[[ServerSession, list[str], list[str]], None]
"""Gets a session, and the URIs that it has subscribed to and unsubscribed from on other replicas."""

_FORMAT = 1
_TEXT = instance_of(str)


def session_key(id: str) -> str:
    """A session's id is a credential, so the store's keys do not show it."""
    return f"session/{hashlib.sha256(id.encode()).hexdigest()[:32]}"


@attrs.define(kw_only=True)
class Snapshot:
    """All that another process needs to serve a session of the handshake era."""

    revision: str = attrs.field(validator=_TEXT)
    capabilities: Object = attrs.field(validator=instance_of(dict))
    client: Any
    principal: list[str] | None
    log_level: str = attrs.field(validator=attrs.validators.in_(LEVELS))
    subscriptions: list[str] = attrs.field(factory=list, validator=deep_iterable(_TEXT, instance_of(list)))
    seen: dict[str, str] = attrs.field(factory=dict, validator=deep_mapping(_TEXT, _TEXT, instance_of(dict)))
    """For each list, its fingerprint as the client last saw it."""
    told: dict[str, str] = attrs.field(factory=dict, validator=deep_mapping(_TEXT, _TEXT, instance_of(dict)))
    """For each topic, the fingerprint that the last notice was about."""
    told_until: dict[str, float] = attrs.field(
        factory=dict, validator=deep_mapping(_TEXT, instance_of((int, float)), instance_of(dict))
    )
    """For each topic, the wall-clock time after which that notice may be repeated. A listing sets it."""
    stream: str | None = attrs.field(default=None, validator=optional(_TEXT))
    """The replica that holds the session's GET stream."""

    @classmethod
    def of(cls, peer: Peer, principal: Principal | None) -> "Snapshot":
        return cls(
            revision=peer.revision.name,
            capabilities=peer.capabilities,
            client=peer.info,
            principal=principal.identity if principal else None,
            log_level=peer.log_level or "info",
        )

    @classmethod
    def load(cls, data: bytes) -> "Snapshot":
        try:
            return cls(**read_document(_FORMAT, data, "the session"))
        except (TypeError, ValueError):
            raise StoreUnavailable("the session is damaged") from None

    def dump(self) -> bytes:
        return write_document(_FORMAT, attrs.asdict(self, recurse=False))

    def note_notice(self, topic: str, fingerprint: str) -> None:
        self.told[topic] = fingerprint
        self.told_until.pop(topic, None)

    def note_listing(self, kind: Kind, fingerprint: str, until: float) -> None:
        if self.told.get(kind.topic, fingerprint) != fingerprint:
            self.told_until.setdefault(kind.topic, until)
        elif self.seen.get(kind.name) != fingerprint:
            self.told_until[kind.topic] = 0
        self.seen[kind.name] = fingerprint

    def set_subscription(self, uri: str, wanted: bool) -> None:
        self.subscriptions = [each for each in self.subscriptions if each != uri] + [uri] * wanted

    def set_log_level(self, level: str) -> None:
        self.log_level = level

    def move_stream(self, holder: str) -> None:
        self.stream = holder

    def forget_stream(self, holder: str | None) -> None:
        if self.stream == holder:
            self.stream = None

    def restore(
        self,
        session: ServerSession,
        principal: Principal | None,
        revision: Revision,
        callbacks: Iterable[OnSubscriptions],
    ) -> None:
        """Bring a session, new or not, into line with this."""
        if session.peer is None:
            agree(session, Peer(revision, self.capabilities, self.client), principal)
        assert session.peer is not None
        session.peer.log_level = self.log_level
        listener, announcer = session.own_listener(), session.hub.announcer
        if self.subscriptions != list(listener.uris):
            wanted = dict.fromkeys(self.subscriptions[: session.hub.limits.subscriptions])
            added = [uri for uri in wanted if uri not in listener.uris]
            dropped = [uri for uri in listener.uris if uri not in wanted]
            for uri in dropped:
                announcer.unsubscribe(listener, uri)
            announcer.subscribe(listener, added)
            for callback in callbacks:
                callback(session, added, dropped)
