"""A client's side of a task: poll it, answer its questions, and bring its result home."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

from ..actions import TaskChanged
from ..errors import INTERNAL_ERROR, BadResponse, CallCancelled, ProtocolError, RemoteError
from ..machine.agenda import Timer
from ..machine.requests import Outcome, Request
from ..protocol.meta import TASK_PROGRESS
from ..protocol.tasks import CANCELLED, COMPLETED, FAILED, INPUT_REQUIRED, TRANSITIONS
from ..text import excerpt
from ..wire.codec import Object, is_number, member
from ..wire.envelope import remote_error
from .call import Call
from .questions import Answer, unanswerable

if TYPE_CHECKING:
    from .session import ClientSession

_DEFAULT_INTERVAL = 1.0
_SHORTEST_POLL, _LONGEST_POLL = 0.5, 15
"""Bounds on the wait for one poll, which is a third of the call's timeout."""


def cancel_task(session: ClientSession, task_id: str) -> None:
    if session.revision.tasks == "core" and member(session.capabilities, "tasks", "cancel") is None:
        return
    timeout = session.limits.ack_timeout
    session.requests.send("tasks/cancel", {"taskId": task_id}, lambda outcome: None, timeout=timeout)


class TaskPoller:
    """Polls are reads, so one that fails is made again for as long as the call's timeout allows."""

    def __init__(self, session: ClientSession, call: Call, task_id: str) -> None:
        self._session = session
        self._call = call
        self._id = task_id
        self._core = session.revision.tasks == "core"
        self._timer = Timer(session.agenda, self.poll)
        self._interval = _DEFAULT_INTERVAL
        self._seen: tuple[str, str | None] | None = None
        self._running = True
        """The task may still be using the server, and is ours to cancel."""
        self._requests: dict[str, Request] = {}
        self._asked: set[str] = set()
        self._asked_bytes = 0
        self._answers: Object = {}
        """Given by the driver, and not yet acknowledged by the server."""
        call.follower, call.task_id = self, task_id
        session.followers.setdefault(task_id, self)
        session.questions.adopt(call, task_id)

    @property
    def call(self) -> Call:
        return self._call

    def poll(self) -> None:
        self._timer.start(self._interval)
        if self._session.outbound.ready:
            self._send_answers()
            self._ask("tasks/get", {}, self.update)

    def update(self, task: Object, whole: bool = True) -> None:
        """Take in the task's state. A creation may name a final status without its result."""
        session, call, status = self._session, self._call, task.get("status")
        if type(status) is not str or status not in TRANSITIONS:
            session.outbound.end(call, BadResponse(f"a task has the unknown status {excerpt(status)}"))
            return
        if not self._running and self._seen is not None and status != self._seen[0]:
            return  # A final status never changes: this is a poll that a notice overtook.
        was_running, self._running = self._running, bool(TRANSITIONS[status])
        interval = task.get("pollInterval" if self._core else "pollIntervalMs")
        self._interval = (
            max(interval / 1000, session.limits.quiet_period) if is_number(interval) else self._interval
        )
        self._timer.start(self._interval)
        if was_running:  # Once the task has ended, only its result is a sign of life.
            call.active_at = session.agenda.now + self._interval
        if type(report := member(task, "_meta", TASK_PROGRESS)) is dict:
            session.outbound.report(call, report)
        message = task["statusMessage"] if type(task.get("statusMessage")) is str else None
        if self._seen != (status, message):
            self._seen = status, message
            session.agenda.emit(TaskChanged(call, self._id, status, message))
        if status == CANCELLED:
            session.outbound.end(call, CallCancelled(excerpt(message or "the task was cancelled")))
        elif self._core:
            self._ask("tasks/result", {}, self._got_result)  # It blocks, and the task's questions ride on it.
        elif status == COMPLETED and type(task.get("result")) is dict:
            session.call_flow.conclude(call, task["result"])
        elif status == FAILED and task.get("error") is not None:
            session.outbound.end(call, remote_error(task["error"]))
        elif status == INPUT_REQUIRED and type(task.get("inputRequests")) is dict:
            self._pose(task["inputRequests"])
        elif not self._running and whole:
            session.outbound.end(call, BadResponse(f"a task is {status}, but has no result or error"))
        elif not self._running:
            self.poll()

    def leave(self) -> None:
        self._running = False

    def stop(self) -> None:
        self._timer.stop()
        if self._session.followers.get(self._id) is self:
            del self._session.followers[self._id]
        while self._requests:
            self._session.requests.cancel(self._requests.popitem()[1], "no longer waiting")
        if self._running and self._session.outbound.ready:
            cancel_task(self._session, self._id)

    def _ask(self, method: str, params: Object, then: Callable[[Object], None]) -> None:
        def ended(outcome: Outcome) -> None:
            del self._requests[method]
            # The server's own verdict is final, and so is a broken answer; anything else may pass.
            if isinstance(outcome, RemoteError) and (
                method == "tasks/result" or outcome.code != INTERNAL_ERROR
            ):
                self._running = self._running and method == "tasks/update"
                self._session.outbound.end(self._call, outcome)
            elif isinstance(outcome, BadResponse):
                self._session.outbound.end(self._call, outcome)
            elif isinstance(outcome, dict):
                then(outcome)

        if method not in self._requests and self._session.outbound.ready:
            timeout = (
                None
                if method == "tasks/result"
                else min(max(self._call.timeout / 3, _SHORTEST_POLL), _LONGEST_POLL)
            )
            self._requests[method] = self._session.requests.send(
                method, {"taskId": self._id, **params}, ended, timeout=timeout
            )

    def _got_result(self, result: Object) -> None:
        self._running = False
        self._session.call_flow.conclude(self._call, result)

    def _pose(self, requests: Object) -> None:
        for key, request in requests.items():
            if key in self._asked or self._call.outcome is not None:
                continue
            self._asked_bytes += len(key)
            limits = self._session.limits
            too_many = len(self._asked) >= limits.waiting_calls
            if too_many or self._asked_bytes > limits.connection_bytes:
                limit = "waiting_calls" if too_many else "connection_bytes"
                self._session.outbound.end(
                    self._call, BadResponse(f"the task asked more than the limit {limit}")
                )
                return
            self._asked.add(key)
            on_answer = functools.partial(self._answered, key)
            self._session.questions.pose(
                member(request, "method"), member(request, "params"), self._call, on_answer
            )

    def _answered(self, key: str, answer: Answer) -> None:
        if isinstance(answer, ProtocolError):
            self._session.outbound.end(self._call, unanswerable(answer))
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
