"""One request on its way through the application's wire middleware, whatever runs that."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from mcp_core import CallCancelled, InputRequired, Misuse, ProtocolError, ServerCall, ToolError
from mcp_core.wire.codec import Object, snapshot

from .job import Job, Runtime, unsendable
from .typed import to_json


class WireJob(Job):
    """The run of the middleware for one `Intercepted` call.

    Its state changes only in steps, since the middleware may end before or after the call's `Responding`.
    """

    __slots__ = ("_final", "_forget", "_params", "_passed", "_response", "_wake")

    def __init__(
        self, call: ServerCall, runtime: Runtime, wake: Callable[[], None], forget: Callable[[], object]
    ) -> None:
        """`wake` ends the wait of `call_next`, and `forget` is called once nothing more can happen."""
        super().__init__(call, runtime)
        self._wake, self._forget = wake, forget
        self._params = call.params
        self._passed = False
        self._response: list[Object | ProtocolError | None] = []
        self._final: Object | ToolError | ProtocolError | None = None

    @property
    def params(self) -> Object:
        return self._params

    @property
    def given_up(self) -> bool:
        return self._response == [None] and not self.call.pending

    def change(self, params: Object | None) -> None:
        if params is not None:
            if not isinstance(params, dict) or not isinstance(params.get("_meta", {}), dict):
                raise Misuse("call_next takes the request's params, which are a dict")
            self._params = snapshot(to_json(params), self.runtime.hub.limits)

    def pass_on(self) -> None:
        if self._passed:
            raise Misuse("a request can be passed on only once")
        self._passed, call = True, self.call
        self.runtime.submit(lambda now: call.session.pass_request(call, self._params, now=now))

    def result(self) -> Object:
        """What the innermost `call_next` gives, once woken. It is a copy, since lists share their items."""
        if self.given_up:
            raise CallCancelled("the request was given up")
        if isinstance(outcome := self._response[0], ProtocolError):
            raise outcome
        copy: Object = snapshot(outcome or {}, self.runtime.hub.limits)
        return copy

    def responding(self, outcome: Object | ProtocolError | None, now: float) -> None:
        self._response.append(outcome)
        self._wake()
        self._settle(now)

    def returned(self, value: Any) -> None:
        result = to_json(value)
        if not isinstance(result, dict):
            raise TypeError(f"wire middleware returns a result as a dict, not {type(value).__name__}")
        self._end(result)

    def raised(self, error: BaseException) -> None:
        outcome = {} if self.given_up else self.failure(error)
        if isinstance(outcome, InputRequired):
            outcome = unsendable(self.call, Misuse("wire middleware cannot ask the client"))
        self._end(outcome)

    def _end(self, outcome: Any) -> None:
        def end(now: float) -> None:
            self._final = outcome
            if self._response:
                self._settle(now)
            else:
                self.call.session.conclude(self.call, outcome, now=now)

        self.runtime.submit(end)

    def _settle(self, now: float) -> None:
        call, final = self.call, self._final
        if final is None:
            return
        self._forget()
        if self._response != [None]:
            call.session.pass_response(call, final, now=now)
        elif isinstance(final, Exception):  # A listen that has opened can still be refused.
            call.session.conclude(call, final, now=now)
