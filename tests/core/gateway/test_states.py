"""Every transition in the tables of the relay and the backend is one that real traffic causes."""

import json

import pytest

from mcp_core import InputRequired, Interceptor, RemoteError
from mcp_core.gateway import backend, relay
from mcp_core.gateway.status import health

from .test_questions import next_round, raw_call
from .world import NEW, OLD, answer, question, said, text


def record_moves(monkeypatch, machine):
    moves, move = [], machine._move

    def recorded(self, event):
        moves.append((self.state.value, event))
        move(self, event)

    monkeypatch.setattr(machine, "_move", recorded)
    return moves


class RelayStory:
    """A stateless client calls a backend of the handshake era. Each method is one step."""

    def __init__(self, world):
        self.world, self.server = world, world.server("a", OLD)
        world.start(limits={"message_bytes": 10_000, "answer_timeout": 20})

    def call(self):
        self.host = self.world.host(NEW)
        self.request = raw_call(self.host)

    def task(self):
        self.host = self.world.host(NEW, tasks=True)
        self.request = self.host.start("a__task")

    def ask(self):
        self.server.write({"id": "q", **question("elicitation")})

    def ask_in_task(self):
        self.server.do("respond", self.server.held.pop(), InputRequired({"q": question("elicitation")}))
        self.world.advance(5)

    def ask_too_much(self):
        asked = ({"jsonrpc": "2.0", "id": id, **question("elicitation", "x" * 6000)} for id in "pq")
        self.server.write("\n".join(map(json.dumps, asked)).encode())
        assert "message_bytes" in self.request.outcome.message

    def answer(self):
        asked = self.request.outcome
        self.request = next_round(self.host, asked, *asked["inputRequests"])

    def answer_task(self):
        [asked] = self.host.client.questions.open
        self.host.do("respond", asked, answer("elicitation", "yes"))

    def finish(self):
        self.server.do("respond", self.server.held.pop(), text("done"))

    def cancel(self):
        self.host.do("cancel", self.request)

    def wait(self):
        self.world.advance(21)

    def succeeds(self):
        assert said(self.world.wait(self.request)) == "done"

    def times_out(self):
        with pytest.raises(RemoteError, match="did not answer in time"):
            self.world.wait(self.request)


ROUND, TASK = ("forwarding", "ask in a round"), ("forwarding", "ask in a task")
RESPOND, CLEAN_UP = ("forwarding", "respond"), ("client gone", "abandon")
HOLD = ("between rounds", "backend finishes")
RELAY_STORIES = {
    "call finish succeeds": [RESPOND],
    "call cancel": [("forwarding", "client cancels"), CLEAN_UP],
    "call ask answer finish succeeds": [ROUND, ("between rounds", "answers arrive"), RESPOND],
    "call ask wait": [ROUND, ("between rounds", "abandon")],
    "call ask_too_much": [ROUND, ("between rounds", "respond")],
    "call ask finish answer succeeds": [ROUND, HOLD, ("holding", "respond")],
    "call ask finish wait": [ROUND, HOLD, ("holding", "abandon")],
    "task ask_in_task answer_task finish succeeds": [TASK, ("task asking", "answers arrive"), RESPOND],
    "task ask_in_task cancel": [TASK, ("task asking", "client cancels"), CLEAN_UP],
    "task ask_in_task wait times_out": [TASK, ("task asking", "respond")],
}


@pytest.mark.parametrize("story", RELAY_STORIES)
def test_a_relay_follows_its_call_to_the_end(world, monkeypatch, story):
    moves, steps = record_moves(monkeypatch, relay.Relay), RelayStory(world)
    for step in story.split():
        getattr(steps, step)()
    assert (moves, world.gateway.backends["a"].open_calls) == (RELAY_STORIES[story], 0)


class NeverLists(Interceptor):
    def request(self, call):
        return not call.method.endswith("/list")


class BackendStory:
    """A gateway with one backend. Each method is one step."""

    def __init__(self, world):
        self.world, self.server = world, world.server("a", OLD)

    def on_http(self):
        self.server = self.world.server("a", OLD, http=True)

    def start(self):
        self.world.start(limits={"backoff_ceiling": 1, "failed_starts": 100})

    def doze(self):
        self.world.start(self.server.spec(lazy=True), limits={"backend_idle": 1})
        self.world.advance(2)

    def need(self):
        self.world.host().start("a__echo")

    def never_list(self):
        self.server.hub.intercept(NeverLists(), now=self.world.now)

    def kill(self):
        self.server.kill()
        self.world.advance(0)

    def revive(self):
        self.server.deploy("echo")
        self.world.advance(2)

    def move(self):
        self.world.configure(self.server.spec(address="a elsewhere"))

    def wait(self):
        self.world.advance(6)


CONNECT, FAIL = ("starting", "connect"), ("starting", "give up")
START = [CONNECT, ("loading", "first fetch ends")]
LOSE = [*START, ("up", "lose the server")]
DOZE = [*START, ("up", "be idle")]
BACKEND_STORIES = {
    "doze need": ([*DOZE, ("asleep", "be needed"), ("waking", "first fetch ends")], "up"),
    "doze kill need wait": ([*DOZE, ("asleep", "be needed"), ("waking", "give up")], "down"),
    "doze kill move": ([*DOZE, ("asleep", "reconfigure")], "waking"),
    "never_list start": ([CONNECT], "up"),
    "on_http never_list start revive": ([CONNECT, ("loading", "give up"), ("down", "connect")], "up"),
    "never_list start move": ([CONNECT, ("loading", "reconfigure"), CONNECT], "up"),
    "kill start revive": ([FAIL, ("down", "connect")], "up"),
    "kill start move": ([FAIL, ("down", "reconfigure")], "starting"),
    "start kill": (LOSE, "restarting"),
    "start kill revive": ([*LOSE, ("restarting", "connect")], "up"),
    "start kill wait": ([*LOSE, ("restarting", "give up")], "down"),
    "start kill move wait": ([*LOSE, ("restarting", "reconfigure"), ("reconfigured", "give up")], "down"),
    "start move": ([*START, ("up", "reconfigure"), ("reconfigured", "connect")], "up"),
}


@pytest.mark.parametrize("story", BACKEND_STORIES)
def test_a_backend_follows_its_server_and_reports_its_state(world, monkeypatch, story):
    moves, steps = record_moves(monkeypatch, backend.Backend), BackendStory(world)
    for step in story.split():
        getattr(steps, step)()
    assert (moves, health(world.gateway)["backends"]["a"]["state"]) == BACKEND_STORIES[story]


@pytest.mark.parametrize(
    ("table", "stories"),
    [
        (relay.STATES, list(RELAY_STORIES.values())),
        (backend.STATES, [moves for moves, _ in BACKEND_STORIES.values()]),
    ],
    ids=["relay", "backend"],
)
def test_the_stories_take_every_transition(table, stories):
    taken = {move for moves in stories for move in moves}
    assert taken == {(state.value, event) for state, events in table.items() for event in events}
