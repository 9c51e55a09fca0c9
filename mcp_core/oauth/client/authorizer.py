"""A session's token: signs its requests, and holds back only those that need a better one."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from ...actions import Violation
from ...bindings.http_client.fetch import HttpRequest, HttpResponse
from ...errors import AuthError, CallError, LoginRequired
from ..issuers import is_secure
from .attempt import Attempt
from .challenge import Challenge
from .errand import Errand
from .login import ask_user
from .records import Grant
from .renewal import Obtained, Renewal, UserNeeded, recover, resume
from .settings import OAuthSettings
from .signing import DpopKey
from .site import Site, as_http

if TYPE_CHECKING:
    from ...client.session import ClientSession

_REFRESH_INTERVAL = 5
"""The seconds between attempts to refresh a token that has not yet expired."""


class Authorizer:
    """Pass it to a network binding as `auth`. One renewal runs at a time, and beside it at most one login."""

    def __init__(self, url: str, settings: OAuthSettings) -> None:
        self.site = Site.at(url, settings)
        self.closed = False
        self.nonce: str | None = None
        self._released_at = -math.inf
        """When the last login ended; infinite during one."""
        self._grant: Grant | None = None
        self._key: DpopKey | None = None
        self._loaded = False
        self._clock_offset = 0.0
        self._next_refresh_at = -math.inf
        self._renewal: Errand | None = None
        self._renewing: dict[Attempt, None] = {}
        self._login: Errand | None = None
        self._asking: dict[Attempt, None] = {}
        self._failed_login_call = 0
        """The newest call that was open when a login failed. Only a later one may start another."""
        self._faults: tuple[str, ...] = ()
        """Those of the last discovery. Every challenge would find them again."""

    @property
    def held_until(self) -> float:
        """The time from which timeouts count. They do not run while the user is logging in."""
        return min(self._released_at, self._agenda.now)

    @property
    def secrets(self) -> tuple[str, ...]:
        """The tokens that it holds, so that they can be removed from text that quotes a server."""
        grant = self._grant
        return tuple(filter(None, (grant.access_token, grant.refresh_token))) if grant else ()

    def attach(self, session: ClientSession) -> None:
        self._session, self._agenda = session, session.agenda
        self._entropy, self._login_timeout = session.entropy, session.limits.login_timeout

    def attempt(
        self,
        request: HttpRequest,
        send: Callable[[], None],
        give_up: Callable[[CallError | HttpResponse], None],
        *,
        may_ask: bool,
    ) -> Attempt:
        return Attempt(self, request, send, give_up, may_ask=may_ask)

    def close(self) -> None:
        """Stop getting tokens.

        Requests that are still made, such as the final DELETE, carry the current one.
        """
        self.closed = True
        for errand in (self._renewal, self._login):
            if errand is not None:
                errand.cancel()
        self._renewing.clear()
        self._asking.clear()

    # For attempts.

    def admit(self, attempt: Attempt) -> None:
        grant, now = self._grant, self._agenda.now
        if not self.closed:
            if not self._loaded or (grant is not None and grant.expired(self._wall)):
                self.renew_for(attempt)
                return
            if (
                grant is not None
                and grant.due(self._wall)
                and self._renewal is None
                and now >= self._next_refresh_at
            ):
                self._start_renewal(None)
        attempt.go()

    def renew_for(self, attempt: Attempt) -> None:
        self._renewing[attempt] = None
        if self._renewal is None:
            self._start_renewal(attempt.challenge)

    def forget(self, attempt: Attempt) -> None:
        self._renewing.pop(attempt, None)
        self._asking.pop(attempt, None)

    def has_other_than(self, sent: Grant | None) -> bool:
        return self._grant is not None and (sent is None or sent.access_token != self._grant.access_token)

    def take_nonce(self, response: HttpResponse) -> None:
        self.nonce = response.headers.get("dpop-nonce", self.nonce)

    def sign(self, request: HttpRequest) -> Grant | None:
        grant, url = self._grant, as_http(request.url)
        request.headers.pop("authorization", None)
        request.headers.pop("dpop", None)
        # A token goes only to the server that it is for (2026-07-28, basic/authorization, Token Handling).
        if grant is None or url.origin != self.site.url.origin or not is_secure(url):
            return None
        token = grant.access_token
        request.headers["authorization"] = f"{'Bearer' if self._key is None else 'DPoP'} {token}"
        if self._key is not None:
            unique = self._entropy.take(16)
            request.headers["dpop"] = self._key.proof(
                request.method, url, unique, self._wall, self.nonce, token
            )
        return grant

    # Errands.

    @property
    def _wall(self) -> float:
        return self._agenda.now + self._clock_offset

    def _start_renewal(self, challenge: Challenge | None) -> None:
        token = self._grant.access_token if self._grant else None
        flow = resume(self.site) if challenge is None else recover(self.site, challenge, token)
        on_end = functools.partial(self._renewed, challenge, self._grant)
        self._renewal = Errand(self._agenda, flow, on_end, attended=False, timeout=self._login_timeout)

    def _renewed(
        self,
        challenge: Challenge | None,
        before: Grant | None,
        outcome: Renewal | CallError,
        wall: float | None,
    ) -> None:
        self._renewal, self._next_refresh_at = None, self._agenda.now + _REFRESH_INTERVAL
        if isinstance(outcome, Obtained | UserNeeded) and challenge is not None:
            self._report(outcome.faults if isinstance(outcome, Obtained) else outcome.provider.faults)
        # A login finished first, and its grant is newer.
        if self._grant is not before and self._grant is not None:
            outcome = Obtained(self._grant, False)
        outcome = self._take(outcome, wall)
        if outcome is None or (isinstance(outcome, UserNeeded) and not (challenge and challenge.step_up)):
            self._adopt(None)
        self._loaded = self._loaded or not isinstance(outcome, CallError)
        for attempt in list(self._renewing):
            if attempt not in self._renewing:
                continue  # Handling an earlier attempt has cancelled this one.
            del self._renewing[attempt]
            answered = attempt.challenge == challenge
            if isinstance(outcome, Obtained) and (answered or self.has_other_than(attempt.sent)):
                attempt.go(fresh=outcome.fresh)
            elif attempt.challenge is None and not isinstance(outcome, CallError):
                attempt.go()
            elif not answered:
                self.renew_for(attempt)
            elif isinstance(outcome, UserNeeded):
                self._ask(attempt, outcome)
            elif isinstance(outcome, CallError):
                attempt.give_up(outcome)

    def _report(self, faults: tuple[str, ...]) -> None:
        for fault in faults:
            if fault not in self._faults:
                self._agenda.emit(Violation("oauth-metadata", fault))
        self._faults = faults

    def _ask(self, attempt: Attempt, needed: UserNeeded) -> None:
        if self._login is None:
            # A browser opens only for a call that somebody waits for, and never for work in the background.
            if not (
                self.site.settings.interactive
                and attempt.logins
                and self._newest_call > self._failed_login_call
            ):
                scopes = attempt.challenge.scopes if attempt.challenge else ()
                attempt.give_up(LoginRequired(str(self.site.url), scopes))
                return
            flow, timeout = ask_user(needed), self._login_timeout
            self._login = Errand(self._agenda, flow, self._logged_in, attended=True, timeout=timeout)
            attempt.logins -= 1
        self._asking[attempt] = None
        attempt.released_at = self._released_at = math.inf

    def _logged_in(self, outcome: Renewal | CallError, wall: float | None) -> None:
        self._login, self._released_at = None, self._agenda.now
        outcome = self._take(outcome, wall)
        if isinstance(outcome, CallError):
            self._failed_login_call = self._newest_call
        for attempt in list(self._asking):
            if attempt in self._asking:
                del self._asking[attempt]
                attempt.released_at = self._agenda.now
                attempt.give_up(outcome) if isinstance(outcome, CallError) else attempt.go(fresh=True)

    @property
    def _newest_call(self) -> int:
        return next(reversed(self._session.outbound.calls), None) or 0

    def _take(self, outcome: Renewal | CallError, wall: float | None) -> Renewal | CallError:
        if wall is not None:
            self._clock_offset = wall - self._agenda.now
        if isinstance(outcome, Obtained):
            try:
                self._adopt(outcome.grant)
            except AuthError as error:
                return error
        return outcome

    def _adopt(self, grant: Grant | None) -> None:
        self._key = DpopKey(grant.dpop_key) if grant and grant.bound and grant.dpop_key else None
        before, self._grant = self._grant, grant
        if self._loaded and (before and before.identity) != (grant and grant.identity):
            self._session.credentials_changed(now=self._agenda.now)
