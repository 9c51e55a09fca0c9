"""Gateways on one store, each with a process of its own for the backend."""

import json

import pytest

from mcp_core import Hub, InputRequired, Limits, Open, Principal, ProtocolError, Wake
from mcp_core.actions import StoreRequest
from mcp_core.gateway import Gateway
from mcp_core.http import HttpServer
from mcp_core.replicas.cluster import Cluster
from tests.core.replicas.fleet import NEW, OLD, Caller, Fleet

from .world import Server, answer, question, said, text

URI = "note://a"


class Replica:
    def __init__(self, fleet, era, slow, facade, lazy):
        self.fleet, self.clock, self.servers = fleet, fleet.clock, {}
        self.backend = Server(self, "a", era, False, ("echo", "ask", "hold"))
        self.backend.hub.sealer = Hub({"name": "a"}, seed=b"%d" % next(fleet.seeds)).sealer
        self.backend.resource(URI)
        self.backend.hang(slow)
        self.hub = Hub({"name": "gateway"}, seed=b"%d" % next(fleet.seeds), limits=Limits(backend_idle=1))
        self.cluster = Cluster(self.hub, now=self.now)
        self.gateway = Gateway(self.hub, [self.backend.spec(lazy=lazy)], now=self.now, facade=facade)
        self.cluster.start()
        self.http = HttpServer(self.hub)

    @property
    def now(self):
        return self.clock.now

    def advance(self, seconds):
        self.fleet.advance(seconds)

    def step(self):
        moved = self.backend.network.step()
        for hub in (self.hub, self.backend.hub):
            hub.handle_timeout(now=self.now)
            for action in hub.drain():
                moved = True
                if isinstance(action, Open):
                    self.backend.network.connect(action.channel)
                elif isinstance(action, Wake) and action.channel.tag is not None:
                    action.channel.tag._awake.add(action.channel)
                elif isinstance(action, StoreRequest):
                    self.fleet.store.ask(hub, action)
                elif hub is self.backend.hub:
                    self.backend.take(action)
        return moved


class Gateways(Fleet):
    def start(self, era=OLD, slow=False, facade=False, lazy=False):
        self.replicas.append(replica := Replica(self, era, slow, facade, lazy))
        self.store.replicas.append(replica.cluster)
        self.settle()
        return replica

    def advance(self, seconds):
        """In steps, since the backends' timers are not the fleet's."""
        self.settle()
        for _ in range(round(seconds * 10)):
            super().advance(0.1)


@pytest.fixture
def fleet():
    fleet = Gateways()
    yield fleet
    for replica in fleet.replicas:
        replica.hub.close(now=fleet.clock.now)
    for response in fleet.responses:
        response.drop()
    fleet.advance(11)
    for replica in fleet.replicas:
        handover = replica.gateway._handover
        assert (replica.hub.deadline(), handover._sent, handover._taken) == (None, {}, {})


def test_a_replica_that_is_still_starting_announces_nothing(fleet):
    a = fleet.start()
    caller = Caller(fleet, OLD, a)
    tools = caller.ask(a, "tools/list").result
    b = fleet.start(slow=True)
    received = [caller.ask(b, "ping"), caller.listen(b), listing := caller.ask(b, "tools/list")]
    newcomer = Caller(fleet, OLD, b)
    b.backend.hang(False)
    fleet.advance(10)
    received += [each.ask(replica, "ping") for each in (caller, newcomer) for replica in (a, b)]
    assert listing.result == tools
    assert [notice for response in received for notice in response.notices] == []


def test_what_a_new_replica_really_changes_is_announced_once_it_has_started(fleet):
    a = fleet.start()
    caller, b = Caller(fleet, OLD, a), fleet.start(slow=True)
    b.backend.tool("new")
    stream = caller.listen(b)
    b.backend.hang(False)
    fleet.advance(10)
    assert stream.notices == ["tools/list_changed"]


@pytest.mark.parametrize("streaming", [False, True])
def test_a_change_that_every_replica_sees_is_one_notice(fleet, streaming):
    a, b = fleet.start(), fleet.start()
    caller = Caller(fleet, OLD, b)
    received = [caller.listen(a) if streaming else caller.ask(a, "ping")]
    for replica in (a, b):
        replica.backend.tool("new")
    fleet.advance(2)
    received += [caller.ask(replica, "ping") for replica in (a, b, a)]
    assert [notice for response in received for notice in response.notices] == ["tools/list_changed"]


@pytest.mark.parametrize("slow", [False, True])
def test_subscriptions_follow_their_session_to_the_backend_of_another_replica(fleet, backend_era, slow):
    a = fleet.start(backend_era)
    caller = Caller(fleet, OLD, a)
    assert caller.ask(a, "resources/subscribe", uri=URI).result == {}
    b = fleet.start(backend_era, slow)
    stream = caller.listen(b)
    b.backend.hang(False)
    fleet.advance(2)
    stream.frames.clear()
    b.backend.update(URI)
    assert stream.notices == ["resources/updated"]
    caller.ask(b, "resources/unsubscribe", uri=URI)
    fleet.advance(2)
    assert (a.backend.watched, b.backend.watched) == ([], [])


def answered(caller, replica, asked, **params):
    responses = dict.fromkeys(asked.result["inputRequests"], answer("elicitation", "yes"))
    state = asked.result["requestState"]
    return caller.ask(replica, "tools/call", **params, requestState=state, inputResponses=responses)


def test_a_round_finishes_on_another_replica_and_for_its_own_principal_alone(fleet, backend_era):
    a, b = fleet.start(backend_era), fleet.start(backend_era)
    caller, thief = (Caller(fleet, NEW, a, Principal(name, "issuer", "app")) for name in ("ann", "bob"))
    call = {"name": "a__ask", "arguments": {"kind": "elicitation"}}
    asked = caller.ask(a, "tools/call", **call)
    assert "Invalid requestState" in answered(thief, b, asked, **call).error["message"]
    done = answered(caller, b, asked, **call)
    assert json.loads(said(done.result)) == ["kept", answer("elicitation", "yes")]
    assert b.backend.calls == []


def test_a_round_behind_the_facade_finishes_on_another_replica(fleet, backend_era):
    a, b = fleet.start(backend_era, facade=True), fleet.start(backend_era, facade=True)
    caller = Caller(fleet, NEW, a)
    call = {"name": "call_tool", "arguments": {"name": "a__ask", "arguments": {"kind": "elicitation"}}}
    done = answered(caller, b, caller.ask(a, "tools/call", **call), **call)
    assert json.loads(said(done.result)) == ["kept", answer("elicitation", "yes")]


def test_each_replica_wakes_its_own_lazy_backend_and_keeps_it_for_a_round(fleet, backend_era):
    a, b = fleet.start(backend_era, lazy=True), fleet.start(backend_era, lazy=True)
    caller = Caller(fleet, NEW, a)
    fleet.advance(2)
    assert caller.ask(a, "tools/list").result == caller.ask(b, "tools/list").result
    assert [len(each.backend.network.live) for each in (a, b)] == [0, 0]
    call = {"name": "a__ask", "arguments": {"kind": "elicitation"}}
    asked = caller.ask(a, "tools/call", **call)
    fleet.advance(5)
    done = answered(caller, b, asked, **call)
    assert json.loads(said(done.result)) == ["kept", answer("elicitation", "yes")]
    assert [len(each.backend.network.live) for each in (a, b)] == [1, 0]


def test_a_session_s_subscription_wakes_the_lazy_backend_of_the_replica_that_it_moves_to(fleet):
    a, b = fleet.start(lazy=True), fleet.start(lazy=True)
    caller = Caller(fleet, OLD, a)
    fleet.advance(2)
    assert caller.ask(a, "resources/subscribe", uri=URI).result == {}
    stream = caller.listen(b)
    fleet.advance(5)
    stream.frames.clear()
    b.backend.update(URI)
    assert stream.notices == ["resources/updated"]


@pytest.fixture
def handed_over(fleet, backend_era):
    """A second round that has come to `b`, and that the backend of `a` is working on."""
    a, b = fleet.start(backend_era), fleet.start(backend_era)
    caller = Caller(fleet, NEW, a)
    asked = caller.ask(a, "tools/call", name="a__hold")
    a.backend.do("respond", a.backend.held.pop(), InputRequired({"q": question("elicitation")}))
    response = answered(caller, b, asked, name="a__hold")
    assert len(a.backend.held) == 1
    return a, b, response


def test_a_round_that_was_handed_over_may_take_long(fleet, handed_over):
    a, _, response = handed_over
    fleet.advance(40)
    a.backend.do("respond", a.backend.held[0], text("late"))
    assert said(response.result) == "late"


def test_a_round_that_was_handed_over_is_cancelled_with_its_client(handed_over):
    a, _, response = handed_over
    response.drop()
    assert a.backend.held == []


def test_a_round_is_cancelled_when_the_replica_that_has_its_client_dies(fleet, handed_over):
    a, b, _ = handed_over
    fleet.kill(b)
    fleet.advance(16)
    assert a.backend.held == []


def test_a_round_fails_when_the_replica_that_asked_dies(fleet, handed_over):
    a, _, response = handed_over
    fleet.kill(a)
    fleet.advance(11)
    assert "start the call again" in response.error["message"]


def test_a_round_that_was_handed_over_brings_back_its_notices_and_its_error(fleet, backend_era):
    a, b = fleet.start(backend_era), fleet.start(backend_era)
    caller = Caller(fleet, NEW, a)
    asked = caller.ask(a, "tools/call", name="a__hold")
    a.backend.do("respond", a.backend.held.pop(), InputRequired({"q": question("elicitation")}))
    caller.meta = {"progressToken": "p"}
    response = answered(caller, b, asked, name="a__hold")
    a.backend.do("progress", a.backend.held[0], 1)
    a.backend.do("respond", a.backend.held[0], ProtocolError(4711, "No", {"why": 1}))
    assert response.notices == ["progress"]
    assert response.error == {"code": 4711, "message": "No", "data": {"why": 1}}


def test_a_result_that_crosses_its_clients_departure_is_dropped(fleet, handed_over):
    a, _, response = handed_over
    fleet.store.delay = 0.1
    response.drop()
    a.backend.do("respond", a.backend.held[0], text("late"))
    fleet.advance(1)
    assert (response.messages, a.gateway.backends["a"].open_calls) == ([], 0)


def test_a_round_that_the_other_replica_gave_up_fails_and_does_not_hang(fleet, handed_over):
    a, b, response = handed_over
    fleet.kill(b)
    fleet.advance(16)
    fleet.replicas.append(b)
    fleet.store.replicas.append(b.cluster)
    fleet.advance(11)
    assert "start the call again" in response.error["message"] and a.backend.held == []
