"""What a server shows beside its endpoint: the core's own pages, and the application's routes."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar

import attrs

from ...actions import Routed
from ...errors import ProtocolError
from ...machine.shares import Shares
from ...server.hub import Hub
from ..headers import Headers
from .exchange import Exchange
from .refusals import Refusal, busy


@attrs.frozen
class Page:
    """Served for GET and HEAD. `answer` is a part of the core, and ends with the exchange's `respond`."""

    methods: ClassVar = ("GET", "HEAD")

    answer: Callable[[Exchange], None]
    public: bool = False
    """It needs no token, even where the server is protected."""


@attrs.frozen
class Route:
    """A path that the driver answers. Each request for it gives a `Routed` with this `target`."""

    target: Any
    methods: tuple[str, ...]
    public: bool = False


class RoutedRequests:
    """The requests that the driver is answering. Each counts until then, even if its client has left."""

    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._running = 0
        self._shares = Shares(hub.limits.running_calls)

    def start(self, route: Route, exchange: Exchange, body: bytes, size: int) -> None:
        """Raises `Refusal` when there is no room."""
        hub = self._hub
        if not self._shares.admits(self._running, 1, exchange.principal):
            raise busy("running_calls", hub.limits.running_calls)
        try:
            hub.budgets.requests.take(size, exchange.principal)
        except ProtocolError as full:
            raise Refusal(503, full.message, full.code, {"retry-after": "10"}) from None
        self._running += 1
        self._shares.note(1, exchange.principal)
        hub.agenda.emit(Routed(route.target, exchange, body, functools.partial(self._answer, exchange, size)))

    def _answer(
        self, exchange: Exchange, size: int, status: int, headers: Headers, body: bytes, *, now: float
    ) -> None:
        self._hub.agenda.now = now
        self._running -= 1
        self._shares.note(-1, exchange.principal)
        self._hub.budgets.requests.give_back(size, exchange.principal)
        if not exchange.finished:
            exchange.response_headers.update(headers)
            exchange.respond(status, body, headers.get("content-type", "application/octet-stream"))
