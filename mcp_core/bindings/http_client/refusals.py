"""What an HTTP refusal means: try again later, the session is gone, or the server's own error."""

import re

from ...client.detection import MODERN_ERRORS, tells_of_era
from ...errors import INVALID_REQUEST, METHOD_NOT_FOUND, UNSUPPORTED_VERSION, CallError, RemoteError
from ...limits import Limits
from ...wire.envelope import Id, IncomingResponse, parse
from ...wire.frames import read
from .fetch import HttpResponse

_NO_ENDPOINT = (400, 404, 405)
"""What a POST of the wrong era or transport gets (2025-11-25, basic/transports)."""

_MENTIONS_SESSION = re.compile(rb"session|not initiali[sz]ed", re.IGNORECASE)
# The official SDKs' transports refuse with -32000 and -32001.
_TRANSPORT_CODES = (INVALID_REQUEST, -32000, -32001, *MODERN_ERRORS)


def is_transient(response: HttpResponse) -> bool:
    """Whether a retry may succeed: the cause is credentials, load, a proxy, or (409) an open stream."""
    status = response.status
    return status == 409 or (status >= 400 and status != 501 and not tells_of_era(status))


def means_session_lost(response: HttpResponse) -> bool:
    """A 404 (2025-11-25, basic/transports, Session Management), or a 400 that mentions the session."""
    return response.status == 404 or (response.status == 400 and _mentions_session(response))


def error_in(response: HttpResponse, id: Id | None, limits: Limits) -> CallError:
    """The server's own JSON-RPC error, where the status and the body show that it is one."""
    reply = parse(read(response.body, limits)) if tells_of_era(response.status) else None
    if not isinstance(reply, IncomingResponse) or not isinstance(reply.outcome, RemoteError) or id is None:
        return response.as_error()
    return reply.outcome if reply.id == id or is_modern(reply.outcome) else response.as_error()


def is_modern(error: CallError) -> bool:
    # These rule out a fallback (2026-07-28, basic/transports/streamable-http, Backward Compatibility).
    return isinstance(error, RemoteError) and error.code in MODERN_ERRORS


def may_be_legacy_sse(response: HttpResponse, error: CallError) -> bool:
    """Whether `initialize` was refused as a URL that takes only GET might. The statuses vary."""
    return response.status >= 400 and not is_transient(response) and not is_modern(error)


def server_changed(response: HttpResponse, error: CallError, *, stateless: bool, in_session: bool) -> bool:
    """Whether the server behind the URL is no longer the one that we agreed on a revision with."""
    if not isinstance(error, RemoteError):
        if stateless:  # A server of this era would have answered in JSON-RPC.
            return response.status in _NO_ENDPOINT
        return response.status == 405 or means_session_lost(response)
    if error.code == UNSUPPORTED_VERSION or (is_modern(error) and not stateless):
        return True
    if in_session:  # 404 is also the status that many servers give to a method that they do not know.
        unknown_method = error.code == METHOD_NOT_FOUND and not _mentions_session(response)
        return means_session_lost(response) and not unknown_method
    return response.status == 400 and _mentions_session(response) and nothing_ran(error)


def nothing_ran(error: CallError) -> bool:
    """Whether the request surely did not run.

    Any JSON-RPC error but a transport's may come from a handler.
    """
    return not isinstance(error, RemoteError) or error.code in _TRANSPORT_CODES


def _mentions_session(response: HttpResponse) -> bool:
    return _MENTIONS_SESSION.search(response.body) is not None
