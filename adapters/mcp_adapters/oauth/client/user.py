"""A user's own login, in a browser."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, TypeVar, Unpack

from mcp_core import Limits, Misuse
from mcp_core.bindings.urls import is_loopback
from mcp_core.limits import DEFAULT_LIMITS
from mcp_core.oauth import client as flows
from mcp_core.oauth.client import AuthError, PendingLogin, Site
from mcp_core.oauth.client.effects import Effect, Flow, Listen, Visit
from mcp_core.oauth.issuers import check_secure
from mcp_core.principal import check_scopes

from .auth import Auth, Options
from .running import Network, Run

if TYPE_CHECKING:
    from ssl import SSLContext

_T = TypeVar("_T")
_NOBODY_LISTENS = "http://127.0.0.1:1456/callback"


class OAuth(Auth):
    """Logs the user in when a server asks for it, and keeps them logged in.

    `open_browser(url)` shows the login page, and a listener on loopback takes the redirect: on any free port,
    or at `redirect_uri`. With `ask_address` there is no listener: it is given the page's URL, and returns the
    address at which the user ended up. With `interactive=False` a call raises `LoginRequired` instead.

    `assume_pkce` allows an issuer whose metadata says nothing of PKCE. `authorize_params` are added to the
    login page's URL, where None leaves a parameter out.

    The methods block. `tls`, `proxy` and `limits` are for them; a client's logins use that client's own.
    """

    def __init__(
        self,
        *,
        open_browser: Callable[[str], object] | None = None,
        ask_address: Callable[[str], str] | None = None,
        redirect_uri: str | None = None,
        interactive: bool = True,
        assume_pkce: bool = False,
        authorize_params: Mapping[str, str | None] | None = None,
        tls: SSLContext | None = None,
        proxy: str | bool = True,
        limits: Limits = DEFAULT_LIMITS,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(
            options, interactive=interactive, assume_pkce=assume_pkce, authorize_params=authorize_params or {}
        )
        if redirect_uri is not None:
            url = check_secure(redirect_uri, "the redirect_uri")
            if interactive and ask_address is None and (url.secure or not is_loopback(url.host)):
                raise Misuse("only an http:// redirect_uri on loopback can be listened on")
        self._open_browser = open_browser or _open_browser
        self._ask_address = ask_address
        self._redirect_uri = redirect_uri
        self._network = Network(tls, proxy, limits)

    def login(self, url: str, *, scopes: Iterable[str] = ()) -> None:
        """Log in now, whatever is stored. The scopes of an earlier login are kept."""
        self._run(flows.log_in(Site.at(url, self.settings), check_scopes(scopes)))

    def logout(self, url: str) -> bool:
        """Erase the server's tokens, and revoke them if that can be done. Says whether there was a login."""
        return self._run(flows.log_out(Site.at(url, self.settings)))

    def begin_login(self, url: str, *, scopes: Iterable[str] = ()) -> PendingLogin:
        """For a web host: keep the record, and redirect the user to its `url`."""
        if self._redirect_uri is None:
            raise Misuse("begin_login needs the redirect_uri at which the application takes the user back")
        return self._run(
            flows.begin_login(Site.at(url, self.settings), self._redirect_uri, check_scopes(scopes))
        )

    def finish_login(self, pending: PendingLogin, address: str) -> None:
        """Store the tokens, in any process. `address` is where the user came back, or just its query."""
        self._run(flows.finish_login(self.settings, pending, address))

    def _run(self, flow: Flow[_T]) -> _T:
        with Run(self, self._network) as run:
            return run.complete(flow)

    def _consult(self, effect: Effect, run: Run) -> str:
        if isinstance(effect, Listen):
            if self._ask_address is not None:
                return self._redirect_uri or _NOBODY_LISTENS
            return self._listen(effect.previous, run)
        assert isinstance(effect, Visit)
        if self._ask_address is not None:
            return self._ask_address(effect.url)
        timeout = run.limits.login_timeout
        return str(
            run.listener.wait(effect.state, lambda: self._open_browser(effect.url), timeout, run.cancelled)
        )

    def _listen(self, previous: str | None, run: Run) -> str:
        from .redirects import ANY_PORT, RedirectListener

        again = previous if previous and previous.startswith("http://127.0.0.1:") else ANY_PORT
        try:
            listener = RedirectListener(self._redirect_uri or again)
        except AuthError:
            if self._redirect_uri is not None:
                raise
            listener = RedirectListener(ANY_PORT)
        run.listener = run.enter_context(listener)
        return listener.uri


def _open_browser(url: str) -> bool:
    import webbrowser

    return webbrowser.open(url)
