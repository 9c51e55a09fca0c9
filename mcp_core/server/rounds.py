"""Multi round-trip requests on the server's side (SEP-2322): how a handler asks the client for input.

A handler that needs input returns `InputRequired`, and is invoked again with the answers. In the stateless
era the questions are the response, and the rest travels in `requestState`. In the handshake era they go out
as real requests while the call is parked. Inside a task, the task's dialect carries them.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from attrs import define, field

from ..errors import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    URL_ELICITATION_REQUIRED,
    CallError,
    Misuse,
    ProtocolError,
    UrlElicitationRequired,
)
from ..machine.budget import json_size, overhead
from ..protocol.inputs import ELICIT, METHODS_WITH_ROUNDS, answer_problem, shape_question
from ..protocol.shapes import tool_error
from ..text import excerpt
from ..wire.codec import Object, member, snapshot
from .call import ServerCall
from .input_requests import InputRequests

if TYPE_CHECKING:
    from .hub import Hub

_NO_ID_YET = ""


@define
class InputRequired:
    """The outcome of a handler that needs answers before it can go on."""

    requests: dict[str, Object] = field(factory=dict)
    """Each question, as `{"method": ..., "params": ...}`, under the key that its answer will have."""
    state: Any = None
    """Any JSON value. It comes back as `call.state`. A stateless client can read it."""


def ask(call: ServerCall, needed: InputRequired) -> None:
    """Start a round. Raises `ProtocolError` where the client cannot take part in it."""
    hub = call.hub
    # No other method may be answered with `InputRequiredResult` (2026-07-28, basic/patterns/mrtr).
    if call.method not in METHODS_WITH_ROUNDS:
        raise Misuse(f"only {', '.join(METHODS_WITH_ROUNDS)} can ask the client, and this is {call.method}")
    requests, state = snapshot([needed.requests, needed.state], hub.limits)
    if type(requests) is not dict or any(type(asked) is not dict for asked in requests.values()):
        raise Misuse("the requests of InputRequired are a dict of questions, each a dict")
    questions = {key: shape_question(asked, call.peer, _NO_ID_YET) for key, asked in requests.items()}
    if call.round >= hub.limits.rounds:
        raise ProtocolError(
            INTERNAL_ERROR, f"The call went past the limit rounds, which is {hub.limits.rounds}"
        )
    answers = {key: answer for key, answer in call.answers.items() if key not in questions}
    if call.peer.revision.stateless and call.task is None:
        asked = {key: question["method"] for key, question in questions.items()}
        expires = hub.wall_clock() + hub.limits.answer_timeout
        sealed = hub.sealer.seal([call.round + 1, state, answers, asked], _context(call, hub), expires)
        result: Object = {"resultType": "input_required", "requestState": sealed}
        call.reply({**result, "inputRequests": questions} if questions else result)
        return
    call.round, call.state, call.answers = call.round + 1, state, answers
    for question in questions.values():
        _remember_elicitation(call, question["params"])
    if not questions:
        run_again(call)
    elif call.task is not None:
        call.task.ask(questions)
    elif call.session.draining:
        raise ProtocolError(INTERNAL_ERROR, "The call needs an answer, and the connection is closing")
    else:
        _send_questions(call, questions)


def resume(call: ServerCall) -> None:
    """Take up the round that a stateless request continues. Raises `ProtocolError` for bad state."""
    hub = call.hub
    sealed, responses = call.params.get("requestState"), call.params.get("inputResponses")
    if responses is not None and type(responses) is not dict:
        raise ProtocolError(INVALID_PARAMS, "inputResponses must be an object")
    # Answers that come without state are accepted: the client could have given any answer anyway.
    asked = dict.fromkeys(responses or (), "")
    if sealed is not None:
        call.round, call.state, call.answers, asked = hub.sealer.open(
            sealed, _context(call, hub), hub.wall_clock()
        )
    call.answers.update(accepted(responses or {}, asked))


def accepted(responses: Object, asked: dict[str, str]) -> Object:
    """The responses to what was asked. A malformed one raises `ProtocolError`.

    Any others are ignored (2026-07-28, basic/patterns/mrtr).
    """
    answers = {key: responses[key] for key in asked if key in responses}
    for key, answer in answers.items():
        if problem := answer_problem(asked[key], answer):
            raise ProtocolError(INVALID_PARAMS, f"The answer {excerpt(key, 60)} is not valid: {problem}")
    return answers


def run_again(call: ServerCall) -> None:
    call.park()
    if call.slots is not None:
        call.slots.enter(call)


def unanswered(call: ServerCall, error: CallError | str) -> Object | ProtocolError:
    """How a call ends when a question of its own got no answer."""
    message = f"The client did not give the input that this call needs: {error}"
    return tool_error(message) if call.method == "tools/call" else ProtocolError(INTERNAL_ERROR, message)


def require_url(call: ServerCall, needed: UrlElicitationRequired) -> InputRequired | Object | ProtocolError:
    """Send the user to a URL: by error -32042 (2025-11-25, client/elicitation), or else by a round."""
    params = {"mode": "url", "message": needed.message, "url": needed.url}
    if needed.elicitation_id is not None:
        params["elicitationId"] = needed.elicitation_id
    question = {"method": ELICIT, "params": params}
    if call.peer.revision.elicitation_ids and call.task is None:
        shaped = shape_question(question, call.peer, _NO_ID_YET)["params"]
        _remember_elicitation(call, shaped)
        return ProtocolError(URL_ELICITATION_REQUIRED, needed.message, {"elicitations": [shaped]})
    if member(call.answers, "required-url", "action") in ("decline", "cancel"):
        return unanswered(call, "the user did not open the link")
    return InputRequired({"required-url": question}, call.state if needed.state is None else needed.state)


def _remember_elicitation(call: ServerCall, params: Object) -> None:
    """Give a URL elicitation its id, and note that this session is owed the notice of its completion.

    The id is drawn only when the question is sure to be asked, since a `Misuse` must not use up entropy.
    """
    if params.get("elicitationId") == _NO_ID_YET:
        params["elicitationId"] = call.hub.entropy.token()
    call.session.remember_elicitation(params.get("elicitationId"))


def _send_questions(call: ServerCall, questions: dict[str, Object]) -> None:
    def answered(key: str, answer: Object) -> None:
        try:
            call.session.inbound.grow(call, json_size(answer), overhead(answer))
        except ProtocolError as refusal:
            call.answer(refusal)
            return
        call.answers[key] = answer
        if questions.keys() <= call.answers.keys():
            run_again(call)

    def failed(error: CallError) -> None:
        call.answer(unanswered(call, error))

    requests = InputRequests(call.session.requests, answered, failed)
    if call.throttle is not None:
        call.throttle.flush()
    call.park(requests.withdraw)
    requests.ask(questions, call.route, call.hub.limits.answer_timeout)


def _context(call: ServerCall, hub: Hub) -> list[Any]:
    """What request state is bound to: the server, the principal, the method and what it was called with."""
    subject = call.params.get("uri" if call.method == "resources/read" else "name")
    identity = call.principal.identity if call.principal else None
    return [hub.info["name"], identity, call.method, subject, call.params.get("arguments") or {}]
