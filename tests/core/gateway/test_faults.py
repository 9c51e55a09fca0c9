"""One bad backend, or one bad client, hurts only itself."""

import copy
import json

import pytest

from mcp_core import ProtocolError, RemoteError
from mcp_core.gateway.redaction import redact
from mcp_core.gateway.status import health, metrics

from .world import NEW, OLD, question, said, text

SECRET = 'sk-12345"67890abcdef'


def test_a_dead_backend_hides_no_other_and_its_recovery_is_announced(world, client_era, backend_era, http):
    world.server("a", tools=["echo"])
    dead = world.server("b", backend_era, http=http, tools=["echo"])
    dead.kill()
    host = world.host(client_era)
    assert len(host.do("request", "tools/list").outcome["tools"]) == 1
    with pytest.raises(RemoteError, match=r"The backend b failed.*refused"):
        host.watch().call("b__echo")
    state = health(world.gateway)
    assert (state["status"], state["backends"]["b"]["state"]) == ("degraded", "down")
    assert "refused" in state["backends"]["b"]["lastError"]
    world.advance(60)
    assert len(world.reports()) < 6
    dead.network.refusing = False
    world.advance(40)
    assert (host.notices(), host.call("b__echo"), health(world.gateway)["status"]) == (1, "b echo", "ok")


def test_a_backend_that_returns_unchanged_is_served_whenever_it_is_up(world, client_era, backend_era, http):
    server = world.server("a", backend_era, http=http, tools=["echo"])
    server.put("prompts", name="p")
    host = world.host(client_era).watch()
    server.kill()
    with pytest.raises(RemoteError, match="The backend a failed"):
        host.call("a__echo")
    world.advance(6)
    assert host.names() == []
    server.network.refusing, server.network.down.delay = False, 0.1
    while health(world.gateway)["status"] != "ok":
        world.advance(0.05)
    calls, lists = [], []
    for _ in range(10):
        calls.append(host.do("request", "tools/call", {"name": "a__echo"}))
        lists.append(host.do("request", "tools/list"))
        world.advance(0.05)
    assert [said(world.wait(call)) for call in calls] == ["a echo"] * 10
    assert [len(world.wait(each)["tools"]) for each in lists] == [1] * 10


@pytest.mark.parametrize(("starts_after", "waited", "names"), [(2, 2, 2), (20, 5, 1)])
def test_the_first_list_waits_up_to_five_seconds(world, client_era, starts_after, waited, names):
    world.server("a", tools=["echo"])
    slow = world.server("b", OLD, tools=["echo"])
    slow.hang()
    host = world.host(client_era)
    host.do("watch")
    listing = host.do("request", "tools/list")
    assert said(host.do("request", "tools/call", {"name": "a__echo"}).outcome) == "a echo"
    world.advance(waited - 0.01)
    assert listing.outcome is None
    slow.hang(starts_after > waited)
    world.advance(0.02)
    assert len(listing.outcome["tools"]) == names
    assert any("still starting" in report for report in world.reports()) == (names == 1)
    slow.hang(False)
    world.advance(20)
    assert (host.notices(), len(host.names())) == (2 - names, 2)


def test_a_call_to_a_backend_that_never_starts_says_so(world):
    world.server().hang()
    with pytest.raises(RemoteError, match="still starting"):
        world.host().get("request", "tools/call", {"name": "a__echo"})


def test_a_backend_that_dies_before_its_first_list_is_named_as_the_cause(world, backend_era):
    server = world.server("a", backend_era)
    server.network.down.delay = 1
    host = world.host()
    call = host.do("request", "tools/call", {"name": "a__echo"})
    world.advance(1.5)
    server.kill()
    with pytest.raises(RemoteError, match="The backend a failed"):
        world.wait(call)


def test_killing_a_backend_fails_its_own_calls_at_once_and_no_others(world, client_era, backend_era, http):
    a, b = world.server("a", backend_era, http=http), world.server("b", backend_era, http=http)
    host = world.host(client_era, tasks=False).watch()
    doomed, spared = ([host.start(f"{name}__hold") for _ in range(5)] for name in "ab")
    a.kill()
    world.advance(0)
    assert all("The backend a failed" in str(call.outcome) for call in doomed)
    for held in b.held:
        b.do("respond", held, text("fine"))
    assert [said(call.outcome) for call in spared] == ["fine"] * 5
    world.advance(10)
    assert (host.notices(), len(host.names()), len(a.calls)) == (1, 4, 5)


def test_a_read_from_a_backend_that_is_down_fails_at_once(world):
    server = world.server()
    server.resource("x://1")
    host = world.host()
    server.hang()
    server.network.drop()
    world.advance(6)
    assert "The backend a failed" in str(host.do("request", "resources/read", {"uri": "x://1"}).outcome)


def test_a_call_waits_for_a_quick_restart(world, client_era, backend_era):
    server = world.server("a", backend_era)
    host = world.host(client_era).watch()
    server.deploy("echo", "hold", "ask", "task")
    assert host.call("a__echo") == "a echo"


def test_a_hanging_backend_has_a_bounded_queue_and_takes_no_slots_from_others(world, client_era):
    hung, _ = world.server("a"), world.server("b")
    world.start(limits={"backend_calls": 8, "running_calls": 4})
    host = world.host(client_era).watch()
    hung.hang()
    calls = [host.start("a__echo") for _ in range(8)]
    with pytest.raises(RemoteError, match="backend_calls"):
        host.call("a__echo")
    assert host.call("b__echo") == "b echo"
    hung.hang(False)
    assert {said(world.wait(call)) for call in calls} == {"a echo"}


@pytest.mark.parametrize("isolated", [False, True])
def test_a_backend_that_hangs_is_restarted_once_its_calls_have_been_given_up(world, backend_era, isolated):
    server = world.server("a", backend_era)
    world.start(server.spec(isolated=isolated))
    host = world.host()
    host.call("a__echo")
    world.advance(1)
    started = len(server.network.connections)
    server.hang()
    first, second = host.start("a__echo"), host.start("a__echo")
    host.do("cancel", first)
    world.advance(600)
    assert (second.outcome, len(server.network.connections)) == (None, started)
    later = host.start("a__echo")
    host.do("cancel", second)
    world.advance(5)
    assert "call_timeout" in str(later.outcome)
    server.hang(False)
    assert (host.call("a__echo"), len(server.network.connections)) == ("a echo", started + 1)


@pytest.mark.parametrize("busy_for", [0, 60])
def test_a_backend_that_is_only_busy_with_a_cancelled_call_is_left_alone(world, busy_for):
    server = world.server("a", OLD)
    host = world.host()
    call = host.start("a__hold")
    server.hang()
    host.do("cancel", call)
    world.advance(busy_for)
    server.hang(False)
    world.advance(600)
    assert len(server.network.connections) == 1


def test_what_a_backend_last_wrote_is_for_the_operator_and_not_on_the_health_page(world):
    server = world.server("a", OLD)
    world.start()
    server.network.live[0].client.receive_stderr(b"looking up ann's salary\n", now=world.now)
    server.kill()
    world.advance(0)
    assert "exited" in health(world.gateway)["backends"]["a"]["lastError"]
    assert "salary" not in str(health(world.gateway))
    assert "salary" in world.reports()[-1]


def test_a_flood_does_not_drown_the_log(world):
    loud, quiet = world.server("a", OLD), world.server("b", OLD)
    world.start(limits={"backend_reports": 10})
    world.actions.clear()
    log = {"jsonrpc": "2.0", "method": "notifications/message", "params": {"level": "info", "data": "x"}}
    loud.write(b"\n".join([b"noise", json.dumps(log).encode()] * 500))
    quiet.write(log)
    assert len(world.reports()) == 12
    assert ("backend_reports" in world.reports()[10], world.actions[-1].backend) == (True, "b")
    assert world.host().call("a__echo") == "a echo"


def _spoiled(value):
    """The value with each part in turn replaced by something of another type."""
    yield from (None, 7, "x", [[]], {"x": {}})
    for key in value if type(value) is dict else range(len(value)) if type(value) is list else ():
        for part in _spoiled(value[key]):
            whole = copy.copy(value)
            whole[key] = part
            yield whole


FORM = {
    "type": "object",
    "required": ["m"],
    "properties": {"c": {"oneOf": [{"const": "a"}]}, "m": {"type": "array"}},
}
USE, USED = {"type": "tool_use", "id": "1"}, {"type": "tool_result", "toolUseId": "1"}
QUESTIONS = [
    {"method": "elicitation/create", "params": {"message": "?", "requestedSchema": FORM}},
    {
        "method": "sampling/createMessage",
        "params": {"maxTokens": 1, "messages": [{"content": [USE]}, {"content": USED}]},
    },
    question("link"),
]
RESULTS = {
    "tools/call": {
        "content": [{"type": "resource_link", "uri": "x://2"}],
        "structuredContent": {},
        "_meta": {},
    },
    "prompts/get": {"messages": [{"content": {"type": "audio"}}], "resultType": "complete"},
    "resources/read": {"contents": [{"uri": "x://1"}], "ttlMs": 1, "cacheScope": "public"},
    "completion/complete": {"completion": {"values": ["v"], "total": 1}},
}


@pytest.mark.parametrize("client_era", ["2024-11-05", "2025-06-18", NEW])
def test_no_malformed_result_or_question_spoils_more_than_its_call(world, client_era):
    server = world.server("a", NEW)
    server.put("prompts", name="hold"), server.resource("x://1")
    host = world.host(client_era)
    server.take = lambda action: server.calls.append(getattr(action, "call", None))
    params = {"name": "a__hold", "uri": "x://1", "argument": {"name": "n", "value": ""}}
    params["ref"] = {"type": "ref/prompt", "name": "a__hold"}
    rounds = [{"resultType": "input_required", "inputRequests": {"q": asked}} for asked in QUESTIONS]
    for method, good in [*RESULTS.items(), *(("tools/call", each) for each in rounds)]:
        for result in _spoiled(good):
            call = host.do("request", method, params)
            server.write({"id": server.calls[-1].id, "result": result})
            while call.outcome is None:
                for asked in list(host.client.questions.open):
                    host.do("respond", asked, ProtocolError(1, "No"))
                world.advance(0.1)
                server.write({"id": server.received(method)[-1]["id"], "result": RESULTS[method]})
            for connection in server.network.connections:
                connection.up.written.clear()
    assert world.gateway.backends["a"].open_calls == 0
    assert len(server.network.connections) == 1


def test_an_error_about_the_backends_hop_does_not_make_the_client_call_again(world):
    server = world.server("a", OLD)
    call = world.host(NEW).start("a__hold")
    server.do("respond", server.held[0], ProtocolError(-32020, "Header mismatch"))
    assert (call.outcome.code, len(server.calls)) == (-32603, 1)


@pytest.mark.parametrize(("client_era", "http"), [(OLD, False), (NEW, False), (OLD, True)])
def test_a_client_that_stops_reading_is_cancelled_and_disconnected(world, client_era, http):
    server = world.server("a", OLD)
    world.start(limits={"connection_bytes": 300_000, "outbox_bytes": 10_000})
    deaf, other = world.host(client_era, http=http), world.host(client_era, http=http)
    for _ in range(12):
        deaf.start("a__hold")
    sessions = len(world.hub.sessions)
    deaf.network.down.stalled, deaf.network.down.window = True, 0
    answered = 0
    while server.held:
        server.do("respond", server.held.pop(), text("x" * 100_000))
        answered += 1
    assert (answered, len(server.received("notifications/cancelled"))) == (4, 8)
    assert len(world.hub.sessions) == sessions - 1
    assert [action.rule for action in world.actions if hasattr(action, "rule")] == ["unread-output"]
    assert other.call("a__echo") == "a echo"
    world.advance(130)
    assert not any(connection.server.outbox.size for connection in deaf.network.connections)


def test_no_secret_is_in_reports_errors_or_status(world):
    server = world.server("a", OLD)
    server.resource("x://1")
    world.start(spec := server.spec(secrets=(SECRET,), headers={"authorization": SECRET}))
    host = world.host(OLD)
    calls = [host.start("a__hold"), host.start("a__hold")]
    server.do("log", server.held[0], "error", {"sent": SECRET})
    server.do("respond", server.held[0], ProtocolError(1, f"Bad key {SECRET}", {"keys": [SECRET]}))
    server.hang()
    calls.append(host.do("subscribe", "x://1"))
    server.write(
        {"id": server.received("resources/subscribe")[0]["id"], "error": {"code": 1, "message": SECRET}}
    )
    world.host().start("a__hold")
    server.write({"method": "notifications/message", "params": {"level": "error", "data": {"key": SECRET}}})
    channel = server.network.live[0].client
    for padding in (0, 290, 4085):
        channel.receive_stderr(f"{'.' * padding}{SECRET}\n".encode(), now=world.now)
    server.kill()
    world.advance(0)
    states = [health(world.gateway), metrics(world.gateway), spec]
    world.advance(1)
    assert all(isinstance(call.outcome, RemoteError) for call in calls)
    shown = repr([world.actions, host.received(), states])
    assert "[hidden]" in shown
    assert SECRET[:7] not in shown


def test_short_settings_are_not_taken_for_secrets():
    assert redact("debug: 1 left", ("1", "debug")) == "debug: 1 left"


def test_metrics_count_calls_by_their_outcome(world):
    server = world.server('a"b')
    host = world.host()
    host.call("a_b__echo")
    host.do("cancel", host.start("a_b__hold"))
    host.start("a_b__hold")
    server.deploy()
    world.advance(1)
    lines = metrics(world.gateway).splitlines()
    for outcome in ("ok", "cancelled", "error"):
        assert f'mcp_gateway_calls_total{{backend="a\\"b",outcome="{outcome}"}} 1' in lines
    assert 'mcp_gateway_backend_restarts_total{backend="a\\"b"} 1' in lines


def test_closing_the_hub_closes_the_backends(world):
    server = world.server()
    world.host().start("a__hold")
    world.hub.close(now=world.now)
    world.advance(0)
    assert (server.held, server.network.live) == ([], [])
