"""Backends that are reached with what `mcp-sansio login` has stored."""

import attrs

from mcp_core import Limits
from mcp_core.bindings.http_client.choice import binding_for_url
from mcp_core.bindings.pipe_client import ClientBinding
from mcp_core.gateway import BackendSpec
from mcp_core.machine.agenda import Agenda

from ..oauth.client import FileCredentials, OAuth


def stored_logins() -> OAuth:
    """Nobody sits in front of a gateway, so it never opens a browser."""
    return OAuth(store=FileCredentials(), interactive=False)


@attrs.frozen(kw_only=True)
class LoggedInSpec(BackendSpec):
    """A backend at a URL, whose requests carry the token of a stored login."""

    def binding(self, agenda: Agenda, limits: Limits) -> ClientBinding:
        assert self.url is not None
        auth = stored_logins()._for(self.url)
        return binding_for_url(
            self.url, self.headers, proxies=self.proxies, auth=auth, limits=limits, agenda=agenda
        )
