import json
import pickle

import pytest

from mcp_core.errors import Misuse, ProtocolError, ResourceNotFound, ToolError, UrlElicitationRequired
from mcp_core.limits import Limits
from mcp_core.protocol.schemas import Schema
from tests.core.server.transcript import ALL, ERAS, KEY, NEW, OLD, Wire, methods, text, tool

eras = pytest.mark.parametrize("revision", ERAS)
TOKEN = {"progressToken": "p"}


def values(messages):
    return [message["params"]["progress"] for message in messages if "method" in message]


@pytest.mark.parametrize("revision", ALL)
def test_big_integers_half_emoji_and_unknown_fields_pass_both_ways(revision):
    wire, odd = Wire(revision), {"n": 2**70 + 1, "s": "\ud83d", "none": None}
    wire.world.put(tool(inputSchema={"type": "object", "properties": {"s": {"type": "string"}}}))
    call = wire.start(arguments=odd)
    assert call.arguments == odd
    assert wire.respond(call, {**text(), "odd": odd})[0]["result"]["odd"] == odd


@eras
def test_bad_arguments_are_a_short_tool_error_and_an_unknown_tool_a_protocol_error(revision):
    wire = Wire(revision)
    wire.world.put(tool(inputSchema={"type": "object", "properties": {"n": {"type": "integer"}}}))
    result = wire.result("tools/call", name="t", arguments={"n": "\ud83d" + "x" * 9999})
    said = result["content"][0]["text"]
    assert result["isError"] and "n: " in said and "integer" in said and len(said) < 400
    assert wire.error("tools/call", name="nope")["code"] == wire.error("tools/call")["code"] == -32602


@eras
def test_a_cancelled_call_is_aborted_and_nothing_more_is_sent_for_it(revision):
    wire = Wire(revision)
    call = wire.start(meta=TOKEN)
    wire.cancel(call.id)
    wire.session.progress(call, 1, now=0)
    wire.session.log(call, "error", "x", now=0)
    assert wire.respond(call, text()) == [] and wire.world.aborted == [call]
    assert "result" in wire.respond(wire.start(), text())[0]


@pytest.mark.parametrize("id", [True, 1.0, "1", None, [1], "twice"])
def test_a_cancel_that_names_no_single_call_is_ignored(id):
    wire = Wire(NEW)
    calls = [wire.start(id=id) for id in (1, "twice", "twice")]
    wire.cancel(id)
    assert [len(wire.respond(call, text())) for call in calls] == [1, 1, 1]


@eras
def test_progress_starts_at_zero_only_rises_and_needs_a_token(revision):
    wire = Wire(revision)
    for call in (wire.start(meta=TOKEN), wire.start()):
        for value in (0, 0, 2, 1, 3):
            wire.session.progress(call, value, now=0, total=3, message="m")
    assert values(wire.read()) == [0, 2, 3]
    with pytest.raises(Misuse):
        wire.session.progress(call, float("nan"), now=0)


@eras
def test_progress_is_rate_limited_and_its_last_value_precedes_the_result(revision):
    wire = Wire(revision)
    call = wire.start(meta=TOKEN)
    for value in range(100):
        wire.session.progress(call, value, now=0)
    assert values(wire.read()) == list(range(10))
    assert values(wire.read(after=0.05)) == [99]
    wire.session.progress(call, 100, now=wire.now)
    last, result = wire.respond(call, text())
    assert values([last]) == [100] and "result" in result
    assert wire.hub.deadline() is None


def test_a_token_or_id_that_fills_a_message_cannot_make_the_server_raise_or_hang():
    wire = Wire(OLD, message_bytes=1000)
    call = wire.start(meta={"progressToken": "p" * 850})
    wire.session.progress(call, 1, now=0, message="m" * 200)
    assert values(wire.read()) == [1]
    call = wire.start(id="i" * 900)
    assert "message_bytes" in wire.respond(call, ToolError("e" * 99))[0]["error"]["message"]
    assert "message_bytes" in wire.error("tools/list", id="i" * 930)["message"]


@pytest.mark.parametrize(
    "outcome",
    [None, {}, {"content": ["x"]}, text("x" * 2000), {**text(), "n": float("nan")}, {**text(), "s": {1}}],
)
def test_an_outcome_that_cannot_be_sent_raises_and_leaves_the_call_open(outcome):
    wire = Wire(OLD, message_bytes=1000)
    call = wire.start()
    with pytest.raises(Misuse):
        wire.respond(call, outcome)
    assert wire.respond(call, ToolError("no"))[0]["result"] == {**text("no"), "isError": True}
    with pytest.raises(Misuse):
        wire.respond(call, text())


@pytest.mark.parametrize(
    ("code", "stateless"), [(-32002, -32602), (-32042, -32603), (-32050, -32603), (7, 7)]
)
def test_a_removed_or_reserved_error_code_is_never_sent_in_the_stateless_era(code, stateless):
    wire = Wire(NEW)
    assert wire.respond(wire.start(), ProtocolError(code, "no"))[0]["error"]["code"] == stateless


@eras
def test_saturated_handlers_queue_then_refuse_and_cancels_still_get_through(revision):
    wire = Wire(revision, running_calls=1, waiting_calls=2)
    first = wire.start()
    for id in "ab":
        wire.request("tools/call", id=id, name="t")
    assert wire.error("tools/call", name="t")["data"] == {"limit": "waiting_calls"}
    wire.cancel("a")
    wire.cancel(first.id)
    assert [call.id for call in wire.world.invoked] == [first.id, "b"]


def test_the_byte_budget_is_given_back_when_a_call_ends():
    wire, big = Wire(OLD, connection_bytes=1000), {"x": "x" * 600}
    call = wire.start(arguments=big)
    assert wire.error("tools/call", name="t", arguments=big)["data"] == {"limit": "connection_bytes"}
    wire.respond(call, text())
    assert wire.start(arguments=big).arguments == big


def test_a_client_that_stops_reading_costs_bounded_memory_and_loses_nothing():
    wire = Wire(OLD, outbox_bytes=10_000)
    for _ in range(100):
        wire.request("tools/call", name="t")
        while wire.world.invoked:
            wire.session.respond(wire.world.invoked.pop(), text("x" * 5000), now=0)
    assert wire.pipe.outbox.size < 16_000 and not wire.pipe.wants_data
    replies = wire.read()
    while wire.world.invoked:
        replies += wire.respond(wire.world.invoked.pop(), text())
    assert sorted(reply["id"] for reply in replies) == list(range(2, 102))


def test_while_congested_logs_are_dropped_and_the_newest_progress_wins():
    wire = Wire(OLD, outbox_bytes=1000)
    call = wire.start(meta=TOKEN)
    wire.session.respond(wire.start(), text("x" * 1000), now=0)
    for value in range(5):
        wire.session.log(call, "error", value, now=0)
        wire.session.progress(call, value, now=0)
    _, *rest = wire.respond(call, text())
    assert methods(rest) == ["notifications/progress", "response"] and values(rest) == [4]


@eras
def test_logs_are_filtered_by_the_level_that_the_client_chose(revision):
    wire = Wire(revision)
    if revision == OLD:
        wire.result("logging/setLevel", level="error")
    call = wire.start(meta={KEY + "logLevel": "error"} if revision == NEW else None)
    for level in ("warning", "error"):
        wire.session.log(call, level, "x", now=0, logger="db")
    assert wire.one()["params"] == {"level": "error", "data": "x", "logger": "db"}
    with pytest.raises(Misuse):
        wire.session.log(call, "loud", "x", now=0)


def test_a_stateless_request_with_no_level_gets_no_logs():
    wire = Wire(NEW)
    wire.session.log(wire.start(), "emergency", "x", now=0)
    assert wire.read() == []


@eras
def test_an_extension_serves_only_clients_that_declare_it_until_it_is_withdrawn(revision):
    wire = Wire(revision, capabilities={"extensions" if revision == NEW else "experimental": {"a.b/x": {}}})
    wire.hub.set_extension("a.b/x", {"depth": 1})
    wire.hub.set_method("a.b/find", "target", extension="a.b/x")
    call = wire.start("a.b/find")
    wire.session.notify(call, "notifications/a.b/found", {"n": 1}, now=0)
    assert methods(wire.respond(call, {})) == ["notifications/a.b/found", "response"]
    other = Wire(revision, wire.world)
    hello = other.result("server/discover") if revision == NEW else other.hello
    assert hello["capabilities"]["extensions"]["a.b/x"] == {"depth": 1}
    assert other.error("a.b/find")["code"] == -32021
    wire.hub.set_extension("a.b/x", None)
    assert wire.error("a.b/find")["code"] == -32601


@pytest.mark.parametrize("name", ["bare", "tools/", "notifications/tools/list_changed"])
def test_extension_names_need_a_namespace_of_their_own(name):
    hub = Wire().hub
    with pytest.raises(Misuse):
        hub.set_method(name, "target")
    with pytest.raises(Misuse):
        hub.set_extension(name, {})


def test_reading_resumes_when_a_small_write_follows_the_one_that_congested_the_pipe():
    wire = Wire(OLD, outbox_bytes=1000)
    big, small = wire.start(), wire.start()
    wire.session.respond(big, text("x" * 1000), now=0)
    assert wire.pipe.data_to_send(now=0) and not wire.pipe.wants_data
    wire.respond(small, text())
    assert wire.pipe.wants_data


def test_a_schema_past_the_limit_is_refused():
    schema = {"type": "object", "properties": {name: {} for name in "abc"}}
    with pytest.raises(Misuse, match="schema_nodes"):
        Schema(schema, Limits(schema_nodes=4))


@pytest.mark.parametrize("limits", [{"running_calls": 1e3}, {"nesting": 0}, {"call_timeout": "5"}])
def test_a_limit_of_the_wrong_kind_is_refused_when_it_is_set(limits):
    with pytest.raises(Misuse, match=f"the limit {next(iter(limits))} must be"):
        Limits(**limits)


@pytest.mark.parametrize(
    "error", [ProtocolError(7, "no", [1]), ResourceNotFound("a://b"), UrlElicitationRequired("Go", "a://b")]
)
def test_a_handlers_error_can_come_back_from_another_process(error):
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))


def test_handlers_that_have_not_begun_wait_for_a_client_that_has_stopped_reading():
    wire = Wire(OLD, outbox_bytes=1000)
    first, cancelled, *rest = (wire.start() for _ in range(100))
    assert not wire.session.postpone(first, now=0)
    wire.session.respond(first, text("x" * 1000), now=0)
    assert all(wire.session.postpone(call, now=0) for call in (cancelled, *rest))
    wire.world.invoked.clear()
    wire.session.abort(cancelled, "gone", now=0)
    wire.request("tools/call", "late", name="t")
    wire.world.wait(1)
    assert wire.world.invoked == []
    wire.read()
    assert wire.world.invoked == rest[:32]
    wire.world.wait(0)
    assert [call.id for call in wire.world.invoked[:98] if call in rest] == [call.id for call in rest]
    assert [call.id for call in wire.world.invoked[98:]] == ["late"] and wire.hub.deadline() is None


def test_closing_starts_no_handler_that_was_postponed():
    wire = Wire(OLD, outbox_bytes=1000)
    first, *rest = (wire.start() for _ in range(50))
    wire.session.respond(first, text("x" * 1000), now=0)
    assert all(wire.session.postpone(call, now=0) for call in rest)
    wire.read()
    wire.world.invoked.clear()
    wire.pipe.connection_lost("gone", now=0)
    assert wire.hub.deadline() is None and all(call.aborted for call in rest)
    wire.world.settle()
    assert wire.world.invoked == []


def test_small_notices_count_for_the_memory_that_they_take():
    wire = Wire(OLD, connection_bytes=100_000).listen(resourceSubscriptions=["a://d"])
    for number in range(300):  # On the wire, 27 kB.
        wire.hub.resource_updated(f"a://d/{number}", now=0)
    wire.world.wait(1)
    assert wire.pipe.aborted


@pytest.mark.parametrize("written", [False, True])
def test_notices_count_against_their_client_until_they_are_written(written):
    wire = Wire(OLD, connection_bytes=10_000)
    call = wire.start()
    for _ in range(2):
        for _ in range(6):
            wire.session.notify(call, "x/note", {"pad": "x" * 1000}, now=0)
        wire.read() if written else wire.pipe.data_to_send(now=0)
    assert wire.pipe.aborted != written


def test_a_long_backlog_is_given_in_pieces_of_whole_messages_and_counts_until_the_last_is_written():
    wire = Wire(OLD)
    call, sizes = wire.start(), [500_000] * 9 + [3_000_000, 1]
    for size in sizes:
        wire.session.notify(call, "x/note", {"pad": "x" * size}, now=0)
    pieces = []
    while data := wire.pipe.data_to_send(now=0):
        pieces.append([len(json.loads(line)["params"]["pad"]) for line in data.splitlines()])
        assert not wire.pipe.wants_data
        if len(pieces) == 1:
            wire.session.notify(call, "x/note", {"pad": "xx"}, now=0)
    assert pieces == [sizes[:4], sizes[4:8], [500_000], [3_000_000], [1], [2]] and wire.pipe.wants_data
