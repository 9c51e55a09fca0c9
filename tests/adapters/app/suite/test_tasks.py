import threading
import time

import pytest

from mcp_adapters import Context, Limits, MemoryStore, ProtocolError, Server, ToolError
from mcp_core import CallCancelled, CallError, HttpError, RemoteError, TaskChanged
from tests.adapters.waiting import MAX_WAIT, eventually

from .reading import first


def accept(params):
    return {"action": "accept"}


def own_id(ctx: Context) -> str:
    return ctx.task_id or "inline"


def test_a_task_tool_runs_inline_for_a_client_that_takes_no_tasks(server, connect):
    server.add_tool(own_id, task=True)
    call = connect(server).start_tool("own_id")
    assert call.result().text == call.task_id
    assert connect(server, tasks=False).call_tool("own_id").text == "inline"


def test_a_tool_that_requires_a_task_refuses_such_a_client(server, connect):
    server.add_tool(own_id, task="required")
    assert connect(server).call_tool("own_id").text != "inline"
    with pytest.raises(CallError, match="task"):
        connect(server, tasks=False).call_tool("own_id")


def test_a_task_reports_progress_and_asks_questions(server, connect, gate):
    @server.tool(task=True)
    def work(ctx: Context) -> str:
        answer = ctx.elicit("go", "Go?")
        ctx.progress(1, total=2)
        gate.wait()
        return answer.action

    # A status is only seen if it lasts: over HTTP its notice can overtake the task's creation.
    seen = threading.Event()
    client = connect(server, on_elicit=lambda params: seen.wait(MAX_WAIT) and accept(params))
    events = client.events()
    call = client.start_tool("work")
    assert first(events, TaskChanged, status="input_required").task_id == call.task_id
    eventually(lambda: call.status == "input_required")
    seen.set()
    assert eventually(lambda: call.progress).progress == 1
    assert (call.status, call.done()) == ("working", False)
    gate.set()
    assert (call.result().text, call.status, call.done()) == ("accept", "completed", True)


def test_a_handler_asks_before_it_becomes_a_task_and_inside_it(server, connect, revision):
    ids = []

    @server.tool(task=True, ask_first=True)
    def work(ctx: Context) -> str:
        ids.append(ctx.task_id)
        ctx.elicit("before", "Start?")
        ctx.start_task()
        ids.append(task_id := ctx.task_id)
        ctx.elicit("inside", "Go on?")
        return task_id

    call = connect(server, on_elicit=accept).start_tool("work")
    assert call.result().text == call.task_id
    before = None if revision == "2026-07-28" else call.task_id  # The older request itself asks for a task.
    assert ids == [before, before, call.task_id, call.task_id, call.task_id]


def test_cancelling_a_task_reaches_its_handler_and_is_final(server, connect, gate):
    contexts = []

    @server.tool(task=True)
    def work(ctx: Context):
        contexts.append(ctx)
        gate.wait()

    client = connect(server)
    call = client.start_tool("work")
    eventually(lambda: call.task_id and contexts)
    call.cancel()
    eventually(lambda: contexts[0].cancelled)
    gate.set()
    for handle in (call, client.resume_task(call.task_id)):
        with pytest.raises(CallCancelled):
            handle.result()


def test_a_task_fails_in_the_same_ways_as_a_call(server, connect):
    @server.tool(task=True)
    def fail(softly: bool):
        raise ToolError("No luck.") if softly else ProtocolError(4290, "Over quota")

    client = connect(server)
    result = client.call_tool("fail", {"softly": True})
    assert (result.is_error, result.text) == (True, "No luck.")
    with pytest.raises(RemoteError, match="Over quota"):
        client.call_tool("fail", {"softly": False})


class BlockingStore(MemoryStore):
    blocking = True


@pytest.mark.parametrize("store", [MemoryStore, BlockingStore])
def test_a_finished_task_is_picked_up_again_by_its_id(connect, store):
    server = Server("test", store=store())
    server.add_tool(own_id, task=True)
    client = connect(server)
    task_id = client.call_tool("own_id").text
    assert client.resume_task(task_id).result().text == task_id
    with pytest.raises(RemoteError, match="Unknown task"):
        client.resume_task("0" * 32).result()


def test_a_task_outlives_its_client_unless_it_belongs_to_a_session(server, connect, gate, revision):
    server.add_tool(lambda: gate.wait() and "done", name="work", task=True)
    starter, other = connect(server), connect(server)
    call = starter.start_tool("work")
    eventually(lambda: call.task_id)
    starter.close()
    resumed = other.resume_task(call.task_id)
    gate.set()
    if revision == "2026-07-28":
        assert resumed.result().text == "done"
    else:
        with pytest.raises(RemoteError, match="Unknown task"):
            resumed.result()


def test_a_full_store_refuses_the_task_before_it_runs(connect, way, logged_errors):
    server, runs = Server("test", store=MemoryStore(max_bytes=1)), []
    server.add_tool(lambda: runs.append(1), name="work", task=True)
    with pytest.raises(HttpError if way.transport == "http" else RemoteError, match="max_bytes"):
        connect(server).call_tool("work")
    assert "max_bytes" in logged_errors()
    assert not runs


def test_a_task_expires(connect):
    server = Server("test", limits=Limits(task_ttl=1, max_task_ttl=1))
    server.add_tool(own_id, task=True)
    client = connect(server)
    task_id = client.call_tool("own_id").text
    time.sleep(1.05)
    with pytest.raises(RemoteError, match="expired"):
        client.resume_task(task_id).result()
