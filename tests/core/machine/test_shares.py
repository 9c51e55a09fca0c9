"""Each shared limit: a principal that is alone gets all of it and no more, and another is still served."""

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_core import Entry, InputRequired, Limits, Principal, Save, Violation
from mcp_core.machine.budget import Budget, memory_size
from mcp_core.machine.shares import Shares
from mcp_core.oauth.server import Protection, StaticTokens
from mcp_core.protocol.meta import RESERVE
from mcp_core.server.memory import Full, Memory
from tests.core.bindings.http_server.site import Site, encoded, hello, raw, rpc, stateless
from tests.core.machine.test_budgets import HALF, LIMIT, accept, assert_all_is_given_back, kept_by
from tests.core.server.transcript import CONFIRM, ERAS, NEW, OLD, Wire, World, text, tool

GREEDY, MODEST = Principal("greedy"), Principal("modest")
MIB = 1024 * 1024
TAKES_TASKS = {"extensions": {"io.modelcontextprotocol/tasks": {}}}


def call(site, who, **arguments):
    return site.modern("tools/call", {"principal": who}, name="t", arguments=arguments)


def callers(site):
    return [each.principal for each in site.invoked]


def refused(visit, limit):
    return visit.status is not None and f"limit {limit}" in visit.error()["message"]


def fill(shares, total, who):
    while shares.admits(total, 1, who):
        shares.note(1, who)
        total += 1
    return total


@given(st.integers(1, 500))
def test_one_principal_gets_exactly_the_limit_and_all_together_no_more_than_its_reserve(limit):
    shares = Shares(limit)
    total = fill(shares, 0, "first")
    assert (total, shares.admits(total, 1, "second")) == (limit, True)
    for who in range(200):
        total = fill(shares, total, who)
    assert total == limit + (limit + 3) // 4


def test_ten_greedy_principals_one_after_another_leave_room():
    shares, total = Shares(1024), 0
    for who in range(10):
        total = fill(shares, total, who)
    assert shares.admits(total, 1, MODEST)


def test_a_budget_remembers_nobody_who_holds_nothing():
    budget = Budget(Limits(), "server_bytes")
    budget.take(5, MODEST)
    budget.give_back(5, MODEST)
    assert (budget.used, budget.held) == (0, {})


def test_slow_calls_leave_a_slot_for_another_principal():
    site = Site()
    for _ in range(1030):
        call(site, GREEDY)
    call(site, MODEST)
    assert callers(site) == [GREEDY] * 1024 + [MODEST]
    site.assert_empty()


def test_principals_that_wait_take_turns():
    site, third = Site(running_calls=1), Principal("third")
    for who in (GREEDY, GREEDY, GREEDY, GREEDY, MODEST, third):
        call(site, who)
    for number in range(4):
        site.respond(site.invoked[number], text())
    assert callers(site) == [GREEDY, MODEST, GREEDY, third, GREEDY]


def test_a_principal_that_has_had_its_turn_goes_to_the_back():
    wire = Wire(OLD, running_calls=1)
    for id, who in enumerate([GREEDY] * 4 + [MODEST] * 2):
        wire.session.receive(rpc("tools/call", id + 100, name="t"), principal=who, now=0)
    wire.world.settle()
    for number in range(5):
        wire.respond(wire.world.invoked[number], text())
    assert callers(wire.world) == [GREEDY, GREEDY, MODEST, GREEDY, MODEST, GREEDY]


def test_callers_with_no_principal_count_as_one():
    site = Site(running_calls=8, waiting_calls=2)
    visits = [call(site, None) for _ in range(11)]
    assert (len(site.invoked), [refused(each, "waiting_calls") for each in visits[9:]]) == (8, [False, True])


def test_listens_leave_a_place_for_another_principal():
    site = Site(running_calls=8, waiting_calls=32)
    listens = [
        site.modern("subscriptions/listen", {"principal": GREEDY}, notifications={}) for _ in range(41)
    ]
    assert (listens[39].channel.streaming, refused(listens[40], "waiting_calls")) == (True, True)
    call(site, MODEST)
    assert callers(site) == [MODEST]
    site.assert_empty()


def test_a_principal_cannot_pass_the_others_by_asking_for_the_reserve():
    site = Site(running_calls=8)
    for _ in range(12):
        site.modern("tools/call", {"principal": GREEDY}, name="t", meta={RESERVE: True})
    assert len(site.invoked) == 8


def test_a_call_from_the_reserve_passes_the_queue_once_its_peer_reads_again():
    wire = Wire(OLD, running_calls=4)
    for _ in range(6):
        wire.request("tools/call", name="t")
    wire.session.link.congested = True
    wire.session.receive(rpc("tools/call", "late", name="t", _meta={RESERVE: True}), now=0)
    wire.session.link.congested = False
    wire.session.resume(now=0)
    wire.world.settle()
    assert [each.id for each in wire.world.invoked[4:]] == ["late"]


def test_a_connection_that_asks_for_the_reserve_gets_no_more_than_that():
    wire = Wire(OLD, running_calls=8)
    for _ in range(20):
        wire.request("tools/call", name="t", meta={RESERVE: True})
    assert len(wire.world.invoked) == 10


@pytest.mark.parametrize("revision", ERAS)
def test_long_tasks_leave_a_slot_and_a_place_for_another_principal(revision):
    world = World(limits={"running_calls": 8, "tasks": 16})
    world.put(tool(execution={"taskSupport": "required"}))
    greedy, modest = (Wire(revision, world, TAKES_TASKS, who) for who in (GREEDY, MODEST))
    for _ in range(16):
        greedy.result("tools/call", name="t", task={}, meta={RESERVE: True})
    assert "limit tasks" in greedy.error("tools/call", name="t", task={})["message"]
    modest.result("tools/call", name="t", task={})
    assert callers(world) == [GREEDY] * 8 + [MODEST]
    assert_all_is_given_back(world.hub)


def test_a_call_that_goes_on_as_a_task_counts_against_its_principal():
    world = World(limits={"running_calls": 8})
    item = tool("late", execution={"taskSupport": "optional"}).item
    world.put(Entry("tools", item, ask_first=True))
    world.put(tool(execution={"taskSupport": "required"}))
    greedy, modest = (Wire(NEW, world, TAKES_TASKS, who) for who in (GREEDY, MODEST))
    for _ in range(8):
        greedy.session.start_task(greedy.start(name="late"), now=0)
        greedy.read()
    for wire in (greedy, modest):
        wire.result("tools/call", name="t")
    assert callers(world) == [GREEDY] * 8 + [MODEST]


def test_finished_tasks_leave_room_in_the_store_for_another_owner():
    store = Memory(LIMIT)
    for key in "ab":
        store.perform(Save(f"task/greedy/{key}", HALF.encode(), 60), 0)
    with pytest.raises(Full):
        store.perform(Save("task/greedy/c", bytes(10_000), 60), 0)
    store.perform(Save("task/modest/c", bytes(10_000), 60), 0)


def test_stalled_uploads_leave_room_for_another_principal():
    site = Site(upload_bytes=8 * MIB)
    uploads = [site.open(principal=GREEDY).send(bytes(MIB)) for _ in range(9)]
    assert [refused(each, "upload_bytes") for each in uploads] == [False] * 8 + [True]
    call(site, MODEST, text=HALF)
    assert callers(site) == [MODEST]
    site.assert_empty()


def test_heads_that_never_end_count_as_uploads():
    site = Site(upload_bytes=LIMIT)
    sockets = [site.connect(b"POST /mcp HTTP/1.1\r\npad: " + HALF.encode()) for _ in range(3)]
    assert [each.channel.aborted for each in sockets] == [False, False, True]
    site.assert_empty()


def test_long_heads_count_for_as_long_as_their_streams_last():
    site = Site(upload_bytes=LIMIT)
    sockets = [site.connect(raw(line="GET /sse HTTP/1.1", pad=HALF)) for _ in range(3)]
    assert [each.channel.aborted for each in sockets] == [False, False, True]
    site.assert_empty()


def test_requests_that_wait_behind_unread_output_count_with_it():
    world, message = (
        World(limits={"server_bytes": 4 * LIMIT, "outbox_bytes": 1000}),
        rpc("ping", pad=[{}] * 2000),
    )
    wires = [Wire(OLD, world) for _ in range(3)]
    for wire in wires:
        wire.feed(encoded(rpc("ping", HALF)) + b"\n" + encoded(message) + b"\n")
    assert [each.pipe.aborted for each in wires] == [True, True, False]


def test_websocket_messages_that_never_end_count_as_uploads():
    site, key = Site(upload_bytes=LIMIT), "A" * 22 + "=="
    options = {"connection": "upgrade", "upgrade": "websocket", "sec_websocket_version": "13"}
    sockets = [
        site.connect(raw(line="GET /mcp HTTP/1.1", sec_websocket_key=key, **options)) for _ in range(3)
    ]
    for socket in sockets:
        socket.send(b"\x01\xfe" + len(HALF).to_bytes(2) + bytes(4) + HALF.encode())
    assert [each.channel.aborted for each in sockets] == [False, False, True]
    site.assert_empty()


def test_idle_sessions_leave_a_place_for_another_principal():
    site = Site(http_sessions=8)
    visits = [site.post(hello(), principal=GREEDY) for _ in range(9)]
    assert [each.status for each in visits] == [200] * 8 + [503]
    assert site.post(hello(), principal=MODEST).status == 200
    assert site.ask("GET", target="/sse", principal=MODEST).status == 503
    site.ask("DELETE", principal=GREEDY, mcp_session_id=visits[0].headers["mcp-session-id"])
    assert site.ask("GET", target="/sse", principal=Principal("third")).status == 200
    site.assert_empty()


def protected(**limits):
    tokens = StaticTokens({name * 4: name for name in ("greedy", "modest")})
    return Site({"protection": Protection(tokens)}, **limits)


def visit_as(site, name):
    message, headers = stateless("tools/list")
    return site.connect(raw(message, authorization=f"Bearer {name * 4}", **headers))


def test_connections_leave_a_place_for_another_principal():
    site = protected(http_connections=8)
    for number in range(12):
        socket = visit_as(site, "greedy")
        [response] = socket.responses()
        assert (response.status, "connection" in response.headers) == (
            (200, False) if number < 8 else (503, True)
        )
    assert visit_as(site, "modest").statuses() == [200]
    site.assert_empty()


def test_connections_that_show_no_token_give_way_oldest_first():
    site = protected(http_connections=8)
    known, silent = visit_as(site, "greedy"), [site.connect() for _ in range(12)]
    assert visit_as(site, "modest").statuses() == [200]
    assert [each.channel.aborted for each in (known, *silent)] == [False] + [True] * 4 + [False] * 8
    site.assert_empty()


@pytest.mark.parametrize(
    ("method", "params"),
    [
        ("tools/call", {"name": "t", "arguments": {"text": "x" * 9000}}),
        ("subscriptions/listen", {"notifications": {"resourceSubscriptions": ["a://" + "x" * 9000]}}),
        ("tools/call", {"name": "job", "arguments": {"text": "x" * 9000}}),
    ],
)
def test_each_budget_of_bytes_leaves_room_for_another_principal(method, params):
    world = World(limits={"server_bytes": LIMIT})
    world.put(tool("job", execution={"taskSupport": "required"}))
    greedy, modest = (Wire(NEW, world, TAKES_TASKS, who) for who in (GREEDY, MODEST))
    refusals = []
    for wire in [greedy] * 12 + [modest]:
        wire.request(method, **params)
        refusals.append([message["error"]["data"] for message in wire.read() if "error" in message])
    assert refusals[-2:] == [[{"limit": "server_bytes"}], []]
    assert_all_is_given_back(world.hub)


# Memory.


@pytest.mark.parametrize(
    "item", ["{}", "[]", "[[[]]]", '{"k%d":1}', "1.5", '"ab"', '"\U0001f600' + "x" * 500 + '"'], ids=range(7)
)
def test_a_decoded_value_counts_for_at_least_its_memory(item):
    data, kept = "[" + ",".join(item.replace("%d", str(n)) for n in range(5000)) + "]", []
    data = data.encode()
    assert kept_by(lambda: kept.append(orjson.loads(data))) <= memory_size(kept[0])


def test_open_requests_count_for_their_memory_and_not_their_text():
    site = Site(server_bytes=16 * MIB)
    visits = [call(site, GREEDY, pad=[{}] * 50_000) for _ in range(3)]
    assert [refused(each, "server_bytes") for each in visits] == [False, False, True]


def test_answers_count_for_their_memory_and_are_given_back():
    wire = Wire(OLD, principal=GREEDY, server_bytes=LIMIT)
    [asked] = wire.respond(wire.start(), InputRequired({"q": CONFIRM}))
    wire.send({"id": asked["id"], "result": {**accept("yes"), "pad": [[]] * 2000}})
    assert "limit server_bytes" in wire.one()["error"]["message"]
    assert_all_is_given_back(wire.hub)


def answered(site, who):
    visit = call(site, who)
    site.respond(site.invoked[-1], text(HALF))
    return visit


def test_unread_responses_are_bounded_for_the_whole_server_and_the_oldest_go():
    site = Site(server_bytes=LIMIT)
    visits = [answered(site, None) for _ in range(4)]
    assert [each.channel.aborted for each in visits] == [True, True, False, False]
    assert sum(isinstance(each, Violation) and "server_bytes" in each.detail for each in site.actions) == 2
    assert visits[3].messages()[0]["result"]["content"] == text(HALF)["content"]
    site.assert_empty()


def test_whoever_leaves_the_most_unread_makes_room_for_the_others():
    site = Site(server_bytes=2 * LIMIT)
    first, greedy, last = (
        answered(site, MODEST),
        [answered(site, GREEDY) for _ in range(6)],
        answered(site, MODEST),
    )
    assert [each.channel.aborted for each in (first, greedy[0], last)] == [False, True, False]
    site.assert_empty()


def test_responses_that_are_read_do_not_count():
    world = World(limits={"server_bytes": LIMIT})
    for wire in [Wire(OLD, world) for _ in range(5)]:
        assert len(wire.respond(wire.start(), text(HALF))) == 1
    assert world.hub.budgets.unread.used == 0


def test_the_unread_output_of_pipes_is_bounded_together():
    world = World(limits={"server_bytes": LIMIT})
    wires = [Wire(OLD, world) for _ in range(2)]
    for wire in wires:
        wire.session.respond(wire.start(), text(HALF), now=0)
    assert [each.pipe.aborted for each in wires] == [True, False]


def test_notices_that_wait_for_a_stream_are_bounded_together():
    site = Site(server_bytes=2 * LIMIT)
    ids = [site.post(hello()).headers["mcp-session-id"] for _ in range(3)]
    for id in ids:
        site.post(rpc("resources/subscribe", uri="a://b"), mcp_session_id=id)
    site.hub.resource_updated(f"a://b/{HALF}", now=0)
    site.wait(1)
    assert [len(site.ask("GET", mcp_session_id=id).messages()) for id in ids] == [0, 1, 1]
    site.assert_empty()
