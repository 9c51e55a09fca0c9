"""A listing is an ordinary list of ordinary models, though it is made only as far as it is used."""

import copy
import operator
import pickle

import attrs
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


WAYS_OUT = [
    *(list, tuple, reversed, copy.copy, copy.deepcopy, sorted_in_place),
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
