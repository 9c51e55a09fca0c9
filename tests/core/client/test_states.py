"""Causes each transition in the tables of a call and of era detection, through the session's inputs."""

import pytest

from mcp_core import Asked, ConnectionLost
from mcp_core.client import call, detection
from mcp_core.client.detection import Detection, State
from tests.core.client.script import ASKABLE, FORM, NEW, OLD, Script, connected

UNSUPPORTED = -32022


def transitions(table):
    return [(state, event) for state in table for event in table[state]]


def ask(s):
    question = {"method": "elicitation/create", "params": FORM}
    s.answer("tools/call", resultType="input_required", inputRequests={"who": question})


def answer(s):
    [asked] = s.seen(Asked)
    s.do("respond", asked.question, {"action": "decline"})


def refuse(s):
    request = s.requests[s.one("tools/call")["id"]]
    s.link.congested = True  # Keeps the retry from going out at once.
    s.do("request_refused", request, ConnectionLost("it did not run"))


def unblock(s):
    s.link.congested = False
    s.do("resume")


def make_task(s):
    s.answer("tools/call", resultType="task", taskId="t", status="working")


def cancel(s):
    s.do("cancel", s.call)


CALL_STEPS = {
    ("waiting", "send"): [unblock],
    ("waiting", "resume a task"): [unblock],
    ("waiting", "end"): [cancel],
    ("sent", "refused"): [unblock, refuse],
    ("sent", "refused in a later round"): [unblock, ask, answer, refuse],
    ("sent", "input required"): [unblock, ask],
    ("sent", "task created"): [unblock, make_task],
    ("sent", "end"): [unblock, cancel],
    ("between rounds", "send"): [unblock, ask, answer],
    ("between rounds", "end"): [unblock, ask, cancel],
    ("polling", "end"): [unblock, make_task, cancel],
}


def play_call(state, event):
    s = connected(NEW, capabilities=ASKABLE)
    s.link.congested = True
    s.call = s.do("resume_task", "t") if event == "resume a task" else s.do("call_tool", "a")
    *before, last = CALL_STEPS[state, event]
    for step in before:
        step(s)
    assert s.call.state == state
    last(s)
    return s


@pytest.mark.parametrize(("state", "event"), transitions(call.STATES))
def test_a_call_takes_every_transition_of_its_table(state, event):
    assert play_call(state, event).call.state == call.STATES[state][event]


@pytest.mark.parametrize(
    ("event", "status"), [("refused", "working"), ("refused in a later round", "failed")]
)
def test_a_refused_call_outlives_its_connection_only_if_no_round_of_it_has_run(event, status):
    s = play_call("sent", event)
    s.do("connection_lost", "it died")
    assert s.call.status == status


def connect(s):
    s.do("connection_made")


def reconnect(s):
    s.agree(OLD)
    s.do("connection_lost", "it died")
    s.wait(1)
    connect(s)


def discover(s):
    s.answer("server/discover", supportedVersions=[NEW], capabilities={})


def name_revisions(s):
    s.refuse("server/discover", UNSUPPORTED, {"supported": [NEW]})


def refuse_probe(s):
    s.refuse("server/discover", -32601)


def ignore_probe(s):
    s.wait(s.client.limits.probe_timeout)


def initialize(s):
    s.answer("initialize", protocolVersion=OLD, capabilities={})


def refuse_handshake(s):
    s.refuse("initialize", -32601)


def break_request(s):
    s.do("request_failed", s.requests[s.sent()[-1]["id"]], ConnectionLost("the network failed"))


def close(s):
    s.do("close")


WAYS_IN = {
    State.NEW: [],
    State.PROBING: [connect],
    State.PROBING_AND_INITIALIZING: [connect, ignore_probe],
    State.INITIALIZING: [connect, refuse_probe],
    State.INITIALIZING_UNPROBED: [reconnect],
    State.PROBING_AFTER_REFUSAL: [reconnect, refuse_handshake],
}
CAUSES = {
    "probe": connect,
    "skip the probe": reconnect,
    "probe again": name_revisions,
    "legacy server": refuse_probe,
    "probe refused": lambda s: s.refuse("server/discover", -32020),
    "probe timed out": ignore_probe,
    "probe answered": refuse_probe,
    "handshake refused": refuse_handshake,
    "fail": break_request,
    "stop": close,
}


@pytest.mark.parametrize(("state", "event"), transitions(detection.STATES))
def test_era_detection_takes_every_transition_of_its_table(state, event, monkeypatch):
    moves, move = [], Detection._move

    def record(self, event):
        moves.append((self.state, event))
        move(self, event)

    monkeypatch.setattr(Detection, "_move", record)
    agree = initialize if "initializing" in state.value else discover
    s = Script()
    for step in (*WAYS_IN[state], agree if event == "agree" else CAUSES[event]):
        step(s)
    assert moves[-1] == (state, event)
    assert s.client.outbound.ready == (event == "agree")
