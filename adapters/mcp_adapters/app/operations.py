"""Each thing that a client can do, described once. The async and the blocking client wrap these."""

from __future__ import annotations

import copy
import functools
import inspect
import os
import pathlib
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeAlias, TypeVar

from attrs import define

from mcp_core import BadResponse, Call, ClientSession, Progressed, models
from mcp_core.wire.codec import Object, decode, encode

from .listing import Listing
from .returns import as_text
from .typed import to_json

if TYPE_CHECKING:
    from mcp_core.models import (
        CallToolResult,
        Completion,
        GetPromptResult,
        Prompt,
        ReadResourceResult,
        Resource,
        ResourceTemplate,
        Root,
        Tool,
    )

_T = TypeVar("_T")
_P = ParamSpec("_P")

RootLike: TypeAlias = "Root | Object | str | os.PathLike[str]"


@define
class Operation(Generic[_T]):
    """What to ask of the session, and how to read the result.

    Arguments are converted as it is made, because that can run the application's code, and `begin` must not.
    """

    begin: Callable[[ClientSession, float], Call | None]
    read: Callable[[Any], _T]
    on_progress: Callable[[Progressed], Any] | None = None
    method: str | None = None
    """With `params`, the request that it stands for, if any. `begin` sends the `_meta` that is there then."""
    params: Any = None
    listed: tuple[str, Any] | None = None
    """For a read of a whole list, its kind and its model. The client then reads it through its `Listings`."""
    call: Call | None = None

    def start(self, session: ClientSession, now: float) -> Call | None:
        """The call to wait for, if there is one."""
        self.call = self.begin(session, now)
        return self.call

    def result(self) -> _T:
        """The result of the call, which has ended; or raise why it failed."""
        outcome = {} if self.call is None else self.call.outcome
        if isinstance(outcome, BaseException):
            raise outcome.with_traceback(None)
        try:
            return self.read(outcome)
        except ValueError as error:
            raise BadResponse(f"the server's result is malformed: {error}") from None


def as_method(operation: Callable[..., Any], method: _T) -> _T:
    """Give a method the name, the docstring and the signature of its operation."""
    own = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    signature = inspect.Signature([own, *inspect.signature(operation).parameters.values()])
    vars(functools.update_wrapper(method, operation))["__signature__"] = signature  # type: ignore[arg-type]
    return method


def _nothing(result: Object) -> None:
    return None


def _listing(kind: str, model: Any, timeout: float | None, refresh: bool) -> Operation[Listing[Any]]:
    def begin(session: ClientSession, now: float) -> Call:
        return session.read_list(kind, now=now, timeout=timeout, refresh=refresh)

    return Operation(begin, _nothing, listed=(kind, model))  # type: ignore[arg-type]


def wire_roots(roots: Iterable[RootLike]) -> list[Object]:
    def one(root: RootLike) -> Any:
        if isinstance(root, str) and "://" in root:
            return {"uri": root}
        if isinstance(root, str | os.PathLike):
            path = pathlib.Path(root).expanduser().resolve()
            return {"uri": path.as_uri(), "name": path.name}
        return to_json(root)

    return [one(root) for root in ([roots] if isinstance(roots, str | os.PathLike) else roots)]


def tools(*, timeout: float | None = None, refresh: bool = False) -> Operation[Listing[Tool]]:
    """The server's tools, with every change that it has announced or that a call of ours has made.

    This is free while nothing changes. `refresh` fetches the list even so.
    """
    return _listing("tools", models.Tool, timeout, refresh)


def prompts(*, timeout: float | None = None, refresh: bool = False) -> Operation[Listing[Prompt]]:
    return _listing("prompts", models.Prompt, timeout, refresh)


def resources(*, timeout: float | None = None, refresh: bool = False) -> Operation[Listing[Resource]]:
    return _listing("resources", models.Resource, timeout, refresh)


def resource_templates(
    *, timeout: float | None = None, refresh: bool = False
) -> Operation[Listing[ResourceTemplate]]:
    return _listing("resourceTemplates", models.ResourceTemplate, timeout, refresh)


def tool(name: str, *, timeout: float | None = None) -> Operation[Tool | None]:
    """One tool. The list is refreshed once before the answer is None."""
    return Operation(
        lambda session, now: session.read_list("tools", name, now=now, timeout=timeout),
        lambda result: next(map(models.Tool.from_wire, decode(encode(result["tools"]))), None),
    )


def call_tool(
    name: str,
    arguments: Mapping[str, Any] | None = None,
    *,
    timeout: float | None = None,
    max_duration: float | None = None,
    on_progress: Callable[[Progressed], Any] | None = None,
    meta: Object | None = None,
) -> Operation[CallToolResult]:
    """Call a tool, task or no task. A failure of the tool itself is a result with `is_error`.

    `timeout` is the longest silence to bear, and progress resets it; `max_duration` is the hard limit.
    Either one cancels the remote work, and so does giving up the wait.
    """
    values = to_json(arguments)
    params: Object = {"name": name, "arguments": values, "_meta": meta}

    def begin(session: ClientSession, now: float) -> Call:
        meta = params["_meta"]
        return session.call_tool(name, values, now=now, timeout=timeout, max_duration=max_duration, meta=meta)

    return Operation(begin, models.CallToolResult.from_wire, on_progress, "tools/call", params)


def _renamed(operation: Callable[_P, _T], name: str, doc: str) -> Callable[_P, _T]:
    twin = functools.wraps(operation)(functools.partial(operation))
    vars(twin).update(__name__=name, __qualname__=name, __doc__=doc)
    return twin


start_tool = _renamed(
    call_tool, "start_tool", "Like `call_tool`, but give a `ToolCall` at once, and leave the call running."
)


def resume_task(
    task_id: str, *, timeout: float | None = None, max_duration: float | None = None
) -> Operation[CallToolResult]:
    """Pick up a task by its id, such as one that an earlier client started."""
    return Operation(
        lambda session, now: session.resume_task(
            task_id, now=now, timeout=timeout, max_duration=max_duration
        ),
        models.CallToolResult.from_wire,
        method="tools/call",
        params={},
    )


def get_prompt(
    name: str, arguments: Mapping[str, Any] | None = None, *, timeout: float | None = None
) -> Operation[GetPromptResult]:
    """Arguments travel as text, so any that is not a string goes as JSON."""
    texts = {key: as_text(value) for key, value in (arguments or {}).items() if value is not None}
    params = {"name": name, "arguments": texts}
    return _request("prompts/get", params, models.GetPromptResult.from_wire, timeout)


def read_resource(uri: str, *, timeout: float | None = None) -> Operation[ReadResourceResult]:
    """Read a resource. It comes from the cache for as long as the server allowed, unless it was updated."""
    uri = str(uri)
    params: Object = {"uri": uri}
    return Operation(
        lambda session, now: session.read_resource(uri, now=now, timeout=timeout, meta=params.get("_meta")),
        models.ReadResourceResult.from_wire,
        method="resources/read",
        params=params,
    )


def complete(
    argument: str,
    value: str = "",
    *,
    prompt: str | None = None,
    template: str | None = None,
    arguments: Mapping[str, str] | None = None,
    timeout: float | None = None,
) -> Operation[Completion]:
    """Suggestions for an argument of a `prompt` or a `template`. `arguments` are those already chosen."""
    if (prompt is None) == (template is None):
        raise TypeError("name either a prompt or a template")
    reference = (
        {"type": "ref/prompt", "name": prompt}
        if template is None
        else {"type": "ref/resource", "uri": template}
    )
    params: Object = {"ref": reference, "argument": {"name": argument, "value": value}}
    if arguments:
        params["context"] = {"arguments": dict(arguments)}
    read = models.CompleteResult.from_wire
    return _request("completion/complete", params, lambda result: read(result).completion, timeout)


def subscribe(uri: str, *, timeout: float | None = None) -> Operation[None]:
    """Get a `ResourceUpdated` event whenever the resource changes, across reconnections."""
    return Operation(lambda session, now: session.subscribe(uri, now=now, timeout=timeout), _nothing)


def unsubscribe(uri: str) -> Operation[None]:
    return Operation(lambda session, now: session.unsubscribe(uri, now=now), _nothing)


def ping(*, timeout: float | None = None) -> Operation[None]:
    return Operation(lambda session, now: session.ping(now=now, timeout=timeout), _nothing)


def wait_ready() -> Operation[None]:
    return Operation(lambda session, now: session.wait_ready(now=now), _nothing)


def set_roots(roots: Iterable[RootLike]) -> Operation[None]:
    """Replace the roots: paths, `file://` URIs or `Root`s. The server is told where its revision allows."""
    listed = wire_roots(roots)
    return Operation(lambda session, now: session.set_roots(listed, now=now), _nothing)


def set_log_level(level: str | None) -> Operation[None]:
    """The least severe log messages that the server should send; None for none."""
    return Operation(lambda session, now: session.set_log_level(level, now=now), _nothing)


def add_extension(identifier: str, settings: Object | None = None) -> Operation[None]:
    """Declare an extension. A server of the handshake era learns of it only at the next handshake."""
    return Operation(lambda session, now: session.set_extension(identifier, settings or {}), _nothing)


def remove_extension(identifier: str) -> Operation[None]:
    return Operation(lambda session, now: session.set_extension(identifier, None), _nothing)


def request(
    method: str,
    params: Object | None = None,
    *,
    timeout: float | None = None,
    max_duration: float | None = None,
) -> Operation[Object]:
    """Send any request, such as an extension's, and get its result in wire form."""
    return _request(method, params, dict, timeout, max_duration)


def _request(
    method: str,
    params: Object | None,
    read: Callable[[Any], _T],
    timeout: float | None,
    max_duration: float | None = None,
) -> Operation[_T]:
    values = copy.copy(to_json(params or {}))
    return Operation(
        lambda session, now: session.request(
            method, values, now=now, timeout=timeout, max_duration=max_duration
        ),
        read,
        method=method,
        params=values,
    )


def notify(method: str, params: Object | None = None) -> Operation[None]:
    """Send a notification of an extension."""
    values = to_json(params)
    return Operation(lambda session, now: session.notify(method, values, now=now), _nothing)
