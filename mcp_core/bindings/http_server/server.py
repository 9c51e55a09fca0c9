"""Checks each HTTP request, and hands it to the era and the session that it belongs to."""

import weakref
from collections.abc import Callable, Iterable
from typing import Any, TypeVar
from urllib.parse import parse_qs

from ...actions import Violation
from ...errors import INTERNAL_ERROR, Misuse, ProtocolError, check_type
from ...machine.agenda import Machine
from ...machine.budget import Budget
from ...principal import Principal
from ...protocol.eras import unsupported
from ...server.hub import Hub
from ...server.session import ServerSession
from ...wire.envelope import IncomingRequest, Malformed, parse
from ...wire.frames import read
from ..headers import JSON, PROTOCOL_VERSION, SESSION_ID, gather, media_type
from ..pipe_server import PipeServer
from .delayed_status import DelayedStatuses
from .exchange import Exchange
from .guard import check_head, cors_headers
from .intake import Connections, Uploads
from .legacy_sse import LegacySession
from .pages import Page, Route, RoutedRequests
from .protocols import Authenticator, SessionFinder
from .refusals import Refusal, busy, no_such_session, too_large
from .replay import Replay
from .sessions import HttpSession
from .settings import ENDPOINT, LEGACY_MESSAGES, LEGACY_STREAM, HttpSettings
from .stateless import Stateless, is_stateless
from .view_wait import when_view_is_known

_S = TypeVar("_S", HttpSession, LegacySession)

_METHODS = {ENDPOINT: ("GET", "POST", "DELETE"), LEGACY_STREAM: ("GET",), LEGACY_MESSAGES: ("POST",)}
_PATHS = {"http": [ENDPOINT], "sse": [LEGACY_STREAM, LEGACY_MESSAGES], "websocket": [ENDPOINT]}


class HttpServer(Machine):
    """A hub's HTTP endpoint. `open` an exchange for each request, and drive it as `Exchange` describes."""

    def __init__(self, hub: Hub, settings: HttpSettings | None = None) -> None:
        super().__init__(hub.agenda)
        self.hub = hub
        self.settings = settings or HttpSettings()
        check_type("settings", self.settings, HttpSettings)
        self.sessions: dict[str, HttpSession | LegacySession] = {}
        self.connections = Connections(hub.limits, protected=self.settings.protection is not None)
        """The open `HttpConnection`s. Under ASGI and WSGI there are none."""
        self.replay = Replay(hub.agenda, hub.limits)
        self.delayed_statuses = DelayedStatuses(hub.agenda, hub.limits.status_hold)
        self.uploads = Uploads(hub.limits)
        self.small_upload = min(4096, hub.limits.upload_bytes // 1024)
        """So much of a message is part of what any connection costs, and is not counted."""
        self._places = Budget(hub.limits, "http_sessions")
        self.draining = False
        self._stateless = Stateless(hub)
        self._no_sessions = all(revision.stateless for revision in hub.revisions.values())
        self._sockets: weakref.WeakSet[ServerSession] = weakref.WeakSet()
        """The sessions of WebSockets. The hub may have others, which are not ours to end."""
        self.pages: dict[str, Page] = {}
        """By path, with no slash at the end."""
        self.routes: dict[str, Route] = {}
        """Likewise. A route takes the place of a page."""
        self.on_denied: Callable[[Principal | None, int], None] | None = None
        """For an add-on in the core: a request is being refused with this status, 401 or 403."""
        hub.on_limits.append(self._resize)
        self._routed = RoutedRequests(hub)
        served = {path for name, paths in _PATHS.items() if self.settings.serves(name) for path in paths}
        self._methods = {path: methods for path, methods in _METHODS.items() if path in served}
        self._serves_http = self.settings.serves("http")
        self._finder: SessionFinder | None = None
        if hub.cluster is not None:
            self._finder = hub.cluster.share_sessions(self)
        self.authenticator: Authenticator | None = None
        if self.settings.protection is not None:
            self.authenticator = self.settings.protection.authenticator(self)

    @property
    def uploading(self) -> int:
        return self.uploads.used

    def open(
        self,
        method: str,
        target: str,
        headers: Iterable[tuple[str, str]],
        *,
        now: float,
        mount: str = "",
        principal: Principal | None = None,
        watched: bool = False,
    ) -> Exchange:
        """`target` is the path and query below `mount`. The exchange may have been refused already.

        With `watched`, the driver reports a disconnect at once. Otherwise it need only report a failed write.
        """
        self.agenda.now = now
        gathered, repeated = gather(headers)
        exchange = Exchange(self, method, target, gathered, mount)
        exchange.principal, exchange.watched = principal, watched
        exchange.watch_peer()
        self.screen(exchange, repeated)
        return exchange

    def screen(self, exchange: Exchange, repeated: set[str]) -> None:
        """Check a new exchange's head, and refuse it or start to authenticate it.

        `repeated` names the headers that came more than once.
        """
        try:
            check_head(exchange, repeated, self.settings)
            if "origin" in exchange.headers:
                exchange.response_headers.update(
                    cors_headers(exchange.headers, self.settings, preflight=exchange.method == "OPTIONS")
                )
            self.check_open()
            self._check_route(exchange)
            if self.authenticator is not None and not exchange.finished:
                page = exchange.page
                if page is None or not page.public:
                    self.authenticator.authenticate(exchange)
        except Refusal as refusal:
            exchange.refuse(refusal)

    def upgrade(self, exchange: Exchange) -> PipeServer | None:
        """In place of `receive_eof`, for a WebSocket handshake. None means that the exchange was refused.

        Wait until the exchange `wants_data`.
        """
        if exchange.authenticating:
            raise Misuse("the exchange's token is still being checked")
        if exchange.finished:
            return None
        try:
            self.check_open()  # A drain may have begun while the token was being checked.
            if not self.settings.serves("websocket"):
                raise self._not_served("websocket")
            if exchange.path != ENDPOINT:
                raise Refusal(404, f"The WebSocket endpoint is {ENDPOINT}")
        except Refusal as refusal:
            exchange.refuse(refusal)
            return None
        exchange.connection_lost("it became a WebSocket", now=self.agenda.now)
        pipe = PipeServer(self.hub, exchange.principal, exchange)
        self._sockets.add(pipe.session)
        return pipe

    def finish(self, *, now: float) -> None:
        """Refuse new requests, and end each session and connection once its accepted work is done."""
        self.agenda.now = now
        self.draining = True
        for session in list(self.hub.sessions):
            if session in self._sockets or session is self._stateless.session or session.id in self.sessions:
                session.finish(now=now)
        for connection in self.connections:
            connection.wake()

    def dispatch(self, exchange: Exchange, body: bytes) -> None:
        """Serve an exchange whose body has arrived in full."""
        if self.hub.views is None or exchange.page is not None:
            self._serve(exchange, body)
        else:
            when_view_is_known(self.hub, exchange, len(body), lambda: self._serve(exchange, body))

    def _resize(self) -> None:
        limits = self.hub.limits
        self.connections.resize(limits.http_connections)
        self.uploads.resize(limits.upload_bytes)
        self._places.resize(limits.http_sessions)

    def _serve(self, exchange: Exchange, body: bytes) -> None:
        request, headers = None, exchange.headers
        size = len(body) + len("".join([*headers, *headers.values()]))  # A call keeps its headers.
        try:
            self.check_open()
            if exchange.page is not None:
                self._show(exchange.page, exchange, body, size)
            elif not self._serves_http and exchange.path == ENDPOINT:
                raise self._not_served("http")
            elif exchange.method == "POST":
                message = read(body, self.hub.limits)
                request = self._parse(exchange, message)
                if not exchange.finished:
                    self._post(exchange, message, request, size)
            elif exchange.method == "GET":
                self._get(exchange)
            else:
                self._in_session(exchange, None, lambda session: session.delete(exchange))
        except ProtocolError as refusal:
            exchange.refuse(refusal, request.id if request else None)

    def _check_route(self, exchange: Exchange) -> None:
        methods, limits = self._methods.get(exchange.path) or self._look_up(exchange), self.hub.limits
        if exchange.method == "OPTIONS":
            exchange.response_headers["allow"] = ", ".join(methods)
            if exchange.page is not None and "access-control-allow-methods" in exchange.response_headers:
                exchange.response_headers["access-control-allow-methods"] = ", ".join(methods)
            exchange.respond(204)
        elif exchange.method not in methods:
            raise Refusal(405, f"This path takes {', '.join(methods)}", headers={"allow": ", ".join(methods)})
        elif exchange.method == "POST" and exchange.page is None:
            length = exchange.headers.get("content-length", "")
            if length.isdecimal() and (len(length) > 18 or int(length) > limits.message_bytes):
                raise too_large(limits.message_bytes)
            if (
                media_type(exchange.headers) != JSON
                or exchange.headers.get("content-encoding", "identity") != "identity"
            ):
                raise Refusal(415, f"The body must be {JSON}, and not compressed")
            if not exchange.accept.json and not exchange.accept.sse and exchange.path == ENDPOINT:
                raise Refusal(406, f"The Accept header must allow {JSON} or text/event-stream")

    def _look_up(self, exchange: Exchange) -> tuple[str, ...]:
        """Find what serves a path that is not exactly a transport's, and return the methods that it takes."""
        # A path is served with or without a final slash, since a redirect breaks behind a proxy. The mount
        # point itself is served as the endpoint.
        root = ENDPOINT if exchange.mount and "/" not in self.routes else "/"
        path = exchange.path = exchange.path.removesuffix("/") or root
        if path in self._methods:
            return self._methods[path]
        if path in _METHODS:
            raise self._not_served("http" if path == ENDPOINT else "sse")
        exchange.page = self.routes.get(path) or self.pages.get(path)
        if exchange.page is None:
            endpoint = self.settings.base_path(exchange.mount) + next(iter(self._methods))
            raise Refusal(404, f"There is nothing here. The endpoint is {endpoint}")
        return exchange.page.methods

    def _not_served(self, transport: str) -> Refusal:
        served = ", ".join(filter(self.settings.serves, _PATHS))
        return Refusal(404, f"The transport {transport} is turned off. This server has: {served}")

    def _show(self, page: Page | Route, exchange: Exchange, body: bytes, size: int) -> None:
        if isinstance(page, Route):
            self._routed.start(page, exchange, body, size)
        else:
            page.answer(exchange)

    def _parse(self, exchange: Exchange, message: Any) -> IncomingRequest | None:
        """The request or notification in a body. One that is malformed is refused here."""
        parsed = None if type(message) is list else parse(message)
        if isinstance(parsed, Malformed) and parsed.kind != "response":
            self.agenda.emit(Violation("malformed-message", parsed.reason, parsed.evidence))
            exchange.refuse(ProtocolError(parsed.code, parsed.reason), parsed.id)
        return parsed if isinstance(parsed, IncomingRequest) else None

    def _post(self, exchange: Exchange, message: Any, request: IncomingRequest | None, size: int) -> None:
        if self.authenticator is not None:
            self.authenticator.check_calls(exchange, message)
        if exchange.path == LEGACY_MESSAGES:
            id = next(iter(parse_qs(exchange.query).get("session_id", ())), None)
            if self._finder is not None and id is not None and id not in self.sessions:
                self._finder.forward_legacy(exchange, id, message, size)
            else:
                self._find(exchange, id, LegacySession).receive(message, exchange.principal, size, exchange)
                exchange.respond(202)
        elif is_stateless(self.hub, exchange, request):
            self._stateless.post(exchange, message, request, size)
            if request is not None and request.method == "subscriptions/listen":
                exchange.end_with_token(exchange.principal)
        elif request is not None and request.method == "initialize" and request.id is not None:
            session = (
                self._finder.new_session(exchange) if self._finder else HttpSession(self, exchange.principal)
            )
            self.sessions[session.session.id] = session
            session.initialize(exchange, message, request, size)
        else:
            self._in_session(
                exchange, request, lambda session: session.post(exchange, message, request, size)
            )

    def _get(self, exchange: Exchange) -> None:
        def stream(session: HttpSession | None) -> None:
            if not exchange.accept.sse:
                raise Refusal(406, "The Accept header must allow text/event-stream")
            if session is not None:
                session.get(exchange)
            else:
                legacy = LegacySession(self, exchange)
                self.sessions[legacy.session.id] = legacy
            exchange.end_with_token(exchange.principal)

        if exchange.path == LEGACY_STREAM:
            stream(None)
        else:
            self._in_session(exchange, None, stream)

    def _in_session(
        self, exchange: Exchange, request: IncomingRequest | None, then: Callable[[HttpSession], None]
    ) -> None:
        version, known = exchange.headers.get(PROTOCOL_VERSION), self.hub.revisions
        # GET and DELETE get a 405 in the stateless era (2026-07-28, basic/transports/streamable-http).
        if exchange.method != "POST" and (self._no_sessions or is_stateless(self.hub, exchange, None)):
            raise Refusal(
                405, "This revision has no sessions, and takes only POST", headers={"allow": "POST"}
            )
        if self._no_sessions:
            raise unsupported(version or "none", list(known))
        # An unsupported version is a 400, and so is a missing session id (2025-11-25, basic/transports).
        if version is not None and version not in known:
            raise Refusal(400, unsupported(version, list(known)).message)
        id = exchange.headers.get(SESSION_ID)
        if self._finder is None or id is None:
            then(self._find(exchange, id, HttpSession))
        else:
            self._finder.find(exchange, id, request.id if request else None, then)

    def _find(self, exchange: Exchange, id: str | None, kind: type[_S]) -> _S:
        if id is None:
            raise Refusal(
                400, "The request names no session. Send initialize first, and then its Mcp-Session-Id"
            )
        session = self.sessions.get(id)
        # Another user's session is reported as unknown, so that a stolen id is of no use.
        if not isinstance(session, kind) or session.principal != exchange.principal:
            raise no_such_session()
        return session

    def take_place(self, principal: Principal | None) -> None:
        """For a session that is about to open. Raises `Refusal` when there is no room."""
        try:
            self._places.take(1, principal)
        except ProtocolError:
            raise busy("http_sessions", self._places.limit) from None

    def forget(self, session: HttpSession | LegacySession) -> None:
        self.sessions.pop(session.session.id, None)
        self._places.give_back(1, session.principal)

    def check_open(self) -> None:
        if self.draining or self._stateless.session.closed:
            raise Refusal(503, "The server is shutting down", INTERNAL_ERROR, {"retry-after": "1"})
