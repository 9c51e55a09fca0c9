"""Requests to the store. The core asks with an action, and gets the outcome back as an input."""

import functools
from collections.abc import Callable
from typing import Any

from ..actions import StoreRequest, Swap
from ..errors import INTERNAL_ERROR, ProtocolError
from ..limits import Limits
from ..machine.agenda import Agenda, Timer
from ..text import excerpt
from ..wire.codec import DecodeError, Object, decode, encode, member
from .memory import Full, Memory

_OUTAGE = {"store": "unavailable"}
_SWAPS = 20


class StoreUnavailable(ProtocolError):
    """The store failed, did not answer in time, or gave something that cannot be read."""

    def __init__(self, reason: str) -> None:
        super().__init__(INTERNAL_ERROR, f"The server's store is unavailable: {reason}", _OUTAGE)
        self.reason = reason


def is_outage(response: Any) -> bool:
    """Whether a response says that the store is down, which over HTTP is a 503."""
    return bool(member(response, "error", "data") == _OUTAGE)


def write_document(version: int, fields: Object) -> bytes:
    """Encode a value for the store: a JSON object with the version of its format, and these fields."""
    return encode({"format": version, **fields})


def read_document(version: int, data: bytes, what: str) -> Object:
    """The fields of a stored value. Raises `StoreUnavailable` if it is damaged or in another format."""
    try:
        fields = decode(data)
    except DecodeError:
        fields = None
    if type(fields) is not dict or "format" not in fields:
        raise StoreUnavailable(f"{what} is damaged")
    if (found := fields.pop("format")) != version:
        raise StoreUnavailable(f"{what} is in format {excerpt(repr(found), 40)}, and we read {version}")
    return fields


class Storage:
    """The store requests that await their outcome. A store that never answers counts as failed.

    With `own_bytes`, it keeps the values itself, and the driver is asked nothing.
    """

    def __init__(self, agenda: Agenda, limits: Limits, own_bytes: int | None = None) -> None:
        self._memory = None if own_bytes is None else Memory(own_bytes)
        self._asks_driver = own_bytes is None
        self._agenda = agenda
        self._limits = limits
        self._pending: dict[StoreRequest, tuple[Callable[[Any], None], Timer]] = {}
        self._closed = False

    @property
    def idle(self) -> bool:
        return not self._pending

    def ask(self, request: StoreRequest, then: Callable[[Any], None]) -> None:
        """`then` gets the value, or a `StoreUnavailable`. After `close`, the outcome is not waited for."""
        if self._asks_driver:
            self._agenda.emit(request)
        if self._closed:
            return
        outcome: Any
        if self._memory is None:
            delay = self._limits.store_timeout
            outcome = StoreUnavailable(f"no answer within the limit store_timeout, {delay:g} s")
        else:
            delay = 0  # The outcome still comes as a later input, as the caller expects of any store.
            try:
                outcome = self._memory.perform(request, self._agenda.now)
            except Full:
                outcome = StoreUnavailable(f"it is full: its limit store_bytes is {self._memory.max_bytes}")
        timer = Timer(self._agenda, functools.partial(self.settle, request, outcome))
        timer.start(delay)
        self._pending[request] = then, timer

    def update(
        self,
        key: str,
        known: bytes | None,
        change: Callable[[bytes | None], bytes | None],
        ttl: float,
        then: Callable[[Any], None],
        tries: int = _SWAPS,
    ) -> None:
        """Store `change(value)`, starting again whenever the value turns out not to be `known`.

        `then` gets what is stored in the end, or a `StoreUnavailable`.
        """

        def swapped(found: Any) -> None:
            if isinstance(found, ProtocolError) or found == wanted:
                then(found)
            elif tries > 1:
                self.update(key, found, change, ttl, then, tries - 1)
            else:
                then(StoreUnavailable("other replicas kept changing the same key"))

        try:
            wanted = change(known)
        except StoreUnavailable as error:
            then(error)
        else:
            self.ask(Swap(key, known, wanted, ttl), swapped)

    def settle(self, request: StoreRequest, value: Any) -> None:
        if request in self._pending:
            then, timer = self._pending.pop(request)
            timer.stop()
            then(value)

    def close(self) -> None:
        self._closed, self._memory = True, None
        for _, timer in self._pending.values():
            timer.stop()
        self._pending.clear()
