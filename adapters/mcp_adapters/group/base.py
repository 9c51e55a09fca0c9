"""A group's lists and calls, for the async and the blocking form alike."""

from __future__ import annotations

import functools
import inspect
import math
import time
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import attrs

from mcp_core import (
    CallCancelled,
    CallError,
    CallPaused,
    ConnectionLost,
    Misuse,
    models,
)
from mcp_core.gateway.group import CLOSED, DOWN, UP, unknown
from mcp_core.gateway.instructions import under_headings
from mcp_core.gateway.naming import own_name
from mcp_core.gateway.published_list import Route
from mcp_core.protocol.lists import PROMPTS, RESOURCES, TEMPLATES, TOOLS, Kind
from mcp_core.protocol.log_levels import check_level
from mcp_core.text import excerpt
from mcp_core.wire.codec import decode, encode

from ..app import operations
from ..app.client import ClientBase
from ..app.listing import Listing
from ..app.operations import Operation, RootLike
from .roster import Plan, Roster
from .servers import Read, Seat

if TYPE_CHECKING:
    from mcp_core.models import Prompt, Resource, ResourceTemplate, Tool

_T = TypeVar("_T")
_C = TypeVar("_C", bound=ClientBase)

_signature = functools.cache(inspect.signature)
_PUBLISHED_AS = "publishedAs"


class _Subject(NamedTuple):
    """The argument of an operation that decides its server, and the list that it is from."""

    argument: str
    kind: Kind


_SUBJECTS = (
    _Subject("uri", RESOURCES),
    _Subject("prompt", PROMPTS),
    _Subject("template", TEMPLATES),
)


@attrs.define
class _Routed(Operation[_T]):
    """An operation whose errors the group sees first, also when it runs in the background."""

    on_error: Callable[[CallError], None] = attrs.field(kw_only=True)

    def result(self) -> _T:
        try:
            return Operation.result(self)
        except CallError as error:
            self.on_error(error)
            raise


class GroupBase(Roster[_C]):
    """Many servers as one client. The tool or prompt `t` of the server `s` is `s__t`.

    `servers` is the path of a host's file, that file's content, or a dict by name. A value in the dict is
    whatever `Client` takes, a `Client`, or an entry as in a host's file, such as one with `allow` or `deny`.
    `options` are those of `Client`, for each client that the group makes; `auth` goes to those with a URL.
    `name_length` is the longest name to give. Entering starts the servers, and does not wait for them.
    """

    @property
    def instructions(self) -> str | None:
        """Those of the servers that have started, each under a heading that gives its prefix."""
        working = (each for each in self.servers.values() if each.state not in (DOWN, CLOSED))
        return under_headings({each.name: each.client.instructions for each in working if each.client})

    def server_of(self, item: Tool | Prompt | Resource | ResourceTemplate | str) -> str | None:
        """The name of the server that has an item, given as it is listed or by its name or URI."""
        kinds = {
            models.Tool: (TOOLS, "name"),
            models.Prompt: (PROMPTS, "name"),
            models.Resource: (RESOURCES, "uri"),
            models.ResourceTemplate: (TEMPLATES, "uri_template"),
        }
        if isinstance(item, str):
            wanted = [(kind, item) for kind in (TOOLS, PROMPTS, TEMPLATES, RESOURCES)]
        elif type(item) in kinds:
            wanted = [(kinds[type(item)][0], getattr(item, kinds[type(item)][1]))]
        else:
            raise Misuse(f"server_of takes an item of a list, a name or a URI, not {type(item).__name__}")
        with self._lock:
            routes = (self._directory.find(kind, key) for kind, key in wanted if _may_be(kind, key))
            return next((route.backend.spec.name for route in routes if route), None)

    def _set_roots(self, roots: Iterable[RootLike]) -> Plan[None]:
        """Replace the roots of every server, and of those that are added later."""
        listed = operations.wire_roots(roots)
        yield from self._for_all(lambda: operations.set_roots(listed))
        self._targets.options["roots"] = listed

    def _set_log_level(self, level: str | None) -> Plan[None]:
        """The least severe log messages that every server should send; None for none."""
        yield from self._for_all(lambda: operations.set_log_level(level))
        self._targets.options["log_level"] = level and check_level(level)

    def _for_all(self, operation: Callable[[], Operation[None]]) -> Plan[None]:
        self._check_open()
        for seat in list(self._seats.values()):
            if seat.client is not None:
                yield from self._on(seat, operation())

    # Lists.

    def _tools(self, *, timeout: float | None = None, refresh: bool = False) -> Plan[Listing[Tool]]:
        """The tools of all servers. It is `stale` if any server is down, late, or unsure of its own.

        A `timeout` is how long to wait for slow servers, in place of `backend_wait` and `group_wait`.
        """
        return self._list(TOOLS, models.Tool, timeout, refresh)

    def _prompts(self, *, timeout: float | None = None, refresh: bool = False) -> Plan[Listing[Prompt]]:
        return self._list(PROMPTS, models.Prompt, timeout, refresh)

    def _resources(self, *, timeout: float | None = None, refresh: bool = False) -> Plan[Listing[Resource]]:
        return self._list(RESOURCES, models.Resource, timeout, refresh)

    def _resource_templates(
        self, *, timeout: float | None = None, refresh: bool = False
    ) -> Plan[Listing[ResourceTemplate]]:
        return self._list(TEMPLATES, models.ResourceTemplate, timeout, refresh)

    def _list(self, kind: Kind, model: Any, timeout: float | None, refresh: bool) -> Plan[Listing[Any]]:
        complete = yield from self._gather((kind,), timeout, refresh=refresh)
        with self._lock:
            result = {kind.name: self._directory.items(kind), "version": self._directory.generation}
            return self._listings.read(self._directory, kind.name, model, {**result, "stale": not complete})

    def _gather(
        self,
        kinds: tuple[Kind, ...],
        timeout: float | None,
        *,
        refresh: bool = False,
        enough: Callable[[], bool] = lambda: False,
    ) -> Plan[bool]:
        """Read every server's lists, and say whether they all answered in time and vouched for them."""
        if timeout is not None and not timeout > 0:
            raise Misuse("a timeout must be above zero")
        self._check_open()
        deadline = None if timeout is None else time.monotonic() + timeout
        places = [(seat, kind) for seat in list(self._seats.values()) for kind in kinds]
        reads: dict[tuple[Seat, Kind], Read] = {}

        def unasked() -> list[tuple[Seat, Kind]]:
            return [at for at in places if at not in reads and at[0].entered and not at[0].changing]

        def due(seat: Seat, kind: Kind) -> float:
            read, member = reads.get((seat, kind)), seat.member
            if (read and read.stale is not None) or member.state is DOWN or not self._wants(seat):
                return -math.inf
            if member.state is CLOSED:  # Whoever entered the group is about to start it.
                return math.inf if deadline is None else deadline
            return member.waited_for_until(read.due if read else -math.inf) if deadline is None else deadline

        def latest() -> float:
            return -math.inf if enough() else max((due(*place) for place in places), default=-math.inf)

        def has_news(until: float) -> bool:
            return latest() != until or bool(unasked())

        while True:
            for seat, kind in unasked():
                reads[seat, kind] = seat.read(kind, refresh=refresh, patient=deadline is not None)
            with self._lock:
                until = latest()
            seconds = until - time.monotonic()
            yield functools.partial(self._wait, functools.partial(has_news, until), seconds)
            if seconds <= 0:
                break
        if not self._open:
            raise CallCancelled("the group was closed")
        with self._lock:
            return all(
                seat.member.state is UP
                and (read := reads.get((seat, kind))) is not None
                and read.stale is False
                for seat in self._seats.values()
                for kind in kinds
            )

    def _tool(self, name: str, *, timeout: float | None = None) -> Plan[Tool | None]:
        """One tool. Only its own server is asked."""
        self._check_open()
        yield from self._look_up(TOOLS, name, timeout)
        with self._lock:
            item = self._directory.item(TOOLS, name)
        return None if item is None else models.Tool.from_wire(decode(encode(item)))

    def _look_up(self, kind: Kind, name: str, timeout: float | None) -> Plan[Route | None]:
        """Ask only the servers that the name could belong to. If one cannot answer, raise its error."""
        with self._lock:
            seats = [self._seats[member.spec.name] for member in self._directory.candidates(name)]
        failure = None
        for seat in seats:
            try:
                if kind is TOOLS and (own := own_name(seat.name, name)):
                    known = self._find(kind, name)
                    yield from self._on(seat, operations.tool(known.key if known else own, timeout=timeout))
                else:
                    read: Any = operations.tools if kind is TOOLS else operations.prompts
                    yield from self._on(seat, read(timeout=timeout, refresh=True))
                seat.sync()
            except CallError as error:
                seat.failed(error)
                failure = failure or error
            if self._settled(kind, name):
                break
        if (route := self._find(kind, name)) is None and failure is not None:
            raise failure
        return route

    def _settled(self, kind: Kind, key: str) -> Route | None:
        with self._lock:
            return self._directory.settled(kind, key)

    def _find(self, kind: Kind, key: str) -> Route | None:
        with self._lock:
            return self._directory.find(kind, key)

    # Calls.

    def _route(self, kind: Kind, key: str, timeout: float | None) -> Plan[Route]:
        if route := self._settled(kind, key):
            return route
        if kind is TOOLS or kind is PROMPTS:
            route = yield from self._look_up(kind, key, timeout)
            with self._lock:
                return route or self._directory.unlisted(kind, key)
        wait = None if timeout is None or timeout > self._limits.backend_wait else timeout
        yield from self._gather((RESOURCES, TEMPLATES), wait, enough=lambda: bool(self._settled(kind, key)))
        if (route := self._find(kind, key)) is None:
            raise unknown(kind, key)
        return route

    def _routed(self, describe: Callable[..., Operation[_T]], *args: Any, **keywords: Any) -> Plan[Any]:
        """Run one of `operations` on its server's client, in that server's own names."""
        given = _signature(describe).bind(*args, **keywords).arguments
        self._check_open()
        timeout = given.get("timeout")
        if describe is operations.resume_call:
            record = getattr(given["paused"], "record", {})
            if type(key := record.get(_PUBLISHED_AS)) is not str:
                raise Misuse("a group resumes only a PausedCall that a group has paused")
            route = yield from self._route(TOOLS, key, timeout)
            if route.key != given["paused"].tool:
                raise Misuse(f"{excerpt(key)} is no longer the tool that was paused")
        else:
            by_name = _Subject("name", PROMPTS if describe is operations.get_prompt else TOOLS)
            subjects = [each for each in (by_name, *_SUBJECTS) if given.get(each.argument) is not None]
            if len(subjects) != 1:
                describe(**given)  # It has the words for most such mistakes.
                raise Misuse("a name or a URI must be a string")
            [(argument, kind)] = subjects
            key = str(given[argument])
            route = yield from self._route(kind, key, timeout)
            given[argument] = route.key
        seat = self._named(route.backend.spec.name)
        plain = describe(**given)

        def read(result: Any) -> _T:
            with self._lock:
                result = self._directory.publish(plain.method, route, result)
                if describe is operations.subscribe:
                    seat.subscribed.add(route.key)
                elif describe is operations.unsubscribe:
                    seat.subscribed.discard(route.key)
            return plain.read(result)

        def on_error(error: CallError) -> None:
            seat.failed(error)
            if isinstance(error, CallPaused):
                error.paused.record[_PUBLISHED_AS] = key

        routed = _Routed(**{**attrs.asdict(plain, recurse=False), "read": read}, on_error=on_error)
        return (yield from self._on(seat, routed, background=describe is operations.start_tool))

    def _on(self, seat: Seat, operation: Operation[Any], *, background: bool = False) -> Plan[Any]:
        def steady() -> bool:
            return not self._wants(seat) or not (seat.changing or seat.member.state is CLOSED)

        while True:
            with self._lock:
                if steady():
                    connection = seat.connection
                    break
            yield functools.partial(self._wait, steady, math.inf)
        if connection is None:
            raise ConnectionLost(f"{seat.name} is not running: {seat.member.last_error or 'it was closed'}")
        try:
            return (yield functools.partial(self._run, seat.client, operation, background=background))
        except Misuse:
            if seat.connection is connection:
                raise
            raise CallCancelled("the client was closed") from None  # By another thread, just now.


def _may_be(kind: Kind, key: str) -> bool:
    """The only server with resources would be given any string at all."""
    return kind is not RESOURCES or ":" in key


def like(plan: Callable[..., Any], method: _T) -> _T:
    """Give a method the docstring and the signature of its plan, and its name without the underscore."""
    name = plan.__name__.removeprefix("_")
    functools.update_wrapper(method, plan)  # type: ignore[arg-type]
    method.__name__ = method.__qualname__ = name  # type: ignore[attr-defined]
    return method
