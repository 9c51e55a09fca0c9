"""Holds an exchange until its caller's view is known, since the checks of scopes and headers depend on it."""

from collections.abc import Callable

from ...errors import ProtocolError
from ...machine.agenda import Timer
from ...server.hub import Hub
from ...server.views import OwnView, undecided
from .exchange import Exchange
from .refusals import Refusal

_PER_EXCHANGE = 4096
"""Roughly what a waiting exchange holds, beyond its body."""


def when_view_is_known(hub: Hub, exchange: Exchange, size: int, serve: Callable[[], None]) -> None:
    view, size = hub.view_of(exchange.principal), size + _PER_EXCHANGE
    if not isinstance(view, OwnView) or view.current:
        serve()
        return
    outcome: list[bool] = []

    def go_on() -> None:
        hub.budgets.requests.give_back(size, exchange.principal)
        if not exchange.finished:
            serve() if outcome[0] else _refuse(exchange, undecided())

    def known(succeeded: bool) -> None:
        outcome.append(succeeded)
        timer.start(0)  # This runs inside an input of the hub, and serving is another.

    timer = Timer(hub.agenda, go_on)
    try:
        hub.budgets.requests.take(size, exchange.principal)
        view.waiters[exchange] = known
    except ProtocolError as refusal:
        _refuse(exchange, refusal)


def _refuse(exchange: Exchange, error: ProtocolError) -> None:
    exchange.refuse(Refusal(503, error.message, error.code, {"retry-after": "5"}))
