import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_core import Hub, InputRequired, Save, Scan

from .fleet import NEW, OLD, QUESTION, Caller, Fleet, text


def outcome(caller, replica, task_id):
    if caller.revision == OLD:
        return caller.ask(replica, "tasks/result", taskId=task_id).result["content"]
    return caller.ask(replica, "tasks/get", taskId=task_id).result["result"]["content"]


def status(caller, replica, task_id):
    return caller.ask(replica, "tasks/get", taskId=task_id).result["status"]


def test_a_task_is_read_anywhere_and_its_result_outlives_its_worker(fleet, a, b, revision):
    caller = Caller(fleet, revision, a)
    task_id = caller.start_task(a)
    fleet.advance(10 * fleet.limits.task_lease)
    assert status(caller, b, task_id) == "working"
    a.respond(text("done"))
    fleet.kill(a)
    fleet.advance(10 * fleet.limits.task_lease)
    assert outcome(caller, fleet.start(), task_id) == text("done")["content"]


def test_a_task_is_cancelled_from_anywhere(fleet, a, b, revision):
    caller = Caller(fleet, revision, a)
    task_id = caller.start_task(a)
    answer = caller.ask(b, "tasks/cancel", taskId=task_id)
    assert answer.result.get("status") == ("cancelled" if revision == OLD else None)
    assert a.aborted == a.invoked
    assert [status(caller, replica, task_id) for replica in (a, b)] == ["cancelled"] * 2


def test_a_stateless_client_answers_a_tasks_questions_one_by_one_anywhere(fleet, a, b):
    caller = Caller(fleet, NEW, a)
    task_id = caller.start_task(a)
    a.respond(InputRequired({"p": QUESTION, "q": QUESTION}))
    for key, left in (("p", ["p", "q"]), ("q", ["q"])):
        assert list(caller.ask(b, "tasks/get", taskId=task_id).result["inputRequests"]) == left
        answer = caller.ask(b, "tasks/update", taskId=task_id, inputResponses={key: {"action": "accept"}})
        assert answer.result["resultType"] == "complete"
    assert (list(a.invoked[1].answers), status(caller, b, task_id)) == (["p", "q"], "working")


def test_an_older_client_is_asked_where_it_waits_for_the_result(fleet, a, b):
    caller = Caller(fleet, OLD, a)
    task_id = caller.start_task(a)
    waiting = caller.ask(b, "tasks/result", taskId=task_id)
    a.respond(InputRequired({"q": QUESTION}))
    (question,) = waiting.messages
    caller.send(fleet.start(), {"id": question["id"], "result": {"action": "accept"}})
    assert a.invoked[1].answers == {"q": {"action": "accept"}}
    a.respond(text("done"))
    assert waiting.result["content"] == text("done")["content"]


def test_a_tasks_status_notices_follow_the_sessions_stream(fleet, a, b):
    caller = Caller(fleet, OLD, a)
    stream = caller.listen(b)
    caller.start_task(a)
    a.respond(text("done"))
    assert [message["params"]["status"] for message in stream.messages] == ["completed"]


def test_a_dead_workers_task_fails_with_that_cause_and_is_not_run_again(fleet, a, b, revision):
    caller = Caller(fleet, revision, a)
    task_id = caller.start_task(a)
    waiting = caller.ask(b, "tasks/result", taskId=task_id)
    fleet.kill(a)
    fleet.advance(2 * fleet.limits.task_lease)
    answer = caller.ask(b, "tasks/get", taskId=task_id)
    fleet.advance(fleet.limits.replica_timeout)
    task = answer.result
    assert (task["status"], b.invoked) == ("failed", [])
    assert "lease ran out" in task["statusMessage"]
    assert "lease ran out" in (waiting.error if revision == OLD else task["error"])["message"]


def test_a_lease_that_a_step_of_the_stores_clock_ended_does_not_fail_a_live_task(fleet, a, b, revision):
    caller = Caller(fleet, revision, a)
    task_id = caller.start_task(a)
    fleet.store.ask(b.hub, Save(f"worker/{a.cluster.id}", b"", 0))
    assert status(caller, b, task_id) == "working"
    a.respond(text("done"))
    assert outcome(caller, b, task_id) == text("done")["content"]


def test_a_worker_that_cannot_be_asked_keeps_its_task_by_renewing_its_lease(fleet, a, b):
    caller = Caller(fleet, NEW, a)
    task_id = caller.start_task(a)
    fleet.advance(1)
    fleet.store.replicas.remove(a.cluster)
    fleet.store.ask(b.hub, Save(f"worker/{a.cluster.id}", b"", 0))
    answer = caller.ask(b, "tasks/get", taskId=task_id)
    fleet.advance(fleet.limits.replica_timeout)
    assert answer.result["status"] == "working"


@pytest.mark.parametrize("knows_pages", [True, False])
def test_a_page_of_tasks_loads_one_page_and_a_store_may_give_more(fleet, a, b, knows_pages, monkeypatch):
    def stored(request, value=None, *, now):
        if isinstance(request, Scan):
            everything = [data for key, data in fleet.store.values.items() if key.startswith(request.prefix)]
            loaded.append(len(value := value if knows_pages else everything))
        Hub.stored(b.hub, request, value, now=now)

    caller, loaded, listed, more = Caller(fleet, OLD, a), [], [], {}
    started = [caller.start_task(a) for _ in range(210)]
    monkeypatch.setattr(b.hub, "stored", stored)
    for _ in range(3):
        page = caller.ask(b, "tasks/list", **more).result
        listed += [task["taskId"] for task in page["tasks"]]
        more = {"cursor": page.get("nextCursor")}
    assert (listed, more) == (sorted(started), {"cursor": None})
    assert loaded == ([101, 101, 10] if knows_pages else [210] * 3)


def test_whoever_waits_for_a_task_that_expires_is_answered(fleet, a, b):
    caller = Caller(fleet, OLD, a)
    task_id = caller.ask(a, "tools/call", name="job", task={"ttl": 2000}).result["task"]["taskId"]
    here, there = (caller.ask(replica, "tasks/result", taskId=task_id) for replica in (a, b))
    fleet.advance(fleet.limits.task_lease)
    assert ["expired" in waiting.error["message"] for waiting in (here, there)] == [True, True]


def test_a_worker_that_was_only_frozen_cannot_change_the_verdict(fleet, a, b, revision):
    caller = Caller(fleet, revision, a)
    task_id = caller.start_task(a)
    fleet.kill(a)
    fleet.advance(2 * fleet.limits.task_lease)
    answer = caller.ask(b, "tasks/get", taskId=task_id)
    fleet.advance(fleet.limits.replica_timeout)
    assert answer.result["status"] == "failed"
    fleet.replicas.append(a)
    a.respond(text("late"))
    assert [status(caller, replica, task_id) for replica in (a, b)] == ["failed"] * 2


def test_a_result_is_not_shown_until_it_is_stored_and_is_not_lost_meanwhile(fleet, a, b):
    caller = Caller(fleet, NEW, a)
    task_id = caller.start_task(a)
    fleet.store.failure = "it is down"
    a.respond(text("done"))
    assert caller.ask(a, "tasks/get", taskId=task_id).status == 503
    assert caller.ask(a, "tools/call", name="job").status == 503
    fleet.advance(3)
    fleet.store.failure = None
    fleet.advance(2)
    assert (outcome(caller, b, task_id), len(a.invoked)) == (text("done")["content"], 1)


@given(
    st.sampled_from([OLD, NEW]),
    st.lists(
        st.sampled_from(["finish", "cancel a", "cancel b", "get a", "get b", "wait", "flip"]), max_size=12
    ),
    st.sampled_from([0, 0.01, 0.2]),
)
def test_whatever_races_only_one_final_status_is_ever_seen(revision, moves, delay):
    fleet = Fleet()
    replicas = {"a": fleet.start(), "b": fleet.start()}
    caller = Caller(fleet, revision, replicas["a"])
    task_id, answers = caller.start_task(replicas["a"]), []
    fleet.store.delay = delay
    for move in [*moves, "finish"]:
        if move == "finish" and not replicas["a"].invoked[0].ended:
            replicas["a"].respond(text("done"))
        elif move == "wait":
            fleet.advance(0.15)
        elif move == "flip":
            fleet.store.failure = None if fleet.store.failure else "it is down"
        elif move != "finish":
            verb, where = move.split()
            answers.append(caller.ask(replicas[where], f"tasks/{verb}", taskId=task_id))
    fleet.store.failure, fleet.store.delay = None, 0
    fleet.advance(5)
    (final,) = {status(caller, replica, task_id) for replica in replicas.values()}
    assert all(answer.exchange.finished for answer in answers)
    seen = {answer.messages[-1].get("result", {}).get("status") for answer in answers}
    assert final in ("completed", "cancelled") and seen <= {final, "working", None}
