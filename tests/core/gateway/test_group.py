"""What a group of clients decides, with no client."""

import math

import pytest

from mcp_core import CatalogChanged, ConnectionLost, Limits, RemoteError
from mcp_core.gateway import BackendSpec
from mcp_core.gateway.group import Directory, Member, hide_secrets, unknown
from mcp_core.protocol.lists import RESOURCES, TEMPLATES, TOOLS

LIMITS = Limits()


def member(name, tools=None, uris=None, templates=(), **filters):
    made = Member(BackendSpec(name=name, **filters), LIMITS, print)
    made.start(0)
    made.move("connect")
    if tools is not None:
        made.items[TOOLS] = {each: {"name": each, "inputSchema": {"type": "object"}} for each in tools}
    if uris is not None:
        made.items[RESOURCES] = {uri: {"uri": uri, "name": "r"} for uri in uris}
        made.items[TEMPLATES] = {each: {"uriTemplate": each, "name": "t"} for each in templates}
    return made


def directory(*members):
    made = Directory(LIMITS, 64)
    made.members = {each.spec.name: each for each in members}
    made.rebuild()
    return made


def test_a_starting_server_is_waited_for_once_and_a_lost_one_never():
    starting = Member(BackendSpec(name="a"), LIMITS, print)
    starting.start(100)
    assert starting.waited_for_until(starting.ask(TOOLS, 101)) == 105
    assert starting.waited_for_until(starting.ask(TOOLS, 106)) == 106 and starting.is_late(TOOLS, 106)
    starting.move("connect")
    assert starting.ask(TOOLS, 110) == 111
    for state in ("restarting", "down"):
        starting.move("lose", error := ConnectionLost("gone"))
        assert (starting.state, starting.last_error) == (state, error)
        assert starting.waited_for_until(starting.ask(TOOLS, 110)) == -math.inf


def test_a_hung_server_delays_one_read_until_it_answers_again():
    hung = member("a")
    assert (hung.ask(TOOLS, 10), hung.ask(TOOLS, 10.5), hung.ask(TOOLS, 12)) == (11, 11.5, 12)
    hung.answered(TOOLS, 15, stale=True)
    assert hung.ask(TOOLS, 16) == 16
    hung.answered(TOOLS, 17, stale=False)
    assert hung.ask(TOOLS, 18) == 19


def test_a_server_that_is_down_leaves_the_lists_and_keeps_its_names():
    first = member("a", ["b__c"])
    group = directory(member("a__b", ["c"]), first)
    _, marked = (item["name"] for item in group.items(TOOLS))
    first.move("give up")
    assert group.rebuild() == [("a", CatalogChanged("tools", [], ["a__b__c"], []))]
    assert [item["name"] for item in group.items(TOOLS)] == [marked]
    assert group.find(TOOLS, "a__b__c").backend is first and group.item(TOOLS, "a__b__c") is None
    first.move("close")
    group.rebuild()
    assert group.item(TOOLS, "a__b__c") is not None


def test_a_changed_item_is_reported_and_a_hidden_one_is_not():
    one = member("a", ["x"], deny=("y",))
    group = directory(one)
    one.items = member("a", ["x", "y"]).items
    assert group.rebuild() == []
    one.items = {TOOLS: {"x": {**one.items[TOOLS]["x"], "description": "new"}}}
    assert group.rebuild() == [("a", CatalogChanged("tools", [], [], ["a__x"]))]


def test_a_route_is_not_settled_while_an_unheard_server_could_claim_it():
    early = member("a")
    group = directory(early, member("a__b", ["c"], ["n://1"]), member("z", ["c"]))
    assert group.settled(TOOLS, "z__c").key == "c"
    assert (
        group.settled(TOOLS, "a__b__c")
        is group.settled(RESOURCES, "n://1")
        is group.settled(TOOLS, "x")
        is None
    )
    early.move("give up")
    assert group.settled(TOOLS, "a__b__c").key == "c" and group.settled(RESOURCES, "n://1").key == "n://1"
    assert group.settled(RESOURCES, "n://unlisted") is None


def test_an_unlisted_name_goes_only_to_a_server_with_no_filters():
    group = directory(member("a", []), member("b", [], deny=("drop",)))
    assert group.unlisted(TOOLS, "a__new").key == "new"
    for name in ("b__Drop", "c__new"):
        with pytest.raises(RemoteError, match="Unknown tool"):
            group.unlisted(TOOLS, name)
    assert unknown(RESOURCES, "n://1").data == {"uri": "n://1"}


def test_a_uri_that_clashes_is_marked_in_updates_contents_and_links():
    second = member("b", [], ["n://1", "n://2"], deny=("n://3",))
    group = directory(member("a", [], ["n://1"]), second)
    assert [group.published_uri(second, f"n://{n}") for n in "123"] == ["mcp.b+n://1", "n://2", None]
    route = group.find(RESOURCES, "mcp.b+n://1")
    read = group.publish("resources/read", route, {"contents": [{"uri": "n://1"}]})
    called = group.publish("tools/call", route, {"content": [{"type": "resource_link", "uri": "n://1"}]})
    assert read["contents"][0]["uri"] == called["content"][0]["uri"] == "mcp.b+n://1"
    assert group.publish("prompts/get", route, {"messages": []}) == {"messages": []}


def test_secrets_are_hidden_in_every_part_of_an_error():
    error = RemoteError(1, "bad sk-0123456789", {"key": "sk-0123456789"})
    hide_secrets(error, ["sk-0123456789"])
    assert "sk-" not in repr((error, str(error), error.data))
