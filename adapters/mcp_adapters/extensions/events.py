"""A server's event types, made from typed functions, and the thread in which those choose events."""

from __future__ import annotations

import copy
import functools
import os
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Generic, Literal, TypedDict, TypeVar

from mcp_core import Action, Limits, Misuse, Principal, ProtocolError
from mcp_core.extensions.events import IDENTIFIER
from mcp_core.extensions.events.declaration import EVENTS, INVALID_PARAMS, MODES, POLL
from mcp_core.extensions.events.history import Record
from mcp_core.extensions.events.server import EventServer, EventType, Match
from mcp_core.wire.codec import Object, decode, encode

from ..app.job import Runtime, log
from ..app.pool import Pool, SerialThread
from ..app.typed import Signature, is_async, to_json

if TYPE_CHECKING:
    from ..app.mounts import Mount
    from ..app.registrations import Registrations

__all__ = ["Emitter", "EventOptions"]

_Payload = TypeVar("_Payload", contravariant=True)


class EventOptions(TypedDict, total=False):
    """The keyword arguments of `Server.event`."""

    name: str
    description: str
    delivery: Sequence[Literal["push", "poll"]]
    scopes: Sequence[str]
    keep: int
    """How many of the latest events can be replayed: 1,000 by default."""
    keep_for: float
    """For how many seconds they can: an hour by default."""
    poll_interval: float
    """The seconds that a client which polls is asked to wait: 5 by default."""
    meta: Object


class Emitter(Generic[_Payload]):
    """An event type of a server. Any task or thread may use it."""

    def __init__(self, types: EventTypes, declared: EventType) -> None:
        self.name = declared.name
        self._types, self._declared = types, declared

    def emit(self, payload: _Payload, *, id: str | None = None) -> None:
        """Tell the subscribers, without waiting. Raises `Misuse` if the payload does not fit its type.

        Give the `id` that the event has at its source, if any, and a repeat of it is dropped.
        """
        id = os.urandom(12).hex() if id is None else id
        self._types.emit(self._declared.event(to_json(payload), id=id, wall=time.time()))

    def remove(self) -> None:
        """Withdraw the event type, and end its subscriptions."""
        self._types.remove(self._declared)


class EventTypes:
    """All those of one server. Each change is passed on to the servers in which it is mounted."""

    def __init__(self, registrations: Registrations) -> None:
        self.types: dict[str, EventType] = {}
        """It is replaced and never changed, so that it can be read without the lock."""
        self._registrations = registrations

    def add(self, function: Callable[..., Any], options: EventOptions, limits: Limits) -> Emitter[Any]:
        if unknown := options.keys() - EventOptions.__optional_keys__:
            choices = ", ".join(sorted(EventOptions.__optional_keys__))
            raise TypeError(f"unknown option {', '.join(sorted(unknown))}; the options are {choices}")
        chooser = _Chooser(function)
        rest: Any = {**options}
        item = {
            "name": rest.pop("name", getattr(function, "__name__", None)),
            "description": rest.pop("description", chooser.description),
            "delivery": list(rest.pop("delivery", MODES)),
            "inputSchema": chooser.input_schema,
            "payloadSchema": chooser.payload_schema,
            "_meta": to_json(rest.pop("meta", None)),
        }
        item = {key: value for key, value in item.items() if value is not None}
        declared = EventType(item, chooser if chooser.needed else None, limits=limits, **rest)
        if any(mount.own_event(declared.name) for mount in self._registrations.mounts):
            raise Misuse(f"the event type {declared.name} is that of a mounted server")
        self.put(declared)
        return Emitter(self, declared)

    def put(self, declared: EventType) -> None:
        with self._registrations.lock:
            outer = [(mount, _renamed(declared, mount)) for mount in self._registrations.mounted_at]
            self.types = {**self.types, declared.name: declared}
            self._change(lambda server, now: server.put(declared, now=now))
            for mount, renamed in outer:
                mount.outer.event_types().put(renamed)

    def remove(self, declared: EventType) -> None:
        with self._registrations.lock:
            if self.types.get(declared.name) is declared:
                self._remove(declared.name)

    def emit(self, record: Record) -> None:
        with self._registrations.lock:
            self._change(lambda server, now: server.emit(record, now=now))
            for mount in self._registrations.mounted_at:
                if record.event["name"] in self.types:
                    event = {**record.event, "name": mount.prefix(EVENTS.name) + record.event["name"]}
                    mount.outer.event_types().emit(record._replace(event=event))

    def under(self, mount: Mount) -> list[EventType]:
        """As the outer server of a new mount is to have them. Raises `Misuse` if a name is taken there."""
        return [_renamed(each, mount) for each in self.types.values()]

    def serve(self, runtime: Runtime, now: float) -> None:
        """A hub that is filled again, as after a reload, keeps its events."""
        added = runtime.hub.added.get(IDENTIFIER)
        server = _Driven(runtime, now) if added is None else added.methods[POLL]
        server.replace(self.types.values(), now=now)

    def _remove(self, name: str) -> None:
        with self._registrations.lock:
            for mount in self._registrations.mounted_at:
                mount.outer.event_types()._remove(mount.prefix(EVENTS.name) + name)
            self.types = {key: each for key, each in self.types.items() if key != name}
            self._change(lambda server, now: server.remove(name, now=now))

    def _change(self, change: Callable[[EventServer, float], None]) -> None:
        self._registrations.change(lambda hub, now: change(hub.added[IDENTIFIER].methods[POLL], now))


def _renamed(declared: EventType, mount: Mount) -> EventType:
    name, outer = mount.prefix(EVENTS.name) + declared.name, mount.outer.events
    if (
        outer is not None
        and name in outer.types
        and not (mount in mount.inner.mounted_at and mount.own_event(name))
    ):
        raise Misuse(f"{mount.server!r} is mounted in a server that already has {name} among its events")
    renamed = copy.copy(declared)
    renamed.name, renamed.entry = name, declared.entry.renamed(name, declared.entry.target, None, None)
    return renamed


class _Driven(EventServer):
    """Performs `Match`, in one thread."""

    def __init__(self, runtime: Runtime, now: float) -> None:
        super().__init__(runtime.hub, now=now)
        self._submit = runtime.submit
        self._thread = SerialThread(pool := Pool())
        runtime.hub.on_close.append(pool.close)

    def action(self, action: Action) -> Action | None:
        if not isinstance(action, Match):
            return super().action(action)
        self._thread.spawn(self._match, action)
        return None

    def _match(self, match: Match) -> None:
        try:
            verdicts = match.target.choose(match)
        except ProtocolError as refusal:
            verdicts = refusal
        self._submit(lambda now: match.answer(verdicts, now=now))


class _Chooser:
    """The function of an event type. It takes the payload, and then a subscription's arguments."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if is_async(function):
            raise TypeError("the function of an event type is a plain def; it runs in a thread")
        self._function = function
        self._whole = whole = Signature(function, (Principal,))
        if not whole.parameters:
            raise TypeError("the function of an event type takes the payload as its first parameter")
        self._payload = whole.parameters[0].name
        self._arguments = Signature(functools.partial(function, **{self._payload: None}), (Principal,))
        self.description, self.input_schema = whole.description, self._arguments.input_schema
        self.payload_schema = schema = whole.input_schema["properties"][self._payload]
        if b'"$ref"' in encode(schema):
            self.payload_schema = {**schema, "$defs": whole.input_schema["$defs"]}
        if schema.get("type", "object") != "object":
            raise Misuse("an event's payload is an object, such as a dataclass, a TypedDict or a model")
        self.needed = bool(self._arguments.parameters or whole.open_ended or whole.context_parameter)

    def choose(self, match: Match) -> list[bool | None]:
        try:
            self._arguments.bind(match.arguments)
        except Exception as error:
            reason = f"Invalid arguments: {error}" if isinstance(error, ValueError) else "Invalid arguments"
            raise ProtocolError(INVALID_PARAMS, reason) from None
        return [self._verdict(match, payload) for payload in match.payloads]

    def _verdict(self, match: Match, payload: Object) -> bool | None:
        caller = self._whole.context_parameter
        try:
            # The copy keeps a function from changing what other subscribers get.
            given = self._whole.bind(decode(encode({**match.arguments, self._payload: payload})))
            return bool(self._function(**given, **({caller: match.principal} if caller else {})))
        except ProtocolError:
            raise
        except BaseException:
            log.exception("The function of an event type failed, so a subscriber has missed an event")
            return None
