"""A stored history, and the cursors that subscribers keep, must work in every later release."""

from pathlib import Path

import pytest

from mcp_core import Save
from mcp_core.extensions.events.client import EventReceived
from tests.core.replicas.bus_format import is_in_format_1

from .event_world import GAP, World

BATCH = Path(__file__).with_name("event-batch-1.json").read_bytes()


@pytest.fixture
def world():
    world = World(replicas=1)
    world.store.ask(world.hub, Save("events/head/tick", BATCH, 1000))
    world.settle()
    return world


@pytest.mark.parametrize(("cursor", "got"), [("e0.7", [1]), ("e0.8", []), ("v2:e0.8", [GAP, 1])])
def test_a_cursor_of_format_1_goes_on_where_it_was_and_any_other_gives_a_gap(world, cursor, got):
    subscription = world.subscribe(cursor=cursor)
    world.advance(1)
    assert world.got(subscription) == got


def test_a_new_event_has_a_cursor_and_a_message_on_the_bus_in_format_1(world, monkeypatch):
    heard = []
    monkeypatch.setattr(world.store.replicas[0], "receive", lambda data, now: heard.append(data))
    world.subscribe(cursor="e0.8")
    world.emit()
    world.advance(1)
    assert [each.cursor for each in world.client_actions if isinstance(each, EventReceived)] == ["e0.9"]
    assert heard and all(map(is_in_format_1, heard))
