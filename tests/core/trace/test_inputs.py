"""Every way into a machine is recorded, or is known to be none. A new one fails here until it is sorted."""

import inspect

import pytest

from mcp_core import (
    CallTimeout,
    ClientSession,
    Hub,
    Misuse,
    PipeClient,
    Principal,
    ServerSession,
    Stderr,
    ToolError,
)
from mcp_core.entropy import Entropy
from mcp_core.machine.agenda import Agenda
from mcp_core.machine.link import Link
from mcp_core.server.request_state import Sealer
from mcp_core.testing import Pair
from mcp_core.trace import Recorder, Replay, machines, player
from mcp_core.trace.inputs import INPUTS
from mcp_core.trace.names import Names
from mcp_core.trace.port import Port
from mcp_core.trace.values import write

from .recording import SEED, Recorded, replayed, tool

# These change nothing that a peer sees, or are called only by the machine's own parts. `handle_timeout` is
# recorded timer by timer.
NOT_INPUTS = {
    ClientSession: {"proxy", "pass_on", "declare", "send_log_level"},
    Hub: {"observe", "wall_clock", "describe", "tell_elicited"}
    | {"view_of", "extension_of", "offers", "changed_elsewhere", "recheck_views", "draw"}
    | {"restrict", "limits_changed"},
    ServerSession: {
        *("dispatch", "own_listener", "announce_now", "remember_elicitation"),
        *("complete_elicitation", "close_if_idle"),
    },
}
# The types that `values` can write, and the words between them.
WRITABLE = {
    *(
        "Any",
        "None",
        "bool",
        "bytes",
        "dict",
        "float",
        "int",
        "list",
        "str",
        "Iterable",
        "Sequence",
        "Object",
    ),
    *(
        "Call",
        "Request",
        "Question",
        "ServerCall",
        "StoreRequest",
        "Save",
        "Load",
        "Scan",
        "Swap",
        "Publish",
        "Entry",
    ),
    *("CheckVisibility", "Extension", "Interceptor", "Provided", "Rule"),
    *("Principal", "InputRequired", "CallError", "ProtocolError", "ToolError", "Limits", "Optional"),
}


def public(cls):
    return {name for name in dir(cls) if not name.startswith("_") and inspect.isfunction(getattr(cls, name))}


@pytest.mark.parametrize("machine", INPUTS, ids=lambda machine: machine.__name__)
def test_every_public_method_is_recorded_or_is_no_input(machine):
    assert public(machine) - {"drain", "deadline", "handle_timeout"} == {
        *INPUTS[machine],
        *NOT_INPUTS[machine],
    }


@pytest.mark.parametrize("machine", INPUTS, ids=lambda machine: machine.__name__)
def test_every_argument_of_an_input_has_a_type_that_a_trace_can_hold(machine):
    for method in [*INPUTS[machine].values(), machine.__init__]:
        for name, annotation in method.__annotations__.items():
            if name not in ("return", "hub", "link", "agenda", "via"):  # None of these is recorded.
                text = annotation.__name__ if type(annotation) is type else str(annotation)
                words = {
                    word.rpartition(".")[2] for word in text.translate(dict.fromkeys(b"[],|", " ")).split()
                }
                assert words <= WRITABLE, f"{method.__qualname__}({name})"


@pytest.mark.parametrize(
    "value, left_out",
    [(tool("t"), {"limits", "task"}), (Principal("ann"), {"claims"})],  # An entry's `task` is in its `item`.
    ids=["Entry", "Principal"],
)
def test_all_that_makes_a_value_is_written(value, left_out):
    assert {*inspect.signature(type(value)).parameters} - left_out == write(value, Names()).keys() - {"$"}


def test_what_closes_with_a_hub_is_closed_once_and_is_not_in_the_trace():
    world = Recorded()
    world.hub.on_close.append(lambda: world.hub.agenda.emit(Stderr("closing")))
    assert "Stderr" not in [action["action"] for action in replayed(world.traces()[1])]
    assert world.pair.server_actions.count(Stderr("closing")) == 1


def test_a_call_that_waits_for_a_login_times_out_as_late_in_the_replay():
    class LoggingIn(PipeClient):
        def held_until(self, route):
            return min(self.agenda.now, 100)

    recorder, hub = Recorder(), Hub({"name": "s"}, seed=SEED)
    hub.put(tool("stall"), now=0)
    pair = Pair(hub, binding=LoggingIn, session=recorder.client)
    with pytest.raises(CallTimeout):
        pair.wait(pair.client.call_tool("stall", now=0, timeout=10))
    pair.close()
    steps = Replay(recorder.take().splitlines())
    assert [step.at for step in steps for action in step.actions if action["action"] == "Failed"] == [110]


def test_all_of_a_link_goes_through_the_port():
    assert {name for name in vars(Link) if not name.startswith("_")} - {"agenda"} <= vars(Port).keys()


@pytest.mark.parametrize("module", [machines, player])
def test_all_that_needs_a_key_is_stood_in_for(module):
    assert public(Sealer) <= vars(module._Sealer).keys()
    assert public(Entropy) - {"backoff"} <= vars(module._Entropy).keys()  # It goes through `jitter`.


def cut_of(recorder):
    replay = Replay(recorder.take().splitlines())
    list(replay)
    return replay.cut


def test_reaching_past_the_inputs_ends_the_trace_aloud_and_not_the_session():
    world = Recorded()
    world.pair.settle()
    world.client.requests.notify("com.example/smuggled")
    assert world.pair.wait(world.call("echo"))["content"]
    assert "not one of its inputs" in cut_of(world.client_recorder)


def test_assigning_to_a_hub_is_recorded_or_ends_the_trace():
    world = Recorded("2025-11-25")
    world.hub.instructions = "Be brief."
    world.pair.settle()
    assert replayed(world.traces()[1])[0]["message"]["result"]["instructions"] == "Be brief."
    world = Recorded()
    world.hub.page_size = 1
    assert "page_size was assigned" in cut_of(world.hub_recorder)


def test_a_backlog_that_nobody_takes_ends_the_trace_and_not_the_session():
    recorder = Recorder(backlog=5000)
    client = recorder.client({"name": "c"}, seed=SEED)
    calls = [client.request("com.example/x", {"text": "x" * 1000}, now=0) for _ in range(20)]
    assert calls[-1].status == "working" and not recorder.active
    assert "more than 5000 bytes" in cut_of(recorder)


def test_misuse_is_raised_in_the_original_and_in_the_replay():
    world = Recorded()
    loop = {}
    loop["self"] = loop
    for arguments in ({"x": float("nan")}, {"x": object()}, {"x": b"\xff"}, loop, {(1, 2): 3}, ("a",)):
        with pytest.raises(Misuse):
            world.call("echo", arguments)
    steps = list(Replay(world.traces()[0].splitlines()))
    assert [step.raised.split(":")[0] for step in steps if step.input == "call_tool"] == ["Misuse"] * 6


def test_an_application_s_own_error_is_replayed_as_its_base():
    class OutOfStock(ToolError):
        pass

    world = Recorded()
    world.pair.handler = lambda call: OutOfStock("No nuts.")
    world.pair.wait(world.call("echo", timeout=float("inf")))
    client, server = world.traces()
    assert replayed(client) and "No nuts." in str(replayed(server))


def test_a_link_that_calls_back_is_replayed_in_the_same_order():
    class Refusing(Link):
        def send(self, send):
            client.connection_lost("it broke on writing", now=1)

    recorder = Recorder()
    client = recorder.client({"name": "c"}, seed=SEED, link=Refusing(Agenda()), revisions=["2025-11-25"])
    client.connection_made(now=1)
    client.close(now=2)
    original = [type(action).__name__ for action in client.drain()]
    assert "Disconnected" in original
    assert [action["action"] for action in replayed(recorder.take())] == ["Send", *original]


def test_machines_that_are_not_recorded_are_the_plain_classes():
    hub, link = Hub({"name": "s"}, seed=SEED), PipeClient()
    assert type(ServerSession(hub)) is ServerSession and hub.agenda.wrap_timer is None
    assert ClientSession({"name": "c"}, seed=SEED, link=link).link is link
