import pytest

from mcp_core import (
    Entry,
    InputRequired,
    Intercepted,
    Interceptor,
    Misuse,
    ProtocolError,
    Responding,
    ToolError,
)
from mcp_core.trace import Recorder
from tests.core.trace.recording import replayed

from .transcript import CONFIRM, ERAS, NEW, OLD, YES, Wire, World, methods, text, tool

pytestmark = pytest.mark.parametrize("revision", ERAS)
TASKS = {"extensions": {"io.modelcontextprotocol/tasks": {}}}


class Audit(Interceptor):
    def __init__(self, seen=None, name=""):
        self.seen, self.name = [] if seen is None else seen, name

    def request(self, call):
        self.seen.append(f"{self.name}request")
        return True

    def response(self, call, outcome):
        self.seen.append(f"{self.name}response")
        return outcome

    def unanswered(self, call):
        self.seen.append(f"{self.name}unanswered")

    def ended(self, call, outcome):
        self.seen.append((call.method, getattr(outcome, "code", outcome)))


class Refuser(Interceptor):
    def request(self, call):
        raise ProtocolError(429, "Too many calls")


def chained(revision, *chain, **options):
    wire = Wire(revision, **options)
    for interceptor in chain:
        wire.hub.intercept(interceptor, now=0)
    return wire


def taken(wire):
    actions, wire.world.actions = wire.world.actions, []
    return [action for action in actions if isinstance(action, Intercepted | Responding)]


def test_a_request_goes_down_the_chain_and_its_response_comes_back_up(revision):
    seen = []
    wire = chained(revision, Audit(seen, "a "), Audit(seen, "b "))
    wire.respond(wire.start(), text())
    assert [step for step in seen if type(step) is str] == [
        "a request",
        "b request",
        "b response",
        "a response",
    ]


def test_an_audit_hears_of_a_refusal_wherever_it_stands(revision):
    before, after = Audit(), Audit()
    wire = chained(revision, before, Refuser(), after)
    assert wire.error("tools/list")["code"] == 429
    assert before.seen == ["request", ("tools/list", 429), "response"]
    assert after.seen == [("tools/list", 429)]


def test_an_audit_hears_of_a_cancellation(revision):
    wire = chained(revision, audit := Audit())
    wire.cancel(wire.start().id)
    assert audit.seen == ["request", ("tools/call", None), "unanswered"]


def test_an_audit_hears_of_a_tasks_outcome_after_its_response(revision):
    wire = chained(revision, audit := Audit(), capabilities=TASKS)
    wire.world.put(tool(execution={"taskSupport": "optional"}))
    call = wire.start(task={})
    assert audit.seen == ["request", "response"]
    wire.respond(call, text())
    assert audit.seen[2:] == [("tools/call", text())]


def test_the_driver_may_change_a_request_before_it_is_checked_and_its_response(revision):
    wire = chained(revision, None)
    wire.request("tools/call", name="unknown")
    [held] = taken(wire)
    call = held.call
    with pytest.raises(Misuse):
        wire.session.pass_request(call, {"_meta": 1}, now=0)
    wire.session.pass_request(call, {"name": "t"}, now=0)
    assert wire.read() == wire.respond(call, text("secret")) == []
    assert taken(wire) == [Responding(call, text("secret"))]
    with pytest.raises(Misuse):
        wire.session.pass_response(call, "words", now=0)
    for _ in range(2):
        wire.session.pass_response(call, text("redacted"), now=0)
    assert wire.one()["result"]["content"] == text("redacted")["content"]


def test_concluding_a_running_call_stops_its_handler(revision):
    wire = chained(revision, Interceptor())
    call = wire.start()
    for _ in range(2):
        wire.session.conclude(call, ToolError("Too slow."), now=0)
    assert wire.one()["result"]["isError"]
    assert wire.world.aborted == [call]
    assert wire.respond(call, text()) == []


@pytest.mark.parametrize("stage", ["request", "response"])
def test_a_held_call_that_is_cancelled_is_never_answered(revision, stage):
    wire = chained(revision, None)
    wire.request("tools/list")
    call = taken(wire)[0].call
    if stage == "response":
        wire.session.pass_request(call, now=0)
    wire.cancel(call.id)
    assert [action.outcome is None for action in taken(wire)] == [stage == "request"]
    wire.session.pass_request(call, now=0)
    wire.session.pass_response(call, {}, now=0)
    assert (wire.read(), wire.session.inbound.count) == ([], 0)


def test_a_held_response_gets_an_error_when_the_drain_ends(revision):
    wire = chained(revision, None)
    wire.request("tools/list")
    wire.session.pass_request(taken(wire)[0].call, now=0)
    assert wire.eof() == []
    assert "drain_timeout" in wire.one(after=11)["error"]["message"]


def test_a_response_that_an_interceptor_spoils_becomes_an_error(revision):
    class Spoiler(Interceptor):
        def response(self, call, outcome):
            return {"value": object()}

    assert "cannot be sent" in chained(revision, Spoiler()).error("tools/list")["message"]


def test_held_requests_count_against_the_limits(revision):
    wire = chained(revision, None, running_calls=1, waiting_calls=1)
    for _ in range(3):
        wire.request("tools/list")
    assert "waiting_calls" in wire.one()["error"]["message"]
    assert taken(wire)[-1].outcome is None


def test_opening_a_session_or_a_listen_can_be_refused_afterwards(revision):
    wire = chained(NEW if revision == NEW else None, None)
    if revision == NEW:
        wire.request("subscriptions/listen", notifications={})
    else:
        wire.request("initialize", protocolVersion=OLD)
    wire.session.pass_request(call := taken(wire)[0].call, now=0)
    wire.read()
    assert (taken(wire)[0].outcome is None) == (revision == NEW)
    end = wire.session.conclude if revision == NEW else wire.session.pass_response
    end(call, ProtocolError(403, "No."), now=0)
    assert wire.one()["error"]["code"] == 403
    assert (wire.session.peer, wire.session.listeners, wire.session.closed) == (None, {}, revision == OLD)


def test_what_interceptors_decide_is_replayed_without_them(revision):
    class Picky(Interceptor):
        def request(self, call):
            if call.method == "prompts/list":
                raise ProtocolError(429, "Later.")
            if call.method == "tools/call":
                call.session.pass_request(call, {"name": "t"}, now=call.session.now)
            return call.method != "tools/call"

        def response(self, call, outcome):
            return text("changed") if call.method == "tools/call" else outcome

    recorder, world = Recorder(), World()
    world.hub = recorder.hub({"name": "s"}, seed=b"seed")
    world.put(tool())
    wire = chained(revision, Picky(), world=world)
    sent = [wire.error("prompts/list"), wire.respond(wire.start(name="other"), text())[0]["result"]]
    wire.hub.intercept(now=0)
    wire.request("resources/list")
    wire.session.conclude(call := taken(wire)[0].call, {"resources": []}, now=0)
    wire.session.pass_response(call, ProtocolError(1, "No."), now=0)
    sent.append(wire.one()["error"])
    wire.hub.close(now=0)
    messages = [action["message"] for action in replayed(recorder.take()) if action["action"] == "Send"]
    assert [message.get("result") or message["error"] for message in messages[-3:]] == sent


def timed(revision, **options):
    wire = Wire(revision, **options)
    item = {"name": "t", "inputSchema": {"type": "object"}, "execution": {"taskSupport": "optional"}}
    wire.world.put(Entry("tools", item, timeout=5))
    wire.read(after=1)
    return wire


def test_a_tool_that_passes_its_timeout_is_aborted_and_fails(revision):
    wire = timed(revision)
    call = wire.start()
    assert wire.read(after=4.9) == []
    assert "timeout of 5 s" in wire.one(after=0.2)["result"]["content"][0]["text"]
    assert (call.aborted, wire.world.aborted, wire.respond(call, text())) == (True, [call], [])


def test_a_task_that_passes_its_timeout_ends_with_the_error(revision):
    wire = timed(revision, capabilities=TASKS)
    call = wire.start(task={})
    wire.read(after=6)
    assert call.aborted
    assert "timeout of 5 s" in wire.result("tasks/get", taskId=call.task.record.id)["statusMessage"]


def test_the_wait_for_an_answer_does_not_count_against_a_timeout(revision):
    wire = timed(revision)
    [asked] = wire.respond(call := wire.start(), InputRequired({"q": CONFIRM}))
    assert wire.read(after=60) == []
    if revision == OLD:
        wire.send({"id": asked["id"], "result": YES})
        assert methods(wire.respond(call, text())) == ["response"]
    assert wire.hub.deadline() is None
    with pytest.raises(Misuse, match="only a tool has a timeout"):
        Entry("prompts", {"name": "p"}, timeout=1)
