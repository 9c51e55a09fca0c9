"""A backend's questions that go unanswered, are answered in part or badly, or cannot be asked."""

import pytest

from mcp_core import Asked, InputRequired, ProtocolError, RemoteError

from .world import EVERYTHING, FORM, NEW, OLD, answer, question, said, text


@pytest.fixture
def server(world):
    """It asks with real requests, which the test writes, and so its call stays open."""
    return world.server("a", OLD)


def replies(server):
    return {message["id"]: message for message in server.received() if "method" not in message}


def raw_call(host, **more):
    """A stateless call whose rounds are left to the test."""
    meta = {**host.client.requests.meta, "io.modelcontextprotocol/clientCapabilities": EVERYTHING}
    call = host.client.proxy("tools/call", {"name": "a__hold", "arguments": {}, **more}, meta)
    host.world.advance(0)
    return call


def next_round(host, asked, *keys):
    given = dict.fromkeys(keys, answer("elicitation", "yes"))
    return raw_call(host, requestState=asked["requestState"], inputResponses=given)


def test_a_question_that_a_round_leaves_unanswered_is_asked_again(world, server):
    host = world.host(NEW)
    first = raw_call(host)
    server.do("respond", server.held.pop(), InputRequired({k: question("elicitation", k) for k in "pq"}))
    key, _ = world.wait(first)["inputRequests"]
    second = world.wait(next_round(host, first.outcome, key))
    assert [asked["params"]["message"] for asked in second["inputRequests"].values()] == ["q"]
    next_round(host, second, *second["inputRequests"])
    assert sorted(server.held[0].answers) == ["p", "q"]


def test_a_round_cannot_be_answered_twice(world, server):
    host = world.host(NEW)
    first = raw_call(host)
    server.write({"id": "q", **question("elicitation")})
    asked = world.wait(first)
    next_round(host, asked, *asked["inputRequests"])
    with pytest.raises(RemoteError, match="that round is over"):
        world.wait(next_round(host, asked, *asked["inputRequests"]))


def test_a_backend_that_keeps_asking_is_refused_at_the_limit(world, server):
    world.start(limits={"rounds": 2})
    world.host(NEW, word="yes").start("a__hold")
    for id in "pqr":
        server.write({"id": id, **question("elicitation")})
    got = replies(server)
    assert ("result" in got["q"], "the limit rounds" in got["r"]["error"]["message"]) == (True, True)


def test_an_answer_that_does_not_fit_its_form_reaches_the_backend_as_an_error(world, server):
    host = world.host(NEW)
    first = raw_call(host)
    form = {"message": "Which?", "requestedSchema": {**FORM, "required": ["other"]}}
    server.write({"id": "q", "method": "elicitation/create", "params": form})
    next_round(host, world.wait(first), *first.outcome["inputRequests"])
    assert "does not fit the form" in replies(server)["q"]["error"]["message"]


def test_a_malformed_question_is_refused_and_its_call_goes_on(world, server, client_era):
    host = world.host(client_era)
    call = host.start("a__hold")
    server.write({"id": "q", "method": "elicitation/create", "params": {"message": 7}})
    server.do("respond", server.held[0], text("done"))
    assert (replies(server)["q"]["error"]["code"], host.seen(Asked)) == (-32602, [])
    assert said(world.wait(call)) == "done"


def test_an_older_clients_refusal_reaches_the_backend_as_it_is(world, server):
    host = world.host(OLD)
    host.start("a__hold")
    server.write({"id": "q", **question("sampling")})
    host.do("respond", host.seen(Asked)[0].question, ProtocolError(-1, "The user said no", {"why": 1}))
    assert replies(server)["q"]["error"] == {"code": -1, "message": "The user said no", "data": {"why": 1}}


def test_a_stateless_client_is_not_asked_during_a_method_that_has_no_rounds(world, server, monkeypatch):
    server.put("prompts", name="p")
    host = world.host(NEW)
    monkeypatch.setattr(server, "_handle", server.held.append)
    params = {"ref": {"type": "ref/prompt", "name": "a__p"}, "argument": {"name": "x", "value": ""}}
    host.do("request", "completion/complete", params)
    server.write({"id": "q", **question("elicitation")})
    assert "during completion/complete" in replies(server)["q"]["error"]["message"]


def test_a_task_whose_question_is_never_answered_fails_and_frees_its_backend(world, backend_era):
    server = world.server("a", backend_era)
    world.start(limits={"answer_timeout": 30})
    call = world.host(NEW).start("a__task", kind="elicitation")
    world.advance(40)
    assert "did not answer in time" in str(call.outcome)
    assert len(server.received("tasks/cancel")) == 1


def test_a_backend_is_told_when_an_older_client_does_not_answer(world, server):
    world.start(limits={"answer_timeout": 30})
    world.host(OLD).start("a__hold")
    server.write({"id": "q", **question("elicitation")})
    world.advance(31)
    assert "The client did not answer" in replies(server)["q"]["error"]["message"]
