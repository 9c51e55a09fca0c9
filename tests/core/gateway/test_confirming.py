"""A gateway's lists are true, or say that they are not, even when a backend's notice is late."""

import pytest

from mcp_core.protocol.meta import HINTED, STALE


@pytest.fixture
def foreign(world, backend_era, http, monkeypatch):
    """A backend that gives no hints, and whose notices never come in time."""
    server = world.server(era=backend_era, http=http)
    monkeypatch.setattr(server.hub.announcer, "list_changed", lambda topic: None)
    monkeypatch.setattr(server.hub.announcer, "flush", lambda listener, route=None: None)
    monkeypatch.setattr("mcp_core.client.paging.HINTED", "not sent")
    return server


def grow(world, host, server):
    call = host.start("a__hold")
    server.tool("fresh")
    server.put("prompts", name="fresh")
    server.do("respond", server.held.pop(), {"content": []})
    world.wait(call)


@pytest.mark.parametrize("isolated", [False, True])
def test_any_client_that_lists_again_sees_what_its_call_added(world, foreign, client_era, isolated):
    world.start(foreign.spec(isolated=isolated))
    host = world.host(client_era)
    assert "a__fresh" not in host.names()
    grow(world, host, foreign)
    assert "a__fresh" in host.names()
    assert host.names("prompts") == ["a__fresh"]


def test_our_client_sees_it_too_and_the_list_is_not_stale(world, foreign, client_era, http):
    host = world.host(client_era, http=http)
    host.get("read_list", "tools")
    grow(world, host, foreign)
    listing = host.get("read_list", "tools")
    assert "a__fresh" in [tool["name"] for tool in listing["tools"]]
    assert not listing["stale"]


def test_the_facade_finds_it(world, foreign):
    world.start(facade=True)
    host = world.host()
    call = host.do("call_tool", "call_tool", {"name": "a__hold"})
    foreign.tool("fresh")
    foreign.do("respond", foreign.held.pop(), {"content": []})
    world.wait(call)
    assert "a__fresh" in host.call("search_tools", query="fresh")


def test_only_a_read_asks_and_only_the_backend_that_was_called(world, foreign, client_era):
    idle = world.server("b")
    host = world.host(client_era)
    host.names()
    for _ in range(5):
        host.call("a__echo")
    assert len(foreign.received("tools/list")) == 1
    host.names(), host.names()
    assert [len(server.received("tools/list")) for server in (foreign, idle)] == [2, 1]


def test_a_backend_that_gives_hints_is_not_asked(world, backend_era, http):
    server = world.server(era=backend_era, http=http)
    host = world.host()
    host.call("a__echo")
    assert HINTED not in host.get("request", "tools/list")["_meta"]
    assert len(server.received("tools/list")) == 1


def test_a_backend_that_cannot_confirm_makes_the_list_stale_and_delays_it_only_once(world, foreign):
    host = world.host()
    host.call("a__echo")
    foreign.hang()
    assert host.get("request", "tools/list")["_meta"][STALE]
    assert host.do("request", "tools/list").outcome["_meta"][STALE]
    foreign.hang(False)
    world.advance(1)
    assert STALE not in host.get("request", "tools/list")["_meta"]


@pytest.mark.parametrize("tools", [(), ("echo",)])
def test_a_list_that_lacks_a_starting_backend_is_stale_until_it_is_up(world, client_era, http, tools):
    world.server("a")
    slow = world.server("b", tools=tools)
    slow.hang()
    host = world.host(client_era, http=http)
    early = host.get("read_list", "tools")
    assert early["stale"]
    slow.hang(False)
    world.advance(2)
    late = host.get("read_list", "tools")
    assert not late["stale"]
    assert len(late["tools"]) == len(early["tools"]) + len(tools)
