"""How a server decides which era a request belongs to, and which revision to serve it in.

Up to 2025-11-25 the revision is agreed once, by `initialize` (2025-11-25, basic/lifecycle). From 2026-07-28
each request names its own in `_meta` (SEP-2575), and one server may take both (2026-07-28, basic/versioning).
"""

from typing import Any

from attrs import define

from ..errors import INVALID_PARAMS, METHOD_NOT_FOUND, UNSUPPORTED_VERSION, ProtocolError
from ..revisions import PLAIN_JSON_RPC, Revision, newest
from ..text import excerpt
from ..wire.codec import Object
from .log_levels import LEVELS
from .meta import CLIENT_CAPABILITIES, CLIENT_INFO, LOG_LEVEL, VERSION


@define
class Peer:
    """What is known of the other side: from the handshake, or from a request's own metadata."""

    revision: Revision
    capabilities: Object
    info: Any = None
    log_level: str | None = None
    instructions: str | None = None


def choose(method: str, meta: Object, agreed: Peer | None, offered: dict[str, Revision]) -> Peer:
    """The context in which to serve a request. `agreed` is the outcome of an earlier handshake."""
    version = meta.get(VERSION)
    revision = offered.get(version) if type(version) is str else None
    if revision is not None and revision.stateless:
        capabilities, level = meta.get(CLIENT_CAPABILITIES), meta.get(LOG_LEVEL)
        if type(capabilities) is not dict:
            raise ProtocolError(INVALID_PARAMS, f"params._meta lacks the object {CLIENT_CAPABILITIES}")
        return Peer(
            revision, capabilities, meta.get(CLIENT_INFO), level if level is None else log_level(level)
        )
    if agreed is not None and (version is None or revision is not None):
        return agreed
    if newest(offered.values(), stateless=True) is None:
        # A server of the handshake era knows nothing of this metadata.
        if agreed is not None:
            return agreed
        if method == "server/discover":
            raise ProtocolError(METHOD_NOT_FOUND, "Method not found: server/discover")
    elif type(version) is str:
        raise unsupported(
            version, [name for name, known in offered.items() if known.stateless or not revision]
        )
    elif version is not None:
        raise ProtocolError(INVALID_PARAMS, f"{VERSION} in params._meta must be a string")
    if method in ("initialize", "ping"):
        return Peer(PLAIN_JSON_RPC, {})
    raise ProtocolError(
        INVALID_PARAMS,
        f"The session is not initialized: send initialize first, or put {VERSION} in params._meta",
    )


def shake_hands(params: Object, offered: dict[str, Revision]) -> Peer:
    """Agree on the revision that the client asks for, or else our newest (2025-11-25, basic/lifecycle).

    A stateless revision has no `initialize`, so it is never the outcome.
    """
    version, capabilities = params.get("protocolVersion"), params.get("capabilities")
    if type(version) is not str:
        raise ProtocolError(INVALID_PARAMS, "initialize needs a string for protocolVersion")
    revision = offered.get(version)
    if revision is None or revision.stateless:
        revision = newest(offered.values(), stateless=False)
    if revision is None:
        raise unsupported(version, list(offered))
    return Peer(
        revision, capabilities if type(capabilities) is dict else {}, params.get("clientInfo"), "info"
    )


def log_level(level: Any) -> str:
    if level not in LEVELS:
        raise ProtocolError(INVALID_PARAMS, f"Unknown log level {excerpt(level)}; use {', '.join(LEVELS)}")
    return str(level)


def unsupported(requested: str, supported: list[str]) -> ProtocolError:
    message = f"Unsupported protocol version {excerpt(requested, 40)}; supported: {', '.join(supported)}"
    return ProtocolError(UNSUPPORTED_VERSION, message, {"supported": supported, "requested": requested})
