"""What a rule hides is covered by tests/machines/test_views.py. These are its costs, faults and edges."""

import pytest

from mcp_core import CheckVisibility, Entry, Misuse, Principal
from tests.core.replicas.fleet import Caller, Fleet

from .transcript import ERAS, NEW, OLD, Wire, World, methods, text, tool

pytestmark = pytest.mark.parametrize("revision", ERAS)
ANN, BOB = Principal("ann"), Principal("bob")
CHANGED = "notifications/tools/list_changed"


def own(principal, kind, item):
    """A thing whose name has a dash is its owner's, and the scope `all` shows everything."""
    owner, dash, _ = item["name"].partition("-")
    return not dash or owner == principal.subject or "all" in principal.scopes


def checks(world):
    found = [action for action in world.actions if isinstance(action, CheckVisibility)]
    world.actions.clear()
    return found


def answer(world):
    while found := checks(world):
        for check in found:
            visible = [own(check.principal, *each) for each in check.items]
            world.hub.visibility_checked(check, visible, now=world.now)
        world.settle()


def asking(revision, **options):
    wire = Wire(revision, World(**options), principal=ANN)
    wire.hub.set_visibility(now=0)
    return wire


def test_the_driver_is_asked_once_about_each_entry(revision):
    wire = asking(revision, cache_ttl=9, cache_scope="public")
    for _ in range(3):
        wire.request("tools/list")
    [check] = checks(wire.world)
    with pytest.raises(Misuse):
        wire.hub.visibility_checked(check, [], now=0)
    wire.hub.visibility_checked(check, [True], now=0)
    assert [message["result"].get("cacheScope", "private") for message in wire.read()] == ["private"] * 3
    wire.world.put(tool("bob-1"))
    wire.request("tools/list")
    assert [check.items for check in checks(wire.world)] == [[("tools", tool("bob-1").item)]]


@pytest.mark.parametrize("silent", [False, True])
def test_a_rule_that_fails_or_hangs_shows_nothing_and_is_asked_again(revision, silent):
    wire = asking(revision)
    wire.request("tools/call", name="t")
    [check] = checks(wire.world)
    if not silent:
        wire.hub.visibility_checked(check, None, now=0)
    assert "could not decide" in wire.one(after=10)["error"]["message"]
    wire.hub.visibility_checked(check, [True], now=wire.now)
    wire.request("tools/call", name="t")
    assert wire.world.invoked == []
    answer(wire.world)
    assert len(wire.world.invoked) == 1


def test_a_notice_that_a_failed_check_held_up_comes_later(revision):
    wire = asking(revision)
    wire.request("tools/list")
    answer(wire.world)
    wire.read()
    wire.listen().world.put(tool("new"))
    assert wire.read(after=1) == []
    wire.hub.visibility_checked(checks(wire.world)[0], None, now=wire.now)
    wire.world.wait(11)
    answer(wire.world)
    assert methods(wire.read()) == [CHANGED]


def test_a_tool_that_is_replaced_during_a_check_is_still_found(revision):
    wire = asking(revision)
    wire.request("tools/call", name="t")
    wire.world.put(tool(description="New."))
    answer(wire.world)
    assert [call.entry.item["description"] for call in wire.world.invoked] == ["New."]


def test_many_users_cost_a_bounded_number_of_views_and_checks(revision):
    world = World(limits={"known_tokens": 5})
    world.hub.set_visibility(now=0)
    for number in range(100):
        world.hub.view(Principal(f"user{number}"), now=0)
    world.settle()
    assert len(world.actions) == 32
    answer(world)
    assert len(world.hub.views._recent) == 5


def test_a_cursor_does_not_tell_how_many_are_hidden(revision):
    cursors = set()
    for hidden in (0, 3):
        world = World(page_size=1)
        world.remove("t")
        for rank, name in enumerate([*(f"bob-{n}" for n in range(hidden)), "z", "a"]):
            world.put(Entry("tools", tool(name).item, rank=rank))
        world.hub.set_visibility(own, now=0)
        wire = Wire(revision, world, principal=ANN)
        cursors.add(cursor := wire.result("tools/list")["nextCursor"])
        assert wire.result("tools/list", cursor=cursor)["tools"] == [tool("a").item]
    assert len(cursors) == 1


def test_scopes_guard_prompts_resources_completion_and_subscriptions(revision):
    world = World(cache_scope="public")
    world.put(Entry("prompts", {"name": "p"}, scopes="read"))
    world.put(Entry("resourceTemplates", {"name": "r", "uriTemplate": "n://{a}"}, scopes="read"))
    wire = Wire(revision, world, principal=ANN)
    completing = {"ref": {"type": "ref/prompt", "name": "p"}, "argument": {"name": "a", "value": ""}}
    asked = {
        "prompts/get": {"name": "p"},
        "resources/read": {"uri": "n://1"},
        "completion/complete": completing,
    }
    for method, params in (
        asked | ({"resources/subscribe": {"uri": "n://1"}} if revision == OLD else {})
    ).items():
        assert wire.error(method, **params)["data"] == {"error": "insufficient_scope", "scope": "read"}
    if revision == NEW:
        wire.request("subscriptions/listen", notifications={"resourceSubscriptions": ["n://1"]})
        assert wire.one()["params"]["notifications"] == {}
    wire = Wire(revision, world, principal=Principal("ann", scopes="read"))
    [read] = wire.respond(wire.start("resources/read", uri="n://1"), {"contents": []})
    assert read["result"].get("cacheScope", "private") == "private"


def replicas(count=2):
    fleet = Fleet()
    started = [fleet.start() for _ in range(count)]
    for replica in started:
        replica.hub.set_visibility(own, now=0)
    fleet.advance(1)
    return fleet, *started


def listening(fleet, revision, replica, principal):
    caller = Caller(fleet, revision, replica, principal)
    if revision == NEW:
        return caller.listen(replica)
    return fleet.open(replica, "GET", caller.headers, principal=principal)


@pytest.mark.parametrize("everywhere", [False, True])
def test_a_change_on_a_replica_reaches_only_those_who_may_see_it(revision, everywhere):
    fleet, a, b = replicas()
    ann, bob = (listening(fleet, revision, b, who) for who in (ANN, BOB))
    for replica in (a, b) if everywhere else (a,):
        replica.put(tool("ann-1"))
    fleet.advance(5)
    assert (ann.notices, bob.notices) == (["tools/list_changed"], [])


def test_a_providers_change_reaches_only_those_who_may_see_an_item_on_any_replica(revision):
    fleet, a, b = replicas()
    streams = [listening(fleet, revision, replica, who) for replica in (a, b) for who in (ANN, BOB)]
    a.hub.list_changed("tools", [tool("ann-1").item, tool("eve-1").item], now=fleet.clock.now)
    fleet.advance(5)
    assert [stream.notices for stream in streams] == [["tools/list_changed"], []] * 2
    with pytest.raises(Misuse, match="name"):
        a.hub.list_changed("tools", [{}], now=fleet.clock.now)


@pytest.mark.parametrize(
    ("names", "told"), [(["ann-1"], True), (["bob-1"], False), (["ann-1", *["bob-1"] * 1000], True)]
)
def test_a_providers_change_is_judged_before_the_result_goes_out(revision, names, told):
    wire = asking(revision)
    wire.request("tools/call", name="t")
    answer(wire.world)
    call = wire.world.invoked.pop()
    wire.listen()
    for name in names:
        wire.hub.list_changed("tools", [tool(name).item], now=wire.now)
    assert wire.respond(call, text()) == []
    answer(wire.world)
    assert methods(wire.read(after=5)) == [CHANGED] * told + ["response"]


def test_changed_answers_are_asked_for_again_on_every_replica(revision):
    fleet, a, b = replicas()
    banned = set()
    for replica in (a, b):
        replica.hub.set_visibility(lambda principal, *about: principal not in banned, now=fleet.clock.now)
    ann, bob = (listening(fleet, revision, b, who) for who in (ANN, BOB))
    banned.add(ANN)
    a.hub.set_visibility(a.hub.views.rule, now=fleet.clock.now)
    fleet.advance(5)
    assert (ann.notices, bob.notices) == (["tools/list_changed"], [])


def test_a_session_that_moves_to_a_replica_is_told_only_of_what_it_can_see(revision):
    fleet, a, b = replicas()
    ann, bob = (Caller(fleet, OLD, a, who) for who in (ANN, BOB))
    fleet.kill(a)
    b.put(tool("ann-1"))
    fleet.advance(5)
    assert (ann.ask(b, "ping").notices, bob.ask(b, "ping").notices) == (["tools/list_changed"], [])


def test_a_token_with_more_scopes_changes_the_lists_of_its_session(revision):
    fleet, a = replicas(1)
    a.put(tool("bob-1"))
    caller = Caller(fleet, revision, a, ANN)
    caller.principal = Principal("ann", scopes="all")
    stepped_up = caller.ask(a, "tools/list")
    assert "bob-1" in [item["name"] for item in stepped_up.result["tools"]]
    assert stepped_up.notices == (["tools/list_changed"] if revision == OLD else [])


@pytest.mark.parametrize("rule", [own, None])
def test_a_change_made_in_a_task_is_announced_before_its_result_is_read(revision, rule):
    wire = Wire(revision, capabilities={"extensions": {"io.modelcontextprotocol/tasks": {}}}, principal=ANN)
    wire.world.put(tool(execution={"taskSupport": "optional"}))
    wire.read(after=1)
    call = wire.listen().start(task={})
    wire.hub.set_visibility(rule, now=wire.now)
    wire.world.wait(1)
    answer(wire.world)
    wire.read()
    wire.world.put(tool("ann-1"))
    sent = wire.respond(call, text())
    wire.request("tasks/get", taskId=call.task.record.id)
    answer(wire.world)
    assert [m for m in methods(sent + wire.read()) if "status" not in m] == [CHANGED, "response"]
