"""What the network bindings need from whoever holds a client's credentials, and how they use it."""

from collections.abc import Callable
from typing import Protocol

from ...client.session import ClientSession
from ...errors import CallError
from ...limits import Limits
from ...wire.sse import Event
from .fetch import Ending, HttpRequest, HttpResponse, Transfer, Transport


class AuthAttempt(Protocol):
    """One request, which is sent again for as long as new credentials may get it accepted."""

    request: HttpRequest
    released_at: float
    """When it last stopped waiting for the user to log in; infinite while it waits."""

    def start(self) -> None:
        """Sign the request and send it, at once or when there is a token."""

    def cancel(self) -> None:
        """Stop waiting for a token."""

    def sign(self) -> None:
        """Put the current credentials in the request's headers."""

    def retries(self, response: HttpResponse) -> bool:
        """Whether the attempt goes on after this response. If not, the response is final."""


class Auth(Protocol):
    """The credentials of one session. `mcp_core.oauth.client.Authorizer` implements it."""

    @property
    def held_until(self) -> float:
        """The time from which timeouts count. They do not run while the user is logging in."""

    @property
    def secrets(self) -> tuple[str, ...]:
        """The tokens that it holds, so that they can be removed from text that quotes a server."""

    def attach(self, session: ClientSession) -> None:
        """Called before the first attempt, with the session that the binding serves."""

    def attempt(
        self,
        request: HttpRequest,
        send: Callable[[], None],
        give_up: Callable[[CallError | HttpResponse], None],
        *,
        may_ask: bool,
    ) -> AuthAttempt:
        """Make an attempt, which calls `send` each time that `request` is signed and should go out.

        It calls `give_up` if no token can be had. With `may_ask`, it may send the user to a browser.
        """

    def close(self) -> None:
        """Stop getting tokens. Requests that are still made carry the current one."""


class AuthorizedTransfer(Transfer):
    """A transfer that carries the session's token, and answers challenges before it reports an ending.

    A request that was challenged has not run, so it is safe to send again whatever its method.
    """

    def __init__(
        self,
        auth: Auth,
        transport: Transport,
        limits: Limits,
        request: HttpRequest,
        on_end: Callable[[Ending], None],
        on_event: Callable[[Event], None] | None,
        on_head: Callable[[HttpResponse], None] | None,
        *,
        may_ask: bool,
    ) -> None:
        self._attempt = auth.attempt(request, self._send, on_end, may_ask=may_ask)
        self._held = True
        super().__init__(transport, limits, request, on_end, on_event, on_head)

    @property
    def may_have_arrived(self) -> bool:
        return not self._held and super().may_have_arrived

    @property
    def held_until(self) -> float:
        return min(self._attempt.released_at, self.agenda.now)

    def cancel(self) -> None:
        self._attempt.cancel()
        if not self._held:
            super().cancel()

    def _start(self) -> None:
        if self._held:
            self._attempt.start()
        else:  # After a redirect, sign again: a DPoP proof names the URL (RFC 9449, section 4.2).
            self._attempt.sign()
            self._send()

    def _send(self) -> None:
        self._held = False
        super()._start()

    def _end(self, ending: Ending) -> None:
        if isinstance(ending, HttpResponse):
            self._held = True
            if self._attempt.retries(ending):
                return
            self._held = False
        super()._end(ending)
