"""Nothing crosses between the clients of one backend."""

import pytest

from mcp_core import Asked, ElicitationCompleted, InputRequired, Logged, Principal, RemoteError

from .world import NEW, OLD, answer, question, said, text

ANN, BOB = Principal("ann"), Principal("bob")
STRAY = {"method": "notifications/message", "params": {"level": "error", "data": "whose?"}}


def test_a_question_that_could_be_for_either_client_is_refused(world, client_era):
    world.server("a", OLD)
    one, two = world.host(client_era, word="one"), world.host(client_era, word="two")
    one.start("a__hold")
    assert '"isolated": true' in two.call("a__ask", kind="elicitation")
    assert one.seen(Asked) == two.seen(Asked) == []
    assert any("refused elicitation/create" in report for report in world.reports())


def test_hosts_that_share_a_principal_are_not_taken_for_one(world):
    world.server("a", OLD)
    one, two = (world.host(NEW, http=True, word=word, principal=ANN) for word in ("one", "two"))
    one.start("a__hold")
    assert "cannot tell" in two.call("a__ask", kind="elicitation")
    assert one.seen(Asked) == []


def test_a_question_after_a_cancellation_is_not_given_to_the_client_that_is_left(world, client_era):
    server = world.server("a", OLD)
    one, two = world.host(client_era), world.host(client_era)
    two.start("a__hold")
    one.do("cancel", one.start("a__hold"))
    server.write({"id": "q", **question("elicitation")})
    assert two.seen(Asked) == []
    assert "cannot tell" in server.received()[-1]["error"]["message"]


def test_a_question_of_a_task_that_has_gone_is_for_nobody(world, client_era):
    server = world.server("a", OLD)
    host = world.host(client_era)
    host.start("a__hold")
    asked = question("elicitation")
    asked["params"]["_meta"] = {"io.modelcontextprotocol/related-task": {"taskId": "gone"}}
    server.write({"id": "q", **asked})
    assert host.seen(Asked) == []


@pytest.mark.parametrize("way", ["stateless", "http", "task", "isolated"])
def test_each_client_is_asked_its_own_question_where_the_wire_tells(world, client_era, way):
    server = world.server("a", NEW if way == "stateless" else OLD, http=way == "http")
    world.start(server.spec(isolated=way == "isolated"))
    hosts = {word: world.host(client_era, word=word) for word in ("one", "two")}
    calls = {
        word: host.start("a__task" if way == "task" else "a__hold", who=word) for word, host in hosts.items()
    }
    for held in server.held[:]:
        server.held.remove(held)
        server.do("respond", held, InputRequired({"q": question("elicitation", held.arguments["who"])}))
    world.advance(5)
    for held in server.held:
        server.do("respond", held, text(held.answers["q"]["content"]["word"]))
    for word, host in hosts.items():
        assert [asked.question.params["message"] for asked in host.seen(Asked)] == [word]
        assert said(world.wait(calls[word])) == word


def test_the_single_client_is_asked_during_any_number_of_calls(world, client_era):
    world.server("a", OLD)
    world.start(single=True)
    host = world.host(client_era)
    calls = [host.start("a__ask", kind="elicitation") for _ in range(3)]
    assert len(host.seen(Asked)) == 3
    for asked in host.seen(Asked):
        host.do("respond", asked.question, answer("elicitation", "me"))
    assert all('"me"' in said(world.wait(call)) for call in calls)


def test_a_question_is_refused_when_the_call_that_carried_it_ends(world):
    server = world.server("a", OLD)
    world.start(limits={"answer_timeout": 5})
    host = world.host(NEW)
    host.start("a__hold"), host.start("a__hold")
    server.write({"id": "q", **question("elicitation")})
    world.advance(6)
    assert [message["id"] for message in server.received() if "error" in message] == ["q"]


def test_a_shared_connection_of_the_handshake_era_declares_no_roots(world, client_era):
    server = world.server("a", NEW)
    host = world.host(client_era, word="mine")
    assert "file:///mine" in host.call("a__ask", kind="roots")
    server.era = OLD
    server.deploy("ask")
    world.advance(2)
    assert "roots" not in server.received("initialize")[0]["params"]["capabilities"]
    host.actions.clear()
    with pytest.raises(RemoteError, match="roots"):
        host.call("a__ask", kind="roots")
    assert host.seen(Asked) == []


@pytest.mark.parametrize("open_calls", [0, 2])
def test_a_log_of_no_known_call_goes_to_the_operator(world, client_era, backend_era, open_calls):
    server = world.server("a", backend_era)
    hosts = [world.host(client_era), world.host(client_era)]
    for host in hosts[:open_calls]:
        host.start("a__hold")
    server.write(STRAY)
    assert (hosts[0].seen(Logged), hosts[1].seen(Logged), world.reports()[-1]) == ([], [], "whose?")


def test_a_log_that_trails_one_clients_result_does_not_reach_another(world, client_era, backend_era, http):
    server = world.server("a", backend_era)
    ann, bob = (world.host(client_era, http=http, principal=who) for who in (ANN, BOB))
    bob.start("a__hold")
    ann.call("a__echo")
    for _ in range(2):
        server.write(STRAY)
        assert (bob.seen(Logged), world.reports()[-1]) == ([], "whose?")
        bob.call("a__echo")
    world.advance(5)
    server.write(STRAY)
    assert [log.data for log in bob.seen(Logged)] == ["whose?"]


@pytest.mark.parametrize("mode", ["single", "isolated"])
def test_a_backend_with_one_client_tells_it_everything(world, mode):
    server = world.server("a", OLD)
    world.start(server.spec(isolated=mode == "isolated"), single=mode == "single")
    host = world.host(OLD, word="mine")
    host.call("a__echo")
    server.write(STRAY)
    server.write({"method": "com.example/news", "params": {"n": 1}})
    server.write({"id": "q", **question("elicitation")})
    assert [(log.data, log.logger) for log in host.seen(Logged)] == [("whose?", "a")]
    assert host.received("com.example/news")[0]["params"] == {"n": 1}
    assert server.received()[-1]["result"] == answer("elicitation", "mine")


def test_the_completion_of_a_link_goes_only_to_who_was_sent_there(world):
    server = world.server("a", OLD)
    world.start(server.spec(isolated=True))
    hosts = [world.host(OLD), world.host(OLD)]
    link = question("link")
    link["params"]["elicitationId"] = "1"
    for host in hosts:
        host.call("a__echo")
        server.write({"id": "q", **link})
    server.write({"method": "notifications/elicitation/complete", "params": {"elicitationId": "1"}})
    assert [len(host.seen(ElicitationCompleted)) for host in hosts] == [0, 1]


def test_a_task_is_known_only_to_its_owner(world, client_era, backend_era):
    server = world.server("a", backend_era)
    ann, bob, ann_again = (world.host(client_era, http=True, principal=who) for who in (ANN, BOB, ANN))
    call = ann.start("a__task")
    world.advance(1)
    for task_id in (call.task_id, server.held[0].task.record.id):
        for method in ("tasks/get", "tasks/cancel"):
            with pytest.raises(RemoteError):
                bob.get("request", method, {"taskId": task_id})
    ann.do("close")
    server.do("respond", server.held[0], text("hers"))
    assert said(ann_again.get("resume_task", call.task_id)) == "hers"


def test_no_read_is_served_from_another_clients(world, backend_era):
    world.server("a", backend_era).resource("x://1")
    assert [world.host().read("x://1")["contents"][0]["text"] for _ in range(2)] == ["a 1", "a 2"]


def test_a_list_that_differs_on_a_clients_own_connection_is_seen_by_it_alone(world, client_era, http):
    server = world.server("a", OLD, tools=["echo", "cafe"])
    server.resource("x://1")
    world.start(server.spec(isolated=True))
    ann, bob = (world.host(client_era, http=http, principal=who).watch() for who in (ANN, BOB))
    bob.call("a__echo"), ann.call("a__echo")
    world.advance(1)
    assert ann.notices() == 0
    server.network.down.tamper = lambda data: data.replace(b'"cafe"', b'"hers"')
    server.write({"method": "notifications/tools/list_changed"})
    world.advance(1)
    server.network.down.tamper = None
    assert (ann.notices(), ann.names()) == (1, ["a__echo", "a__hers"])
    assert (bob.notices(), bob.names()) == (0, ["a__cafe", "a__echo"])
    if client_era == NEW:
        assert ann.get("request", "tools/list")["cacheScope"] == ann.read("x://1")["cacheScope"] == "private"
    world.configure(server.spec(isolated=True, address="a --changed"))
    world.advance(1)
    assert (ann.notices(), bob.notices(), ann.names()) == (2, 0, ["a__cafe", "a__echo"])


@pytest.mark.parametrize(("era", "principal"), [(OLD, None), (NEW, None), (NEW, ANN)])
def test_a_clients_own_connection_is_closed_once_it_has_no_use(world, era, principal):
    server = world.server()
    world.start(server.spec(isolated=True), limits={"session_idle": 30})
    host = world.host(era, http=True, principal=principal)
    host.call("a__echo"), host.call("a__echo")
    assert len(server.network.connections) == (3 if (era, principal) == (NEW, None) else 2)
    host.do("close")
    world.advance(31 if principal else 0)
    assert len(server.network.live) == 1


def test_own_connections_are_limited(world):
    world.start(world.server().spec(isolated=True), limits={"own_connections": 1})
    world.host().call("a__echo")
    with pytest.raises(RemoteError, match="own_connections"):
        world.host().call("a__echo")
