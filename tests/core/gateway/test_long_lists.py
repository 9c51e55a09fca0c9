"""Requests for long lists take turns, so that they hold up neither a call nor another principal."""

import pytest

from mcp_core.gateway.long_lists import LONG

from .trusting import ADA, BOB, TrustingWorld
from .world import said


@pytest.fixture
def world():
    world = TrustingWorld()
    world.server("a", tools=("echo", *(f"tool{number}" for number in range(LONG - 1))))
    yield world
    world.check_close()


def ask(host, count):
    return [host.client.request("tools/list", {}, now=host.world.now) for _ in range(count)]


def answered(lists):
    return [len(each.outcome["tools"]) for each in lists if each.outcome is not None]


def test_a_call_passes_the_lists_that_wait_and_each_is_still_answered(world, client_era):
    host = world.host(client_era)
    host.call("a__echo")
    host.names()
    world.advance(1)
    lists, call = ask(host, 4), host.client.call_tool("a__echo", {}, now=world.now)
    world.settle()
    assert (said(call.outcome), answered(lists)) == ("a echo", [LONG])
    world.advance(1)
    assert answered(lists) == [LONG] * 4


def test_principals_take_turns_and_a_cancelled_list_loses_its_turn(world):
    ada, bob = world.host(principal=ADA), world.host(principal=BOB)
    world.advance(1)
    many = ask(ada, 5)
    world.settle()
    one = ask(bob, 1)
    ada.client.cancel(many.pop(1), "no longer wanted", now=world.now)
    world.settle()
    world.advance(0.0025)
    assert (answered(many), answered(one)) == ([LONG] * 2, [LONG])
    world.advance(1)
    assert answered(many) == [LONG] * 4
