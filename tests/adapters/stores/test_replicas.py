"""Two servers as replicas over real HTTP, on every store and every runtime."""

import contextlib

import pytest

from .fleet import NOTES, Fleet
from .programs import until
from .wire import ERAS, HANDSHAKE, STATELESS, TOOLS_CHANGED, Response, Visitor, text

UPDATED = "notifications/resources/updated"
ANSWER = {"action": "accept", "content": {"word": "yes"}}
OLD, NEW = b"o" * 32, b"n" * 32


@pytest.fixture(params=["asyncio", "trio", "threads"])
def fleet(request, place):
    with contextlib.closing(Fleet(place, request.param)) as fleet:
        yield fleet


def methods(response):
    return [message.get("method", "response") for message in response]


def test_a_session_and_its_settings_are_served_anywhere_until_it_is_deleted(fleet):
    a, b = fleet.pair()
    client = Visitor().greet(a)
    assert client.call(b, "who") == f"b serves wire in {HANDSHAKE}"
    assert methods(client.request(a, "tools/call", name="who")) == ["response"]
    client.ask(b, "logging/setLevel", level="debug")
    assert methods(client.request(a, "tools/call", name="who")) == ["notifications/message", "response"]
    client.start(a, "work")
    assert fleet.next() == "started on a"
    with contextlib.closing(Response(b, "DELETE", client.headers)) as deleted:
        assert (deleted.status, fleet.next()) == (204, "cancelled on a")
    with contextlib.closing(client.request(a, "ping")) as refused:
        assert refused.status == 404


def test_a_cancellation_and_an_answer_find_the_replica_that_runs_the_call(fleet):
    a, b = fleet.pair()
    client = Visitor().greet(a)
    call = client.request(a, "tools/call", name="work", _meta={"progressToken": 1})
    assert (fleet.next(), next(call)["method"]) == ("started on a", "notifications/progress")
    client.send(b, method="notifications/cancelled", params={"requestId": client.last_request})
    assert (fleet.next(), list(call)) == ("cancelled on a", [])

    call = client.request(b, "tools/call", name="ask")
    client.send(a, id=next(call)["id"], result=ANSWER)
    assert text(call.last()["result"]) == "b asked, b heard yes"


def test_a_stream_resumes_on_another_replica(fleet):
    a, b = fleet.pair()
    client = Visitor().greet(a)
    with contextlib.closing(client.request(a, "tools/call", name="work", _meta={"progressToken": 1})) as call:
        next(call)
    resumed = Response(b, "GET", {**client.headers, "Last-Event-ID": call.last_id})
    fleet.go.set()
    assert [text(message["result"]) for message in resumed] == ["worked on a"]


def test_changes_on_one_replica_reach_the_clients_of_another_in_both_eras(fleet):
    a, b = fleet.pair()
    streams = [Visitor(revision).greet(a).listen(b, NOTES) for revision in ERAS]
    fleet.servers[a].add_tool(lambda: "", name="new")
    assert [next(stream)["method"] for stream in streams] == [TOOLS_CHANGED] * 2
    for _ in range(20):
        fleet.servers[a].resource_updated(NOTES)
    fleet.stop(a)  # What it had yet to send goes out first.
    assert [next(stream)["method"] for stream in streams] == [UPDATED] * 2
    fleet.stop(b)
    assert [set(methods(stream)) - {"response", UPDATED} for stream in streams] == [set(), set()]


def test_a_redeploy_is_noticed_ahead_of_the_next_response_only_if_it_changed_something(fleet):
    client = Visitor().greet(url := fleet.start("a"))
    client.ask(url, "tools/list")
    fleet.stop(url)
    assert methods(client.request(fleet.start("same"), "ping")) == ["response"]
    url = fleet.start("new", description="Changed.")
    assert methods(client.request(url, "ping")) == [TOOLS_CHANGED, "response"]
    assert methods(client.request(url, "ping")) == ["response"]


@pytest.mark.parametrize("revision", ERAS)
def test_tasks_are_read_answered_and_cancelled_anywhere_and_outlive_their_worker(fleet, revision):
    a, b = fleet.pair()
    client = Visitor(revision).greet(a)

    cancelled = client.start(a, "work")
    assert (fleet.next(), bool(client.task_in(b, cancelled, "working"))) == ("started on a", True)
    client.ask(b, "tasks/cancel", taskId=cancelled)
    assert fleet.next() == "cancelled on a"

    asking = client.start(a, "ask_in_task")
    waiting = until(lambda: client.task_in(b, asking, "input_required"))
    if revision == HANDSHAKE:
        stream = client.request(b, "tasks/result", taskId=asking)
        question = next(message for message in stream if message["method"] == "elicitation/create")
        client.send(a, id=question["id"], result=ANSWER)
        assert text(stream.last()["result"]) == "a asked, a heard yes"
    else:
        [key] = waiting["inputRequests"]
        client.ask(b, "tasks/update", taskId=asking, inputResponses={key: ANSWER})
    until(lambda: client.task_in(b, asking, "completed"))

    unfinished = client.start(a, "work")
    fleet.stop(a)
    fleet.stop(b)
    c = fleet.start("c")
    assert client.task_text(c, asking) == "a asked, a heard yes"
    assert client.task_in(c, cancelled, "cancelled")
    assert "server stopped" in client.task_in(c, unfinished, "failed")["statusMessage"]


def second_round(first, second):
    client = Visitor(STATELESS)
    asked = client.ask(first, "tools/call", name="ask")
    again = {"requestState": asked["requestState"], "inputResponses": {"word": ANSWER}}
    reply = client.request(second, "tools/call", name="ask", **again).last()
    return text(reply["result"]) if "result" in reply else reply["error"]["message"]


def test_sealed_state_opens_elsewhere_with_the_stores_key_or_with_keys_that_rotate(fleet):
    assert second_round(*fleet.pair()) == "a asked, b heard yes"
    old, both = fleet.start("old", state_keys=[OLD]), fleet.start("both", state_keys=[NEW, OLD])
    assert second_round(old, both) == "old asked, both heard yes"
    assert second_round(both, old).startswith("Invalid requestState")


def test_while_the_store_is_down_only_what_needs_it_is_refused_and_service_returns(fleet, place):
    place.timeout = 0.1
    a = fleet.start("a")
    client, stateless = Visitor().greet(a), Visitor(STATELESS)
    with place.down():
        b = fleet.start("b")
        for refused in (client.request(a, "ping"), stateless.request_task(b, "work")):
            assert refused.status == 503
            assert "store is unavailable" in refused.last()["error"]["message"]
        assert stateless.call(b, "who") == f"b serves wire in {STATELESS}"
    assert fleet.happened.empty()
    assert client.call(b, "who") == f"b serves wire in {HANDSHAKE}"
    until(lambda: second_round(a, b) == "a asked, b heard yes")
