"""What has been seen of one host, and the verdicts that follow from it."""

from collections.abc import Iterator
from typing import Literal, TypeAlias

from attrs import define, field

from ...protocol.eras import Peer
from ...protocol.inputs import supports
from ...protocol.lists import TOPICS
from ...protocol.tasks import has_extension
from ...server.session import ServerSession

Row: TypeAlias = tuple[str, Literal["yes", "no", "unknown"], str]

FEATURES = ("roots", "sampling", "elicitation")
REACTION_TIME = 5.0
"""How long a host has to refetch after a notice, or to ask for a next page."""


@define
class Trial:
    """One change to one list, of which the host was sent one notice."""

    at: float
    delay: float | None = None
    fetches: int = 0
    """Within `REACTION_TIME`."""
    missed: bool = False
    """The host was still there when its time ran out."""


@define(eq=False)
class Record:
    """What one host has done so far. `rows` turns that into the rows of the report."""

    peer: Peer
    sessions: dict[ServerSession, None] = field(factory=dict)
    """The open ones, in the handshake era."""
    listed: dict[str, int] = field(factory=dict)
    paged: dict[str, bool] = field(factory=dict)
    """Whether it followed the cursor of a list, once that is known."""
    listened: set[str] = field(factory=set)
    trials: dict[str, list[Trial]] = field(factory=dict)
    unnotified: set[str] = field(factory=set)
    """The lists that changed while the host had no stream for a notice."""
    calls: int = 0
    tokens: int = 0
    running: int = 0
    overlap: int = 0
    fresh_call: str | None = None
    cancelled: str | None = None
    answers: dict[str, tuple[Literal["yes", "no", "unknown"], str]] = field(factory=dict)
    as_task: bool | None = None
    task_methods: dict[str, int] = field(factory=dict)

    def rows(self) -> Iterator[Row]:
        yield self._listening()
        for topic in TOPICS:
            yield self._refetching(topic)
        if self.fresh_call:
            yield "Calls a tool that was added later", "yes", f"tools/call {self.fresh_call}"
        else:
            yield (
                "Calls a tool that was added later",
                "unknown",
                "call doctor_change, then the tool that it names",
            )
        for topic in TOPICS:
            yield self._paging(topic)
        yield from self._calling()
        for feature in FEATURES:
            yield from self._answering(feature)
        yield self._tasks()

    def _listening(self) -> Row:
        name = "Has a channel for notices"
        if self.listened:
            topics = ", ".join(topic for topic in TOPICS if topic in self.listened)
            how = (
                f"subscriptions/listen for {topics}"
                if self.peer.revision.stateless
                else "its session's stream"
            )
            return name, "yes", how
        if self.unnotified:
            lack = "no subscriptions/listen" if self.peer.revision.stateless else "no GET stream"
            return name, "no", f"{lack} was open when the lists changed"
        return name, "unknown", "none so far"

    def _refetching(self, topic: str) -> Row:
        name, trials = f"Refetches {topic} after a notice", self.trials.get(topic, [])
        prompt = [trial for trial in trials if trial.fetches]
        missed = [trial for trial in trials if trial.missed]
        if prompt:
            delays = _span([round((trial.delay or 0) * 1000) for trial in prompt])
            fetches = _span([trial.fetches for trial in prompt])
            tally = f"{len(prompt)} of {len(prompt) + len(missed)} notices"
            return name, "no" if missed else "yes", f"{tally}; after {delays} ms; fetches for each: {fetches}"
        if missed:
            late = [trial.delay for trial in missed if trial.delay is not None]
            then = (
                f"; it listed {min(late):.0f} s later, for a reason that the wire does not show"
                if late
                else ""
            )
            return (
                name,
                "no",
                f"no {topic}/list within {REACTION_TIME:g} s of a notice ({len(missed)} sent){then}",
            )
        if trials:
            return (
                name,
                "unknown",
                f"a notice was sent, and the host has not stayed {REACTION_TIME:g} s since",
            )
        if topic not in self.listed:
            return name, "unknown", f"it has never listed the {topic}"
        if topic in self.unnotified:
            return name, "unknown", f"it had no channel for the notice; listings so far: {self.listed[topic]}"
        return name, "unknown", "nothing has changed since it listed; call doctor_change"

    def _paging(self, topic: str) -> Row:
        name = f"Follows pages of {topic}"
        if topic in self.paged:
            followed = self.paged[topic]
            return (name, "yes", "it sent the cursor") if followed else (name, "no", "it ignored nextCursor")
        return name, "unknown", "it may yet" if topic in self.listed else f"it has never listed the {topic}"

    def _calling(self) -> Iterator[Row]:
        if self.calls:
            tally = f"in {self.tokens} of {self.calls} tool calls"
            yield "Sends progress tokens", "yes" if self.tokens else "no", tally
        else:
            yield "Sends progress tokens", "unknown", "no tool was called"
        yield "Shows progress to the user", "unknown", "the wire cannot show this"
        if self.cancelled:
            yield "Sends cancellations", "yes", self.cancelled
        else:
            yield "Sends cancellations", "unknown", "none seen; call doctor_slow, and stop it"
        if self.overlap > 1:
            yield "Overlaps calls", "yes", f"{self.overlap} tool calls were open at once"
        else:
            yield "Overlaps calls", "unknown", "none seen; ask for two calls of doctor_slow at once"

    def _answering(self, feature: str) -> Iterator[Row]:
        if not supports(self.peer, feature):
            yield f"Declares {feature}", "no", "not among its capabilities"
            yield f"Answers {feature}", "unknown", "it cannot be asked"
            return
        yield f"Declares {feature}", "yes", ", ".join([feature, *self.peer.capabilities[feature]])
        yield f"Answers {feature}", *self.answers.get(feature, ("unknown", f"call doctor_ask with {feature}"))

    def _tasks(self) -> Row:
        name, dialect = "Uses tasks", self.peer.revision.tasks
        if dialect == "none":
            return name, "no", "its revision has none"
        if dialect == "extension" and not has_extension(self.peer.capabilities):
            return name, "no", "it does not declare the extension"
        if self.as_task is None:
            return name, "unknown", "call doctor_task"
        if not self.as_task:
            return name, "no", "it called doctor_task as a plain call"
        if not self.task_methods:
            return name, "unknown", "it was given a task, and has not come back for it"
        return name, "yes", ", ".join(f"{count} {method}" for method, count in self.task_methods.items())


def _span(values: list[int]) -> str:
    return str(values[0]) if min(values) == max(values) else f"{min(values)} to {max(values)}"
