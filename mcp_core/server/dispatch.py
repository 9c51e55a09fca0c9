"""What a server does with each method. A function here answers its call, parks it, or has it invoked.

Each may raise `ProtocolError`, before it has changed anything.
"""

import functools
from collections.abc import Callable
from typing import TypeAlias

from ..errors import INVALID_PARAMS, METHOD_NOT_FOUND, ProtocolError, ResourceNotFound
from ..protocol.eras import log_level
from ..protocol.extensions import offered
from ..protocol.inputs import METHODS_WITH_ROUNDS, missing_capability
from ..protocol.lists import KINDS, PROMPTS, RESOURCES, TEMPLATES, TOOLS, Kind
from ..protocol.shapes import tool_error
from ..revisions import REVISIONS, Revision
from ..text import excerpt
from ..wire.codec import Object, member
from ..wire.params import object_param, string_param
from . import rounds, subscriptions
from . import task_methods as tasks
from .call import ServerCall
from .entry import Entry
from .handshake import initialize
from .results import list_page, list_result, shape_error, with_cache_hints

Method: TypeAlias = Callable[[ServerCall], None]


def _call_tool(call: ServerCall) -> None:
    params = call.params
    entry = _find(call, TOOLS, params, "name", "tool")
    arguments = call.arguments = object_param(params, "arguments")
    refusal, call.timeout = None, entry.timeout
    if entry.input is not None and (problem := entry.input.problem(arguments)):
        if entry.mender is not None:
            call.arguments = entry.mender.mend(arguments)
            problem = entry.input.problem(call.arguments)
        if problem:
            # This is a tool error and no protocol error, so that the model can correct itself (SEP-1303).
            refusal = tool_error(f"Invalid arguments for the tool {entry.key}: {problem}")
    as_task = (entry.task_support is not None or "task" in params) and tasks.wanted(call, entry)
    if as_task and call.peer.revision.tasks == "core":
        # In this dialect a call that asks for a task is answered with one, even if it fails (2025-11-25,
        # basic/utilities/tasks).
        call.hub.tasks.start(call, refusal)
    elif refusal is not None:
        call.reply(refusal)
    elif as_task and not entry.ask_first:
        call.hub.tasks.start(call)
    else:
        call.invoke()


def _get_prompt(call: ServerCall) -> None:
    entry = _find(call, PROMPTS, call.params, "name", "prompt")
    call.arguments = object_param(call.params, "arguments")
    # In a gateway this comes from a backend, and may have any shape.
    declared = entry.item.get("arguments") if entry.checked or not call.view.registry.provided else None
    for argument in declared if type(declared) is list else ():
        if member(argument, "required") and call.arguments.get(name := str(argument.get("name"))) is None:
            raise ProtocolError(INVALID_PARAMS, f"The prompt {entry.key} needs the argument {name}")
    call.invoke()


def _read_resource(call: ServerCall) -> None:
    uri = string_param(call.params, "uri")
    found = call.view.resolve(uri)
    if found is None:
        call.reply(shape_error(call, ResourceNotFound(uri)))
        return
    entry, call.arguments = found
    _assign(call, entry)
    call.invoke()


def _complete(call: ServerCall) -> None:
    reference, argument = object_param(call.params, "ref"), object_param(call.params, "argument")
    string_param(argument, "name")
    string_param(argument, "value")
    object_param(object_param(call.params, "context"), "arguments")
    if reference.get("type") == "ref/prompt":
        entry = _find(call, PROMPTS, reference, "name", "prompt")
    elif reference.get("type") == "ref/resource":
        uri = string_param(reference, "uri")
        kind = RESOURCES if call.view.get(RESOURCES, uri) else TEMPLATES
        entry = _find(call, kind, reference, "uri", "resource template")
    else:
        raise ProtocolError(INVALID_PARAMS, "ref.type must be ref/prompt or ref/resource")
    if entry.completer is None:
        call.reply({"completion": {"values": [], "total": 0, "hasMore": False}})
    else:
        call.target = entry.completer
        call.invoke()


def _list(kind: Kind, call: ServerCall) -> None:
    call.reply(list_result(call, list_page(call, kind, call.params.get("cursor"))))


def _discover(call: ServerCall) -> None:
    hub = call.hub
    result = {"supportedVersions": list(hub.revisions), **hub.describe(call.peer.revision)}
    call.reply(with_cache_hints(call, result))


def _initialize(call: ServerCall) -> None:
    hub, revision = call.hub, initialize(call).revision
    result = {"protocolVersion": revision.name, "serverInfo": hub.info, **hub.describe(revision)}
    call.reply(result)


def _ping(call: ServerCall) -> None:
    call.session.inbound.reply(call, {})  # Pings are frequent, and this spares them a function call.


def _set_level(call: ServerCall) -> None:
    call.peer.log_level = log_level(call.params.get("level"))
    call.reply({})


def call_extension(call: ServerCall) -> None:
    """Serve a method that the revision does not define, if the application has registered it (SEP-2133)."""
    hub = call.hub
    known, kind = hub.methods.get(call.method), hub.lists.get(call.method)
    if kind is not None:
        check_declared(call, hub.extension_of(kind))
        _list(kind, call)
    elif known is not None:
        call.target, extension = known
        check_declared(call, extension)
        if extension in hub.added and call.method in hub.added[extension].streams:
            subscriptions.open_stream(call)
        else:
            call.invoke()
    elif call.target is not None:  # An interceptor has chosen a target for a method that nobody registered.
        call.invoke()
    else:
        raise _not_found(call)


def _not_found(call: ServerCall) -> ProtocolError:
    return ProtocolError(METHOD_NOT_FOUND, f"Method not found: {excerpt(call.method, 100)}")


def check_declared(call: ServerCall, extension: str | None) -> None:
    if not call.hub.offers(extension, call.peer.revision):
        raise _not_found(call)
    added = None if extension is None else call.hub.added.get(extension)
    if (
        extension is not None
        and (added is None or added.required)
        and extension not in offered(call.peer.capabilities)
    ):
        raise missing_capability({"extensions": {extension: {}}}, f"the extension {extension}")


def _find(call: ServerCall, kind: Kind, params: Object, field: str, noun: str) -> Entry:
    key = params.get(field)
    entry = call.view.get(kind, key) if type(key) is str else None
    if entry is None:
        raise ProtocolError(INVALID_PARAMS, f"Unknown {noun}: {excerpt(string_param(params, field))}")
    _assign(call, entry)
    return entry


def _assign(call: ServerCall, entry: Entry) -> None:
    if entry.scopes and call.principal is not None:
        call.principal.require(entry.scopes)
    call.entry, call.target = entry, entry.target
    params: Object = call.params
    continues = "requestState" in params or "inputResponses" in params
    if continues and call.peer.revision.stateless and call.method in METHODS_WITH_ROUNDS:
        rounds.resume(call)


_EVERYWHERE: dict[str, Method] = {
    "tools/call": _call_tool,
    "prompts/get": _get_prompt,
    "resources/read": _read_resource,
    "completion/complete": _complete,
    **{kind.method: functools.partial(_list, kind) for kind in KINDS.values()},
}
_HANDSHAKE: dict[str, Method] = {
    "initialize": _initialize,
    "ping": _ping,
    "logging/setLevel": _set_level,
    "resources/subscribe": subscriptions.subscribe,
    "resources/unsubscribe": subscriptions.unsubscribe,
}
_STATELESS: dict[str, Method] = {"server/discover": _discover, "subscriptions/listen": subscriptions.listen}

METHODS: dict[Revision, dict[str, Method]] = {
    revision: {
        **_EVERYWHERE,
        **(_STATELESS if revision.stateless else _HANDSHAKE),
        **tasks.METHODS[revision.tasks],
    }
    for revision in REVISIONS.values()
}
