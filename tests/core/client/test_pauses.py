"""Whose question it is, and calls that stop at one and go on later."""

import json

import pytest

from mcp_core import Asked, CallPaused, Misuse, PausedCall, Unsupported
from tests.core.client.script import ASKABLE, DONE, FORM, META, NEW, OLD, connected

ELICIT = {"method": "elicitation/create", "params": FORM}
TURN = {"role": "user", "content": {"type": "text", "text": "?"}}
SAMPLE = {"method": "sampling/createMessage", "params": {"messages": [TURN], "maxTokens": 5}}
REPLY = {"role": "assistant", "model": "m", "content": {"type": "text", "text": "!"}}
ACCEPT, ADA = {"action": "accept"}, {"action": "accept", "content": {"name": "Ada"}}

# Records of version 1 must be read by every later release, so these are never redone.
ROUND = """{"version":1,"params":{"name":"pay","arguments":{"sum":5}},
"questions":{"who":{"method":"elicitation/create","params":{"message":"Who?","requestedSchema":
{"type":"object","properties":{"name":{"type":"string","default":"Ada"}}}}}},
"inputResponses":{"why":{"role":"assistant","model":"m","content":{"type":"text","text":"!"}}},
"requestState":"kept","rounds":1}"""
TASK = """{"version":1,"server":"shop","params":{"name":"pay","arguments":{}},"taskId":"t",
"questions":{"who":{"method":"elicitation/create","params":{"message":"Who?","requestedSchema":
{"type":"object","properties":{"name":{"type":"string","default":"Ada"}}}}}}}"""
HELD = """{"version":1,"server":"shop","params":{"name":"pay","arguments":{}},"held":"token",
"questions":{"0":{"method":"elicitation/create","params":{"message":"Who?","requestedSchema":
{"type":"object","properties":{"name":{"type":"string","default":"Ada"}}}}}}}"""


def asked(s):
    return [action.question for action in s.seen(Asked)]


def test_a_calls_own_capabilities_go_with_that_call_alone():
    s = connected(NEW)
    s.do("call_tool", "a", capabilities=ASKABLE), s.do("call_tool", "b")
    mine, other = (sent["params"]["_meta"][META + "clientCapabilities"] for sent in s.sent("tools/call"))
    assert mine == {**other, **ASKABLE} and "elicitation" not in other


@pytest.mark.parametrize("http", [False, True])
def test_a_question_belongs_to_the_only_call_that_the_server_can_be_working_on(http):
    s = connected(OLD, http=http)
    s.do("stream_changed", True)
    call = s.do("call_tool", "a", capabilities=ASKABLE)
    s.do("ping")
    s.say(id="q", **ELICIT)
    assert [question.call for question in asked(s)] == [call]


@pytest.mark.parametrize("other", ["open", "cancelled", "an extension's"])
def test_a_question_that_another_call_may_have_asked_belongs_to_neither(other):
    s = connected(OLD, capabilities=ASKABLE)
    first = s.do("request", "x/y") if other == "an extension's" else s.do("call_tool", "a")
    first.caller = "first"
    if other == "cancelled":
        s.do("cancel", first)
    s.do("call_tool", "a").caller = "second"
    s.say(id="q", **ELICIT)
    [question] = asked(s)
    assert question.call is None
    assert {each.caller for each in question.candidates} == {"first", "second"}


@pytest.mark.parametrize("until", ["time passes", "the server restarts"])
def test_a_cancelled_call_does_not_count_for_ever(until):
    s = connected(OLD, capabilities=ASKABLE)
    s.do("cancel", s.do("call_tool", "a"))
    s.wait(s.client.limits.call_timeout) if until == "time passes" else s.restart()
    call = s.do("call_tool", "a")
    s.say(id="q", **ELICIT)
    assert [question.call for question in asked(s)] == [call]


def test_a_round_is_recorded_with_the_answers_that_it_has():
    s = connected(NEW, capabilities=ASKABLE)
    call = s.do("call_tool", "pay", {"sum": 5})
    requests = {"who": ELICIT, "why": SAMPLE}
    s.answer("tools/call", resultType="input_required", inputRequests=requests, requestState="kept")
    s.do("respond", asked(s)[1], REPLY)
    paused = s.do("pause", call)
    assert json.loads(paused.to_json()) == json.loads(ROUND)
    assert (paused.tool, paused.questions, paused.portable) == ("pay", {"who": ELICIT}, True)
    assert isinstance(call.outcome, CallPaused) and call.outcome.paused is paused
    assert call.status == "input_required" and "pay" in str(call.outcome) and "who" in repr(paused)
    assert not s.sent() and s.client.deadline() is None


def test_another_client_finishes_a_round_from_its_record():
    s = connected(NEW)
    call = s.do("resume_call", PausedCall.from_json(ROUND).record, {"who": ACCEPT})
    params = s.answer("tools/call", DONE)["params"]
    assert (params["name"], params["arguments"], params["requestState"]) == ("pay", {"sum": 5}, "kept")
    assert params["inputResponses"] == {"who": ADA, "why": REPLY}
    assert call.status == "completed"


def test_a_paused_task_goes_on_running_and_another_client_answers_it():
    s = connected(NEW, capabilities=ASKABLE)
    call = s.do("call_tool", "pay")
    waiting = {"taskId": "t", "status": "input_required", "inputRequests": {"who": ELICIT}}
    s.answer("tools/call", waiting, resultType="task")
    assert {**s.do("pause", call).record, "server": "shop"} == json.loads(TASK)
    assert not s.sent()

    s = connected(NEW)
    call = s.do("resume_call", PausedCall.from_json(TASK.encode()).record, {"who": ACCEPT})
    s.answer("tasks/get", waiting)
    assert s.answer("tasks/update")["params"]["inputResponses"] == {"who": ADA}
    s.answer("tasks/get", {"taskId": "t", "status": "completed", "result": DONE})
    assert call.status == "completed" and not asked(s)


def test_in_the_handshake_era_the_call_is_held_and_only_its_client_can_go_on_once():
    s = connected(OLD, capabilities=ASKABLE)
    call = s.do("call_tool", "pay")
    request = s.one("tools/call")
    s.say(id="q", **ELICIT)
    paused = PausedCall.from_json(s.do("pause", call).to_json())
    assert {**paused.record, "server": "shop", "held": "token"} == json.loads(HELD)
    s.say(id="later", **SAMPLE)
    s.wait(2 * s.client.limits.call_timeout)
    assert not paused.portable and call.outcome is None and len(asked(s)) == 2
    answers = dict.fromkeys(paused.questions, ACCEPT)
    with pytest.raises(Misuse, match="not holding"):
        connected(OLD).do("resume_call", paused.record, answers)
    assert s.do("resume_call", paused.record, answers) is call
    assert s.one() == {"jsonrpc": "2.0", "id": "q", "result": ADA}
    assert [question.kind for question in asked(s)] == ["sampling"]
    with pytest.raises(Misuse, match="resumed already"):
        s.do("resume_call", paused.record, answers)
    s.answer(request, DONE)
    assert call.status == "completed"


def test_a_round_is_not_sent_to_a_server_of_the_handshake_era():
    s = connected(OLD)
    call = s.do("resume_call", json.loads(ROUND), {"who": ACCEPT})
    assert isinstance(call.outcome, Unsupported) and not s.sent()


def test_answers_do_not_go_to_a_server_of_another_name():
    s = connected(NEW)
    s.client.server = type(s.client.server)(s.client.revision, {}, {"name": "bank"})
    with pytest.raises(Misuse, match=r"shop.*bank"):
        s.do("resume_call", json.loads(TASK), {"who": ACCEPT})


@pytest.mark.parametrize(
    "answers", [{}, [], {"who": ACCEPT, "else": ACCEPT}, {"who": {**ADA, "content": {"name": 1}}}]
)
def test_answers_that_do_not_fit_are_refused_before_anything_is_sent(answers):
    s = connected(NEW)
    with pytest.raises(Misuse, match="answer"):
        s.do("resume_call", json.loads(ROUND), answers)
    assert not s.sent() and not s.client.outbound.calls


@pytest.mark.parametrize(
    "text", ["", "[]", "{}", ROUND[:-5], ROUND.replace('"kept"', "1"), ROUND.replace("elicitation/", "")]
)
def test_what_is_no_record_is_refused(text):
    with pytest.raises(Misuse, match="not what PausedCall"):
        PausedCall.from_json(text)


def test_a_newer_record_is_refused_by_its_version():
    with pytest.raises(Misuse, match=r"version 2.*reads 1"):
        PausedCall.from_json('{"version": 2}')


def test_a_call_with_no_question_cannot_be_paused():
    s = connected(NEW)
    with pytest.raises(Misuse, match="open question"):
        s.do("pause", s.do("call_tool", "a"))
