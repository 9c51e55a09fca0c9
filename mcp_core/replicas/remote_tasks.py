"""A `tasks/*` call that has come to another replica than the one that runs the task."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..errors import INTERNAL_ERROR, CallError, ConnectionLost, ProtocolError
from ..machine.agenda import Timer
from ..protocol.tasks import CANCELLED, related
from ..server.call import ServerCall
from ..server.input_requests import InputRequests
from ..server.rounds import accepted
from ..server.task_methods import CANCEL_REASON, already_ended, unknown_task
from ..server.task_record import Record, write_outcome, write_task
from ..wire.codec import Object
from ..wire.params import object_param

if TYPE_CHECKING:
    from .tasks import DurableTasks


class RemoteTaskCall:
    """Serves one such call from the stored record, and sends any answers to the task's replica by the bus."""

    def __init__(self, tasks: DurableTasks, call: ServerCall, key: str) -> None:
        self._tasks = tasks
        self._call = call
        self._key = key
        self._hub = call.hub
        self._cancelling = False
        self._asked: set[str] = set()
        self._input_requests = InputRequests(call.session.requests, self._answered, self._unanswered)
        self._timer = Timer(self._hub.agenda, self.refresh)
        call.park(self._leave)

    def refresh(self) -> None:
        self._tasks.read(self._key, self._found)

    def _found(self, data: bytes | ProtocolError | None) -> None:
        if self._call.ended:
            return
        try:
            if not isinstance(data, bytes):
                raise data or unknown_task()
            outcome = self._act(Record.load(data), data)
        except ProtocolError as error:
            outcome = error
        if outcome is not None:
            self._call.answer(outcome)

    def _act(self, record: Record, data: bytes) -> Object | ProtocolError | None:
        call, revision = self._call, self._call.peer.revision
        if call.method == "tasks/get":
            return write_task(record, revision, self._hub.wall_clock())
        if call.method == "tasks/result":
            if record.terminal:
                return write_outcome(record)
            self._wait(record)
            return None
        if call.method == "tasks/update":
            asked = {key: question["method"] for key, question in record.questions.items()}
            if responses := accepted(object_param(call.params, "inputResponses"), asked):
                self._tasks.cluster.ask("answer", self._delivered, key=self._key, responses=responses)
                return None
            return {}
        if not record.terminal:
            self._cancelling = True
            self._tasks.end(self._key, data, CANCELLED, CANCEL_REASON, self._found)
            return None
        if revision.tasks != "core":
            return {}
        won = self._cancelling and record.status == CANCELLED
        return write_task(record, revision, self._hub.wall_clock()) if won else already_ended(call, record)

    def _wait(self, record: Record) -> None:
        """Wait for the task to end, and put its new questions to the client.

        The bus says when the record has changed. It is also read on a timer, to notice a worker that has
        died.
        """
        limits = self._hub.limits
        self._tasks.remote_calls.setdefault(self._key, {})[self] = None
        self._timer.start(limits.task_lease / 3)
        fresh = {
            key: {**question, "params": related(question["params"], record.id)}
            for key, question in record.questions.items()
            if key not in self._asked
        }
        self._asked.update(fresh)
        self._input_requests.ask(fresh, self._call.route, limits.answer_timeout)

    def _delivered(self, reply: Any) -> None:
        if not self._call.ended and (reply is None or self._call.method == "tasks/update"):
            silence = ProtocolError(INTERNAL_ERROR, "The replica that runs the task did not take the answer")
            self._call.answer(silence if reply is None else {})

    def _answered(self, key: str, answer: Object) -> None:
        self._tasks.cluster.ask("answer", self._delivered, key=self._key, responses={key: answer})

    def _unanswered(self, error: CallError) -> None:
        if not isinstance(error, ConnectionLost):  # The client will wait elsewhere, and be asked there.
            self._tasks.cluster.ask("answer", self._delivered, key=self._key, refusal=str(error))

    def _leave(self) -> None:
        self._timer.stop()
        self._input_requests.withdraw()
        others = self._tasks.remote_calls.get(self._key, {})
        others.pop(self, None)
        if not others:
            self._tasks.remote_calls.pop(self._key, None)
