import gc
import json
import weakref

import pytest

from mcp_core.errors import Misuse
from mcp_core.protocol.lists import ancestors
from mcp_core.server.entry import Entry
from tests.core.server.transcript import ALL, ERAS, KEY, NEW, OLD, Wire, World, methods, text, tool

eras = pytest.mark.parametrize("revision", ERAS)
CHANGED = "notifications/tools/list_changed"


@pytest.mark.parametrize(
    ("entry", "topic"),
    [
        (tool("u"), "tools"),
        (tool(description="new"), "tools"),
        (Entry("prompts", {"name": "p"}), "prompts"),
        (Entry("resources", {"name": "r", "uri": "a://r"}), "resources"),
        (Entry("resourceTemplates", {"name": "r", "uriTemplate": "a://{r}"}), "resources"),
    ],
)
def test_a_change_reaches_every_client_of_every_revision(entry, topic):
    world = World()
    wires = [Wire(revision, world).listen() for revision in ALL]
    world.put(entry)
    assert wires[0].read(after=0.049) == []
    assert [wire.one(after=0.002)["method"] for wire in wires] == [f"notifications/{topic}/list_changed"] * 5


@eras
def test_a_burst_is_one_notice_and_endless_change_cannot_put_it_off(revision):
    wire, heard = Wire(revision).listen(), []
    for step in range(40):
        wire.world.put(tool(f"t{step}"))
        heard += [step for _ in wire.read(after=0.03)]
    assert heard == [16, 33]


@eras
@pytest.mark.parametrize("read_between", [False, True])
def test_a_change_that_is_undone_is_none_unless_the_list_was_read(revision, read_between):
    wire = Wire(revision).listen()
    wire.result("tools/list")
    wire.world.put(tool("u"))
    if read_between:
        wire.result("tools/list")
    wire.hub.replace([tool()], now=0)
    wire.world.remove("never")
    assert methods(wire.read(after=1)) == [CHANGED] * read_between


@eras
def test_a_change_made_in_a_call_precedes_its_result_and_is_not_repeated(revision):
    wire = Wire(revision).listen()
    other, call = Wire(revision, wire.world).listen(), wire.start()
    wire.world.put(tool("u"))
    assert methods(wire.respond(call, text())) == [CHANGED, "response"]
    assert wire.read(after=1) == [] and methods(other.read()) == [CHANGED]


def test_a_notice_never_collapses_to_ahead_of_a_list_that_it_makes_untrue():
    wire = Wire(OLD)
    wire.request("ping")
    assert wire.pipe.data_to_send(now=0)
    wire.world.put(tool("u"))
    wire.world.wait(1)
    wire.request("tools/list")
    for name in "vw":
        wire.world.put(tool(name))
        wire.world.wait(1)
    assert methods(wire.read()) == [CHANGED, "response", CHANGED]


def test_a_listen_carries_only_what_it_asked_for_holds_no_slot_and_ends_on_cancel():
    wire = Wire(NEW, running_calls=1).listen(toolsListChanged=True)
    id = wire.last_id
    wire.start()
    wire.world.put(Entry("prompts", {"name": "p"}))
    wire.world.put(tool("u"))
    assert wire.one(after=1)["params"]["_meta"] == {KEY + "subscriptionId": id}
    wire.cancel(id)
    wire.world.remove("u")
    assert wire.read(after=1) == []


def test_cursors_stay_right_while_the_list_changes():
    wire = Wire(NEW, World(page_size=2))
    wire.hub.replace(map(tool, "dbca"), now=0)
    first = wire.result("tools/list", cursor="")
    wire.world.remove("b")
    second = wire.result("tools/list", cursor=first["nextCursor"])
    assert [item["name"] for item in first["tools"] + second["tools"]] == list("abcd")
    assert "nextCursor" not in second
    for cursor in (first["nextCursor"], "é", 5, "x"):
        assert wire.error("prompts/list", cursor=cursor)["code"] == -32602


@eras
def test_updates_are_coalesced_by_uri_and_reach_subscribers_above(revision):
    wire = Wire(revision).listen(resourceSubscriptions=["a://dir"])
    for uri in ("a://dir/x", "a://dir/x", "a://dirt", "a://dir"):
        wire.hub.resource_updated(uri, now=0)
    assert [notice["params"]["uri"] for notice in wire.read(after=1)] == ["a://dir/x", "a://dir"]


def test_unsubscribing_drops_an_update_that_was_waiting():
    wire = Wire(OLD).listen(resourceSubscriptions=["a://x"])
    wire.hub.resource_updated("a://x", now=0)
    for _ in range(2):
        wire.result("resources/unsubscribe", uri="a://x")
    assert wire.read(after=1) == []


def test_subscribed_uris_count_against_the_connections_bytes():
    first, second = "a://" + "1" * 600, "a://" + "2" * 600
    wire = Wire(OLD, connection_bytes=1000).listen(resourceSubscriptions=[first, first])
    assert "limit connection_bytes" in wire.error("resources/subscribe", uri=second)["message"]
    wire.result("resources/unsubscribe", uri=first)
    assert wire.result("resources/subscribe", uri=second) == {}


def test_a_huge_uri_is_not_copied_for_each_of_its_segments():
    uri = "a://d/" + "x" * 100_000 + "/y" * 100
    assert ancestors(uri) == [uri, "a://d", "a://d/"]


def test_subscriptions_and_waiting_updates_are_bounded():
    wire = Wire(NEW, subscriptions=1).listen(resourceSubscriptions=["a://d"])
    for uris, words in ((["a", "b"], "limit subscriptions"), ([1], "list of strings")):
        error = wire.error("subscriptions/listen", notifications={"resourceSubscriptions": uris})
        assert words in error["message"]
    for number in range(50):
        wire.hub.resource_updated(f"a://d/{number}", now=0)
    assert [notice["params"]["uri"] for notice in wire.read(after=1)] == ["a://d/0", "a://d"]


def update(wire, *names):
    for name in names:
        wire.hub.resource_updated(f"a://d/{name}", now=wire.now)


def updated(messages):
    return [each["params"]["uri"] for each in messages if each.get("method", "").endswith("/updated")]


@eras
def test_a_burst_of_long_uris_does_not_disconnect_a_client_that_reads(revision):
    wire = Wire(revision, connection_bytes=80_000).listen(resourceSubscriptions=["a://d"])
    names = [str(number).zfill(1000) for number in range(100)]
    for _ in range(2):
        update(wire, names[0], *names)
        assert updated(wire.read(after=1)) == [*(f"a://d/{name}" for name in names[:10]), "a://d"]


@eras
def test_updates_wait_for_a_client_that_has_not_read_the_last_burst(revision):
    wire = Wire(revision, outbox_bytes=100, connection_bytes=10_000, subscriptions=3)
    wire.listen(resourceSubscriptions=["a://d"])
    for number in range(100):
        update(wire, number, "again")
        wire.world.wait(1)
    assert wire.hub.deadline() is None
    assert updated(wire.read()) == ["a://d/0", "a://d/again"]
    assert wire.result("tools/list")["tools"]
    assert updated(wire.read(after=1)) == ["a://d/1", "a://d/again", "a://d/2", "a://d"]


@eras
def test_updates_reach_a_client_whose_results_keep_it_congested(revision):
    wire = Wire(revision, outbox_bytes=100).listen(resourceSubscriptions=["a://d"])
    for number in range(3):
        wire.session.respond(wire.start(), text("x" * 100), now=wire.now)
        update(wire, number)
        assert updated(wire.read(after=1)) == [f"a://d/{number}"]


def test_updates_reach_a_client_that_reads_but_never_catches_up():
    wire = Wire(OLD, outbox_bytes=10_000).listen(resourceSubscriptions=["a://d"])
    call = wire.start()
    for number in range(20):
        wire.session.notify(call, "x/note", {"pad": "x" * 10_000}, now=wire.now)
        update(wire, number)
        wire.world.wait(1)
        assert b"a://d/%d" % number in wire.pipe.data_to_send(now=wire.now)


def test_listens_that_share_a_pipe_take_turns_with_a_large_burst():
    wire = Wire(NEW, outbox_bytes=1000, connection_bytes=80_000)
    for _ in range(8):
        wire.listen(resourceSubscriptions=["a://d"])
    update(wire, *(f"{number}" + "\N{GRINNING FACE}" * 250 for number in range(100)))
    assert [len(updated(wire.read(after=1))) for _ in range(9)] == [11] * 8 + [0]


def test_updates_that_wait_for_a_listen_are_sent_before_it_is_replaced():
    wire = Wire(NEW, outbox_bytes=100).listen(resourceSubscriptions=["a://d"])
    first = wire.last_id
    for number in range(2):
        update(wire, number)
        wire.world.wait(1)
    wire.feed = lambda data: wire.session.receive(json.loads(data), now=wire.now)  # As legacy SSE would.
    wire.request("subscriptions/listen", notifications={"resourceSubscriptions": ["a://d"]})
    wire.cancel(first)
    assert updated(wire.read()) == ["a://d/0", "a://d/1"]


def test_a_client_that_leaves_while_updates_wait_for_it_is_forgotten():
    wire = Wire(OLD, outbox_bytes=100).listen(resourceSubscriptions=["a://d"])
    update(wire, "x" * 100)
    wire.world.wait(1)
    wire.pipe.connection_lost("gone", now=wire.now)
    wire.world.wait(1)
    pipe, hub = weakref.ref(wire.pipe), wire.hub
    wire.world.actions.clear()
    del wire
    gc.collect()
    assert pipe() is None and hub.deadline() is None


@pytest.mark.parametrize(
    ("kind", "item"),
    [
        ("things", {"name": "t"}),
        ("prompts", []),
        ("prompts", {}),
        ("tools", {"name": "t"}),
        ("tools", {"name": "a b", "inputSchema": {"type": "object"}}),
        ("tools", {"name": "t", "inputSchema": {"type": "object", "required": 1}}),
        ("tools", {"name": "t", "inputSchema": {"type": "object", "$ref": "urn:elsewhere"}}),
        ("resources", {"name": "r", "uri": "no scheme"}),
        ("resourceTemplates", {"name": "r", "uriTemplate": "a://{"}),
    ],
)
def test_an_item_that_clients_could_not_use_is_refused(kind, item):
    with pytest.raises(Misuse):
        Entry(kind, item)


def test_replacing_a_listen_loses_no_change_that_was_being_debounced():
    wire = Wire(NEW).listen()
    old = wire.last_id
    wire.world.put(tool("u"))
    wire.request("subscriptions/listen", notifications={"toolsListChanged": True})
    wire.cancel(old)
    assert methods(wire.read(after=1)) == [CHANGED, "notifications/subscriptions/acknowledged"]


def test_removing_from_an_unknown_list_is_misuse():
    with pytest.raises(Misuse, match="the kind must be one of"):
        World().remove("t", "tool")


def test_a_long_list_is_announced_promptly_at_first_and_then_as_seldom_as_it_is_long():
    world = World()
    for number in range(10_000):
        world.put(Entry("prompts", {"name": f"p{number}"}))
    wire, heard = Wire(NEW, world).listen(), []
    for step in range(30):
        world.put(Entry("prompts", {"name": f"new{step}"}))
        heard += [step for _ in wire.read(after=0.1)]
    assert len(heard) == 3 and heard[0] == 0
