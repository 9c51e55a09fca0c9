"""A caller sees, calls and hears of only what the access rules allow it."""

import json

import pytest

from mcp_core import Entry, Principal, RemoteError
from mcp_core.gateway.explanation import explain
from mcp_core.gateway.rules import Grant, Policy
from mcp_core.gateway.status import health, metrics
from mcp_core.protocol.extensions import Extension
from mcp_core.protocol.lists import list_kind

from .trusting import ADA, BOB, TrustingWorld, access, rule
from .world import NEW, OLD, said, text

UPDATED = "notifications/resources/updated"


@pytest.fixture
def world():
    world = TrustingWorld()
    yield world
    world.check_close()


def refusal(host, method, **params):
    with pytest.raises(RemoteError) as raised:
        host.get("request", method, params)
    return raised.value.code, raised.value.message


@pytest.mark.parametrize(
    ("conditions", "included"),
    [
        ({}, True),
        ({"subject": "bob *@example.com"}, True),
        ({"subject": "ada"}, False),
        ({"scope": "admin read"}, True),
        ({"scope": "read", "issuer": "https://other"}, False),
        ({"client_id": "app"}, True),
        ({"claim": {"groups": "dev"}}, True),
        ({"claim": {"groups": "de"}}, False),
        ({"claim": {"realm.level": "3", "https://a.b/ok": "true"}}, True),
        ({"claim": {"absent": "*"}}, False),
    ],
)
def test_a_rule_is_for_those_who_meet_all_its_conditions(conditions, included):
    claims = {"groups": ["ops", "dev"], "realm": {"level": 3}, "https://a.b/ok": True}
    principal = Principal("ada@example.com", "https://issuer", "app", "read", claims)
    rules = [rule("*", **conditions)]
    assert Grant(rules, principal).verdict(["a__b"]).allowed == included
    assert Grant(rules, None).verdict(["a__b"]).allowed == (not conditions)


def test_two_tokens_of_one_subject_are_each_judged_by_their_own_scopes(world, client_era):
    world.server(tools=("echo", "hold"))
    world.start(policy=access(rule("a__echo", subject="ada"), rule("*", scope="admin")))
    strong, weak = (world.host(client_era, principal=Principal("ada", scopes=s)) for s in ("admin", "read"))
    assert (strong.names(), weak.names()) == (["a__echo", "a__hold"], ["a__echo"])


def test_a_denial_in_any_rule_wins_and_what_is_hidden_seems_not_to_exist(world, client_era, http):
    world.server("a").put("prompts", name="secret")
    world.server("b")
    world.start(policy=access(rule("a__*", subject="ada"), rule(deny="*__hold a__secret")))
    ada, nobody = world.host(client_era, http=http, principal=ADA), world.host(client_era, http=http)
    assert (ada.names(), ada.names("prompts"), nobody.names()) == (["a__ask", "a__echo", "a__task"], [], [])
    assert ada.call("a__echo") == "a echo"
    world.servers["b"].kill()
    world.advance(10)
    for name in ("a__hold", "b__echo", "b__none", "c__none"):
        assert refusal(ada, "tools/call", name=name) == (-32602, f"Unknown tool: {name}")
    assert refusal(ada, "prompts/get", name="a__secret")[1] == "Unknown prompt: a__secret"
    reference, argument = {"type": "ref/prompt", "name": "a__secret"}, {"name": "x", "value": ""}
    assert refusal(ada, "completion/complete", ref=reference, argument=argument)[0] == -32602
    assert len(world.servers["a"].calls) == 1


def test_no_spelling_or_template_leads_to_a_hidden_resource(world, client_era):
    server = world.server()
    for uri in ("file:///pub/a", "file:///secret/key", "file:///{+path}", "notes://{id}"):
        server.resource(uri)
    world.start(policy=access(rule("file:* notes://{id}", "file:///secret/*")))
    host = world.host(client_era)
    assert host.names("resources") == ["file:///pub/a"]
    for uri in ("file:///pub/a", "file:///other", "notes://7"):
        assert host.read(uri)["contents"][0]["uri"] == uri
    dotted = ("pub/../secret/key", "pub%5C..%5Csecret/key")
    for path in ("secret/key", "secret/new", "%73ecret/key", "/secret//key", *dotted):
        assert "not found" in refusal(host, "resources/read", uri=f"file:///{path}")[1].lower()
    assert "not found" in refusal(host, "resources/read", uri="file:unlisted")[1].lower()
    assert len(server.received("resources/read")) == 3


def test_what_a_uri_might_mean_can_deny_it_but_not_allow_it(world):
    """If `link` is a link, the backend's `link/..` is not the root."""
    server = world.server()
    server.resource("file:///pub/a")
    world.start(policy=access(rule("file:///pub/*", "file:///pub/key")))
    host = world.host()
    for uri in ("file:///pub/unlisted", "file:///link/../pub/a", "file:///pub/b%5C..%5Ckey"):
        assert "not found" in refusal(host, "resources/read", uri=uri)[1].lower()
    assert [each["params"]["uri"] for each in server.received("resources/read")] == ["file:///pub/unlisted"]


def test_a_backend_cannot_pass_a_resource_off_as_another_s(world):
    world.server("b").hub.put(Entry("resources", {"uri": "a__x", "name": "x"}, checked=False), now=0)
    world.start(policy=access(rule("a__*")))
    assert world.host().names("resources") == []


def test_a_uri_that_passes_to_a_hidden_backend_is_hidden(world):
    first, second = world.server("a"), world.server("b")
    second.resource("notes://x")
    first.resource("notes://x")
    world.start(policy=access(rule("a__*")))
    host = world.host()
    assert host.names("resources") == ["notes://x"]
    world.configure(second.spec())
    assert host.names("resources") == []


def test_a_subscription_follows_the_rules(world, client_era):
    server = world.server()
    server.resource("notes://x")
    world.start(policy=access(rule("*", subject="ada")))
    hosts = [world.host(client_era, principal=who) for who in (ADA, BOB)]
    for host in hosts:
        host.get("subscribe", "notes://x")
    server.update("notes://x")
    assert [len(host.received(UPDATED)) for host in hosts] == [1, 0]
    world.govern(access())
    server.update("notes://x")
    assert ([len(host.received(UPDATED)) for host in hosts], server.watched) == ([1, 0], [])


@pytest.mark.parametrize("isolated", [False, True])
def test_an_edit_is_announced_to_just_those_whose_lists_changed(world, client_era, http, isolated):
    world.start(world.server().spec(isolated=isolated), policy=access(rule("a__echo")))
    hosts = [world.host(client_era, http=http, principal=who).watch() for who in (ADA, BOB)]
    for host in hosts:
        host.call("a__echo")
    world.govern(access(rule("a__echo"), rule("a__ask", subject="bob")))
    world.servers["a"].tool("unseen")
    world.advance(2)
    assert [(host.notices(), host.notices("prompts")) for host in hosts] == [(0, 0), (1, 0)]
    world.govern(Policy())
    assert len(hosts[0].names()) == 5


def test_a_call_ends_when_its_access_is_withdrawn(world, client_era):
    server = world.server()
    world.start(policy=access(rule("*")))
    host = world.host(client_era, principal=ADA)
    calls = [host.start("a__hold"), host.start("a__task")]
    world.govern(access(rule("a__echo")))
    for call in calls:
        with pytest.raises(Exception, match="withdrawn"):
            world.wait(call)
    assert not server.held


def test_a_task_s_result_is_kept_from_one_who_has_lost_its_tool(world, client_era):
    server = world.server(era=OLD)
    host = world.host(client_era, principal=ADA)
    method = "tasks/result" if client_era == OLD else "tasks/get"
    task = {"taskId": host.start("a__task").task_id}
    server.do("respond", server.held.pop(), text("done"))
    result = host.get("request", method, task)
    assert (said(result.get("result", result)), "a__task" in json.dumps(result)) == ("done", False)
    world.govern(access(rule("a__echo")))
    assert refusal(host, method, **task)[1].startswith("Unknown task")


def test_instructions_come_only_from_visible_backends_and_name_nothing_hidden(world, client_era):
    for name in "abc":
        world.server(name).hub.instructions = f"In {name}, use echo{' and hold' * (name == 'b')}."
    world.start(policy=access(rule("a__echo b__echo", subject="ada"), rule("*", subject="bob")))
    ada, bob = (world.host(client_era, principal=who).client.server.instructions for who in (ADA, BOB))
    assert [(f"In {name}" in ada, f"In {name}" in bob) for name in "abc"] == [
        (True, True),
        (False, True),
        (False, True),
    ]


def test_the_facade_finds_and_calls_only_what_is_allowed(world, client_era):
    world.server()
    world.start(facade=True, policy=access(rule("a__echo")))
    host = world.host(client_era, principal=ADA)
    assert host.names() == ["call_tool", "search_tools"]
    for query in ("", "hold echo"):
        found = json.loads(host.call("search_tools", query=query))
        assert ([tool["name"] for tool in found["tools"]], found["total"]) == (["a__echo"], 1)
    for name, answer in [("a__echo", "a echo"), ("a__hold", "There is no tool")]:
        assert said(host.get("call_tool", "call_tool", {"name": name})).startswith(answer)


def test_health_and_metrics_show_no_hidden_backend(world):
    world.server("shown"), world.server("down").kill(), world.server("secret"), world.server("gone").kill()
    world.start(policy=access(rule("shown__echo down__echo", subject="ada")))
    world.advance(6)
    seen = health(world.gateway, ADA)["backends"]
    assert {name: each["tools"] for name, each in seen.items()} == {"down": 0, "shown": 1}
    assert health(world.gateway, BOB) == {"status": "ok", "backends": {}}
    assert not any(name in metrics(world.gateway, ADA) for name in ("secret", "gone"))


def test_a_hidden_backend_s_logs_do_not_reach_the_single_client(world):
    servers = [world.server(name, OLD) for name in "ab"]
    world.start(single=True, policy=access(rule("a__*")))
    host = world.host(OLD, log_level="debug")
    for server in servers:
        server.write({"method": "notifications/message", "params": {"level": "error", "data": server.name}})
    assert [message["params"]["data"] for message in host.received("notifications/message")] == ["a"]


def test_an_unknown_list_or_method_is_denied_unless_allowed(world):
    world.start(policy=access(rule("seen")))
    kind = list_kind("gadgets", "gadgets/list", "id")
    extension = Extension("com.example/gadgets", lists=(kind,), methods={"gadgets/spin": 1}, required=False)
    world.hub.add_extension(extension, now=0)
    for name in ("seen", "unseen"):
        world.hub.put(Entry(kind, {"id": name}), now=0)
    host = world.host(NEW)
    assert host.get("request", "gadgets/list")["gadgets"] == [{"id": "seen"}]
    assert refusal(host, "gadgets/spin")[0] == -32601


def test_an_explanation_gives_the_rule_for_each_thing(world):
    world.server(tools=("echo", "hold", "ask")).hub.instructions = "Use hold."
    world.server("b").kill()
    world.start(policy=access(rule("a__echo a__hold", subject="ada"), rule(deny="*__hold")))
    world.advance(6)
    assert {row["name"]: (row["visible"], row["why"]) for row in explain(world.gateway, ADA, {})} == {
        "a__ask": (False, "no rule allows it"),
        "a__echo": (True, "rule 1 allows a__echo"),
        "a__hold": (False, "rule 2 denies *__hold"),
        "a": (False, "they name something that is hidden"),
        "b": (False, "it is down, so its things are not known"),
    }


def test_a_rule_of_the_hub_s_own_binds_updates_and_the_notices_of_a_client_s_own_connection(
    world, client_era
):
    server = world.server()
    server.resource("notes://secret")
    world.start(server.spec(isolated=True))
    world.hub.set_visibility(lambda principal, kind, item: "secret" not in repr(item), now=0)
    host = world.host(client_era, principal=ADA).watch()
    host.call("a__echo")
    host.get("subscribe", "notes://secret")
    server.tool("secret")
    server.update("notes://secret")
    assert (host.received(UPDATED), host.notices()) == ([], 0)
