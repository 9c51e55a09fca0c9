"""Each table that a peer can fill is limited in bytes: what fits is taken, and a refusal names the limit."""

import json
import tracemalloc

import attrs
import pytest

from mcp_core import Asked, ElicitationCompleted, InputRequired, LimitExceeded, RemoteError, Violation
from mcp_core.machine.budget import json_size
from tests.core.bindings.http_server.site import Session, Site, hello, rpc
from tests.core.client import script, test_tasks
from tests.core.gateway import test_questions as rounds
from tests.core.gateway import world as gateways
from tests.core.replicas.fleet import Caller, Fleet
from tests.core.server.test_tasks import begin, connect, status
from tests.core.server.transcript import CONFIRM, ERAS, NEW, OLD, Wire, World, text, tool

LIMIT = 100_000
HALF = "x" * 46_000
"""Two fit within the limit, with what surrounds them, and three do not."""
BATCHES = "2025-03-26"
eras = pytest.mark.parametrize("revision", ERAS)


def names(error, limit):
    return error["data"] == {"limit": limit} and f"limit {limit}, which is {LIMIT}" in error["message"]


def assert_all_is_given_back(hub):
    hub.close(now=hub.agenda.now)
    assert [budget.used for budget in vars(hub.budgets).values()] == [0] * 5
    assert not any(budget.held for budget in vars(hub.budgets).values())


def accept(word):
    return {"action": "accept", "content": {"word": word}}


def kept_by(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()


# A server.


def test_stateless_clients_share_the_servers_bytes_and_not_one_connections():
    site = Site(connection_bytes=LIMIT // 2, server_bytes=LIMIT)
    site.put(tool())
    visits = [site.modern("tools/call", name="t", arguments={"text": HALF[:43_000]}) for _ in range(3)]
    assert len(site.invoked) == 2
    assert names(visits[2].error(), "server_bytes")


@eras
def test_more_connections_do_not_buy_more_room_for_open_requests(revision):
    world = World(limits={"server_bytes": LIMIT})
    a, b, c = (Wire(revision, world) for _ in range(3))
    first, _ = a.start(arguments={"x": HALF}), b.start(arguments={"x": HALF})
    assert names(c.error("tools/call", name="t", arguments={"x": HALF}), "server_bytes")
    a.respond(first, text())
    c.start(arguments={"x": HALF})
    assert_all_is_given_back(world.hub)


def test_small_requests_count_for_what_they_cost():
    wire = Wire(OLD, server_bytes=LIMIT)
    for _ in range(100):
        wire.request("tools/call", name="t")
    assert len(wire.world.invoked) == 75
    assert names(wire.read()[-1]["error"], "server_bytes")


def introduce(site, **info):
    message = hello()
    message["params"]["clientInfo"] |= info
    return site.post(message)


def test_handshakes_share_a_budget_that_does_not_hold_up_calls():
    site = Site(server_bytes=LIMIT)
    session = Session(site)
    first, second, third = (introduce(site, icons=[{"src": f"data:,{HALF}"}]) for _ in range(3))
    assert "result" in second.messages()[0]
    assert names(third.error(), "server_bytes")
    assert ("mcp-session-id" in third.headers, len(site.http.sessions)) == (False, 3)
    session.post(rpc("tools/call", name="t", arguments={"x": HALF}))
    assert len(site.invoked) == 1
    site.ask("DELETE", mcp_session_id=first.headers["mcp-session-id"])
    assert "result" in introduce(site, title=HALF).messages()[0]
    assert_all_is_given_back(site.hub)


def test_tiny_values_count_for_their_memory_where_they_are_kept_long():
    wire, pad = connect(NEW, server_bytes=LIMIT), [[]] * 2000
    assert names(introduce(Site(server_bytes=LIMIT), pad=pad).error(), "server_bytes")
    assert names(wire.error("subscriptions/listen", notifications={}, pad=pad), "server_bytes")
    assert names(wire.error("tools/call", name="t", arguments={"pad": pad}), "server_bytes")


def test_a_replaced_handshake_counts_only_while_calls_may_hold_it():
    wire = Wire(OLD, server_bytes=LIMIT)
    again = {"protocolVersion": OLD, "capabilities": {}, "clientInfo": {"name": HALF, "version": "1"}}
    for _ in range(3):
        wire.result("initialize", **again)
    wire.start()
    wire.result("initialize", **again)
    assert names(wire.error("initialize", **again), "server_bytes")
    assert_all_is_given_back(wire.hub)


def test_the_subscriptions_of_all_sessions_share_a_budget():
    world = World(limits={"server_bytes": LIMIT})
    a, _ = (Wire(era, world).listen(resourceSubscriptions=[f"a://{HALF}"]) for era in ERAS)
    c = Wire(OLD, world)
    assert names(c.error("resources/subscribe", uri=f"b://{HALF}"), "server_bytes")
    a.result("resources/unsubscribe", uri=f"a://{HALF}")
    assert c.result("resources/subscribe", uri=f"b://{HALF}") == {}
    assert_all_is_given_back(world.hub)


def test_answers_count_as_part_of_their_call():
    wire = Wire(OLD, connection_bytes=LIMIT)
    call = wire.start()
    for key in "abc":
        [asked] = wire.respond(call, InputRequired({key: CONFIRM}))
        wire.send({"id": asked["id"], "result": accept(HALF)})
    assert list(call.answers) == ["a", "b"]
    assert names(wire.one()["error"], "connection_bytes")
    wire.start(arguments={"x": HALF * 2})


@eras
def test_a_tasks_request_counts_until_the_task_ends(revision):
    wire = connect(revision, server_bytes=LIMIT)
    (first, _), _ = (begin(wire, arguments={"x": HALF}) for _ in range(2))
    assert names(wire.error("tools/call", name="t", task={}, arguments={"x": HALF}), "server_bytes")
    wire.respond(first, text())
    begin(wire, arguments={"x": HALF})
    assert_all_is_given_back(wire.hub)


def test_a_task_counts_the_handshake_that_it_keeps():
    wire = connect(OLD, server_bytes=LIMIT)
    wire.result("initialize", protocolVersion=OLD, capabilities={}, clientInfo={"name": HALF, "version": "1"})
    begin(wire), begin(wire)
    assert names(wire.error("tools/call", name="t", task={}), "server_bytes")


def test_answers_count_as_part_of_their_task():
    wire = connect(NEW, server_bytes=LIMIT)
    call, id = begin(wire)
    for key in "abc":
        wire.respond(call, InputRequired({key: CONFIRM}))
        wire.result("tasks/update", taskId=id, inputResponses={key: accept(HALF)})
    assert list(call.answers) == ["a", "b"]
    assert names(wire.result("tasks/get", taskId=id)["error"], "server_bytes")
    assert_all_is_given_back(wire.hub)


@eras
def test_results_that_the_store_would_not_take_do_not_pile_up(revision):
    wire = connect(revision, server_bytes=LIMIT)
    tasks = [begin(wire) for _ in range(3)]
    wire.world.store_state = "down"
    for call, _ in tasks:
        wire.respond(call, text(HALF))
    assert [status(wire, id) for _, id in tasks] == ["completed", "completed", "failed"]
    assert "limit server_bytes" in wire.result("tasks/get", taskId=tasks[2][1])["statusMessage"]
    assert_all_is_given_back(wire.hub)


def send_batch(wire, *messages):
    wire.revision = None  # The transcript checks single messages only.
    wire.feed(json.dumps(messages).encode() + b"\n")


def test_a_batch_counts_whole_until_its_last_member_ends():
    wire = Wire(BATCHES, connection_bytes=LIMIT)
    for _ in range(3):
        send_batch(wire, rpc("tools/call", name="t", arguments={"x": HALF}), *[rpc("x/note", None)] * 9)
    assert "limit connection_bytes" in wire.one()["error"]["message"]
    first, _ = wire.world.invoked
    wire.respond(first, text())
    wire.start(arguments={"x": HALF})
    assert_all_is_given_back(wire.hub)


def test_the_responses_that_a_batch_holds_back_are_limited():
    wire = Wire(BATCHES, World(limits={"connection_bytes": LIMIT}))
    send_batch(wire, *(rpc("tools/call", id, name="t") for id in range(3)))
    *_, [responses] = (wire.respond(call, text(HALF)) for call in wire.world.invoked)
    assert [(each["id"], "result" in each) for each in responses] == [(0, True), (1, True), (2, False)]
    assert names(responses[2]["error"], "connection_bytes")
    wire.start(arguments={"x": HALF * 2})


def test_a_replica_with_no_room_for_a_session_leaves_it_to_the_others():
    fleet = Fleet()
    roomy = fleet.start()
    fleet.limits = attrs.evolve(fleet.limits, server_bytes=LIMIT)
    small, caller = fleet.start(), Caller(fleet, OLD, roomy)
    for name in "abc":
        assert caller.ask(small, "ping").status == 200
        caller.ask(roomy, "resources/subscribe", uri=f"{name}://{HALF}")
    refused = caller.ask(small, "ping")
    assert (refused.status, "limit server_bytes" in refused.error["message"]) == (503, True)
    assert (small.http.sessions, small.hub.budgets.sessions.used) == ({}, 0)
    assert caller.ask(roomy, "ping").status == 200


# A client.


@pytest.mark.parametrize(("more", "listed", "stale"), [(None, "abc", False), ("4", "abc", True)])
def test_paging_stops_at_the_limit_on_bytes(more, listed, stale):
    s = script.connected(OLD, script.LIVE, limits={"list_bytes": LIMIT})
    call = s.do("read_list", "tools")
    for name, cursor in zip("abc", ("2", "3", more), strict=True):
        s.page(script.tool(name, description=HALF), nextCursor=cursor)
    assert (script.names(call), call.outcome["stale"], s.sent()) == (list(listed), stale, [])
    assert ["limit list_bytes" in violation.detail for violation in s.seen(Violation)] == [True] * stale


def askable(revision, **limits):
    return script.connected(revision, capabilities=script.ASKABLE, limits=limits)


def form(message="Sure?"):
    return {"method": "elicitation/create", "params": {**script.FORM, "message": message}}


def test_open_questions_count_with_their_ids():
    s = askable(OLD, connection_bytes=LIMIT)
    s.say(id=1, **form(HALF))
    s.say(id=HALF, **form())
    s.say(id=3, **form(HALF))
    assert names(s.one()["error"], "connection_bytes")
    s.notify("cancelled", requestId=1)
    s.say(id=4, **form(HALF))
    assert (len(s.seen(Asked)), s.sent()) == (3, [])


def test_the_questions_of_rounds_count_across_calls():
    s = askable(NEW, connection_bytes=LIMIT)
    calls = [s.do("call_tool", "a") for _ in range(3)]
    for request in s.sent("tools/call"):
        s.answer(request, resultType="input_required", inputRequests={"q": form(HALF)})
    assert [type(call.outcome) for call in calls] == [type(None), type(None), LimitExceeded]
    assert "limit connection_bytes" in str(calls[2].outcome)


def test_a_batch_that_waits_for_an_answer_counts_until_its_server_is_gone():
    s = askable(BATCHES, connection_bytes=LIMIT)
    sample = {"jsonrpc": "2.0", **gateways.question("sampling")}
    for id in range(3):
        s.do("receive", [rpc("ping", "x" * 23_000), {**sample, "id": id}])
    assert len(s.seen(Asked)) == 2
    assert "limit connection_bytes" in s.seen(Violation)[0].detail
    s.do("connection_lost", "it died")
    assert s.client.questions.budget.used == 0


def test_the_keys_of_a_tasks_questions_are_limited():
    s, call = test_tasks.calling(NEW, limits={"connection_bytes": LIMIT})
    test_tasks.create(s)
    for key in "abc":
        assert call.outcome is None
        s.wait(2)
        s.answer("tasks/get", test_tasks.state("input_required", inputRequests={key + HALF: form()}))
    assert "limit connection_bytes" in str(call.outcome)


def link(id):
    params = {"mode": "url", "message": "Go", "url": "https://example.com/", "elicitationId": id}
    return {"method": "elicitation/create", "params": params}


def test_an_elicitation_is_recognised_without_keeping_its_id():
    s, wire = askable(OLD), Wire(OLD)

    def visit():
        for n in range(20):
            s.say(id=n, **link(f"\ud800{n}{HALF}"))
            s.notify("cancelled", requestId=n)
            s.seen(object)
            wire.session.remember_elicitation(f"{n}{HALF}")

    assert kept_by(visit) < LIMIT
    s.notify("elicitation/complete", elicitationId=f"\ud8007{HALF}")
    wire.hub.complete_elicitation(f"7{HALF}", now=0)
    assert len(s.seen(ElicitationCompleted)) == len(wire.read()) == 1


def test_a_value_that_json_cannot_hold_still_has_a_size():
    assert json_size([float("nan"), HALF]) > len(HALF)


# A gateway.


@pytest.fixture
def world():
    world = gateways.World()
    world.server("a", OLD)
    yield world
    world.check_close()


def test_a_call_counts_between_its_rounds(world):
    world.start(limits={"server_bytes": LIMIT})
    host, server, calls = world.host(NEW), world.servers["a"], []

    def ask():
        calls.append(rounds.raw_call(host, arguments={"x": HALF}))
        server.do("respond", server.held.pop(), InputRequired({"q": gateways.question("elicitation")}))
        return world.wait(calls[-1])

    assert ask()["resultType"] == ask()["resultType"] == "input_required"
    with pytest.raises(RemoteError, match="limit server_bytes"):
        ask()
    world.advance(901)
    assert ask()["resultType"] == "input_required"


def test_questions_that_are_withdrawn_between_rounds_are_not_kept(world):
    call, server = rounds.raw_call(world.host(NEW)), world.servers["a"]
    server.write({"id": "first", **gateways.question("elicitation")})
    world.wait(call)
    for id in range(5):
        server.write({"id": id, **gateways.question("elicitation")})
        server.write({"method": "notifications/cancelled", "params": {"requestId": id}})
    [relay] = world.gateway.waiting.values()
    assert len(relay._unasked) <= 1


def test_a_subscription_for_which_there_is_no_room_is_not_kept_at_the_backend(world):
    server = world.servers["a"]
    server.resource("x://{name}")
    world.start(limits={"connection_bytes": LIMIT})
    host = world.host(OLD)
    host.get("subscribe", f"x://a{HALF}"), host.get("subscribe", f"x://b{HALF}")
    with pytest.raises(RemoteError, match="limit connection_bytes"):
        host.get("subscribe", f"x://c{HALF}")
    assert [uri[4] for uri in server.watched] == ["a", "b"]
