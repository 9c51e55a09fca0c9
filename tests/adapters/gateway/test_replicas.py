"""Two `mcp-sansio gateway` processes on one `--store`."""

import pytest

from tests.adapters.stores.wire import ERAS, HANDSHAKE, STATELESS, Visitor, text

from .running import backend, http_gateway, is_running, save, states, wait_for

ANSWER = {"action": "accept", "content": {"name": "Ada"}}


@pytest.fixture(scope="module")
def replicas(tmp_path_factory):
    folder = tmp_path_factory.mktemp("replicas")
    servers = {"old": backend("--revision", HANDSHAKE), "new": backend(), "lazy": backend(lazy=True)}
    store = "--store", f"sqlite:///{folder}/store.db", "--limit", "backend_idle=0.5"
    with (
        http_gateway(save(folder / "a.json", **servers), *store) as a,
        http_gateway(save(folder / "b.json", **servers), *store) as b,
    ):
        yield a, b


pytestmark = pytest.mark.xdist_group("gateway-replicas")


def test_a_session_moves_with_no_notice(replicas):
    a, b = replicas
    visitor = Visitor().greet(a)
    tools = visitor.ask(a, "tools/list")
    for url in (b, a, b):
        assert [message.get("result") for message in visitor.request(url, "tools/list")] == [tools]
        assert len(list(visitor.request(url, "ping"))) == 1
    assert visitor.call(a, "new__pid") != visitor.call(b, "new__pid")


def test_each_replica_stops_and_starts_its_own_lazy_backend(replicas):
    a, b = replicas
    visitor = Visitor().greet(a)
    wait_for(lambda: [states(url)["lazy"] for url in replicas] == ["asleep"] * 2)
    tools = visitor.ask(a, "tools/list")
    pid = visitor.call(a, "lazy__pid")
    assert (visitor.ask(b, "tools/list"), states(b)["lazy"]) == (tools, "asleep")
    assert visitor.call(b, "lazy__pid") != pid
    wait_for(lambda: not is_running(pid))


@pytest.mark.parametrize("tool", ["old__ask", "new__ask"])
@pytest.mark.parametrize("era", ERAS)
def test_a_question_of_one_replica_is_answered_on_the_other(replicas, era, tool):
    a, b = replicas
    visitor = Visitor(era).greet(a)
    if era == STATELESS:
        asked = visitor.ask(a, "tools/call", name=tool)
        responses, state = dict.fromkeys(asked["inputRequests"], ANSWER), asked["requestState"]
        result = visitor.ask(b, "tools/call", name=tool, inputResponses=responses, requestState=state)
    else:
        response = visitor.request(a, "tools/call", name=tool)
        visitor.send(b, id=next(response)["id"], result=ANSWER)
        result = response.last()["result"]
    assert text(result) == "Hello, Ada"
