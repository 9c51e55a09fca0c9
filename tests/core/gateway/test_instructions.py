"""A client reads instructions once, as it connects."""

import pytest

from mcp_core import Asked

from .world import OLD, answer, question


def instructed(world, name, era=OLD, *, text=None, hung=False):
    server = world.server(name, era, tools=["echo"])
    server.hub.instructions = text or f"Ask {name} first."
    server.hang(hung)
    return server


def test_each_backends_instructions_come_under_its_prefix_while_it_is_there(world, client_era, backend_era):
    gone = instructed(world, "b", backend_era)
    instructed(world, "a.1", backend_era), world.server("silent")
    first = "# The server a.1, whose tools and prompts have the prefix a_1__\n\nAsk a.1 first."
    both = world.host(client_era).client.server.instructions
    assert both.startswith(first) and both.endswith("b__\n\nAsk b first.")
    gone.kill()
    world.advance(6)
    assert world.host(client_era).client.server.instructions == first


@pytest.mark.parametrize(("starts_after", "included"), [(1, True), (3, False)])
def test_the_single_client_waits_two_seconds_at_most_for_them(world, client_era, starts_after, included):
    slow = instructed(world, "a", hung=True)
    world.start(single=True)
    host = world.host(client_era)
    world.advance(starts_after)
    assert (host.client.server is None) == included
    slow.hang(False)
    assert host.names() == ["a__echo"]
    assert (host.client.revision.name, bool(host.client.server.instructions)) == (client_era, included)


def test_a_gateways_own_instructions_replace_them_and_nothing_waits(world, client_era):
    instructed(world, "a"), instructed(world, "b", hung=True)
    world.start(single=True, instructions="Mine.")
    assert world.host(client_era).client.server.instructions == "Mine."


def test_nothing_overtakes_the_greeting_and_an_early_question_is_put_after_it(world):
    quick, _ = instructed(world, "a"), instructed(world, "b", hung=True)
    world.start(single=True)
    host = world.host(OLD)
    host.network.live[0].up.inject(b'{"jsonrpc":"2.0","id":"piped","method":"ping"}\n')
    quick.write({"method": "notifications/message", "params": {"level": "error", "data": "early"}})
    quick.write({"id": "q", **question("roots")})
    assert host.received() == []
    world.advance(2)
    greeting, pong, *_ = host.received()
    assert "Ask a first." in greeting["result"]["instructions"]
    assert (pong["id"], pong["result"]) == ("piped", {})
    host.do("respond", host.seen(Asked)[0].question, answer("roots", "mine"))
    assert [each["result"] for each in quick.received() if each.get("id") == "q"] == [answer("roots", "mine")]


def test_endless_instructions_do_not_spoil_the_greeting(world):
    instructed(world, "a", text="x" * 60_000), instructed(world, "b", text="y" * 60_000)
    world.start(limits={"message_bytes": 100_000})
    assert world.host().call("a__echo") == "a echo"
