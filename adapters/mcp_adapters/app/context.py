"""What a handler knows of its call and can do during it, alike in every revision."""

from __future__ import annotations

import functools
import inspect
import threading
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Concatenate, Generic, Literal, ParamSpec, TypeVar, overload

from attrs import define

from mcp_core import Misuse, Principal, ProtocolError, models
from mcp_core.errors import INVALID_PARAMS
from mcp_core.protocol.extensions import check_method, offered
from mcp_core.protocol.inputs import ELICIT, ROOTS, SAMPLE, answer_problem, supports
from mcp_core.protocol.log_levels import check_level, passes
from mcp_core.protocol.schemas import Schema
from mcp_core.protocol.shapes import text_block
from mcp_core.wire.codec import Object, member, snapshot

from .job import Job, Suspended
from .typed import Form, to_json

if TYPE_CHECKING:
    import typing_extensions

    from mcp_core.models import CreateMessageResult, Root

    _Held = typing_extensions.TypeVar("_Held", default=Any, covariant=True)
else:
    _Held = TypeVar("_Held", covariant=True)  # It takes a default only from Python 3.13.

_T = TypeVar("_T")
_P = ParamSpec("_P")


@define
class Answer(Generic[_T]):
    """What the user said. `content` is None unless they accepted a form."""

    action: Literal["accept", "decline", "cancel"]
    content: _T


class _Facts(Generic[_Held]):
    """The read-only properties that `Context` and `BlockingContext` share."""

    __slots__ = ("_call", "_job")

    def __init__(self, job: Job) -> None:
        self._job = job
        self._call = job.call

    @property
    def method(self) -> str:
        return self._call.method

    @property
    def name(self) -> str | None:
        """Of the tool or prompt, or the URI or template of the resource."""
        return self._job.name

    @property
    def arguments(self) -> Object:
        return self._call.arguments

    @property
    def params(self) -> Object:
        """The request's, in wire form."""
        return self._job.params

    @property
    def meta(self) -> Object:
        """The request's `_meta`."""
        return self._call.meta

    @property
    def headers(self) -> Mapping[str, str]:
        """The HTTP request's headers, by name in any letter case. It is empty where there is no HTTP."""
        return self._call.headers

    @property
    def revision(self) -> str:
        return self._call.peer.revision.name

    @property
    def client_capabilities(self) -> Object:
        """In wire form."""
        return self._call.peer.capabilities

    @property
    def client_extensions(self) -> dict[str, Object]:
        """The extensions that the client declared, with their settings."""
        return offered(self._call.peer.capabilities)

    @property
    def client_info(self) -> Object | None:
        info = self._call.peer.info
        return info if isinstance(info, dict) else None

    @property
    def log_level(self) -> str | None:
        return self._call.peer.log_level

    @property
    def principal(self) -> Principal | None:
        return self._call.principal

    @property
    def lifespan(self) -> _Held:
        """What the server's lifespan hook yielded. `Context[Pool]` gives it a type."""
        held: _Held = self._job.lifespan
        return held

    @property
    def task_id(self) -> str | None:
        return self._call.task.record.id if self._call.task else None

    @property
    def cancelled(self) -> bool:
        """The call was given up or timed out. A plain handler cannot be interrupted, so it should look."""
        return self._call.aborted

    @property
    def answers(self) -> Object:
        """Every answer so far in wire form, for a handler that returns `InputRequired` itself."""
        return self._call.answers

    @property
    def state(self) -> Any:
        """The `state` of the `InputRequired` that the handler last returned."""
        return member(self._call.state, "state")

    def supports(self, feature: str) -> bool:
        """Whether the client offers `elicitation.form`, `elicitation.url`, `sampling`, `sampling.tools`,
        `sampling.context` or `roots`. Asking for what it does not offer fails the call."""
        return supports(self._call.peer, feature)


class BlockingContext(_Facts[_Held]):
    """The context of a plain `def` handler, whichever of the two classes its annotation names.

    A question that has no answer yet ends this run of the handler. When the answer comes, the handler runs
    again from the top, and the same question returns it. Use `once` for steps that must not repeat.
    """

    __slots__ = ()

    def progress(self, progress: float, total: float | None = None, message: str | None = None) -> None:
        """Report as often as you like: the rate is limited, and a value that does not rise is dropped."""
        call, value, end = self._call, float(progress), None if total is None else float(total)
        progress, total = (
            (progress if type(progress) is int else value),
            (total if type(total) is int else end),
        )
        self._submit(lambda now: call.session.progress(call, progress, total=total, message=message, now=now))

    def log(self, level: str, data: Any, logger: str | None = None) -> None:
        """Send the client a message or any JSON value, if it asked for this level."""
        if passes(check_level(level), self.log_level):
            call, value = self._call, self._freeze(data)
            self._submit(lambda now: call.session.log(call, level, value, logger=logger, now=now))

    def debug(self, data: Any) -> None:
        self.log("debug", data)

    def info(self, data: Any) -> None:
        self.log("info", data)

    def warning(self, data: Any) -> None:
        self.log("warning", data)

    def error(self, data: Any) -> None:
        self.log("error", data)

    def notify(self, method: str, params: Object | None = None) -> None:
        """Send a notification of an extension."""
        check_method(method)
        call, value = self._call, self._freeze(params or {})
        self._submit(lambda now: call.session.notify(call, method, value, now=now))

    def interrupt_stream(self, retry: float = 1) -> None:
        """Free this call's HTTP connection; the client comes back for the rest after `retry` seconds.

        Only revision 2025-11-25 over Streamable HTTP can do that. Anywhere else, this does nothing.
        """
        call = self._call
        self._submit(lambda now: call.session.interrupt_stream(call, retry, now=now))

    def start_task(self) -> None:
        """In a tool with `ask_first`: go on as a task from here, if the client takes tasks."""
        call, started = self._call, threading.Event()

        def start(now: float) -> None:
            try:
                call.session.start_task(call, now=now)
            finally:
                started.set()

        self._submit(start)
        while not started.wait(0.1) and not call.ended:  # `task_id` must be right when this returns.
            pass

    @overload
    def elicit(self, key: str, message: str, form: type[_T]) -> Answer[_T]: ...
    @overload
    def elicit(self, key: str, message: str, form: Object | None = None) -> Answer[Object]: ...
    def elicit(self, key: str, message: str, form: Any = None) -> Answer[Any]:
        """Ask the user to fill in a form: a class with simple fields, a JSON Schema, or None to confirm."""
        if not isinstance(message, str):
            raise Misuse('a question starts with a key, as in ctx.elicit("seat", "Where to sit?", Seat)')
        reader = Form({"type": "object", "properties": {}} if form is None else form)
        answer = self._ask(
            key, ELICIT, {"mode": "form", "message": message, "requestedSchema": reader.schema}
        )
        if answer.get("action") != "accept":
            return Answer("decline" if answer.get("action") == "decline" else "cancel", None)
        content = {name: value for name, value in (answer.get("content") or {}).items() if value is not None}
        try:
            if problem := Schema(reader.schema).problem(content):
                raise ValueError(problem)
            return Answer("accept", reader.read(content))
        except ValueError as error:
            raise _bad_answer(key, error) from None

    def elicit_url(self, key: str, message: str, url: str, elicitation_id: str | None = None) -> Answer[None]:
        """Ask the user to visit a URL. Accepting means only that they agreed to go there."""
        params = {"mode": "url", "message": message, "url": url}
        answer = self._ask(
            key, ELICIT, {**params, "elicitationId": elicitation_id} if elicitation_id else params
        )
        return Answer(answer["action"] if answer.get("action") in ("accept", "decline") else "cancel", None)

    def sample(
        self,
        key: str,
        messages: str | Sequence[Any],
        *,
        max_tokens: int = 1024,
        system: str | None = None,
        tools: Sequence[Any] | None = None,
        tool_choice: Literal["auto", "required", "none"] | None = None,
        include_context: Literal["none", "thisServer", "allServers"] | None = None,
        temperature: float | None = None,
        stop_sequences: Sequence[str] | None = None,
        model_preferences: Any = None,
        metadata: Object | None = None,
    ) -> CreateMessageResult:
        """Ask the client's model. A message is a string from the user, a `SamplingMessage`, or a dict."""
        params = {
            "messages": [
                {"role": "user", "content": text_block(message)} if isinstance(message, str) else message
                for message in ([messages] if isinstance(messages, str) else messages)
            ],
            "maxTokens": max_tokens,
            "systemPrompt": system,
            "tools": tools,
            "toolChoice": tool_choice and {"mode": tool_choice},
            "includeContext": include_context,
            "temperature": temperature,
            "stopSequences": stop_sequences,
            "modelPreferences": model_preferences,
            "metadata": metadata,
        }
        answer = self._ask(key, SAMPLE, {name: value for name, value in params.items() if value is not None})
        return _read(key, models.CreateMessageResult.from_wire, answer)

    def roots(self, key: str = "roots") -> list[Root]:
        """The client's roots. Each call asks anew, so they are never out of date."""
        return _read(key, models.ListRootsResult.from_wire, self._ask(key, ROOTS, {})).roots

    def once(self, key: str, step: Callable[..., Any], *args: Any) -> Any:
        """Run a step unless an earlier round did, and return its result as JSON. The client can read that."""
        if key not in self._job.once:
            self._job.once[key] = self._freeze(step(*args))
        return self._freeze(self._job.once[key])

    def _ask(self, key: str, method: str, params: Object) -> Object:
        if key in self._call.answers:
            answer: Object = self._call.answers[key]
            # Without request state, the core could not match this answer to its question, so it is checked
            # here.
            if problem := answer_problem(method, answer):
                raise _bad_answer(key, ValueError(problem))
            return answer
        self._job.questions[key] = {"method": method, "params": to_json(params)}
        raise Suspended

    def _freeze(self, value: Any) -> Any:
        return snapshot(to_json(value), self._job.runtime.hub.limits)

    def _submit(self, step: Callable[[float], object]) -> None:
        self._job.runtime.submit(step, wait=True)


def _read(key: str, reader: Callable[[Any], _T], answer: Object) -> _T:
    try:
        return reader(answer)
    except ValueError as error:
        raise _bad_answer(key, error) from None


def _bad_answer(key: str, error: ValueError) -> ProtocolError:
    return ProtocolError(INVALID_PARAMS, f"The answer {key} is not valid: {error}")


def _awaitable(
    method: Callable[Concatenate[BlockingContext, _P], _T],
) -> Callable[Concatenate[Context, _P], Coroutine[Any, Any, _T]]:
    @functools.wraps(method)
    async def wrapper(self: Context, /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        result = method(BlockingContext(self._job), *args, **kwargs)
        await self._job.runtime.checkpoint()
        return result

    wrapper.__qualname__ = f"Context.{method.__name__}"  # For the warning about a forgotten await.
    return wrapper


class Context(_Facts[_Held]):
    """The context of an `async def` handler. It is `BlockingContext`, awaited.

    A question that has no answer yet ends this run of the handler. When the answer comes, the handler runs
    again from the top, and the same question returns it. Use `once` for steps that must not repeat.
    """

    __slots__ = ()

    progress = _awaitable(BlockingContext.progress)
    log = _awaitable(BlockingContext.log)
    debug = _awaitable(BlockingContext.debug)
    info = _awaitable(BlockingContext.info)
    warning = _awaitable(BlockingContext.warning)
    error = _awaitable(BlockingContext.error)
    notify = _awaitable(BlockingContext.notify)
    interrupt_stream = _awaitable(BlockingContext.interrupt_stream)
    start_task = _awaitable(BlockingContext.start_task)
    elicit_url = _awaitable(BlockingContext.elicit_url)
    sample = _awaitable(BlockingContext.sample)
    roots = _awaitable(BlockingContext.roots)

    @overload
    async def elicit(self, key: str, message: str, form: type[_T]) -> Answer[_T]: ...
    @overload
    async def elicit(self, key: str, message: str, form: Object | None = None) -> Answer[Object]: ...
    async def elicit(self, key: str, message: str, form: Any = None) -> Answer[Any]:
        """Ask the user to fill in a form: a class with simple fields, a JSON Schema, or None to confirm."""
        return BlockingContext(self._job).elicit(key, message, form)

    async def once(self, key: str, step: Callable[..., Awaitable[Any] | Any], *args: Any) -> Any:
        """Run a step unless an earlier round did, and return its result as JSON. The client can read that."""
        value = None if key in self._job.once else step(*args)
        if inspect.isawaitable(value):
            value = await value
        return BlockingContext(self._job).once(key, lambda: value)
