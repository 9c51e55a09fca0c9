"""Events, and extensions that the gateway does not know, through a gateway."""

import pytest

from mcp_core import Entry, Invoke, RemoteError
from mcp_core.extensions.events import EVENTS
from mcp_core.extensions.events.client import EventClient
from mcp_core.extensions.events.server import EventServer, EventType

from ..extensions import event_world
from .trusting import ADA, BOB, TrustingWorld, access, rule
from .world import NEW, OLD

modes = pytest.mark.parametrize("mode", ["push", "poll"])


@pytest.fixture
def world():
    world = TrustingWorld()
    yield world
    world.check_close()


class Source:
    """A backend with event types."""

    def __init__(self, world, name, *types, http=False):
        self.world, self.server = world, world.server(name, http=http, tools=())
        schema = event_world.ARGUMENTS
        self.types = {
            each: EventType({"name": each, "inputSchema": schema}) for each in types or ["job.done"]
        }
        self.serve()

    def serve(self):
        self.events = EventServer(self.server.hub, now=self.world.now)
        self.events.replace(self.types.values(), now=self.world.now)

    def emit(self, n, name="job.done"):
        now = self.world.now
        self.events.emit(self.types[name].event({"n": n}, id=str(n), wall=now), now=now)


class Follower:
    def __init__(self, host, name, **options):
        self.client_actions, now = host.actions, host.world.now
        self.subscription = EventClient.of(host.client, now=now).subscribe(
            name, {"every": 1}, now=now, **options
        )
        host.world.wait(self.subscription.opened)

    @property
    def got(self):
        return event_world.World.got(self, self.subscription)


@modes
@pytest.mark.parametrize("http", [False, True], ids=["pipes", "http"])
def test_types_with_one_name_are_kept_apart(world, mode, http):
    a, b = Source(world, "a", http=http), Source(world, "b", http=http)
    host, other = world.host(http=http), world.host(http=http)
    assert host.names("events") == ["a__job.done", "b__job.done"]
    followers = [Follower(each, name, mode=mode) for each in (host, other) for name in host.names("events")]
    a.emit(1), b.emit(2), a.emit(3)
    world.advance(6)
    assert [each.got for each in followers] == [[1, 3], [2]] * 2
    stream = Follower(world.host(), "b__job.done")
    b.emit(4)
    world.advance(0)
    assert stream.got == [4]
    assert world.hosts[-1].received("notifications/events/event")[0]["params"]["name"] == "b__job.done"


def test_joined_names_that_clash_are_marked(world):
    first, second = Source(world, "a", "b__c"), Source(world, "a__b", "c")
    host = world.host()
    followers = [Follower(host, name) for name in host.names("events")]
    first.emit(1, "b__c"), second.emit(2, "c")
    world.advance(0)
    assert [each.got for each in followers] == [[1], [2]]


@modes
def test_a_backends_drop_is_replayed_and_its_long_outage_is_a_gap(world, mode):
    a = Source(world, "a")
    follower = Follower(world.host(), "a__job.done", mode=mode)
    a.server.network.drop("cut")
    a.emit(1)
    world.advance(10)
    a.server.kill()
    world.advance(20)
    a.server.deploy()
    a.server.hub.entropy.token()
    a.serve()
    a.emit(2)
    world.advance(120)
    assert follower.got == [1, event_world.GAP, 2]


def test_a_new_type_is_announced_and_an_unsubscribed_stream_is_closed_at_the_backend(world):
    a = Source(world, "a")
    host = world.host()
    follower = Follower(host, "a__job.done")
    a.events.put(EventType({"name": "new"}), now=world.now)
    EventClient.of(host.client, now=world.now).unsubscribe(follower.subscription, now=world.now)
    world.advance(2)
    assert host.notices("events") == 1 and not any(each.streams for each in a.server.hub.sessions)


@modes
def test_a_deny_list_hides_a_type_and_ends_its_subscriptions(world, mode):
    a = Source(world, "a", "job.done", "secret")
    world.start(a.server.spec(allow=("job.*",)))
    host = world.host()
    assert host.names("events") == ["a__job.done"]
    with pytest.raises(RemoteError, match="Unknown event type"):
        host.get("request", "events/poll", {"name": "a__secret"})
    follower = Follower(host, "a__job.done", mode=mode)
    world.configure(a.server.spec(deny=("job.*",)))
    a.emit(1)
    world.advance(6)
    assert [error.code for error in follower.got] == [-32023]


def test_access_rules_bind_event_types(world):
    a = Source(world, "a")
    world.start(policy=access(rule("a__job.*", subject=ADA.subject)))
    ada, bob = world.host(principal=ADA), world.host(principal=BOB)
    assert bob.names("events") == []
    with pytest.raises(RemoteError, match="Unknown event type"):
        bob.get("request", "events/stream", {"name": "a__job.done"})
    follower = Follower(ada, "a__job.done")
    world.gateway.configure([a.server.spec()], access(), now=world.now)
    a.emit(1)
    world.advance(1)
    assert [type(each) for each in follower.got] == [RemoteError]


def test_a_client_of_an_isolated_backend_has_its_events_and_hears_of_its_types(world):
    a = Source(world, "a")
    world.start(a.server.spec(isolated=True))
    follower = Follower(host := world.host(), "a__job.done")
    a.events.put(EventType({"name": "new"}), now=world.now)
    a.emit(1)
    world.advance(2)
    assert follower.got == [1] and host.notices("events") and "a__new" in host.names("events")


def test_webhooks_are_not_carried(world):
    a = Source(world, "a")
    for name, delivery in (("both", ["webhook", "poll"]), ("hook", ["webhook"])):
        item = {**a.types["job.done"].entry.item, "name": name, "delivery": delivery}
        a.server.hub.put(Entry(EVENTS, item), now=world.now)
    host = world.host()
    listed = {each["name"]: each["delivery"] for each in host.get("request", "events/list")["events"]}
    assert listed == {"a__both": ["poll"], "a__job.done": ["push", "poll"]}
    with pytest.raises(RemoteError, match="webhooks"):
        host.get("request", "events/subscribe", {"name": "a__both"})


# Unknown extensions.


def extended(world, name, identifier, *methods, era=NEW):
    server = world.server(name, era)
    server.hub.set_extension(identifier, {"of": name})
    for method in methods:
        server.hub.set_method(method, True)
    server._handle = lambda call: {
        "by": name,
        "params": {k: v for k, v in call.params.items() if k != "_meta"},
    }
    return server


def answerer(host, method):
    try:
        return host.get("request", method)["by"]
    except RemoteError as error:
        return error.code


def declared(host):
    return {name: its for name, its in host.client.capabilities.get("extensions", {}).items() if "of" in its}


@pytest.mark.parametrize("host_era", [OLD, NEW])
@pytest.mark.parametrize("era", [OLD, NEW])
def test_the_methods_of_an_extension_that_one_backend_declares_are_relayed(world, era, host_era):
    extended(world, "a", "com.example/search", "lookup/find", "tools/run", era=era)
    world.server("b")
    host = world.host(host_era)
    assert declared(host) == {"com.example/search": {"of": "a"}}
    assert host.get("request", "lookup/find", {"q": 1})["params"] == {"q": 1}
    assert answerer(host, "tools/run") == -32601


def test_among_several_a_method_goes_by_its_name_and_a_shared_extension_is_left_out(world):
    methods = ("search/find", "org.other/go", "twice/go", "what/ever")
    extended(world, "a", "com.example/search", *methods)
    extended(world, "b", "org.other/thing", *methods)
    extended(world, "c", "net.both/twice", *methods), extended(world, "d", "net.both/twice", *methods)
    host = world.host()
    assert list(declared(host)) == ["com.example/search", "org.other/thing"]
    assert [answerer(host, method) for method in methods] == ["a", "b", -32601, -32601]


def test_filters_access_rules_and_the_callers_view_bind_a_relayed_method(world):
    methods = ("search/find", "search/denied", "search/unruled", "search/hidden")
    a = extended(world, "a", "com.example/search", *methods)
    world.start(a.spec(deny=("*/denied",)), policy=access(rule("a__*", "*/unruled", subject=ADA.subject)))
    world.hub.set_visibility(lambda who, kind, item: item["name"] != "a__search/hidden", now=world.now)
    ada, bob = world.host(principal=ADA), world.host(principal=BOB)
    assert [answerer(ada, method) for method in methods] == ["a", -32601, -32601, -32601]
    assert answerer(bob, "search/find") == -32601 and declared(bob) == {} != declared(ada)
    assert len(a.seen(Invoke)) == 1
