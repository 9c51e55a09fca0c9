"""The two wire forms of a task, which use the same names but have different rules.

`core` is that of 2025-11-25 (basic/utilities/tasks), and `extension` is that of 2026-07-28 (SEP-2663).
"""

from __future__ import annotations

from typing import Any

from ..revisions import Revision
from ..wire.codec import Object, member
from ..wire.envelope import with_meta
from .extensions import TASKS
from .inputs import missing_capability
from .meta import RELATED_TASK

WORKING = "working"
INPUT_REQUIRED = "input_required"
COMPLETED = "completed"
FAILED = "failed"
CANCELLED = "cancelled"
_ENDINGS = {"succeed": COMPLETED, "fail": FAILED, "cancel": CANCELLED}
TRANSITIONS: dict[str, dict[str, str]] = {
    WORKING: {"ask the client": INPUT_REQUIRED, **_ENDINGS},
    INPUT_REQUIRED: {"all answered": WORKING, **_ENDINGS},
    COMPLETED: {},
    FAILED: {},
    CANCELLED: {},
}
"""For each status of a task, the events that can happen in it and the status that each leads to."""

CORE_CAPABILITY: Object = {"list": {}, "cancel": {}, "requests": {"tools": {"call": {}}}}
STATUS_NOTICE = {"core": "notifications/tasks/status", "extension": "notifications/tasks"}


def has_extension(capabilities: Object) -> bool:
    return member(capabilities, "extensions", TASKS) is not None


def require_extension(capabilities: Object) -> None:
    if not has_extension(capabilities):
        raise missing_capability({"extensions": {TASKS: {}}}, f"the extension {TASKS}")


def related(payload: Object, task_id: str) -> Object:
    return with_meta(payload, {RELATED_TASK: {"taskId": task_id}})


def read_created(result: Object, revision: Revision) -> Any:
    """The task that a result announces, or None if it is the call's own result."""
    if revision.tasks == "core":
        return result.get("task") if "content" not in result or not result["content"] else None
    return result if revision.tasks == "extension" and result.get("resultType") == "task" else None
