"""What an observed hub tells its driver of each request. Spans are made from this."""

import pytest

from mcp_core import Hub, ProtocolError
from mcp_core.actions import Ended, Received, Relayed, Relaying
from tests.core.gateway import world as gateways
from tests.core.server.transcript import ERAS, Wire, text

eras = pytest.mark.parametrize("revision", ERAS)


def observed(revision):
    wire = Wire(revision)
    wire.hub.observe()
    return wire


def told(wire):
    return [action for action in wire.world.actions if isinstance(action, Received | Ended)]


@eras
@pytest.mark.parametrize("outcome", [text(), ProtocolError(7, "no")])
def test_a_request_begins_once_and_ends_once_with_its_outcome(revision, outcome):
    wire = observed(revision)
    wire.respond(call := wire.start(), outcome)
    wire.cancel(call.id)
    assert told(wire) == [Received(call), Ended(call, outcome)]


@eras
def test_a_cancelled_request_ends_with_no_outcome_whatever_its_handler_says(revision):
    wire = observed(revision)
    call = wire.start()
    wire.cancel(call.id)
    wire.respond(call, text())
    assert told(wire) == [Received(call), Ended(call, None)]


@pytest.mark.parametrize("back", ERAS)
def test_a_gateway_holds_each_call_until_the_driver_has_given_its_metadata(back, monkeypatch):
    def observed_hub(*args, **options):
        hub = Hub(*args, **options)
        hub.observe()
        return hub

    world = gateways.World()
    server = world.server("a", back)
    monkeypatch.setattr(gateways, "Hub", observed_hub)
    call = world.host().start("a__echo")
    [relaying] = world.seen(Relaying)
    assert (relaying.backend, server.calls) == ("a", [])
    relaying.proceed({"traceparent": "ours"}, now=world.now)
    assert gateways.said(world.wait(call)) == "a echo"
    assert (server.calls[0].meta["traceparent"], [each.revision for each in world.seen(Relayed)]) == (
        "ours",
        [back],
    )
    world.check_close()
