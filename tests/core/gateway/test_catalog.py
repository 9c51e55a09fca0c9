import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcp_core import Entry, Misuse, RemoteError
from mcp_core.gateway import BackendSpec

from .world import NEW, OLD, World, said, text

TWELVE = [f"t{n}" for n in range(12)]


def test_a_burst_is_one_notice_to_each_client(world, backend_era, http):
    server = world.server("a", backend_era, http=http)
    hosts = [world.host(era, http=http).watch() for era in (OLD, NEW)]
    for name in TWELVE:
        server.tool(name)
        world.advance(0.01)
    world.advance(2)
    assert [(host.notices(), host.notices("prompts"), len(host.names())) for host in hosts] == [
        (1, 0, 16)
    ] * 2


def test_an_arrival_and_a_departure_are_one_notice_each(world, client_era, backend_era):
    a = world.server("a")
    host = world.host(client_era).watch()
    b = world.server("b", backend_era, tools=TWELVE)
    b.resource("x://1"), b.resource("x://t/{id}")
    world.configure(a.spec(), b.spec())
    world.advance(2)
    assert (host.notices(), host.notices("resources"), host.call("b__t11")) == (1, 1, "b t11")
    world.configure(a.spec())
    world.advance(2)
    assert (host.notices(), host.notices("resources"), len(host.names())) == (2, 2, 4)


@pytest.mark.parametrize(("tools", "notices"), [(["echo"], 0), (TWELVE, 1), ([], 1)])
def test_a_redeploy_is_one_notice_or_none_when_nothing_differs(
    world, client_era, backend_era, http, tools, notices
):
    server = world.server("a", backend_era, http=http, tools=["echo"])
    host = world.host(client_era).watch()
    server.deploy(*tools)
    world.advance(20)
    assert (host.notices(), host.names()) == (notices, sorted(f"a__{name}" for name in tools))


def test_optional_fields_that_a_strict_host_would_refuse_are_dropped(world, client_era):
    server = world.server("a", OLD, tools=[])
    schema = {"type": "object", "properties": {"title": {"default": None}}}
    odd = {"description": None, "outputSchema": None, "_meta": [], "icons": [None]}
    hints = {"title": None, "readOnlyHint": True}
    item = {"name": "t", "inputSchema": schema | {"required": None}, "annotations": hints, "own": None, **odd}
    server.hub.put(Entry("tools", item, checked=False), now=world.now)
    (tool,) = world.host(client_era).get("read_list", "tools")["tools"]
    tool.pop("execution", None)
    kept = {"inputSchema": schema, "annotations": {"readOnlyHint": True}, "own": None, "icons": []}
    assert tool == {"name": "a__t", **kept}


def test_notices_that_change_nothing_are_not_passed_on(world, client_era):
    server = world.server("a", OLD)
    host = world.host(client_era).watch()
    for _ in range(200):
        server.write({"method": "notifications/tools/list_changed"})
    world.advance(2)
    assert (host.notices(), len(server.received("tools/list"))) == (0, 2)


def test_a_new_description_is_served(world, client_era, backend_era):
    server = world.server("a", backend_era, tools=["echo"])
    host = world.host(client_era).watch()
    server.tool("echo", description="Newer", novel={"x": 1})
    world.advance(1)
    (tool,) = host.get("read_list", "tools")["tools"]
    assert (host.notices(), tool["description"], tool["novel"]) == (1, "Newer", {"x": 1})


def test_a_tool_that_a_call_has_made_is_announced_first_and_can_be_called_at_once(
    world, client_era, backend_era, http
):
    server = world.server("a", backend_era, http=http)
    host = world.host(client_era).watch()
    call = host.do("request", "tools/call", {"name": "a__hold"})
    server.tool("fresh")
    server.do("respond", server.held[0], text("made"))
    assert said(call.outcome) == "made"
    assert host.notices() == 1 or (http and backend_era == NEW)  # There the backend's own notice comes later.
    assert said(host.do("request", "tools/call", {"name": "a__fresh"}).outcome) == "a fresh"


def test_every_page_of_a_backend_is_served_as_one(world, backend_era):
    world.server("a", backend_era, tools=TWELVE).hub.page_size = 5
    listed = world.host().get("request", "tools/list")
    assert (len(listed["tools"]), "nextCursor" in listed) == (12, False)


def test_an_odd_tool_is_named_and_left_out_alone(world):
    server = world.server("a", OLD, tools=["echo", "odd"])
    server.network.down.tamper = lambda data: data.replace(b'"odd","inputSchema":{"type":"object"}', b'"odd"')
    assert world.host().names() == ["a__echo"]
    server.tool("more")
    world.advance(1)
    assert sum("odd" in report for report in world.reports()) == 1


@pytest.mark.parametrize("length", [24, 64])
def test_names_are_safe_distinct_and_lead_to_their_tools(world, length):
    offers = {"a": ["b__c", "x.y", "x_y", "n" * 100, "n" * 101], "a__b": ["c"], "é:": ["s"], "è:": ["s"]}
    offers["l" * 70] = ["s"]
    for name, tools in offers.items():
        world.server(name, tools=tools)
    world.start(name_length=length)
    host = world.host()
    names = host.names()
    assert all(re.fullmatch(rf"[A-Za-z0-9_-]{{1,{length}}}", name) for name in names)
    assert sorted(map(host.call, names)) == sorted(f"{b} {t}" for b, tools in offers.items() for t in tools)
    assert host.call("a__b__c") == "a b__c"

    world.configure()
    specs = [server.spec() for server in reversed(world.servers.values())]
    for count in range(len(specs)):
        world.configure(*specs[: count + 1])
    assert host.names() == names


def test_of_two_backends_with_one_uri_the_later_name_is_marked(world, client_era):
    b, a = world.server("b"), world.server("a")
    for server in (a, b):
        server.resource("x://1"), server.resource("t://{id}")
    host = world.host(client_era)
    assert host.names("resources") == ["mcp.b+x://1", "x://1"]
    assert host.names("resourceTemplates") == ["mcp.b+t://{id}", "t://{id}"]
    for uri, name in [("x://1", "a"), ("mcp.b+x://1", "b"), ("t://7", "a"), ("mcp.b+t://7", "b")]:
        (contents,) = host.read(uri)["contents"]
        assert (contents["uri"], contents["text"][0]) == (uri, name)
    world.configure(b.spec())
    assert host.read("mcp.b+x://1")["contents"][0]["uri"] == "mcp.b+x://1"


def test_a_link_in_a_result_leads_to_the_backend_that_gave_it(world):
    a, b = world.server("a"), world.server("b", tools=["hold"])
    a.resource("x://1"), b.resource("x://1")
    host = world.host()
    call = host.start("b__hold")
    links = [{"type": "resource_link", "name": "r", "uri": uri} for uri in ("x://1", "y://unlisted")]
    b.do("respond", b.held[0], {"content": links})
    assert [link["uri"] for link in world.wait(call)["content"]] == ["mcp.b+x://1", "y://unlisted"]
    with pytest.raises(RemoteError):
        host.read("y://unlisted")
    assert (len(a.received("resources/read")), len(b.received("resources/read"))) == (0, 1)


def test_a_missing_resource_has_the_code_of_the_clients_era(world, client_era, backend_era):
    world.server("a", backend_era).resource("x://1")
    with pytest.raises(RemoteError) as caught:
        world.host(client_era).read("x://2")
    assert caught.value.code == {OLD: -32002, NEW: -32602}[client_era]


@pytest.mark.parametrize(
    "patterns", [{"deny": ("*secret*",)}, {"allow": ("echo", "a__open", "x://open", "x://dir")}]
)
def test_patterns_bind_every_use_as_well_as_the_lists(world, client_era, patterns):
    server = world.server("a", OLD, tools=["echo", "secret"])
    for name in ("open", "secret"):
        server.put("prompts", name=name), server.resource(f"x://{name}")
    server.resource("t://secret/{id}"), server.resource("x://dir")
    world.start(server.spec(**patterns))
    host = world.host(client_era)
    lists = [host.names(kind) for kind in ("tools", "prompts", "resources", "resourceTemplates")]
    assert lists == [["a__echo"], ["a__open"], ["x://dir", "x://open"], []]
    argument = {"name": "id", "value": ""}
    for method, params in [
        ("tools/call", {"name": "a__secret"}),
        ("prompts/get", {"name": "a__secret"}),
        ("resources/read", {"uri": "x://secret"}),
        ("resources/read", {"uri": "x://%73ecret"}),
        ("resources/read", {"uri": "t://secret/1"}),
        ("completion/complete", {"ref": {"type": "ref/prompt", "name": "a__secret"}, "argument": argument}),
        (
            "completion/complete",
            {"ref": {"type": "ref/resource", "uri": "t://secret/{id}"}, "argument": argument},
        ),
    ]:
        with pytest.raises(RemoteError):
            host.get("request", method, params)
    host.get("subscribe", "x://secret"), host.get("subscribe", "x://dir")
    server.update("x://secret"), server.update("x://dir/secret")
    assert (server.calls, server.watched) == ([], ["x://dir"])
    assert host.received("notifications/resources/updated") == []


def test_a_pattern_for_a_plain_name_holds_when_the_name_is_marked(world):
    world.start(world.server(tools=["drop.all"]).spec(deny=("a__drop.all",)))
    assert world.host().names() == []


def test_a_denied_template_is_not_reached_through_another_or_during_an_outage(world):
    server = world.server()
    server.resource("t://private/{id}"), server.resource("t://{+any}")
    world.start(server.spec(deny=("t://private/{id}",)))
    host = world.host()
    assert host.read("t://public/1")["contents"]
    reads = [host.do("request", "resources/read", {"uri": "t://private/1"})]
    server.kill()
    world.advance(6)
    reads.append(host.do("request", "resources/read", {"uri": "t://private/1"}))
    server.network.refusing = False
    world.advance(30)
    assert [type(read.outcome) for read in reads] == [RemoteError] * 2
    assert len(server.calls) == 1


OFFERS = st.dictionaries(
    st.sampled_from(["a", "a__b", "a.", "a_"]),
    st.tuples(st.sets(st.sampled_from(["c", "b__c", "_c", "c.d"])), st.sampled_from([(), ("c",), ("*__c",)])),
)


def offer(world, offers):
    for name, (things, _) in offers.items():
        server = world.servers.get(name) or world.server(name, tools=())
        server.hub.replace([], now=world.now)
        for thing in things:
            server.tool(thing), server.resource(f"x://{thing}")
    world.configure(*(world.servers[name].spec(deny=deny) for name, (_, deny) in offers.items()))
    world.advance(1)
    entries = (entry for table in world.hub.registry.entries.values() for entry in table.values())
    return {entry.key: (entry.target.backend.spec.name, entry.target.key) for entry in entries}


@settings(max_examples=settings().max_examples // 4)
@given(st.lists(OFFERS, min_size=2, max_size=5))
def test_the_catalog_depends_on_what_is_offered_and_not_on_its_history(history):
    old, fresh = World(), World()
    old.start(), fresh.start()
    assert [offer(old, offers) for offers in history][-1] == offer(fresh, history[-1])


def test_an_edit_leaves_unchanged_backends_and_their_calls_alone(world, client_era, backend_era):
    a, b, c = (world.server(name, backend_era) for name in "abc")
    host = world.host(client_era).watch()
    calls = [host.start(f"{name}__hold") for name in "abc"]
    world.configure(a.spec(deny=("echo",)), b.spec(address="b --changed"))
    a.do("respond", a.held[0], text("kept"))
    assert said(world.wait(calls[0])) == "kept"
    for call, name in zip(calls[1:], "bc", strict=True):
        with pytest.raises(RemoteError, match=f"The backend {name} failed"):
            world.wait(call)
    world.advance(1)
    assert [len(server.network.connections) for server in (a, b, c)] == [1, 2, 1]
    assert (host.notices(), "a__echo" in host.names(), host.call("b__echo")) == (1, False, "b echo")


@pytest.mark.parametrize("bad", [BackendSpec(name=""), BackendSpec(name="a"), BackendSpec(name="b", url="x")])
def test_a_refused_edit_changes_nothing(world, bad):
    server = world.server()
    host = world.host()
    with pytest.raises(Misuse):
        world.configure(server.spec(deny=("*",)), bad)
    assert host.call("a__echo") == "a echo"


def test_the_facade_finds_and_calls_new_tools_with_no_notice(world, client_era, backend_era):
    server = world.server("a", backend_era)
    world.start(server.spec(deny=("hold",)), facade=True)
    host = world.host(client_era, word="yes").watch()
    server.tool("forecast", description="Tells the weather"), server.tool("weather")
    assert host.call("call_tool", arguments={}).startswith("Invalid arguments")
    for name, expected in [
        ("a__forecast", "a forecast"),
        ("a__hold", "There is no tool"),
        ("call_tool", "There"),
    ]:
        assert said(host.get("call_tool", "call_tool", {"name": name})).startswith(expected)
    found = host.get("call_tool", "search_tools", {"query": "Weather"})["structuredContent"]
    assert [tool["name"] for tool in found["tools"]] == ["a__weather", "a__forecast"]
    asked = host.get("call_tool", "call_tool", {"name": "a__ask", "arguments": {"kind": "elicitation"}})
    assert "yes" in said(asked)
    world.advance(1)
    assert (host.notices(), host.names()) == (0, ["call_tool", "search_tools"])


def test_the_facade_is_listed_without_waiting_for_backends(world):
    world.server().hang()
    world.start(facade=True)
    assert len(world.host().do("request", "tools/list").outcome["tools"]) == 2
