"""Takes a client's call from its first request to its result, through rounds, retries and tasks."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from ..actions import Violation
from ..errors import (
    HEADER_MISMATCH,
    UNSUPPORTED_VERSION,
    URL_ELICITATION_REQUIRED,
    BadResponse,
    CallError,
    LimitExceeded,
    ProtocolError,
    RemoteError,
    Unsupported,
)
from ..limits import Limits
from ..machine.agenda import Timer
from ..machine.requests import Outcome, Requests
from ..protocol.inputs import ELICIT, METHODS_WITH_ROUNDS
from ..protocol.lists import TOOLS
from ..protocol.meta import CLIENT_CAPABILITIES, LISTS_CHANGED
from ..protocol.tasks import read_created
from ..text import excerpt
from ..wire.codec import Object, member
from .call import ENDED, STATES, Call
from .capabilities import Negotiated
from .catalog import Catalog
from .outbound import Outbound
from .questions import Answer, Questions, unanswerable
from .tasks import Tasks

_RESULT_LISTS = {"tools/call": "content", "prompts/get": "messages", "resources/read": "contents"}
_RESULT_TYPES = ("complete", "input_required", "task")
_FLAGS = dict.fromkeys(("true", "yes", "1", "1.0"), True) | dict.fromkeys(("false", "no", "0", "0.0"), False)


class CallFlow:
    """Sends a call's requests, and decides from each response what the call does next."""

    def __init__(
        self,
        requests: Requests[Call],
        outbound: Outbound,
        questions: Questions,
        catalog: Catalog,
        tasks: Tasks,
        server: Negotiated,
        limits: Limits,
        *,
        renegotiate: Callable[[str], None],
        takes_tasks: bool,
        check_output: bool,
    ) -> None:
        self._agenda = requests.link.agenda
        self._requests = requests
        self._outbound = outbound
        self._questions = questions
        self._catalog = catalog
        self._tools = catalog.lists[TOOLS]
        self._tasks = tasks
        self._server = server
        self._limits = limits
        self._renegotiate = renegotiate
        self._takes_tasks = takes_tasks
        self._check_output = check_output
        self._told_untyped = False

    def look_up(self, call: Call, again: bool = False) -> None:
        """Find the tool in the list, and then send the call. With `again`, fetch the list first.

        The listing decides the call's headers, its checks and whether it is a task. Only the server knows
        which tools exist, so the call is still sent if the tool is missing or the list does not come.
        """
        name, tools = call.tool or "", self._tools
        if not again and (tools.knows(name) or tools.stuck):
            self._send_tool(call)
            return

        timer: Timer | None

        def go_on(error: CallError | None = None) -> None:
            stop_waiting()
            # If the connection was lost meanwhile, look the tool up again on the next one.
            self._outbound.proceed(call, self._send_tool if self._outbound.ready else self.look_up)

        def stop_waiting() -> None:
            nonlocal timer
            if timer is not None:
                timer.stop()
            call.on_end = timer = None  # The timer would keep the call, in a cycle with these functions.
            tools.forget(call)

        timer = Timer(self._agenda, go_on)
        timer.start(min(self._limits.lookup_timeout, call.timeout / 2))
        call.on_end = stop_waiting
        if again:
            tools.read(call, go_on, refresh=True)
        else:
            tools.look_up(name, call, go_on)

    def send(self, call: Call) -> None:
        params = call.params if call.round_params is None else {**call.params, **call.round_params}
        on_end = functools.partial(self._answered, call)
        meta = self._requests.meta
        meta = {**(call.proxied if meta and call.proxied else meta), "progressToken": call.id}
        if call.capabilities and CLIENT_CAPABILITIES in meta:
            meta[CLIENT_CAPABILITIES] = {**meta[CLIENT_CAPABILITIES], **call.capabilities}
        call.state = STATES[call.state]["send"]  # `move`, inlined because every call passes here.
        call.request = self._requests.send(call.method, params, on_end, call=call, meta=meta)
        call.wire_id = call.request.id

    def ping(self, call: Call) -> None:
        """The stateless era has no `ping` (SEP-2575), so `server/discover` takes its place."""
        call.method = "server/discover" if self._server.revision.stateless else "ping"
        self.send(call)

    def retry(self, call: Call) -> None:
        """Send a call again after its `mark_refused`. Nothing ran, so this is safe."""
        # The next server may be of the other era.
        step = self.ping if call.method in ("ping", "server/discover") else self.send
        self._outbound.proceed(call, step if call.tool is None else self.look_up)

    def follow(self, call: Call, task_id: str, answers: Object | None = None) -> None:
        if self._server.revision.tasks == "none":
            self._outbound.end(call, Unsupported(f"revision {self._server.revision.name} has no tasks"))
        else:
            call.move("resume a task")
            self._tasks.follow(call, task_id, self.conclude).resume(answers or {})

    def conclude(self, call: Call, result: Object) -> None:
        """End the call with its result, checked against any `outputSchema` (2026-07-28, server/tools)."""
        if type(flag := result.get("isError", False)) is not bool and str(flag).lower() in _FLAGS:
            self._agenda.emit(Violation("malformed-result", "isError is not a boolean", excerpt(flag)))
            result = {**result, "isError": _FLAGS[str(flag).lower()]}
        if problem := _result_problem(call, result):
            self._agenda.emit(Violation("malformed-result", problem, excerpt(result)))
            self._outbound.end(call, BadResponse(problem))
            if call.output is not None:
                self._tools.invalidate()  # The schema that we hold may be an old one.
        else:
            self._outbound.end(call, result)

    def result_type(self, result: Object) -> Any:
        """A missing `resultType` means complete (2026-07-28, basic/index). It is reported once.

        The handshake era has no such field, so there a value that we do not know is the server's own.
        """
        kind = result.get("resultType")
        if kind is not None and not self._requests.meta and kind not in _RESULT_TYPES:
            return "complete"
        if kind is None and self._requests.meta and not self._told_untyped:
            self._told_untyped = True
            self._agenda.emit(Violation("missing-field", "a result has no resultType", excerpt(result)))
        return "complete" if kind is None else kind

    def _send_tool(self, call: Call) -> None:
        listed = call.listed = self._tools.get(call.tool or "")
        if call.retries:  # The listing may have changed since the first try.
            call.output = None
            call.params.pop("task", None)
        if listed is not None and listed.get("outputSchema") is not None and self._checks_output():
            call.output = self._tools.output_check(listed)
        if listed is not None and "execution" in listed and self._runs_as_task(listed):
            call.params = {"task": {}, **call.params}
        self.send(call)

    def _checks_output(self) -> bool:
        return self._check_output and self._server.revision.structured != "none"

    def _runs_as_task(self, listed: Object) -> bool:
        """Both the server and the tool must allow it (2025-11-25, basic/utilities/tasks)."""
        support = member(listed, "execution", "taskSupport")
        offered = member(self._server.capabilities, "tasks", "requests", "tools", "call") is not None
        wanted = self._takes_tasks and support in ("optional", "required")
        return wanted and offered and self._server.revision.tasks == "core"

    def _answered(self, call: Call, outcome: Outcome) -> None:
        call.request = None
        if call.state is ENDED:
            self._tasks.take_late(outcome)
            return
        if not isinstance(outcome, dict):
            self._refused(call, outcome)
            return
        if type(meta := outcome.get("_meta")) is dict and LISTS_CHANGED in meta:
            self._catalog.expect_notices(meta[LISTS_CHANGED])
        kind = self.result_type(outcome)
        may_be_task = (kind == "task" and self._takes_tasks) or "task" in call.params
        task = read_created(outcome, self._server.revision) if may_be_task else None
        if task is not None and call.method == "tools/call":
            if type(member(task, "taskId")) is str:
                call.move("task created")
                self._tasks.follow(call, task["taskId"], self.conclude).update(task, whole=False)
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
        revision = self._server.revision
        if isinstance(error, RemoteError):
            links = member(error.data, "elicitations")
            if error.code == URL_ELICITATION_REQUIRED and revision.elicitation_ids and _are_links(links):
                requests = {str(n): {"method": ELICIT, "params": link} for n, link in enumerate(links)}
                self._round(call, requests, None, error)
                return
            may_retry = revision.stateless and not call.retries
            if error.code == HEADER_MISMATCH and call.tool is not None and may_retry:
                # The tool's headers may have changed (2026-07-28, basic/transports/streamable-http).
                call.mark_refused()
                self._outbound.proceed(call, functools.partial(self.look_up, again=True))
                return
            if error.code == UNSUPPORTED_VERSION and may_retry:
                # Agree on another revision, and retry (2026-07-28, basic/versioning).
                call.mark_refused()
                self._renegotiate("the server no longer takes this revision")
                self.retry(call)
                return
        self._outbound.fail(call, error)

    def _round(self, call: Call, requests: Any, state: Any, refusal: RemoteError | None) -> None:
        """Get the answers to `requests`, and send the call again with them and `state` (SEP-2322).

        With `refusal`, the requests are URLs that the user has to open first (2025-11-25,
        client/elicitation), and the call fails with that error if the user declines.
        """
        limit = self._limits.rounds
        if type(requests) is not dict or not (requests or type(state) is str):
            self._outbound.end(
                call, BadResponse("the server asked for input, with no questions and no state")
            )
            return
        if call.rounds >= limit:
            self._outbound.end(call, LimitExceeded(f"the server kept asking: the limit rounds is {limit}"))
            return
        call.move("input required")
        call.rounds += 1
        call.active_at, call.reached = self._agenda.now, Call.reached
        answers: Object = {}
        if refusal is None:
            call.round_params = {"inputResponses": answers, "requestState": state}  # In case it is paused.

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
            if call.state is not ENDED:
                on_answer = functools.partial(answered, key)
                method, params = member(request, "method"), member(request, "params")
                self._questions.pose(method, params, call, on_answer, key=key)
        if not requests:
            # State with no questions means that the server is not ready, so wait longer each time.
            pause = Timer(self._agenda, again)
            pause.start(min(self._limits.quiet_period * (2 ** (call.rounds - 1) - 1), 1))
            call.on_end = pause.stop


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
    return None if call.output is None else call.output.problem(result)
