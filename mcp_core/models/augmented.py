"""Requests that may ask to be run as a task, in 2025-11-25."""

from attrs import define, field

from .base import Model
from .common import Params


@define(repr=False)
class TaskMetadata(Model):
    """Asks for a task that is kept for `ttl` milliseconds (2025-11-25, basic/utilities/tasks)."""

    ttl: int | None = None


@define(repr=False)
class TaskAugmentedRequestParams(Params):
    """The parameters of a request that can ask, with `task`, to be run as a task."""

    task: TaskMetadata | None = field(default=None, kw_only=True)
