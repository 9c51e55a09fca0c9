"""The public testing kit does what its docstrings say."""

import json
import subprocess
import sys
import types

import pytest
from hypothesis import find, given

from mcp_core import (
    CallTimeout,
    ConnectionLost,
    Entry,
    Hub,
    InputRequired,
    Limits,
    Misuse,
    PipeServer,
    RemoteError,
    Violation,
)
from mcp_core.machine.agenda import Agenda, Timer
from mcp_core.testing import Clock, Pair, strategies
from mcp_core.wire.envelope import Malformed, parse
from mcp_core.wire.frames import read
from tests.wire_check import assert_type, assert_valid


def echo(call):
    return {"content": [], "structuredContent": call.arguments}


def connected(handler=echo, limits=Limits(), task=False, **options):  # noqa: B008
    hub = Hub({"name": "server"}, seed=b"server", limits=limits)
    item = {"name": "echo", "inputSchema": {"type": "object"}}
    hub.put(Entry("tools", {**item, "execution": {"taskSupport": "optional"}} if task else item), now=0)
    pair = Pair(hub, handler=handler, **options)
    pair.wait(pair.client.read_list("tools", now=pair.now))
    return pair


def call(pair, arguments=None, **options):
    return pair.client.call_tool("echo", arguments, now=pair.now, **options)


def test_the_clock_stops_at_each_deadline():
    agenda, clock, fired = Agenda(), Clock(), []
    for delay in (3, 1, 9):
        Timer(agenda, lambda: fired.append(clock.now)).start(delay)
    clock.advance(5, agenda)
    assert (fired, clock.now) == ([1, 3], 5)
    with pytest.raises(Misuse):
        clock.advance(-1)


def test_a_delay_applies_to_its_own_direction():
    pair = connected()
    pair.network.up.delay, pair.network.down.delay = 1, 2
    pair.wait(call(pair))
    assert pair.now == 3


def test_a_split_write_is_read_in_pieces():
    sizes = []

    class Counting(PipeServer):
        def receive_data(self, data, *, now):
            sizes.append(len(data))
            super().receive_data(data, now=now)

    pair = connected(accept=Counting)
    sizes.clear()
    pair.network.up.split = [1, 5]
    pair.wait(call(pair))
    assert sizes[:4] == [1, 5, 1, 5]


def test_a_stalled_reader_holds_the_server_back_until_it_reads_again():
    pair = connected(limits=Limits(outbox_bytes=100))
    pair.network.down.stalled, pair.network.down.window = True, 1
    calls = [call(pair) for _ in range(5)]
    pair.advance(1)
    assert not pair.network.live[0].server.wants_data
    assert {call.status for call in calls} == {"working"}
    pair.network.down.stalled = False
    pair.settle()
    assert {call.status for call in calls} == {"completed"}


def test_a_drop_fails_the_call_and_the_reconnection_is_served():
    pair = connected(handler=None)
    lost = call(pair)
    pair.settle()
    pair.network.drop("cut")
    with pytest.raises(ConnectionLost, match="cut"):
        pair.wait(lost)
    pair.handler = echo
    assert pair.wait(call(pair, {"a": 1}))["structuredContent"] == {"a": 1}
    assert len(pair.network.connections) == 2


def test_refused_starts_fail_the_calls_that_wait():
    pair = connected()
    pair.network.refusing = True
    pair.network.drop()
    with pytest.raises(ConnectionLost, match="refused"):
        pair.wait(call(pair))


def test_injected_bytes_reach_the_reader():
    pair = connected()
    pair.network.live[0].down.inject(b"Listening on port 3000\n")
    pair.settle()
    assert [action.rule for action in pair.client_actions if type(action) is Violation] == ["noise"]


def test_tampering_replaces_what_was_written():
    pair = connected()
    pair.network.down.tamper = lambda data: b""
    with pytest.raises(CallTimeout):
        pair.wait(call(pair, timeout=7))
    assert pair.now == 7


def test_the_store_keeps_a_task_through_a_restart_and_can_fail():
    pair = connected(task=True)
    first = call(pair, {"a": 1})
    pair.wait(first)
    pair.restart(Hub({"name": "server"}, seed=b"another"))
    assert pair.wait(pair.client.resume_task(first.task_id, now=pair.now))["structuredContent"] == {"a": 1}
    pair = connected(task=True)
    pair.store.failure = "it is down"
    with pytest.raises(RemoteError, match="it is down"):
        pair.wait(call(pair))


def test_the_answerer_takes_the_questions():
    def handler(call):
        if not call.answers:
            return InputRequired({"where": {"method": "roots/list"}})
        return {"content": [], "structuredContent": call.answers}

    pair = connected(handler, capabilities={"roots": {}}, answerer=lambda question: {"roots": []})
    assert pair.wait(call(pair))["structuredContent"] == {"where": {"roots": []}}


@given(strategies.json_objects(), strategies.splits())
def test_any_json_crosses_the_pair_unchanged(value, sizes):
    pair = connected()
    pair.network.up.split = pair.network.down.split = sizes
    assert json.dumps(pair.wait(call(pair, value))["structuredContent"]) == json.dumps(value)


@given(strategies.messages(), strategies.garbage(), strategies.tools())
def test_the_strategies_are_valid_or_not_as_they_say(message, garbage, tool):
    assert not isinstance(parse(message), Malformed)
    assert isinstance(parse(read(garbage, Limits())), Malformed)
    assert_type(Entry("tools", tool).item, "2024-11-05", "Tool")


def test_the_strategies_reach_big_integers_lone_surrogates_and_broken_envelopes():
    assert find(strategies.json_values(), lambda value: type(value) is int and value >= 2**64)
    assert find(strategies.strings(), lambda text: text.encode(errors="replace").decode() != text)
    assert find(strategies.near_misses(), lambda message: isinstance(parse(message), Malformed))


def test_only_the_strategies_import_hypothesis():
    code = "import sys, mcp_core.testing; sys.exit('hypothesis' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("body", "revision", "method"),
    [
        ({"id": 1, "result": {}}, "2025-06-18", "tools/list"),
        ({"id": 1, "result": {"tools": [], "resultType": "complete"}}, "2026-07-28", "tools/list"),
        ({"id": 1, "result": {"resultType": "task", "taskId": "t"}}, "2026-07-28", "tools/call"),
        ({"id": 1, "method": "ping"}, "2026-07-28", None),
        ({"method": "notifications/progress", "params": {"progress": 1}}, "2024-11-05", None),
        ({"id": None, "error": {"code": -32700, "message": ""}}, "2025-11-25", None),
    ],
)
def test_the_wire_check_refuses_what_the_revision_does_not_allow(body, revision, method):
    with pytest.raises(AssertionError):
        assert_valid({"jsonrpc": "2.0", **body}, revision, method)


def test_the_clock_gives_up_on_a_deadline_that_is_always_due():
    stuck = types.SimpleNamespace(deadline=lambda: 0, handle_timeout=lambda now: None)
    with pytest.raises(AssertionError, match="a driver would spin"):
        Clock().advance(1, stuck)


def test_a_trickle_lets_just_so_many_bytes_past_a_stall():
    pair = connected()
    pair.network.down.stalled = True
    slow = call(pair)
    pair.settle()
    stream = pair.network.live[0].down
    stream.trickle(stream.unread - 1)
    assert (slow.status, stream.unread) == ("working", 1)
    stream.trickle(1000)
    assert slow.status == "completed"


def test_the_store_lists_tasks():
    pair = connected(task=True, revisions=["2025-11-25"])
    pair.wait(made := call(pair))
    listed = pair.wait(pair.client.request("tasks/list", now=pair.now))
    assert [task["taskId"] for task in listed["tasks"]] == [made.task_id]
