"""Replicas whose store fails or holds something damaged, whose bus drops out, or whose client leaves."""

import pytest

from mcp_core import InputRequired, Principal, UrlElicitationRequired

from . import fleet as module
from .fleet import NEW, OLD, QUESTION, Caller, Fleet, text

DOWN = "it is down"
UPDATED = "resources/updated"


@pytest.fixture
def caller(fleet, a):
    return Caller(fleet, OLD, a)


def keys(fleet, prefix):
    return [key for key in fleet.store.values if key.startswith(prefix)]


def damage(fleet, prefix):
    [key] = keys(fleet, prefix)
    fleet.store._values[key] = b"damaged", float("inf")


def after_one_read(fleet, ask):
    """Make a request, and stop when the store has given its session and is about to do the next thing."""
    fleet.store.delay = 0.1
    response = ask()
    fleet.advance(0.15)
    fleet.store.delay = 0
    return response


def bus_restored(fleet, replica):
    replica.cluster.bus_restored(now=fleet.clock.now)
    fleet.settle()


def test_a_write_that_a_deletion_overtakes_does_not_bring_the_session_back(fleet, a, b, caller):
    fleet.store.delay = 0.1
    fleet.open(b, "DELETE", caller.headers)
    caller.ask(a, "resources/subscribe", uri="n://1")
    fleet.advance(1)
    assert keys(fleet, "session/") == []


def test_a_deletion_that_the_store_did_not_take_is_refused_and_ends_nothing(fleet, a, caller):
    deletion = after_one_read(fleet, lambda: fleet.open(a, "DELETE", caller.headers))
    fleet.store.failure = DOWN
    fleet.advance(0.1)
    fleet.store.failure = None
    assert (deletion.status, caller.ask(a, "ping").status) == (503, 200)


def test_a_deletion_holds_though_its_client_has_left(fleet, a, b, caller):
    after_one_read(fleet, lambda: fleet.open(a, "DELETE", caller.headers)).drop()
    fleet.advance(0.1)
    assert caller.ask(b, "ping").status == 404


def test_a_request_whose_client_leaves_while_its_session_is_read_does_not_run(fleet, a, caller):
    fleet.store.delay = 0.1
    caller.ask(a, "tools/call", name="work").drop()
    fleet.advance(1)
    assert a.invoked == []


def test_a_failed_handshake_stores_no_session(fleet, a):
    opening = fleet.open(a, "POST", {}, {"id": 1, "method": "initialize", "params": {}})
    assert (opening.error["code"], keys(fleet, "session/"), a.http.sessions) == (-32602, [], {})


def test_a_replica_that_missed_a_deletion_ends_its_copy_at_the_next_request(fleet, a, b, caller):
    caller.ask(a, "tools/call", name="work")
    fleet.store.replicas.remove(a.cluster)
    fleet.open(b, "DELETE", caller.headers)
    assert a.aborted == []
    assert (caller.ask(a, "ping").status, a.aborted) == (404, a.invoked)


def test_a_stream_outlives_an_outage_of_the_store_but_not_a_damaged_session(fleet, a, caller):
    stream = caller.listen(a)
    fleet.store.failure = DOWN
    bus_restored(fleet, a)
    assert not stream.exchange.finished
    fleet.store.failure = None
    damage(fleet, "session/")
    bus_restored(fleet, a)
    assert stream.exchange.finished and "damaged" in caller.ask(a, "ping").error["message"]


def test_a_stream_that_moves_is_told_that_its_resources_may_have_changed(a, b, caller):
    caller.ask(a, "resources/subscribe", uri="n://1")
    first, again, moved = caller.listen(a), caller.listen(a), caller.listen(b)
    assert (first.notices, again.notices, moved.notices) == ([], [], [UPDATED])


def test_a_calls_stream_resumes_on_its_own_replica_without_the_bus(fleet, a, caller):
    first = caller.ask(a, "tools/call", name="work")
    fleet.advance(2)
    first.drop()
    fleet.store.replicas.clear()
    a.respond(text("done"))
    assert caller.listen(a, first.events.last_id).result == text("done")


@pytest.mark.parametrize("deaf", ["sender", "receiver"])
def test_a_stream_resumed_elsewhere_ends_after_a_gap_in_the_bus_and_resumes_again(fleet, a, b, caller, deaf):
    first = caller.ask(a, "tools/call", name="work")
    fleet.advance(2)
    first.drop()
    second = caller.listen(b, first.events.last_id)
    bus_restored(fleet, a if deaf == "sender" else b)
    a.respond(text("done"))
    fleet.advance(3 * fleet.limits.heartbeat)
    assert (second.messages, second.exchange.finished) == ([], True)
    assert caller.listen(b, first.events.last_id).result["content"] == text("done")["content"]


def test_a_flood_of_updates_goes_on_the_bus_in_parts_and_none_is_lost():
    fleet = Fleet(subscriptions=2)
    a, b = fleet.start(), fleet.start()
    stream = Caller(fleet, NEW, b).listen(b)
    for uri in ("note://x", "note://y", "note://a"):
        a.hub.resource_updated(uri, now=fleet.clock.now)
    assert [b"note://y" in action.data for action in a.hub.drain()] == [True]
    fleet.advance(1)
    assert stream.notices == [UPDATED]


def test_a_visit_that_ends_on_another_replica_is_told_to_the_client(fleet, a, b, monkeypatch):
    monkeypatch.setitem(module.ABLE, "elicitation", {"url": {}})
    caller = Caller(fleet, OLD, a)
    stream = caller.listen(a)
    caller.ask(a, "tools/call", name="work")
    a.respond(UrlElicitationRequired("Sign in.", "https://login.example/", "e1"))
    b.hub.complete_elicitation("e1", now=fleet.clock.now)
    fleet.settle()
    assert stream.notices == ["elicitation/complete"]


def test_a_cancellation_that_the_worker_missed_stops_it_when_the_bus_is_back(fleet, a, b, revision):
    caller = Caller(fleet, revision, a)
    task_id = caller.start_task(a)
    fleet.store.replicas.remove(a.cluster)
    caller.ask(b, "tasks/cancel", taskId=task_id)
    assert a.aborted == []
    bus_restored(fleet, a)
    assert a.aborted == a.invoked


def ask_and_work(caller, replica):
    """Start a call that asks a question and another that works. Give the answer and the cancellation."""
    stream = caller.ask(replica, "tools/call", name="work")
    replica.respond(InputRequired({"q": QUESTION}))
    caller.ask(replica, "tools/call", name="work")
    return (
        {"id": stream.messages[0]["id"], "result": {"action": "accept"}},
        {"method": "notifications/cancelled", "params": {"requestId": caller.last_id}},
    )


@pytest.mark.parametrize("order", ["a", "ab", "ba", "aba"])
def test_messages_forwarded_to_a_replica_that_is_off_the_bus_reach_it_once(fleet, a, b, caller, order):
    messages, away = ask_and_work(caller, a), [{"a": a, "b": b}[name] for name in order]
    fleet.store.replicas[:] = [each.cluster for each in (a, b) if each not in away]
    assert [caller.send(b, message).status for message in messages] == [202, 202]
    fleet.advance(fleet.limits.task_lease - 1)
    assert (len(a.invoked), a.aborted) == (2, [])
    for replica in away:
        fleet.store.replicas[:] = dict.fromkeys([*fleet.store.replicas, replica.cluster])
        bus_restored(fleet, replica)
    _, worked, answered = a.invoked
    assert (a.aborted, answered.answers["q"]["action"]) == ([worked], "accept")


@pytest.mark.parametrize("missed", [False, True])
def test_a_cancellation_that_is_sent_again_spares_a_later_call_with_its_id(fleet, a, b, caller, missed):
    call = {"id": 7, "method": "tools/call", "params": {"name": "work"}}
    caller.send(a, call)
    a.respond(text("done"))
    if missed:
        fleet.store.replicas.remove(a.cluster)
    caller.send(b, {"method": "notifications/cancelled", "params": {"requestId": 7}})
    fleet.advance(1)
    later = caller.send(a, call)
    fleet.store.replicas[:] = a.cluster, b.cluster
    bus_restored(fleet, a)
    a.respond(text("later"))
    assert later.result["content"] == text("later")["content"]


def test_a_broken_answer_that_is_sent_again_is_reported_once(fleet, a, b, caller):
    answer, _ = ask_and_work(caller, a)
    caller.send(b, {**answer, "result": 7})
    bus_restored(fleet, a)
    assert [each.rule for each in a.violations] == ["malformed-message"]
    a.violations.clear()
    b.violations.clear()


def test_a_replica_that_cannot_ask_for_what_it_missed_gets_it_when_the_store_is_back(fleet, a, b, caller):
    _, cancellation = ask_and_work(caller, a)
    fleet.store.replicas.remove(a.cluster)
    caller.send(b, cancellation)
    fleet.store.replicas.append(a.cluster)
    fleet.store.failure = DOWN
    bus_restored(fleet, a)
    fleet.store.failure = None
    fleet.advance(fleet.limits.store_retry)
    assert a.aborted == a.invoked[1:]


@pytest.mark.parametrize("end", ["time", "deletion"])
def test_forwarded_messages_are_kept_within_limits(end):
    fleet = Fleet(connection_bytes=5000)
    a, b = fleet.start(), fleet.start()
    caller, unread = Caller(fleet, OLD, a), b.hub.budgets.unread
    for id in range(10):
        caller.send(
            b, {"method": "notifications/cancelled", "params": {"requestId": id, "reason": "x" * 900}}
        )
    assert 4000 < unread.used <= 5000
    if end == "time":
        fleet.advance(fleet.limits.task_lease)
    else:
        fleet.open(b, "DELETE", caller.headers)
    assert unread.used == 0


def test_forwarded_messages_give_way_when_the_server_is_full():
    fleet = Fleet(server_bytes=50_000)
    a, b = fleet.start(), fleet.start()
    caller = Caller(fleet, OLD, a)
    notice = {"method": "notifications/cancelled", "params": {"requestId": 9, "reason": "x" * 9000}}
    assert {caller.send(b, notice).status for _ in range(20)} == {202}
    assert 0 < b.hub.budgets.unread.used <= 50_000


def test_a_lease_that_could_not_be_renewed_is_renewed_as_soon_as_the_store_is_back(fleet, a, b):
    caller = Caller(fleet, NEW, a)
    task_id = caller.start_task(a)
    fleet.store.failure = DOWN
    fleet.advance(fleet.limits.task_lease * 0.7)
    fleet.store.failure = None
    fleet.advance(fleet.limits.store_retry)
    fleet.kill(a)
    fleet.advance(fleet.limits.task_lease / 2)
    assert caller.ask(b, "tasks/get", taskId=task_id).result["status"] == "working"


def test_a_tasks_progress_reaches_other_replicas_with_the_lease(fleet, a, b):
    caller = Caller(fleet, NEW, a)
    task_id, call = caller.start_task(a), a.invoked[0]
    call.session.progress(call, 1, message="half", now=fleet.clock.now)
    fleet.advance(fleet.limits.task_lease / 2)
    assert caller.ask(b, "tasks/get", taskId=task_id).result["statusMessage"] == "half"


def test_a_result_that_comes_during_a_write_is_written_next(fleet, a, b):
    caller = Caller(fleet, NEW, a)
    task_id, call = caller.start_task(a), a.invoked[0]
    call.session.progress(call, 1, now=fleet.clock.now)
    fleet.store.delay = 0.1
    fleet.advance(fleet.limits.task_lease / 3 + 0.05)
    a.respond(text("done"))
    fleet.advance(1)
    fleet.store.delay = 0
    assert caller.ask(b, "tasks/get", taskId=task_id).result["status"] == "completed"


def test_a_client_that_waits_at_the_worker_is_asked_there(a, caller):
    waiting = caller.ask(a, "tasks/result", taskId=caller.start_task(a))
    a.respond(InputRequired({"q": QUESTION}))
    [question] = [message for message in waiting.messages if "id" in message]
    caller.send(a, {"id": question["id"], "result": {"action": "accept"}})
    assert a.invoked[1].answers == {"q": {"action": "accept"}}


def test_a_refusal_to_answer_on_another_replica_ends_the_task(a, b, caller):
    waiting = caller.ask(b, "tasks/result", taskId=caller.start_task(a))
    a.respond(InputRequired({"q": QUESTION}))
    caller.send(b, {"id": waiting.messages[0]["id"], "error": {"code": -1, "message": "Not now"}})
    assert waiting.result["isError"] and "Not now" in waiting.result["content"][0]["text"]


def test_a_client_whose_replica_drains_is_asked_again_where_it_waits_next(fleet, a, b):
    caller = Caller(fleet, OLD, a, Principal("ann"))
    task_id = caller.start_task(a)
    caller.ask(b, "tasks/result", taskId=task_id)
    a.respond(InputRequired({"q": QUESTION}))
    b.http.finish(now=fleet.clock.now)
    waiting = caller.ask(fleet.start(), "tasks/result", taskId=task_id)
    assert [message["method"] for message in waiting.messages] == ["elicitation/create"]


def test_everyone_who_waits_elsewhere_gets_the_result(a, b, caller):
    task_id = caller.start_task(a)
    waiting = [caller.ask(b, "tasks/result", taskId=task_id) for _ in range(2)]
    a.respond(text("done"))
    assert [each.result["content"] for each in waiting] == [text("done")["content"]] * 2


def test_an_answer_to_nothing_is_acknowledged_and_a_malformed_one_is_refused_anywhere(fleet, a, b):
    caller = Caller(fleet, NEW, a)
    task_id = caller.start_task(a)
    a.respond(InputRequired({"q": QUESTION}))
    stray, bad = (caller.ask(b, "tasks/update", taskId=task_id, inputResponses={key: {}}) for key in "xq")
    assert (stray.result["resultType"], bad.error["code"], len(a.invoked)) == ("complete", -32602, 1)


def test_a_damaged_task_fails_whoever_waits_elsewhere_and_its_worker_carries_on(fleet, a, b, caller):
    waiting = caller.ask(b, "tasks/result", taskId=caller.start_task(a))
    damage(fleet, "task/")
    for replica in (a, b):
        bus_restored(fleet, replica)
    assert "damaged" in waiting.error["message"] and a.aborted == []


def test_a_result_that_is_stored_first_wins_over_a_cancellation_elsewhere(fleet, a, b, caller):
    task_id = caller.start_task(a)
    fleet.store.delay = 0.1
    cancel = caller.ask(b, "tasks/cancel", taskId=task_id)
    fleet.advance(0.35)
    a.respond(text("done"))
    fleet.advance(1)
    assert cancel.error["message"] == "The task is already completed"
