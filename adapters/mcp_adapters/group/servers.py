"""A group's servers as its host sees them, and how each one's client is followed."""

from __future__ import annotations

import functools
import math
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

import attrs

from mcp_core import (
    AuthError,
    Call,
    CallCancelled,
    CallError,
    CatalogChanged,
    ClientSession,
    Completed,
    Connected,
    ConnectionLost,
    Disconnected,
    ExtensionAction,
    Failed,
    HttpError,
    Limits,
    Logged,
    ResourceUpdated,
    Stderr,
    StreamLost,
    Violation,
)
from mcp_core.gateway.group import DOWN, UP, Directory, Member, hide_secrets
from mcp_core.gateway.redaction import redact
from mcp_core.protocol.lists import Kind
from mcp_core.text import printable

from ..app.client import ClientBase, log
from ..app.driver import DriverBase
from ..app.events import Event, Overflow, Readers
from .targets import Recipe

if TYPE_CHECKING:
    from mcp_core.wire.codec import Object

_C = TypeVar("_C", bound=ClientBase)
_UNREACHABLE = (ConnectionLost, HttpError, AuthError)


class GroupEvent(NamedTuple):
    """An `Event`, and the name of the server that it is from. That is None only for an `Overflow`."""

    server: str | None
    event: Event


@attrs.frozen
class ServerStatus(Generic[_C]):
    """One server of a group, as it stood when it was asked for."""

    name: str
    state: str
    """`starting`, `up`, `restarting` or `down`, and `closed` while the group is."""
    last_error: Exception | None
    """Why it was last lost or could not start: a `CallError`, or the `ConfigError` of a bad entry."""
    client: _C | None = attrs.field(repr=False)
    """Its own client, which has its own names and no filters. None for a bad entry."""


def named(event: Any) -> GroupEvent:
    """What a group's `EventBuffer` gave."""
    return GroupEvent(None, event) if isinstance(event, Overflow) else GroupEvent(*event)


class Board:
    """What a group's servers share. Their clients write to it from any thread, under its `lock`."""

    def __init__(
        self, limits: Limits, name_length: int, lock: threading.RLock, wake: Callable[[], None]
    ) -> None:
        self.lock = lock
        self._limits = limits
        self.directory = Directory(limits, name_length)
        self.readers = Readers()
        self.warned: set[str] = set()
        self.wake = wake
        """Makes whoever waits for a server look again."""

    def tell(self, server: str, event: Event) -> None:
        named: Any = GroupEvent(server, event)
        if isinstance(event, ExtensionAction):
            self.readers.keep(named, self._limits)
        else:
            self.readers.put(named)

    def rebuild(self) -> None:
        for server, change in self.directory.rebuild():
            self.tell(server, change)
        self.wake()


@attrs.define(eq=False)
class Read:
    """A read of one server's list. `stale` is None until it has ended."""

    due: float = -math.inf
    stale: bool | None = None


class Seat:
    """One server in a group. It reads its client's events, and passes them on to the member and the host."""

    def __init__(self, recipe: Recipe, board: Board, limits: Limits) -> None:
        spec, made = recipe
        self.name = spec.name
        self.member = Member(spec, limits, self._report)
        self.client = made if isinstance(made, ClientBase) else None
        self.member.last_error = None if isinstance(made, ClientBase) else made
        self.connection: tuple[ClientSession, DriverBase] | None = None
        """The client's session and driver, while the group is inside a block of the client's."""
        self.changing = False
        """Its client is being opened or closed, and cannot be used meanwhile."""
        self.subscribed: set[str] = set()
        self._board = board
        self._reads: dict[Kind, Read] = {}
        self._pinging = False
        if self.client is not None:
            self.client._hide_secrets = lambda value: redact(value, self._secrets)
            self.client._warned = board.warned

    @property
    def entered(self) -> bool:
        return self.connection is not None

    @property
    def _secrets(self) -> list[str]:
        """Those of its entry, its tokens and its cookies."""
        link = self.client and self.client._session.link
        return [*self.member.spec.secrets, *getattr(link, "secrets", ())]

    def status(self) -> ServerStatus[Any]:
        return ServerStatus(self.name, self.member.state, self.member.last_error, self.client)

    def joined(self) -> None:
        """The client may have been connected before, and its events of that time are gone."""
        assert self.client is not None and self.client._driver is not None
        session = self.client._session
        with self._board.lock:
            self.connection = session, self.client._driver
            if session.outbound.ready:
                self.member.move("connect")
            self._take_lists(moved=True)
        for uri in list(self.subscribed):
            self._submit(lambda session, now, uri=uri: session.subscribe(uri, now=now))  # type: ignore[misc]

    def leave(self) -> bool:
        """Stop following the client, and say whether its block is yet to be left. Call it under the lock."""
        entered, self.connection = self.entered, None
        if entered and self.client is not None:
            self.client._readers.discard(self)
            self.client._group_name = None
        self._reads.clear()
        return entered

    def read(self, kind: Kind, *, refresh: bool, patient: bool) -> Read:
        """Begin a read. None piles up behind a late one, unless its reader is `patient` and will wait."""
        now = time.monotonic()
        with self._board.lock:
            if kind in self._reads and self.member.is_late(kind, now) and not patient:
                return Read(stale=True)
            read = self._reads[kind] = Read(self.member.ask(kind, now))
        self._submit(
            lambda session, now: session.read_list(kind.name, now=now, refresh=refresh),
            functools.partial(self._read_ended, kind, read),
        )
        if self.member.state is DOWN:
            self._check()
        return read

    def sync(self) -> None:
        with self._board.lock:
            self._take_lists()

    def failed(self, error: CallError) -> None:
        hide_secrets(error, self._secrets)
        if isinstance(error, _UNREACHABLE):
            self._check()

    # As a reader of the client's events.

    def put(self, event: Event) -> None:
        board, member = self._board, self.member
        with board.lock:
            match event:
                case CatalogChanged():
                    return self._take_lists()
                case Connected():
                    board.tell(self.name, event)
                    member.move("connect")
                    return self._take_lists(moved=True)
                case Disconnected(error, retry_in):
                    return self._lose("give up" if retry_in is None else "lose", error, retry_in)
                case ResourceUpdated(uri):
                    if (published := board.directory.published_uri(member, uri)) is None:
                        return None
                    event = ResourceUpdated(published)
                case Stderr() | Logged() | Violation() | StreamLost() if self._secrets:
                    event = type(event)(**redact(attrs.asdict(event, recurse=False), self._secrets))
                case Failed(_, error):
                    hide_secrets(error, self._secrets)
            board.tell(self.name, event)
        if isinstance(event, StreamLost) or (isinstance(event, Completed) and member.state is DOWN):
            self._check()
        return None

    def end(self) -> None:
        """The client has closed. If that was not the group's doing, the server is down."""
        with self._board.lock:
            if self.entered:
                self._lose("give up", CallCancelled("its client was closed"), None)

    def _lose(self, how: str, error: CallError, retry_in: float | None) -> None:
        hide_secrets(error, self._secrets)
        self.member.move(how, error)
        self._board.tell(self.name, Disconnected(error, retry_in))
        self._board.rebuild()

    def _take_lists(self, *, moved: bool = False) -> None:
        """A list that a new connection has not fetched yet stays as it was."""
        if self.connection is None:
            return
        session, items = self.connection[0], self.member.items
        for kind, live in session.catalog.lists.items():
            if live.withheld:
                moved |= items.pop(kind, None) is not None
            elif (fetched := live.items) is not None and fetched is not items.get(kind):
                items[kind], moved = fetched, True
        if moved:
            self.member.capabilities = session.capabilities
            self._board.rebuild()

    def _read_ended(self, kind: Kind, read: Read, outcome: Object | CallError) -> None:
        with self._board.lock:
            stale = read.stale = isinstance(outcome, CallError) or outcome["stale"]
            if self._reads.get(kind) is read:
                del self._reads[kind]
            if isinstance(outcome, CallError) and not isinstance(outcome, CallCancelled):
                hide_secrets(outcome, self._secrets)
                self.member.last_error = outcome
            self.member.answered(kind, time.monotonic(), stale=stale)
            self._take_lists()
            self._board.wake()
        if stale and self.member.state is UP:
            self._check()

    def _check(self) -> None:
        """An HTTP server may have no connection whose loss or return would tell of its state, so ping it."""
        with self._board.lock:
            session = self.connection[0] if self.connection else None
            if self._pinging or not (session and session.link.exchanges and session.outbound.ready):
                return
            self._pinging = True
        self._submit(lambda session, now: session.ping(now=now), self._pinged)

    def _pinged(self, outcome: Object | CallError) -> None:
        with self._board.lock:
            self._pinging = False
            if self.connection is None:
                return
            if isinstance(outcome, _UNREACHABLE) and self.member.state is UP:
                self._lose("give up", outcome, 0)
            elif not isinstance(outcome, CallError) and self.member.state is DOWN:
                self.put(Connected(self.connection[0].revision.name))

    def _submit(
        self,
        begin: Callable[[ClientSession, float], Call],
        then: Callable[[Object | CallError], None] = lambda outcome: None,
    ) -> None:
        """Make a call that no task or thread has to wait for."""
        if (connection := self.connection) is None:
            then(CallCancelled("the client was closed"))
            return
        session, driver = connection

        def step(now: float) -> None:
            if session.closed:
                then(CallCancelled("the client was closed"))
            else:
                begin(session, now).tag = ended

        def ended(event: Event) -> None:
            if isinstance(event, Completed | Failed):
                then(event.result if isinstance(event, Completed) else event.error)

        driver.submit(step)

    def _report(self, level: str, message: str) -> None:
        log.warning("%s", printable(f"{self.name}: {message}"))
