import base64
import json
import re
import subprocess
import sys

import jsonschema_rs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_core import CallTimeout, Misuse, ProtocolError
from mcp_core.models import CallToolResult, TextContent, Tool
from mcp_core.vendors import ModelTools

NAMES = {
    "openai": r"[\w-]{1,64}",
    "openai-chat": r"[\w-]{1,64}",
    "anthropic": r"[\w-]{1,64}",
    "gemini": r"[A-Za-z_][\w.:-]{0,127}",
}
TEXT, NUMBER = {"type": "string"}, {"type": "integer"}


def declared(tools):
    """The name and the schema of each tool, whatever the vendor."""
    listed = [one for each in tools.definitions for one in each.get("function_declarations", [each])]
    keys = ("parameters", "input_schema", "parameters_json_schema")
    flat = [each.get("function", each) for each in listed]
    return [(each["name"], next(each[key] for key in keys if key in each)) for each in flat]


def rewritten(schema, vendor="openai"):
    [(_, found)] = declared(ModelTools([Tool("t", schema)], vendor))
    jsonschema_rs.meta.validate(found)
    return found


def text(value):
    return {"type": "text", "text": value}


def media(mime_type, size=3):
    data = base64.b64encode(b"x" * size).decode()
    return {"type": mime_type.partition("/")[0].lower(), "mimeType": mime_type, "data": data}


def blob(mime_type, data):
    resource = {"uri": "a://b", "mimeType": mime_type, "blob": base64.b64encode(data).decode()}
    return {"type": "resource", "resource": resource}


def answer(vendor, *content, options=None, **fields):
    return ModelTools([], vendor, **options or {}).result("t", "id", {"content": list(content), **fields})


def test_nothing_of_it_is_loaded_until_it_is_used():
    code = "import sys; from mcp_adapters import Client, Server; sys.exit('mcp_core.vendors' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("vendor", NAMES)
@given(st.lists(st.text("a1._/é \ud800", max_size=4) | st.text("ab", min_size=60, max_size=140), unique=True))
def test_every_name_becomes_one_that_the_vendor_takes_and_leads_back(vendor, names):
    tools = ModelTools([Tool(name) for name in names], vendor)
    shown = [name for name, _ in declared(tools)]
    assert [tools.call(name, None)[0] for name in shown] == names
    for own, name in zip(names, shown, strict=True):
        assert re.fullmatch(NAMES[vendor], name, re.ASCII)
        assert (name == own) == bool(re.fullmatch(NAMES[vendor], own, re.ASCII))


def test_a_stand_in_stays_the_same_unless_another_tool_has_that_very_name():
    def shown(*names):
        return [name for name, _ in declared(ModelTools(map(Tool, names), "openai"))]

    [alone] = shown("a.b")
    assert shown("a.b", "a_b", "a/b")[0] == alone
    moved, kept = shown("a.b", alone)
    assert kept == alone != moved


@pytest.mark.parametrize("vendor", ["anthropic", "gemini"])
def test_parameters_are_renamed_at_the_top_alone_and_named_back(vendor):
    properties = {"$filter": TEXT, "next": {"$ref": "#"}}
    tools = ModelTools(
        [Tool("t", {"type": "object", "properties": properties, "required": ["$filter"]})], vendor
    )
    [(_, schema)] = declared(tools)
    [name] = schema["required"]
    arguments = {name: "a", "next": {"$filter": "b"}}
    assert re.fullmatch(r"\w+", name) and jsonschema_rs.is_valid(schema, arguments)
    assert tools.call("t", arguments) == ("t", {"$filter": "a", "next": {"$filter": "b"}})


@pytest.mark.parametrize(
    ("name", "arguments", "cause"),
    [("hidden", {}, "Unknown tool"), ("t", '{"a": ', "not JSON"), ("t", "[1]", "JSON object")],
)
def test_a_call_that_was_not_offered_or_cannot_be_read_is_refused(name, arguments, cause):
    with pytest.raises(ProtocolError, match=cause):
        ModelTools([Tool("t")], "openai").call(name, arguments)


def test_arguments_may_be_json_text_or_blank():
    tools = ModelTools([{"name": "t", "inputSchema": {"type": "object"}}], "openai")
    assert [tools.call("t", given)[1] for given in ('{"a": 1}', " ", "null")] == [{"a": 1}, {}, {}]


@pytest.mark.parametrize("options", [{"vendor": "other"}, {"vendor": "gemini", "max_bytes": -1}])
def test_settings_that_cannot_work_are_misuse(options):
    with pytest.raises(Misuse):
        ModelTools([], **options)


def test_a_union_at_the_root_becomes_one_object_that_allows_each_branch():
    cat = {"properties": {"kind": {"const": "cat"}, "lives": NUMBER}, "required": ["lives"]}
    dog = {"properties": {"kind": {"const": "dog"}, "lives": NUMBER}}
    named = {"properties": {"name": TEXT}, "required": ["name"], "allOf": [{"$ref": "#/$defs/named"}, True]}
    schema = {
        "oneOf": [cat, dog],
        "$ref": "#/$defs/named",
        "$defs": {"named": named},
        "description": "A pet.",
    }
    before, found = json.dumps(schema), rewritten(schema)
    assert found.keys() == {"type", "properties", "required", "description", "$defs"}
    kinds = {"anyOf": [{"const": "cat"}, {"const": "dog"}]}
    assert (found["properties"], found["required"]) == (
        {"name": TEXT, "kind": kinds, "lives": NUMBER},
        ["name"],
    )
    assert found["description"].startswith("A pet.\n") and '"required":["lives"]' in found["description"]
    assert json.dumps(schema) == before


def test_every_reference_leads_into_defs_or_is_dropped():
    pointers = [
        "#/definitions/a~1b",
        "#/properties/pair/items/0",
        "#/$defs/0",
        "#/gone/0",
        "https://x.example/s",
    ]
    properties = {f"p{at}": {"$ref": pointer} for at, pointer in enumerate(pointers)}
    properties["pair"] = {"type": "array", "items": [NUMBER], "additionalItems": False}
    found = rewritten(
        {"properties": properties, "definitions": {"a/b": TEXT}, "$defs": {"0": {"type": "null"}}}
    )
    assert list(found["$defs"].values()) == [TEXT, NUMBER, {"type": "null"}]
    assert jsonschema_rs.is_valid(found, {"p0": "a", "p1": 1, "p2": None, "p3": 1, "p4": 1, "pair": [1]})
    for wrong in ({"p0": 1}, {"p1": "a"}, {"p2": 1}, {"pair": [1, 2]}):
        assert not jsonschema_rs.is_valid(found, wrong)


def test_old_and_careless_schemas_become_valid_ones_and_data_is_left_alone():
    default = {"$ref": "#/x", "type": "array"}
    properties = {
        "definitions": {"type": ["array", "null"], "default": default},
        "old": {"type": "number", "minimum": 0, "exclusiveMinimum": True, "required": True, "anyOf": []},
        "odd": "string",
    }
    assert rewritten({"$schema": "http://json-schema.org/draft-04/schema#", "properties": properties}) == {
        "type": "object",
        "properties": {
            "definitions": {"type": ["array", "null"], "default": default, "items": {}},
            "old": {"type": "number", "minimum": 0},
            "odd": {},
        },
    }


def test_for_gemini_little_stands_beside_a_reference():
    properties = {"a": {"$ref": "#/$defs/T", "title": "A"}, "b": {"$ref": "#/$defs/T", "description": "B"}}
    found = rewritten({"properties": properties, "$defs": {"T": TEXT}}, "gemini")["properties"]
    assert found == {"a": {"title": "A", "anyOf": [{"$ref": "#/$defs/T"}]}, "b": properties["b"]}


def test_references_that_double_at_each_step_do_not_grow():
    chain = {f"d{at}": {"allOf": [{"$ref": f"#/$defs/d{at + 1}"}] * 2} for at in range(2000)}
    schema = {"$ref": "#/$defs/d0", "$defs": chain}
    assert len(json.dumps(rewritten(schema))) < 2 * len(json.dumps(schema))


@pytest.mark.parametrize(
    ("texts", "structured", "added"),
    [
        (['{ "a": 1 }'], {"a": 1}, []),
        (["hi"], {"result": "hi"}, []),
        (["a", "2"], {"result": ["a", 2]}, []),
        (["Found one."], {"a": 1}, ['{"a":1}']),
        ([], {"result": []}, ['{"result":[]}']),
        ([], 0, ["0"]),
    ],
)
def test_structured_content_is_added_unless_the_text_has_it(texts, structured, added):
    found = answer("openai", *map(text, texts), structuredContent=structured)
    assert (found.item["output"], found.cut) == ("\n".join(texts + added), ())


def test_resources_links_and_unknown_blocks_are_told_as_text():
    link = {"type": "resource_link", "uri": "a://l", "name": "log", "description": "Today's"}
    page = {"type": "resource", "resource": {"uri": "a://p", "text": "page \ud800"}}
    found = answer("openai-chat", link, page, blob("application/json", b"[1]"), {"type": "new"})
    assert found.item["content"].splitlines() == [
        "[Link to the resource a://l: log; Today's]",
        *("[The resource a://p:]", "page ?", "[The resource a://b:]", "[1]", '{"type":"new"}'),
    ]


@pytest.mark.parametrize(
    ("vendor", "audio", "left_out"),
    [
        ("openai", True, []),
        ("openai", False, ["audio/wav"]),
        ("anthropic", True, ["audio/wav"]),
        ("gemini", True, ["image/gif"]),
        ("openai-chat", True, ["image/jpeg", "image/gif", "audio/wav", "application/pdf"]),
    ],
)
def test_each_medium_is_either_passed_on_or_named_as_left_out(vendor, audio, left_out):
    content = [
        media("IMAGE/jpg; q=1"),
        media("image/gif"),
        media("audio/wav"),
        blob("application/pdf", b"xxx"),
    ]
    found = answer(vendor, *content, options={"audio": audio})
    assert [note.split()[0] for note in found.cut] == left_out
    sent = json.dumps(found.item)
    assert sent.count("eHh4") == 4 - len(left_out) and all(note in sent for note in found.cut)


def test_the_limits_cut_in_order_and_tell_the_model_and_the_host():
    content = [text("a" * 8), media("image/png", 11), media("image/png", 9), text("b" * 8), text("c")]
    found = answer("anthropic", *content, options={"max_characters": 10, "max_bytes": 10})
    assert found.cut == (
        "the last 7 of 17 characters of text",
        "image/png of 11 bytes, over the limit of 20 files or 10 bytes",
    )
    shown = [block.get("text", "image") for block in found.item["content"]]
    assert shown == ["a" * 8, "image", "bb", f"[Left out: {'; '.join(found.cut)}.]"]


def test_the_note_stays_short_however_much_is_cut():
    found = answer("anthropic", *[media("image/png")] * 1000)
    *images, note = found.item["content"]
    assert (len(images), len(found.cut)) == (20, 980)
    assert note["text"].endswith("and 975 more.]") and len(note["text"]) < 500


def test_no_text_is_ever_blank():
    assert answer("anthropic", text(" ")).item["content"] == [text("[The tool gave no content.]")]


@pytest.mark.parametrize(
    "outcome", [CallTimeout("late"), CallToolResult([TextContent("late")], is_error=True)]
)
def test_an_error_is_marked_in_each_vendors_way(outcome):
    items = {vendor: ModelTools([], vendor).result("t", None, outcome).item for vendor in NAMES}
    assert items["openai"]["output"] == items["openai-chat"]["content"] == "The tool failed:\nlate"
    assert (items["anthropic"]["is_error"], items["anthropic"]["content"]) == (True, [text("late")])
    assert items["gemini"] == {"function_response": {"name": "t", "response": {"error": "late"}}}
