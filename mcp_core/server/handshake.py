"""What `initialize` settles for a session of the handshake era (2025-11-25, basic/lifecycle)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..errors import INVALID_REQUEST, ProtocolError
from ..machine.batch import Batch
from ..machine.budget import memory_size
from ..principal import Principal
from ..protocol.eras import Peer, shake_hands
from ..protocol.extensions import offered
from ..protocol.lists import TOPICS

if TYPE_CHECKING:
    from .call import ServerCall
    from .session import ServerSession


def initialize(call: ServerCall) -> Peer:
    # The revision that has batches forbids this (2025-03-26, basic/lifecycle).
    if isinstance(call.link, Batch):
        raise ProtocolError(INVALID_REQUEST, "initialize cannot be part of a batch")
    call.peer = shake_hands(call.params, call.hub.revisions)
    agree(call.session, call.peer, call.principal)
    return call.peer


def agree(session: ServerSession, peer: Peer, principal: Principal | None) -> None:
    """Record the handshake. Raises `ProtocolError` if there is no room for the client's capabilities."""
    hub, size = session.hub, memory_size([peer.capabilities, peer.info])
    if session.inbound.count:  # Open calls keep the handshake that they began under.
        size += session.handshake_bytes
    listener = session.own_listener()
    if not session.handshake_bytes and not listener.uris:
        listener.holder = principal
    hub.budgets.sessions.take(size - session.handshake_bytes, listener.holder)
    session.handshake_bytes = size
    session.peer, session.last_revision = peer, peer.revision
    # This era has no listens, so a client gets the notices of each extension that it declares.
    known = [each for name, each in hub.added.items() if name in offered(peer.capabilities)]
    known = [each for each in known if not each.stateless_only]
    listener.principal = principal
    listener.broadcasts = tuple(method for each in known for method in each.filters.values())
    topics = [kind.topic for each in known for kind in each.lists if kind.notice]
    hub.announcer.add(listener, [*TOPICS, *topics])
