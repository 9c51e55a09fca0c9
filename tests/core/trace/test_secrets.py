"""What would let the reader of a trace act in somebody's name is not in it."""

import base64
import json
import re

import pytest

from mcp_core import Entry, HttpError, Load, Principal, Save, Send, ServerSession
from mcp_core.trace import Recorder
from mcp_core.wire.cursors import write_cursor

from .recording import KEY, SEED, TOKEN, Recorded, replayed

HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "c", "version": "0"}}


def request(id, method, params):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


@pytest.mark.parametrize(
    "revision, transport", [("2026-07-28", "http"), ("2025-11-25", "http"), ("2025-11-25", "sse")]
)
def test_nothing_secret_on_the_wire_is_in_either_trace(revision, transport):
    world = Recorded(revision, transport)
    for name in ("ask", "task"):
        world.pair.wait(world.call(name, {"word": "a payload"}))
    traces = world.traces()
    streams = [stream for c in world.pair.network.connections for stream in (c.up, c.down)]
    wire = b"".join(data for stream in streams for data in stream.written)
    secrets = set(re.findall(rb"\b[0-9a-f]{32}\b|v1\.[\w-]+\.[\w-]+", wire))
    assert len(secrets) >= 2 and TOKEN.encode() in wire
    for key in (KEY, SEED):
        secrets |= {key, key.hex().encode(), base64.b64encode(key)}
    for trace in traces:
        assert [secret for secret in (*secrets, TOKEN.encode()) if secret in trace] == []
        assert b"a payload" in trace


def test_one_id_has_one_placeholder_and_another_has_another():
    world = Recorded()
    calls = [world.call("task"), world.call("task")]
    for call in calls:
        world.pair.wait(call)
    changes = [a for a in replayed(world.traces()[0]) if a["action"] == "TaskChanged"]
    assert len(changes) > 2
    assert {(change["call"], change["task_id"]) for change in changes} == {
        ("call 1", "id1"),
        ("call 2", "id2"),
    }


def test_a_state_that_fails_its_check_fails_it_in_the_replay():
    world = Recorded()
    params = {"name": "ask", "requestState": "v1.forged.signature"}
    call = world.client.request("tools/call", params, now=0)
    world.pair.settle()
    trace = world.traces()[1]
    [error] = [a["message"]["error"] for a in replayed(trace) if "error" in a.get("message", ())]
    assert error["message"] == call.outcome.message and "altered" in error["message"]
    assert b"forged" not in trace


def test_a_principal_is_recorded_without_its_claims():
    recorder = Recorder()
    hub = recorder.hub({"name": "s"}, seed=SEED)
    who = Principal("ann", scopes=frozenset({"read"}), claims={"jti": TOKEN})
    ServerSession(hub).receive(request(1, "ping", {}), now=1, principal=who, route={"authorization": TOKEN})
    hub.close(now=2)
    trace = recorder.take()
    assert b'"ann"' in trace and TOKEN.encode() not in trace
    assert replayed(trace)[0]["message"]["result"] == {}


def test_the_id_of_a_stored_task_is_masked_in_the_store_and_in_a_cursor():
    task_id, recorder = "f00dfeed" * 4, Recorder()
    stored = json.dumps({"format": 1, "id": task_id, "created": 0, "updated": 0, "ttl": 99}).encode()
    hub = recorder.hub({"name": "s"}, seed=SEED)
    session = ServerSession(hub)
    session.receive(request(1, "initialize", HELLO), now=1)
    session.receive(request(2, "tasks/list", {}), now=1)
    hub.stored(hub.drain()[-1], [stored], now=1)
    cursor = write_cursor("tasks", task_id)
    session.receive(request(3, "tasks/list", {"cursor": cursor}), now=1)
    hub.close(now=2)
    trace = recorder.take()
    assert task_id.encode() not in trace and cursor.encode() not in trace
    [listing] = [a["message"] for a in replayed(trace) if a.get("message", {}).get("id") == 2]
    assert [task["taskId"] for task in listing["result"]["tasks"]] == ["id2"]


@pytest.mark.parametrize("task_id, loads", [("abc", 1), ("a/b", 0), ("a" * 65, 0)])
def test_a_placeholder_is_as_valid_as_the_id_that_it_stands_for(task_id, loads):
    recorder = Recorder()
    hub = recorder.hub({"name": "s"}, seed=SEED)
    session = ServerSession(hub)
    session.receive(request(1, "initialize", HELLO), now=1)
    session.receive(request(2, "tasks/get", {"taskId": task_id}), now=1)
    assert sum(isinstance(action, Load | Save) for action in hub.drain()) == loads
    hub.close(now=2)
    assert sum(action["action"] == "Load" for action in replayed(recorder.take())) == loads


def test_an_argument_that_is_called_task_id_is_left_alone():
    world = Recorded()
    schema = {"type": "object", "properties": {"taskId": {"const": "T-1"}}}
    world.hub.put(Entry("tools", {"name": "todo", "inputSchema": schema}), now=0)
    world.pair.wait(world.call("todo", {"taskId": "T-1"}))
    [invoked] = [action for action in replayed(world.traces()[1]) if action["action"] == "Invoke"]
    assert invoked["arguments"] == {"taskId": "T-1"}


@pytest.mark.parametrize(
    "quoted, shown",
    [
        (f"\n{TOKEN}.", "\\nsecret1."),
        ("Bearer an-opaque-access-token", "Bearer secret2"),
        ("'eyJhbGciOiJFUzI1NiJ9.eyJzdWIiOiJhIn0.c2ln'", "'secret2'"),
    ],
    ids=["concealed", "bearer", "JWT"],
)
def test_a_credential_is_masked_where_a_server_quotes_it(quoted, shown):
    recorder = Recorder()
    recorder.conceal(TOKEN)
    client = recorder.client({"name": "c"}, seed=SEED, revisions=["2026-07-28"])
    client.connection_made(now=0)
    [probe] = [action.route for action in client.drain() if isinstance(action, Send)]
    client.request_failed(probe, HttpError(401, f"bad token: {quoted}"), now=1)
    client.close(now=2)
    [error] = [action["error"] for action in replayed(recorder.take()) if "error" in action]
    assert error["message"] == f"HTTP 401: bad token: {shown}"
