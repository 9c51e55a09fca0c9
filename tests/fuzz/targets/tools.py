"""A tool and its arguments, as the mender, the vendors' forms and the search read them.

Nothing is changed in place. A vendor's form is JSON, and leads back to the tool. A search finds it by name.
"""

import contextlib
import copy

from mcp_core import Entry, Misuse, Schema
from mcp_core.gateway.search_index import ToolIndex
from mcp_core.models.tools import Tool
from mcp_core.protocol.arguments import Mender
from mcp_core.server.registry import Registry
from mcp_core.vendors import ModelTools
from mcp_core.wire.codec import DecodeError, decode, encode
from tests.fuzz.inputs import as_json

WORDS = [
    *(
        b'"%b":' % key
        for key in b"$ref $defs allOf anyOf oneOf items prefixItems const enum required".split()
    ),
    *rb'"#" "#/properties/a" "null" "True" "[1]" \ud800 ~1 %25'.split(),
    *(word.encode() for word in ("検索", "ﬁ", "İ", "\u0301", "поиск")),
]


def seeds():
    point = {"type": "object", "properties": {"x": {"type": "number"}}, "additionalProperties": False}
    properties = {
        "a": {"type": "integer", "description": "How many GitHub issues"},
        "b.c": {"anyOf": [{"$ref": "#/$defs/point"}, {"type": "null"}]},
        "d": {"type": "array", "prefixItems": [{"type": "boolean"}], "items": {"$ref": "#"}},
    }
    schema = {"type": "object", "properties": properties, "required": ["a"], "$defs": {"point": point}}
    for arguments in ({"a": 1, "d": [True, {"a": 2}]}, {"a": "1", "b.c": '{"x":"1.5","y":0}', "d": None}):
        yield as_json([{"name": "git.log", "description": "Shows 履歴.", "inputSchema": schema}, arguments])
    branches = [{"properties": {"kind": {"const": kind}, "n": {"type": "integer"}}} for kind in "ab"]
    yield as_json(
        [{"name": "t", "inputSchema": {"type": "object", "oneOf": branches}}, {"kind": "b", "n": "2"}]
    )


def check(data):
    with contextlib.suppress(DecodeError):
        match decode(data, 200):
            case [{"name": str(), "inputSchema": dict(schema)} as item, dict(arguments)]:
                before = copy.deepcopy([item, arguments])
                _check_mending(schema, arguments)
                _check_forms(item)
                _check_search(item)
                assert [item, arguments] == before


def _check_mending(schema, arguments):
    try:
        compiled = Schema(schema)
    except Misuse:
        return
    if not compiled.fits(arguments):
        mended = Mender(schema, ignore_unknown=True).mend(arguments)
        assert decode(encode(mended), 200).keys() <= arguments.keys()


def _check_forms(item):
    try:
        tool = Tool.from_wire(item)
    except ValueError:
        return
    for vendor in ("openai", "anthropic", "gemini"):
        tools = ModelTools([tool], vendor)
        for definition in decode(encode(tools.definitions)):
            name = definition.get("function_declarations", [definition])[0]["name"]
            assert name.isascii() and tools.call(name, "{}") == (item["name"], {})


def _check_search(item):
    registry = Registry()
    try:
        registry.put(Entry("tools", item, checked=False))
    except Misuse:
        return
    index = ToolIndex(registry)
    assert index.search(item["name"], 5).total == index.search("", 5).total
