"""One principal cannot take a backend from the others. The backends have the same limits as the gateway."""

import pytest

from mcp_core import Principal, RemoteError
from mcp_core.protocol.meta import RESERVE
from tests.core.gateway.world import ERAS, NEW, OLD, World

GREEDY, MODEST = Principal("greedy"), Principal("modest")


@pytest.fixture
def world():
    world = World()
    yield world
    world.check_close()


def flood(world, host, count, method, *args):
    calls = [getattr(host.client, method)(*(args or [f"x://{n}"]), now=world.now) for n in range(count)]
    world.advance(1)
    return calls


@pytest.mark.parametrize("era", ERAS)
def test_a_backend_that_one_principal_has_filled_serves_another(world, era):
    server = world.server("a", era)
    greedy, modest = (world.host(NEW, principal=who) for who in (GREEDY, MODEST))
    calls = flood(world, greedy, 1025, "call_tool", "a__hold", {})
    assert (len(server.held), "limit backend_calls" in str(calls[-1].outcome)) == (1024, True)
    assert modest.call("a__echo") == "a echo"


def test_a_backend_whose_bytes_one_principal_has_filled_serves_another(world):
    server = world.server("a")
    greedy, modest = (world.host(NEW, principal=who) for who in (GREEDY, MODEST))
    flood(world, greedy, 2, "call_tool", "a__hold", {"pad": "x" * (20 * 1024 * 1024 - 1000)})
    assert (len(server.held), modest.call("a__echo", pad="x" * 10_000)) == (2, "a echo")


def test_a_client_cannot_ask_a_backend_for_its_reserve(world):
    server = world.server("a")
    world.host(OLD, principal=GREEDY).get(
        "request", "tools/call", {"name": "a__echo", "_meta": {RESERVE: True}}
    )
    assert RESERVE not in server.calls[0].meta


@pytest.mark.parametrize("era", ERAS)
def test_a_backend_whose_subscriptions_one_principal_has_filled_takes_those_of_another(world, era):
    server = world.server("a", era)
    server.resource("x://{name}")
    server.hub.announcer._limits = type(server.hub.limits)(subscriptions=8 if era == OLD else 100)
    world.start(limits={"subscriptions": 8})
    greedy, again, modest = (world.host(OLD, principal=who) for who in (GREEDY, GREEDY, MODEST))
    flood(world, greedy, 8, "subscribe")
    with pytest.raises(RemoteError, match="limit subscriptions"):
        again.get("subscribe", "x://more")
    modest.get("subscribe", "x://mine")
    server.update("x://mine")
    assert len(modest.received("notifications/resources/updated")) == 1


def test_an_isolated_backend_keeps_a_connection_for_another_principal(world):
    world.start(world.server("a").spec(isolated=True), limits={"own_connections": 4})
    for _ in range(4):
        world.host(OLD, principal=GREEDY).call("a__echo")
    with pytest.raises(RemoteError, match="limit own_connections"):
        world.host(OLD, principal=GREEDY).call("a__echo")
    assert world.host(OLD, principal=MODEST).call("a__echo") == "a echo"
