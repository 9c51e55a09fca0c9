"""Everything that a client has cached of a server: its four lists, and resources that it has read."""

from __future__ import annotations

from collections import OrderedDict
from typing import TYPE_CHECKING, Any, NamedTuple

from ..errors import CallError
from ..protocol.lists import KINDS, Kind, ancestors
from ..wire.codec import Object, decode, encode
from .call import Call
from .live_list import LiveList
from .paging import cache_ttl
from .refresh_guard import RefreshGuard

if TYPE_CHECKING:
    from .session import ClientSession


class _Cached(NamedTuple):
    data: bytes
    expires_at: float


class Catalog:
    def __init__(self, session: ClientSession) -> None:
        self._echoes = RefreshGuard(session, self.advance)
        self.lists = {kind: LiveList(session, kind, self._echoes) for kind in KINDS.values()}
        self.watched = False
        self._session = session
        self._reads: OrderedDict[str, _Cached] = OrderedDict()
        self._read_bytes = 0
        self._generation = 0
        """Rises with anything that could make a read in flight out of date."""

    def read_list(self, call: Call, kind: Kind, key: str | None) -> None:
        """End the call with the list, or with just the item `key` in it."""
        live = self.lists[kind]

        def view() -> Object | None:
            if key is None or live.items is None or live.withheld:
                return live.view()
            return {kind.name: [live.items[key]] if key in live.items else []}

        def fetched(error: CallError | None) -> None:
            self._session.outbound.end(call, view() or error or {})

        def start(call: Call) -> None:
            call.unpark = lambda: live.forget(call)
            if key is None:
                live.read(call, fetched)
            else:
                live.look_up(key, call, fetched)

        call.fallback = view
        self._session.outbound.begin(call, start)

    def read_resource(self, call: Call) -> None:
        uri, now = call.params["uri"], self._session.agenda.now
        cached = self._reads.get(uri)
        if cached is not None and now < cached.expires_at:
            self._session.outbound.end(call, decode(cached.data))
            return
        generation = self._generation

        def ended() -> None:
            if isinstance(call.outcome, dict) and not call.rounds and generation == self._generation:
                self._keep(uri, call.outcome)

        call.unpark = ended
        self._session.call_flow.send(call)

    def watch(self, watched: bool) -> None:
        self.watched = watched
        for live in self.lists.values() if watched else ():
            live.watch()

    def notice(self, topic: str) -> None:
        self._echoes.notice(refreshing=any(live.refreshing for live in self.lists.values()))
        for live in self.lists.values():
            if live.kind.topic == topic:
                live.notice()
        if topic == "resources":
            self._drop_reads()

    def expect_notices(self, topics: Any) -> None:
        """A result has said that these changed while its call ran."""
        for live in self.lists.values() if type(topics) is list else ():
            if live.kind.topic in topics:
                live.expect_notice()

    def resource_updated(self, uri: str) -> None:
        self._generation += 1
        for key in ancestors(uri):
            self._drop(key)

    def advance(self) -> None:
        for live in self.lists.values():
            live.advance()

    def invalidate(self) -> None:
        """There was a gap, and nothing cached outlives one."""
        self._drop_reads()
        for live in self.lists.values():
            live.invalidate()

    def drop_private(self) -> None:
        """What was fetched with one set of credentials is not served to another."""
        self._drop_reads()
        for live in self.lists.values():
            if live.scope == "private":
                live.withheld = True
                live.invalidate()

    def interrupt(self, error: CallError | None) -> None:
        self._echoes.stop()
        self._drop_reads()
        for live in self.lists.values():
            live.interrupt(error)

    def close(self) -> None:
        self.interrupt(None)
        for live in self.lists.values():
            live.clear()

    def _keep(self, uri: str, result: Object) -> None:
        self._drop(uri)
        limit = self._session.limits.cache_bytes
        if (ttl := cache_ttl(result)) and len(data := encode(result)) <= limit:
            # The copy frees orjson's oversized buffer.
            self._reads[uri] = _Cached(bytes(memoryview(data)), self._session.agenda.now + ttl)
            self._read_bytes += len(data)
            while self._read_bytes > limit:
                self._drop(next(iter(self._reads)))

    def _drop(self, uri: str) -> None:
        if cached := self._reads.pop(uri, None):
            self._read_bytes -= len(cached.data)

    def _drop_reads(self) -> None:
        self._generation += 1
        self._reads.clear()
        self._read_bytes = 0
