"""A call that a client makes, and the states that it goes through."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..actions import Progressed
from ..errors import CallCancelled, CallError

if TYPE_CHECKING:
    from ..machine.agenda import Timer
    from ..machine.requests import Request
    from ..wire.codec import Object
    from .output_check import OutputCheck
    from .questions import Question
    from .tasks import TaskPoller

# Plain strings, since every call moves twice and an enum is slow to hash.
WAITING = "waiting"
"""Nothing has run on the server. The call waits for a connection, a list or a subscription."""
SENT = "sent"
"""Its `request` is on the wire."""
BETWEEN_ROUNDS = "between rounds"
"""The server has asked for input, and the request that carries the answers is yet to be sent."""
POLLING = "polling"
"""The server runs it as a task, which its `poller` follows."""
ENDED = "ended"
"""It has its `outcome`."""

STATES: dict[str, dict[str, str]] = {
    WAITING: {"send": SENT, "resume a task": POLLING, "end": ENDED},
    SENT: {
        "refused": WAITING,
        "refused in a later round": BETWEEN_ROUNDS,
        "input required": BETWEEN_ROUNDS,
        "task created": POLLING,
        "end": ENDED,
    },
    BETWEEN_ROUNDS: {"send": SENT, "end": ENDED},
    POLLING: {"end": ENDED},
    ENDED: {},
}
"""For each state, the events that can happen in it and the state that each leads to."""


class Call:
    """A client's call, through all its rounds, retries and polls. Drivers only set `tag` and `caller`."""

    # Most calls never use these, so the defaults live on the class and cost nothing to set up.
    tool: str | None = None
    """The name of the tool, for a tool call."""
    outcome: Object | CallError | None = None
    reported: tuple[float, float | None, str | None] | None = None
    """The values of its `progress`. To keep the action, which names the call, would make a cycle."""
    reached = float("-inf")
    """The highest progress in the current round. A handler that runs again counts again from the start."""
    task_id: str | None = None
    stream = False
    """Its method is one of an extension's `streams`."""
    tag: Any = None
    caller: Any = None
    """The driver's note of who made the call. It is handed back in the `candidates` of a question."""
    capabilities: Object | None = None
    """What the driver can answer for this call, beyond what the session declares."""
    paused = False
    """It ended by being paused, and another call is to finish it."""
    held: tuple[str, dict[str, Question]] | None = None
    """While it is paused and still open: the token in its record, and its questions by their keys there."""
    request: Request[Call] | None = None
    wire_id: int | None = None
    """The id of its latest request, not counting polls."""
    poller: TaskPoller | None = None
    timer: Timer | None = None
    questions: tuple[Question, ...] = ()
    round_params: Object | None = None
    """The `inputResponses` and `requestState` that the next request adds to `params`."""
    rounds = 0
    retries = 0
    """How often it was sent again after a refusal. One retry is allowed."""
    proxied: Object | None = None
    """For a call made on behalf of another client: its `_meta` in the stateless era, in place of the
    session's. The questions of an input round are then that client's, and are the call's result."""
    listed: Object | None = None
    """The tool, or whatever else it names, as the server lists it."""
    output: OutputCheck | None = None
    """The schema that its result is checked against."""
    on_end: Callable[[], None] | None = None
    """Called when the call ends, to clean up whatever it was waiting for."""
    fallback: Callable[[], Object | None] | None = None
    """Gives a result to use in place of a failure, such as a stale list."""

    def __init__(
        self, id: int, method: str, params: Object, timeout: float, now: float, ends_at: float
    ) -> None:
        self.id = id
        """Unique in its session. It is the call's progress token, and not a wire id."""
        self.state = WAITING
        self.method = method
        self.params = params
        self.timeout = timeout
        self.started_at = self.active_at = now
        self.ends_at = ends_at

    @property
    def progress(self) -> Progressed | None:
        """The latest report."""
        return None if self.reported is None else Progressed(self, *self.reported)

    @property
    def status(self) -> str:
        """`working`, `input_required`, `completed`, `failed` or `cancelled`, task or no task."""
        if self.outcome is None or self.paused:
            return "input_required" if self.questions or self.paused else "working"
        if isinstance(self.outcome, CallError):
            return "cancelled" if isinstance(self.outcome, CallCancelled) else "failed"
        return "completed"

    def move(self, event: str) -> None:
        self.state = STATES[self.state][event]

    def mark_refused(self) -> None:
        """The server refused the request without running it. This uses up the call's one retry."""
        self.request = None
        self.retries += 1
        self.move("refused in a later round" if self.rounds else "refused")

    def __repr__(self) -> str:
        return f"<Call {self.id} {self.tool or self.method!r} {self.status}>"
