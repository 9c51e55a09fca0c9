"""A listing is an ordinary list of ordinary models, though their fields are copied only when read."""

import copy
import operator
import pickle
from typing import Any

import attrs
import orjson
import pydantic
import pytest

from mcp_adapters.app.listing import Listings
from mcp_core.models import Tool

WIRE = [
    {"name": name, "inputSchema": {"type": "object"}, "icons": [{"src": "https://example.com/i.png"}]}
    for name in "ba"
]


@pytest.fixture
def read():
    listings = Listings()
    return lambda session=1, items=WIRE: listings.read(
        session, "tools", Tool, {"tools": items, "stale": False, "version": 1}
    )


def sorted_in_place(tools):
    tools.sort(key=lambda tool: tool.name)
    return tools


def seen_by_orjson(tools):
    seen = []
    orjson.dumps(tools, default=seen.append)
    return seen


WAYS_OUT = [
    *(list, tuple, reversed, copy.copy, copy.deepcopy, sorted_in_place),
    # These read a list's memory, and call none of its methods.
    *(seen_by_orjson, pydantic.TypeAdapter(list[Any]).validate_python, list.copy),
    lambda tools: tools[:],
    lambda tools: tools.copy(),
    lambda tools: [tools.pop()],
    lambda tools: operator.add([], tools),
    lambda tools: operator.iadd([], tools),
    lambda tools: operator.add(tools, []),
    lambda tools: 2 * tools,
    lambda tools: (lambda *items: items)(*tools),
    lambda tools: pickle.loads(pickle.dumps(tools)),
]


@pytest.mark.parametrize("take", WAYS_OUT)
def test_items_are_the_callers_own_however_they_are_taken(read, take):
    for tool in take(read()):
        tool.input_schema["mine"] = True
        tool.icons[0].src = "mine"
    expected = [Tool.from_wire(item) for item in WIRE]
    assert read() == list(read()) == expected
    assert "mine" not in repr(WIRE)


@pytest.mark.parametrize("take", WAYS_OUT)
def test_two_callers_never_hold_one_item_even_before_they_use_it(read, take):
    held = [tool for _ in range(4) for tool in take(read())]
    assert not {id(tool) for tool in held} & {id(tool) for tool in read()}


def test_a_field_that_is_set_without_being_read_is_the_callers_own(read):
    read()[1].name = "mine"
    assert [tool.name for tool in read()] == ["b", "a"]


def test_a_host_that_only_compares_versions_has_no_items_made_for_it(read, monkeypatch):
    made, copies = [], Tool._copies
    monkeypatch.setattr(Tool, "_copies", lambda originals: made.append(1) or copies(originals))
    for _ in range(10):
        tools = read()
    assert (tools.version, len(made)) == (1, 2)


def test_an_item_is_a_model_like_any_other(read):
    tool, plain = read()[0], Tool.from_wire(WIRE[0])
    assert (type(tool), repr(tool), attrs.asdict(tool)) == (Tool, repr(plain), attrs.asdict(plain))
    assert attrs.evolve(read()[0], name="c").icons == plain.icons
    assert not hasattr(tool, "nothing") and not hasattr(plain, "nothing")


def test_a_change_to_the_list_itself_stays(read):
    tools = read()
    tools.append("mine")
    assert [*tools][2:] == ["mine"]
    assert len(read()) == 2


def test_the_version_follows_the_content_from_one_session_to_the_next(read):
    assert [read(1).version, read(2, copy.deepcopy(WIRE)).version, read(3, WIRE[:1]).version] == [1, 1, 2]
