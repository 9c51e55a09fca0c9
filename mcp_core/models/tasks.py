"""Tasks, in the dialect of 2025-11-25 and in that of the tasks extension."""

from typing import Literal, TypeAlias

from attrs import Factory, define, field

from .base import NULLABLE, JSONObject
from .common import Params, Result
from .errors import Error
from .inputs import InputRequest, InputResponse
from .paging import PaginatedResult

TaskStatus: TypeAlias = Literal["working", "input_required", "completed", "failed", "cancelled"]


@define(repr=False)
class Task(Result):
    """The state of a task, wherever it appears: in a list, as a result, or in a notification.

    2025-11-25 has `ttl` and `poll_interval`. The extension has `ttl_ms` and `poll_interval_ms`, and
    carries the task's questions, result or error. All four times are in milliseconds, and a task
    with neither `ttl` nor `ttl_ms` is kept without limit.
    """

    task_id: str
    status: TaskStatus
    created_at: str
    last_updated_at: str
    status_message: str | None = None
    ttl: int | None = field(default=None, metadata=NULLABLE)
    poll_interval: int | None = None
    ttl_ms: int | None = field(default=None, metadata=NULLABLE)
    poll_interval_ms: int | None = None
    input_requests: dict[str, InputRequest] | None = None
    result: JSONObject | None = None
    error: Error | None = None

    def _after_write(self, wire: JSONObject) -> None:
        # Each dialect requires its own name for the lifetime, and ignores the other's.
        if "ttl" not in wire and "ttlMs" not in wire:
            wire.update(ttl=None, ttlMs=None)


@define(repr=False)
class CreateTaskResult(Result):
    """How 2025-11-25 announces a task. The extension answers with a `Task` whose `result_type` is "task"."""

    task: Task


@define(repr=False)
class ListTasksResult(PaginatedResult):
    """One page of `tasks/list`, in 2025-11-25."""

    tasks: list[Task] = Factory(list)


@define(repr=False)
class TaskRequestParams(Params):
    """The parameters of `tasks/get`, `tasks/result` and `tasks/cancel`."""

    task_id: str


@define(repr=False)
class UpdateTaskRequestParams(TaskRequestParams):
    """The parameters of `tasks/update`, which answers a task's questions (SEP-2663)."""

    input_responses: dict[str, InputResponse] = Factory(dict)
