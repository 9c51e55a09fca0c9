"""Correlation: our requests on the wire, each matched with its one response."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeAlias, TypeVar

from ..actions import Send, Violation
from ..errors import BadResponse, CallError, CallTimeout
from ..protocol.meta import RELATED_TASK
from ..text import excerpt
from ..wire.codec import Object, encode, member
from ..wire.envelope import Id, IncomingResponse, Malformed, notification, with_meta
from .agenda import Timer
from .link import Link

Outcome: TypeAlias = Object | CallError
Owner = TypeVar("Owner")
"""What a request is sent for: on a client, its call. Nothing in this module looks inside it."""

# `initialize` must not be cancelled (2025-11-25, basic/utilities/cancellation). The probe is not either,
# since an old server may fail on any notification that comes before `initialize`.
_NEVER_CANCELLED = ("initialize", "server/discover")
_ITSELF: Any = object()


class Request(Generic[Owner]):
    """One request on the wire. A call may need several: for rounds, retries and polls."""

    __slots__ = ("_route", "call", "id", "method", "on_end", "params", "timer")

    def __init__(
        self, id: int, method: str, params: Object, on_end: Callable[[Outcome], None], call: Owner | None
    ) -> None:
        self.id = id
        self.method = method
        self.params = params
        self.on_end = on_end
        self.call = call
        self.timer: Timer | None = None
        self._route: Any = _ITSELF

    @property
    def route(self) -> Any:
        # Storing `self` would make a reference cycle, and keep each call and its result until a collection.
        return self if self._route is _ITSELF else self._route

    def __repr__(self) -> str:
        return f"<Request {self.id} {self.method!r}>"


class Requests(Generic[Owner]):
    """The open requests of one session, by id. It numbers them, times them out and cancels them."""

    __slots__ = ("_first_id", "_last_id", "_open", "link", "meta")

    def __init__(self, link: Link) -> None:
        self.link = link
        self.meta: Object = {}
        """What every request carries in `_meta` in the stateless era (SEP-2575). Otherwise it is empty."""
        self._open: dict[Id | None, Request[Owner]] = {}
        self._first_id = self._last_id = 0

    def count_from(self, id: int) -> None:
        """Give later requests the ids above this one."""
        self._first_id = self._last_id = id

    def __iter__(self) -> Iterator[Request[Owner]]:
        return iter(self._open.values())

    def __len__(self) -> int:
        return len(self._open)

    def __contains__(self, request: Request[Owner]) -> bool:
        return self._open.get(request.id) is request

    def get(self, id: Any) -> Request[Owner] | None:
        return self._open.get(own_number(id))

    def send(
        self,
        method: str,
        params: Object,
        on_end: Callable[[Outcome], None],
        *,
        timeout: float | None = None,
        route: Any = _ITSELF,
        call: Owner | None = None,
        meta: Object | None = None,
    ) -> Request[Owner]:
        """`on_end` is called once, unless the request is cancelled or forgotten.

        `meta` takes the place of `self.meta`. Unless a `route` is given, the request is its own route.
        """
        if meta is None:
            meta = self.meta
        if meta:
            params = with_meta(params, meta)
        self._last_id += 1
        request = Request(self._last_id, method, params, on_end, call)
        request._route = route
        self._open[request.id] = request
        if timeout is not None:
            self._limit(request, timeout)
        message = {"jsonrpc": "2.0", "id": request.id, "method": method, "params": params}
        self.link.send(Send(message, encode(message), request if route is _ITSELF else route))
        return request

    def notify(self, method: str, params: Object | None = None, route: Any = None) -> None:
        message = notification(method, params)
        self.link.send(Send(message, encode(message), route))

    def settle(self, reply: IncomingResponse) -> bool:
        """Deliver a response, and say whether anyone was still waiting for it."""
        request = self._open.get(reply.id) or self._find_quoted(reply.id)
        if request is not None:
            self.end(request, reply.outcome)
        elif not self.issued(reply.id):  # A late answer to a cancelled request is a race, not a fault.
            detail = f"a response has the id {excerpt(repr(reply.id))}, which no request had"
            self.link.agenda.emit(Violation("unknown-id", detail, excerpt(reply.outcome)))
        return request is not None

    def issued(self, id: Id | None) -> bool:
        """Whether a request of ours ever had this id."""
        number = own_number(id)
        return number is not None and self._first_id < number <= self._last_id

    def fail_malformed(self, malformed: Malformed) -> None:
        """Fail the request that a broken response was meant for, so that it does not hang."""
        if request := self._open.get(malformed.id) or self._find_quoted(malformed.id):
            self.end(request, BadResponse(f"bad response to {request.method}: {malformed.reason}"))

    def suspect_lost(self, id: Id | None, wait: float) -> None:
        """Fail this request after `wait` seconds, since its response was seen at the end of other text.

        A log may quote a response, even one from another connection, so it is never taken as the answer.
        But unless a proper one follows, the answer is lost, and waiting longer will not bring it.
        """
        agenda, request = self.link.agenda, self._open.get(own_number(id))
        if request is None or (request.timer is not None and request.timer.due_by(agenda.now + wait)):
            return
        if request.timer is not None:
            request.timer.stop()
        error = BadResponse(
            f"bad response to {request.method}: the server wrote other text in front of it, on the same line;"
            " such text belongs on standard error"
        )
        request.timer = Timer(agenda, functools.partial(self.abandon, request, error))
        request.timer.start(wait)

    def end(self, request: Request[Owner], outcome: Outcome) -> None:
        if self.forget(request):
            request.on_end(outcome)

    def cancel(self, request: Request[Owner], reason: str) -> None:
        """Stop waiting and tell the peer. `on_end` is not called."""
        if not self.forget(request):
            return
        if request.route is request:
            self.link.release(request)
        # Over stateless HTTP, closing the exchange is the cancellation (2026-07-28,
        # basic/patterns/cancellation).
        if request.method not in _NEVER_CANCELLED and not (self.meta and self.link.exchanges):
            route = None if request.route is request else request.route
            params: Object = {"requestId": request.id, "reason": reason}
            if task := member(request.params, "_meta", RELATED_TASK):
                params["_meta"] = {RELATED_TASK: task}
            self.notify("notifications/cancelled", params, route)

    def abandon(self, request: Request[Owner], error: CallError) -> None:
        """Fail an open request that the peer may still be working on."""
        self.cancel(request, "timed out" if isinstance(error, CallTimeout) else "its stream broke")
        request.on_end(error)

    def detach(self, request: Request[Owner], timeout: float) -> None:
        """Separate a request from its call, which has ended, and wait `timeout` more for the response."""
        if request in self:
            request.call = None
            self._limit(request, timeout)

    def forget(self, request: Request[Owner]) -> bool:
        """Stop waiting without telling anyone, and say whether the request was open."""
        if request.timer is not None:
            request.timer.stop()
        return self._open.pop(request.id, None) is not None

    def fail_all(self, error: CallError) -> None:
        for request in list(self):
            self.end(request, error)

    def _limit(self, request: Request[Owner], timeout: float) -> None:
        request.timer = Timer(self.link.agenda, functools.partial(self._time_out, request, timeout))
        request.timer.start(timeout)

    def _time_out(self, request: Request[Owner], timeout: float) -> None:
        due = self.link.held_until(request) + timeout
        if due > self.link.agenda.now and request.timer is not None:
            request.timer.start_at(due)
        else:
            self.abandon(request, CallTimeout(f"no answer to {request.method} within {timeout:g} s"))

    def _find_quoted(self, id: Id | None) -> Request[Owner] | None:
        request = self._open.get(own_number(id)) if type(id) is str else None
        if request is not None:
            self.link.agenda.emit(Violation("quoted-id", f"the id {request.id} came back as a string"))
        return request


def own_number(value: Any) -> int | None:
    """One of our ids or tokens, which are all integers, even if the peer sent it back as a string."""
    if type(value) is str and value.isascii() and value.isdigit() and len(value) < 20 and value[0] != "0":
        return int(value)
    return value if type(value) is int else None
