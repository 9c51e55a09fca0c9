"""How peers introduce themselves: by the handshake, or by discovery."""

from attrs import Factory, define

from .base import Model
from .capabilities import ClientCapabilities, ServerCapabilities
from .common import CacheableResult, Params, Result
from .display import Icon


@define(repr=False)
class Implementation(Model):
    """The program at one end, in its own words."""

    name: str
    version: str = ""
    title: str | None = None
    description: str | None = None
    website_url: str | None = None
    icons: list[Icon] | None = None


@define(repr=False)
class InitializeRequestParams(Params):
    """The parameters of `initialize`, with which a client opens the handshake."""

    protocol_version: str
    client_info: Implementation
    capabilities: ClientCapabilities = Factory(ClientCapabilities)


@define(repr=False)
class InitializeResult(Result):
    """The server's half of the handshake, with the revision that it chose."""

    protocol_version: str
    server_info: Implementation
    capabilities: ServerCapabilities = Factory(ServerCapabilities)
    instructions: str | None = None


@define(repr=False)
class DiscoverResult(CacheableResult):
    """The result of `server/discover`: a stateless server's revisions and capabilities."""

    supported_versions: list[str]
    capabilities: ServerCapabilities = Factory(ServerCapabilities)
    instructions: str | None = None
