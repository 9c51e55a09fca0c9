"""The Model Context Protocol as a state machine: bytes, events and time go in, and actions come out.

Nothing in this package does I/O, reads a clock or calls application code.
"""

import importlib
from typing import TYPE_CHECKING

from .actions import (
    Abort,
    Action,
    Asked,
    Authorize,
    CatalogChanged,
    CheckVisibility,
    Closed,
    Completed,
    Connect,
    Connected,
    Disconnect,
    Disconnected,
    ElicitationCompleted,
    Ended,
    ExtensionAction,
    Failed,
    Intercepted,
    Invoke,
    Load,
    Logged,
    Notified,
    Open,
    Progressed,
    Publish,
    Received,
    Release,
    ResourceUpdated,
    Responding,
    Save,
    Scan,
    Send,
    Started,
    Stderr,
    StreamLost,
    Swap,
    TaskChanged,
    Unsubscribed,
    Verify,
    Violation,
    Wake,
    Withdrawn,
)
from .bindings.channel import Channel
from .bindings.pipe_server import PipeServer
from .errors import (
    AuthError,
    BadResponse,
    CallCancelled,
    CallError,
    CallTimeout,
    ConnectionLost,
    HttpError,
    LimitExceeded,
    LoginRequired,
    McpError,
    Misuse,
    ProtocolError,
    RemoteError,
    ResourceNotFound,
    ToolError,
    Unsupported,
    UrlElicitationRequired,
)
from .limits import Limits
from .machine.agenda import Timer
from .principal import Principal
from .protocol.eras import Peer
from .protocol.extensions import Extension
from .protocol.lists import Kind, list_kind
from .protocol.schemas import Schema
from .revisions import REVISIONS, Revision
from .server.call import ServerCall
from .server.entry import Entry
from .server.hub import Hub
from .server.interceptors import Interceptor
from .server.providers import Lookup, Provided
from .server.registry import View
from .server.rounds import InputRequired
from .server.session import ServerSession

if TYPE_CHECKING:
    from .bindings.pipe_client import PipeClient
    from .client.call import Call
    from .client.pauses import CallPaused, PausedCall
    from .client.questions import Question
    from .client.session import ClientSession
else:
    # A host waits while a server starts, so the client's half is loaded when it is first used.
    _HOMES = {
        "Call": ".client.call",
        "ClientSession": ".client.session",
        "PipeClient": ".bindings.pipe_client",
        "CallPaused": ".client.pauses",
        "PausedCall": ".client.pauses",
        "Question": ".client.questions",
    }

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(importlib.import_module(_HOMES[name], __name__), name)
        return value

    def __dir__():
        return sorted({*globals(), *_HOMES})


__all__ = [
    "REVISIONS",
    "Abort",
    "Action",
    "Asked",
    "AuthError",
    "Authorize",
    "BadResponse",
    "Call",
    "CallCancelled",
    "CallError",
    "CallPaused",
    "CallTimeout",
    "CatalogChanged",
    "Channel",
    "CheckVisibility",
    "ClientSession",
    "Closed",
    "Completed",
    "Connect",
    "Connected",
    "ConnectionLost",
    "Disconnect",
    "Disconnected",
    "ElicitationCompleted",
    "Ended",
    "Entry",
    "Extension",
    "ExtensionAction",
    "Failed",
    "HttpError",
    "Hub",
    "InputRequired",
    "Intercepted",
    "Interceptor",
    "Invoke",
    "Kind",
    "LimitExceeded",
    "Limits",
    "Load",
    "Logged",
    "LoginRequired",
    "Lookup",
    "McpError",
    "Misuse",
    "Notified",
    "Open",
    "PausedCall",
    "Peer",
    "PipeClient",
    "PipeServer",
    "Principal",
    "Progressed",
    "ProtocolError",
    "Provided",
    "Publish",
    "Question",
    "Received",
    "Release",
    "RemoteError",
    "ResourceNotFound",
    "ResourceUpdated",
    "Responding",
    "Revision",
    "Save",
    "Scan",
    "Schema",
    "Send",
    "ServerCall",
    "ServerSession",
    "Started",
    "Stderr",
    "StreamLost",
    "Swap",
    "TaskChanged",
    "Timer",
    "ToolError",
    "Unsubscribed",
    "Unsupported",
    "UrlElicitationRequired",
    "Verify",
    "View",
    "Violation",
    "Wake",
    "Withdrawn",
    "list_kind",
]
