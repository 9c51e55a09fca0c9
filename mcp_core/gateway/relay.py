"""One call passing through: the client's call to the gateway, and the gateway's own call to a backend.

A stateless backend asks by ending its call with `input_required`. That round goes to the client whole, with
the backend's `requestState` sealed inside ours, and the relay ends (2026-07-28, basic/patterns/mrtr). Any
other question keeps the backend's call open. If the client can only be asked by a round, the relay waits
under a token until the client's next request brings that token back with the answers.
"""

from __future__ import annotations

import contextlib
import enum
import functools
from collections.abc import Callable, Hashable

from attrs import frozen

from ..actions import Logged, Progressed, Relaying, TaskChanged
from ..client.call import Call
from ..client.questions import Question
from ..errors import INTERNAL_ERROR, MISSING_CAPABILITY, CallError, Misuse, ProtocolError, RemoteError
from ..machine.agenda import Timer
from ..machine.budget import overhead
from ..protocol.inputs import METHODS_WITH_ROUNDS
from ..protocol.meta import RESERVE
from ..protocol.tasks import has_extension
from ..server.call import RUNNING, ServerCall
from ..server.hub import Hub
from ..server.results import shape_result
from ..server.rounds import InputRequired
from ..wire.codec import Object, member
from ..wire.envelope import with_meta
from .access import TASK_TOOL, task_names
from .asking import ask_directly, give, refuse, shaped_for
from .catalog import Catalog
from .clients import Clients
from .connection import Connection
from .payloads import incoming_error, incoming_result, outgoing_meta, outgoing_params, outgoing_round
from .published_list import Route


class State(enum.StrEnum):
    """Where a relay stands with its client."""

    FORWARDING = "forwarding"
    """The client's call is open, and no round is waiting for answers."""
    TASK_ASKING = "task asking"
    """The client's call is a task, which stays open while it waits for answers."""
    BETWEEN_ROUNDS = "between rounds"
    """The client's request was answered with questions, and its next request has not come."""
    HOLDING = "holding"
    """The backend's call ended between two rounds. Its outcome is kept for the client's next request."""
    CLIENT_GONE = "client gone"
    """The client's call ended inside the server's session. The relay cleans up from a timer."""
    ENDED = "ended"


FORWARDING, TASK_ASKING, BETWEEN_ROUNDS, HOLDING, CLIENT_GONE, ENDED = State

STATES: dict[State, dict[str, State]] = {
    FORWARDING: {
        "ask in a round": BETWEEN_ROUNDS,
        "ask in a task": TASK_ASKING,
        "client cancels": CLIENT_GONE,
        "respond": ENDED,
    },
    TASK_ASKING: {"answers arrive": FORWARDING, "client cancels": CLIENT_GONE, "respond": ENDED},
    BETWEEN_ROUNDS: {
        "answers arrive": FORWARDING,
        "backend finishes": HOLDING,
        "respond": ENDED,  # With an error, because the round could not be sent.
        "abandon": ENDED,
    },
    HOLDING: {"respond": ENDED, "abandon": ENDED},
    CLIENT_GONE: {"abandon": ENDED},
    ENDED: {},
}
"""For each state, the events that can happen in it and the state that each leads to."""

_Outcome = Object | InputRequired | ProtocolError


@frozen
class RelayContext:
    """What all the relays of one gateway share."""

    hub: Hub
    catalog: Catalog
    clients: Clients
    waiting: dict[str, Relay]
    """The relays that wait for a client's answers, by the token in the round's state."""
    attached: dict[ServerCall, Relay]
    """The relay of each open call of a client."""
    free_slot: Callable[[ServerCall], None]
    facade: bool
    observed: bool
    """Whether the driver is given `Relaying` before each call to a backend, to add its trace context."""

    @property
    def replica(self) -> str | None:
        """The id of this gateway among its replicas, if it has any."""
        return None if self.hub.cluster is None else self.hub.cluster.id


class Relay:
    """Joins one call of a client's, through all its rounds, to one call to a backend."""

    def __init__(
        self, context: RelayContext, call: ServerCall, route: Route, connection: Connection, owner: Hashable
    ) -> None:
        self.state = FORWARDING
        self.owner = owner
        self.connection = connection
        self.client_call: ServerCall | None = None
        """The client's open call. Each round of a stateless client brings a new one."""
        self._context = context
        self._agenda = context.hub.agenda
        self._route = route
        self._method = call.method
        self._size, self._charged = call.size, 0
        """The first request's params outlive its response, so between rounds they are charged to a budget."""
        self._started_at = self._agenda.now
        self._held: _Outcome | None = None
        self._unasked: list[Question] = []
        self._asked: dict[str, Question] = {}
        self._token: str | None = None
        self._timer: Timer | None = None
        self._attach(call)
        connection.attribution.add(self, call)
        who = self._principal = call.principal
        self._from_reserve = who and route.backend.load.add(route.backend.open_calls, self._size, who)
        route.backend.open_calls += 1
        tasks = call.task is not None or bool(call.state and call.state.get("tasks"))
        self._backend_call = self._send(call, tasks=tasks)

    @property
    def can_ask(self) -> bool:
        """Whether a question could go out now, without waiting for the answer to another."""
        return self.state is FORWARDING and self._method in METHODS_WITH_ROUNDS

    # From the client.

    def resume(self, call: ServerCall) -> None:
        """The client has come back with answers. The questions that it left out are asked again."""
        self._stop_waiting()
        self._attach(call)
        asked, self._asked = self._asked, {}
        for key, question in asked.items():
            if key in call.answers:
                give(self.connection, question, call.answers[key])
            else:
                self._unasked.append(question)
        if self.state is HOLDING:
            assert self._held is not None
            self._deliver(call, self._held)
        else:
            self._move("answers arrive")
            self._start_round(call)

    def abandon(self) -> None:
        """Nobody will come for the outcome, so cancel the backend's call if it is still open."""
        if self.state is not ENDED:
            self._end("abandon", "cancelled")

    def client_call_ended(self) -> None:
        self._move("client cancels")
        self.client_call = None
        self._later(0)

    # From the backend.

    def progressed(self, report: Progressed) -> None:
        if call := self.client_call:
            call.session.progress(
                call, report.progress, total=report.total, message=report.message, now=self._agenda.now
            )

    def logged(self, entry: Logged) -> None:
        if call := self.client_call:
            with contextlib.suppress(Misuse):  # Encoded again, it may exceed the limit on a message.
                call.session.log(call, entry.level, entry.data, logger=entry.logger, now=self._agenda.now)

    def task_changed(self, change: TaskChanged) -> None:
        call = self.client_call
        if call is not None and call.task is None and call.entry is not None and call.entry.task_support:
            call.session.start_task(call, now=self._agenda.now)
            self._context.free_slot(call)
        if call is not None and call.task is not None and not call.task.record.terminal:
            call.task.record.message = change.message

    def asked(self, question: Question) -> None:
        call = self.client_call
        if call is not None and call.task is None and not call.peer.revision.stateless:
            ask_directly(call.session, call.route, self.connection, question)
        elif self._method not in METHODS_WITH_ROUNDS:
            refuse(self.connection, question, f"The client cannot be asked during {self._method}")
        else:
            still_open = self.connection.open_questions
            self._unasked = [*(each for each in self._unasked if each in still_open), question]
            if call is not None and call.phase is RUNNING:
                self._later(0)  # Questions that came together go out in one round.

    def backend_call_ended(self) -> None:
        if self.state is ENDED:
            return
        outcome, call = self._backend_call.outcome, self.client_call
        if call is not None and isinstance(outcome, RemoteError) and self._wants_task(outcome):
            self._backend_call = self._send(call, tasks=True)
        elif type(outcome) is dict and (changing := self.connection.changing()):
            # The call has changed a list. Announce that first, so the client can use the new item at once.
            self.connection.read(changing, self._take_outcome)
        else:
            self._take_outcome()

    def _send(self, call: ServerCall, *, tasks: bool) -> Call:
        params = outgoing_params(call, self._route)
        if call.state or call.answers:
            params |= outgoing_round(call, stateless=self.connection.stateless)
        if self._from_reserve:
            params["_meta"] = {**params.get("_meta", {}), RESERVE: True}
        meta = outgoing_meta(call, tasks=tasks, facade=self._context.facade)
        self._tasks = tasks
        backend_call = self.connection.session.proxy(call.method, params, meta, hold=self._context.observed)
        backend_call.tag = self
        if self._context.observed:
            proceed = functools.partial(self._proceed, backend_call)
            self._agenda.emit(Relaying(call, backend_call, self._route.backend.spec.name, proceed))
        return backend_call

    def _proceed(self, backend_call: Call, meta: Object, *, now: float) -> None:
        self._agenda.now = now
        backend_call.params["_meta"] = {**meta, RESERVE: True} if self._from_reserve else meta
        self.connection.session.pass_on(backend_call)

    def _wants_task(self, error: RemoteError) -> bool:
        """Whether to call again as a task, because the backend refused to run the tool otherwise (SEP-2663).

        A client of the handshake era cannot declare that extension, so the gateway polls the task for it.
        """
        if error.code != MISSING_CAPABILITY or self._tasks:
            return False
        old_client = self.client_call is not None and not self.client_call.peer.revision.stateless
        return old_client and has_extension(member(error.data, "requiredCapabilities"))

    def _take_outcome(self) -> None:
        outcome, backend = self._backend_call.outcome, self._route.backend
        result: _Outcome
        if isinstance(outcome, RemoteError):
            result = incoming_error(self._method, outcome, backend)
        elif outcome is None or isinstance(outcome, CallError):
            result = ProtocolError(INTERNAL_ERROR, backend.explain(outcome or "no answer"))
            if self.connection is backend.shared and not self.connection.session.closed:
                backend.check_health()
        elif outcome.get("resultType") == "input_required":
            requests = outcome["inputRequests"]
            state = {"backend": outcome.get("requestState"), "keys": list(requests), "tasks": self._tasks}
            # On a pipe, each replica runs its own backend process, and only this one may know the state.
            state["replica"] = None if self.connection.exchanges else self._context.replica
            self.connection.await_client()
            result = InputRequired(requests, {**state, "asker": backend.spec.name})
        else:
            result = incoming_result(self._method, outcome, self._route, private=backend.isolated)
            if self._method == "tools/call":
                self._context.catalog.publish_links(backend, result)
        # The backend has finished with this client, even if the client is slow to come for the outcome.
        self.connection.attribution.remove(self, given_up=False)
        if self.state is BETWEEN_ROUNDS:
            self._move("backend finishes")
            self._held = result
        elif self.client_call is not None:
            self._deliver(self.client_call, result)
        else:
            self.abandon()

    def _deliver(self, call: ServerCall, outcome: _Outcome) -> None:
        self._context.attached.pop(call, None)
        if type(outcome) is dict:
            self._end("respond", "error" if outcome.get("isError") else "ok")
        else:
            self._end("respond", "input_required" if isinstance(outcome, InputRequired) else "error")
        self._context.clients.drop_if_not_reading(call.session)
        if call.task is not None and call.entry is not None and type(outcome) is dict:
            outcome = with_meta(outcome, {TASK_TOOL: task_names(call.entry)})
        try:
            conclude(call, outcome)
        except Misuse as error:
            conclude(call, ProtocolError(INTERNAL_ERROR, self._route.backend.explain(str(error))))

    def _start_round(self, call: ServerCall) -> None:
        """Put the waiting questions to the client, if there are any and its call can take them now."""
        if call.phase is not RUNNING:
            return
        hub = self._context.hub
        limits = hub.limits
        requests: dict[str, Object] = {}
        unasked, self._unasked = self._unasked, []
        for question in unasked:
            if call.round >= limits.rounds:
                refuse(
                    self.connection,
                    question,
                    f"The call went past the limit rounds, which is {limits.rounds}",
                )
            elif question in self.connection.open_questions and (
                shaped := shaped_for(call.peer, self.connection, question)
            ):
                key = f"{question.kind}-{call.round + 1}-{len(requests) + 1}"
                requests[key], self._asked[key] = shaped, question
                self.connection.expect_completion(shaped["params"].get("elicitationId"), call.session)
        if not requests:
            return
        if call.task is None:
            size = self._charged or self._size + overhead(call.params)
            try:
                hub.budgets.tasks.take(size - self._charged, self._principal)
            except ProtocolError as refusal:
                self._deliver(call, refusal)
                return
            self._charged = size
        self._token = hub.entropy.token()
        self._context.waiting[self._token] = self
        self._later(limits.answer_timeout)
        if call.task is None:
            self._move("ask in a round")
            self.client_call = None
            del self._context.attached[call]
        else:
            self._move("ask in a task")
        state = {"relay": self._token, "replica": self._context.replica}
        try:
            call.session.respond(call, InputRequired(requests, state), now=self._agenda.now)
        except Misuse as error:
            self._deliver(call, ProtocolError(INTERNAL_ERROR, self._route.backend.explain(str(error))))

    def _attach(self, call: ServerCall) -> None:
        self.client_call, self._context.attached[call] = call, self

    def _later(self, delay: float) -> None:
        self._timer = self._timer or Timer(self._agenda, self._when_due)
        self._timer.start(delay)

    def _when_due(self) -> None:
        call = self.client_call
        if call is None:
            self.abandon()
        elif self.state is TASK_ASKING:
            self._deliver(call, ProtocolError(INTERNAL_ERROR, "The client did not answer in time"))
        else:
            self._start_round(call)

    def _stop_waiting(self) -> None:
        if self._timer is not None:
            self._timer.stop()
            self._timer = None
        if self._token is not None:
            self._context.waiting.pop(self._token, None)
            self._token = None

    def _move(self, event: str) -> None:
        self.state = STATES[self.state][event]

    def _end(self, event: str, outcome: str) -> None:
        """`outcome` is the label under which the metrics count the call."""
        self._move(event)
        self.client_call = None
        if self._charged:
            self._context.hub.budgets.tasks.give_back(self._charged, self._principal)
        self._stop_waiting()
        backend, given_up = self._route.backend, self._backend_call.outcome is None
        self._backend_call.tag = None
        if given_up:
            self.connection.session.cancel(
                self._backend_call, "the client cancelled the call", now=self._agenda.now
            )
            self.connection.watchdog.suspect()
            if self.connection.exchanges and not backend.shared.session.closed:
                backend.check_health()
        # Cancelling does not withdraw a question that named no call, so the backend needs an answer to it.
        for question in (*self._asked.values(), *self._unasked):
            refuse(self.connection, question, "The call during which it was asked has ended")
        backend.open_calls -= 1
        self.connection.used_at = self._agenda.now
        if self._principal:
            backend.load.remove(self._size, self._principal)
        backend.outcomes[outcome] += 1
        backend.seconds += self._agenda.now - self._started_at
        self.connection.attribution.remove(self, given_up=given_up)
        if self.connection.owner is not None:
            self._context.clients.release(self.connection)


def conclude(call: ServerCall, outcome: _Outcome) -> None:
    """Give a client's call its outcome, even if it is a task that still waits for an answer."""
    if call.phase is RUNNING:
        call.session.respond(call, outcome, now=call.hub.agenda.now)
    elif isinstance(outcome, InputRequired):
        raise Misuse("it asked again before its last question was answered")
    elif not call.ended and call.task is not None:
        call.task.finish(outcome if isinstance(outcome, ProtocolError) else shape_result(call, outcome))
