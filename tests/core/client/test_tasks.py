import pytest

from mcp_core.actions import Asked, TaskChanged, Withdrawn
from mcp_core.errors import BadResponse, CallCancelled, CallTimeout, RemoteError, Unsupported
from tests.core.client.script import ASKABLE, DONE, ERAS, FORM, LIVE, META, NEW, OLD, connected, tool

SERVER = {**LIVE, "tasks": {"cancel": {}, "requests": {"tools": {"call": {}}}}}


def state(status="working", **fields):
    return {"taskId": "t", "status": status, "pollInterval": 2000, "pollIntervalMs": 2000, **fields}


def calling(era, **options):
    s = connected(era, SERVER, capabilities=ASKABLE, **options)
    s.load(tool("a", execution={"taskSupport": "optional"}))
    return s, s.do("call_tool", "a", timeout=30)


def create(s):
    return s.answer("tools/call", {"task": state()} if s.revision == OLD else state(resultType="task"))


def finish(s):
    if s.revision == OLD:
        s.answer("tasks/result", DONE)
    else:
        s.wait(2)
        s.answer("tasks/get", state("completed", result=DONE))


@pytest.mark.parametrize("era", ERAS)
def test_a_task_is_polled_at_its_interval_through_slow_and_failed_polls(era):
    s, call = calling(era)
    assert ("task" in create(s)["params"]) == (era == OLD)
    s.wait(1.9)
    assert s.sent("tasks/get") == []
    s.wait(0.1)
    s.one("tasks/get")
    s.wait(12)
    s.refuse("tasks/get", -32603)
    s.wait(2)
    s.answer("tasks/get", state(statusMessage="half"))
    finish(s)
    assert call.outcome == DONE
    assert [action.message for action in s.seen(TaskChanged)][:2] == [None, "half"]
    assert (s.sent("tasks/cancel"), s.client.deadline()) == ([], None)


@pytest.mark.parametrize("era", ERAS)
def test_giving_up_cancels_the_task_but_closing_does_not(era):
    s, call = calling(era)
    create(s)
    s.wait(33)
    assert (type(call.outcome), s.one("tasks/cancel")["params"]["taskId"]) == (CallTimeout, "t")
    s, call = calling(era)
    create(s)
    s.do("close")
    assert s.sent("tasks/cancel") == []


@pytest.mark.parametrize("era", ERAS)
def test_a_task_that_is_made_after_the_cancel_is_cancelled(era):
    s, call = calling(era)
    s.do("cancel", call)
    assert len(s.sent("notifications/cancelled")) == (era == NEW)
    create(s)
    assert s.one()["method"] == "tasks/cancel"


def test_a_cancelled_call_that_never_becomes_a_task_is_cancelled_as_a_request():
    s, call = calling(OLD)
    s.do("cancel", call)
    s.wait(5)
    assert s.one("notifications/cancelled")["params"]["requestId"] == s.one()["id"]


@pytest.mark.parametrize("era", ERAS)
def test_a_task_is_picked_up_by_its_id(era):
    s = connected(era, SERVER)
    call = s.do("resume_task", "t")
    s.answer("tasks/get", state())
    finish(s)
    assert call.outcome == DONE
    assert type(connected("2025-06-18").do("resume_task", "t").outcome) is Unsupported


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        ({"result": state("failed", error={"code": 1, "message": "no"})}, RemoteError),
        ({"result": state("cancelled")}, CallCancelled),
        ({"result": state("completed")}, BadResponse),
        ({"result": state(["odd"])}, BadResponse),
        ({"result": None}, BadResponse),
        ({"error": {"code": -32602, "message": "expired"}}, RemoteError),
    ],
)
def test_each_bad_end_of_a_task_has_its_own_type(reply, error):
    s = connected(NEW)
    call = s.do("resume_task", "t")
    s.say(id=s.one()["id"], **reply)
    assert type(call.outcome) is error


def test_a_final_status_never_changes_and_does_not_keep_the_call_alive():
    s, call = calling(OLD)
    create(s)
    s.notify("tasks/status", **state("completed"))
    s.notify("tasks/status", **state("cancelled"))
    for _ in range(20):
        s.wait(2)
        for poll in s.sent("tasks/get"):
            s.answer(poll, state("completed"))
    assert type(call.outcome) is CallTimeout


def test_a_tasks_question_is_asked_once_and_its_answer_sent_until_it_is_taken():
    s, _ = calling(NEW)
    create(s)
    waiting = state("input_required", inputRequests={"q": {"method": "elicitation/create", "params": FORM}})
    s.notify("tasks", **waiting)
    s.notify("tasks", **waiting)
    (asked,) = s.seen(Asked)
    s.do("respond", asked.question, {"action": "decline"})
    s.refuse("tasks/update", -32603)
    s.wait(2)
    assert s.answer("tasks/update")["params"]["inputResponses"] == {"q": {"action": "decline"}}
    s.wait(2)
    assert s.sent("tasks/update") == []


def test_the_answer_to_an_old_tasks_question_names_the_task():
    s, call = calling(OLD)
    create(s)
    s.sent()
    meta = {META + "related-task": {"taskId": "t"}}
    s.say(id="q", method="elicitation/create", params={**FORM, "_meta": meta})
    question = s.seen(Asked)[0].question
    s.do("respond", question, {"action": "decline"})
    assert (question.call, s.one()["result"]["_meta"]) == (call, meta)


def overtaken():
    s, call = calling(OLD)
    meta = {META + "related-task": {"taskId": "t"}}
    s.say(id="q", method="elicitation/create", params={**FORM, "_meta": meta})
    assert s.seen(Asked) == []
    return s, call


def test_a_question_that_overtakes_the_creation_of_its_task_is_asked_as_the_calls_own():
    s, call = overtaken()
    create(s)
    (asked,) = s.seen(Asked)
    assert (asked.question.call, call.status) == (call, "input_required")
    s.do("respond", asked.question, {"action": "decline"})
    assert call.status == "working"


def test_a_question_whose_task_is_not_named_in_time_is_nobodys_until_it_is():
    s, call = overtaken()
    s.wait(s.client.limits.ack_timeout)
    (asked,) = s.seen(Asked)
    assert (asked.question.call, asked.question.candidates) == (None, ())
    create(s)
    assert (asked.question.call, call.status, s.seen(Asked)) == (call, "input_required", [])


def test_an_early_question_that_the_server_takes_back_is_never_seen():
    s, call = overtaken()
    s.say(method="notifications/cancelled", params={"requestId": "q"})
    create(s)
    s.wait(s.client.limits.ack_timeout)
    assert (s.seen(Asked), s.seen(Withdrawn), call.status) == ([], [], "working")


def test_a_client_that_takes_no_tasks_asks_for_none_and_accepts_none():
    assert "task" not in calling(OLD, tasks=False)[0].one()["params"]
    s, call = calling(NEW, tasks=False)
    create(s)
    assert type(call.outcome) is BadResponse


@pytest.mark.parametrize("era", ERAS)
def test_a_task_with_no_id_fails_its_call(era):
    s, call = calling(era)
    s.answer("tools/call", {"task": state(taskId=7)} if era == OLD else state(taskId=7, resultType="task"))
    assert type(call.outcome) is BadResponse


def test_a_task_that_is_announced_as_finished_is_asked_for_its_result_at_once():
    s, call = calling(NEW)
    s.answer("tools/call", state("completed", resultType="task"))
    s.answer("tasks/get", state("completed", result=DONE))
    assert call.outcome == DONE


def test_a_task_that_keeps_asking_is_cancelled_at_the_limit():
    s, call = calling(NEW, limits={"waiting_calls": 2})
    create(s)
    asked = {key: {"method": "elicitation/create", "params": FORM} for key in "pqr"}
    s.notify("tasks", **state("input_required", inputRequests=asked))
    assert "the limit waiting_calls" in str(call.outcome)
    assert (len(s.seen(Asked)), len(s.sent("tasks/cancel"))) == (2, 1)


def test_two_calls_that_follow_one_task_both_get_its_result():
    s = connected(NEW)
    calls = [s.do("resume_task", "t") for _ in range(2)]
    for poll in reversed(s.sent("tasks/get")):
        s.answer(poll, state("completed", result=DONE))
    assert ([call.outcome for call in calls], s.client.tasks.pollers) == ([DONE, DONE], {})
