"""One call passing through: the client's call at the front, and the gateway's own at the back.

Each side has its own ids, tokens, rounds and tasks, so nothing that two clients reuse can cross. A stateless
backend's round goes to the client whole, with the backend's state sealed inside ours. Any other question
keeps the back call open; if it has to go out as a round, the relay waits under a token for the next one.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Hashable
from typing import TYPE_CHECKING

from ..actions import Logged, Progressed, Relaying, TaskChanged
from ..client.call import Call
from ..client.questions import Question
from ..errors import INTERNAL_ERROR, MISSING_CAPABILITY, CallError, Misuse, ProtocolError, RemoteError
from ..machine.agenda import Timer
from ..protocol.inputs import METHODS_WITH_ROUNDS
from ..protocol.tasks import has_extension
from ..server.call import RUNNING, ServerCall
from ..server.results import shape_result
from ..server.rounds import InputRequired
from ..wire.codec import Object, member
from .asking import ask_directly, give, refuse, shaped_for
from .connection import Connection
from .payloads import incoming_error, incoming_result, outgoing_meta, outgoing_params, without_hop
from .published_list import Route

if TYPE_CHECKING:
    from .gateway import Gateway


class Relay:
    def __init__(
        self, gateway: Gateway, front: ServerCall, route: Route, connection: Connection, owner: Hashable
    ) -> None:
        self.owner = owner
        self.connection = connection
        self.front: ServerCall | None = None
        """None between two rounds of a stateless client."""
        self._gateway = gateway
        self._agenda = gateway.agenda
        self._route = route
        self._method = front.method
        self._size, self._taken = front.size, 0
        """The first request stays with the back call, and counts here once it has had its response."""
        self._started_at = self._agenda.now
        self._outcome: Object | InputRequired | ProtocolError | None = None
        self._ended = False
        self._unasked: list[Question] = []
        self._asked: dict[str, Question] = {}
        self._token: str | None = None
        self._timer: Timer | None = None
        self._attach(front)
        connection.callers.add(self, front)
        route.backend.open_calls += 1
        self._back = self._send(front, tasks=front.task is not None or bool(member(front.state, "tasks")))

    @property
    def can_ask(self) -> bool:
        """A question could go out now, and would not have to wait for the answer to another."""
        return self.front is not None and self._token is None and self._method in METHODS_WITH_ROUNDS

    # From the client.

    def resume(self, front: ServerCall) -> None:
        """The next round has come, with the answers."""
        self._stop_waiting()
        self._attach(front)
        asked, self._asked = self._asked, {}
        for key, question in asked.items():
            if key in front.answers:
                give(self.connection, question, front.answers[key])
            else:
                self._unasked.append(question)
        self._advance()

    def _front_ended(self, front: ServerCall) -> None:
        # This is called from inside the server's session, so the work waits for the timer.
        self.front = None
        self._later(0)

    # From the backend.

    def progressed(self, report: Progressed) -> None:
        if front := self.front:
            front.session.progress(
                front, report.progress, total=report.total, message=report.message, now=self._agenda.now
            )

    def logged(self, entry: Logged) -> None:
        if front := self.front:
            with contextlib.suppress(Misuse):  # Written anew, it may be past the limit on a message.
                front.session.log(front, entry.level, entry.data, logger=entry.logger, now=self._agenda.now)

    def task_changed(self, change: TaskChanged) -> None:
        front = self.front
        if front is not None and front.task is None and front.entry is not None and front.entry.task_support:
            front.session.start_task(front, now=self._agenda.now)
            self._gateway.free_slot(front)
        if front is not None and front.task is not None and not front.task.record.terminal:
            front.task.record.message = change.message

    def asked(self, question: Question) -> None:
        front = self.front
        if front is not None and front.task is None and not front.peer.revision.stateless:
            ask_directly(front.session, front.route, self.connection, question)
        elif self._method not in METHODS_WITH_ROUNDS:
            refuse(self.connection, question, f"The client cannot be asked during {self._method}")
        else:
            still_open = self.connection.session.questions.open
            self._unasked = [*(each for each in self._unasked if each in still_open), question]
            if front is not None and front.phase is RUNNING:
                self._later(0)  # Questions that came together go out in one round.

    def back_ended(self) -> None:
        if self._ended:
            return
        outcome, front = self._back.outcome, self.front
        if front is not None and self._wants_task(outcome):
            self._back = self._send(front, tasks=True)
        elif type(outcome) is dict and (changing := self.connection.changing()):
            # What the call has changed is announced ahead of its result, so it can be used at once.
            self.connection.read(changing, self._take_outcome)
        else:
            self._take_outcome()

    def _send(self, front: ServerCall, *, tasks: bool) -> Call:
        params, state = outgoing_params(front, self._route), front.state or {}
        answers = {
            key: without_hop(front.answers[key])
            for key in state.get("keys", front.answers)
            if key in front.answers
        }
        if self.connection.session.revision.stateless or "keys" in state:
            carried = {"inputResponses": answers or None, "requestState": state.get("backend")}
            params |= {key: value for key, value in carried.items() if value is not None}
        meta = outgoing_meta(front, self._gateway.hub.info, tasks=tasks)
        self._tasks = tasks
        back = self.connection.session.proxy(front.method, params, meta, hold=self._gateway.observed)
        back.tag = self
        if self._gateway.observed:
            proceed = functools.partial(self._proceed, back)
            self._agenda.emit(Relaying(front, back, self._route.backend.spec.name, proceed))
        return back

    def _proceed(self, back: Call, meta: Object, *, now: float) -> None:
        self._agenda.now = now
        back.params["_meta"] = meta
        self.connection.session.pass_on(back)

    def _wants_task(self, outcome: object) -> bool:
        """The tool runs only as a task, and did not run. A client of the handshake era can simply wait."""
        if not isinstance(outcome, RemoteError) or outcome.code != MISSING_CAPABILITY or self._tasks:
            return False
        old_client = self.front is not None and not self.front.peer.revision.stateless
        return old_client and has_extension(member(outcome.data, "requiredCapabilities"))

    def _take_outcome(self) -> None:
        outcome, backend = self._back.outcome, self._route.backend
        if isinstance(outcome, RemoteError):
            self._outcome = incoming_error(self._method, outcome, backend)
        elif outcome is None or isinstance(outcome, CallError):
            self._outcome = ProtocolError(INTERNAL_ERROR, backend.explain(outcome or "no answer"))
            if self.connection is backend.shared and not self.connection.session.closed:
                backend.doubt()
        elif outcome.get("resultType") == "input_required":
            requests = outcome["inputRequests"]
            state = {"backend": outcome.get("requestState"), "keys": list(requests), "tasks": self._tasks}
            # Another replica has another process behind its pipe, which may not be able to read the state.
            state["replica"] = None if self.connection.session.link.exchanges else self._gateway.replica
            self._outcome = InputRequired(requests, {**state, "asker": backend.spec.name})
        else:
            self._outcome = incoming_result(self._method, outcome, self._route, private=backend.isolated)
            if self._method == "tools/call":
                self._gateway.catalog.publish_links(backend, self._outcome)
        # The client may take long to come for it, and meanwhile the backend is working for others alone.
        self.connection.callers.remove(self, given_up=False)
        self._advance()

    def _advance(self) -> None:
        front = self.front
        if self._ended:
            return
        if front is None:
            if self._token is None:
                self._end("cancelled")
        elif self._outcome is not None:
            self._deliver(front, self._outcome)
        elif self._unasked and front.phase is RUNNING:
            self._start_round(front)

    def _deliver(self, front: ServerCall, outcome: Object | InputRequired | ProtocolError) -> None:
        front.on_end = None
        failed = isinstance(outcome, ProtocolError) or bool(member(outcome, "isError"))
        self._end("error" if failed else "input_required" if isinstance(outcome, InputRequired) else "ok")
        self._gateway.clients.drop_if_not_reading(front.session)
        try:
            conclude(front, outcome)
        except Misuse as error:
            conclude(front, ProtocolError(INTERNAL_ERROR, self._route.backend.explain(str(error))))

    def _start_round(self, front: ServerCall) -> None:
        limits = self._gateway.hub.limits
        requests: dict[str, Object] = {}
        unasked, self._unasked = self._unasked, []
        for question in unasked:
            if front.round >= limits.rounds:
                refuse(
                    self.connection,
                    question,
                    f"The call went past the limit rounds, which is {limits.rounds}",
                )
            elif question in self.connection.session.questions.open and (
                shaped := shaped_for(front.peer, self.connection, question)
            ):
                key = f"{question.kind}-{front.round + 1}-{len(requests) + 1}"
                requests[key], self._asked[key] = shaped, question
                self.connection.expect_visit(shaped["params"].get("elicitationId"), front.session)
        if not requests:
            return
        if front.task is None:
            try:
                self._gateway.hub.budgets.tasks.take(self._size - self._taken)
            except ProtocolError as refusal:
                self._deliver(front, refusal)
                return
            self._taken = self._size
        self._token = self._gateway.hub.entropy.token()
        self._gateway.waiting[self._token] = self
        self._later(limits.answer_timeout)
        if front.task is None:
            self.front, front.on_end = None, None
        state = {"relay": self._token, "replica": self._gateway.replica}
        try:
            front.session.respond(front, InputRequired(requests, state), now=self._agenda.now)
        except Misuse as error:
            self._deliver(front, ProtocolError(INTERNAL_ERROR, self._route.backend.explain(str(error))))

    def _attach(self, front: ServerCall) -> None:
        self.front, front.on_end = front, self._front_ended

    def _later(self, delay: float) -> None:
        self._timer = self._timer or Timer(self._agenda, self._when_due)
        self._timer.start(delay)

    def _when_due(self) -> None:
        if self.front is None:
            self._end("cancelled")
        elif self._token is not None:
            self._deliver(self.front, ProtocolError(INTERNAL_ERROR, "The client did not answer in time"))
        else:
            self._advance()

    def _stop_waiting(self) -> None:
        if self._timer is not None:
            self._timer.stop()
            self._timer = None
        if self._token is not None:
            self._gateway.waiting.pop(self._token, None)
            self._token = None

    def abandon(self) -> None:
        self._end("cancelled")

    def _end(self, outcome: str) -> None:
        if self._ended:
            return
        self._ended, self.front = True, None
        self._gateway.hub.budgets.tasks.give_back(self._taken)
        self._stop_waiting()
        backend, given_up = self._route.backend, self._back.outcome is None
        self._back.tag = None
        if given_up:
            self.connection.session.cancel(self._back, "the client cancelled the call", now=self._agenda.now)
            self.connection.watchdog.suspect()
        # A question of no known call is not withdrawn with this one, and the backend would wait for ever.
        for question in (*self._asked.values(), *self._unasked):
            refuse(self.connection, question, "The call during which it was asked has ended")
        backend.open_calls -= 1
        backend.outcomes[outcome] += 1
        backend.seconds += self._agenda.now - self._started_at
        self.connection.callers.remove(self, given_up=given_up)
        if self.connection.owner is not None:
            self._gateway.clients.release(self.connection)


def conclude(front: ServerCall, outcome: Object | InputRequired | ProtocolError) -> None:
    """End a call at the front, even one whose task still waits for an answer."""
    if front.phase is RUNNING:
        front.session.respond(front, outcome, now=front.session.agenda.now)
    elif isinstance(outcome, InputRequired):
        raise Misuse("it asked again before its last question was answered")
    elif not front.ended and front.task is not None:
        front.task.finish(outcome if isinstance(outcome, ProtocolError) else shape_result(front, outcome))
