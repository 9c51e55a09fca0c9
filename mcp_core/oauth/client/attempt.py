"""One request to a protected server, sent again as often as a new token or nonce gives it a chance."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from ...bindings.http_client.fetch import HttpRequest, HttpResponse
from ...errors import CallError
from .challenge import Challenge, read_challenge
from .errors import NotOAuth
from .records import Grant

if TYPE_CHECKING:
    from .authorizer import Authorizer

_SENDS = 6
_LOGINS = 2


class Attempt:
    """The `AuthAttempt` of an `Authorizer`.

    It calls `send` whenever `request` is signed and should go out; pass each response to `retries`. It calls
    `give_up` if no token can be had. With `may_ask`, it may send the user to a browser.
    """

    def __init__(
        self,
        authorizer: Authorizer,
        request: HttpRequest,
        send: Callable[[], None],
        give_up: Callable[[CallError | HttpResponse], None],
        *,
        may_ask: bool,
    ) -> None:
        self.request = request
        self.challenge: Challenge | None = None
        self.sent: Grant | None = None
        self.logins = _LOGINS if may_ask else 0
        """How many more logins this request may start."""
        self.released_at = -math.inf
        """When it last stopped waiting for the user; infinite while it waits."""
        self._authorizer = authorizer
        self._send = send
        self._give_up = give_up
        self._refusal: HttpResponse | None = None
        self._sends = 0
        self._fresh = False
        self._nonce: str | None = None

    def start(self) -> None:
        self._authorizer.admit(self)

    def cancel(self) -> None:
        self._authorizer.forget(self)
        self._send = lambda: None  # Its transfer holds it, and the two must not keep each other.

    def go(self, *, fresh: bool = False) -> None:
        self._sends += 1
        self._fresh = fresh
        self.sign()
        self._send()

    def give_up(self, error: CallError) -> None:
        self._give_up(self._refusal if isinstance(error, NotOAuth) and self._refusal else error)

    def sign(self) -> None:
        self.sent, self._nonce = self._authorizer.sign(self.request), self._authorizer.nonce

    def retries(self, response: HttpResponse) -> bool:
        """Whether the attempt goes on.

        If not, the response is final. Our token is removed from an error's body.
        """
        authorizer, sent = self._authorizer, self.sent
        authorizer.take_nonce(response)
        challenge = read_challenge(response)
        if challenge is not None and not response.body:
            response.body = f"{challenge.error} {challenge.description}".strip().encode()
        if sent is not None and response.status >= 300:
            response.body = response.body.replace(sent.access_token.encode(), b"[token]")
        # Retries must be limited (2026-07-28, basic/authorization, Step-Up Authorization Flow).
        if challenge is None or self._sends >= _SENDS or authorizer.closed:
            return False
        self.challenge, self._refusal = challenge, response
        # The server may demand a nonce in the proof (RFC 9449, section 9).
        wants_nonce = challenge.error == "use_dpop_nonce"
        if sent and sent.bound and wants_nonce and self._nonce != authorizer.nonce:
            self.go(fresh=self._fresh)
        elif authorizer.has_other_than(sent):
            self.go()
        elif wants_nonce or self._renewal_is_useless(challenge):
            return False
        else:
            authorizer.renew_for(self)
        return True

    def _renewal_is_useless(self, challenge: Challenge) -> bool:
        if challenge.step_up:
            return self.sent is not None and set(challenge.scopes) <= set(self.sent.terms.scopes)
        return self._fresh
