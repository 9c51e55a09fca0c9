"""Both ends of a subscription to events: a client's params, and a server's type, poll result and notices.

A server answers or refuses. A client hands out no event twice, and none that lacks an id or data.
"""

import contextlib

import attrs

from mcp_core import Entry, Invoke, Misuse, RemoteError
from mcp_core.extensions.events.client import EventClient, EventReceived
from mcp_core.extensions.events.declaration import EVENTS, EXTENSION, POLL, STREAM, SUBSCRIPTION_ID
from mcp_core.testing import Pair
from tests.core.extensions.event_world import World, ticks
from tests.fuzz.inputs import as_json, chances, values

KINDS = ["active", "event", "event", "heartbeat", "terminated"]
WORDS = rb'"maxAgeMs": "nextPollMs": "heartbeatMs": "truncated":true "webhook" 1e308 -1 0.5 \ud800'.split()


def seeds():
    params = {
        "name": "tick",
        "arguments": {},
        "cursor": "a.1",
        "maxAgeMs": 5,
        "maxEvents": 2,
        "heartbeatMs": 9,
    }
    event = {"eventId": "1", "name": "tick", "timestamp": "2026-01-01T00:00:00Z", "data": {}, "cursor": "c"}
    polled = {"events": [event, event], "cursor": "d", "truncated": False, "hasMore": True, "nextPollMs": 9}
    ended = {"error": {"code": -32024, "message": "No", "data": {}}}
    notices = [{"cursor": "b", "truncated": True, "heartbeatMs": 9}, event, event, {"cursor": "d"}, ended]
    for mode in ("push", "poll"):
        item = ticks(item={"delivery": [mode]}).entry.item
        yield b"\n".join(map(as_json, [params, item, polled, *notices]))


def check(data):
    params, item, polled, *notices = (each if type(each) is dict else {} for each in values(data, 8))
    with contextlib.suppress(Misuse):  # Our own machines will not send it.
        call = (world := World()).client.request(chances(data).choice([POLL, STREAM]), params, now=0)
        check_server(world, call)
    pair = Pair()
    pair.hub.add_extension(attrs.evolve(EXTENSION, methods={POLL: "poll", STREAM: "push"}), now=0)
    try:
        pair.hub.put(Entry(EVENTS, {**item, "name": "tick"}), now=0)
    except Misuse:
        return
    check_client(pair, polled, notices)


def check_server(world, call):
    world.settle()
    world.emit(3)
    world.advance(2)
    if isinstance(call.outcome, RemoteError):
        assert call.outcome.code in (-32602, -32023)
    else:
        assert call.outcome is None if call.method == STREAM else type(call.outcome["events"]) is list


def check_client(pair, polled, notices):
    EventClient(pair.client, now=0).subscribe("tick", now=0)
    for _ in range(3):
        pair.advance(1)
        calls = [each.call for each in pair.server_actions if isinstance(each, Invoke)]
        pair.server_actions.clear()
        for call in calls:
            messages = [{"id": call.id, "result": {"resultType": "complete", **polled}}]
            if call.method == STREAM:
                meta = {"_meta": {SUBSCRIPTION_ID: call.id}}
                messages = [
                    {"method": f"notifications/events/{kind}", "params": {**params, **meta}}
                    for kind, params in zip(KINDS, notices, strict=True)
                ]
            for message in messages:
                pair.client.receive({"jsonrpc": "2.0", **message}, now=pair.now)
    pair.settle()
    events = [each for each in pair.client_actions if isinstance(each, EventReceived)]
    assert len({each.id for each in events}) == len(events)
    assert all(type(each.id) is str and type(each.data) is dict for each in events)
