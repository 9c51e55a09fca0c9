"""Which servers a group has, and the opening and closing of their clients."""

from __future__ import annotations

import functools
import math
import os
import threading
import time
from collections.abc import Callable, Generator, Mapping
from typing import Any, ClassVar, Generic, TypeAlias, TypeVar

from mcp_core import (
    CallCancelled,
    Disconnected,
    Limits,
    Misuse,
)
from mcp_core.errors import check_type
from mcp_core.gateway.naming import LONGEST_NAME, check_name_length
from mcp_core.limits import DEFAULT_LIMITS
from mcp_core.text import excerpt

from ..app.client import ClientBase
from ..app.events import Readers
from ..app.listing import Listings
from ..app.operations import Operation
from .servers import Board, Seat, ServerStatus
from .targets import Recipe, Targets

_T = TypeVar("_T")
_C = TypeVar("_C", bound=ClientBase)

Plan: TypeAlias = Generator[Callable[[], Any], Any, _T]
"""It yields functions to call. Each is awaited if the group is async, and its outcome is sent back."""


class Roster(Generic[_C]):
    """A group's seats. Any task or thread may change them, so a plan looks again after each wait."""

    _client_type: ClassVar[type[ClientBase]]

    def __init__(
        self,
        servers: str | os.PathLike[str] | Mapping[str, Any],
        *,
        name_length: int = LONGEST_NAME,
        limits: Limits = DEFAULT_LIMITS,
        **options: Any,
    ) -> None:
        check_type("limits", limits, Limits)
        check_name_length(name_length)
        self._limits = limits
        self._targets = Targets(self._client_type, limits, options)
        self._lock = threading.RLock()
        self._board = Board(limits, name_length, self._lock, self._prepare_waiting())
        self._directory = self._board.directory
        self._listings = Listings()
        self._seats: dict[str, Seat] = {}
        self._open = self._started = self._kept = False
        self._blocks = 0
        for recipe in self._targets.read(servers):
            self._seat(recipe)

    @property
    def servers(self) -> dict[str, ServerStatus[_C]]:
        """Each server's state, last error and client, by its name."""
        with self._lock:
            return {name: seat.status() for name, seat in self._seats.items()}

    # What each runtime provides. The async ones are coroutine functions.

    def _prepare_waiting(self) -> Callable[[], None]:
        """Give the function that wakes every `_wait`."""
        raise NotImplementedError

    def _wait(self, until: Callable[[], bool], seconds: float) -> Any:
        raise NotImplementedError

    def _run(self, client: Any, operation: Operation[Any], *, background: bool) -> Any:
        raise NotImplementedError

    def _release(self, clients: list[Any]) -> Any:
        """Leave the clients' blocks, all at once."""
        raise NotImplementedError

    # Opening and closing.

    def _enter(self, *, block: bool) -> Plan[None]:
        with self._lock:
            if self._open and not block:
                raise Misuse(
                    "a group connects once until it is closed; `with` can enter one that is connected"
                )
            self._blocks += block
            self._kept |= not block
            self._open = True
        try:
            # Whoever enters meanwhile starts the servers too, since the first may be cancelled halfway.
            for seat in () if self._started else list(self._seats.values()):
                yield from self._start(seat)
            with self._lock:
                startable = (each for each in self._seats.values() if each.client is not None)
                self._started |= self._open and all(each.entered for each in startable)
        except BaseException:
            self._kept &= block
            yield from self._exit(block=block)
            raise

    def _exit(self, *, block: bool = True) -> Plan[None]:
        with self._lock:
            self._blocks = max(self._blocks - block, 0)
            closing = None if self._blocks or self._kept else self._begin_closing()
        yield from closing or ()

    def _close(self) -> Plan[None]:
        with self._lock:
            closing = self._begin_closing()
        yield from closing

    def _begin_closing(self) -> Plan[None]:
        self._open = self._started = self._kept = False
        self._board.readers.end()
        self._board.readers = Readers()
        return self._stop(list(self._seats.values()))

    def _start(self, seat: Seat, *, again: bool = False) -> Plan[None]:
        """Enter the seat's client. With `again`, close it first."""
        while True:
            with self._lock:
                if not seat.changing:
                    if not self._wants(seat) or (seat.entered and not again):
                        return
                    if (client := seat.client) is None:
                        return seat.member.move("give up")
                    seat.changing = True
                    entered = seat.leave()
                    seat.member.start(time.monotonic())
                    break
            yield functools.partial(self._wait, lambda: not seat.changing, math.inf)
        try:
            if entered:
                client._leave()
                yield client.close  # type: ignore[attr-defined]
            client._group_name = seat.name
            yield functools.partial(client._join, block=True, reader=seat)  # type: ignore[attr-defined]
            seat.joined()
        except BaseException as error:
            cause = error if isinstance(error, Exception) else CallCancelled("its start was cancelled")
            seat.member.move("give up", cause)
            raise
        finally:
            with self._lock:
                seat.changing = False
                self._board.rebuild()
        if not self._wants(seat):
            yield from self._stop([seat])
        return None

    def _stop(self, seats: list[Seat]) -> Plan[None]:
        """Let go of the seats at once, and give the wait for their clients. `_start` stops a changing one."""
        clients = []
        with self._lock:
            for seat in seats:
                if not seat.changing:
                    if seat.leave():
                        clients.append(seat.client)
                    seat.subscribed.clear()
                    seat.member.move("close")
            self._board.rebuild()
        return _step(functools.partial(self._release, clients))

    def _wants(self, seat: Seat) -> bool:
        return self._open and self._seats.get(seat.name) is seat

    def _seat(self, recipe: Recipe) -> Seat:
        seat = Seat(recipe, self._board, self._limits)
        with self._lock:
            if seat.name in self._seats:
                raise Misuse(f"the group has a server named {excerpt(seat.name)} already")
            if seat.client is not None and any(seat.client is each.client for each in self._seats.values()):
                raise Misuse(f"{seat.name}: that client is in the group already, under another name")
            self._seats[seat.name], self._directory.members[seat.name] = seat, seat.member
        return seat

    def _named(self, name: str) -> Seat:
        if (seat := self._seats.get(name)) is None:
            raise Misuse(f"the group has no server named {excerpt(name)}")
        return seat

    def _check_open(self) -> None:
        if not self._open:
            raise Misuse("the group is not connected; enter it, or call its connect()")

    # The host's changes.

    def _add(self, name: str, target: Any) -> Plan[None]:
        """Add a server, given as in the group's dict. It starts at once if the group is connected."""
        for recipe in self._targets.one(name, target):
            if isinstance(recipe[1], Exception):
                raise recipe[1]
            seat = self._seat(recipe)
            try:
                yield from self._start(seat)
            except Exception:
                yield from self._remove(name)
                raise

    def _remove(self, name: str) -> Plan[None]:
        """Take a server out of the lists, cancel its calls and close it."""
        with self._lock:
            seat = self._named(name)
            del self._seats[name], self._directory.members[name]
            if seat.entered:
                self._board.tell(name, Disconnected(CallCancelled("it was removed from the group"), None))
            stopping = self._stop([seat])
        yield from stopping

    def _restart(self, name: str) -> Plan[None]:
        """Cancel a server's calls, close it and start it again. Its subscriptions to resources are kept."""
        self._check_open()
        seat = self._named(name)
        if seat.client is None and seat.member.last_error is not None:
            raise seat.member.last_error.with_traceback(None)
        yield from self._start(seat, again=True)


def _step(function: Callable[[], Any]) -> Plan[None]:
    yield function
