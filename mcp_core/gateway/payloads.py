"""What changes in a payload as it crosses the gateway: names, and what belongs to one hop."""

from typing import Any

from ..errors import (
    HEADER_MISMATCH,
    INTERNAL_ERROR,
    METHOD_NOT_FOUND,
    RESOURCE_NOT_FOUND,
    UNSUPPORTED_VERSION,
    ProtocolError,
    RemoteError,
)
from ..protocol import meta
from ..protocol.extensions import TASKS
from ..protocol.inputs import supports
from ..revisions import REVISIONS, newest
from ..server.call import ServerCall
from ..wire.codec import Object
from .backend import Backend
from .facade import usable_capabilities
from .naming import unmark
from .published_list import Route
from .redaction import redact

_HOP_META = frozenset(
    {meta.VERSION, meta.CLIENT_INFO, meta.CLIENT_CAPABILITIES, meta.LOG_LEVEL, meta.SERVER_INFO}
    | {meta.RELATED_TASK, meta.LISTS_CHANGED, meta.RESERVE, "progressToken"}
)
_HOP_PARAMS = ("task", "inputResponses", "requestState")
_STATELESS = newest(REVISIONS.values(), stateless=True)


def without_hop(payload: Object, *fields: str) -> Object:
    """A copy without `fields`, and without the `_meta` keys that describe just one connection."""
    copy = {**payload}
    for field in fields:
        copy.pop(field, None)
    own = copy.pop("_meta", None)
    if type(own) is dict and not own.keys() <= _HOP_META:
        copy["_meta"] = {key: value for key, value in own.items() if key not in _HOP_META}
    return copy


def outgoing_params(call: ServerCall, route: Route) -> Object:
    params = without_hop(call.params, *_HOP_PARAMS)
    if call.method == "resources/read":
        params["uri"] = unmark(route.prefix, params["uri"])
    elif call.method == "completion/complete":
        params["ref"] = {
            **params["ref"],
            "name" if params["ref"]["type"] == "ref/prompt" else "uri": route.key,
        }
    elif call.entry is not None:  # The method of an unknown extension has none, and passes as it is.
        params["name"], params["arguments"] = route.key, call.arguments
    return params


def outgoing_round(call: ServerCall, *, stateless: bool) -> Object:
    """The params that continue a backend's own round: the answers that it asked for, and its state."""
    state = call.state or {}
    if not stateless and "keys" not in state:
        return {}
    asked = state.get("keys", call.answers)
    answers = {key: without_hop(call.answers[key]) for key in asked if key in call.answers}
    carried = {"inputResponses": answers or None, "requestState": state.get("backend")}
    return {key: value for key, value in carried.items() if value is not None}


def outgoing_meta(call: ServerCall, *, tasks: bool, facade: bool) -> Object:
    """The `_meta` that tells a stateless backend this client's capabilities (2026-07-28, basic/index)."""
    peer, info = call.peer, call.hub.info
    capabilities = usable_capabilities(call, peer.capabilities) if facade else peer.capabilities
    if not peer.revision.stateless:
        features = ("elicitation", "sampling", "roots")
        capabilities = {key: value for key, value in capabilities.items() if key not in (*features, "tasks")}
        capabilities |= {name: peer.capabilities[name] for name in features if supports(peer, name)}
    if tasks:
        extensions: Any = capabilities.get("extensions")
        capabilities = {
            **capabilities,
            "extensions": {**(extensions if type(extensions) is dict else {}), TASKS: {}},
        }
    assert _STATELESS is not None
    own = {meta.VERSION: _STATELESS.name, meta.CLIENT_INFO: info, meta.CLIENT_CAPABILITIES: capabilities}
    return own if peer.log_level is None else {**own, meta.LOG_LEVEL: peer.log_level}


def incoming_result(method: str, result: Object, route: Route, *, private: bool) -> Object:
    result = without_hop(result, "resultType")
    if method == "tools/call" and result.get("content") is None:
        result["content"] = []
    elif method == "resources/read":
        if private:  # It came on one client's own connection (2026-07-28, server/utilities/caching).
            result["cacheScope"] = "private"
        if route.prefix:
            result["contents"] = [route.marked(contents) for contents in result["contents"]]
    return result


def incoming_error(method: str, error: RemoteError, backend: Backend) -> Object | ProtocolError:
    code = error.code
    if (method, code) == ("completion/complete", METHOD_NOT_FOUND):
        # The gateway declares completions even if this backend does not.
        return {"completion": {"values": []}}
    # A client would take these to be about its own request to us, and retry (SEP-2575, SEP-2243).
    if code in (UNSUPPORTED_VERSION, HEADER_MISMATCH):
        return ProtocolError(INTERNAL_ERROR, backend.explain(error))
    if (method, code) == ("resources/read", backend.shared.session.revision.not_found_code):
        code = RESOURCE_NOT_FOUND  # The code differs by revision (SEP-2164). The hub writes the client's.
    return ProtocolError(code, *redact([error.message, error.data], backend.secrets))
