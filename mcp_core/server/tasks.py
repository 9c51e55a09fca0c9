"""The tasks whose handlers run in this process. Once finished and stored, a task leaves the core."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..actions import Save
from ..errors import INTERNAL_ERROR, CallError, ConnectionLost, ProtocolError
from ..machine.agenda import Timer
from ..machine.budget import memory_size, overhead, overloaded
from ..machine.link import Link
from ..machine.shares import Shares
from ..protocol.tasks import CANCELLED, COMPLETED, FAILED, INPUT_REQUIRED, STATUS_NOTICE, WORKING, related
from ..text import excerpt
from ..wire.codec import Object, canonical, is_number, member, snapshot
from .announcer import Listener
from .call import RUNNING, ServerCall
from .input_requests import InputRequests
from .rounds import accepted, run_again, unanswered
from .slots import RunSlots
from .task_record import Record, write_created, write_outcome, write_task

if TYPE_CHECKING:
    from .hub import Hub


def owner_prefix(call: ServerCall) -> str:
    """The start of the store's keys for the caller's tasks, so that nobody else's can be found.

    A task belongs to its principal (2025-11-25, basic/utilities/tasks). Without a principal it belongs to its
    session, and without either to whoever knows its id.
    """
    if call.principal is None and call.peer.revision.stateless:
        return "task/anyone/"
    owner = call.session.id if call.principal is None else call.principal.identity
    return f"task/{hashlib.sha256(canonical(owner)).hexdigest()[:32]}/"


class TaskHost:
    """The hub's table of live tasks, and the slots in which their handlers run."""

    def __init__(self, hub: Hub) -> None:
        self.hub = hub
        self.tasks: dict[str, LiveTask] = {}
        self.slots = RunSlots(Link(hub.agenda), hub.limits.running_calls, shared=True)
        self.shares = Shares(hub.limits.tasks)

    def live(self, call: ServerCall, task_id: str) -> LiveTask | None:
        return self.tasks.get(owner_prefix(call) + task_id)

    def start(self, call: ServerCall, refusal: Object | None = None) -> None:
        """Make a task of a new call or a running one. With `refusal`, that is its result and nothing runs."""
        limits = self.hub.limits
        if not self.shares.admits(len(self.tasks), 1, call.principal):
            raise overloaded("tasks", limits.tasks)
        call.hold()
        # A task keeps the client's handshake too, and may outlive its session.
        size = call.size + overhead(call.params) + call.session.handshake_bytes
        self.hub.budgets.tasks.take(size, call.principal)
        if call.phase is RUNNING:
            self.slots.adopt(call)
        requested = member(call.params, "task", "ttl") if call.peer.revision.tasks == "core" else None
        ttl = (
            min(requested / 1000, limits.max_task_ttl)
            if is_number(requested) and requested > 0
            else limits.task_ttl
        )
        wall = self.hub.wall_clock()
        make = LiveTask if self.hub.cluster is None else self.hub.cluster.make_task
        call.task = make(self, call, Record(self.hub.entropy.token(), wall, wall, ttl), refusal)
        call.task.size = size

    def close(self) -> None:
        self.slots.shut()
        for task in list(self.tasks.values()):
            task.fail("The server stopped before the task finished")
            task.forget()


class LiveTask:
    """A task that runs in this process: its call, its record, and the clients that wait for news of it."""

    def __init__(self, host: TaskHost, call: ServerCall, record: Record, refusal: Object | None) -> None:
        self.record = record
        self.size = 0
        """What its request and the answers to its questions have taken of the budget for tasks."""
        self.listeners: dict[Listener, None] = {}
        self._host = host
        self._hub = host.hub
        self._call = call
        self._result_size = 0
        self._key = owner_prefix(call) + record.id
        self._core_dialect = call.peer.revision.tasks == "core"
        self._waiters: dict[ServerCall, None] = {}
        """The `tasks/result` calls that wait for the task to end."""
        self._keys: dict[str, str] = {}
        """The handler's key for each key sent to the client. A task never sends one twice (SEP-2663)."""
        self._input_requests: InputRequests | None = None
        self._expiry = Timer(self._hub.agenda, self._expire)
        self._expiry.start(record.ttl)
        host.tasks[self._key] = self
        host.shares.note(1, call.principal)
        if call.principal is None and not call.peer.revision.stateless:
            call.session.tasks[self] = None
        created = write_created(record, call.peer.revision, record.created)
        self._hub.storage.ask(self._save(), lambda outcome: self._stored(outcome, created, refusal))

    def _stored(self, outcome: Any, created: Object, refusal: Object | None) -> None:
        """Once the new task is stored, and no sooner (SEP-2663), give the client its id, and then run it."""
        call = self._call
        if isinstance(outcome, ProtocolError):
            call.session.inbound.abort(call, outcome.message, outcome)
            self.forget()
        elif call.pending:
            call.session.inbound.reply_early(call, created)
            if refusal is not None:
                self.finish(refusal)
            elif call.slots is None and not call.ended:
                self._host.slots.enter(call)

    def finish(self, outcome: Object | ProtocolError) -> None:
        """Raises `Misuse`, and changes nothing, if the outcome cannot be sent."""
        if self.record.terminal:
            return
        kept = snapshot(
            outcome.to_wire() if isinstance(outcome, ProtocolError) else outcome, self._hub.limits
        )
        size = memory_size(kept)
        try:
            self._hub.budgets.results.take(size, self._call.principal)
            self._result_size = size
        except ProtocolError as refusal:
            outcome, kept = refusal, refusal.to_wire()
        if isinstance(outcome, ProtocolError):
            self.record.error = kept
            status, message = FAILED, outcome.message
        else:
            self.record.result = kept
            first = next(iter(outcome["content"]), None) if outcome.get("isError") else None
            status, message = COMPLETED, member(first, "text")
        if not self._call.aborted:
            self._call.finish(outcome)
        carrier = self._carrying_call()
        if carrier is not None and self._call.changes_seen != self._hub.announcer.version:
            carrier.session.announce_now(carrier.route if carrier.pending else None)
        self._move(status, excerpt(message, 500) if message else None)

    def cancel(self, reason: str) -> None:
        self._call.abort(reason)
        self._move(CANCELLED, reason)

    def fail(self, reason: str) -> None:
        if not self.record.terminal:
            error = ProtocolError(INTERNAL_ERROR, reason)
            self._call.abort(reason, error)
            self.record.error = error.to_wire()
            self._move(FAILED, reason)

    def ask(self, questions: dict[str, Object]) -> None:
        self._call.park(self._withdraw)
        for key, question in questions.items():
            wire_key = key
            while wire_key in self._keys:
                wire_key += f"#{self._call.round}"
            self._keys[wire_key] = key
            self.record.questions[wire_key] = question
        self._move(INPUT_REQUIRED)
        self._send_questions()

    def answer(self, responses: Object) -> None:
        """Take any of the answers that are due. Raises `ProtocolError` for a malformed one."""
        answers = accepted(responses, {key: asked["method"] for key, asked in self.record.questions.items()})
        size = sum(map(memory_size, answers.values()))
        try:
            self._hub.budgets.tasks.take(size, self._call.principal)
        except ProtocolError as refusal:
            self.finish(refusal)
            return
        self.size += size
        for key, answer in answers.items():
            del self.record.questions[key]
            self._call.answers[self._keys[key]] = answer
        if answers and not self.record.questions:
            self._move(WORKING)
            run_again(self._call)

    def wait(self, waiter: ServerCall) -> None:
        waiter.hold()
        waiter.park(lambda: self._waiters.pop(waiter, None))
        self._waiters[waiter] = None
        self._send_questions()

    def notify(self, method: str, params: Object, key: Any = None, droppable: bool = False) -> None:
        """Send progress or a log. Only the core dialect has those for a task; SEP-2663 does not."""
        carrier = self._carrying_call()
        if self._core_dialect and carrier is not None:
            carrier.session.inbound.notify(carrier, method, related(params, self.record.id), key, droppable)

    def when_stored(self, then: Callable[[ProtocolError | None], None]) -> None:
        """Call `then` once the record may be shown to a client. Without replicas, that is at once."""
        then(None)

    def forget(self) -> None:
        self._expiry.stop()
        self._hub.budgets.tasks.give_back(self.size, self._call.principal)
        self._hub.budgets.results.give_back(self._result_size, self._call.principal)
        self.size = self._result_size = 0
        if self._host.tasks.pop(self._key, None) is not None:
            self._host.shares.note(-1, self._call.principal)
        self._call.session.tasks.pop(self, None)

    def _carrying_call(self) -> ServerCall | None:
        """The call on whose stream or session the task's messages go, or None if that session has closed.

        It is the latest `tasks/result` that still waits, or else the call that started the task.
        """
        call = next(reversed(self._waiters), self._call)
        return None if call.session.closed else call

    def _send_questions(self) -> None:
        carrier = self._carrying_call()
        if not self._core_dialect or not self.record.questions or carrier is None:
            return
        if self._input_requests is not None and self._input_requests.requests is carrier.session.requests:
            return
        self._withdraw()
        self._input_requests = InputRequests(
            carrier.session.requests, lambda key, got: self.answer({key: got}), self._unanswered
        )
        questions = {
            key: {**question, "params": related(question["params"], self.record.id)}
            for key, question in self.record.questions.items()
        }
        self._input_requests.ask(
            questions, carrier.route if carrier.pending else None, self._hub.limits.answer_timeout
        )

    def _unanswered(self, error: CallError) -> None:
        self._input_requests = None
        # The owner may come back on another session, and is then asked again.
        if not isinstance(error, ConnectionLost) or self._call.principal is None:
            self.finish(unanswered(self._call, error))

    def _withdraw(self) -> None:
        if self._input_requests is not None:
            self._input_requests.withdraw()
            self._input_requests = None

    def _move(self, status: str, message: str | None = None) -> None:
        if self.record.move(status, self._hub.wall_clock(), message):
            self._commit()

    def _commit(self) -> None:
        self._hub.storage.ask(self._save(), self._saved if self.record.terminal else lambda outcome: None)
        self._announce()

    def _announce(self) -> None:
        wall, record, revision = self._hub.wall_clock(), self.record, self._call.peer.revision
        carrier, notice = self._carrying_call(), STATUS_NOTICE[revision.tasks]
        if self._core_dialect and carrier is not None and not self._call.pending:
            carrier.session.inbound.notify(
                carrier, notice, write_task(record, revision, wall), (notice, record.id)
            )
        for listener in () if self._core_dialect else self.listeners:
            listener.send(notice, write_task(record, revision, wall), record.id)
        for waiter in list(self._waiters) if record.terminal else ():
            waiter.answer(write_outcome(record))

    def _save(self) -> Save:
        return Save(self._key, self.record.dump(), self.record.left(self._hub.wall_clock()))

    def _saved(self, outcome: Any) -> None:
        # A result that the store would not take stays here until it expires.
        if not isinstance(outcome, ProtocolError):
            self.forget()

    def _expire(self) -> None:
        self.fail("The task expired before it finished")
        self.forget()
