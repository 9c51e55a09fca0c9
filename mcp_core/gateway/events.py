"""The Events extension, carried for all backends (SEP-3415).

Event types are listed as tools are, and each poll or stream is relayed as a call is. Cursors pass unchanged,
so the gateway keeps no events, and neither its restart nor a move to another replica loses any.
"""

from __future__ import annotations

import attrs

from ..errors import ProtocolError
from ..extensions.events.declaration import (
    EVENT,
    EVENTS,
    EXTENSION,
    POLL,
    STREAM,
    TERMINATED,
    UNSUPPORTED,
    modes_of,
    not_found,
    type_problem,
)
from ..protocol.meta import SUBSCRIPTION
from ..server.call import ServerCall
from ..server.registry import View
from ..wire.codec import Object
from ..wire.params import object_param, string_param

READS = (POLL, STREAM)
TARGET = "events"
"""That of every such call until it has been routed."""
OFFERED = attrs.evolve(
    EXTENSION, methods=dict.fromkeys((*READS, "events/subscribe", "events/unsubscribe"), TARGET)
)


def offer(item: Object) -> Object:
    """An event type with just the modes that are relayed. Raises `ValueError` if it cannot be used."""
    if problem := type_problem(item) or (not modes_of(item) and "it is delivered only by webhook"):
        raise ValueError(f"{item['name']!r:.200}: {problem}")
    return {**item, "delivery": modes_of(item)}


def route(call: ServerCall, view: View) -> None:
    """Give the call its entry and its `Route`, or raise `ProtocolError`."""
    name = string_param(call.params, "name")
    if (entry := view.get(EVENTS, name)) is None:
        raise not_found(name)
    if call.method not in READS:
        data = {"feature": "deliveryMode", "value": "webhook"}
        raise ProtocolError(UNSUPPORTED, "The gateway does not carry webhooks", data)
    call.entry, call.target, call.arguments = entry, entry.target, object_param(call.params, "arguments")


def result(call: ServerCall, outcome: Object) -> Object:
    """A backend's result, with the names and the id that the client knows."""
    if call.method == STREAM:
        return {"_meta": {SUBSCRIPTION: call.id}}
    if type(events := outcome.get("events")) is not list:
        return outcome
    name = call.params["name"]
    return {**outcome, "events": [{**each, "name": name} if type(each) is dict else each for each in events]}


def notice(call: ServerCall, view: View, method: str, params: Object) -> Object | None:
    """The params to pass on for a stream. If the caller no longer sees its type, end it and return None."""
    entry = view.get(EVENTS, name := call.params["name"])
    if entry is not None and entry.target == call.target:
        return {**params, "name": name} if method == EVENT else params
    if method != TERMINATED:
        meta, now = {"_meta": {SUBSCRIPTION: call.id}}, call.session.now
        call.session.notify(call, TERMINATED, {"error": not_found(name).to_wire(), **meta}, now=now)
        call.session.respond(call, meta, now=now)
        return None
    return params
