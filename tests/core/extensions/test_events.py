"""Events between our own client and server, and our client with a server that is scripted."""

import json
from pathlib import Path

import attrs
import pytest

from mcp_core import (
    CallTimeout,
    CatalogChanged,
    CheckVisibility,
    Entry,
    Hub,
    Limits,
    Misuse,
    Notified,
    Principal,
    ProtocolError,
    RemoteError,
    Send,
    ServerSession,
    Unsupported,
    Violation,
)
from mcp_core.extensions.events import EVENTS, EXTENSION, FORBIDDEN
from mcp_core.extensions.events.client import EventClient, EventReceived
from mcp_core.extensions.events.declaration import SUBSCRIPTION_ID
from mcp_core.extensions.events.history import Record
from mcp_core.extensions.events.server import EventType
from mcp_core.extensions.events.shared_history import Batch, read_batch, write_batch
from mcp_core.http import HttpConnection
from mcp_core.protocol.meta import CLIENT_CAPABILITIES, VERSION
from mcp_core.testing import Pair

from .event_world import GAP, World, ticks

STATELESS = {VERSION: "2026-07-28", CLIENT_CAPABILITIES: {}}
modes = pytest.mark.parametrize("mode", ["push", "poll"])
transports = pytest.mark.parametrize("http", [False, True], ids=["pipe", "http"])


def ask(world, method="events/poll", **params):
    return world.wait(world.client.request(method, {"name": "tick", **params}, now=world.now))


@modes
@transports
def test_a_subscription_gets_what_matches_from_now_on(mode, http):
    world = World(http=http)
    world.emit(2)
    even, every = world.subscribe({"every": 2}, mode=mode), world.subscribe(mode=mode)
    world.emit(4)
    world.advance(6)
    assert (world.got(even), world.got(every)) == ([4, 6], [3, 4, 5, 6])
    assert not [each for each in world.client_actions if isinstance(each, Violation | Notified)]


@pytest.mark.parametrize(("delivery", "mode"), [(["poll", "push"], "push"), (["poll"], "poll")])
def test_push_is_chosen_where_it_is_offered(delivery, mode):
    assert World(ticks(item={"delivery": delivery})).subscribe().mode == mode


@modes
@transports
def test_what_happens_during_a_drop_is_replayed(mode, http):
    world = World(http=http)
    subscription = world.subscribe(mode=mode)
    world.emit()
    world.network.drop("cut")
    world.emit(2)
    world.advance(10)
    assert world.got(subscription) == [1, 2, 3]


@modes
def test_a_restart_is_a_gap_and_what_came_since_follows(mode):
    world = World()
    subscription = world.subscribe(mode=mode)
    world.restart()
    world.emit(2)
    world.advance(10)
    assert world.got(subscription) == [GAP, 1, 2]


@modes
@pytest.mark.parametrize(
    ("kept", "asked"), [({"keep": 2}, {}), ({"keep_for": 50}, {}), ({}, {"max_age": 50})], ids=str
)
def test_replay_is_bounded_and_says_so(mode, kept, asked):
    world = World(ticks(**kept))
    cursor = ask(world)["cursor"]
    world.emit(3)
    world.advance(100)
    world.emit(2)
    subscription = world.subscribe(cursor=cursor, mode=mode, **asked)
    world.advance(6)
    assert world.got(subscription) == [GAP, 4, 5]


@modes
def test_no_later_event_is_missed_from_the_cursor_of_any_event(mode):
    world = World()
    world.subscribe(mode=mode)
    world.emit(3)
    world.advance(6)
    for event in [each for each in world.client_actions if isinstance(each, EventReceived)]:
        again = world.subscribe(cursor=event.cursor, mode=mode)
        world.settle()
        assert {*world.got(again)} >= {*range(event.data["n"] + 1, 4)}
    assert world.got(again) == []


def test_a_backlog_is_polled_in_pages_without_waiting():
    world = World(ticks(None))
    cursor = ask(world)["cursor"]
    world.emit(700)
    page = ask(world, cursor=cursor, maxEvents=2)
    assert [each["data"]["n"] for each in page["events"]] == [1, 2] and page["hasMore"]
    subscription = world.subscribe(cursor=cursor, mode="poll")
    world.advance(0.01)
    assert world.got(subscription) == list(range(1, 701))


def test_an_event_that_is_emitted_twice_arrives_once():
    world = World(ticks(keep=1))
    subscription = world.subscribe()
    for id in "aaba":  # The server has forgotten the last by then, and the client has not.
        world.emit(id=id)
        world.settle()
    assert world.got(subscription) == [1, 3]


def test_heartbeats_keep_a_stream_open_and_move_its_cursor():
    world = World()
    subscription = world.subscribe({"every": 99})
    before, [stream] = subscription.cursor, next(iter(world.hub.sessions)).streams
    world.emit(3)
    world.advance(4000)
    assert not stream.ended and subscription.cursor == ask(world)["cursor"] != before


def test_streams_hold_no_running_slot_and_end_when_they_are_cancelled():
    world = World(limits=Limits(running_calls=1))
    subscriptions = [world.subscribe() for _ in range(3)]
    assert ask(world)["events"] == []
    for subscription in subscriptions:
        world.events.unsubscribe(subscription, now=world.now)
    world.emit()
    world.settle()
    assert not next(iter(world.hub.sessions)).streams and world.got(subscriptions[0]) == []


def test_a_closing_server_ends_a_stream_at_once_with_an_empty_result():
    world = World()
    call = world.client.request("events/stream", {"name": "tick"}, now=world.now)
    world.settle()
    next(iter(world.hub.sessions)).finish(now=world.now)
    assert world.wait(call)["_meta"][SUBSCRIPTION_ID] == call.wire_id and world.now == 0
    assert any(isinstance(each, Notified) for each in world.client_actions)


def test_a_stream_ends_with_its_token():
    hub, params = World().hub, {"name": "tick", "_meta": STATELESS}
    request = {"jsonrpc": "2.0", "id": 1, "method": "events/stream", "params": params}
    call = ServerSession(hub).receive(request, now=0, principal=Principal("ann", expires_at=1.8e9 + 10))
    hub.drain()
    hub.handle_timeout(now=9)
    assert not call.ended
    hub.handle_timeout(now=10)
    assert [
        each.message["result"]["_meta"][SUBSCRIPTION_ID] for each in hub.drain() if type(each) is Send
    ] == [1]


@pytest.mark.parametrize(("accept", "said"), [("*/*", b"events/active"), ("application/json", b" 406 ")])
def test_a_stream_over_http_needs_a_client_that_can_read_one(accept, said):
    replica = World(ticks(None), http=True).replicas[0]
    params = {"name": "tick", "_meta": STATELESS}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "events/stream", "params": params})
    head = (
        f"POST /mcp HTTP/1.1\r\nhost: localhost\r\naccept: {accept}\r\ncontent-type: application/json\r\n"
        "mcp-protocol-version: 2026-07-28\r\nmcp-method: events/stream\r\nmcp-name: tick\r\n"
    )
    connection = HttpConnection(replica.http)
    connection.connection_made(now=0)
    connection.receive_data(f"{head}content-length: {len(body)}\r\n\r\n{body}".encode(), now=0)
    replica.hub.drain()
    assert said in connection.data_to_send(now=0)


def test_closing_leaves_no_timer():
    world = World(replicas=1)
    world.subscribe(), world.subscribe(mode="poll")
    world.close()
    assert world.client.deadline() is None and world.hub.deadline() is None


@modes
def test_removing_the_type_ends_its_subscriptions_and_changes_the_list(mode):
    world = World()
    subscription = world.subscribe(mode=mode)
    world.replicas[0].events.replace([], now=world.now)
    world.advance(6)
    assert [error.code for error in world.got(subscription)] == [-32023]
    assert CatalogChanged("events", [], ["tick"], []) in world.client_actions


@pytest.mark.parametrize(
    ("schema", "ended"),
    [
        ({"properties": {"every": {"type": "integer"}, "more": {}}}, False),
        ({"properties": {"every": {"type": "string"}}}, True),
        ({"properties": {"every": {"type": "integer"}}, "required": ["more"]}, True),
    ],
)
def test_only_a_breaking_change_of_schema_ends_a_subscription(schema, ended):
    world = World()
    subscription = world.subscribe({"every": 1})
    world.replicas[0].events.put(ticks(item={"inputSchema": schema}), now=world.now)
    world.emit()
    world.advance(2)
    [got] = world.got(subscription)
    assert got.code == -32602 if ended else got == 1


def test_a_hidden_type_does_not_exist_and_hiding_it_ends_a_stream_before_its_next_event():
    world = World(principal=Principal("ann"))
    subscription = world.subscribe()
    world.hub.set_visibility(lambda principal, kind, item: False, now=world.now)
    world.emit()
    world.settle()
    assert [error.code for error in world.got(subscription)] == [FORBIDDEN]
    with pytest.raises(RemoteError, match="Unknown event type"):
        ask(world)


def test_events_wait_while_the_driver_is_asked_what_the_caller_may_see():
    world = World(principal=Principal("ann"))
    subscription = world.subscribe()
    world.hub.set_visibility(now=world.now)
    world.emit()
    world.advance(1)
    assert world.got(subscription) == []
    [check] = [each for each in world.server_actions if isinstance(each, CheckVisibility)]
    world.hub.visibility_checked(check, [True], now=world.now)
    world.advance(1)
    assert world.got(subscription) == [1]


def test_a_client_that_stops_reading_gets_a_gap_and_no_output_piles_up():
    world = World(ticks(None, keep=10), limits=Limits(outbox_bytes=2000))
    subscription = world.subscribe()
    world.network.down.stalled = True
    for _ in range(1000):
        world.emit()
        world.settle()
    world.network.down.stalled = False
    world.advance(1)
    got = world.got(subscription)
    assert len(got) < 500 and got[-11:] == [GAP, *range(991, 1001)]


def test_a_type_needs_its_scopes():
    with pytest.raises(RemoteError, match="scopes builds"):
        World(ticks(scopes="builds"), principal=Principal("ann")).subscribe()


@modes
def test_an_event_that_the_target_fails_on_is_a_gap_and_a_refusal_ends_the_subscription(mode):
    def target(arguments, payload):
        if payload["n"] == 4:
            raise ProtocolError(FORBIDDEN, "No more")
        return None if payload["n"] == 2 else True

    world = World(ticks(target))
    subscription = world.subscribe(mode=mode)
    world.emit(3)
    world.advance(6)
    world.emit()
    world.advance(6)
    *got, error = world.got(subscription)
    assert got == [1, GAP, 3] and error.message == "No more"


@pytest.mark.parametrize(
    ("method", "params", "code"),
    [
        ("events/poll", {"name": 1}, -32602),
        ("events/poll", {"name": "other"}, -32023),
        ("events/poll", {"arguments": {"every": "2"}}, -32602),
        ("events/poll", {"cursor": 7}, -32602),
        ("events/poll", {"maxEvents": 0}, -32602),
        ("events/stream", {"maxAgeMs": 10**400}, -32602),
        ("events/subscribe", {}, -32026),
    ],
)
def test_a_bad_request_is_refused_with_its_code(method, params, code):
    with pytest.raises(RemoteError) as refusal:
        ask(World(), method, **params)
    assert refusal.value.code == code


@pytest.mark.parametrize("tail", [".99", ".-1", ".²", "x", "." + "9" * 5000])
def test_a_cursor_that_the_server_never_gave_is_a_gap(tail):
    world = World()
    assert ask(world, cursor=ask(world)["cursor"].partition(".")[0] + tail)["truncated"]


def test_over_http_a_marked_argument_needs_its_header():
    with pytest.raises(RemoteError, match="Mcp-Param-Every"):
        ask(World(http=True), arguments={"every": 2})  # The type has not been listed.


def test_the_handshake_era_has_no_events():
    world = World(revisions=["2025-11-25"])
    with pytest.raises(Unsupported, match="2026-07-28"):
        world.subscribe()
    with pytest.raises(RemoteError, match="Method not found"):
        ask(world)


@pytest.mark.parametrize(
    "act",
    [
        lambda: ticks(item={"delivery": ["webhook"]}),
        lambda: ticks(item={"delivery": []}),
        lambda: ticks(item={"payloadSchema": None}),
        lambda: ticks(keep=0),
        lambda: ticks().event([], id="a", wall=0),
        lambda: ticks().event({"n": float("nan")}, id="a", wall=0),
        lambda: ticks().event({"n": "x" * 2**20}, id="a", wall=0),
        lambda: EventType({"name": "a", "payloadSchema": {"required": ["n"]}}).event({}, id="a", wall=0),
        lambda: World().subscribe(mode="webhook"),
        lambda: World().subscribe(cursor=1),
        lambda: World().subscribe(max_age=-1),
        lambda: World().subscribe({"a": object()}),
    ],
)
def test_misuse_is_refused(act):
    with pytest.raises(Misuse):
        act()


# Replicas.


@modes
def test_replicas_agree_on_one_order_and_a_restart_loses_nothing(mode):
    world = World(replicas=3, http=True)
    one, other = world.subscribe(mode=mode), world.subscribe(mode=mode)
    for on in (0, 1, 2, 1):
        world.emit(2, on)
    world.settle()
    for number in range(3):
        world.restart(number)
    world.emit(on=2)
    world.advance(10)
    assert world.got(one) == world.got(other) and sorted(world.got(one)) == list(range(1, 10))


def test_events_wait_for_a_store_that_is_down_and_those_that_do_not_fit_are_a_gap():
    world = World(ticks(keep=3), replicas=2)
    subscription = world.subscribe()
    world.store.failure = "down"
    world.emit(5, on=1)
    world.advance(3)
    with pytest.raises(RemoteError, match="store"):
        ask(world)
    world.store.failure = None
    world.advance(3)
    assert world.got(subscription) == [GAP, 3, 4, 5]


def test_a_heartbeat_makes_up_for_a_lost_message_on_the_bus():
    world = World(replicas=2)
    subscription = world.subscribe()
    world.store.replicas.clear()
    world.emit(on=1)
    world.advance(31)
    assert world.got(subscription) == [1]


@pytest.mark.parametrize("damage", [None, b"{", b'{"format":2}', "rolled back"])
def test_a_store_that_has_lost_the_history_gives_a_gap(damage):
    world = World(replicas=1)
    subscription, before = world.subscribe(), dict(world.store._values)
    world.emit()
    world.settle()
    world.store._values = before if damage == "rolled back" else dict.fromkeys(before, (damage, 1e9))
    world.emit()
    world.settle()
    assert world.got(subscription) == [1, GAP, 2]


@pytest.mark.parametrize(
    "row", ['[{"eventId":"a"},0,1]', '[{"eventId":"a","data":{}},0,1e999]', "[" * 100_000], ids=len
)
def test_a_batch_with_a_damaged_event_counts_as_missing(row):
    assert read_batch(f'{{"format":1,"epoch":"e","number":1,"start":0,"records":[{row}]}}'.encode()) is None


def test_the_stored_format_is_as_it_was_pinned():
    event = {"eventId": "a", "name": "tick", "timestamp": "2027-01-15T08:00:00.000Z", "data": {"n": 1}}
    batch = Batch("e0", 3, 7, [Record(event, 1.8e9, 90)])
    pinned = Path(__file__).with_name("event-batch-1.json").read_bytes().strip()
    assert read_batch(pinned) == batch and write_batch(batch) == pinned


# Servers that we did not write.


class Scripted(Pair):
    """It answers each poll with `polled`, and leaves each stream to the test."""

    def __init__(self, *delivery):
        hub = Hub({"name": "scripted"}, seed=b"s")
        methods = dict.fromkeys(("events/poll", "events/stream"), True)
        hub.add_extension(attrs.evolve(EXTENSION, methods=methods), now=0)
        hub.put(Entry(EVENTS, {"name": "tick", "delivery": list(delivery)}), now=0)
        self.calls, self.polled = [], {"events": []}
        super().__init__(hub, handler=self._handle)
        self.subscription = EventClient.of(self.client, now=0).subscribe("tick", now=0, timeout=200)
        self.settle()

    def _handle(self, call):
        self.calls.append(call)
        return self.polled if call.method == "events/poll" else None

    def send(self, name, **params):
        call = self.calls[-1]
        params["_meta"] = {SUBSCRIPTION_ID: call.id}
        call.session.notify(call, f"notifications/events/{name}", params, now=self.now)
        self.settle()

    @property
    def got(self):
        return World.got(self, self.subscription)


def test_a_silent_stream_is_opened_again_from_its_cursor():
    pair = Scripted("push")
    pair.send("active", cursor="a", heartbeatMs=2000)
    pair.send("heartbeat", cursor="b")
    pair.advance(5.9)
    assert len(pair.calls) == 1
    pair.advance(0.5)
    assert pair.calls[0].aborted and pair.calls[1].params["cursor"] == "b"


def test_a_type_with_no_cursors_has_a_gap_at_every_break():
    pair = Scripted("push")
    pair.send("active")
    pair.calls[0].session.respond(pair.calls[0], {}, now=pair.now)
    pair.advance(1)
    pair.send("event", eventId="1", data={"n": 1})
    assert pair.got == [GAP, 1]


def test_a_malformed_event_is_a_gap_and_a_passing_error_is_only_told():
    pair = Scripted("push")
    pair.send("active", cursor="a")
    pair.send("event", data={})
    pair.send("error", error={"code": 1, "message": "upstream"})
    assert pair.got == [GAP] and pair.client_actions[-1].method == "notifications/events/error"


def test_a_stream_that_is_never_confirmed_gives_way_to_polls_or_fails():
    both, push = Scripted("push", "poll"), Scripted("push")
    both.wait(both.subscription.opened)
    assert both.subscription.mode == "poll"
    with pytest.raises(CallTimeout):
        push.wait(push.subscription.opened)


def test_a_type_that_has_only_webhooks_is_refused_by_name():
    pair = Scripted("webhook")
    with pytest.raises(Unsupported, match="not delivered by push or poll"):
        pair.wait(pair.subscription.opened)


@pytest.mark.parametrize("polled", [{"events": [], "hasMore": True, "nextPollMs": 0}, {"events": None}])
def test_no_server_can_cause_a_tight_loop_of_polls(polled):
    pair = Scripted("poll")
    pair.polled = polled
    pair.advance(10)
    assert 5 < len(pair.calls) < 13
