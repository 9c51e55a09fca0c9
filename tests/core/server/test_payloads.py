import pytest

from mcp_core.errors import Misuse, ToolError
from mcp_core.protocol.schemas import Schema
from mcp_core.server.entry import Entry
from mcp_core.wire.codec import encode
from tests.core.server.transcript import ALL, NEW, OLD, Wire, World, text, tool

every = pytest.mark.parametrize("revision", ALL)
AUDIO = {"type": "audio", "data": "AA==", "mimeType": "audio/wav"}
LINK = {"type": "resource_link", "name": "n", "uri": "a://n"}
PROMPT = {"type": "ref/prompt", "name": "p"}
TYPED = {"name": "a", "value": ""}


def stocked(revision, **options):
    world = World(**options)
    world.put(Entry("prompts", {"name": "p", "arguments": [{"name": "a", "required": True}]}, completer="c"))
    world.put(Entry("resources", {"name": "r", "uri": "a://d/r"}, "fixed"))
    for template in ("a://{x}/{y}", "a://d/{y}"):
        world.put(Entry("resourceTemplates", {"name": "r", "uriTemplate": template}, template))
    return Wire(revision, world)


@every
def test_newer_content_is_rewritten_for_older_revisions(revision):
    wire = stocked(revision)
    kinds = {"2024-11-05": ["resource", "text"], "2025-03-26": ["audio", "text"]}
    expected = kinds.get(revision, ["audio", "resource_link"])
    [reply] = wire.respond(wire.start(), {"content": [AUDIO, LINK]})
    assert [block["type"] for block in reply["result"]["content"]] == expected
    call = wire.start("prompts/get", name="p", arguments={"a": "1"})
    [reply] = wire.respond(
        call, {"messages": [{"role": "user", "content": block} for block in (AUDIO, LINK)]}
    )
    assert [message["content"]["type"] for message in reply["result"]["messages"]] == expected


@every
def test_structured_content_meets_the_schema_as_it_was_listed(revision):
    wire, tree = Wire(revision), [[], [1]]
    items = {"anyOf": [{"$ref": "#"}, {"$ref": "#/$defs/leaf"}]}
    wire.world.put(tool(outputSchema={"type": "array", "items": items, "$defs": {"leaf": {"const": 1}}}))
    [listed], call = wire.result("tools/list")["tools"], wire.start()
    for wrong in (text(), {**text(), "structuredContent": [2]}):
        with pytest.raises(Misuse, match="outputSchema"):
            wire.respond(call, wrong)
    result = wire.respond(call, {"content": [], "structuredContent": tree})[0]["result"]
    if revision < "2025-06-18":
        assert "outputSchema" not in listed and result == text("[[],[1]]")
    else:
        assert result["structuredContent"] == (tree if revision == NEW else {"result": tree})
        assert Schema(listed["outputSchema"]).problem(result["structuredContent"]) is None


@every
def test_the_most_specific_resource_is_read_and_a_missing_one_has_the_revisions_code(revision):
    wire = stocked(revision)
    calls = [wire.start("resources/read", uri=uri) for uri in ("a://d/r", "a://d/s")]
    assert [(call.target, call.arguments) for call in calls] == [("fixed", {}), ("a://d/{y}", {"y": "s"})]
    assert wire.respond(calls[0], ToolError("no"))[0]["error"] == {"code": -32603, "message": "no"}
    error = wire.error("resources/read", uri="b://x")
    assert (error["code"], error["data"]) == (-32602 if revision == NEW else -32002, {"uri": "b://x"})


@every
def test_caching_hints_are_written_only_in_the_stateless_era(revision):
    wire = stocked(revision, cache_ttl=1.001, cache_scope="public")
    listed, call = wire.result("resources/templates/list"), wire.start("resources/read", uri="a://d/r")
    with pytest.raises(Misuse, match="ttlMs"):
        wire.respond(call, {"contents": [], "ttlMs": -1})
    read = wire.respond(call, {"contents": [], "ttlMs": 5})[0]["result"]
    hints = (listed.get("ttlMs"), listed.get("cacheScope"), read.get("ttlMs"))
    assert hints == ((1001, "public", 5) if revision == NEW else (None, None, None))


def test_a_prompt_whose_arguments_are_no_list_can_still_be_got():
    wire = Wire(OLD)
    wire.world.put(Entry("prompts", {"name": "p", "arguments": 5}))
    assert wire.start("prompts/get", name="p").entry.key == "p"


def test_a_prompt_names_its_missing_argument():
    assert stocked(OLD).error("prompts/get", name="p")["message"].endswith("argument a")


@pytest.mark.parametrize(
    ("count", "extra", "expected"),
    [(150, {}, (100, 150, True)), (3, {}, (3, 3, False)), (3, {"total": 9}, (3, 9, True))],
)
def test_a_completion_is_cut_to_a_hundred_and_says_whether_there_is_more(count, extra, expected):
    wire = stocked(NEW)
    call = wire.start("completion/complete", ref=PROMPT, argument=TYPED, requestState="not for this method")
    with pytest.raises(Misuse):
        wire.respond(call, {"completion": {"values": [1]}})
    found = wire.respond(call, {"completion": {"values": ["v"] * count, **extra}})[0]["result"]["completion"]
    assert (len(found["values"]), found["total"], found["hasMore"]) == expected


def test_completion_is_empty_with_no_completer_and_an_error_for_an_unknown_reference():
    wire, template = stocked(OLD), {"type": "ref/resource", "uri": "a://d/{y}"}
    assert wire.result("completion/complete", ref=template, argument=TYPED)["completion"]["values"] == []
    for ref in ({**PROMPT, "name": "q"}, {}):
        assert wire.error("completion/complete", ref=ref, argument=TYPED)["code"] == -32602


def test_a_schema_of_an_unknown_dialect_is_refused_as_such():
    schema = {"$schema": "urn:example:dialect", "type": "object"}
    with pytest.raises(Misuse, match="dialect is not supported"):
        Entry("tools", {"name": "t", "inputSchema": schema})


def test_an_item_is_encoded_once_for_all_the_lists_that_have_it(monkeypatch):
    wire, encoded = Wire(NEW), []
    monkeypatch.setattr(
        "mcp_core.server.entry.encode", lambda item: encoded.append(item["name"]) or encode(item)
    )
    wire.world.put(tool("a", default=2**70))
    first = wire.result("tools/list")["tools"]
    assert first == wire.result("tools/list")["tools"] and first[0]["default"] == 2**70
    assert sorted(encoded) == sorted(item["name"] for item in first)
    encoded.clear()
    wire.world.put(tool("a", description="new"))
    assert wire.result("tools/list")["tools"][0]["description"] == "new" and encoded == ["a"]
