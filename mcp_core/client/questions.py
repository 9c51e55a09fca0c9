"""What a server asks of a client. A request, an input round and a task all come out as the same `Asked`."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import unquote

from ..actions import Asked, ElicitationCompleted, Violation, Withdrawn
from ..errors import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    METHOD_NOT_FOUND,
    CallCancelled,
    CallError,
    LimitExceeded,
    Misuse,
    ProtocolError,
    Unsupported,
)
from ..limits import Limits
from ..machine.agenda import Agenda, Timer
from ..machine.budget import Budget, json_size, short_key
from ..protocol.eras import Peer
from ..protocol.inputs import (
    ELICIT,
    METHODS,
    ROOTS,
    SAMPLE,
    answer_problem,
    feature_for,
    shape_answer,
    supports,
    tool_turn_problem,
)
from ..protocol.meta import RELATED_TASK
from ..protocol.schemas import Schema
from ..revisions import PLAIN_JSON_RPC
from ..text import excerpt
from ..wire.codec import Object, member, snapshot
from .call import Call

Answer: TypeAlias = Object | ProtocolError


class Candidate(NamedTuple):
    """What is kept of a call that may be the source of a question."""

    caller: Any
    capabilities: Object | None


class Question:
    """What a server asks: `elicitation`, `sampling` or `roots`. `call` is None if the wire does not tell."""

    __slots__ = ("__weakref__", "call", "candidates", "key", "kind", "method", "on_answer", "params", "tag")

    def __init__(
        self, method: str, params: Object, call: Call | None, on_answer: Callable[[Answer], None]
    ) -> None:
        self.method = method
        self.kind = method.partition("/")[0]
        self.params = params
        self.call = call
        self.on_answer = on_answer
        self.tag: Any = None
        self.key: str | None = None
        """Its key in an input round or a task."""
        self.candidates: tuple[Candidate, ...] = ()
        """With no `call`: the calls that it may come from, which are open or were given up not long ago."""

    def __repr__(self) -> str:
        return f"<Question {self.kind} for {self.call!r}>"


def unanswerable(error: ProtocolError) -> CallError:
    reason = f"the server's question was not answered: {error.message}"
    if member(error.data, "limit") is not None:
        return LimitExceeded(reason)
    return Unsupported(reason) if error.code == METHOD_NOT_FOUND else CallCancelled(reason)


def checked_roots(roots: list[Object], limits: Limits) -> list[Object]:
    """A root is a `file://` URI, checked against path traversal (2026-07-28, client/roots)."""
    copy: list[Object] = snapshot(list(roots), limits)
    for root in copy:
        uri = str(member(root, "uri"))
        if not uri.startswith("file://"):
            raise Misuse(f"a root needs a uri that starts with file://, and {root!r} has none")
        if ".." in unquote(uri).replace("\\", "/").split("/"):
            raise Misuse(f"a root cannot have .. in its path, as {uri!r} does")
    return copy


class Questions:
    """The questions that the driver has yet to answer. It checks each question and each answer."""

    def __init__(self, agenda: Agenda, limits: Limits) -> None:
        self.declared = Peer(PLAIN_JSON_RPC, {})
        """This client as the server knows it."""
        self.roots: list[Object] | None = None
        self.open: dict[Question, int] = {}
        """The open questions, each with the bytes that it takes from `budget`."""
        self.budget = Budget(limits, "connection_bytes", "client")
        self.unowned = 0
        """Open questions of no known call. They pause every idle timer."""
        self.unowned_at = float("-inf")
        self._agenda = agenda
        self._limits = limits
        self._elicitations: dict[bytes, None] = {}
        self._early: dict[Question, Timer] = {}
        """Questions that the driver has not seen, since the response that names their task may follow."""

    def pose(
        self,
        method: Any,
        params: Any,
        call: Call | None,
        on_answer: Callable[[Answer], None],
        id: Any = None,
        *,
        key: str | None = None,
        candidates: tuple[Candidate, ...] = (),
    ) -> Question | None:
        """Ask the driver, unless the core can answer or refuse at once. `id` counts towards the size."""
        params = {} if params is None else params
        offers = [call.capabilities] if call is not None else [each.capabilities for each in candidates]
        answer = self._own_answer(method, params, offers)
        if answer is not None:
            on_answer(answer)
            return None
        size = json_size([id, params])
        try:
            self.budget.take(size)
        except ProtocolError as refusal:
            on_answer(refusal)
            return None
        question = Question(method, params, call, on_answer)
        question.key, question.candidates = key, candidates
        self.open[question] = size
        if call is None:
            self.unowned += 1
        else:
            call.questions += (question,)
        if type(elicitation_id := params.get("elicitationId")) is str:
            self._elicitations[short_key(elicitation_id)] = None
            if len(self._elicitations) > self._limits.running_calls:
                del self._elicitations[next(iter(self._elicitations))]
        if candidates and member(params, "_meta", RELATED_TASK, "taskId") is not None:
            self._early[question] = timer = Timer(self._agenda, lambda: self._ask_if_early(question))
            timer.start(self._limits.ack_timeout)
        else:
            self._agenda.emit(Asked(question))
        return question

    def adopt(self, call: Call, task_id: str) -> None:
        """Give a call the questions of its task that arrived before the response that named the task."""
        for question in self.open if self.unowned else ():
            if question.call is None and member(question.params, "_meta", RELATED_TASK, "taskId") == task_id:
                question.call = call
                call.questions += (question,)
                self.unowned -= 1
                self._ask_if_early(question)

    def answer(self, question: Question, answer: Answer) -> None:
        if question not in self.open:
            return
        if isinstance(answer, ProtocolError):
            snapshot(answer.to_wire(), self._limits)
        else:
            answer = self.check(question.method, question.params, answer)
        self._close(question)
        question.on_answer(answer)

    def check(self, method: str, params: Object, answer: Any) -> Object:
        """A copy of the answer, as it will be sent. Raises `Misuse` if it does not fit the question."""
        answer = snapshot(answer, self._limits)
        if problem := answer_problem(method, answer):
            raise Misuse(f"the answer to {method} is not valid: {problem}")
        if method != ELICIT:
            return shape_answer(method, answer, self.declared.revision)
        content, form = answer.pop("content", None) or {}, params.get("requestedSchema")
        if answer["action"] != "accept" or params.get("mode") == "url":
            return dict(answer)
        # Fields that were left out take their defaults (SEP-1034).
        fields = member(form, "properties")
        for name, field in fields.items() if type(fields) is dict else ():
            if content.get(name) is None:
                content.pop(name, None)
                if member(field, "default") is not None:
                    content[name] = field["default"]
        try:
            problem = Schema(form, self._limits).problem(content) if type(form) is dict else None
        except Misuse as error:
            problem = None
            self._agenda.emit(
                Violation("bad-schema", f"the answer to a form is not checked, because {error}")
            )
        if problem:
            raise Misuse(f"the answer does not fit the form: {problem}")
        return {**answer, "content": content}

    def withdraw(self, question: Question) -> None:
        if question in self.open:
            self._close(question)
            if timer := self._early.pop(question, None):
                timer.stop()
            else:
                self._agenda.emit(Withdrawn(question))

    def abandon(self, question: Question) -> None:
        """Withdraw a question whose call has ended, and do not leave the server waiting for it."""
        if question in self.open:
            self.withdraw(question)
            question.on_answer(
                ProtocolError(INTERNAL_ERROR, "The call that this question belongs to has ended")
            )

    def complete_elicitation(self, elicitation_id: Any) -> None:
        """An id that is unknown or already completed is ignored (2025-11-25, client/elicitation)."""
        if type(elicitation_id) is str and (key := short_key(elicitation_id)) in self._elicitations:
            del self._elicitations[key]
            self._agenda.emit(ElicitationCompleted(elicitation_id))

    def close(self) -> None:
        for question in list(self.open):
            self.withdraw(question)
        self._elicitations.clear()

    def _ask_if_early(self, question: Question) -> None:
        if timer := self._early.pop(question, None):
            timer.stop()
            question.candidates = ()  # Either its call is known by now, or its task is none of theirs.
            self._agenda.emit(Asked(question))

    def _own_answer(self, method: Any, params: Any, offers: list[Object | None]) -> Answer | None:
        """The answer or refusal that the core can give without the driver, if there is one."""
        if method not in METHODS:
            return ProtocolError(METHOD_NOT_FOUND, f"Method not found: {excerpt(method, 100)}")
        if type(params) is not dict:
            return ProtocolError(INVALID_PARAMS, "A question's params must be an object")
        feature = feature_for(method, params)
        offered = any(supports(Peer(self.declared.revision, offer), feature) for offer in offers if offer)
        if not offered and not supports(self.declared, feature):
            code = INVALID_PARAMS if supports(self.declared, feature.partition(".")[0]) else METHOD_NOT_FOUND
            return ProtocolError(code, f"This client does not offer {feature}")
        if method == SAMPLE and (problem := tool_turn_problem(params.get("messages"))):
            return ProtocolError(INVALID_PARAMS, f"The messages are not valid: {problem}")
        if len(self.open) >= self._limits.running_calls:
            limit = self._limits.running_calls
            message = f"Too many open questions: the limit running_calls is {limit}"
            return ProtocolError(INTERNAL_ERROR, message, {"limit": "running_calls"})
        return {"roots": self.roots} if method == ROOTS and self.roots is not None else None

    def _close(self, question: Question) -> None:
        self.budget.give_back(self.open.pop(question))
        call = question.call
        if call is None:
            self.unowned -= 1
            self.unowned_at = self._agenda.now
        else:
            call.questions = tuple(other for other in call.questions if other is not question)
            call.active_at = self._agenda.now
