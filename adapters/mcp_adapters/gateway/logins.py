"""Backends at a URL, some of which are reached with what `mcp-sansio login` has stored."""

import time
from collections.abc import Callable, Mapping
from typing import Any

import attrs

from mcp_core import Limits
from mcp_core.bindings.http_client.choice import binding_for_url
from mcp_core.bindings.pipe_client import ClientBinding
from mcp_core.gateway import BackendSpec
from mcp_core.machine.agenda import Agenda
from mcp_core.oauth.client import Authorizer, OAuthSettings

from ..cookies import CookieJar
from ..oauth.client import FileCredentials, OAuth


def stored_logins() -> OAuth:
    """Nobody sits in front of a gateway, so it never opens a browser."""
    return OAuth(store=FileCredentials(), interactive=False)


def login_settings(
    params: Any, flag: Callable[[str, bool], bool], text: Callable[[Any, str], str]
) -> OAuthSettings:
    """An entry's options for its login. `flag` reads a field of the entry, and `text` expands a value."""
    if isinstance(params, Mapping):
        what = 'a value in "authorize_params"'
        params = {name: None if value is None else text(value, what) for name, value in params.items()}
    return OAuthSettings(
        interactive=False,
        assume_pkce=flag("assume_pkce", False),
        send_resource=flag("send_resource", True),
        authorize_params=params,
    )


@attrs.frozen(kw_only=True)
class RemoteSpec(BackendSpec):
    """A backend at a URL. Each connection to it has cookies of its own."""

    def binding(self, agenda: Agenda, limits: Limits) -> ClientBinding:
        assert self.url is not None
        return binding_for_url(
            self.url,
            self.headers,
            proxies=self.proxies,
            auth=self._authorizer(self.url),
            cookies=CookieJar(),
            wall_clock=time.time,
            limits=limits,
            agenda=agenda,
        )

    def _authorizer(self, url: str) -> Authorizer | None:
        return None


@attrs.frozen(kw_only=True)
class LoggedInSpec(RemoteSpec):
    """A backend at a URL, whose requests carry the token of a stored login."""

    login: OAuthSettings

    def _authorizer(self, url: str) -> Authorizer:
        return Authorizer(url, self.login)
