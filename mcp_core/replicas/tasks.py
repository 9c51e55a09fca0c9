"""Tasks that any replica can read, answer and cancel.

The store has the last word: a final status counts once it is stored, and is only ever written over one that
is not final. A replica with running tasks keeps a lease. Whoever finds a task whose worker's lease has run
out, and gets no answer from that worker, fails it. Nobody runs it again.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..actions import Load, Save
from ..errors import INTERNAL_ERROR, ProtocolError, RemoteError
from ..machine.agenda import Timer
from ..protocol.tasks import FAILED
from ..server.call import ServerCall
from ..server.storage import write_document
from ..server.task_record import Record
from ..server.tasks import LiveTask, TaskHost
from ..wire.codec import Object
from .remote_tasks import RemoteTaskCall

if TYPE_CHECKING:
    from .cluster import Cluster

_LEASE = write_document(1, {})
"""Only its presence is ever looked at, so a lease in any format keeps its tasks alive."""
_ORPHANED = "The worker that ran the task stopped, and its lease ran out"


class DurableTasks:
    """One replica's part in shared tasks: it keeps the lease, and reads and ends tasks that run elsewhere."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.remote_calls: dict[str, dict[RemoteTaskCall, None]] = {}
        """The calls of `tasks/result` that wait here for a task that runs elsewhere, by its key."""
        self._hub = cluster.hub
        self._renewal = Timer(cluster.agenda, self._renew)
        self._leased = False
        cluster.on("task", self._changed)
        cluster.on("answer", self._answered)
        cluster.on("gap", lambda message: self._check_all())

    def make(self, host: TaskHost, call: ServerCall, record: Record, refusal: Object | None) -> LiveTask:
        if not self._leased:
            self._save_lease()
        record.worker = self.cluster.id
        return DurableTask(self, host, call, record, refusal)

    def serve(self, call: ServerCall, key: str) -> None:
        """A `tasks/*` call for an unfinished task that does not run here."""
        RemoteTaskCall(self, call, key).refresh()

    def read(self, key: str, then: Callable[[bytes | ProtocolError | None], None]) -> None:
        """Load a task, and fail it first if its worker is gone."""

        def loaded(data: Any) -> None:
            try:
                record = Record.load(data) if isinstance(data, bytes) else None
            except ProtocolError as error:
                record, data = None, error
            if record is None or record.terminal:
                then(data)
            else:
                self._find_worker(key, f"worker/{record.worker}", functools.partial(checked, data))

        def checked(data: bytes, sign: Any) -> None:
            if sign is None:
                self.end(key, data, FAILED, _ORPHANED, then)
            else:
                then(sign if isinstance(sign, ProtocolError) else data)

        self._hub.storage.ask(Load(key), loaded)

    def end(self, key: str, known: bytes, status: str, reason: str, then: Callable[[Any], None]) -> None:
        """Give a stored task a final status, unless it has one, and tell its worker."""

        def change(data: bytes | None) -> bytes | None:
            record = None if data is None else Record.load(data)
            if record is None or not record.move(status, self._hub.wall_clock(), reason):
                return data
            record.error = ProtocolError(INTERNAL_ERROR, reason).to_wire() if status == FAILED else None
            return record.dump()

        def written(outcome: Any) -> None:
            self.cluster.tell("task", key=key)
            then(outcome)

        self._hub.storage.update(key, known, change, Record.load(known).left(self._hub.wall_clock()), written)

    def close(self) -> None:
        self._renewal.stop()

    def _find_worker(self, key: str, lease: str, then: Callable[[Any], None]) -> None:
        """Give `then` a sign of life from a task's worker, the store's error, or None if the worker is gone.

        A lease runs out by the store's wall clock, which can jump, and a failover can lose it. So a worker
        without one is asked, with an empty answer to the task's questions, and has that long to renew it.
        """

        def loaded(found: Any) -> None:
            if found is None:
                self.cluster.ask("answer", replied, key=key, responses={})
            else:
                then(found)

        def replied(reply: Any) -> None:
            if reply is None:
                self._hub.storage.ask(Load(lease), then)
            else:
                then(reply)

        self._hub.storage.ask(Load(lease), loaded)

    def _save_lease(self) -> None:
        def saved(outcome: Any) -> None:
            if isinstance(outcome, ProtocolError):
                self._leased = False
                self._renewal.start(self._hub.limits.store_retry)

        lease = self._hub.limits.task_lease
        self._leased = True
        self._renewal.start(lease / 3)
        self._hub.storage.ask(Save(f"worker/{self.cluster.id}", _LEASE, lease), saved)

    def _renew(self) -> None:
        self._leased = False
        if self._hub.tasks.tasks:
            self._save_lease()
            for task in list(self._hub.tasks.tasks.values()):
                if isinstance(task, DurableTask):
                    task.save_progress()

    def _check_all(self) -> None:
        for key in [*self._hub.tasks.tasks, *self.remote_calls]:
            self._changed({"key": key})

    def _changed(self, message: Object) -> None:
        if isinstance(task := self._hub.tasks.tasks.get(message["key"]), DurableTask):
            self._hub.storage.ask(Load(message["key"]), task.compare)
        for remote_call in list(self.remote_calls.get(message["key"], ())):
            remote_call.refresh()

    def _answered(self, message: Object) -> bool | None:
        task = self._hub.tasks.tasks.get(message["key"])
        if not isinstance(task, DurableTask):
            return None
        if "refusal" in message:
            task.refused(RemoteError(INTERNAL_ERROR, message["refusal"]))
        elif message["responses"]:
            task.answer(message["responses"])
        return True


class DurableTask(LiveTask):
    """A task that runs here, and whose end is announced only once the store has accepted it."""

    def __init__(
        self, tasks: DurableTasks, host: TaskHost, call: ServerCall, record: Record, refusal: Object | None
    ) -> None:
        self._cluster = tasks.cluster
        self._known: bytes | None = record.dump()
        self._saved_progress = record.progress
        self._dirty = self._writing = False
        self._settling: list[Callable[[ProtocolError | None], None]] = []
        self._retry = Timer(host.hub.agenda, self._write)
        super().__init__(host, call, record, refusal)

    def when_stored(self, then: Callable[[ProtocolError | None], None]) -> None:
        if self._dirty or self._writing:
            self._settling.append(then)
            self._write()
        else:
            then(None)

    def answer(self, responses: Object) -> None:
        super().answer(responses)
        if self.record.questions:
            self._commit()  # Other replicas must stop showing the questions that were answered.

    def refused(self, error: RemoteError) -> None:
        self._unanswered(error)

    def save_progress(self) -> None:
        if self.record.progress is not self._saved_progress:
            self._dirty = True
            self._write()

    def compare(self, data: Any) -> None:
        """If the stored record says that the task has ended, on whichever replica, end it here too."""
        if isinstance(data, bytes) and self._key in self._host.tasks:
            try:
                stored = Record.load(data)
            except ProtocolError:
                return
            if stored.terminal:
                self._call.abort(stored.message or stored.status)
                self.record, self._dirty = stored, False
                self._announce()
                self.forget()

    def forget(self) -> None:
        self._retry.stop()
        super().forget()
        self._settle(None)

    def _expire(self) -> None:
        """Announce the failure at once. The stored record expires too, so there is no write to wait for."""
        super()._expire()
        self._announce()

    def _send_questions(self) -> None:
        # The client's streams may all be on other replicas, so it is asked where it waits for the result.
        if self._waiters:
            super()._send_questions()

    def _commit(self) -> None:
        self._dirty = True
        self._write()
        if not self.record.terminal:
            self._announce()

    def _write(self) -> None:
        if self._writing or not self._dirty:
            return
        self._retry.stop()
        self._writing, self._dirty, self._saved_progress = True, False, self.record.progress
        ours, left = self.record.dump(), self.record.left(self._hub.wall_clock())

        def change(data: bytes | None) -> bytes | None:
            return data if data is not None and Record.load(data).terminal else ours

        self._hub.storage.update(self._key, self._known, change, left, self._written)

    def _written(self, outcome: Any) -> None:
        self._writing = False
        if self._key not in self._host.tasks:
            return
        if isinstance(outcome, ProtocolError):
            self._dirty = True
            self._retry.start(self._hub.limits.store_retry)
            self._settle(outcome)
            return
        self._known = outcome
        self._cluster.tell("task", key=self._key)
        self.compare(outcome)
        if self._dirty:
            self._write()
        else:
            self._settle(None)

    def _settle(self, error: ProtocolError | None) -> None:
        settling, self._settling = self._settling, []
        for then in settling:
            then(error)
