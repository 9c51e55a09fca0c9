"""Subscriptions that are limited, given up half way, or made on a client's own connection."""

import pytest

from mcp_core import Principal, RemoteError, ResourceUpdated

from .world import NEW, OLD

ONE, TWO = "x://1", "x://2"


@pytest.fixture
def server(world, backend_era):
    server = world.server("a", backend_era)
    server.resource(ONE), server.resource(TWO)
    return server


def test_a_subscription_past_the_limit_does_not_reach_the_backend(world, server, client_era):
    world.start(limits={"subscriptions": 1})
    host = world.host(client_era)
    host.get("subscribe", ONE)
    with pytest.raises(RemoteError, match="the limit subscriptions is 1"):
        host.get("subscribe", TWO)
    assert server.watched == [ONE]


def test_unsubscribing_leaves_a_clients_other_subscriptions_alone(world, server):
    host = world.host(OLD)
    host.get("subscribe", ONE), host.get("subscribe", TWO)
    for uri in (ONE, "x://never"):
        host.get("request", "resources/unsubscribe", {"uri": uri})
    world.advance(3)
    assert server.watched == [TWO]


def test_a_subscription_that_is_given_up_before_the_backend_agrees_is_not_kept(world, server, client_era):
    host = world.host(client_era)
    server.hang()
    params = {"uri": ONE} if client_era == OLD else {"notifications": {"resourceSubscriptions": [ONE]}}
    host.do(
        "cancel",
        host.do("request", "resources/subscribe" if client_era == OLD else "subscriptions/listen", params),
    )
    server.hang(False)
    world.advance(3)
    assert server.watched == []


def test_an_update_below_a_subscribed_resource_is_passed_on(world, server, client_era):
    host = world.host(client_era)
    host.get("subscribe", ONE)
    server.update(f"{ONE}/part")
    assert host.seen(ResourceUpdated) == [ResourceUpdated(f"{ONE}/part")]


def test_a_subscription_keeps_a_users_own_connection_open_until_it_ends(world, server):
    world.start(server.spec(isolated=True), limits={"session_idle": 30})
    host = world.host(NEW, http=True, principal=Principal("ann"))
    host.call("a__echo")
    host.get("subscribe", ONE)
    world.advance(40)
    assert len(server.network.live) == 2
    host.do("unsubscribe", ONE)
    world.advance(40)
    assert len(server.network.live) == 1
