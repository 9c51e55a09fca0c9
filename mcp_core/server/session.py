"""The server's side of one connection."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..actions import Notified, Violation
from ..errors import (
    INTERNAL_ERROR,
    CallError,
    ConnectionLost,
    Misuse,
    ProtocolError,
    ToolError,
    UrlElicitationRequired,
)
from ..machine.agenda import Machine, Timer
from ..machine.batch import open_batch
from ..machine.budget import short_key
from ..machine.link import Link
from ..machine.requests import Requests
from ..machine.via import Via
from ..principal import Principal
from ..protocol.eras import Peer, choose
from ..protocol.extensions import check_method
from ..protocol.log_levels import check_level, passes
from ..revisions import PLAIN_JSON_RPC
from ..text import excerpt
from ..wire.codec import Object, encode, encode_within, is_number
from ..wire.envelope import Id, IncomingRequest, IncomingResponse, Malformed, as_id, parse, response
from ..wire.params import object_param
from . import rounds
from .announcer import Listener
from .call import ABORTED, PARKED, RUNNING, ServerCall
from .dispatch import METHODS, call_extension
from .inbound import Inbound, unsendable
from .interceptors import Passage
from .progress import notify_client, report_progress
from .providers import Provided, take_provided
from .results import shape_error, shape_outcome, shape_result
from .rounds import InputRequired
from .slots import RunSlots
from .subscriptions import end_listen, end_stream
from .task_methods import wanted

if TYPE_CHECKING:
    from .hub import Hub
    from .tasks import LiveTask


class ServerSession(Machine):
    """One connection to a hub: messages and time in, actions out. It serves both eras.

    Every `route` given to `receive` ends in exactly one final `Send` or one `Release`. A `shared` session
    carries the stateless requests of many clients.
    """

    __slots__ = (
        "_drain_timer",
        "_elicitations",
        "closed",
        "draining",
        "handshake_bytes",
        "hub",
        "id",
        "inbound",
        "is_copy",
        "last_revision",
        "link",
        "listeners",
        "peer",
        "requests",
        "shared",
        "slots",
        "streams",
        "tasks",
    )

    def __new__(cls, hub: Hub, *args: Any, **options: Any) -> ServerSession:
        return object.__new__(hub.session_class or cls)

    def __init__(self, hub: Hub, link: Link | None = None, *, shared: bool = False) -> None:
        super().__init__(hub.agenda)
        self.hub = hub
        self.id = hub.entropy.token()
        self.link = link or Link(hub.agenda)
        self.peer: Peer | None = None
        """The client, once it has shaken hands."""
        self.handshake_bytes = 0
        self.draining = False
        self.closed = False
        self.inbound = Inbound(self)
        self.slots = RunSlots(self.link, hub.limits.running_calls, shared=shared)
        self.requests: Requests[None] = Requests(self.link)
        self.listeners: dict[ServerCall | None, Listener] = {}
        """The listener of each `subscriptions/listen` call, and under None that of the handshake era."""
        self.streams: dict[ServerCall, None] = {}
        """The open calls of extensions' `streams`."""
        self.tasks: dict[LiveTask, None] = {}
        """The tasks that end with this session."""
        self.is_copy = False
        """This is one replica's copy of a stored session, so closing it does not cancel its tasks."""
        self._elicitations: dict[bytes, None] = {}
        self.last_revision = PLAIN_JSON_RPC
        self._drain_timer: Timer | None = None
        self.shared = shared
        hub.sessions[self] = None

    @property
    def now(self) -> float:
        """The time of the latest input, for an add-on in the core to give with its own."""
        return self.agenda.now

    # Inputs from the connection.

    def receive(
        self,
        message: Any,
        *,
        now: float,
        route: Any = None,
        principal: Principal | None = None,
        size: int = 0,
        via: Via | None = None,
    ) -> ServerCall | None:
        """Take one decoded message, and return the call that it opened, if any. This never raises.

        `size` is the message's length in bytes, which counts against the connection's budget. `via` is the
        HTTP request that carried it, which gives the call its `headers`.
        """
        self.agenda.now = now
        if self.closed:
            self.link.release(route)
        elif type(message) is not list:
            return self._receive(message, self.link, route, principal, size, via)
        else:
            revision = self.peer.revision if self.peer else PLAIN_JSON_RPC
            batch = open_batch(message, size, self.link, self.inbound, revision, self.hub.limits, principal)
            if isinstance(batch, Malformed):
                self._receive(batch, self.link, route, principal, 0, via)
            else:
                for member in message:
                    self._receive(member, batch, route, principal, 0, via)
        return None

    def resume(self, *, now: float) -> None:
        """The link is no longer congested."""
        self.agenda.now = now
        self.hub.announcer.resume(self.link)
        self.slots.resume()

    def abort(self, call: ServerCall, reason: str, *, now: float) -> None:
        """The client gave the call up in a way that only the transport can see."""
        self.agenda.now = now
        self.inbound.abort(call, reason)

    def question_failed(self, id: int, error: CallError, *, now: float) -> None:
        """The transport has no way to take this request of ours to the client."""
        self.agenda.now = now
        self.requests.settle(IncomingResponse(id, error))

    def finish(self, *, now: float) -> None:
        """No more will be read: finish the accepted work, within the limit `drain_timeout`, then close."""
        self.agenda.now = now
        if self.closed or self.draining:
            return
        self.draining = True
        self._drain_timer = Timer(self.agenda, self._end_drain)
        self._drain_timer.start(self.hub.limits.drain_timeout)
        self.requests.fail_all(ConnectionLost("the connection is closing"))
        self.close_if_idle()

    def close(self, *, now: float) -> None:
        """The connection is gone: abort everything."""
        self.agenda.now = now
        self._close(None)

    # Inputs from handlers. For a call that was aborted, each does nothing.

    def postpone(self, call: ServerCall, *, now: float) -> bool:
        """Ask before starting a handler that has had to wait since its `Invoke`.

        True means that the client has stopped reading meanwhile: leave it, and another `Invoke` will come.
        """
        self.agenda.now = now
        return call.phase is RUNNING and call.slots is not None and call.slots.postpone(call)

    def respond(
        self,
        call: ServerCall,
        outcome: Object | InputRequired | Provided | ToolError | ProtocolError,
        *,
        now: float,
    ) -> None:
        """Give the outcome of an `Invoke`. After `InputRequired`, the call may be invoked again."""
        if call.phase is not RUNNING:
            if call.phase is ABORTED:
                return
            raise Misuse(f"{call!r} is not waiting for an outcome")
        self.agenda.now = now
        if type(outcome) is dict:
            outcome, end = shape_result(call, outcome), self.inbound.reply
        elif isinstance(outcome, Provided):
            return take_provided(call, outcome)
        elif call.lookup is not None and isinstance(outcome, InputRequired | UrlElicitationRequired):
            raise Misuse("a provider cannot ask the client")
        else:
            end = self.inbound.answer  # An error is the driver's last resort, so it always ends the call.
            try:
                if isinstance(outcome, UrlElicitationRequired):
                    outcome = rounds.require_url(call, outcome)
                if isinstance(outcome, InputRequired):
                    return rounds.ask(call, outcome)
            except ProtocolError as refusal:
                outcome = refusal
            if isinstance(outcome, ToolError | ProtocolError):
                outcome = shape_error(call, outcome)
            elif type(outcome) is not dict:
                raise Misuse(f"an outcome is a dict, an error or InputRequired, not {type(outcome).__name__}")
        if call.task is None:
            end(call, outcome)
        else:
            call.task.finish(outcome)

    def progress(
        self,
        call: ServerCall,
        progress: float,
        *,
        now: float,
        total: float | None = None,
        message: str | None = None,
    ) -> None:
        """A value that does not rise is dropped, and so is any that the client did not ask for."""
        if not is_number(progress) or not (total is None or is_number(total)):
            raise Misuse(f"progress and its total must be finite numbers, not {progress!r} and {total!r}")
        if call.ended or (call.task is None and as_id(call.meta.get("progressToken")) is None):
            return
        self.agenda.now = now
        report_progress(call, progress, total, message)

    def log(self, call: ServerCall, level: str, data: Any, *, now: float, logger: str | None = None) -> None:
        """Send a log message, if the client asked for this level."""
        # A stateless request that names no level gets no logs (2026-07-28, server/utilities/logging).
        if passes(check_level(level), call.peer.log_level):
            self.agenda.now = now
            params = {"level": level, "data": data}
            params = params if logger is None else {**params, "logger": logger}
            encode_within(params, self.hub.limits)
            notify_client(call, "notifications/message", params, None, True)

    def notify(self, call: ServerCall, method: str, params: Object, *, now: float) -> None:
        """Send a notification of an extension, ahead of the call's result."""
        check_method(method)
        encode_within(params, self.hub.limits)
        self.agenda.now = now
        notify_client(call, method, params, None, False)

    def interrupt_stream(self, call: ServerCall, retry: float, *, now: float) -> None:
        """Free the call's HTTP connection while it works on, where the client can resume the stream."""
        self.agenda.now = now
        if call.pending:
            call.link.interrupt(call.route, retry)

    def start_task(self, call: ServerCall, *, now: float) -> None:
        """Let a running call of an `ask_first` tool go on as a task, if its client takes tasks."""
        if call.entry is None or call.entry.task_support is None:
            raise Misuse("only a tool that was registered with task support can become a task")
        self.agenda.now = now
        if call.phase is RUNNING and call.task is None and wanted(call, call.entry):
            try:
                self.hub.tasks.start(call)
            except ProtocolError as refusal:
                self.inbound.abort(call, refusal.message, refusal)

    # Inputs from interceptors. For a call that has moved on meanwhile, each does nothing.

    def pass_request(self, call: ServerCall, params: Object | None = None, *, now: float) -> None:
        """Let a request that an interceptor holds go on, with other `params` if they are given."""
        if call.passage is None or call.passage.stage != "request" or call.phase is not PARKED:
            return
        if params is not None:
            if type(params) is not dict or type(meta := params.get("_meta", call.meta)) is not dict:
                raise Misuse("a request's params are a dict, and so is their _meta")
            call.params = call.arguments = params
            call.meta = meta
        self.agenda.now = now
        call.passage.forward(call)

    def conclude(self, call: ServerCall, outcome: Object | ToolError | ProtocolError, *, now: float) -> None:
        """Answer a request for an interceptor, and stop any work on it. The response passes the chain."""
        passed = shape_outcome(call, outcome)
        if call.passage is None or call.passage.stage not in ("request", "dispatched"):
            return
        self.agenda.now = now
        if call.pending:
            self.inbound.abort(call, "an interceptor has answered the call", passed)
        elif not call.ended:
            self.inbound.answer(call, passed)

    def pass_response(
        self, call: ServerCall, outcome: Object | ToolError | ProtocolError, *, now: float
    ) -> None:
        """Let a response that an interceptor holds go on, as this outcome."""
        passed = shape_outcome(call, outcome)
        if call.passage is not None and call.passage.stage == "response":
            self.agenda.now = now
            self.inbound.pass_response(call, passed)

    # For the session's parts.

    def dispatch(self, call: ServerCall) -> None:
        try:
            METHODS[call.peer.revision].get(call.method, call_extension)(call)
        except ProtocolError as refusal:
            self.inbound.answer(call, refusal)
        except Misuse as error:
            self.inbound.answer(call, unsendable(error))

    def own_listener(self) -> Listener:
        if None not in self.listeners:
            self.listeners[None] = Listener(self.link)
        return self.listeners[None]

    def announce_now(self, route: Any) -> None:
        """Put the changes that are still being debounced ahead of a response."""
        if not self.shared:
            for listener in self.listeners.values():
                self.hub.announcer.hurry(listener, route)

    def remember_elicitation(self, elicitation_id: Any) -> None:
        if type(elicitation_id) is str:
            self._elicitations[short_key(elicitation_id)] = None
            if len(self._elicitations) > self.hub.limits.waiting_calls:
                del self._elicitations[next(iter(self._elicitations))]

    def complete_elicitation(self, elicitation_id: str) -> None:
        # Only the client that was sent to the URL may be told (2025-11-25, client/elicitation).
        if self._elicitations and (key := short_key(elicitation_id)) in self._elicitations:
            del self._elicitations[key]
            self.requests.notify("notifications/elicitation/complete", {"elicitationId": elicitation_id})

    def close_if_idle(self) -> None:
        listens = len(self.listeners) - (None in self.listeners) + len(self.streams)
        if self.inbound.count == listens:
            self._end_drain()

    def _receive(
        self,
        message: Any,
        link: Link,
        route: Any,
        principal: Principal | None,
        size: int,
        via: Via | None,
    ) -> ServerCall | None:
        request = parse(message)
        if type(request) is not IncomingRequest or (id := request.id) is None:
            self._take_other(request, link, route, via)
            return None
        hub, method, params = self.hub, request.method, request.params
        try:
            if type(meta := params.get("_meta")) is not dict:
                meta = {} if meta is None else object_param(params, "_meta")
            peer = choose(method, meta, self.peer, hub.revisions)
            if self.draining:
                raise ProtocolError(INTERNAL_ERROR, "The server is shutting down")
        except ProtocolError as refusal:
            self._refuse(id, refusal, link, route)
            return None
        self.last_revision = peer.revision
        call = hub.call_class(self, id, method, params, meta, peer, link, route, principal, size, via)
        if hub.chain:
            call.passage = Passage(call, hub.chain)
            call.passage.forward(call)
        else:
            self.dispatch(call)
        return call

    def _take_other(
        self,
        parsed: IncomingRequest | IncomingResponse | Malformed,
        link: Link,
        route: Any,
        via: Via | None,
    ) -> None:
        """Handle a notification, a response or a malformed message."""
        if isinstance(parsed, IncomingRequest):
            self._take_notice(parsed, via)
        elif isinstance(parsed, IncomingResponse):
            self.requests.settle(parsed)
        else:
            self.agenda.emit(Violation("malformed-message", parsed.reason, parsed.evidence))
            if parsed.kind == "response":
                self.requests.fail_malformed(parsed)
            elif parsed.kind != "notification":
                self._refuse(parsed.id, ProtocolError(parsed.code, parsed.reason), link, route)
                return
        link.release(route)

    def _take_notice(self, notice: IncomingRequest, via: Via | None) -> None:
        if notice.method == "notifications/cancelled":
            reason = excerpt(notice.params.get("reason") or "the client cancelled the call")
            # In a shared session, the id could be that of another client's call.
            if not self.shared:
                self.inbound.cancel(notice.params.get("requestId"), reason)
        elif notice.method not in ("notifications/initialized", "notifications/progress"):
            self.agenda.emit(Notified(notice.method, notice.params, self, via))

    def _refuse(self, id: Id | None, error: ProtocolError, link: Link, route: Any) -> None:
        message = response(id, error, self.last_revision)
        link.respond(message, encode(message), route)

    def _end_drain(self) -> None:
        limit = self.hub.limits.drain_timeout
        self._close(
            ProtocolError(INTERNAL_ERROR, f"The server closed at the limit drain_timeout, {limit:g} s")
        )

    def _close(self, error: ProtocolError | None) -> None:
        """Abort everything. With `error`, the client can still read, and each open request is answered."""
        if self.closed:
            return
        self.closed, self.draining = True, False
        self.slots.shut()
        if self._drain_timer is not None:
            self._drain_timer.stop()
        if error is not None:
            self.announce_now(None)
        for call in self.inbound:
            if error is not None and call in self.listeners:
                end_listen(call)
            elif error is not None and call in self.streams:
                end_stream(call, "the server is closing")
            else:
                self.inbound.abort(call, "the connection closed", error)
        for task in () if self.is_copy else list(self.tasks):
            task.cancel("The session that owned the task has closed")
        self.requests.fail_all(ConnectionLost("the connection closed"))
        if None in self.listeners:
            self.hub.budgets.sessions.give_back(self.handshake_bytes, self.listeners[None].holder)
            self.hub.announcer.remove(self.listeners.pop(None))
        self.tasks.clear()
        self._elicitations.clear()
        del self.hub.sessions[self]
        for interceptor in self.hub.chain:
            interceptor.session_closed(self)
        self.link.close(self)
