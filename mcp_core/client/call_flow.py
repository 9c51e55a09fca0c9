"""Takes a client's call from its first request to its result, through rounds, retries and tasks."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

from ..actions import Violation
from ..errors import (
    HEADER_MISMATCH,
    UNSUPPORTED_VERSION,
    URL_ELICITATION_REQUIRED,
    BadResponse,
    CallError,
    LimitExceeded,
    Misuse,
    ProtocolError,
    RemoteError,
    Unsupported,
)
from ..machine.agenda import Timer
from ..machine.requests import Outcome
from ..protocol.inputs import ELICIT, METHODS_WITH_ROUNDS
from ..protocol.lists import TOOLS
from ..protocol.meta import LISTS_CHANGED
from ..protocol.tasks import read_created
from ..text import excerpt
from ..wire.codec import Object, member
from .call import Call
from .questions import Answer, unanswerable
from .tasks import TaskPoller, cancel_task

if TYPE_CHECKING:
    from .session import ClientSession

_RESULT_LISTS = {"tools/call": "content", "prompts/get": "messages", "resources/read": "contents"}


class CallFlow:
    def __init__(self, session: ClientSession, *, tasks: bool, check_output: bool) -> None:
        self._session = session
        self._outbound = session.outbound
        self._tools = session.catalog.lists[TOOLS]
        self._tasks = tasks
        self._check_output = check_output
        self._told_untyped = False

    def look_up(self, call: Call, again: bool = False) -> None:
        """A tool's listing decides its headers, its checks and whether it is a task.

        The server has the last word on what exists, so a miss, or a list that does not come, only delays
        the call.
        """
        name, tools = call.tool or "", self._tools
        if not again and (tools.knows(name) or tools.stuck):
            self._send_tool(call)
            return

        def go_on(error: CallError | None = None) -> None:
            let_go()
            # The listing of a server that has gone says nothing of the next one.
            self._outbound.proceed(call, self._send_tool if self._outbound.ready else self.look_up)

        def let_go() -> None:
            call.unpark = None
            patience.stop()
            tools.forget(call)

        patience = Timer(self._session.agenda, go_on)
        patience.start(min(self._session.limits.lookup_timeout, call.timeout / 2))
        call.unpark = let_go
        if again:
            tools.read(call, go_on, refresh=True)
        else:
            tools.look_up(name, call, go_on)

    def send(self, call: Call) -> None:
        params = call.params if call.round_params is None else {**call.params, **call.round_params}
        on_end = functools.partial(self._answered, call)
        call.request = self._session.requests.send(call.method, params, on_end, call=call)
        call.wire_id = call.request.id

    def ping(self, call: Call) -> None:
        call.method = "server/discover" if self._session.revision.stateless else "ping"
        self.send(call)

    def retry(self, call: Call) -> None:
        """Send again a refused call that has not been `retried`. Nothing ran, so this is safe."""
        call.retried, call.request = True, None
        # The next server may be of the other era.
        step = self.ping if call.method in ("ping", "server/discover") else self.send
        self._outbound.proceed(call, step if call.tool is None else self.look_up)

    def follow(self, call: Call, task_id: str) -> None:
        if self._session.revision.tasks == "none":
            self._outbound.end(call, Unsupported(f"revision {self._session.revision.name} has no tasks"))
        else:
            TaskPoller(self._session, call, task_id).poll()

    def conclude(self, call: Call, result: Object) -> None:
        if problem := _result_problem(call, result):
            self._session.agenda.emit(Violation("malformed-result", problem, excerpt(result)))
            self._outbound.end(call, BadResponse(problem))
            if call.output is not None:
                self._tools.invalidate()  # The schema that we hold may be an old one.
        else:
            self._outbound.end(call, result)

    def take_late(self, outcome: Outcome) -> None:
        """A call may be given up just as the server makes a task of it."""
        session = self._session
        if isinstance(outcome, dict) and self._outbound.ready:
            task_id = member(read_created(outcome, session.revision), "taskId")
            room = len(session.requests) < session.limits.running_calls + session.limits.waiting_calls
            if type(task_id) is str and task_id not in session.followers and room:
                cancel_task(session, task_id)

    def note_type(self, result: Object) -> Any:
        """A result with no `resultType` is complete, though the stateless era wants it said."""
        kind = result.get("resultType")
        if kind is None and self._session.requests.meta and not self._told_untyped:
            self._told_untyped = True
            self._session.agenda.emit(
                Violation("missing-field", "a result has no resultType", excerpt(result))
            )
        return "complete" if kind is None else kind

    def _send_tool(self, call: Call) -> None:
        listed = call.listed = self._tools.get(call.tool or "")
        if call.retried:  # The listing may have changed since the first try.
            call.output = None
            call.params.pop("task", None)
        checked = self._check_output and self._session.revision.structured != "none"
        if listed is not None and checked and listed.get("outputSchema") is not None:
            try:
                call.output = self._tools.output_schema(listed)
            except Misuse as error:
                reason = f"the results of {excerpt(call.tool)} cannot be checked, because {error}"
                self._outbound.end(call, Unsupported(reason))
                return
        if listed is not None and "execution" in listed and self._runs_as_task(listed):
            call.params = {"task": {}, **call.params}
        self.send(call)

    def _runs_as_task(self, listed: Object) -> bool:
        support = member(listed, "execution", "taskSupport")
        offered = member(self._session.capabilities, "tasks", "requests", "tools", "call") is not None
        wanted = self._tasks and support in ("optional", "required")
        return wanted and offered and self._session.revision.tasks == "core"

    def _answered(self, call: Call, outcome: Outcome) -> None:
        call.request = None
        if call.outcome is not None:
            self.take_late(outcome)
            return
        if not isinstance(outcome, dict):
            self._refused(call, outcome)
            return
        if type(meta := outcome.get("_meta")) is dict and LISTS_CHANGED in meta:
            self._session.catalog.expect_notices(meta[LISTS_CHANGED])
        kind = self.note_type(outcome)
        invited = (kind == "task" and self._tasks) or "task" in call.params
        task = read_created(outcome, self._session.revision) if invited else None
        if task is not None and call.method == "tools/call":
            if type(member(task, "taskId")) is str:
                TaskPoller(self._session, call, task["taskId"]).update(task, whole=False)
            else:
                self._outbound.end(call, BadResponse("the server made a task with no taskId"))
        elif kind == "complete":
            self.conclude(call, outcome)
        elif kind == "input_required" and call.proxied and type(outcome.get("inputRequests") or 0) is dict:
            self._outbound.end(call, outcome)
        elif kind == "input_required" and call.method in METHODS_WITH_ROUNDS:
            self._round(call, outcome.get("inputRequests") or {}, outcome.get("requestState"), None)
        else:
            self._outbound.end(call, BadResponse(f"{call.method} cannot have the resultType {excerpt(kind)}"))

    def _refused(self, call: Call, error: CallError) -> None:
        # These codes say that nothing ran, but only in the revisions that define them.
        session, revision = self._session, self._session.revision
        if isinstance(error, RemoteError):
            links = member(error.data, "elicitations")
            if error.code == URL_ELICITATION_REQUIRED and revision.elicitation_ids and _are_links(links):
                requests = {str(n): {"method": ELICIT, "params": link} for n, link in enumerate(links)}
                self._round(call, requests, None, error)
                return
            may_retry = revision.stateless and not call.retried
            if error.code == HEADER_MISMATCH and call.tool is not None and may_retry:
                call.retried = True
                self._outbound.proceed(call, functools.partial(self.look_up, again=True))
                return
            if error.code == UNSUPPORTED_VERSION and may_retry:
                session.lifecycle.renew("the server no longer takes this revision")
                self.retry(call)
                return
        self._outbound.fail(call, error)

    def _round(self, call: Call, requests: Any, state: Any, refusal: RemoteError | None) -> None:
        """Gather the answers and ask again. With `refusal`, they are links that the user has to open."""
        limit = self._session.limits.rounds
        if type(requests) is not dict or not (requests or type(state) is str):
            self._outbound.end(
                call, BadResponse("the server asked for input, with no questions and no state")
            )
            return
        if call.rounds >= limit:
            self._outbound.end(call, LimitExceeded(f"the server kept asking: the limit rounds is {limit}"))
            return
        call.rounds += 1
        call.active_at, call.reached = self._session.agenda.now, Call.reached
        answers: Object = {}

        def answered(key: str, answer: Answer) -> None:
            if refusal is not None and member(answer, "action") != "accept":
                self._outbound.end(call, refusal)
            elif isinstance(answer, ProtocolError):
                self._outbound.end(call, unanswerable(answer))
            else:
                answers[key] = answer
                if len(answers) == len(requests):
                    again()

        def again() -> None:
            if refusal is None:
                extra = {"inputResponses": answers or None, "requestState": state}
                call.round_params = {key: value for key, value in extra.items() if value is not None}
            self._outbound.proceed(call, self.send)

        for key, request in requests.items():
            if call.outcome is None:
                on_answer = functools.partial(answered, key)
                self._session.questions.pose(
                    member(request, "method"), member(request, "params"), call, on_answer
                )
        if not requests:
            # State alone means "not yet", so do not come straight back every time.
            pause = Timer(self._session.agenda, again)
            pause.start(min(self._session.limits.quiet_period * (2 ** (call.rounds - 1) - 1), 1))
            call.unpark = pause.stop


def _are_links(links: Any) -> bool:
    return type(links) is list and bool(links) and all(member(link, "mode") == "url" for link in links)


def _result_problem(call: Call, result: Object) -> str | None:
    key = _RESULT_LISTS.get(call.method)
    if (
        key is not None
        and type(result.get(key)) is not list
        and (key != "content" or result.get(key) is not None)
    ):
        return f"the result of {call.method} has no list of {key}"
    if call.output is None or result.get("isError"):
        return None
    if "structuredContent" not in result:
        return f"the tool {excerpt(call.tool)} has an outputSchema but gave no structured content"
    problem = call.output.problem(result["structuredContent"])
    return problem and f"the result of {excerpt(call.tool)} breaks its outputSchema: {problem}"
