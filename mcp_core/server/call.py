"""A request that a server is working on."""

from __future__ import annotations

import enum
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from ..actions import Abort, Ended, Received
from ..machine.via import RequestHeaders, Via
from ..protocol.meta import RESERVE

if TYPE_CHECKING:
    from ..errors import ProtocolError
    from ..machine.link import Link
    from ..principal import Principal
    from ..protocol.eras import Peer
    from ..wire.codec import Object
    from ..wire.envelope import Id
    from .entry import Entry
    from .hub import Hub
    from .interceptors import Passage
    from .progress import ProgressThrottle
    from .providers import Lookup
    from .registry import View
    from .session import ServerSession
    from .slots import RunSlots
    from .tasks import LiveTask


class Phase(enum.Enum):
    """How far the work on a call has come. The opening of this package explains the moves."""

    PARKED = "parked"
    """The core has it: it is new, listening, or waiting for an answer or a store."""
    QUEUED = "queued"
    RUNNING = "running"
    FINISHED = "finished"
    ABORTED = "aborted"


PARKED, QUEUED, RUNNING, FINISHED, ABORTED = Phase

_ENDINGS = {"finish": FINISHED, "abort": ABORTED}
PHASES: dict[Phase, dict[str, Phase]] = {
    PARKED: {"wait for a slot": QUEUED, "take a slot": RUNNING, **_ENDINGS},
    QUEUED: {"take a slot": RUNNING, **_ENDINGS},
    RUNNING: {"input required": PARKED, **_ENDINGS},
    FINISHED: {},
    ABORTED: {},
}
"""For each phase, the events that can happen in it and the phase that each leads to.

A call waits for a slot when none is free, when others wait before it, or while its client is not reading. It
finishes when it has a result or an error, which becomes its response or the outcome of its task. It is
aborted when it is cancelled, when its connection or the server closes, or when its task expires or cannot be
stored or started.
"""


class ServerCall:
    """A request on a server, the same through rounds and as a task. Drivers read it and set only `tag`."""

    __slots__ = (
        "__weakref__",
        "answers",
        "arguments",
        "changes_seen",
        "encoded",
        "entry",
        "hub",
        "id",
        "link",
        "meta",
        "method",
        "params",
        "passage",
        "peer",
        "pending",
        "phase",
        "principal",
        "round",
        "route",
        "session",
        "size",
        "slots",
        "state",
        "tag",
        "target",
        "task",
        "throttle",
        "timeout",
        "unpark",
        "via",
        "view",
    )

    def __init__(
        self,
        session: ServerSession,
        id: Id,
        method: str,
        params: Object,
        meta: Object,
        peer: Peer,
        link: Link,
        route: Any,
        principal: Principal | None,
        size: int,
        via: Via | None = None,
    ) -> None:
        self.session = session
        self.hub: Hub
        self.hub = hub = session.hub
        self.id = id
        self.method = method
        self.params = params
        self.meta = meta
        self.peer = peer
        """The client's revision, capabilities, identity and log level, alike in both eras."""
        self.link = link
        self.route = route
        self.principal = principal
        self.size = size
        self.via = via
        """The HTTP request that carried it, or the handshake of its WebSocket."""
        self.arguments: Object = params
        """A tool's or a prompt's arguments, a template's variables, or else the params."""
        self.answers: Object = {}
        """The client's answers from every round so far, by key."""
        self.entry: Entry | None = None
        """The tool, prompt or resource that is called; None for an extension's method."""
        self.target: Any = None
        """What the driver registered to handle the call."""
        self.state: Any = None
        """The `state` of the previous round's `InputRequired`."""
        self.encoded: tuple[Any, bytes] | None = None
        """A member of the coming result, which must not change any more, and its JSON, if that is at hand."""
        self.round = 0
        self.task: LiveTask | None = None
        self.tag: Any = None
        self.phase = PARKED
        self.slots: RunSlots | None = None
        """Where it runs or waits to run: in its session's slots, or as a task in the hub's."""
        self.throttle: ProgressThrottle | None = None
        self.unpark: Callable[[], object] | None = None
        """Stops the wait that the call was parked for, or the clock of its run, when that phase ends."""
        self.timeout: float | None = None
        """For how long its handler may run."""
        self.passage: Passage | None = None
        """Its way through the hub's interceptors, if that has any."""
        self.view: View = hub.registry
        """What its caller is offered. A rule is applied to it after the last interceptor."""
        self.pending = False
        """Its session holds it as an open request, and still owes the client a response."""
        self.changes_seen = 0
        """The announcer's `version` when the call was first held."""

    @property
    def headers(self) -> Mapping[str, str]:
        """Those of `via`, by name in any letter case. It is empty where there is no HTTP."""
        return RequestHeaders({} if self.via is None else self.via.headers)

    @property
    def lookup(self) -> Lookup | None:
        """What a provider is asked for, while it is a provider that is invoked. It answers `Provided`."""
        asking = self.passage and self.passage.asking
        return asking.lookup if asking else None

    @property
    def wants_reserve(self) -> bool:
        """A gateway asks that it pass the other calls of the gateway's connection, which have filled it."""
        return self.meta.get(RESERVE) is True

    @property
    def aborted(self) -> bool:
        return self.phase is ABORTED

    @property
    def ended(self) -> bool:
        return self.phase is FINISHED or self.phase is ABORTED

    def reply(self, outcome: Object | ProtocolError) -> None:
        """End the call with this response. If that cannot be sent, raise `Misuse` and change nothing."""
        self.session.inbound.reply(self, outcome)

    def answer(self, outcome: Object | ProtocolError) -> None:
        """Like `reply`, but a response that cannot be sent is replaced by an error, so this never raises."""
        self.session.inbound.answer(self, outcome)

    def hold(self) -> None:
        """Keep the request open, to be answered later. Raises `ProtocolError` when there is no room."""
        self.session.inbound.hold(self)

    def invoke(self) -> None:
        """Hold the request, and have its handler invoked as soon as the session has a slot for it."""
        session = self.session
        session.inbound.hold(self)
        session.slots.enter(self)

    def park(self, unpark: Callable[[], object] | None = None) -> None:
        """Give up any running slot, and wait. `unpark` is called when the wait ends, for whatever reason."""
        self._leave(PARKED)
        self.unpark = unpark

    def finish(self, outcome: Object | ProtocolError) -> None:
        if self.throttle is not None:
            self.throttle.flush()
            self.throttle = None
        self._leave(FINISHED)
        if self.passage is not None:
            self.passage.ended(self, outcome)

    def abort(self, reason: str, error: Object | ProtocolError | None = None) -> None:
        if self.ended:
            return
        if self.phase is RUNNING:
            self.link.agenda.emit(Abort(self, reason))
        if self.throttle is not None:
            self.throttle.stop()
            self.throttle = None
        self._leave(ABORTED)
        if self.passage is not None:
            self.passage.ended(self, error)

    def _leave(self, phase: Phase) -> None:
        was, self.phase = self.phase, phase
        if self.unpark is not None:
            unpark, self.unpark = self.unpark, None
            unpark()
        if self.slots is not None:
            self.slots.left(self, was)

    def __repr__(self) -> str:
        return f"<ServerCall {self.id!r} {self.method!r} {self.phase.value}>"


class ObservedCall(ServerCall):
    """Tells the driver when it begins and ends. It is a class apart so that other calls pay nothing."""

    __slots__ = ()

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.session.agenda.emit(Received(self))

    def finish(self, outcome: Object | ProtocolError) -> None:
        if not self.ended:
            self.session.agenda.emit(Ended(self, outcome))
        super().finish(outcome)

    def abort(self, reason: str, error: Object | ProtocolError | None = None) -> None:
        if not self.ended:
            self.session.agenda.emit(Ended(self, error))
        super().abort(reason, error)
