"""Runs a server's flows on its agenda, so that a driver sees nothing of them but `Open` and `Verify`."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Generator, Mapping
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar

import attrs

from ...actions import Verify
from ...bindings.http_client.fetch import HttpRequest, Transfer
from ...bindings.http_client.pool import Pool
from ...errors import CallError, Misuse
from ...machine.agenda import Timer
from ..issuers import DOCUMENT_BYTES
from .verifier import InvalidToken, Unavailable

if TYPE_CHECKING:
    from ...server.hub import Hub

_T = TypeVar("_T")

Flow: TypeAlias = Generator["HttpRequest | Verify | Shared[Any]", Any, _T]
"""It is sent the outcome of what it yields. A failure is raised in it, as `Unavailable`."""


class FlowRunner:
    """Performs what token checks yield: HTTP requests to issuers, and calls of the application's verifier."""

    def __init__(self, hub: Hub, proxies: Mapping[str, str]) -> None:
        self.agenda = hub.agenda
        self.limits = attrs.evolve(hub.limits, message_bytes=DOCUMENT_BYTES)
        self.wall_clock = hub.wall_clock
        self.pool = Pool(hub.agenda, self.limits, proxies)
        self.waits: dict[_Wait, None] = {}

    def run(self, flow: Flow[Any], then: Callable[[Any], None], outcome: Any = None) -> None:
        """`then` is called once, with the flow's value, or with its `InvalidToken` or `Unavailable`."""
        try:
            effect = flow.throw(outcome) if isinstance(outcome, Exception) else flow.send(outcome)
        except StopIteration as stop:
            then(stop.value)
        except (InvalidToken, Unavailable) as error:
            then(type(error)(*error.args))  # Without the traceback, whose frames hold the token.
        else:
            resume = functools.partial(self.run, flow, then)
            if self.pool.closed:
                resume(Unavailable("the server is closing"))
            elif isinstance(effect, Shared):
                effect.wait(resume)
            else:
                _Wait(self, effect, resume)

    def close(self) -> None:
        self.pool.close()
        for wait in list(self.waits):
            wait.end(Unavailable("the server is closing"))


class _Wait:
    """One flow's wait for an HTTP response or a verifier's answer, within the limit `verify_timeout`."""

    def __init__(
        self, runner: FlowRunner, effect: HttpRequest | Verify, resume: Callable[[Any], None]
    ) -> None:
        self._runner, self._resume = runner, resume
        self._whom = "the verifier" if isinstance(effect, Verify) else str(effect.url)
        self._transfer: Transfer | None = None
        limit = runner.limits.verify_timeout
        late = Unavailable(f"{self._whom} did not answer within the limit verify_timeout, {limit:g} s")
        self._timer = Timer(runner.agenda, functools.partial(self.end, late))
        self._timer.start(limit)
        runner.waits[self] = None
        if isinstance(effect, Verify):
            effect.answer = self._answer
            runner.agenda.emit(effect)
        else:
            self._transfer = Transfer(runner.pool, runner.limits, effect, self.end)

    def end(self, outcome: Any) -> None:
        if self in self._runner.waits:
            del self._runner.waits[self]
            self._timer.stop()
            if self._transfer is not None:
                self._transfer.cancel()
            failed = isinstance(outcome, CallError)
            self._resume(Unavailable(f"the request to {self._whom} failed: {outcome}") if failed else outcome)

    def _answer(self, outcome: Any, *, now: float) -> None:
        self._runner.agenda.now = now
        if isinstance(outcome, BaseException) and not isinstance(outcome, InvalidToken):
            outcome = Unavailable(f"the verifier raised {_origin(outcome)}")
        self.end(outcome)


def _origin(error: BaseException) -> str:
    """An error's type and where it was raised. Its message is left out, since it may contain the token."""
    if isinstance(error, Misuse):
        return f"Misuse: {error}"
    place, trace = "", error.__traceback__
    while trace is not None:
        place, trace = f" at {trace.tb_frame.f_code.co_filename}:{trace.tb_lineno}", trace.tb_next
    return type(error).__name__ + place


class Shared(Generic[_T]):
    """A cached value that all checks need, such as an issuer's keys. Only one flow at a time fetches it."""

    def __init__(self, runner: FlowRunner, fetch: Callable[[], Flow[_T]]) -> None:
        self._runner, self._fetch = runner, fetch
        self._value: _T | None = None
        self._failure = ""
        self._fetched_at = self._failed_at = -math.inf
        self._waiting: list[Callable[[Any], None]] = []

    def get(self, age: float) -> Flow[_T]:
        """The value, fetched again if it is older than `age`. A failure is cached for the limit
        `key_interval`.
        """
        now = self._runner.agenda.now
        if self._value is not None and now < self._fetched_at + age:
            return self._value
        if now < self._failed_at + self._runner.limits.key_interval:
            raise Unavailable(self._failure)
        value: _T = yield self
        return value

    def wait(self, resume: Callable[[Any], None]) -> None:
        self._waiting.append(resume)
        if len(self._waiting) == 1:
            self._runner.run(self._fetch(), self._fetched)

    def _fetched(self, outcome: _T | Unavailable) -> None:
        if isinstance(outcome, Unavailable):
            self._failure, self._failed_at = str(outcome), self._runner.agenda.now
        else:
            self._value, self._fetched_at = outcome, self._runner.agenda.now
        waiting, self._waiting = self._waiting, []
        for resume in waiting:
            resume(outcome)
