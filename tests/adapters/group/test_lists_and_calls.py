import dataclasses

import pytest

from mcp_adapters import (
    Asked,
    BlockingContext,
    CallTimeout,
    CatalogChanged,
    Logged,
    Misuse,
    ProtocolError,
    RemoteError,
    ResourceUpdated,
    Server,
    asking_server,
)
from mcp_core import CallPaused, PausedCall
from mcp_core.models import ResourceLink

from .conftest import NEW, names, next_event, shop

YES = {"action": "accept", "content": {"value": "yes"}}


@dataclasses.dataclass
class Reply:
    value: str


def asking():
    server = Server("asking")

    @server.tool
    def ask(ctx: BlockingContext) -> str:
        return ctx.elicit("sure", "Sure?", Reply).content.value

    return server


def test_the_four_lists_are_merged_and_each_item_names_its_server(make):
    group = make({"b": shop("b"), "a": shop("a")})
    lists = group.tools(), group.prompts(), group.resources(), group.resource_templates()
    assert names(lists[0]) == ["a__who", "b__who"]
    assert names(lists[1]) == ["a__greet", "b__greet"]
    assert [each.uri for each in lists[2]] == ["notes://today", "mcp.b+notes://today"]
    assert [each.uri_template for each in lists[3]] == ["a://items/{id}", "b://items/{id}"]
    for listing in lists:
        assert not listing.stale
        assert [group.server_of(item) for item in listing] == ["a", "b"]
    assert [group.server_of(key) for key in ("b__who", "b://items/7", "c__who")] == ["b", "b", None]
    assert group.instructions.index("prefix a__\n\nThis is a.") < group.instructions.index("This is b.")


def test_calls_prompts_and_reads_reach_their_server_with_no_list_read_first(make):
    group = make({"a": shop("a"), "b": shop("b")})
    assert group.read_resource("notes://today").contents[0].text == "today at a"
    [contents] = group.read_resource("mcp.b+notes://today").contents
    assert (contents.uri, contents.text) == ("mcp.b+notes://today", "today at b")
    assert group.read_resource(uri="b://items/7").contents[0].text == "b item 7"
    assert group.call_tool("b__who").text == "b"
    assert group.start_tool(name="a__who").result(30).text == "a"
    assert group.get_prompt("b__greet", {"name": "Ada"}).messages[0].content.text == "b greets Ada"
    assert (group.tool("a__who").name, group.tool("a__nothing"), group.tool("who")) == ("a__who", None, None)


def test_a_name_that_is_too_long_or_taken_is_marked_and_still_leads_to_its_tool(make):
    one, other = Server("one"), Server("other")
    one.tool(lambda: "one", name="b__c")
    one.tool(lambda: "dotted", name="x.y")
    other.tool(lambda: "other", name="c")
    other.tool(lambda: "long", name="z" * 70)
    listed = names(make({"a": one, "a__b": other}).tools())
    assert listed[0] == "a__b__c" and max(map(len, listed)) == 64
    fresh = make({"a__b": other, "a": one})
    assert [fresh.call_tool(name).text for name in listed] == ["one", "dotted", "other", "long"]


def test_the_next_list_has_what_a_call_added_and_only_then_a_new_version(make):
    server = shop("a")

    @server.tool
    def grow() -> None:
        server.tool(lambda: "new", name="new")

    group = make({"a": server, "b": shop("b")})
    before, prompts = group.tools(), group.prompts()
    before[0].input_schema["mine"] = True
    group.call_tool("b__who")
    again = group.tools(refresh=True)
    assert again.version == before.version and "mine" not in again[0].input_schema
    events = group.events()
    group.call_tool("a__grow")
    after = group.tools()
    assert "a__new" in names(after) and after.version > before.version and not after.stale
    assert group.prompts().version == prompts.version
    while (found := next_event(events, CatalogChanged)).event.kind != "tools":
        pass
    assert found == ("a", CatalogChanged("tools", ["a__new"], [], []))


def test_errors_and_options_are_those_of_a_client(make, gate):
    server, reports = shop("a"), []

    @server.tool
    def work(ctx: BlockingContext, wait: bool = False) -> str:
        ctx.progress(1, 2)
        if wait:
            gate.wait()
        return ctx.meta["example.com/tenant"]

    @server.tool
    def refuse() -> None:
        raise ProtocolError(-32001, "no", {"why": 1})

    group = make({"a": server, "b": shop("b")})
    assert (
        group.call_tool("a__work", on_progress=reports.append, meta={"example.com/tenant": "t"}).text == "t"
    )
    assert [report.progress for report in reports] == [1]
    with pytest.raises(CallTimeout):
        group.call_tool("a__work", {"wait": True}, timeout=0.05)
    with pytest.raises(RemoteError) as caught:
        group.call_tool("a__refuse")
    assert caught.value.args == (-32001, "no", {"why": 1})
    for method, key in (
        ("call_tool", "a__x"),
        ("call_tool", "x"),
        ("get_prompt", "a__x"),
        ("read_resource", "x://y"),
    ):
        with pytest.raises(RemoteError) as caught:
            getattr(group, method)(key)
        assert caught.value.code == -32602
    with pytest.raises(TypeError, match="either a prompt or a template"):
        group.complete("name")
    with pytest.raises(Misuse):
        group.call_tool(None)


def test_a_link_in_a_result_and_an_update_have_the_uri_that_the_group_reads(make):
    b = shop("b")
    b.tool(lambda: ResourceLink(uri="notes://today", name="today"), name="link")
    group = make({"a": shop("a"), "b": b})
    events = group.events()
    group.subscribe("mcp.b+notes://today")
    assert group.call_tool("b__link").content[0].uri == "mcp.b+notes://today"
    b.resource_updated("notes://today")
    assert next_event(events, ResourceUpdated) == ("b", ResourceUpdated("mcp.b+notes://today"))


def test_logs_and_questions_name_their_server(make):
    talker = Server("talker")

    @talker.tool
    def say(ctx: BlockingContext) -> None:
        ctx.log("warning", "hello")

    def answer(question):
        return {"action": "accept", "content": {"value": asking_server()}}

    group = make({"one": asking(), "two": asking(), "talker": talker}, on_elicit=answer)
    events = group.events()
    assert [group.call_tool(f"{name}__ask").text for name in ("one", "two")] == ["one", "two"]
    assert group.call_tool("two__ask", on_elicit=lambda _: YES).text == "yes"
    assert [next_event(events, Asked).server for _ in range(3)] == ["one", "two", "two"]
    group.call_tool("talker__say")
    server, logged = next_event(events, Logged)
    assert (server, logged.data) == ("talker", "hello")


@pytest.mark.parametrize("background", [False, True])
def test_a_paused_call_goes_on_at_its_own_server(make, revision, background):
    servers = {"one": asking(), "two": asking()}
    group = make(servers, on_elicit=True)
    with pytest.raises(CallPaused) as caught:
        if background:
            group.start_tool("two__ask", on_elicit="pause").result(30)
        group.call_tool("two__ask", on_elicit="pause")
    paused = PausedCall.from_json(caught.value.paused.to_json())
    assert (paused.record["version"], paused.record["publishedAs"]) == (1, "two__ask")
    answers = dict.fromkeys(paused.questions, YES)
    finisher = make(servers) if revision == NEW else group
    assert finisher.resume_call(paused, answers).text == "yes"
    with pytest.raises(RemoteError, match="Unknown tool"):
        make({"one": servers["one"]}).resume_call(paused, answers)
