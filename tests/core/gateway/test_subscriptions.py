"""Subscriptions that are limited, given up half way, or made on a client's own connection."""

import pytest

from mcp_core import Principal, RemoteError, ResourceUpdated

from .world import NEW, OLD, _messages

ONE, TWO = "x://1", "x://2"
UPDATED = "notifications/resources/updated"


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


def acknowledged(host):
    return host.received("notifications/subscriptions/acknowledged")[-1]["params"]["notifications"]


def test_a_listen_is_honoured_though_the_backend_was_busy_when_it_came(world, server):
    host = world.host(NEW)
    host.names()
    server.hang()
    host.do(
        "request", "subscriptions/listen", {"notifications": {"resourceSubscriptions": [ONE]}}, timeout=999
    )
    world.advance(6)
    assert acknowledged(host) == {"resourceSubscriptions": [ONE]}
    server.hang(False)
    world.advance(15)
    assert server.watched == [ONE]
    before = len(host.received(UPDATED))
    assert before == 1, "it may have changed while nobody was watching"
    server.update(ONE)
    assert len(host.received(UPDATED)) == before + 1


def test_a_listen_is_not_promised_what_its_backend_has_no_room_for(world, server):
    world.start(limits={"subscriptions": 2})
    server.resource("x://3")
    first, second = world.host(NEW), world.host(NEW)
    first.get("subscribe", ONE), first.get("subscribe", TWO)
    wanted = {"toolsListChanged": True, "resourceSubscriptions": [ONE, "x://3"]}
    second.do("request", "subscriptions/listen", {"notifications": wanted})
    assert acknowledged(second) == {**wanted, "resourceSubscriptions": [ONE]}


def test_a_change_elsewhere_routes_no_subscription_again(world, server, monkeypatch):
    other = world.server("b", NEW)
    other.resource("y://1")
    host = world.host(OLD)
    host.get("subscribe", ONE)
    routed = []
    monkeypatch.setattr(world.gateway.catalog, "route_uri", lambda view, uri: routed.append(uri))
    other.tool("new"), other.resource("y://2")
    world.advance(1)
    assert "b__new" in host.names() and "y://2" in host.names("resources")
    assert routed == []


def test_many_subscriptions_cost_what_few_do_each_and_all_survive_a_restart(world):
    server = world.server("a", NEW)
    server.resource("x://{n}")
    host, uris = world.host(NEW), [f"x://{n:03}" for n in range(600)]
    for uri in uris:
        host.get("subscribe", uri)
    for party in (
        server.received("subscriptions/listen"),
        _messages(host.network, "up", "subscriptions/listen"),
    ):
        assert (
            max(len(each["params"]["notifications"].get("resourceSubscriptions", ())) for each in party)
            == 256
        )
    host.do("unsubscribe", uris.pop(300))
    server.deploy("echo"), server.resource("x://{n}")
    world.advance(5)
    assert server.watched == uris
    host.actions.clear()
    server.update("x://599"), server.update("x://300")
    assert host.seen(ResourceUpdated) == [ResourceUpdated("x://599")]
