"""One client for many users: each call's own callbacks, and calls that pause."""

import threading

import pytest

from mcp_adapters import Context, asking_call
from mcp_core import CallPaused, Misuse, PausedCall, RemoteError

from .conftest import NEW

WORD = {"type": "object", "properties": {"value": {"type": "string"}}}


def says(word):
    return lambda question: {"action": "accept", "content": {"value": word}}


def ask(ctx: Context) -> str:
    return ctx.elicit("who", "Who?", WORD).content["value"]


def interview(ctx: Context) -> str:
    return " ".join(
        [
            ctx.elicit("one", "One?", WORD).content["value"],
            ctx.sample("two", "Two?").text,
            ctx.elicit("three", "Three?", WORD).content["value"],
        ]
    )


def paused_by(call, *args, **options):
    with pytest.raises(CallPaused) as caught:
        call(*args, **options)
    return PausedCall.from_json(caught.value.paused.to_json())


def answered(paused, word):
    return dict.fromkeys(paused.questions, says(word)(None))


def test_a_calls_own_callback_takes_its_questions_and_no_others(server, connect):
    server.add_tool(ask)
    server.add_prompt(ask)
    server.add_resource(ask, "n://ask")
    client = connect(server, on_elicit=says("client"))
    assert client.call_tool("ask", on_elicit=says("call")).text == "call"
    assert client.get_prompt("ask", on_elicit=says("prompt")).messages[0].content.text == "prompt"
    assert client.read_resource("n://ask", on_elicit=says("read")).text == "read"
    assert client.call_tool("ask").text == "client"


def test_a_callback_learns_which_call_asks(server, connect):
    server.add_tool(ask)
    client = connect(
        server, on_elicit=lambda question: says(f"{asking_call().tool} {asking_call().id}")(None)
    )
    call = client.start_tool("ask")
    assert call.result().text == f"ask {call.call.id}"
    assert asking_call() is None


def test_only_the_handshake_era_needs_the_capability_declared_ahead(server, connect, revision, caplog):
    server.add_tool(ask)
    assert connect(server, on_elicit=True).call_tool("ask", on_elicit=says("a")).text == "a"
    assert "on_elicit=True" not in caplog.text
    if revision == NEW:
        assert connect(server).call_tool("ask", on_elicit=says("a")).text == "a"
    else:
        with pytest.raises(RemoteError, match="does not offer"):
            connect(server).call_tool("ask", on_elicit=says("a"))
        assert "on_elicit=True" in caplog.text


def test_two_callers_never_get_each_others_questions(server, connect, way):
    both = threading.Barrier(2, timeout=20)
    asked = threading.Barrier(2, timeout=20)

    @server.tool
    def meet(ctx: Context) -> str:
        ctx.once("met", both.wait)
        return ask(ctx)

    def nobodys(question):
        asked.wait()  # Neither call ends before the other has asked.
        return says(f"for {asking_call()}")(None)

    client = connect(server, on_elicit=nobodys)
    calls = [client.start_tool("meet", on_elicit=says(word)) for word in "ab"]
    wire_tells = way.revision == NEW or way.transport == "http"
    assert [call.result().text for call in calls] == (["a", "b"] if wire_tells else ["for None"] * 2)


@pytest.mark.parametrize("task", [False, True])
def test_a_call_pauses_at_each_form_and_goes_on(server, connect, revision, task):
    server.add_tool(interview, **({"task": "required"} if task else {}))
    client = connect(server, on_elicit=True, on_sample=lambda request: "two")
    first = paused_by(client.call_tool, "interview", on_elicit="pause")
    assert [question["params"]["message"] for question in first.questions.values()] == ["One?"]
    assert first.portable == (revision == NEW)
    with pytest.raises(Misuse, match="does not fit"):
        client.resume_call(first, answered(first, 1))
    second = paused_by(client.resume_call, first, answered(first, "one"))
    if second.portable and not task:
        client = connect(server, on_sample=True)
    assert client.resume_call(second, answered(second, "three")).text == "one two three"


def test_a_started_call_pauses_at_sampling_and_may_go_on_with_a_callback(server, connect):
    server.add_tool(interview)
    client = connect(server, on_elicit=says("client"), on_sample=True)
    call = client.start_tool("interview", on_sample="pause")
    paused = paused_by(call.result)
    assert call.done() and call.status == "input_required"
    result = client.resume_call(paused, dict.fromkeys(paused.questions, "two"), on_elicit=says("mine"))
    assert result.text == "client two mine"


def test_what_is_no_callback_is_refused(server, connect):
    client = connect(server)
    with pytest.raises(Misuse, match="must be functions"):
        client.call_tool("ask", on_elicit="stop")
    with pytest.raises(Misuse, match="must be functions"):
        client.get_prompt("ask", on_elicit="pause")
    with pytest.raises(Misuse, match="takes a PausedCall"):
        client.resume_call("{}", {})
