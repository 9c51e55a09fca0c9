import json

import pytest

from mcp_core import (
    Asked,
    CallError,
    ElicitationCompleted,
    InputRequired,
    Logged,
    Progressed,
    ProtocolError,
    RemoteError,
    ResourceUpdated,
    UrlElicitationRequired,
    Withdrawn,
)

from .world import EVERYTHING, NEW, OLD, World, answer, question, said, text

TRACE = {"traceparent": "00-0af7651916cd43dd8448eb211c80319c-00f067aa0ba902b7-01", "baggage": "a=b"}


@pytest.fixture
def server(world, backend_era, http):
    return world.server("a", backend_era, http=http)


@pytest.fixture
def host(world, server, client_era, http):
    return world.host(client_era, http=http, word="mine", tasks=False)


def test_progress_logs_trace_context_and_unknown_fields_pass_through(world, server, host):
    params = {"name": "a__hold", "arguments": {"n": 2**70 + 1}, "novel": [1], "_meta": TRACE}
    call = host.do("request", "tools/call", params)
    (held,) = server.held
    assert (held.arguments, held.params["novel"]) == ({"n": 2**70 + 1}, [1])
    assert TRACE.items() <= held.meta.items()
    server.do("progress", held, 1, total=2, message="half")
    server.do("log", held, "debug", "too fine")
    server.do("log", held, "warning", {"k": 1}, logger="db")
    result = {"content": [{"type": "hologram", "x": "\ud83d"}], "novel": None}
    server.do("respond", held, {**result, "_meta": {"com.example/cost": 3}})
    assert result.items() <= world.wait(call).items()
    assert call.outcome["_meta"]["com.example/cost"] == 3
    assert host.seen(Progressed) == [Progressed(call, 1, 2, "half")]
    assert host.seen(Logged) == [Logged("warning", {"k": 1}, "db", call)]


def test_a_silent_call_lasts_as_long_as_its_client_waits(world, server, host):
    call = host.start("a__hold")
    world.advance(200)
    server.do("respond", server.held[0], text("at last"))
    assert said(call.outcome) == "at last"


def test_an_error_passes_through(world, server, host):
    call = host.start("a__hold")
    server.do("respond", server.held[0], ProtocolError(4711, "No", {"why": [1]}))
    assert (call.outcome.code, call.outcome.message, call.outcome.data) == (4711, "No", {"why": [1]})


def test_a_cancellation_reaches_its_own_call_at_once(world, server, host):
    calls = [host.start("a__hold", n=n) for n in range(3)]
    host.do("cancel", calls[1])
    assert [held.arguments["n"] for held in server.held] == [0, 2]


def test_a_client_that_goes_takes_its_calls_with_it(world, server, client_era):
    host = world.host(client_era, tasks=False)
    host.start("a__hold")
    host.network.drop()
    world.advance(0)
    assert (len(server.calls), server.held) == (1, [])


@pytest.mark.parametrize("kind", ["elicitation", "sampling"])
@pytest.mark.parametrize("tool", ["ask", "task"])
def test_a_question_gets_the_clients_answer(world, server, client_era, http, kind, tool):
    host = world.host(client_era, http=http, word="mine", tasks=tool == "task")
    call = host.start(f"a__{tool}", kind=kind)
    state, given = json.loads(said(world.wait(call)))
    # The gateway names the backend's own task, and never the one that the client saw.
    assert call.task_id is None or call.task_id not in json.dumps(given.pop("_meta", None))
    assert (state, given) == ("kept", answer(kind, "mine"))
    assert (call.task_id is not None) == (tool == "task")


@pytest.mark.parametrize("url", ["http://localhost:9000/sse", "ws://localhost:9000/mcp"])
def test_the_other_transports_relay_too(world, client_era, url):
    server = world.server("a", OLD, http=True)
    world.start(server.spec(url=url))
    host = world.host(client_era, word="mine")
    assert "mine" in host.call("a__ask", kind="elicitation")
    call = host.start("a__hold")
    server.do("log", server.held[0], "error", "hers")
    host.do("cancel", call)
    assert ([log.data for log in host.seen(Logged)], server.held) == (["hers"], [])


def test_several_questions_and_rounds_are_all_answered(world, server, host):
    call = host.start("a__hold")
    server.do(
        "respond", server.held.pop(), InputRequired({k: question(k) for k in ("elicitation", "sampling")})
    )
    world.advance(1)
    server.do("respond", server.held.pop(), InputRequired({"more": question("elicitation")}, 2))
    world.advance(1)
    (held,) = server.held
    assert (sorted(held.answers), held.state) == (["elicitation", "more", "sampling"], 2)
    server.do("respond", held, text("done"))
    assert said(world.wait(call)) == "done"


def test_a_client_that_cannot_be_asked_fails_its_call_and_does_not_hang(world, server, client_era):
    call = world.host(client_era, capabilities={}, tasks=False).start("a__ask", kind="elicitation")
    assert "elicitation" in str(call.outcome)


@pytest.mark.parametrize("mode", ["single", "isolated"])
def test_roots_reach_a_backend_that_has_just_one_client(world, server, client_era, mode):
    world.start(server.spec(isolated=mode == "isolated"), single=mode == "single")
    assert "file:///mine" in world.host(client_era, word="mine").call("a__ask", kind="roots")


def test_a_backend_is_told_when_the_single_clients_roots_change(world):
    server = world.server("a", OLD)
    world.start(single=True)
    server.write({"id": "early", "method": "roots/list"})
    host = world.host(OLD, roots=[])
    host.do("set_roots", [{"uri": "file:///new"}])
    server.write({"id": "late", "method": "roots/list"})
    answers = [message["result"] for message in server.received() if "result" in message]
    assert answers == [{"roots": []}, {"roots": [{"uri": "file:///new"}]}]
    assert len(server.received("notifications/roots/list_changed")) == 2


def test_a_cancellation_withdraws_the_question(world, backend_era):
    world.server("a", backend_era)
    host = world.host(OLD, tasks=False)
    host.do("cancel", host.start("a__ask", kind="elicitation"))
    assert (len(host.seen(Asked)), len(host.seen(Withdrawn))) == (1, 1)
    assert world.gateway.backends["a"].open_calls == 0


def test_a_link_is_opened_and_its_completion_told(world):
    server = world.server("a", OLD)
    host, other = world.host(OLD), world.host(OLD)
    other.start("a__hold"), host.start("a__hold")
    server.do("respond", server.held[1], UrlElicitationRequired("Sign in", "https://example.com/", "e1"))
    assert host.seen(Asked)[0].question.params["url"] == "https://example.com/"
    server.hub.complete_elicitation("e1", now=world.now)
    world.advance(0)
    assert (host.seen(ElicitationCompleted), other.seen(Asked)) == ([ElicitationCompleted("e1")], [])


def test_a_task_reports_progress_and_ends_with_its_result(world, server, client_era, http):
    host = world.host(client_era, http=http)
    call = host.start("a__task")
    server.do("progress", server.held[0], 1, total=4)
    world.advance(5)
    assert (server.held[0].task is not None, call.task_id is not None, call.progress.total) == (True, True, 4)
    server.do("respond", server.held[0], text("done"))
    assert said(world.wait(call)) == "done"


def test_cancelling_a_task_cancels_the_backends(world, server, client_era, http):
    host = world.host(client_era, http=http)
    call = host.start("a__task")
    world.advance(1)
    host.do("cancel", call)
    assert (len(server.received("tasks/cancel")), server.held) == (1, [])


def test_a_task_that_waits_for_an_answer_fails_with_its_backend(world, backend_era, client_era):
    server = world.server("a", backend_era)
    host = world.host(client_era)
    call = host.start("a__task", kind="elicitation")
    world.advance(3)
    assert host.seen(Asked)
    world.configure()
    with pytest.raises(CallError, match="The backend a failed"):
        world.wait(call)
    assert not server.network.live


def test_an_old_client_that_takes_no_tasks_can_use_a_tool_that_needs_one(world):
    server = world.server("a", NEW)
    server.tool("slow", execution={"taskSupport": "required"})
    assert world.host("2025-06-18").call("a__slow") == "a slow"


def test_prompts_and_completions_go_by_the_backends_own_names(world, server, host):
    server.put("prompts", name="p"), server.resource("t://{id}")
    world.advance(1)
    assert host.get("request", "prompts/get", {"name": "a__p"})["messages"][0]["content"]["text"] == "a"
    for ref, key in [
        ({"type": "ref/prompt", "name": "a__p"}, "p"),
        ({"type": "ref/resource", "uri": "t://{id}"}, "t://{id}"),
    ]:
        params = {"ref": ref, "argument": {"name": "id", "value": ""}}
        assert host.get("request", "completion/complete", params)["completion"]["values"] == ["a", key]


def test_subscribers_are_counted(world, server, client_era, http):
    server.resource("x://1")
    first, second, bystander = (world.host(client_era, http=http) for _ in range(3))
    first.get("subscribe", "x://1"), second.get("subscribe", "x://1")
    server.update("x://1")
    first.do("unsubscribe", "x://1")
    world.advance(3)
    server.update("x://1")
    assert [len(host.seen(ResourceUpdated)) for host in (first, second, bystander)] == [1, 2, 0]
    assert len(server.received("resources/subscribe")) <= 1
    second.do("close")
    world.advance(3)
    assert server.watched == []


@pytest.mark.parametrize("gap", ["restart", "outage", "edit", "edit with a failed start"])
def test_a_subscription_outlives_its_backends_connection(world, server, client_era, gap):
    server.resource("x://1")
    host = world.host(client_era)
    host.get("subscribe", "x://1")
    if gap in ("outage", "edit with a failed start"):
        server.kill()
    if gap.startswith("edit"):
        world.configure(server.spec(headers={"x-new": "1"}))
    world.advance(8 if gap == "outage" else 0)
    server.deploy()
    server.resource("x://1")
    world.advance(20)
    assert host.seen(ResourceUpdated), "it may have changed during the gap"
    host.actions.clear()
    server.update("x://1")
    assert host.seen(ResourceUpdated) == [ResourceUpdated("x://1")]


def _round(world, **more):
    host = world.host(NEW)
    meta = {**host.client.requests.meta, "io.modelcontextprotocol/clientCapabilities": EVERYTHING}
    params = {"name": "a__ask", "arguments": {"kind": "elicitation"}, **more}
    return host, world.wait(host.client.proxy("tools/call", params, meta))


def _answers(asked):
    given = dict.fromkeys(asked["inputRequests"], answer("elicitation", "later"))
    return {"requestState": asked["requestState"], "inputResponses": given}


def test_a_round_of_a_stateless_backend_can_finish_on_another_gateway(world):
    first = World()
    for seed, each in [(b"one", first), (b"two", world)]:
        each.server("a", NEW)
        each.start(seed=seed, state_keys=[b"k" * 32])
    _, asked = _round(first)
    first.check_close()
    assert json.loads(said(_round(world, **_answers(asked))[1])) == ["kept", answer("elicitation", "later")]


def test_a_round_that_is_never_answered_ends_the_backends_call(world):
    server = world.server("a", OLD)
    world.start(limits={"answer_timeout": 30})
    _, asked = _round(world)
    world.advance(29)
    assert not server.received("notifications/cancelled")
    world.advance(2)
    assert len(server.received("notifications/cancelled")) == 1
    with pytest.raises(RemoteError, match="requestState"):
        _round(world, **_answers(asked))


def test_a_round_ends_with_the_connection_of_its_client(world):
    world.server("a", OLD)
    host, _ = _round(world)
    host.network.drop()
    world.advance(6)
    assert "next" in world.host(word="next").call("a__ask", kind="elicitation")


def test_a_tool_that_its_backend_does_not_have_is_unknown_and_is_not_passed_on(server, host):
    with pytest.raises(RemoteError, match="Unknown tool: a__missing"):
        host.get("request", "tools/call", {"name": "a__missing"})
    assert server.received("tools/call") == []


def test_a_backend_with_no_completions_completes_to_nothing(world, server, host, monkeypatch):
    server.put("prompts", name="p")
    world.advance(1)
    monkeypatch.setattr(server, "_handle", lambda call: ProtocolError(-32601, "Method not found"))
    params = {"ref": {"type": "ref/prompt", "name": "a__p"}, "argument": {"name": "x", "value": ""}}
    assert host.get("request", "completion/complete", params)["completion"]["values"] == []
