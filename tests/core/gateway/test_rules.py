"""A rule of visibility on the gateway's hub binds all that the gateway serves."""

import json

import pytest

from mcp_core import Entry, Principal, RemoteError

ANN, BOB = Principal("ann"), Principal("bob")


def hide(world, *names):
    def rule(principal, kind, item):
        return principal != BOB or not {item["name"], item.get("uri")} & {*names}

    world.hub.set_visibility(rule, now=world.now)
    world.advance(1)


@pytest.mark.parametrize("isolated", [False, True])
def test_a_hidden_tool_is_neither_listed_nor_called_and_an_edit_tells_only_its_loser(
    world, client_era, http, isolated
):
    world.start(world.server().spec(isolated=isolated))
    hide(world)
    ann, bob = (world.host(client_era, http=http, principal=who).watch() for who in (ANN, BOB))
    assert bob.call("a__echo") == "a echo"
    hide(world, "a__echo")
    assert (ann.notices(), bob.notices()) == (0, 1)
    assert set(ann.names()) - set(bob.names()) == {"a__echo"}
    with pytest.raises(RemoteError, match="Unknown tool: a__echo"):
        bob.call("a__echo")


def test_the_facade_neither_finds_nor_calls_a_hidden_tool(world, client_era):
    world.server()
    world.start(facade=True)
    hide(world, "a__echo")
    bob = world.host(client_era, principal=BOB)
    assert [tool["name"] for tool in json.loads(bob.call("search_tools"))["tools"]] == [
        "a__ask",
        "a__hold",
        "a__task",
    ]
    assert "There is no tool" in json.dumps(bob.get("call_tool", "call_tool", {"name": "a__echo"}))


def test_a_hidden_resource_is_not_reached_through_its_backends_template(world, client_era):
    backend = world.server().hub
    backend.put(Entry("resources", {"name": "secret", "uri": "n://secret"}), now=0)
    backend.put(Entry("resourceTemplates", {"name": "any", "uriTemplate": "n://{name}"}), now=0)
    world.start()
    hide(world, "secret")
    bob = world.host(client_era, principal=BOB)
    assert bob.read("n://other")["contents"]
    with pytest.raises(RemoteError, match="not found"):
        bob.read("n://secret")
