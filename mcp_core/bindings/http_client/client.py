"""The Streamable HTTP client, which falls back on legacy SSE and recovers by itself."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from ...actions import Send, Violation
from ...client.call import Call
from ...errors import CallError, Misuse
from ...machine.agenda import Agenda, Timer
from ...machine.requests import Request
from ...protocol.lists import KINDS
from ...protocol.meta import VERSION
from ...protocol.routing_headers import derive, mirrors
from ...wire.codec import member
from ...wire.frames import Frame
from ...wire.sse import Event
from ..headers import JSON, PROTOCOL_VERSION, SESSION_ID, SSE, Headers
from ..pipe_client import ClientBinding
from ..urls import Url
from .auth import Auth, AuthorizedTransfer
from .cookies import Cookies, hide
from .fetch import Ending, HttpRequest, HttpResponse, Traffic, Transfer, Transport
from .get_streams import LegacyStream, SessionStream
from .post import INITIALIZED, RESENT, Post
from .request_headers import is_header_value, own_headers

if TYPE_CHECKING:
    from ...client.session import ClientSession

_LOG = "notifications/message"
_OPENERS = ("server/discover", "initialize")
_REPEATABLE = frozenset(
    {*_OPENERS, *RESENT, "ping", "subscriptions/listen", "resources/subscribe", "tasks/get", "tasks/result"}
    | {kind.method for kind in KINDS.values()}
)
# Later messages depend on these, and HTTP keeps no order between requests, so the later ones wait.
_BARRIERS = (INITIALIZED, "logging/setLevel", "resources/unsubscribe")


class HttpClient(ClientBinding):
    """A client's binding for an HTTP library: each request comes out as an `Open` of a `Fetch`.

    With a `Pool` as its `transport`, sockets come out instead.
    `message_path` replaces the path that a legacy SSE server names for its messages, for one that is
    mounted under a prefix and does not know it. Cookies are kept only in a jar given as `cookies`.
    `wall_clock` is for a `Retry-After` date in a response that has no `Date`.
    """

    def __init__(
        self,
        url: str,
        headers: Mapping[str, str] | None = None,
        *,
        transport: Transport | None = None,
        message_path: str | None = None,
        auth: Auth | None = None,
        cookies: Cookies | None = None,
        wall_clock: Callable[[], float] | None = None,
        agenda: Agenda | None = None,
    ) -> None:
        super().__init__(transport.agenda if transport else agenda)
        self.url = Url.parse(url)
        self.headers = own_headers(self.url, headers, oauth=auth is not None)
        self.auth = auth
        self.message_path = message_path
        self.session_id: str | None = None
        self.generation = 0
        """Counts sessions, so that a late response from an old one is not applied to the current one."""
        self.posts: dict[Post, None] = {}
        self.legacy: LegacyStream | None = None
        self.refused_login: CallError | None = None
        """The probe's refusal, if the user had just logged in. The handshake does not ask them again."""
        self._transport = transport or Transport(self.agenda)
        self._transport.cookies, self._transport.wall_clock = cookies, wall_clock
        self._version: str | None = None
        self._by_request: dict[Request[Call], Post] = {}
        self._held: dict[Post, None] = {}
        self._barrier: Post | None = None
        self._stream: SessionStream | None = None
        self._deletion: Transfer | None = None
        self._connecting = Timer(self.agenda, lambda: self.session.connection_made(now=self.agenda.now))
        self._barrier_timer = Timer(self.agenda, lambda: self.unblock(self._barrier))
        self._closing = Timer(self.agenda, self._abandon)

    @property
    def exchanges(self) -> bool:  # type: ignore[override]
        return self.legacy is None or self.legacy.endpoint is None

    @property
    def agreed(self) -> bool:
        return self._version is not None

    @property
    def listening(self) -> bool:
        return self._stream is not None and self._stream.open

    @property
    def may_hear(self) -> bool:
        """The GET stream is open, or may be: many servers send no head until the first event."""
        return self._stream is not None and self._stream.pending

    @property
    def secrets(self) -> tuple[str, ...]:
        cookies = self._transport.cookies
        return (*(self.auth.secrets if self.auth else ()), *(cookies.secrets if cookies else ()))

    # As the session's link.

    def start(self, session: ClientSession, *, now: float) -> None:
        if self.auth is not None:
            self.auth.attach(session)
        super().start(session, now=now)

    def held_until(self, route: Request[Call] | None) -> float:
        if route is not None and route in self._by_request:
            return self._by_request[route].held_until
        return super().held_until(route) if self.auth is None else self.auth.held_until

    def connect(self) -> None:
        self._connecting.start(0)

    def ready(self) -> None:
        self._version = self.session.revision.name
        if self.session.revision.stateless:
            self.session_id = None

    def send(self, send: Send) -> None:
        post, limits = Post(self, send), self.session.limits
        # Each open call may have a request and its cancellation on the way.
        if post.request is None and len(self.posts) >= 2 * (limits.running_calls + limits.waiting_calls):
            reason = f"too many are on their way: the limit waiting_calls is {limits.waiting_calls}"
            self.agenda.emit(Violation("undelivered", f"{post.method or 'an answer'} was dropped; {reason}"))
            return
        self.posts[post] = None
        if post.request is not None:
            self._by_request[post.request] = post
        if not self.agreed and post.method not in (None, *_OPENERS):
            post.put_back()
        elif self._barrier is None:
            self._launch(post)
        else:
            self._held[post] = None

    def release(self, route: Request[Call] | None) -> None:
        if route is not None and route in self._by_request:
            self._by_request[route].stop()

    def disconnect(self) -> None:
        """Forget the session.

        Requests in flight run to their end, and unsent ones wait for the next session.
        """
        self.generation += 1
        self.session_id = self._version = self._barrier = self.refused_login = None
        self._barrier_timer.stop()
        self._stop_streams()
        for post in self._held:
            post.put_back()
        self._held.clear()

    def close(self, session: Any) -> None:
        self._connecting.stop()
        self._barrier = None
        self._barrier_timer.stop()
        self._transport.close()
        if self.auth is not None:
            self.auth.close()
        self._closing.start(session.limits.exit_timeout)  # We may never have been started.
        for post in [post for post in self.posts if post.request is not None or not post.in_flight]:
            post.stop()
        self._delete_session()
        super().close(session)

    # For its posts and streams.

    def read(self, frame: Frame) -> Any:
        """A message. In an error, a log or a broken one, all of which get logged, cookies are hidden."""
        message = super().read(frame)
        if type(message) is dict and "error" not in message and message.get("method") != _LOG:
            return message
        if type(message) is list or not isinstance(frame, bytes):
            return message
        hidden = self.hide_cookies(frame)
        return message if hidden == frame else super().read(hidden)

    def hide_cookies(self, text: bytes) -> bytes:
        return text if self._transport.cookies is None else hide(text, self._transport.cookies.secrets)

    def check_label(self, transfer: Transfer) -> None:
        if transfer.mislabelled:
            self.tolerate("content-type", f"an event stream is not marked as {SSE}")

    def transfer(
        self,
        request: HttpRequest,
        on_end: Callable[[Ending], None],
        on_event: Callable[[Event], None] | None = None,
        on_head: Callable[[HttpResponse], None] | None = None,
        *,
        may_ask: bool = False,
    ) -> Transfer:
        """Start a request. With `may_ask`, a challenge may send the user to a browser to log in."""
        transport, limits = self._transport, self.session.limits
        if self.auth is None:
            return Transfer(transport, limits, request, on_end, on_event, on_head)
        return AuthorizedTransfer(
            self.auth, transport, limits, request, on_end, on_event, on_head, may_ask=may_ask
        )

    def request_for(self, send: Send) -> HttpRequest:
        # A POST must accept both kinds of response (2025-11-25, basic/transports, Sending Messages).
        headers = {**self._common_headers(), "content-type": JSON, "accept": f"{JSON}, {SSE}"}
        method, params = member(send.message, "method"), member(send.message, "params") or {}
        request: Request[Call] | None = send.route
        call = request.call if request else None
        version = member(params, "_meta", VERSION) or self.session.requests.meta.get(VERSION)
        if method is not None and type(version) is str and is_header_value(version):
            # Headers repeat parts of the body, so that proxies can route by them (SEP-2243).
            headers[PROTOCOL_VERSION] = version
            headers.update(derive(method, params, _mirrors(call.listed if call else None)))
        url = self.legacy.endpoint if self.legacy and self.legacy.endpoint else self.url
        traffic: Traffic = "notices" if request is None else "calls" if call and not call.stream else None
        return HttpRequest("POST", url, headers, send.data, method in _REPEATABLE, traffic)

    def stream_request(self, last_id: str | None) -> HttpRequest:
        headers = {**self._common_headers(), "accept": SSE, "cache-control": "no-cache"}
        if last_id is not None and is_header_value(last_id):
            headers["last-event-id"] = last_id
        return HttpRequest("GET", self.url, headers, repeatable=True)

    def done(self, post: Post) -> None:
        self.posts.pop(post, None)
        self._held.pop(post, None)
        if post.request is not None and self._by_request.get(post.request) is post:
            del self._by_request[post.request]
        self.unblock(post)
        if self._closing.running:
            self._delete_session()

    def unblock(self, post: Post | None) -> None:
        if post is None or post is not self._barrier or self.session.closed:
            return
        self._barrier = None
        self._barrier_timer.stop()
        if post.method == INITIALIZED and self._stream is None and self.exchanges:
            self._stream = SessionStream(self)
        while self._held and self._barrier is None:
            held = next(iter(self._held))
            del self._held[held]
            self._launch(held)

    def lose_session(self, generation: int, request: Request[Call] | None, error: CallError) -> None:
        """Start a new handshake (2025-11-25, basic/transports, Session Management).

        Many requests may find that the session is gone, and only the first of them starts one.
        """
        now = self.agenda.now
        if generation == self.generation:
            self.session.session_lost(request, error, now=now)
        elif request is not None:
            self.session.request_refused(request, error, now=now)

    def lose_connection(self, error: CallError) -> None:
        self.disconnect()
        for post in list(self.posts):
            post.stop()
        self.session.connection_lost(error, now=self.agenda.now)

    def try_legacy(self, initialize: Send, refusal: CallError) -> None:
        """Try the URL as HTTP+SSE (2025-11-25, basic/transports, Backwards Compatibility)."""

        def settled(error: CallError | None) -> None:
            if error is None:
                self.send(initialize)
            else:
                self._stop_streams()
                self.session.request_failed(initialize.route, error, now=self.agenda.now)

        if self.legacy is None:
            self.legacy = LegacyStream(self, refusal, settled)
        else:
            settled(refusal)

    def _launch(self, post: Post) -> None:
        if post.method in _BARRIERS:
            self._barrier = post
            self._barrier_timer.start(self.session.limits.ack_timeout)
        post.start()

    def _common_headers(self) -> Headers:
        # Both go with every later request (2025-11-25, basic/transports, Session Management and Protocol
        # Version Header).
        headers = {**self.headers}
        if self._version is not None:
            headers[PROTOCOL_VERSION] = self._version
        if self.session_id is not None:
            headers[SESSION_ID] = self.session_id
        return headers

    def _stop_streams(self) -> None:
        for stream in (self._stream, self.legacy):
            if stream is not None:
                stream.stop()
        self._stream = self.legacy = None

    def _delete_session(self) -> None:
        """When the last POST is done, send DELETE (2025-11-25, basic/transports, Session Management)."""
        if self.posts or self._deletion is not None:
            return
        self._stop_streams()
        if self.session_id is None:
            self._closing.stop()
        else:
            request = HttpRequest("DELETE", self.url, self._common_headers(), repeatable=True)
            self._deletion = self.transfer(request, lambda ending: self._abandon())

    def _abandon(self) -> None:
        self._closing.stop()
        self._stop_streams()
        for post in list(self.posts):
            post.stop()
        if self._deletion is not None:
            self._deletion.cancel()
        self._deletion = self.session_id = None


def _mirrors(tool: object) -> tuple[tuple[str, tuple[str, ...]], ...]:
    try:
        return mirrors(member(tool, "inputSchema"))
    except Misuse:  # The tool was listed in the handshake era, where `x-mcp-header` is not validated.
        return ()
