"""The method, and the dialect of tasks, choose the class of a payload."""

import pytest

from mcp_core.models import (
    CallToolRequestParams,
    CallToolResult,
    CreateTaskResult,
    ElicitRequestParams,
    ElicitResult,
    Error,
    InputRequiredResult,
    JSONRPCErrorResponse,
    JSONRPCNotification,
    JSONRPCRequest,
    JSONRPCResultResponse,
    ListRootsResult,
    ModelError,
    Result,
    Task,
)

STATE = {
    "taskId": "t",
    "status": "working",
    "createdAt": "2026-01-01T00:00:00Z",
    "lastUpdatedAt": "2026-01-01T00:00:01Z",
}
OLD_TASK = STATE | {"ttl": None, "pollInterval": 500}
NEW_TASK = STATE | {"ttlMs": None, "pollIntervalMs": 500}


@pytest.mark.parametrize(
    ("method", "result", "cls"),
    [
        ("tools/call", {"content": []}, CallToolResult),
        ("tools/call", {"resultType": "input_required", "requestState": "s"}, InputRequiredResult),
        ("tools/call", {"task": OLD_TASK}, CreateTaskResult),
        ("sampling/createMessage", {"task": OLD_TASK}, CreateTaskResult),
        ("tools/call", NEW_TASK | {"resultType": "task"}, Task),
        ("tasks/get", OLD_TASK, Task),
        ("tasks/get", NEW_TASK | {"resultType": "complete"}, Task),
        ("tasks/cancel", OLD_TASK, Task),
        ("tasks/cancel", {"resultType": "complete"}, Result),
        ("ping", {"task": OLD_TASK}, Result),
        ("tools/call", {"resultType": "later"}, dict),
        ("acme/call", {"content": []}, dict),
        (None, {"content": []}, dict),
    ],
)
def test_a_result_is_read_as_its_method_and_its_type_say(method, result, cls):
    wire = {"jsonrpc": "2.0", "id": 1, "result": result}
    response = JSONRPCResultResponse.from_wire(wire, method=method)
    assert type(response.result) is cls
    assert response.to_wire() == wire


def test_a_task_of_the_extension_carries_its_questions_result_and_error():
    question = {"method": "elicitation/create", "params": {"message": "?", "requestedSchema": {}}}
    params = STATE | {
        "ttlMs": 9,
        "inputRequests": {"q": question},
        "result": {"content": []},
        "error": {"code": 1, "message": "no"},
    }
    wire = {"jsonrpc": "2.0", "method": "notifications/tasks", "params": params}
    notification = JSONRPCNotification.from_wire(wire)
    task = notification.params
    assert task.input_requests["q"].params == ElicitRequestParams("?", requested_schema={})
    assert (task.ttl_ms, task.result, task.error, task.extra) == (9, {"content": []}, Error(1, "no"), {})
    assert notification.to_wire() == wire


def test_a_task_without_a_lifetime_is_written_so_that_either_dialect_can_read_it():
    assert Task.from_wire(STATE).to_wire() == STATE | {"ttl": None, "ttlMs": None}


def test_answers_are_told_apart_by_their_members():
    answers = {"a": {"action": "decline"}, "b": {"roots": None}, "c": {"smell": "roses"}}
    request = JSONRPCRequest.from_wire(
        {"id": 1, "method": "tasks/update", "params": {"taskId": "t", "inputResponses": answers}}
    )
    assert request.params.input_responses == {
        "a": ElicitResult("decline"),
        "b": ListRootsResult(),
        "c": {"smell": "roses"},
    }


def test_the_parameters_of_an_unknown_method_stay_plain_json():
    assert JSONRPCRequest.from_wire({"id": "a", "method": "acme/do", "params": {"a": None}}).params == {
        "a": None
    }


def test_a_request_can_be_built_by_hand():
    wire = JSONRPCRequest(1, "tools/call", CallToolRequestParams("t", {})).to_wire()
    assert wire == {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "tools/call",
        "params": {"name": "t", "arguments": {}},
    }


def test_an_error_keeps_its_null_id():
    wire = {"jsonrpc": "2.0", "id": None, "error": {"code": -32700, "message": "Parse error"}}
    assert JSONRPCErrorResponse.from_wire(wire).to_wire() == wire


@pytest.mark.parametrize(
    ("wire", "place"),
    [
        ({"id": True, "method": "ping"}, "id"),
        ({"id": 1.0, "method": "ping"}, "id"),
        ({"jsonrpc": "1.0", "id": 1, "method": "ping"}, "jsonrpc"),
        ({"id": 1, "method": "tools/call"}, "params.name"),
        ({"id": 1, "method": "tools/call", "params": {"name": 1}}, "params.name"),
    ],
)
def test_the_path_of_a_fault_in_a_request_starts_at_the_envelope(wire, place):
    with pytest.raises(ModelError, match=f"^JSONRPCRequest.{place}: "):
        JSONRPCRequest.from_wire(wire)


def test_the_path_of_a_fault_in_a_result_starts_at_the_envelope():
    with pytest.raises(ModelError) as caught:
        JSONRPCResultResponse.from_wire({"id": 1, "result": {"tools": [{}]}}, method="tools/list")
    assert caught.value.path == ("JSONRPCResultResponse", "result", "tools", 0, "name")
