"""A call that a client makes."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..errors import CallCancelled, CallError

if TYPE_CHECKING:
    from ..actions import Progressed
    from ..machine.agenda import Timer
    from ..machine.requests import Request
    from ..protocol.schemas import Schema
    from ..wire.codec import Object
    from .questions import Question
    from .tasks import TaskPoller


class Call:
    """A client's call, the same through rounds, retries and polls. Drivers read it and set only `tag`."""

    # Most calls never use these, so the defaults live on the class and cost nothing to set up.
    tool: str | None = None
    """The name of the tool, for a tool call."""
    outcome: Object | CallError | None = None
    progress: Progressed | None = None
    """The latest report."""
    reached = float("-inf")
    """How far the current round has come. A handler that runs again counts again from the start."""
    task_id: str | None = None
    tag: Any = None
    request: Request | None = None
    wire_id: int | None = None
    """The id of its latest request, not counting polls."""
    follower: TaskPoller | None = None
    timer: Timer | None = None
    questions: tuple[Question, ...] = ()
    round_params: Object | None = None
    rounds = 0
    retried = False
    proxied: Object | None = None
    """For a call made on behalf of another client: its `_meta` in the stateless era, in place of the
    session's. The questions of an input round are then that client's, and are the call's result."""
    listed: Object | None = None
    """The tool as the server lists it."""
    output: Schema | None = None
    unpark: Callable[[], None] | None = None
    """Lets go of whatever the call is waiting for."""
    fallback: Callable[[], Object | None] | None = None
    """A result that is better than a failure, such as a stale list."""

    def __init__(
        self, id: int, method: str, params: Object, timeout: float, now: float, ends_at: float
    ) -> None:
        self.id = id
        """Unique in its session. It is the call's progress token, and not a wire id."""
        self.method = method
        self.params = params
        self.timeout = timeout
        self.started_at = self.active_at = now
        self.ends_at = ends_at

    @property
    def status(self) -> str:
        """`working`, `input_required`, `completed`, `failed` or `cancelled`, task or no task."""
        if self.outcome is None:
            return "input_required" if self.questions else "working"
        if isinstance(self.outcome, CallError):
            return "cancelled" if isinstance(self.outcome, CallCancelled) else "failed"
        return "completed"

    def __repr__(self) -> str:
        return f"<Call {self.id} {self.tool or self.method!r} {self.status}>"
