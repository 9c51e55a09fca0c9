"""Each thing that a client can do, described once. The async and the blocking client wrap these."""

from __future__ import annotations

import copy
import functools
import inspect
import os
import pathlib
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Generic, Literal, ParamSpec, TypeAlias, TypeVar

from attrs import define

from mcp_core import BadResponse, Call, CallError, ClientSession, Misuse, Progressed, models
from mcp_core.protocol.inputs import ELICIT, SAMPLE
from mcp_core.wire.codec import Object, decode, encode

from .callbacks import PAUSE, Caller, in_full
from .listing import Listing
from .returns import as_text
from .typed import to_json

if TYPE_CHECKING:
    from mcp_core import PausedCall
    from mcp_core.models import (
        CallToolResult,
        Completion,
        CreateMessageRequestParams,
        ElicitRequestParams,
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
OnElicit: TypeAlias = "Callable[[ElicitRequestParams], Any]"
OnSample: TypeAlias = "Callable[[CreateMessageRequestParams], Any]"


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
    caller: Caller | None = None
    listed: tuple[str, Any] | None = None
    """For a read of a whole list, its kind and its model. The client then reads it through its `Listings`."""
    call: Call | None = None

    def start(self, session: ClientSession, now: float) -> Call | None:
        """The call to wait for, if there is one."""
        call = self.call = self.begin(session, now)
        if self.caller is not None and call is not None:
            call.caller = self.caller
        return call

    @property
    def paused(self) -> CallError | None:
        """Set if the call is still open, but has stopped at a question and is no longer waited for."""
        return None if self.caller is None else self.caller.paused

    def result(self) -> _T:
        """The result of the call, which has ended; or raise why it failed."""
        outcome = self.paused or ({} if self.call is None else self.call.outcome)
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


def _offer(caller: Caller | None) -> Object | None:
    return None if caller is None else caller.capabilities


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
    on_elicit: OnElicit | Literal["pause"] | None = None,
    on_sample: OnSample | Literal["pause"] | None = None,
) -> Operation[CallToolResult]:
    """Call a tool, task or no task. A failure of the tool itself is a result with `is_error`.

    `timeout` is the longest silence to bear, and progress resets it; `max_duration` is the hard limit.
    Either one cancels the remote work, and so does giving up the wait.

    `on_elicit` and `on_sample` take this call's questions, in place of the client's callbacks. With "pause",
    such a question raises `CallPaused`, and `resume_call` goes on from there.
    """
    caller = Caller.of(on_elicit, on_sample, may_pause=True)
    values = to_json(arguments)
    params: Object = {"name": name, "arguments": values, "_meta": meta}

    def begin(session: ClientSession, now: float) -> Call:
        meta = params["_meta"]
        return session.call_tool(
            name,
            values,
            now=now,
            timeout=timeout,
            max_duration=max_duration,
            meta=meta,
            capabilities=_offer(caller),
        )

    return Operation(begin, models.CallToolResult.from_wire, on_progress, "tools/call", params, caller)


def _renamed(operation: Callable[_P, _T], name: str, doc: str) -> Callable[_P, _T]:
    twin = functools.wraps(operation)(functools.partial(operation))
    vars(twin).update(__name__=name, __qualname__=name, __doc__=doc)
    return twin


start_tool = _renamed(
    call_tool, "start_tool", "Like `call_tool`, but give a `ToolCall` at once, and leave the call running."
)


def resume_task(
    task_id: str,
    *,
    timeout: float | None = None,
    max_duration: float | None = None,
    on_elicit: OnElicit | Literal["pause"] | None = None,
    on_sample: OnSample | Literal["pause"] | None = None,
) -> Operation[CallToolResult]:
    """Pick up a task by its id, such as one that an earlier client started."""
    caller = Caller.of(on_elicit, on_sample, may_pause=True)
    return Operation(
        lambda session, now: session.resume_task(
            task_id, now=now, timeout=timeout, max_duration=max_duration, capabilities=_offer(caller)
        ),
        models.CallToolResult.from_wire,
        method="tools/call",
        params={},
        caller=caller,
    )


def resume_call(
    paused: PausedCall,
    answers: Mapping[str, Any],
    *,
    timeout: float | None = None,
    max_duration: float | None = None,
    on_progress: Callable[[Progressed], Any] | None = None,
    on_elicit: OnElicit | Literal["pause"] | None = None,
    on_sample: OnSample | Literal["pause"] | None = None,
) -> Operation[CallToolResult]:
    """Finish a paused call. `answers` has, under each question's key, what a callback would have returned.

    It pauses again at further questions of the same kind, unless you give a callback for those.
    """
    if not hasattr(paused, "record") or not isinstance(answers, Mapping):
        raise Misuse("resume_call takes a PausedCall, and a dict of answers by the keys of its questions")
    methods = {key: question["method"] for key, question in paused.questions.items()}
    values = {key: to_json(in_full(methods.get(key, ""), answer)) for key, answer in answers.items()}
    caller = Caller.of(
        on_elicit or (PAUSE if ELICIT in methods.values() else None),
        on_sample or (PAUSE if SAMPLE in methods.values() else None),
        may_pause=True,
    )
    params = {**paused.record["params"]}

    def begin(session: ClientSession, now: float) -> Call:
        record, offer = {**paused.record, "params": params}, _offer(caller)
        return session.resume_call(
            record, values, now=now, timeout=timeout, max_duration=max_duration, capabilities=offer
        )

    method = "tools/call" if paused.portable else None  # A call that was held is no new request.
    return Operation(begin, models.CallToolResult.from_wire, on_progress, method, params, caller)


def get_prompt(
    name: str,
    arguments: Mapping[str, Any] | None = None,
    *,
    timeout: float | None = None,
    on_elicit: OnElicit | None = None,
    on_sample: OnSample | None = None,
) -> Operation[GetPromptResult]:
    """Arguments travel as text, so any that is not a string goes as JSON."""
    texts = {key: as_text(value) for key, value in (arguments or {}).items() if value is not None}
    params = {"name": name, "arguments": texts}
    return _request(
        "prompts/get",
        params,
        models.GetPromptResult.from_wire,
        timeout,
        caller=Caller.of(on_elicit, on_sample),
    )


def read_resource(
    uri: str,
    *,
    timeout: float | None = None,
    on_elicit: OnElicit | None = None,
    on_sample: OnSample | None = None,
) -> Operation[ReadResourceResult]:
    """Read a resource. It comes from the cache for as long as the server allowed, unless it was updated."""
    uri = str(uri)
    params: Object = {"uri": uri}
    caller = Caller.of(on_elicit, on_sample)
    return Operation(
        lambda session, now: session.read_resource(
            uri, now=now, timeout=timeout, meta=params.get("_meta"), capabilities=_offer(caller)
        ),
        models.ReadResourceResult.from_wire,
        method="resources/read",
        params=params,
        caller=caller,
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
    caller: Caller | None = None,
) -> Operation[_T]:
    values = copy.copy(to_json(params or {}))
    return Operation(
        lambda session, now: session.request(
            method, values, now=now, timeout=timeout, max_duration=max_duration, capabilities=_offer(caller)
        ),
        read,
        method=method,
        params=values,
        caller=caller,
    )


def notify(method: str, params: Object | None = None) -> Operation[None]:
    """Send a notification of an extension."""
    values = to_json(params)
    return Operation(lambda session, now: session.notify(method, values, now=now), _nothing)
