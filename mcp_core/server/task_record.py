"""A task's state, its stored form, and its forms on the wire in both dialects."""

import datetime

import attrs

from ..errors import INVALID_PARAMS, ProtocolError
from ..protocol.meta import TASK_PROGRESS
from ..protocol.tasks import COMPLETED, FAILED, INPUT_REQUIRED, TRANSITIONS, WORKING, related
from ..revisions import Revision
from ..wire.codec import Object, member
from ..wire.envelope import with_meta
from .storage import StoreUnavailable, read_document, write_document

_FORMAT = 1
_LATEST = 1e10
"""Seconds, well within what a timestamp can hold."""


@attrs.define
class Record:
    """Everything that is stored of a task.

    Times are on the wall clock, in seconds. A result with `isError` is stored as completed.
    """

    id: str
    created: float
    updated: float
    ttl: float
    status: str = WORKING
    message: str | None = None
    progress: Object | None = None
    questions: dict[str, Object] = attrs.field(factory=dict)
    result: Object | None = None
    error: Object | None = None
    worker: str | None = None
    """The replica that runs it."""

    @property
    def terminal(self) -> bool:
        return not TRANSITIONS[self.status]

    def left(self, wall: float) -> float:
        """The seconds until the task expires."""
        return max(self.created + self.ttl - wall, 0.001)

    def move(self, status: str, wall: float, message: str | None = None) -> bool:
        """Change status if the table allows it. Whichever of a cancel and a finish comes second loses."""
        if status not in TRANSITIONS[self.status].values():
            return False
        self.status, self.updated, self.message = status, wall, message
        if status != INPUT_REQUIRED:
            self.questions = {}
        return True

    def dump(self) -> bytes:
        return write_document(_FORMAT, attrs.asdict(self, recurse=False))

    @classmethod
    def load(cls, data: bytes) -> "Record":
        try:
            record = cls(**read_document(_FORMAT, data, "a stored task"))
            if record._is_sound():
                return record
        except (TypeError, KeyError, AttributeError):
            pass
        raise StoreUnavailable("a stored task is damaged")

    def _is_sound(self) -> bool:
        return (
            type(self.id) is str
            and self.status in TRANSITIONS
            and all(abs(time) < _LATEST for time in (self.created, self.updated, self.ttl))
            and isinstance(self.message, str | None)
            and isinstance(self.result, dict | None)
            and (self.progress is None or type(self.progress.get("message", "")) is str)
            and (self.error is None or (type(self.error["code"]), type(self.error["message"])) == (int, str))
            and all(type(q["method"]) is str and type(q["params"]) is dict for q in self.questions.values())
        )


def write_task(record: Record, revision: Revision, wall: float) -> Object:
    """The task as `tasks/get` and the status notices show it."""
    task = _summary(record, revision, wall)
    if revision.tasks == "core":
        # A tool error fails the task here (2025-11-25, basic/utilities/tasks), but not in SEP-2663.
        if record.status == COMPLETED and member(record.result, "isError"):
            task["status"] = FAILED
        return task
    if record.status == INPUT_REQUIRED:
        task["inputRequests"] = record.questions
    elif record.status == COMPLETED:
        task["result"] = {**(record.result or {}), "resultType": "complete"}
    elif record.status == FAILED:
        task["error"] = record.error
    return with_meta(task, {TASK_PROGRESS: record.progress}) if record.progress else task


def write_created(record: Record, revision: Revision, wall: float) -> Object:
    task = _summary(record, revision, wall)
    return {"task": task} if revision.tasks == "core" else {"resultType": "task", **task}


def write_outcome(record: Record) -> Object | ProtocolError:
    """The answer to `tasks/result`, which is what the call itself would have got (2025-11-25,
    basic/utilities/tasks).
    """
    if record.result is not None:
        return related(record.result, record.id)
    if record.error is not None:
        return ProtocolError(record.error["code"], record.error["message"], record.error.get("data"))
    return ProtocolError(INVALID_PARAMS, "The task was cancelled, and has no result")


def _summary(record: Record, revision: Revision, wall: float) -> Object:
    # Most tasks end soon after they start or get an answer, so polls begin quick and slow down.
    interval = min(max((wall - record.updated) / 4, 0.05), 2)
    suffix = "" if revision.tasks == "core" else "Ms"
    task = {
        "taskId": record.id,
        "status": record.status,
        "createdAt": timestamp(record.created),
        "lastUpdatedAt": timestamp(record.updated),
        f"ttl{suffix}": round(record.ttl * 1000),
        f"pollInterval{suffix}": int(interval * 1000),
    }
    message = record.message or (None if record.terminal else member(record.progress, "message"))
    return {**task, "statusMessage": message} if message else task


def timestamp(wall: float) -> str:
    moment = datetime.datetime.fromtimestamp(wall, datetime.UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
