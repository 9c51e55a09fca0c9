import json

import pytest

from mcp_core.actions import StoreRequest
from mcp_core.errors import Misuse, ProtocolError, ToolError
from mcp_core.principal import Principal
from mcp_core.server.rounds import InputRequired
from tests.core.server.transcript import CAPABLE, CONFIRM, ERAS, KEY, NEW, OLD, YES, Wire, methods, text, tool

eras = pytest.mark.parametrize("revision", ERAS)
TAKES_TASKS = {**CAPABLE, "extensions": {KEY + "tasks": {}}}
STATUS = "notifications/tasks/status"


def connect(revision, world=None, support="optional", ask_first=False, **options):
    wire = Wire(revision, world, TAKES_TASKS, **options)
    wire.world.put(tool(execution={"taskSupport": support}, ask_first=ask_first))
    wire.read(after=1)
    return wire


def begin(wire, task=None, **params):
    call = wire.start(task=task or {}, **params)
    created = wire.one()["result"]
    return call, created.get("task", created)["taskId"]


def status(wire, id):
    wire.read()
    return wire.result("tasks/get", taskId=id)["status"]


@eras
@pytest.mark.parametrize(
    ("outcome", "old", "new"),
    [
        (text(), "completed", "completed"),
        (ToolError("no"), "failed", "completed"),
        (ProtocolError(7, "no"), "failed", "failed"),
    ],
)
def test_each_dialect_reports_an_outcome_by_its_own_rules(revision, outcome, old, new):
    wire = connect(revision)
    call, id = begin(wire)
    assert status(wire, id) == "working"
    assert methods(wire.respond(call, outcome)) == ([STATUS] if revision == OLD else [])
    assert status(wire, id) == (old if revision == OLD else new)
    assert wire.hub.deadline() is None
    if revision == OLD:
        wire.request("tasks/result", taskId=id)
        reply = wire.one()
        assert reply["error"]["code"] == 7 if "error" in reply else reply["result"]["content"]
        assert ("error" in reply) == isinstance(outcome, ProtocolError)


@pytest.mark.parametrize(("revision", "code"), [("2025-06-18", -32601), (OLD, -32601), (NEW, -32021)])
def test_a_client_without_tasks_is_served_inline_unless_a_task_is_required(revision, code):
    wire = Wire(revision, connect(revision).world)
    assert wire.respond(wire.start(), text())[0]["result"]["content"]
    wire.world.put(tool(execution={"taskSupport": "required"}))
    assert wire.error("tools/call", name="t")["code"] == code


def test_tasks_are_refused_to_a_tool_or_a_client_that_lacks_them():
    assert Wire(OLD).error("tools/call", name="t", task={})["code"] == -32601
    assert Wire(NEW).error("tasks/get", taskId="a")["code"] == -32021
    assert Wire(NEW).error("subscriptions/listen", notifications={"taskIds": ["a"]})["code"] == -32021


def test_bad_arguments_still_give_the_task_that_was_asked_for():
    wire = Wire(OLD)
    wire.world.put(
        tool(execution={"taskSupport": "optional"}, inputSchema={"type": "object", "required": ["a"]})
    )
    wire.read(after=1)
    wire.request("tools/call", name="t", task={})
    assert status(wire, wire.read()[0]["result"]["task"]["taskId"]) == "failed"
    assert wire.world.invoked == []


@eras
def test_a_cancelled_task_stays_cancelled_when_its_handler_finishes(revision):
    wire = connect(revision)
    call, id = begin(wire)
    wire.cancel(call.id)
    assert status(wire, id) == "working"
    wire.request("tasks/cancel", taskId=id)
    wire.respond(call, text())
    assert status(wire, id) == "cancelled" and wire.world.aborted == [call]
    wire.request("tasks/cancel", taskId=id)
    assert ("error" in wire.one()) == (revision == OLD)


@eras
def test_a_task_belongs_to_its_principal_on_any_connection(revision):
    wire = connect(revision, principal=Principal("a"))
    _, id = begin(wire)
    wire.pipe.connection_lost("gone", now=wire.now)
    assert status(connect(revision, wire.world, principal=Principal("a")), id) == "working"
    for stranger in (Principal("b"), None):
        other = connect(revision, wire.world, principal=stranger)
        for method, task_id in (("tasks/get", id), ("tasks/cancel", id), ("tasks/get", f"../{id}")):
            assert other.error(method, taskId=task_id)["code"] == -32602


def test_with_no_principal_a_task_belongs_to_its_session_and_ends_with_it():
    wire = connect(OLD)
    call, id = begin(wire)
    other = connect(OLD, wire.world)
    assert other.error("tasks/get", taskId=id)["code"] == -32602 and other.result("tasks/list")["tasks"] == []
    wire.eof()
    assert wire.world.aborted == [call]


def test_a_task_expires_at_the_ttl_that_was_asked_for():
    wire = connect(OLD)
    call, id = begin(wire, {"ttl": 1001})
    assert wire.result("tasks/get", taskId=id)["ttl"] == 1001
    wire.request("tasks/result", taskId=id)
    assert "expired" in wire.read(after=2)[-1]["error"]["message"] and wire.world.aborted == [call]
    assert wire.error("tasks/get", taskId=id)["code"] == -32602


@eras
@pytest.mark.parametrize("store", ["down", "silent"])
def test_a_task_that_cannot_be_stored_is_neither_announced_nor_run(revision, store):
    wire = connect(revision)
    wire.world.store_state = store
    for method, params in (("tools/call", {"name": "t", "task": {}}), ("tasks/get", {"taskId": "a"})):
        wire.request(method, **params)
        assert "store is unavailable" in wire.one(after=10)["error"]["message"]
    assert wire.world.invoked == [] and wire.hub.deadline() is None


def test_a_result_that_the_store_refuses_is_still_served():
    wire = connect(NEW)
    call, id = begin(wire)
    wire.world.store_state = "down"
    wire.respond(call, text())
    assert wire.result("tasks/get", taskId=id)["result"]["content"] == text()["content"]


@pytest.mark.parametrize(
    "damage", [{"format": 2}, {"status": "odd"}, {"created": "x"}, {"updated": 1e99}, {"error": {}}, {"x": 1}]
)
def test_a_damaged_record_is_an_error_for_its_request(damage):
    wire = connect(OLD)
    call, id = begin(wire)
    wire.respond(call, text())
    [(key, value)] = wire.world.store.items()
    wire.world.store[key] = json.dumps({**json.loads(value), **damage}).encode()
    assert wire.error("tasks/get", taskId=id)["code"] == -32603


def test_another_process_can_read_a_running_task_but_says_that_it_cannot_steer_it():
    wire, replica = connect(NEW), connect(NEW)
    replica.world.store = wire.world.store
    _, id = begin(wire)
    assert status(replica, id) == "working"
    assert "this process" in replica.error("tasks/cancel", taskId=id)["message"]


def test_tasks_are_limited_and_listed_in_pages():
    wire = connect(OLD, tasks=101)
    ids = [begin(wire)[1] for _ in range(101)]
    assert wire.error("tools/call", name="t", task={})["data"] == {"limit": "tasks"}
    first = wire.result("tasks/list")
    second = wire.result("tasks/list", cursor=first["nextCursor"])
    assert [task["taskId"] for task in first["tasks"] + second["tasks"]] == sorted(ids)


def test_everything_that_an_old_task_sends_names_it():
    wire = connect(OLD)
    call, id = begin(wire, meta={"progressToken": 1})
    wire.request("tasks/result", taskId=id)
    wire.session.progress(call, 1, now=wire.now)
    progress, notice, question = wire.respond(call, InputRequired({"q": CONFIRM}))
    assert notice["params"]["status"] == "input_required"
    wire.send({"id": question["id"], "result": YES})
    assert call.answers == {"q": YES}
    result = wire.respond(call, text())[-1]["result"]
    for payload in (progress["params"], question["params"], result):
        assert payload["_meta"][KEY + "related-task"] == {"taskId": id}


@pytest.mark.parametrize("owner", [None, Principal("a")])
def test_an_open_question_follows_its_owner_to_a_new_session_or_else_fails_the_task(owner):
    wire = connect(OLD, principal=owner)
    call, id = begin(wire)
    question = wire.respond(call, InputRequired({"q": CONFIRM}))[-1]
    if owner is None:
        wire.send({"id": question["id"], "error": {"code": 1, "message": "no"}})
        assert status(wire, id) == "failed"
    else:
        wire.eof()
        again = connect(OLD, wire.world, principal=owner)
        again.request("tasks/result", taskId=id)
        assert methods(again.read()) == ["elicitation/create"]


def test_the_extension_takes_answers_in_parts_and_never_reuses_a_key():
    wire = connect(NEW)
    call, id = begin(wire)
    wire.respond(call, InputRequired({"a": CONFIRM, "b": CONFIRM}))
    assert wire.error("tasks/update", taskId=id, inputResponses={"a": {}})["code"] == -32602
    wire.result("tasks/update", taskId=id, inputResponses={"a": YES, "never": YES})
    assert list(wire.result("tasks/get", taskId=id)["inputRequests"]) == ["b"]
    wire.result("tasks/update", taskId=id, inputResponses={"b": YES})
    wire.respond(call, InputRequired({"a": CONFIRM}))
    [key] = wire.result("tasks/get", taskId=id)["inputRequests"]
    wire.result("tasks/update", taskId=id, inputResponses={key: {"action": "decline"}})
    assert key != "a" and call.answers == {"a": {"action": "decline"}, "b": YES}


def test_a_listen_carries_a_tasks_status_but_no_progress():
    wire = connect(NEW)
    call, id = begin(wire, meta={"progressToken": 1})
    wire.request("subscriptions/listen", notifications={"taskIds": [id, "unknown"]})
    assert wire.one()["params"]["notifications"] == {"taskIds": [id]}
    wire.session.progress(call, 1, now=wire.now, message="Halfway")
    assert wire.result("tasks/get", taskId=id)["statusMessage"] == "Halfway"
    [notice] = wire.respond(call, text())
    assert (notice["method"], notice["params"]["status"]) == ("notifications/tasks", "completed")


@eras
def test_a_change_made_in_a_task_is_announced_before_its_end(revision):
    wire = connect(revision).listen()
    call, _ = begin(wire)
    wire.world.put(tool("u"))
    assert methods(wire.respond(call, text()))[:1] == ["notifications/tools/list_changed"]


def test_a_handler_can_ask_first_and_then_become_a_task_which_frees_its_slot():
    wire = connect(NEW, ask_first=True, running_calls=1, tasks=1)
    state = wire.respond(wire.start(), InputRequired({"q": CONFIRM}))[0]["result"]["requestState"]
    call = wire.start(requestState=state, inputResponses={"q": YES})
    wire.session.start_task(call, now=wire.now)
    id = wire.one()["result"]["taskId"]
    wire.session.start_task(wire.start(), now=wire.now)
    assert wire.one()["error"]["data"] == {"limit": "tasks"}
    wire.respond(call, text())
    assert status(wire, id) == "completed"
    plain = Wire(NEW)
    with pytest.raises(Misuse):
        plain.session.start_task(plain.start(), now=0)


def test_stopping_the_server_stores_its_unfinished_tasks_as_failed():
    wire, replica = connect(NEW), connect(NEW)
    replica.world.store = wire.world.store
    _, id = begin(wire)
    wire.hub.close(now=wire.now)
    wire.world.settle()
    assert status(replica, id) == "failed" and wire.hub.deadline() is None


def test_the_withdrawal_of_a_tasks_question_names_the_task():
    wire = connect(OLD)
    call, id = begin(wire)
    wire.respond(call, InputRequired({"q": CONFIRM}))
    wire.request("tasks/cancel", taskId=id)
    [notice] = [sent for sent in wire.read() if sent.get("method") == "notifications/cancelled"]
    assert notice["params"]["_meta"] == {KEY + "related-task": {"taskId": id}}


def test_a_task_gets_no_more_time_than_the_limit_whatever_it_asks_for():
    wire = connect(OLD, max_task_ttl=60)
    call, id = begin(wire, {"ttl": 10**9})
    assert wire.result("tasks/get", taskId=id)["ttl"] == 60_000
    wire.read(after=60)
    assert wire.world.aborted == [call]


def test_a_listen_that_has_ended_hears_no_more_of_its_task():
    wire = connect(NEW)
    call, id = begin(wire)
    wire.listen(taskIds=[id]).cancel(wire.last_id)
    assert wire.respond(call, text()) == []


def test_an_answer_that_comes_after_the_end_of_its_task_is_acknowledged():
    wire = connect(NEW)
    call, id = begin(wire)
    wire.respond(call, text())
    assert wire.result("tasks/update", taskId=id, inputResponses={"q": YES})["resultType"] == "complete"
    assert (status(wire, id), wire.world.invoked) == ("completed", [call])


@eras
@pytest.mark.parametrize("method", ["tools/call", "tasks/get"])
def test_a_request_that_is_cancelled_while_the_store_works_is_neither_run_nor_answered(revision, method):
    wire = connect(revision)
    world = wire.world
    world.store_state = "silent"
    wire.request(method, **{"name": "t", "task": {}} if method == "tools/call" else {"taskId": "a"})
    wire.cancel(wire.last_id)
    world.store_state = "up"
    for request in [action for action in world.actions if isinstance(action, StoreRequest)]:
        wire.hub.stored(request, now=wire.now)
    assert ("response" in methods(wire.read()), world.invoked, wire.hub.deadline()) == (False, [], None)
