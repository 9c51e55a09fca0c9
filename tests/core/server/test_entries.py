"""The options of an entry: mending, the schema that is checked, and its rank."""

import pytest

from mcp_core import Entry, Misuse

from .transcript import ERAS, Wire, World, text

pytestmark = pytest.mark.parametrize("revision", ERAS)
COUNT = {"type": "object", "properties": {"n": {"type": "integer"}}, "additionalProperties": False}


def offering(revision, **options):
    wire = Wire(revision)
    wire.world.put(Entry("tools", {"name": "t", "inputSchema": COUNT, "outputSchema": COUNT}, **options))
    return wire


def ranked(revision, ranks):
    wire = Wire(revision, World(page_size=2))
    items = [({"name": name, "inputSchema": COUNT}, rank) for name, rank in ranks.items()]
    wire.hub.replace([Entry("tools", item, rank=rank) for item, rank in items], now=0)
    return wire


def names(page):
    return "".join(item["name"] for item in page["tools"])


def test_an_entry_is_strict_unless_it_asks(revision):
    assert offering(revision).result("tools/call", name="t", arguments={"n": "1"})["isError"]
    assert offering(revision, convert=True).start(arguments={"n": "1"}).arguments == {"n": 1}
    assert offering(revision, ignore_unknown=True).start(arguments={"x": 1}).arguments == {}


def test_a_refusal_names_only_what_could_not_be_mended(revision):
    result = offering(revision, convert=True).result("tools/call", name="t", arguments={"n": "1", "x": 1})
    assert "'x'" in result["content"][0]["text"] and "integer" not in result["content"][0]["text"]


def test_what_is_accepted_is_checked_and_never_published(revision):
    wire = offering(revision, accepts={"required": ["m"]})
    assert wire.result("tools/list")["tools"][0]["inputSchema"] == COUNT
    assert wire.result("tools/call", name="t", arguments={"n": 1})["isError"]
    assert wire.start(arguments={"m": 1}).arguments == {"m": 1}


def test_a_result_is_mended_only_where_arguments_are(revision):
    result = {**text(), "structuredContent": {"n": "1"}}
    wire = offering(revision, convert=True)
    assert wire.respond(wire.start(), result)[0]["result"]["structuredContent"] == {"n": 1}
    wire = offering(revision)
    with pytest.raises(Misuse, match="breaks its outputSchema: n:"):
        wire.respond(wire.start(), result)


def test_a_cursor_outlives_its_item_and_holds_on_a_replica_with_other_ranks(revision):
    wire = ranked(revision, {"z": 8, "m": 9, "y": 10, "a": 11})
    first = wire.result("tools/list", cursor="")
    assert names(first) == "zm"
    for start in (0, 20):
        replica = ranked(revision, {name: start + index for index, name in enumerate("zmya")})
        assert names(replica.result("tools/list", cursor=first["nextCursor"])) == "ya"
    wire.world.remove("m")
    assert names(wire.result("tools/list", cursor=first["nextCursor"])) == "ya"
