"""The client on a WebSocket, which has the rules of a pipe."""

from __future__ import annotations

import base64
import contextlib
import hashlib
from collections.abc import Callable, Mapping

import h11

from ...errors import BadResponse, CallError, ConnectionLost
from ...machine.agenda import Agenda, Timer
from ..headers import Headers, from_bytes, gather
from ..pipe_client import PipeChannel, PipeClient
from ..urls import Url
from ..websocket import SUBPROTOCOL, VERSION, WebSocketWire
from .addresses import find_route
from .auth import Auth, AuthAttempt
from .compression import Decompressor, codings
from .fetch import HttpRequest, HttpResponse
from .http11 import unreadable
from .request_headers import own_headers
from .retry_after import retry_after

_ACCEPT_SALT = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"  # RFC 6455, section 1.3.


class WebSocketClient(PipeClient):
    """A client's binding for a ws or wss URL. Each connection is a channel whose address is a `Tcp`."""

    def __init__(
        self,
        url: str,
        headers: Mapping[str, str] | None = None,
        *,
        proxies: Mapping[str, str] | None = None,
        auth: Auth | None = None,
        wall_clock: Callable[[], float] | None = None,
        agenda: Agenda | None = None,
    ) -> None:
        self.url = Url.parse(url)
        self.headers = own_headers(self.url, headers, oauth=auth is not None)
        self.auth = auth
        self.wall_clock = wall_clock
        self.attempt: AuthAttempt | None = None
        """With `auth`, the handshake request, which is repeated after each challenge."""
        super().__init__(find_route(self.url, proxies or {}).address, agenda)

    @property
    def secrets(self) -> tuple[str, ...]:
        return self.auth.secrets if self.auth else ()

    def connect(self) -> None:
        if self.auth is None:
            super().connect()
            return
        self.auth.attach(self.session)
        request = HttpRequest("GET", self.url, {**self.headers})
        self.attempt = self.auth.attempt(request, super().connect, self._give_up, may_ask=True)
        self.attempt.start()

    def held_until(self, route: object) -> float:
        return super().held_until(route) if self.auth is None else self.auth.held_until

    def close(self, session: object) -> None:
        if self.auth is not None:
            self.auth.close()
        super().close(session)

    def _new_channel(self) -> PipeChannel:
        return _WebSocketChannel(self)

    def _give_up(self, reason: CallError | HttpResponse) -> None:
        error = reason if isinstance(reason, CallError) else _refused(reason)
        self.session.connection_lost(error, now=self.agenda.now)


def _refused(response: HttpResponse) -> ConnectionLost:
    error = ConnectionLost(f"the server refused the WebSocket: {response.as_error()}")
    error.retry_after = response.retry_after
    return error


def _decompressed(response: HttpResponse) -> bytes:
    """The start of a refusal's body."""
    if not (named := codings(response.headers)):
        return response.body
    with contextlib.suppress(BadResponse):
        return next(Decompressor(named).feed(response.body), b"")
    return b""


def _fault_in(acceptance: Headers, proof: str) -> str | None:
    """The checks of RFC 6455, section 4.1. A server may name no subprotocol."""
    options = [option.strip() for option in acceptance.get("connection", "").lower().split(",")]
    if acceptance.get("sec-websocket-accept") != proof:
        return "has the wrong key"
    if acceptance.get("upgrade", "").lower() != "websocket" or "upgrade" not in options:
        return "does not upgrade the connection to a WebSocket"
    if acceptance.get("sec-websocket-extensions"):
        return "names an extension, and we offered none"
    if acceptance.get("sec-websocket-protocol", SUBPROTOCOL) != SUBPROTOCOL:
        return f"names another subprotocol than {SUBPROTOCOL}"
    return None


class _WebSocketChannel(PipeChannel):
    """One WebSocket connection. h11 does the handshake, so that a refusal keeps its status and its body."""

    def __init__(self, binding: WebSocketClient) -> None:
        super().__init__(binding)
        self._attempt, self._wall_clock = binding.attempt, binding.wall_clock
        self._wire: WebSocketWire | None = None
        self._http = h11.Connection(h11.CLIENT, self._limits.head_bytes)
        self._refusal: HttpResponse | None = None
        silence = "the server did not answer the WebSocket handshake within the limit connect_timeout"
        self._timeout = Timer(self.agenda, lambda: self.give_up(silence))
        key = base64.b64encode(binding.session.entropy.take(16))
        self._proof = base64.b64encode(
            hashlib.sha1(key + _ACCEPT_SALT, usedforsecurity=False).digest()
        ).decode()
        headers = {
            "host": binding.url.authority,
            **(self._attempt.request.headers if self._attempt else binding.headers),
            "connection": "Upgrade",
            "upgrade": "websocket",
            "sec-websocket-key": key.decode(),
            "sec-websocket-version": VERSION,
            "sec-websocket-protocol": SUBPROTOCOL,
        }
        raw = [(name.encode(), value.encode("latin-1")) for name, value in headers.items()]
        self._handshake = self._http.send(h11.Request(method="GET", target=binding.url.target, headers=raw))
        self._http.send(h11.EndOfMessage())

    def connection_made(self, *, now: float) -> None:
        self.agenda.now = now
        self._timeout.start(self._limits.connect_timeout)
        self.wake()

    def receive_data(self, data: bytes, *, now: float) -> None:
        self.agenda.now = now
        if self._wire is None and data and not self.aborted:
            data = self._shake_hands(data)
        if self._wire is not None:
            super().receive_data(self._wire.decode(data), now=now)
            if self._wire.closed:
                self._fault = self._wire.closed
                self.hang_up()

    def data_to_send(self, *, now: float) -> bytes:
        lines = super().data_to_send(now=now)
        if self._wire is None:
            handshake, self._handshake = self._handshake, b""
            return handshake
        return self._wire.encode(lines) + (self._wire.close() if self.finished and not self.outbox else b"")

    def receive_eof(self, *, now: float) -> None:
        self.agenda.now = now
        self.abort()

    def connection_lost(self, reason: str, *, now: float) -> None:
        self._timeout.stop()
        if self._wire is not None:
            self._wire.close()
        elif self._refusal is not None:
            self._refusal.body = _decompressed(self._refusal)
            # If the handshake is tried again with new credentials, the session is not told of this failure.
            current = self._binding.channel is self
            if current and self._attempt and self._attempt.retries(self._refusal):
                if self._binding.channel is self:
                    self._binding.channel = None
            else:
                self._fault = _refused(self._refusal)
        super().connection_lost(reason, now=now)

    def _shake_hands(self, data: bytes) -> bytes:
        """Returns what came after the handshake."""
        self._http.receive_data(data)
        try:
            while (event := self._http.next_event()) is not h11.NEED_DATA and not self.aborted:
                if isinstance(event, h11.InformationalResponse) and event.status_code == 101:
                    return self._accepted(event)
                if isinstance(event, h11.Response):
                    headers = gather(from_bytes(event.headers))[0]
                    wait = retry_after(headers, self._wall_clock)
                    self._refusal = HttpResponse(event.status_code, headers, b"", wait)
                elif (
                    isinstance(event, h11.Data)
                    and self._refusal is not None
                    and len(self._refusal.body) < 4096
                ):
                    self._refusal.body += event.data
                elif not isinstance(event, h11.InformationalResponse):
                    self.abort()
        except (h11.RemoteProtocolError, ValueError) as error:
            # h11 raises ValueError for a Content-Length with thousands of digits.
            self.give_up(f"the server's answer to the WebSocket handshake {unreadable(error, self._limits)}")
        return b""

    def _accepted(self, response: h11.InformationalResponse) -> bytes:
        if fault := _fault_in(gather(from_bytes(response.headers))[0], self._proof):
            self.give_up(f"the server's answer to the WebSocket handshake {fault}")
            return b""
        self._timeout.stop()
        self._wire = WebSocketWire(
            client=True,
            agenda=self.agenda,
            limits=self._limits,
            wake=self.wake,
            on_dead=lambda: self.give_up("the server stopped answering pings"),
        )
        super().connection_made(now=self.agenda.now)
        return self._http.trailing_data[0]
