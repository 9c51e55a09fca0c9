"""Servers, clients and the gateway, on top of `mcp_core`, with the errors and events that they give.

Names are loaded when they are first used, so that a server does not pay for the client, nor a program
without an event loop for anyio.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mcp_core import (
        Asked,
        BadResponse,
        CallCancelled,
        CallError,
        CallTimeout,
        CatalogChanged,
        Completed,
        Connected,
        ConnectionLost,
        Disconnected,
        ElicitationCompleted,
        Failed,
        HttpError,
        InputRequired,
        LimitExceeded,
        Limits,
        Logged,
        McpError,
        Misuse,
        Notified,
        Principal,
        Progressed,
        ProtocolError,
        RemoteError,
        ResourceNotFound,
        ResourceUpdated,
        Started,
        Stderr,
        StreamLost,
        TaskChanged,
        ToolError,
        Unsupported,
        UrlElicitationRequired,
        Violation,
    )
    from mcp_core.bindings.http_server.settings import HttpSettings
    from mcp_core.oauth.client import (
        AuthError,
        CredentialStoreError,
        IdentityProvider,
        LoginRequired,
        PendingLogin,
    )
    from mcp_core.oauth.server import Introspection, InvalidToken, JwtVerifier, Protection, StaticTokens

    from .aio.client import Client, Events, ToolCall
    from .app.callbacks import asking_call, asking_server
    from .app.context import Answer, BlockingContext, Context
    from .app.events import Event, Overflow
    from .app.listing import Listing
    from .app.routes import Request, Response
    from .app.typed import Header
    from .gateway import ConfigError, Gateway
    from .group.aio import ClientGroup, GroupEvents
    from .group.servers import GroupEvent, ServerStatus
    from .oauth.client import (
        Auth,
        ClientCredentials,
        CredentialStore,
        EnterpriseIdentity,
        FileCredentials,
        MemoryCredentials,
        OAuth,
        WorkloadIdentity,
    )
    from .processes import Command
    from .server import Server
    from .stores import MemoryStore, Store, StoreError, open_store
    from .telemetry import Telemetry

_HOMES = {
    "mcp_core.bindings.http_server.settings": "HttpSettings",
    "mcp_core.oauth.client": "CredentialStoreError IdentityProvider PendingLogin",
    "mcp_core.oauth.server": "Introspection InvalidToken JwtVerifier Protection StaticTokens",
    ".aio.client": "Client Events ToolCall",
    ".app.context": "Answer BlockingContext Context",
    ".app.callbacks": "asking_call asking_server",
    ".app.events": "Event Overflow",
    ".app.listing": "Listing",
    ".app.routes": "Request Response",
    ".server": "Server",
    ".app.typed": "Header",
    ".gateway": "ConfigError Gateway",
    ".group.aio": "ClientGroup GroupEvents",
    ".group.servers": "GroupEvent ServerStatus",
    ".oauth.client": "Auth ClientCredentials EnterpriseIdentity OAuth WorkloadIdentity",
    ".oauth.client.stores": "CredentialStore FileCredentials MemoryCredentials",
    ".processes": "Command",
    ".stores": "MemoryStore Store StoreError open_store",
    ".telemetry": "Telemetry",
}
"""The other names are those of `mcp_core`."""

__all__ = [
    "Answer",
    "Asked",
    "Auth",
    "AuthError",
    "BadResponse",
    "BlockingContext",
    "CallCancelled",
    "CallError",
    "CallTimeout",
    "CatalogChanged",
    "Client",
    "ClientCredentials",
    "ClientGroup",
    "Command",
    "Completed",
    "ConfigError",
    "Connected",
    "ConnectionLost",
    "Context",
    "CredentialStore",
    "CredentialStoreError",
    "Disconnected",
    "ElicitationCompleted",
    "EnterpriseIdentity",
    "Event",
    "Events",
    "Failed",
    "FileCredentials",
    "Gateway",
    "GroupEvent",
    "GroupEvents",
    "Header",
    "HttpError",
    "HttpSettings",
    "IdentityProvider",
    "InputRequired",
    "Introspection",
    "InvalidToken",
    "JwtVerifier",
    "LimitExceeded",
    "Limits",
    "Listing",
    "Logged",
    "LoginRequired",
    "McpError",
    "MemoryCredentials",
    "MemoryStore",
    "Misuse",
    "Notified",
    "OAuth",
    "Overflow",
    "PendingLogin",
    "Principal",
    "Progressed",
    "Protection",
    "ProtocolError",
    "RemoteError",
    "Request",
    "ResourceNotFound",
    "ResourceUpdated",
    "Response",
    "Server",
    "ServerStatus",
    "Started",
    "StaticTokens",
    "Stderr",
    "Store",
    "StoreError",
    "StreamLost",
    "TaskChanged",
    "Telemetry",
    "ToolCall",
    "ToolError",
    "Unsupported",
    "UrlElicitationRequired",
    "Violation",
    "WorkloadIdentity",
    "asking_call",
    "asking_server",
    "open_store",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        home = next((module for module, names in _HOMES.items() if name in names.split()), "mcp_core")
        value = globals()[name] = getattr(importlib.import_module(home, __name__), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
