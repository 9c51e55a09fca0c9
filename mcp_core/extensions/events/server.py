"""A hub's event types, and the requests for their events."""

import datetime
import json
from collections.abc import Iterable
from typing import Any

import attrs

from mcp_core import (
    Abort,
    Action,
    Entry,
    Hub,
    Interceptor,
    Invoke,
    Limits,
    Misuse,
    ProtocolError,
    Schema,
    ServerCall,
)

from .declaration import (
    EVENTS,
    EXTENSION,
    IDENTIFIER,
    INVALID_PARAMS,
    MODES,
    POLL,
    STREAM,
    UNSUPPORTED,
    Object,
    not_found,
    type_problem,
)
from .history import History, Record
from .reader import Match, Reader
from .shared_history import SharedHistory

__all__ = ["EventServer", "EventType", "Match"]

_MODE_OF = {POLL: "poll", STREAM: "push", "events/subscribe": "webhook", "events/unsubscribe": "webhook"}


class EventType:
    """One kind of event. It never changes, so many hubs can share it.

    `item` is its entry in `events/list`. With a `target`, the driver gets `Match` to choose each
    subscription's events; without one, every subscription gets all. The latest `keep` events can be replayed,
    for `keep_for` seconds. Clients that poll are asked to do so every `poll_interval` seconds.
    """

    def __init__(
        self,
        item: Object,
        target: Any = None,
        *,
        scopes: str | Iterable[str] = (),
        keep: int = 1000,
        keep_for: float = 3600,
        poll_interval: float = 5,
        limits: Limits = Limits(),  # noqa: B008
    ) -> None:
        anything = {"type": "object"}
        item = {"delivery": list(MODES), "inputSchema": anything, "payloadSchema": anything, **item}
        if problem := type_problem(item) or ("webhook" in item["delivery"] and "there are no webhooks here"):
            raise Misuse(f"the event type {item.get('name')!r} cannot be offered: {problem}")
        if type(keep) is not int or not all(0 < n < float("inf") for n in (keep, keep_for, poll_interval)):
            raise Misuse("keep is a whole number above zero, and keep_for and poll_interval are seconds")
        self.entry = Entry(EVENTS, item, target, scopes=scopes, limits=limits)
        self.name = self.entry.key
        self.keep, self.keep_for, self.poll_interval = keep, keep_for, poll_interval
        self.arguments = Schema(item["inputSchema"], limits)
        self._payload = Schema(item["payloadSchema"], limits)
        self._limits = limits

    def event(self, data: Object, *, id: str, wall: float) -> Record:
        """An event for `emit`, with a copy of `data`. Raises `Misuse` if that does not fit its schema."""
        if type(id) is not str or not id or type(data) is not dict:
            raise Misuse("an event's id is a string, and its payload is an object")
        when = datetime.datetime.fromtimestamp(wall, datetime.UTC).isoformat(timespec="milliseconds")
        event = {"eventId": id, "name": self.name, "timestamp": when.replace("+00:00", "Z"), "data": data}
        try:
            text = json.dumps(event, allow_nan=False)
        except (TypeError, ValueError, RecursionError) as error:
            raise Misuse(f"the payload of {self.name} is not JSON: {error}") from None
        if len(text) > (limit := min(self._limits.outbox_bytes, self._limits.message_bytes // 4)):
            raise Misuse(f"an event may have {limit} bytes, by the limits outbox_bytes and message_bytes")
        # An entry copies its item, and refuses one that is nested too deeply to be sent in a poll's result.
        event = Entry(EVENTS, {"name": self.name, "in": [event]}, limits=self._limits).item["in"][0]
        if problem := self._payload.problem(event["data"]):
            raise Misuse(f"the payload of {self.name} does not fit its schema: {problem}")
        return Record(event, wall, len(text))


@attrs.define
class _Feed:
    """An event type on one hub, with its history and its open requests."""

    type: EventType
    history: History
    readers: dict[ServerCall, Reader]


class EventServer(Interceptor):
    """Serves Events on a hub. For a replica, make it after the hub's `Cluster`."""

    def __init__(self, hub: Hub, *, now: float) -> None:
        self._hub = hub
        self._feeds: dict[str, _Feed] = {}
        self._feed_of: dict[ServerCall, _Feed] = {}
        self._extension = attrs.evolve(EXTENSION, methods=dict.fromkeys(_MODE_OF, self))
        hub.add_extension(self._extension, now=now)
        hub.intercept(self, now=now)
        hub.on_close.append(self._close)
        if hub.cluster is not None:
            hub.cluster.on(IDENTIFIER, lambda message: self._refresh([message["name"]]))
            hub.cluster.on("gap", lambda message: self._refresh(list(self._feeds)))

    def put(self, new: EventType, *, now: float) -> None:
        """Offer an event type, in place of any with its name. A breaking change ends its subscriptions."""
        self._hub.put(new.entry, now=now)
        feed = self._feeds.get(new.name) or self._feeds.setdefault(new.name, self._new_feed(new))
        broken, feed.type = _broken_schema(feed.type.entry.item, new.entry.item), new
        feed.history.keep, feed.history.keep_for = new.keep, new.keep_for
        for reader in list(feed.readers.values()):
            reader.entry = new.entry
            if broken is not None:
                data = {"feature": broken, "reason": "schema_changed"}
                reader.end(ProtocolError(UNSUPPORTED, f"The {broken} of this event type has changed", data))

    def remove(self, name: str, *, now: float) -> None:
        """Withdraw an event type, and end its subscriptions."""
        self._hub.remove(EVENTS.name, name, now=now)
        if feed := self._feeds.pop(name, None):
            for reader in list(feed.readers.values()):
                reader.end(not_found(name))
            feed.history.close()

    def replace(self, types: Iterable[EventType], *, now: float) -> None:
        """Offer just these. Those that stay keep their events and their subscriptions."""
        wanted = {each.name: each for each in types}
        self._hub.add_extension(self._extension, now=now)
        for each in wanted.values():
            self.put(each, now=now)
        for name in [name for name in self._feeds if name not in wanted]:
            self.remove(name, now=now)

    def emit(self, record: Record, *, now: float) -> None:
        """Send an `EventType.event` to its subscribers. It is dropped if its type has been removed."""
        self._hub.agenda.now = now
        if feed := self._feeds.get(record.event["name"]):
            feed.history.add(record)

    # As the hub's interceptor. It takes the `Invoke`, so that it acts after every other check.

    def action(self, action: Action) -> Action | None:
        if not isinstance(action, Invoke | Abort) or action.call.target is not self:
            return action
        if not (call := action.call).ended:
            try:
                self._open(call)
            except ProtocolError as refusal:
                call.session.respond(call, refusal, now=call.session.now)
        return None

    def ended(self, call: ServerCall, outcome: Object | ProtocolError | None) -> None:
        if feed := self._feed_of.pop(call, None):
            feed.readers.pop(call).stop()

    def _open(self, call: ServerCall) -> None:
        name, arguments, mode = call.params.get("name"), call.params.get("arguments"), _MODE_OF[call.method]
        if type(name) is not str or not isinstance(arguments, dict | None):
            raise ProtocolError(INVALID_PARAMS, "name must be a string, and arguments an object")
        if (entry := call.view.get(EVENTS, name)) is None or name not in self._feeds:
            raise not_found(name)
        if call.principal is not None:
            call.principal.require(entry.scopes)
        if mode not in entry.item["delivery"]:
            data = {"feature": "deliveryMode", "value": mode}
            raise ProtocolError(UNSUPPORTED, f"This event type is not delivered by {mode}", data)
        feed = self._feeds[name]
        if problem := feed.type.arguments.problem(arguments or {}):
            raise ProtocolError(INVALID_PARAMS, f"Invalid arguments for the event type {name}: {problem}")
        reader = feed.readers[call] = Reader(call, entry, feed.history, feed.type.poll_interval)
        self._feed_of[call] = feed
        reader.start()

    def _new_feed(self, kind: EventType) -> _Feed:
        hub, readers = self._hub, dict[ServerCall, Reader]()

        def changed() -> None:
            for reader in list(readers.values()):
                reader.advance()

        shared = hub.cluster is not None
        return _Feed(
            kind, SharedHistory(hub, changed, kind.name) if shared else History(hub, changed), readers
        )

    def _refresh(self, names: list[str]) -> None:
        for name in names:
            if name in self._feeds and self._feeds[name].readers:
                self._feeds[name].history.refresh()

    def _close(self) -> None:
        while self._feeds:
            self._feeds.popitem()[1].history.close()


def _broken_schema(old: Object, new: Object) -> str | None:
    """The schema that has lost or retyped a field, or now needs one more argument. Other changes are kept."""
    for key in ("inputSchema", "payloadSchema"):
        before, after = (
            {name: type(field) is dict and field.get("type") for name, field in fields.items()}
            for fields in (old[key].get("properties", {}), new[key].get("properties", {}))
        )
        if any(name not in after or after[name] != kind for name, kind in before.items()):
            return key
    needed = set(new["inputSchema"].get("required", ())).difference(old["inputSchema"].get("required", ()))
    return "inputSchema" if needed else None
