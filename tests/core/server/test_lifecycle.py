import json

import pytest

from mcp_core.actions import Notified, Release, Violation
from mcp_core.errors import Misuse
from mcp_core.limits import Limits
from mcp_core.server.hub import Hub
from mcp_core.server.rounds import InputRequired
from mcp_core.server.session import ServerSession
from tests.core.server.transcript import (
    ALL,
    CONFIRM,
    ERAS,
    HANDSHAKE,
    KEY,
    NEW,
    OLD,
    Wire,
    World,
    methods,
    text,
)

PING = b'{"jsonrpc":"2.0","id":9,"method":"ping"}'
PONG = {"jsonrpc": "2.0", "id": 9, "result": {}}


@pytest.mark.parametrize("revision", ALL)
def test_every_list_is_declared_even_while_empty(revision):
    wire = Wire(revision, World(instructions="Be brief."))
    hello = wire.result("server/discover") if revision == NEW else wire.hello
    assert hello.get("protocolVersion", NEW) == revision
    assert all(hello["capabilities"][topic]["listChanged"] for topic in ("tools", "prompts", "resources"))
    assert ("tasks" in hello["capabilities"]) == (revision == OLD)
    assert hello["instructions"] == "Be brief."


@pytest.mark.parametrize("asked", [NEW, "1999-01-01"])
def test_initialize_falls_back_to_the_newest_handshake_revision(asked):
    assert Wire().result("initialize", protocolVersion=asked)["protocolVersion"] == OLD


def test_a_request_before_the_handshake_is_told_why_and_the_server_stays_up():
    wire = Wire()
    assert "not initialized" in wire.error("tools/list")["message"]
    assert wire.error("initialize")["code"] == -32602
    wire.result("initialize", protocolVersion=OLD)
    assert len(wire.result("tools/list")["tools"]) == 1


def test_discovery_leaves_no_state_behind():
    wire = Wire(NEW)
    found = wire.result("server/discover")
    assert found["supportedVersions"] == ALL[::-1]
    assert found["_meta"][KEY + "serverInfo"]["name"] == "s"
    wire.revision = None
    assert "not initialized" in wire.error("tools/list")["message"]


@pytest.mark.parametrize(
    ("meta", "code", "words"),
    [
        ({"protocolVersion": "2099-01-01"}, -32022, NEW),
        ({"protocolVersion": 5}, -32602, "must be a string"),
        ({"clientCapabilities": None}, -32602, "clientCapabilities"),
        ({"logLevel": "loud"}, -32602, "loud"),
    ],
)
def test_bad_request_metadata_is_named(meta, code, words):
    error = Wire(NEW).error("tools/list", meta={KEY + key: value for key, value in meta.items()})
    assert error["code"] == code and words in error["message"]


@pytest.mark.parametrize("method", ["ping", "logging/setLevel", "resources/subscribe", "tasks/list"])
def test_the_stateless_era_lacks_the_methods_that_it_removed(method):
    assert Wire(NEW).error(method)["code"] == -32601


def test_a_server_of_one_era_refuses_the_other():
    assert Wire(NEW, World(revisions=[OLD])).error("server/discover")["code"] == -32601
    error = Wire(None, World(revisions=[NEW])).error("initialize", protocolVersion=OLD)
    assert error["data"] == {"supported": [NEW], "requested": OLD}


@pytest.mark.parametrize(
    ("line", "id", "code"),
    [
        (b'{"id":1,', 1, -32700),
        (b"ready", None, -32700),
        (b'{"jsonrpc":"2.0","id":"a","method":"x\x92"}', "a", -32700),
        (b'{"jsonrpc":"2.0","id":true,"method":"ping"}', None, -32600),
        (b'{"jsonrpc":"2.0","id":1.0,"method":"ping"}', None, -32600),
        (b'{"jsonrpc":"2.0","id":null,"method":"ping"}', None, -32600),
        (b'{"jsonrpc":"2.0","id":1,"method":5}', 1, -32600),
        (b'{"jsonrpc":"2.0","id":1,"method":"ping","params":[]}', 1, -32602),
        (b'{"jsonrpc":"2.0","id":1,"method":"ping","params":{"_meta":1}}', 1, -32602),
        (b'{"id":1,"method":"ping"}', 1, -32600),
        (b'{"jsonrpc":"2.0","id":1}', 1, -32600),
        (b'{"a":1}', None, -32600),
        (b"5", None, -32600),
        (b"[" + PING + b"]", None, -32600),
        (b'{"id":1,"a":' + b"[" * 300 + b"]" * 300 + b"}", 1, -32700),
        (b'{"method":"x","params":"' + b"x" * 9000 + b'","id":7}', 7, -32600),
    ],
    ids=lambda value: str(value)[:50],
)
@pytest.mark.parametrize("revision", ["2025-06-18", OLD])
def test_a_bad_message_gets_an_error_and_spoils_only_itself(revision, line, id, code):
    wire = Wire(revision, message_bytes=2000)
    wire.feed(line + b"\n" + PING + b"\n")
    refusal, pong = wire.read()
    assert (refusal.get("id"), refusal["error"]["code"], pong) == (id, code, PONG)


@pytest.mark.parametrize(
    "message", [{"method": "x", "params": 1}, {"id": 1, "result": None}, {"id": 1, "error": 1}, {"error": {}}]
)
def test_a_bad_notification_or_response_is_reported_and_never_answered(message):
    wire = Wire(OLD)
    wire.send(message)
    assert wire.read() == []
    assert any(isinstance(action, Violation) for action in wire.world.actions)


def test_a_bom_crlf_and_blank_lines_are_read_wherever_the_bytes_split():
    wire = Wire(OLD)
    for byte in (b"\r\n\xef\xbb\xbf" + PING + b"\r\n") * 2:
        wire.feed(bytes([byte]))
    assert wire.read() == [PONG, PONG]


@pytest.mark.parametrize("id", ["1", 0, "", 2**70 + 1])
def test_an_id_is_echoed_exactly(id):
    wire = Wire(OLD)
    wire.send({"id": id, "method": "tools/list", "params": None})
    assert repr(wire.one()["id"]) == repr(id)


def test_an_unknown_notification_goes_to_the_driver():
    wire = Wire(OLD)
    wire.send({"method": "notifications/roots/list_changed"})
    assert Notified("notifications/roots/list_changed", {}) in wire.world.actions


def batch(wire, *messages):
    wire.feed(json.dumps([{"jsonrpc": "2.0", **message} for message in messages]).encode() + b"\n")
    return wire.read()


def test_a_batch_is_answered_as_one_when_its_last_member_ends():
    wire = Wire("2025-03-26")
    calls = [{"id": id, "method": "tools/call", "params": {"name": "t"}} for id in "ab"]
    assert batch(wire, *calls, {"id": "c", "method": "initialize"}, {"method": "x/y"}) == []
    first = wire.world.invoked[0]
    wire.session.log(first, "error", "x", now=0)
    assert methods(wire.respond(first, text())) == ["notifications/message"]
    wire.cancel("b")
    assert [(reply["id"], "error" in reply) for reply in wire.one()] == [("c", True), ("a", False)]


def test_a_batch_of_notifications_gets_nothing_and_an_empty_or_long_one_an_error():
    wire = Wire("2025-03-26", running_calls=2)
    assert batch(wire, {"method": "x/y"}) == []
    assert "empty" in batch(wire)[0]["error"]["message"]
    assert "running_calls" in batch(wire, *[{"method": "x/y"}] * 3)[0]["error"]["message"]


@pytest.mark.parametrize("revision", ERAS)
def test_end_of_input_finishes_accepted_work_and_then_closes(revision):
    wire = Wire(revision)
    call = wire.start()
    assert wire.eof() == [] and not wire.pipe.finished
    assert "result" in wire.respond(call, text())[0]
    assert wire.pipe.finished and not wire.hub.sessions


def test_work_that_outlasts_the_drain_is_aborted_with_an_error():
    wire = Wire(OLD)
    call = wire.start()
    wire.eof()
    assert "drain_timeout" in wire.one(after=10)["error"]["message"]
    assert wire.world.aborted == [call]


@pytest.mark.parametrize("revision", HANDSHAKE[2:])
def test_questions_fail_at_once_when_no_answer_can_come(revision):
    wire = Wire(revision)
    early, late = wire.start(), wire.start()
    wire.respond(early, InputRequired({"q": CONFIRM}))
    assert wire.eof()[0]["result"]["isError"]
    assert "closing" in wire.respond(late, InputRequired({"q": CONFIRM}))[0]["error"]["message"]


def test_a_closing_server_ends_a_listen_with_a_result_and_a_notice():
    assert methods(Wire(NEW).listen().eof()) == ["response", "notifications/cancelled"]


@pytest.mark.parametrize("revision", ERAS)
def test_closing_the_hub_aborts_what_runs_starts_nothing_and_leaves_no_timer(revision):
    wire = Wire(revision, running_calls=1).listen()
    call = wire.start()
    wire.request("tools/call", name="t")
    wire.world.remove("t")
    wire.hub.close(now=0)
    assert wire.read() == []
    assert wire.world.invoked == wire.world.aborted == [call]
    assert wire.hub.deadline() is None and not wire.hub.sessions


@pytest.mark.parametrize(
    "options",
    [
        {"info": {}},
        {"seed": b""},
        {"page_size": 0},
        {"revisions": ["1999"]},
        {"cache_ttl": float("nan")},
        {"cache_scope": "all"},
        {"state_keys": [b"short"]},
    ],
)
def test_a_hub_refuses_bad_settings(options):
    with pytest.raises(Misuse):
        Hub(**{"info": {"name": "s"}, "seed": b"x", **options})


def test_a_server_of_the_handshake_era_ignores_a_version_in_the_metadata():
    wire = Wire(OLD, World(revisions=[OLD]))
    assert wire.result("ping", meta={KEY + "protocolVersion": NEW}) == {}


def test_what_comes_after_the_end_of_the_input_is_not_read():
    wire = Wire(OLD)
    call = wire.start()
    wire.eof()
    wire.feed(PING + b"\n")
    assert wire.eof() == []
    assert [message["id"] for message in wire.respond(call, text())] == [call.id]


def test_a_closed_session_releases_the_route_of_a_late_request():
    world = World()
    session = ServerSession(world.hub)
    session.close(now=0)
    world.hub.drain()
    assert session.receive(json.loads(PING), now=0, route="late") is None
    assert world.hub.drain() == [Release("late")]


def test_a_method_that_is_withdrawn_is_not_found():
    wire = Wire(OLD)
    wire.hub.set_method("example/work", "target")
    assert wire.start("example/work").target == "target"
    wire.hub.set_method("example/work", None)
    assert wire.error("example/work")["code"] == -32601


@pytest.mark.parametrize("value", [0, -1, float("nan")])
def test_a_limit_must_be_above_zero(value):
    with pytest.raises(Misuse, match="the limit call_timeout"):
        Limits(call_timeout=value)
