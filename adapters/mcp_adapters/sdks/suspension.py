"""Keeps a handler that awaits an answer alive from one round to the next (2026-07-28, basic/patterns/mrtr).

The handler runs in a task of its own. Its questions end the request, and the retry that brings the answers
takes the same run up again. The request state holds only a ticket, which the core seals and binds to the
principal, the method and the arguments. A ticket is good once, and only in this process.
"""

from __future__ import annotations

import itertools
import math
import secrets
from collections import Counter
from collections.abc import Awaitable, Callable

import anyio
from anyio.abc import TaskGroup

from mcp_core import InputRequired, Limits, Principal, ProtocolError, ServerCall
from mcp_core.errors import INTERNAL_ERROR, INVALID_PARAMS
from mcp_core.machine.budget import overloaded
from mcp_core.wire.codec import Object

from .caller import Caller

TICKET = "ticket"


class Suspensions:
    """The handlers that wait for a retry, by ticket."""

    def __init__(self, tasks: TaskGroup) -> None:
        self._tasks = tasks
        self._waiting: dict[str, Suspension] = {}
        self._counts: Counter[Principal | None] = Counter()

    async def start(self, caller: Caller, work: Callable[[], Awaitable[Object]]) -> Object | InputRequired:
        assert caller.call is not None
        caller.suspension = suspension = Suspension(self, caller, caller.call)
        self._tasks.start_soon(suspension.run, work)
        return await suspension.serve(caller.call)

    async def resume(self, call: ServerCall, ticket: str) -> Object | InputRequired:
        if (suspension := self.take(ticket)) is None:
            raise ProtocolError(
                INVALID_PARAMS,
                "No handler waits for these answers: it has had them already, or has expired, or it ran in "
                "another process. Make the request anew",
            )
        return await suspension.serve(call)

    def keep(self, suspension: Suspension, limits: Limits) -> str:
        """Raises `ProtocolError` if there is no room."""
        principal = suspension.principal
        if len(self._waiting) >= limits.waiting_calls:
            raise overloaded("waiting_calls", limits.waiting_calls)
        if principal is not None and self._counts[principal] >= limits.running_calls:
            raise overloaded("running_calls", limits.running_calls)
        self._waiting[ticket := secrets.token_urlsafe()] = suspension
        self._counts[principal] += 1
        return ticket

    def take(self, ticket: str) -> Suspension | None:
        if (suspension := self._waiting.pop(ticket, None)) is not None:
            self._counts[suspension.principal] -= 1
            if not self._counts[suspension.principal]:
                del self._counts[suspension.principal]
        return suspension


class Suspension:
    """One run of a handler, through all the rounds of its call."""

    def __init__(self, table: Suspensions, caller: Caller, call: ServerCall) -> None:
        self.principal = call.principal
        self._table = table
        self._caller = caller
        self._ticket = ""
        self._keys = itertools.count(1)
        self._questions: dict[str, tuple[Object, anyio.Event]] = {}
        self._answers: Object = {}
        self._outcome: Object | BaseException | None = None
        self._news = anyio.Event()
        """Set when the handler asks or ends."""
        self._scope = anyio.CancelScope()

    async def run(self, work: Callable[[], Awaitable[Object]]) -> None:
        try:
            with self._scope:
                try:
                    self._outcome = await work()
                except (Exception, SystemExit) as error:
                    self._outcome = error
                self._news.set()
                if self._scope.deadline != math.inf:  # It gave up on its question, and a retry may yet come.
                    await anyio.sleep_forever()
        finally:
            self._table.take(self._ticket)
            if self._outcome is None:
                self._outcome = ProtocolError(INTERNAL_ERROR, "The handler was cancelled")
                self._news.set()

    async def ask(self, question: Object) -> Object:
        if self._outcome is not None:
            raise ProtocolError(INTERNAL_ERROR, f"Cannot send {question['method']}: the call has ended")
        key, answered = f"question-{next(self._keys)}", anyio.Event()
        self._questions[key] = question, answered
        self._news.set()
        try:
            await answered.wait()
        finally:
            self._questions.pop(key, None)
        answer: Object = self._answers.pop(key)
        return answer

    async def serve(self, call: ServerCall) -> Object | InputRequired:
        """Give the handler this round's answers, and wait until it ends or asks again."""
        self._caller.call, self._scope.deadline = call, math.inf
        for key in self._questions.keys() & call.answers.keys():
            self._answers[key] = call.answers[key]
            self._questions.pop(key)[1].set()
        call.answers = {}  # The handler has them, so they need not travel in the next request state.
        limits, waits = call.hub.limits, False
        try:
            while self._outcome is None and not self._questions:
                self._news = anyio.Event()
                await self._news.wait()
            if isinstance(self._outcome, BaseException):
                raise self._outcome
            if self._outcome is not None:
                return self._outcome
            if call.round >= limits.rounds:
                raise ProtocolError(INTERNAL_ERROR, f"The call went past the limit rounds, {limits.rounds}")
            self._ticket, waits = self._table.keep(self, limits), True
            self._scope.deadline = anyio.current_time() + limits.answer_timeout
            questions = {key: question for key, (question, _) in self._questions.items()}
            return InputRequired(questions, {TICKET: self._ticket})
        finally:
            if not waits:
                self._scope.cancel()
