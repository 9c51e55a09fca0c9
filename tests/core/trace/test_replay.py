"""A replay does what the original did, placeholders aside."""

import contextlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcp_core import REVISIONS, Invoke, Limits, Misuse, Stderr
from mcp_core.bindings.headers import parse_accept
from mcp_core.bindings.http_server import exchange
from mcp_core.bindings.http_server.refusals import no_such_session
from mcp_core.bindings.http_server.sessions import HttpSession
from mcp_core.testing import strategies
from mcp_core.trace import tap

from .recording import TRANSPORTS, Recorded, essence, numbered, replayed, tool

TIGHT = Limits(outbox_bytes=300, running_calls=3, call_timeout=20)
# A binding or the pair performs these, so they are not among the actions that the pair keeps.
PERFORMED = {"Send", "Release", "Interrupt", "Connect", "Disconnect", "Closed", "Save", "Load", "Scan"}
NAMES = st.sampled_from(["echo", "ask", "stall", "fail", "task", "missing"])
MOVES = st.one_of(
    st.tuples(st.just("call"), NAMES, strategies.json_objects()),
    st.tuples(st.just("call"), NAMES, st.just({"$": "x" * 400})),
    st.tuples(st.just("wait"), st.sampled_from([0, 0.05, 1, 7, 70])),
    st.tuples(st.sampled_from(["cancel", "report", "finish", "misuse"]), st.integers(0, 5)),
    st.tuples(st.sampled_from(["put", "remove"]), st.sampled_from(["echo", "new"])),
    st.tuples(st.just("stall"), st.sampled_from(["up", "down"]), st.booleans()),
    st.tuples(st.just("store"), st.sampled_from([None, "it is down"]), st.sampled_from([0, 2, 30])),
    st.tuples(st.sampled_from(["drop", "watch", "list"])),
    st.tuples(
        st.just("inject"),
        st.sampled_from(["up", "down"]),
        strategies.garbage() | strategies.near_misses().map(strategies.line),
    ),
)


def play(world, moves):
    pair, client, hub, calls = world.pair, world.client, world.hub, []
    pair.network.up.window = pair.network.down.window = 200
    pair.settle()
    for move in moves:
        now = pair.now
        running = [
            a.call for a in pair.server_actions if type(a) is Invoke and a.call.phase.value == "running"
        ]
        served = (
            running[move[1] % len(running)] if running and type(move[-1]) is int and len(move) == 2 else None
        )
        match move:
            case "call", name, arguments:
                calls.append(world.call(name, arguments))
            case "wait", seconds:
                pair.advance(seconds)
            case "cancel", index if calls:
                client.cancel(calls[index % len(calls)], now=now)
            case "report", value if served:
                served.session.progress(served, value, total=9, now=now)
                served.session.log(served, "warning", {"value": value}, now=now)
            case "finish", _ if served:
                served.session.respond(served, {"content": []}, now=now)
            case "misuse", _ if served:
                with contextlib.suppress(Misuse):
                    served.session.respond(served, {"content": [], "odd": object()}, now=now)
            case "put", name:
                hub.put(tool(name, description=str(now)), now=now)
            case "remove", name:
                hub.remove("tools", name, now=now)
            case "stall", way, stalled:
                getattr(pair.network, way).stalled = stalled
            case "store", failure, delay:
                pair.store.failure, pair.store.delay = failure, delay
            case ("drop",):
                pair.network.drop()
            case ("watch",):
                client.watch(now=now)
            case ("list",):
                client.read_list("tools", now=now)
            case "inject", way, data if pair.network.connections:
                getattr(pair.network.connections[-1], way).inject(data)
        pair.settle()


@contextlib.contextmanager
def sent_messages():
    """What reaches the real links, by the agenda of the side that sent it."""
    sent, tell = {}, tap.TappedLink.tell

    def spy(link, action, method, *args):
        if method == "send":
            sent.setdefault(link.agenda, []).append(json.loads(args[0].data))
        tell(link, action, method, *args)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tap.TappedLink, "tell", spy)
        yield sent


def check(revision, transport, moves):
    with sent_messages() as sent:
        world = Recorded(revision, transport, limits=TIGHT)
        play(world, moves)
        traces = world.traces()
    sides = (world.client, world.pair.client_actions), (world.hub, world.pair.server_actions)
    for trace, (machine, kept) in zip(traces, sides, strict=True):
        again = replayed(trace)
        messages = [action["message"] for action in again if action["action"] == "Send"]
        assert numbered(messages) == numbered(sent.get(machine.agenda, []))
        own = [a for a in kept if type(a) is not Stderr and getattr(a, "rule", "") != "undelivered"]
        original, copy = (
            [action for action in map(essence, actions) if action["action"] not in PERFORMED]
            for actions in (own, again)
        )
        assert numbered(copy) == numbered(original)
    return traces


def _unmasked(move):
    # Masking a short id that the test itself made up is a difference that `numbered` cannot see through.
    return not any(word in repr(move) for word in ("taskId", "requestState"))


@pytest.mark.parametrize("transport", TRANSPORTS)
@settings(max_examples=settings().max_examples * 2 // 5)
@given(
    revision=st.sampled_from(list(REVISIONS)),
    moves=st.lists(MOVES.filter(_unmasked), min_size=6, max_size=25),
)
def test_a_replay_equals_the_original(transport, revision, moves):
    check(revision, transport, moves)


@pytest.mark.parametrize(
    "revision, transport",
    [*(("2025-11-25", name) for name in TRANSPORTS), ("2026-07-28", "pipe"), ("2026-07-28", "http")],
)
def test_rounds_tasks_timeouts_and_restarts_are_replayed(revision, transport):
    calls = [("call", name, {"n": 1}) for name in ("echo", "ask", "task", "stall")]
    moves = [("watch",), *calls, ("report", 1), ("wait", 70), ("drop",), ("put", "new"), *calls, ("wait", 7)]
    client, _ = check(revision, transport, moves)
    ends = [
        a.get("error", {}).get("type") for a in replayed(client) if a["action"] in ("Completed", "Failed")
    ]
    assert ends.count(None) >= 3 and "CallTimeout" in ends


@pytest.mark.parametrize("revision", ["2025-11-25", "2026-07-28"])
def test_a_call_whose_stream_broke_for_good_is_replayed(revision):
    client, _ = check(revision, "http", [("call", "stall", {}), ("wait", 0), ("drop",)])
    assert "ConnectionLost" in [action.get("error", {}).get("type") for action in replayed(client)]


def test_the_ping_after_a_refused_stream_is_replayed(monkeypatch):
    monkeypatch.setattr(HttpSession, "get", lambda session, exchange: exchange.refuse(no_such_session()))
    client, _ = check("2025-11-25", "http", [("list",), ("wait", 1)])
    assert "ping" in [action.get("message", {}).get("method") for action in replayed(client)]


def test_a_question_that_no_stream_can_carry_is_replayed(monkeypatch):
    monkeypatch.setattr(exchange, "parse_accept", lambda header: parse_accept("application/json"))
    _, server = check("2025-11-25", "http", [("call", "ask", {}), ("wait", 7)])
    assert "cannot be asked" in str(replayed(server))


def test_calls_wait_for_a_server_that_is_not_reading_in_the_replay_too():
    big = [("call", "echo", {"text": "x" * 400})] * 8
    client, _ = check("2026-07-28", "pipe", [("list",), ("stall", "up", True), *big, ("stall", "up", False)])
    assert b'"congested",true' in client


def test_handlers_wait_for_a_client_that_is_not_reading_in_the_replay_too():
    congest = [("stall", "down", True), *[("report", 3)] * 9, ("finish", 0), ("stall", "down", False)]
    _, server = check("2025-11-25", "pipe", [*[("call", "stall", {})] * 5, *congest])
    assert b'"congested",true' in server and b'"input":"resume","on":"session 1","link"' in server
