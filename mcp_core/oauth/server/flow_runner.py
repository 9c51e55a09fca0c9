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
    """For one answer from outside."""

    def __init__(
        self, errands: FlowRunner, effect: HttpRequest | Verify, resume: Callable[[Any], None]
    ) -> None:
        self._errands, self._resume = errands, resume
        self._whom = "the verifier" if isinstance(effect, Verify) else str(effect.url)
        self._transfer: Transfer | None = None
        limit = errands.limits.verify_timeout
        late = Unavailable(f"{self._whom} did not answer within the limit verify_timeout, {limit:g} s")
        self._timer = Timer(errands.agenda, functools.partial(self.end, late))
        self._timer.start(limit)
        errands.waits[self] = None
        if isinstance(effect, Verify):
            effect.answer = self._answer
            errands.agenda.emit(effect)
        else:
            self._transfer = Transfer(errands.pool, errands.limits, effect, self.end)

    def end(self, outcome: Any) -> None:
        if self in self._errands.waits:
            del self._errands.waits[self]
            self._timer.stop()
            if self._transfer is not None:
                self._transfer.cancel()
            failed = isinstance(outcome, CallError)
            self._resume(Unavailable(f"the request to {self._whom} failed: {outcome}") if failed else outcome)

    def _answer(self, outcome: Any, *, now: float) -> None:
        self._errands.agenda.now = now
        if isinstance(outcome, BaseException) and not isinstance(outcome, InvalidToken):
            outcome = Unavailable(f"the verifier raised {_origin(outcome)}")
        self.end(outcome)


def _origin(error: BaseException) -> str:
    """The kind and the place. A message that is not ours may hold the token in any spelling."""
    if isinstance(error, Misuse):
        return f"Misuse: {error}"
    place, trace = "", error.__traceback__
    while trace is not None:
        place, trace = f" at {trace.tb_frame.f_code.co_filename}:{trace.tb_lineno}", trace.tb_next
    return type(error).__name__ + place


class Shared(Generic[_T]):
    """Something of an issuer's that all checks use. It is fetched by one flow at a time."""

    def __init__(self, errands: FlowRunner, fetch: Callable[[], Flow[_T]]) -> None:
        self._errands, self._fetch = errands, fetch
        self._value: _T | None = None
        self._failure = ""
        self._fetched_at = self._failed_at = -math.inf
        self._waiting: list[Callable[[Any], None]] = []

    def get(self, age: float) -> Flow[_T]:
        """A value that is no older than `age`. A failure stands for the limit `key_interval`."""
        now = self._errands.agenda.now
        if self._value is not None and now < self._fetched_at + age:
            return self._value
        if now < self._failed_at + self._errands.limits.key_interval:
            raise Unavailable(self._failure)
        value: _T = yield self
        return value

    def wait(self, resume: Callable[[Any], None]) -> None:
        self._waiting.append(resume)
        if len(self._waiting) == 1:
            self._errands.run(self._fetch(), self._fetched)

    def _fetched(self, outcome: _T | Unavailable) -> None:
        if isinstance(outcome, Unavailable):
            self._failure, self._failed_at = str(outcome), self._errands.agenda.now
        else:
            self._value, self._fetched_at = outcome, self._errands.agenda.now
        waiting, self._waiting = self._waiting, []
        for resume in waiting:
            resume(outcome)
