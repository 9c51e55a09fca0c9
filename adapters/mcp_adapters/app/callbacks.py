"""Which of the host's callbacks a server's question goes to, and in whose context variables it runs."""

from __future__ import annotations

import contextvars
from typing import Any

from mcp_core import Call, CallError, Misuse, ProtocolError, Question, models
from mcp_core.errors import INVALID_PARAMS, METHOD_NOT_FOUND
from mcp_core.wire.codec import Object

PAUSE = "pause"
OPTIONS = {"elicitation": "on_elicit", "sampling": "on_sample"}

_asking: contextvars.ContextVar[Call | None] = contextvars.ContextVar("mcp_adapters.asking", default=None)
_server: contextvars.ContextVar[str | None] = contextvars.ContextVar("mcp_adapters.server", default=None)
_UNSET = object()


def asking_call() -> Call | None:
    """In `on_elicit` or `on_sample`, the call whose question this is. None if the wire does not tell."""
    return _asking.get()


def asking_server() -> str | None:
    """In `on_elicit` or `on_sample`, the name that the server has in its `ClientGroup`; otherwise None."""
    return _server.get()


def asked_by(server: str | None, context: contextvars.Context) -> contextvars.Context:
    context.run(_server.set, server)
    return context


class Caller:
    """Whoever made a call: its context variables, and the callbacks that it gave for that call alone."""

    __slots__ = ("callbacks", "capabilities", "context", "paused")

    def __init__(self, callbacks: dict[str, Any]) -> None:
        self.callbacks = callbacks
        self.capabilities: Object | None = None
        """What those callbacks add to the client's declaration."""
        self.context = contextvars.copy_context()
        self.paused: CallError | None = None
        """Ends its wait for a call that is paused and still open."""

    @classmethod
    def of(cls, on_elicit: Any, on_sample: Any, *, may_pause: bool = False) -> Caller | None:
        if on_elicit is None and on_sample is None:
            return None
        return cls(_given(on_elicit, on_sample, PAUSE if may_pause else None))

    def stops_at(self, questions: tuple[Question, ...]) -> bool:
        """Whether the call now waits only for questions at which it is to pause."""
        pauses = [self.callbacks.get(question.kind) == PAUSE for question in questions]
        return self.paused is None and bool(pauses) and all(pauses)


class Callbacks:
    """A client's own callbacks, and the choice between those and a call's."""

    def __init__(self, on_elicit: Any, on_sample: Any, features: dict[str, dict[str, bool]]) -> None:
        self.own = _given(on_elicit, on_sample, True)
        self._features = features

    def capabilities(self, callbacks: dict[str, Any]) -> Object:
        return {kind: {name: {} for name, on in self._features[kind].items() if on} for kind in callbacks}

    def route(self, question: Question) -> tuple[Any, contextvars.Context | None]:
        """The callback or `PAUSE`, and the context to run it in. That is None if no call can have asked.

        If any of several calls may have asked, the question gets only what they all have in common.
        """
        call, kind = question.call, question.kind
        callers = [each.caller for each in question.candidates] if call is None else [call.caller]
        chosen = [caller and caller.callbacks.get(kind) for caller in callers]
        callback = chosen[0] if chosen and all(each == chosen[0] for each in chosen) else None
        if callback is None or (callback == PAUSE and call is None):
            callback = self.own.get(kind)
        if not callers:
            return callback, None
        context = _common([caller.context if caller else contextvars.Context() for caller in callers])
        context.run(_asking.set, call)
        return callback, context


def argument_for(callback: Any, question: Question) -> Any:
    """What the callback is given. If it cannot be called, this raises the question's refusal."""
    if not callable(callback):
        whose = "this call" if question.call else "a question that it cannot tie to one call"
        raise ProtocolError(METHOD_NOT_FOUND, f"The client has no {OPTIONS[question.kind]} for {whose}")
    model = (
        models.ElicitRequestParams if question.kind == "elicitation" else models.CreateMessageRequestParams
    )
    try:
        return model.from_wire(question.params)
    except ValueError as error:
        raise ProtocolError(INVALID_PARAMS, f"The question is malformed: {error}") from None


def in_full(method: str, answer: Any) -> Any:
    """A string stands for a model's whole reply."""
    if not isinstance(answer, str) or not method.startswith("sampling"):
        return answer
    content = {"type": "text", "text": answer}
    return {"role": "assistant", "content": content, "model": "unknown", "stopReason": "endTurn"}


def _given(on_elicit: Any, on_sample: Any, special: str | bool | None) -> dict[str, Any]:
    given = {
        kind: each for kind, each in zip(OPTIONS, (on_elicit, on_sample), strict=True) if each is not None
    }
    if not all(callable(each) or each == special for each in given.values()):
        other = "" if special is None else f", or else {special!r}"
        raise Misuse(f"on_elicit and on_sample must be functions, which are given the question{other}")
    return given


def _common(contexts: list[contextvars.Context]) -> contextvars.Context:
    first, *others = contexts
    if not others:
        return first.copy()
    common = contextvars.Context()
    for variable, value in first.items():
        if all(other.get(variable, _UNSET) is value for other in others):
            common.run(variable.set, value)
    return common
