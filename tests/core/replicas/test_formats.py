"""What is stored must open in every later release. Samples are never rewritten, only added to."""

import json
from pathlib import Path

import pytest
from hypothesis import given

from mcp_core import InputRequired, Principal, ProtocolError, Save
from mcp_core.replicas.snapshot import Snapshot, session_key
from mcp_core.server.task_record import Record
from mcp_core.testing import strategies

from .bus_format import SAMPLES
from .fleet import NEW, OLD, QUESTION, Caller, Fleet, text

GOLDEN = Path(__file__).parent / "golden"
LEASE = b'{"format":1}'
STATE_KEY = b'{"format":1,"key":"6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b6b"}'
ASKING_TASK = b"""{
  "format": 1, "id": "golden", "created": 0, "updated": 0, "ttl": 3600, "status": "input_required",
  "message": null, "progress": null, "result": null, "error": null, "worker": "w1",
  "questions": {"q": {"method": "roots/list", "params": {}}}
}"""
ANN = Principal("ann", "issuer", "app")
ANNS_TASK = "task/e0958c6ef5543831807c1173a482bdaa/golden"
SESSIONS_TASK = "task/75da4cda480106f266c85755cf69dc41/golden"


def plant(fleet, replica, key, value):
    fleet.store.ask(replica.hub, Save(key, value, 1000))
    fleet.settle()


def golden_session(fleet, replica, change=bytes):
    caller = Caller(fleet, OLD, replica)
    caller.headers["mcp-session-id"] = "golden"
    plant(fleet, replica, session_key("golden"), change((GOLDEN / "session-1.json").read_bytes()))
    return caller


def test_the_key_of_a_session_stays_as_it_is():
    assert session_key("golden") == "session/dd56de4137951d9c92681b03416ec15f"


def test_a_session_of_format_1_is_restored_whole(fleet, a):
    answer = golden_session(fleet, a).ask(a, "tools/call", name="work")
    call = a.invoked[0]
    assert (call.peer.log_level, call.peer.capabilities) == ("warning", {"elicitation": {}})
    assert list(call.session.own_listener().uris) == ["note://a"]
    assert answer.notices == ["tools/list_changed"]


def test_a_task_of_format_1_gives_its_result(fleet, a):
    plant(fleet, a, "task/anyone/golden", (GOLDEN / "task-1.json").read_bytes())
    task = Caller(fleet, NEW, a).ask(a, "tasks/get", taskId="golden").result
    assert (task["status"], task["result"]["content"]) == ("completed", text("done")["content"])


@pytest.mark.parametrize(("name", "kind"), [("session-1.json", Snapshot), ("task-1.json", Record)])
def test_what_is_written_today_is_format_1(name, kind):
    data = (GOLDEN / name).read_bytes()
    assert json.loads(kind.load(data).dump()) == json.loads(data)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda data: data.replace(b'"format": 1', b'"format": 2'), "format 2"),
        (lambda data: data[:40], "damaged"),
    ],
)
def test_a_newer_or_damaged_session_is_refused_and_left_as_it_is(fleet, a, change, words):
    caller = golden_session(fleet, a, change)
    stored = fleet.store.values
    answer = caller.ask(a, "resources/subscribe", uri="n://1")
    assert (answer.status, fleet.store.values) == (503, stored)
    assert words in answer.error["message"]


@pytest.mark.parametrize(("principal", "key"), [(ANN, ANNS_TASK), (None, SESSIONS_TASK)])
def test_the_key_of_an_owners_task_stays_as_it_is(fleet, a, principal, key):
    caller = Caller(fleet, NEW, a, principal) if principal else golden_session(fleet, a)
    plant(fleet, a, key, (GOLDEN / "task-1.json").read_bytes())
    assert caller.ask(a, "tasks/get", taskId="golden").result["status"] == "completed"


@pytest.mark.parametrize("lease", [LEASE, b'{"format":2}'])
def test_a_lease_of_any_format_keeps_a_task_of_format_1_waiting_for_its_answer(fleet, a, lease):
    plant(fleet, a, "task/anyone/golden", ASKING_TASK)
    plant(fleet, a, "worker/w1", lease)
    task = Caller(fleet, NEW, a).ask(a, "tasks/get", taskId="golden").result
    assert (task["status"], task["inputRequests"]["q"]["method"]) == ("input_required", "roots/list")


def test_a_worker_and_the_first_replica_write_format_1(fleet, a):
    Caller(fleet, NEW, a).start_task(a)
    assert fleet.store.values[f"worker/{a.cluster.id}"] == LEASE
    key = a.hub.sealer.keys[0].hex().encode()
    assert fleet.store.values["state-key"] == STATE_KEY.replace(b"6b" * 32, key)


def test_a_newer_task_is_refused_and_neither_its_worker_nor_a_canceller_overwrites_it(fleet, a, b):
    caller = Caller(fleet, NEW, a)
    task_id = caller.start_task(a)
    key = f"task/anyone/{task_id}"
    plant(fleet, a, key, newer := b'{"format":2}')
    a.respond(InputRequired({"q": QUESTION}))
    for replica in (a, b):
        assert (
            "format 2, and we read 1" in caller.ask(replica, "tasks/cancel", taskId=task_id).error["message"]
        )
    assert fleet.store.values[key] == newer


def test_a_state_key_of_format_1_is_used(fleet, a):
    plant(fleet, a, "state-key", STATE_KEY)
    assert fleet.start().hub.sealer.keys[0] == b"k" * 32


@pytest.mark.parametrize(
    ("stored", "words"),
    [(b'{"format":2}', "format 2, and we read 1"), (b'{"format":1,"key":"6b"}', "damaged")],
)
def test_a_state_key_that_cannot_be_used_is_reported_once_and_left_as_it_is(fleet, a, stored, words):
    shared = fleet.store.values["state-key"]
    plant(fleet, a, "state-key", stored)
    fleet.advance(100)
    assert (words in a.violations.pop().detail, fleet.store.values["state-key"]) == (True, stored)
    fleet.store.ask(a.hub, Save("state-key", stored, 0))
    fleet.advance(100)
    assert fleet.store.values["state-key"] == shared


def test_messages_of_format_1_are_understood(fleet, a):
    caller = golden_session(fleet, a)
    caller.ask(a, "tools/call", name="work")
    stream = caller.listen(a)
    stream.frames.clear()
    for sample in SAMPLES:
        if b'"gap"' not in sample:
            a.cluster.receive(sample.replace(b"r2", a.cluster.id.encode()), now=fleet.clock.now)
        fleet.advance(1)
    assert stream.notices == [
        "tools/list_changed",
        "resources/updated",
        "prompts/list_changed",
        "elicitation/complete",
    ]
    assert a.aborted == a.invoked


def test_a_message_of_a_newer_format_is_reported_and_one_of_a_new_kind_ignored(fleet, a):
    for message in (b'{"format":2,"from":"r1","kind":"gap"}', b'{"format":1,"from":"r1","kind":"new"}'):
        a.cluster.receive(message, now=fleet.clock.now)
    fleet.settle()
    assert "format 2, and we read 1" in a.violations.pop().detail


@pytest.mark.parametrize(
    "wrong", [None, 7, "x", [1], {"q": 1}, {"q": {}}, {"code": [], "message": 1}], ids=repr
)
def test_no_field_of_a_stored_task_makes_a_replica_raise(fleet, a, wrong):
    old, new = Caller(fleet, OLD, a, ANN), Caller(fleet, NEW, a, ANN)
    plant(fleet, a, "worker/w1", LEASE)
    for name in (fields := json.loads(ASKING_TASK)):
        plant(fleet, a, ANNS_TASK, json.dumps({**fields, name: wrong}).encode())
        old.ask(a, "tasks/result", taskId="golden")
        for method in ("tasks/get", "tasks/update", "tasks/cancel"):
            answer = new.ask(a, method, taskId="golden", inputResponses={})
            if name == "worker":  # One that has no lease is asked whether it lives.
                fleet.advance(fleet.limits.replica_timeout)
            assert answer.exchange.finished


@given(strategies.json_values())
def test_no_field_of_a_snapshot_or_a_bus_message_makes_a_replica_raise(value):
    fleet = Fleet()
    replica = fleet.start()
    fields = json.loads((GOLDEN / "session-1.json").read_bytes())
    for name in fields:
        try:
            assert Snapshot.load(json.dumps({**fields, name: value}).encode()).dump()
        except ProtocolError as error:
            assert "session" in error.message
    session = Caller(fleet, OLD, replica).headers["mcp-session-id"]
    rest = dict.fromkeys(
        ("topics", "uris", "message", "key", "ticket", "stream", "after", "method", "about"), value
    )
    for kind in ("changed", "message", "deliver", "told", "task", "answer", "resume", "piece", "reply"):
        message = {"format": 1, "from": "other", "kind": kind, "session": session, **rest}
        replica.cluster.receive(json.dumps(message).encode(), now=fleet.clock.now)
    fleet.advance(1)
    assert {violation.rule for violation in replica.violations} <= {"bus", "malformed-message"}
