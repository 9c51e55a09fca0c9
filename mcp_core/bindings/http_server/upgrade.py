"""An HTTP connection of our own server that has become a WebSocket."""

import re

import h11
from wsproto.connection import ConnectionType
from wsproto.events import AcceptConnection, Request
from wsproto.handshake import H11Handshake
from wsproto.utilities import ProtocolError

from ...limits import Limits
from ..channel import Channel
from ..pipe_server import PipeServer
from ..websocket import SUBPROTOCOL, VERSION, WebSocketWire
from .exchange import Exchange
from .parsing import Head
from .refusals import Refusal
from .server import HttpServer

_KEY = re.compile("[A-Za-z0-9+/]{22}==")
"""16 bytes in base64. RFC 6455, section 4.2.1, has the server check that, and wsproto does not."""


class Upgraded:
    """Carries a `PipeServer`'s messages as WebSocket frames on an HTTP connection."""

    def __init__(self, connection: Channel, pipe: PipeServer, limits: Limits) -> None:
        self._connection = connection
        self._pipe = pipe
        self._wire = WebSocketWire(
            client=False,
            agenda=connection.agenda,
            limits=limits,
            wake=connection.wake,
            on_dead=connection.abort,
        )
        pipe.carrier = connection

    @property
    def wants_data(self) -> bool:
        return self._pipe.wants_data

    @property
    def unparsed(self) -> int:
        return self._pipe.unparsed

    def receive_data(self, data: bytes, now: float) -> None:
        self._pipe.receive_data(self._wire.decode(data), now=now)

    def reading(self) -> None:
        """Count reading as a sign of life, since our ping may be queued behind a long message."""
        self._wire.alive()

    def data_to_send(self, now: float) -> bytes:
        data = self._wire.encode(self._pipe.data_to_send(now=now))
        if (self._pipe.finished and not self._pipe.outbox) or self._wire.closed:
            self._connection.finished = True
            return data + self._wire.close()
        return data

    def connection_lost(self, reason: str, *, now: float) -> None:
        self._wire.close()
        self._pipe.connection_lost(reason, now=now)


def upgrade(connection: Channel, server: HttpServer, exchange: Exchange, head: Head) -> Upgraded | None:
    """Accept the handshake, or refuse the exchange."""
    handshake = H11Handshake(ConnectionType.SERVER)
    try:
        headers = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in head.headers.items()]
        handshake.initiate_upgrade_connection(headers, head.target)
        request = next(event for event in handshake.events() if isinstance(event, Request))
        acceptance = handshake.send(
            AcceptConnection(SUBPROTOCOL if SUBPROTOCOL in request.subprotocols else None)
        )
    except (ProtocolError, h11.ProtocolError, StopIteration, ValueError):
        acceptance = b""
    valid = (
        head.method == "GET"
        and not head.http_1_0
        and _KEY.fullmatch(head.headers.get("sec-websocket-key", ""))
    )
    if not (acceptance and valid) and not exchange.finished:
        ours = {"sec-websocket-version": VERSION}  # RFC 6455, section 4.4.
        exchange.refuse(Refusal(400, "The WebSocket handshake is not valid", headers=ours))
    pipe = server.upgrade(exchange)
    if pipe is None:
        return None
    connection.outbox.put(acceptance)
    connection.wake()
    return Upgraded(connection, pipe, server.hub.limits)
