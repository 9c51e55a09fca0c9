import pytest

from mcp_core import InputRequired, Interceptor
from mcp_core.replicas.cluster import Cluster
from mcp_core.testing import Pair

from .fleet import NEW, OLD, QUESTION, Caller, text, tool

CHANGED = "tools/list_changed"


@pytest.mark.parametrize("everywhere", [False, True])
def test_a_burst_is_one_notice_on_every_replica(fleet, a, b, revision, everywhere):
    streams = [Caller(fleet, revision, a).listen(replica) for replica in (a, b)]
    for number in range(12):
        for replica in (a, b) if everywhere else (a,):
            replica.put(tool(f"t{number}"))
        fleet.advance(0.01)
    fleet.advance(5)
    assert [stream.notices for stream in streams] == [[CHANGED], [CHANGED]]


def test_a_change_on_a_hub_with_an_interceptor_reaches_the_other_replicas(fleet, a, b, revision):
    a.hub.intercept(Interceptor(), now=fleet.clock.now)
    stream = Caller(fleet, revision, b).listen(b)
    a.put(tool("new"))
    fleet.advance(5)
    assert stream.notices == [CHANGED]


def test_a_replica_that_shares_no_list_changes_still_shares_resource_updates(fleet, a, b, revision):
    a.cluster.shares_list_changes = False
    caller = Caller(fleet, revision, b)
    stream = caller.listen(b)
    if revision == OLD:
        caller.ask(b, "resources/subscribe", uri="note://a")
    a.put(tool("new"))
    a.hub.resource_updated("note://a", now=fleet.clock.now)
    fleet.advance(5)
    assert stream.notices == ["resources/updated"]


def test_a_replica_that_starts_is_no_news(fleet, a, revision):
    stream = Caller(fleet, revision, a).listen(a)
    fleet.start()
    fleet.advance(5)
    assert stream.notices == []


def test_an_update_reaches_a_subscriber_whose_stream_is_on_a_third_replica(fleet, a, b, revision):
    caller, c = Caller(fleet, revision, a), fleet.start()
    stream = caller.listen(c)
    if revision == OLD:
        caller.ask(b, "resources/subscribe", uri="note://a")
    for _ in range(5):
        a.hub.resource_updated("note://a", now=fleet.clock.now)
    fleet.advance(5)
    assert stream.notices == ["resources/updated"]
    assert caller.ask(b, "tools/list").notices == []


def test_a_change_made_in_a_call_comes_once_and_ahead_of_its_result(fleet, a, b):
    caller = Caller(fleet, OLD, a)
    stream, answer = caller.listen(a), caller.ask(b, "tools/call", name="work")
    b.put(tool("new"))
    b.respond(text("done"))
    fleet.advance(5)
    hinted = {**text("done"), "_meta": {"mcp-sansio/listsChanged": ["tools"]}}
    assert (answer.notices, answer.result, stream.notices) == ([CHANGED], hinted, [])


def test_a_notice_that_went_on_the_stream_is_not_repeated_by_other_replicas(fleet, a, b):
    caller = Caller(fleet, OLD, b)
    stream = caller.listen(a)
    for replica in (a, b):
        replica.put(tool("new"))
    fleet.advance(5)
    assert [stream.notices, caller.ask(b, "ping").notices, caller.ask(a, "ping").notices] == [
        [CHANGED],
        [],
        [],
    ]


def test_after_losing_the_bus_a_replica_has_its_clients_refetch(fleet, a, b, revision):
    stream = Caller(fleet, revision, a).listen(b)
    b.cluster.bus_restored(now=fleet.clock.now)
    fleet.advance(1)
    assert CHANGED in stream.notices


def test_a_change_that_could_not_be_published_is_made_up_for(fleet, a, b, revision):
    stream = Caller(fleet, revision, a).listen(b)
    fleet.store.failure = "it is down"
    a.put(tool("new"))
    fleet.advance(3)
    assert stream.notices == []
    fleet.store.failure = None
    fleet.advance(2)
    assert stream.notices.count(CHANGED) == 1


def test_new_code_announces_itself_ahead_of_its_first_response_and_only_then(fleet, a):
    caller = Caller(fleet, OLD, a)
    caller.ask(a, "tools/list")
    fleet.kill(a)

    def one_request(description, method):
        function = fleet.start(description)
        answer = caller.ask(function, method)
        fleet.kill(function)
        return answer.notices

    assert one_request("Works.", "ping") == []
    assert one_request("Works better.", "ping") == [CHANGED]
    assert one_request("Works better.", "ping") == []
    assert one_request("Works better.", "tools/list") == []
    assert one_request("Works.", "ping") == [CHANGED]


def test_a_client_that_relists_on_an_old_replica_is_told_again_but_not_in_a_loop(fleet, a):
    caller, new = Caller(fleet, OLD, a), fleet.start("Works better.")
    assert caller.ask(new, "ping").notices == [CHANGED]
    caller.ask(a, "tools/list")
    assert caller.ask(new, "ping").notices == []
    fleet.advance(10)
    assert caller.ask(new, "ping").notices == [CHANGED]


def test_a_stream_reopened_on_new_code_hears_at_once(fleet, a):
    caller = Caller(fleet, OLD, a)
    old = caller.listen(a)
    old.drop()
    fleet.kill(a)
    assert caller.listen(fleet.start("Works better."), old.events.last_id).notices == [CHANGED]


def second_round(fleet, first, second):
    caller = Caller(fleet, NEW, first)
    asked = caller.ask(first, "tools/call", name="work")
    first.respond(InputRequired({"q": QUESTION}, "kept"))
    return caller.ask(second, "tools/call", name="work", requestState=asked.result["requestState"])


def test_replicas_share_a_key_for_sealed_state_without_being_given_one(fleet, a, b):
    second_round(fleet, a, b)
    assert b.invoked[0].state == "kept"


def test_given_keys_rotate(fleet):
    old, new = b"o" * 32, b"n" * 32
    before, during, after = (fleet.start(state_keys=keys) for keys in ([old], [new, old], [new]))
    second_round(fleet, before, during)
    assert during.invoked[0].state == "kept"
    assert "Invalid requestState" in second_round(fleet, before, after).error["message"]


@pytest.mark.parametrize("notice", [CHANGED, "resources/updated"])
def test_word_of_a_notice_given_elsewhere_does_not_swallow_a_later_change(fleet, a, b, notice):
    def change(replica, name):
        if notice == CHANGED:
            replica.put(tool(name))
        else:
            replica.hub.resource_updated("note://a", now=fleet.clock.now)

    caller = Caller(fleet, OLD, a)
    caller.ask(a, "resources/subscribe", uri="note://a")
    stream, answer = caller.listen(a), caller.ask(b, "tools/call", name="work")
    change(b, "first")
    b.invoked[0].session.respond(b.invoked[0], text("done"), now=fleet.clock.now)
    change(a, "second")  # The bus has not brought that word yet.
    fleet.advance(5)
    assert (answer.notices, stream.notices) == ([notice], [notice])


def test_a_notice_on_the_stream_is_not_repeated_to_a_client_that_has_not_listed(fleet, a):
    caller = Caller(fleet, OLD, a)
    stream = caller.listen(a)
    a.put(tool("new"))
    fleet.advance(5)
    assert (stream.notices, caller.ask(a, "ping").notices) == ([CHANGED], [])


@pytest.mark.parametrize("killed", [False, True])
def test_a_client_whose_stream_elsewhere_is_gone_still_hears_of_changes(fleet, a, b, killed):
    caller = Caller(fleet, OLD, b)
    stream = caller.listen(a)
    fleet.kill(a) if killed else stream.drop()
    heard = []
    for name, requests in (("first", 2), ("second", 1)):
        b.put(tool(name))
        for _ in range(requests):
            fleet.advance(6)
            heard += caller.ask(b, "ping").notices
    assert heard == [CHANGED, CHANGED]


def test_the_testing_kit_serves_a_hub_that_is_a_replica():
    pair = Pair()
    Cluster(pair.hub, now=pair.now)
    pair.hub.resource_updated("note://a", now=pair.now)
    pair.advance(1)
    assert (list(pair.store.values), pair.hub.storage.idle) == (["state-key"], True)
