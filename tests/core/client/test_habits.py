"""Servers whose schemas, results and output are not as they should be."""

import json

import pytest

from mcp_core import Asked, BadResponse, ClientSession, Open, PipeClient, Violation

from .script import ASKABLE, DONE, ERAS, FORM, LIVE, OLD, connected, names, tool

DRAFT_7 = "http://json-schema.org/draft-07/schema#"


def rules(s):
    return [violation.rule for violation in s.seen(Violation)]


def outcomes(field, value, era=OLD, **schema):
    s = connected(era, LIVE)
    s.load(tool("a", outputSchema={"type": "object", "properties": {"x": field}, **schema}))
    for _ in range(2):
        call = s.do("call_tool", "a")
        s.answer("tools/call", DONE, structuredContent={"x": value})
        if not isinstance(call.outcome, dict):
            break
    return call.outcome, rules(s)


@pytest.mark.parametrize("era", ERAS)
@pytest.mark.parametrize(
    ("field", "value", "schema"),
    [
        ({"$ref": "#/$defs/gone"}, 1, {}),
        ({"$ref": "urn:example:elsewhere"}, 1, {}),
        ({"pattern": r"^[\w-.]+$"}, "a", {}),
        ({"type": "text"}, "a", {}),
        ({}, 1, {"$schema": "urn:example:dialect"}),
        ({"pattern": r"^[\w ]+$"}, "Zoë Åberg", {}),
        ({"type": "string", "nullable": True}, None, {}),
        ({"contentEncoding": "base64"}, "!", {"$schema": DRAFT_7}),
    ],
)
def test_a_schema_that_we_cannot_read_as_its_author_did_costs_no_result_and_is_reported_once(
    era, field, value, schema
):
    result, reported = outcomes(field, value, era, **schema)
    assert (result["structuredContent"], reported) == ({"x": value}, ["bad-schema"])


@pytest.mark.parametrize("dialect", [DRAFT_7, "http://json-schema.org/draft-04/schema#"])
def test_a_format_is_an_annotation(dialect):
    result, reported = outcomes({"format": "date-time"}, "2026-12-25T10:00:00", **{"$schema": dialect})
    assert isinstance(result, dict) and reported == []


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ({"pattern": r"^\w+$"}, "a b"),
        ({"pattern": "^[a-z]+$"}, "é"),
        ({"type": "string", "nullable": True}, 1),
    ],
)
def test_a_result_that_every_validator_refuses_still_fails(field, value):
    assert isinstance(outcomes(field, value)[0], BadResponse)


def test_a_form_whose_schema_cannot_be_compiled_can_be_answered():
    s = connected(OLD, capabilities=ASKABLE)
    form = {"type": "object", "properties": {"name": {"type": "string", "pattern": r"^[\w-.]+$"}}}
    s.say(id=1, method="elicitation/create", params={"message": "Who?", "requestedSchema": form})
    s.do("respond", s.seen(Asked)[0].question, {"action": "accept", "content": {"name": "a"}})
    assert s.one()["result"]["content"] == {"name": "a"} and rules(s) == ["bad-schema"]


@pytest.mark.parametrize(("given", "meant"), [("true", True), (1, True), ("False", False), (0, False)])
def test_a_failure_that_is_not_spelt_as_a_boolean_is_not_taken_for_a_success(given, meant):
    s = connected(OLD)
    call = s.do("call_tool", "a")
    s.answer("tools/call", DONE, isError=given)
    assert call.outcome["isError"] is meant and rules(s) == ["malformed-result"]


def test_in_the_handshake_era_a_result_type_may_be_the_servers_own_field():
    s = connected(OLD)
    call = s.do("call_tool", "a")
    s.answer("tools/call", DONE, resultType="table")
    assert call.outcome["resultType"] == "table"


@pytest.mark.parametrize("schema", [{}, {"properties": {"a": {}}}, {"type": ["object", "null"]}])
def test_a_tool_whose_schema_does_not_say_object_is_listed_as_if_it_did(schema):
    s = connected(OLD, LIVE)
    [listed] = s.load(tool("a", inputSchema=schema)).outcome["tools"]
    assert listed["inputSchema"] == {**schema, "type": "object"} and rules(s) == ["malformed-item"]


def test_a_server_that_declares_no_list_at_all_is_asked_for_the_one_that_is_read():
    s = connected(OLD, {})
    assert names(s.load("a")) == ["a"] and rules(s) == ["undeclared-capability"]
    prompts = s.do("read_list", "prompts")
    s.refuse("prompts/list", -32601)
    assert prompts.outcome["prompts"] == [] and rules(s) == []


@pytest.mark.parametrize(
    "react", [lambda s: s.answer("tools/list"), lambda s: s.refuse("tools/list", -32603), lambda s: s.wait(5)]
)
def test_a_list_that_was_not_declared_is_empty_whatever_else_the_server_answers(react):
    s = connected(OLD, {})
    read = s.do("read_list", "tools")
    react(s)
    assert (read.outcome["tools"], read.outcome["stale"]) == ([], False)


class Piped:
    """A client of the handshake era with one open call, and the standard output of its server."""

    def __init__(self):
        binding = PipeClient()
        self.client = ClientSession(
            {"name": "c"}, seed=b"s", link=binding, revisions=[OLD], capabilities=ASKABLE
        )
        binding.start(self.client, now=0)
        [self.channel] = [action.channel for action in self.client.drain() if isinstance(action, Open)]
        self.channel.connection_made(now=0)
        self.write(id=1, result={"protocolVersion": OLD, "capabilities": LIVE})
        self.call = self.client.call_tool("a", now=0)
        self.write(id=2, result={"tools": [tool("a")]})
        self.sent()

    def write(self, text="", **message):
        self.channel.receive_data(f"{text}{json.dumps({**message, 'jsonrpc': '2.0'})}\n".encode(), now=0)

    def sent(self, after=0):
        self.client.handle_timeout(now=after)
        return [json.loads(line) for line in self.channel.data_to_send(now=after).splitlines()]


QUESTION = {"method": "elicitation/create", "id": 0, "params": FORM}


def test_a_question_behind_stray_text_ends_the_call_with_that_cause_and_frees_the_server():
    pipe = Piped()
    pipe.write("Loading... ", **QUESTION)
    assert pipe.sent(after=4.9) == []
    refusal, cancellation = pipe.sent(after=5)
    assert isinstance(pipe.call.outcome, BadResponse) and "in front of it" in str(pipe.call.outcome)
    assert refusal["id"] == 0 and "in front of it" in refusal["error"]["message"]
    assert cancellation["method"] == "notifications/cancelled"


def test_with_several_calls_open_the_server_is_told_and_ends_the_right_one():
    pipe = Piped()
    other = pipe.client.call_tool("a", now=0)
    pipe.write("Loading... ", **QUESTION)
    assert "error" in pipe.sent(after=5)[-1] and pipe.call.outcome is other.outcome is None


@pytest.mark.parametrize("texts", [("Sending ", ""), ("", "Sent ")])
def test_a_question_that_a_log_only_quotes_ends_nothing(texts):
    pipe = Piped()
    for text in texts:
        pipe.write(text, **QUESTION)
    assert pipe.sent(after=10) == [] and pipe.call.outcome is None


def test_our_own_request_that_a_log_quotes_ends_nothing():
    pipe = Piped()
    pipe.write("Got ", id=3, method="tools/call", params={"name": "a"})
    assert pipe.sent(after=10) == [] and pipe.call.outcome is None


def test_a_change_notice_behind_stray_text_still_refreshes_the_list():
    pipe = Piped()
    pipe.write("Loading... ", method="notifications/tools/list_changed")
    assert [message["method"] for message in pipe.sent(after=1)] == ["tools/list"]


def test_closing_leaves_no_timer_for_a_lost_question():
    pipe = Piped()
    pipe.write("Loading... ", **QUESTION)
    pipe.client.close(now=1)
    pipe.sent(after=1)
    pipe.channel.connection_lost("closed", now=1)
    assert pipe.client.deadline() is None


def test_numbers_that_json_lacks_are_read_as_null():
    pipe = Piped()
    pipe.write(id=3, result={**DONE, "values": [float("nan"), float("-inf"), "NaN"]})
    assert pipe.call.outcome["values"] == [None, None, "NaN"]
