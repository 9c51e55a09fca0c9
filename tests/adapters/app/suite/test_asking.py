import dataclasses
import itertools
from typing import Literal

import pytest

from mcp_adapters import Context, InputRequired, Limits, Server, UrlElicitationRequired
from mcp_core import CallError, ElicitationCompleted, models
from tests.adapters.waiting import eventually

from .reading import first


@dataclasses.dataclass
class Order:
    size: Literal["small", "large"]
    count: int = 2


def accept(**content):
    return lambda params: models.ElicitResult("accept", content or None)


def failure(client, tool):
    """Why a call failed. The eras differ in whether the server gets to say it in a result."""
    try:
        result = client.call_tool(tool)
    except CallError as error:
        return str(error)
    assert result.is_error
    return result.text


@pytest.fixture
def shop(server):
    @server.tool
    def order(ctx: Context) -> str:
        answer = ctx.elicit("order", "What will it be?", Order)
        return f"{answer.action} {answer.content}"

    return server


def test_a_form_has_enums_and_defaults_and_comes_back_as_its_class(shop, connect):
    asked = []
    client = connect(shop, on_elicit=lambda params: asked.append(params) or accept(size="large")(params))
    assert client.call_tool("order").text == "accept Order(size='large', count=2)"
    [params] = asked
    fields = params.requested_schema["properties"]
    assert params.message == "What will it be?"
    assert (fields["size"]["enum"], fields["count"]["default"]) == (["small", "large"], 2)


@pytest.mark.parametrize("action", ["decline", "cancel"])
def test_a_refusal_reaches_the_handler(shop, connect, action):
    client = connect(shop, on_elicit=lambda params: {"action": action})
    assert client.call_tool("order").text == f"{action} None"


def test_an_answer_that_breaks_the_form_fails_the_call(shop, connect, logged_errors):
    reason = failure(connect(shop, on_elicit=accept(size="huge")), "order")
    assert "size" in reason + logged_errors()


def test_a_callback_that_fails_ends_the_call_and_keeps_its_cause_local(shop, connect, logged_errors):
    client = connect(shop, on_elicit=lambda params: {}["hunter2"])
    assert "hunter2" not in failure(client, "order")
    assert "hunter2" in logged_errors()


def test_a_client_is_not_asked_what_it_did_not_offer(shop, connect):
    shop.add_tool(supported)
    assert "elicitation" in failure(connect(shop), "order")
    client = connect(shop, on_elicit=accept(), elicit_urls=False, roots=None)
    assert client.call_tool("supported").text == "elicitation.form"


def supported(ctx: Context) -> str:
    return " ".join(filter(ctx.supports, ["elicitation.form", "elicitation.url", "sampling", "roots"]))


def test_a_handler_runs_again_for_each_answer_but_a_once_step_does_not(server, connect):
    runs, steps = [], itertools.count(10)

    @server.tool
    def book(ctx: Context) -> int:
        runs.append(ctx.once("ticket", next, steps))
        try:
            ctx.elicit("first", "Sure?")
            ctx.elicit("second", "Really?")
        except Exception:
            return -1
        return runs[-1]

    client = connect(server, on_elicit=accept())
    assert [client.call_tool("book").text for _ in range(2)] == ["10", "11"]
    assert runs == [10, 10, 10, 11, 11, 11]


def test_prompts_and_resources_can_ask_too(server, connect):
    def ask(ctx: Context):
        return ctx.sample("word", "A word, please.").text

    server.add_prompt(ask)
    server.add_resource(ask, "n://word")
    client = connect(server, on_sample=lambda params: "teal")
    assert client.get_prompt("ask").messages[0].content.text == "teal"
    assert client.read_resource("n://word").text == "teal"


def test_a_handler_may_return_its_questions_and_state_itself(server, connect):
    @server.tool
    def ask(ctx: Context):
        if "where" not in ctx.answers:
            return InputRequired({"where": {"method": "roots/list"}}, state={"step": 1})
        return [ctx.state, ctx.answers["where"]["roots"]]

    assert connect(server, roots=["file:///a"]).call_tool("ask").text == '[{"step":1},[{"uri":"file:///a"}]]'


def test_rounds_are_limited(connect):
    server, keys = Server("test", limits=Limits(rounds=3)), itertools.count()

    @server.tool
    def nag(ctx: Context):
        ctx.elicit(str(next(keys)), "Again?")

    assert "rounds" in failure(connect(server, on_elicit=accept()), "nag")
    assert next(keys) == 4


def test_a_url_is_offered_and_its_completion_told_where_the_revision_can(server, connect, revision):
    @server.tool
    def pay(ctx: Context) -> str:
        return ctx.elicit_url("pay", "Pay here.", "https://example.com/pay", "payment-1").action

    asked = []
    client = connect(server, on_elicit=lambda params: asked.append(params) or {"action": "accept"})
    events = client.events()
    assert client.call_tool("pay").text == "accept"
    assert [(params.mode, params.url) for params in asked] == [("url", "https://example.com/pay")]
    server.complete_elicitation("payment-1")
    if revision == "2025-11-25":
        assert first(events, ElicitationCompleted).elicitation_id == "payment-1"


def test_a_call_that_needs_a_visit_first_succeeds_after_it(server, connect):
    visits = []

    @server.tool
    def read() -> str:
        if not visits:
            raise UrlElicitationRequired("Sign in.", "https://example.com/login", "login-1")
        return "mail"

    def visit(params):
        visits.append(params.url)
        server.complete_elicitation("login-1")
        return {"action": "accept"}

    client = connect(server, on_elicit=visit)
    assert (client.call_tool("read").text, visits) == ("mail", ["https://example.com/login"])


def test_a_step_taken_once_survives_a_required_url_where_that_is_a_round(server, connect):
    steps, visits = [], []

    @server.tool
    def read(ctx: Context) -> str:
        ctx.once("step", steps.append, "taken")
        if not visits:
            raise UrlElicitationRequired("Sign in.", "https://example.com/login")
        return "mail"

    client = connect(server, on_elicit=lambda params: visits.append(params.url) or {"action": "accept"})
    assert client.call_tool("read").text == "mail"
    # Error -32042 ends the call, and what follows it is a new one.
    assert len(steps) == (2 if client.revision == "2025-11-25" else 1)


def test_a_server_runs_a_tool_loop_on_the_clients_model(server, connect):
    @server.tool
    def research(ctx: Context) -> str:
        messages, options = ["Weather?"], {"tool_choice": "auto", "include_context": "thisServer"}
        for turn in itertools.count():
            reply = ctx.sample(f"turn{turn}", messages, tools=[models.Tool("weather")], **options)
            if reply.stop_reason != "toolUse":
                return reply.text
            results = [models.ToolResultContent(use.id, [models.TextContent("rain")]) for use in reply.blocks]
            messages += [
                models.SamplingMessage("assistant", reply.content),
                models.SamplingMessage("user", results),
            ]

    def model(params):
        assert (params.tool_choice.mode, params.include_context) == ("auto", "thisServer")
        if len(params.messages) > 1:
            return f"Expect {params.messages[-1].blocks[0].content[0].text}."
        use = models.ToolUseContent("use-1", params.tools[0].name)
        return models.CreateMessageResult("assistant", [use], "fake", "toolUse")

    assert connect(server, on_sample=model, sample_context=True).call_tool("research").text == "Expect rain."
    assert "tools" in failure(connect(server, on_sample=model, sample_tools=False), "research")


def test_the_servers_view_of_the_roots_follows_the_client(server, connect, tmp_path):
    @server.tool
    def where(ctx: Context) -> str:
        return " ".join(root.uri for root in ctx.roots())

    client = connect(server, roots=tmp_path)
    assert client.call_tool("where").text == tmp_path.resolve().as_uri()
    client.set_roots(["file:///a", models.Root("file:///b")])
    assert client.call_tool("where").text == "file:///a file:///b"


def test_a_callback_may_call_the_client(shop, connect):
    shop.add_tool(lambda: "small", name="usual")
    client = connect(shop, on_elicit=lambda params: accept(size=client.call_tool("usual").text)(params))
    assert "small" in client.call_tool("order").text


def test_an_open_question_holds_up_neither_other_calls_nor_a_cancel(shop, connect, gate):
    asked = []
    client = connect(
        shop, on_elicit=lambda params: asked.append(gate) or (gate.wait() and {"action": "cancel"})
    )
    call = client.start_tool("order")
    eventually(lambda: asked)
    client.ping()
    call.cancel()
    assert call.status == "cancelled"


def test_a_malformed_answer_that_comes_with_no_state_is_invalid_params(shop, connect):
    client = connect(shop)
    if client.revision != "2026-07-28":
        pytest.skip("only this revision takes answers in a request")
    answers = {"order": {"action": "accept", "content": "large"}}
    with pytest.raises(CallError, match=r"content is not an object \(error -32602"):
        client.request("tools/call", {"name": "order", "inputResponses": answers})
