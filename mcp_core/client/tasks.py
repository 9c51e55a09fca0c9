"""A client's side of a task: poll it, answer its questions, and fetch its result."""

from __future__ import annotations

import functools
from collections.abc import Callable

from ..actions import TaskChanged
from ..errors import INTERNAL_ERROR, BadResponse, CallCancelled, ProtocolError, RemoteError, retry_delay
from ..limits import Limits
from ..machine.agenda import Timer
from ..machine.requests import Outcome, Request, Requests
from ..protocol.meta import TASK_PROGRESS
from ..protocol.tasks import CANCELLED, COMPLETED, FAILED, INPUT_REQUIRED, TRANSITIONS, read_created
from ..text import excerpt
from ..wire.codec import Object, is_number, member
from ..wire.envelope import remote_error
from .call import ENDED, Call
from .capabilities import Negotiated
from .outbound import Outbound
from .questions import Answer, Questions, unanswerable

_DEFAULT_INTERVAL = 1.0
_SHORTEST_POLL, _LONGEST_POLL = 0.5, 15
"""Bounds on the wait for one poll, which is a third of the call's timeout."""


class Tasks:
    """The tasks that a session follows."""

    def __init__(
        self,
        requests: Requests[Call],
        outbound: Outbound,
        questions: Questions,
        server: Negotiated,
        limits: Limits,
    ) -> None:
        self.pollers: dict[str, TaskPoller] = {}
        """By task id. If several calls follow one task, only the first is here."""
        self._requests = requests
        self._outbound = outbound
        self._questions = questions
        self._server = server
        self._limits = limits

    def follow(self, call: Call, task_id: str, on_result: Callable[[Call, Object], None]) -> TaskPoller:
        poller = TaskPoller(
            call,
            task_id,
            self._requests,
            self._outbound,
            self._questions,
            self._limits,
            core=self._server.revision.tasks == "core",
            on_result=on_result,
            on_stop=self._stopped,
        )
        call.poller, call.task_id = poller, task_id
        self.pollers.setdefault(task_id, poller)
        self._questions.adopt(call, task_id)
        return poller

    def take_late(self, outcome: Outcome) -> None:
        """If the response to a call that was given up says that a task was made, cancel the task."""
        if isinstance(outcome, dict) and self._outbound.ready:
            task_id = member(read_created(outcome, self._server.revision), "taskId")
            room = len(self._requests) < self._limits.running_calls + self._limits.waiting_calls
            if type(task_id) is str and task_id not in self.pollers and room:
                self._cancel(task_id)

    def _stopped(self, poller: TaskPoller) -> None:
        if self.pollers.get(poller.task_id) is poller:
            del self.pollers[poller.task_id]
        if poller.running and self._outbound.ready:
            self._cancel(poller.task_id)

    def _cancel(self, task_id: str) -> None:
        # In the core dialect, cancelling is a capability of its own (2025-11-25, basic/utilities/tasks).
        server, timeout = self._server, self._limits.ack_timeout
        if server.revision.tasks != "core" or member(server.capabilities, "tasks", "cancel") is not None:
            self._requests.send("tasks/cancel", {"taskId": task_id}, lambda outcome: None, timeout=timeout)


class TaskPoller:
    """Follows one task for one call. A poll that fails is made again, as long as the call's timeout allows.

    `core` chooses the dialect: that of 2025-11-25 (basic/utilities/tasks), or the extension (SEP-2663).
    """

    def __init__(
        self,
        call: Call,
        task_id: str,
        requests: Requests[Call],
        outbound: Outbound,
        questions: Questions,
        limits: Limits,
        *,
        core: bool,
        on_result: Callable[[Call, Object], None],
        on_stop: Callable[[TaskPoller], None],
    ) -> None:
        self.call = call
        self.task_id = task_id
        self.running = True
        """The task may still be running on the server, and is to be cancelled if the call ends."""
        self._agenda = requests.link.agenda
        self._requests = requests
        self._outbound = outbound
        self._questions = questions
        self._limits = limits
        self._core = core
        self._on_result = on_result
        self._on_stop = on_stop
        self._timer = Timer(self._agenda, self.poll)
        self._interval = _DEFAULT_INTERVAL
        self._not_before = float("-inf")
        """The end of the wait that the server asked for with `Retry-After`."""
        self._seen: tuple[str, str | None] | None = None
        self._open: dict[str, Request[Call]] = {}
        self._asked: set[str] = set()
        self._asked_bytes = 0
        self._answers: Object = {}
        """Given by the driver, and not yet acknowledged by the server."""

    def resume(self, answers: Object) -> None:
        """Pick the task up, with the answers to any questions that an earlier call was asked."""
        self._asked.update(answers)
        self._answers.update(answers)
        self.poll()

    def poll(self) -> None:
        self._timer.start(self._interval)
        if self._outbound.ready:
            self._send_answers()
            self._ask("tasks/get", {}, self.update)

    def update(self, task: Object, whole: bool = True) -> None:
        """Take in the task's state. Unless it is `whole`, a final status may come without its result."""
        call, status = self.call, task.get("status")
        if type(status) is not str or status not in TRANSITIONS:
            self._outbound.end(call, BadResponse(f"a task has the unknown status {excerpt(status)}"))
            return
        if not self.running and self._seen is not None and status != self._seen[0]:
            return  # A final status never changes: this is a poll that a notice overtook.
        was_running, self.running = self.running, bool(TRANSITIONS[status])
        interval = task.get("pollInterval" if self._core else "pollIntervalMs")
        self._interval = (
            max(interval / 1000, self._limits.quiet_period) if is_number(interval) else self._interval
        )
        self._timer.start(self._interval)
        if was_running:  # Once the task has ended, polls no longer hold off the timeout.
            call.active_at = self._agenda.now + self._interval
        if type(report := member(task, "_meta", TASK_PROGRESS)) is dict:
            self._outbound.report(call, report)
        message = task["statusMessage"] if type(task.get("statusMessage")) is str else None
        if self._seen != (status, message):
            self._seen = status, message
            self._agenda.emit(TaskChanged(call, self.task_id, status, message))
        if status == CANCELLED:
            self._outbound.end(call, CallCancelled(excerpt(message or "the task was cancelled")))
        elif self._core:
            # This request blocks until the task ends, and the server sends the task's questions meanwhile.
            self._ask("tasks/result", {}, self._got_result)
        elif status == COMPLETED and type(task.get("result")) is dict:
            self._on_result(call, task["result"])
        elif status == FAILED and task.get("error") is not None:
            self._outbound.end(call, remote_error(task["error"]))
        elif status == INPUT_REQUIRED and type(task.get("inputRequests")) is dict:
            self._pose(task["inputRequests"])
        elif not self.running and whole:
            self._outbound.end(call, BadResponse(f"a task is {status}, but has no result or error"))
        elif not self.running:
            self.poll()

    def leave(self) -> None:
        """Let the task go on after the call has ended."""
        self.running = False

    def stop(self) -> None:
        self._timer.stop()
        while self._open:
            self._requests.cancel(self._open.popitem()[1], "no longer waiting")
        self._on_stop(self)

    def _ask(self, method: str, params: Object, then: Callable[[Object], None]) -> None:
        def ended(outcome: Outcome) -> None:
            del self._open[method]
            # A refusal or a malformed response ends the call. Other failures may be temporary.
            if isinstance(outcome, RemoteError) and (
                method == "tasks/result" or outcome.code != INTERNAL_ERROR
            ):
                self.running = self.running and method == "tasks/update"
                self._outbound.end(self.call, outcome)
            elif isinstance(outcome, BadResponse):
                self._outbound.end(self.call, outcome)
            elif isinstance(outcome, dict):
                then(outcome)
            else:
                self._not_before = max(self._not_before, self._agenda.now + retry_delay(outcome, 0))

        if method not in self._open and self._outbound.ready and self._agenda.now >= self._not_before:
            timeout = (
                None
                if method == "tasks/result"
                else min(max(self.call.timeout / 3, _SHORTEST_POLL), _LONGEST_POLL)
            )
            self._open[method] = self._requests.send(
                method, {"taskId": self.task_id, **params}, ended, timeout=timeout
            )

    def _got_result(self, result: Object) -> None:
        self.running = False
        self._on_result(self.call, result)

    def _pose(self, requests: Object) -> None:
        """Every poll repeats the open questions, so each key is asked only once (SEP-2663)."""
        for key, request in requests.items():
            if key in self._asked or self.call.state is ENDED:
                continue
            self._asked_bytes += len(key)
            limits = self._limits
            too_many = len(self._asked) >= limits.waiting_calls
            if too_many or self._asked_bytes > limits.connection_bytes:
                limit = "waiting_calls" if too_many else "connection_bytes"
                self._outbound.end(self.call, BadResponse(f"the task asked more than the limit {limit}"))
                return
            self._asked.add(key)
            on_answer = functools.partial(self._answered, key)
            method, params = member(request, "method"), member(request, "params")
            self._questions.pose(method, params, self.call, on_answer, key=key)

    def _answered(self, key: str, answer: Answer) -> None:
        if isinstance(answer, ProtocolError):
            self._outbound.end(self.call, unanswerable(answer))
        else:
            self._answers[key] = answer
            self._send_answers()

    def _send_answers(self) -> None:
        def acknowledged(result: Object) -> None:
            for key in sent:
                del self._answers[key]
            self.poll()

        if sent := {**self._answers}:
            self._ask("tasks/update", {"inputResponses": sent}, acknowledged)
