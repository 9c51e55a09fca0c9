"""Backends over HTTP, where no connection stays open to say how the server is."""

from mcp_core.gateway.status import health


def test_a_hung_backend_shows_soon_after_a_call_is_given_up_and_then_recovers(world, backend_era, client_era):
    server = world.server("a", backend_era, http=True)
    host = world.host(client_era)
    host.call("a__echo")
    server.hang()
    host.do("cancel", host.start("a__echo"))
    world.advance(15)
    assert health(world.gateway)["status"] == "down"
    server.hang(False)
    world.advance(15)
    assert health(world.gateway)["status"] == "ok" and host.call("a__echo") == "a echo"


def test_a_backend_that_is_full_has_all_its_calls_and_still_counts_as_well(world, backend_era):
    server = world.server("a", backend_era, http=True)
    world.start(limits={"pool_connections": 2, "backend_calls": 20})
    host = world.host()
    calls = [host.start("a__hold") for _ in range(21)]
    assert len(server.held) == 20 and "backend_calls" in str(calls[-1].outcome)
    host.do("cancel", calls[0])
    host.start("a__hold")
    world.advance(15)
    assert len(server.held) == 20 and health(world.gateway)["status"] == "ok"
