import pytest

from mcp_core.errors import Misuse, UrlElicitationRequired
from mcp_core.principal import Principal
from mcp_core.server.entry import Entry
from mcp_core.server.rounds import InputRequired
from tests.core.server.transcript import ALL, CONFIRM, ERAS, NEW, OLD, YES, Wire, World, methods, text, tool

eras = pytest.mark.parametrize("revision", ERAS)
ROOTS = {"method": "roots/list"}
HI = {"type": "text", "text": "hi"}
USE = {"type": "tool_use", "id": "1", "name": "t", "input": {}}
VISIT = UrlElicitationRequired("Sign in.", "https://login.example/", "e1")


def sample(*contents, **params):
    messages = [{"role": "user", "content": content} for content in contents]
    return {"method": "sampling/createMessage", "params": {"messages": messages, "maxTokens": 5, **params}}


def play(wire, call, outcome, **answers):
    """One round in either era. Gives the questions as the client saw them, and the next invocation."""
    sent = wire.respond(call, outcome)
    if wire.revision == NEW:
        result = sent[0]["result"]
        again = wire.start(requestState=result["requestState"], inputResponses=answers)
        return list(result.get("inputRequests", {}).values()), again
    count = len(wire.world.invoked) - (not answers)
    for request, answer in zip(sent, answers.values(), strict=True):
        wire.send({"id": request["id"], "result": answer})
    [again] = wire.world.invoked[count:]
    return sent, again


def sealed(wire, **params):
    return wire.respond(wire.start(**params), InputRequired({"q": CONFIRM}))[0]["result"]["requestState"]


@eras
def test_state_and_answers_build_up_over_rounds(revision):
    wire = Wire(revision)
    _, call = play(wire, wire.start(), InputRequired({"q": CONFIRM, "r": ROOTS}, 1), q=YES, r={"roots": []})
    _, call = play(wire, call, InputRequired({}, [call.state, 2**70]))
    assert (call.state, call.answers) == ([1, 2**70], {"q": YES, "r": {"roots": []}})
    assert "result" in wire.respond(call, text())[0]


@eras
def test_rounds_are_limited(revision):
    wire = Wire(revision, rounds=1)
    _, call = play(wire, wire.start(), InputRequired())
    assert "limit rounds" in wire.respond(call, InputRequired())[0]["error"]["message"]


@eras
@pytest.mark.parametrize(
    ("question", "declared", "missing"),
    [
        (ROOTS, {}, {"roots": {}}),
        (CONFIRM, {"elicitation": {"url": {}}}, {"elicitation": {"form": {}}}),
        ({**CONFIRM, "params": {"mode": "voice"}}, {"elicitation": {}}, {"elicitation": {"voice": {}}}),
        (sample(HI, toolChoice={"mode": "auto"}), {"sampling": {}}, {"sampling": {"tools": {}}}),
    ],
)
def test_a_client_is_never_asked_what_it_did_not_declare(revision, question, declared, missing):
    wire = Wire(revision, capabilities=declared)
    [reply] = wire.respond(wire.start(), InputRequired({"q": question}))
    assert reply["error"]["data"] == {"requiredCapabilities": missing}


@pytest.mark.parametrize(
    "requests",
    [
        [],
        {"q": 1},
        {"q": {"method": "ping"}},
        {"q": sample(USE, HI)},
        {"q": sample(maxTokens=None)},
        {"q": sample(messages=[{"role": "system", "content": HI}])},
        {"q": {**CONFIRM, "params": {"message": "m"}}},
        {"q": {**CONFIRM, "params": {"requestedSchema": {}}}},
        {"q": {**CONFIRM, "params": {"mode": "url", "message": "m", "url": "/login"}}},
    ],
)
def test_a_malformed_question_is_misuse(requests):
    wire = Wire(NEW)
    with pytest.raises(Misuse):
        wire.respond(wire.start(), InputRequired(requests))


@pytest.mark.parametrize("revision", ALL)
def test_sampling_is_written_in_the_form_of_the_revision(revision):
    wire, answer = Wire(revision), {"role": "assistant", "content": HI, "model": "m"}
    [asked], _ = play(wire, wire.start(), InputRequired({"q": sample([HI, HI])}), q=answer)
    assert len(asked["params"]["messages"]) == (1 if revision in ERAS else 2)


def test_a_form_is_simplified_for_the_first_revision_with_elicitation():
    wire = Wire("2025-06-18")
    fields = {"one": {"type": "string", "oneOf": [{"const": "a", "title": "A"}]}, "many": {"type": "array"}}
    schema = {"type": "object", "properties": fields}
    question = {**CONFIRM, "params": {"mode": "form", "message": "m", "requestedSchema": schema}}
    [asked] = wire.respond(wire.start(), InputRequired({"q": question}))
    simple = {"one": {"type": "string", "enum": ["a"], "enumNames": ["A"]}}
    assert asked["params"]["requestedSchema"]["properties"] == simple
    schema["required"] = ["many"]
    for outcome in (InputRequired({"q": question}), VISIT):
        assert wire.respond(wire.start(), outcome)[0]["error"]["code"] == -32021


def test_tampered_transplanted_and_expired_state_is_refused():
    wire = Wire(NEW, principal=Principal("a"))
    wire.world.put(tool("u"))
    state = sealed(wire)
    attempts = [
        (wire, {"requestState": state[:4] + "A" + state[4:]}),
        (wire, {"requestState": "é"}),
        (wire, {"requestState": 5}),
        (wire, {"name": "u"}),
        (wire, {"arguments": {"x": 1}}),
        (Wire(NEW, wire.world, principal=Principal("b")), {}),
        (Wire(NEW, World(b"other"), principal=Principal("a")), {}),
    ]
    for via, params in attempts:
        error = via.error("tools/call", **{"name": "t", "requestState": state, **params})
        assert error["code"] == -32602 and "requestState" in error["message"]
    assert wire.start(requestState=state).round == 1
    wire.world.wait(901)
    assert "expired" in wire.error("tools/call", name="t", requestState=state)["message"]


def test_a_replica_with_the_key_takes_the_next_round_and_only_the_answers_that_were_asked():
    state = sealed(Wire(NEW, World(state_keys=[b"k" * 16])), arguments={"a": 1, "b": 2})
    replica = Wire(NEW, World(b"other", state_keys=[b"n" * 16, b"k" * 16]))
    params = {"name": "t", "requestState": state, "arguments": {"b": 2, "a": 1}}
    assert replica.start(inputResponses={"q": YES, "extra": YES}, **params).answers == {"q": YES}
    for bad in ([], {"q": 1}, {"q": {}}, {"q": {**YES, "content": 1}}):
        assert replica.error("tools/call", inputResponses=bad, **params)["code"] == -32602


def test_what_depends_on_answers_is_never_cacheable():
    wire = Wire(NEW, World(cache_ttl=60))
    wire.world.put(Entry("resources", {"name": "r", "uri": "a://r"}))
    call = wire.start("resources/read", uri="a://r", inputResponses={"q": YES})
    assert wire.respond(call, {"contents": []})[0]["result"]["ttlMs"] == 0


@pytest.mark.parametrize("reply", [{"error": {"code": 1, "message": "no"}}, {"result": {}}, {"result": None}])
def test_one_failed_answer_withdraws_the_rest_and_ends_the_call(reply):
    wire = Wire(OLD)
    first, second = wire.respond(wire.start(), InputRequired({"r": ROOTS, "q": CONFIRM}))
    wire.send({"id": first["id"], **reply})
    withdrawn, ended = wire.read()
    assert withdrawn["params"]["requestId"] == second["id"] and ended["result"]["isError"]


def test_a_waiting_call_holds_no_slot_and_ends_on_cancel_or_timeout():
    wire = Wire(OLD, running_calls=1)
    for id in "ab":
        wire.respond(wire.start(id=id), InputRequired({"q": CONFIRM}))
    wire.cancel("a")
    assert methods(wire.read()) == ["notifications/cancelled"]
    assert wire.read(after=900)[-1]["result"]["isError"]


def test_a_required_url_is_error_32042_and_only_that_client_hears_of_completion():
    wire = Wire(OLD)
    other = Wire(OLD, wire.world)
    error = wire.respond(wire.start(), VISIT)[0]["error"]
    assert error["code"] == -32042 and error["data"]["elicitations"][0]["elicitationId"] == "e1"
    for _ in range(2):
        wire.hub.complete_elicitation("e1", now=0)
    assert methods(wire.read()) == ["notifications/elicitation/complete"] and other.read() == []


def test_a_required_url_is_a_round_in_the_stateless_era_and_a_refusal_ends_it():
    wire = Wire(NEW)
    [asked], call = play(wire, wire.start(), VISIT, **{"required-url": {"action": "decline"}})
    assert asked["params"] == {"mode": "url", "message": "Sign in.", "url": "https://login.example/"}
    assert wire.respond(call, VISIT)[0]["result"]["isError"]


def test_each_url_question_gets_an_id_of_its_own():
    wire = Wire(OLD)
    visit = {**CONFIRM, "params": {"mode": "url", "message": "m", "url": VISIT.url}}
    asked = wire.respond(wire.start(), InputRequired({"a": visit, "b": visit}))
    assert len({question["params"]["elicitationId"] for question in asked} - {""}) == 2


def test_a_client_with_no_tools_for_sampling_is_not_sent_an_empty_list_of_them():
    wire = Wire(OLD, capabilities={"sampling": {}})
    [asked] = wire.respond(wire.start(), InputRequired({"q": sample(HI, tools=[])}))
    assert "tools" not in asked["params"]


@eras
def test_a_method_with_no_rounds_cannot_ask_and_can_still_be_answered(revision):
    wire = Wire(revision)
    wire.hub.set_method("example/work", "target")
    call = wire.start("example/work")
    with pytest.raises(Misuse, match="this is example/work"):
        wire.respond(call, InputRequired({"q": CONFIRM}))
    assert methods(wire.respond(call, {})) == ["response"]


def test_a_link_with_no_id_is_given_one_and_only_so_many_are_remembered():
    wire, ids = Wire(OLD, waiting_calls=2), []
    for _ in range(3):
        [refusal] = wire.respond(wire.start(), UrlElicitationRequired("Sign in.", "https://login.example/"))
        ids.append(refusal["error"]["data"]["elicitations"][0]["elicitationId"])
    for id in ids:
        wire.hub.complete_elicitation(id, now=0)
    assert [notice["params"]["elicitationId"] for notice in wire.read()] == ids[1:]


@pytest.mark.parametrize("asked", [CONFIRM, sample({"type": "audio", "data": "", "mimeType": "audio/wav"})])
def test_a_question_that_the_oldest_revision_cannot_carry_is_not_sent(asked):
    wire = Wire("2024-11-05")
    [reply] = wire.respond(wire.start(), InputRequired({"q": asked}))
    assert "which the client does not offer" in reply["error"]["message"]


@pytest.mark.parametrize("declared", [{}, {"context": {}}])
def test_context_is_asked_only_of_a_client_that_offers_it(declared):
    wire = Wire(OLD, capabilities={"sampling": declared})
    [request] = wire.respond(wire.start(), InputRequired({"q": sample(HI, includeContext="thisServer")}))
    assert ("includeContext" in request["params"]) == bool(declared)
