"""Everything that a client has cached of a server: its lists, and resources that it has read."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from ..errors import CallError
from ..machine.agenda import Timer
from ..protocol.extensions import Extension, offered
from ..protocol.lists import KINDS, TOPIC_OF_NOTICE, Kind, ancestors
from ..wire.codec import Object, decode, encode, member, trimmed
from .call import Call
from .live_list import LiveList
from .outbound import Step
from .paging import cache_ttl
from .refresh_guard import RefreshGuard

if TYPE_CHECKING:
    from .session import ClientSession


class _Cached(NamedTuple):
    """The encoded result of a `resources/read`."""

    data: bytes
    expires_at: float


class Catalog:
    """Answers reads of lists and resources from the cache, and drops what a notice makes stale."""

    def __init__(self, session: ClientSession, backoff: Callable[[int], float]) -> None:
        self._guard = RefreshGuard(session.agenda, session.limits, backoff, self.advance)
        self.lists = {kind: LiveList(session, kind, self._guard) for kind in KINDS.values()}
        self.kinds, self.topic_of_notice = dict(KINDS), dict(TOPIC_OF_NOTICE)
        self.extensions: dict[str, Extension] = {}
        self.watched = False
        self.confirms = True
        """A read after a tool call confirms the list. It is off only to replay a session that did not."""
        self._agenda = session.agenda
        self._outbound = session.outbound
        self._limits = session.limits
        self._reads: OrderedDict[str, _Cached] = OrderedDict()
        self._read_bytes = 0
        self._generation = 0
        """Rises with anything that could make a read in flight out of date."""

    def add_extension(self, session: ClientSession, extension: Extension) -> None:
        self.extensions[extension.identifier] = extension
        for kind in extension.lists:
            if kind not in self.lists:
                self.kinds[kind.name] = kind
                self.lists[kind] = LiveList(session, kind, self._guard, extension.identifier)
            if kind.notice is not None:
                self.topic_of_notice[kind.notice] = kind.topic

    def filters(self, capabilities: Object) -> dict[str, str | None]:
        """What to ask of this server in a listen: each key, with the topic that it covers, if any."""
        found: dict[str, str | None] = {
            kind.filter: kind.topic
            for kind, live in self.lists.items()
            if kind.filter and member(live.settings(capabilities), "listChanged")
        }
        for identifier in offered(capabilities):
            if identifier in self.extensions:
                found |= dict.fromkeys(self.extensions[identifier].filters)
        return found

    def read_list(self, call: Call, kind: Kind, key: str | None, *, refresh: bool) -> None:
        """End the call with the list, or with just the item `key` in it."""
        live = self.lists[kind]

        def view(confirmed: bool = False) -> Object | None:
            if key is None or live.items is None or live.withheld:
                return live.view(confirmed=confirmed)
            return {kind.name: [live.items[key]] if key in live.items else []}

        def fetched(error: CallError | None) -> None:
            self._outbound.end(call, view(error is None) or error or {})

        def caught_up(error: CallError | None) -> None:
            """The overtaken notice often comes during the refresh, and would make a true list look stale."""
            if error is None and live.due:
                live.read(call, fetched)
            else:
                fetched(error)

        def start(call: Call) -> None:
            call.on_end = stop_waiting
            then = caught_up if self.confirms and live.confirm() else fetched
            if key is None or refresh:
                live.read(call, then, refresh=refresh)
            else:
                live.look_up(key, call, then)
            if call.outcome is None and not live.due:
                patience.start(self._limits.lookup_timeout)

        def stop_waiting() -> None:
            patience.stop()
            live.forget(call)

        def give_up() -> None:
            """No change is known of, so a server that is busy or hung does not keep the reader for long."""
            if not live.due and (unconfirmed := view()) is not None:
                self._outbound.end(call, unconfirmed)

        patience = Timer(self._agenda, give_up)
        call.fallback = view
        self._outbound.begin(call, start)

    def read_resource(self, call: Call, send: Step) -> None:
        """End the call from the cache, or else `send` it (2026-07-28, server/utilities/caching)."""
        uri, now = call.params["uri"], self._agenda.now
        cached = self._reads.get(uri)
        if cached is not None and now < cached.expires_at:
            self._outbound.end(call, decode(cached.data))
            return
        generation = self._generation

        def ended() -> None:
            # A result that took input rounds must not be cached.
            if isinstance(call.outcome, dict) and not call.rounds and generation == self._generation:
                self._keep(uri, call.outcome)

        call.on_end = ended
        send(call)

    def watch(self, watched: bool) -> None:
        self.watched = watched
        for live in self.lists.values() if watched else ():
            live.watch()

    def notice(self, topic: str) -> None:
        self._guard.notice(refreshing=any(live.refreshing for live in self.lists.values()))
        for live in self.lists.values():
            # A list of URIs that has no notice of its own, as that of skills, describes resources.
            describes = live.kind.notice is None and live.kind.key == "uri"
            if live.kind.topic == topic or (describes and topic == "resources"):
                live.notice()
        if topic == "resources":
            self._drop_reads()

    def expect_notices(self, topics: Any) -> None:
        """A result has said that these lists changed while its call ran."""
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
        """Notices may have been missed, so treat everything cached as stale."""
        self._drop_reads()
        for live in self.lists.values():
            live.invalidate()

    def drop_private(self) -> None:
        """What was fetched with one set of credentials is not served to another (SEP-2549)."""
        self._drop_reads()
        for live in self.lists.values():
            if live.scope == "private":
                live.withheld = True
                live.invalidate()

    def interrupt(self, error: CallError | None) -> None:
        self._guard.stop()
        self._drop_reads()
        for live in self.lists.values():
            live.interrupt(error)

    def close(self) -> None:
        self.interrupt(None)
        for live in self.lists.values():
            live.clear()

    def _keep(self, uri: str, result: Object) -> None:
        self._drop(uri)
        limit = self._limits.cache_bytes
        if (ttl := cache_ttl(result)) and len(data := encode(result)) <= limit:
            self._reads[uri] = _Cached(trimmed(data), self._agenda.now + ttl)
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
