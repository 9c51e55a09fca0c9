"""A driver that cannot see a disconnect learns of it from a failed write."""

import pytest

from mcp_core.wire.sse import HEARTBEAT

from .site import Site, Visit, encoded, pairs, stateless

CALL = stateless("tools/call", name="t")
LISTEN = stateless("subscriptions/listen", notifications={"toolsListChanged": True})


@pytest.mark.parametrize(
    ("request_", "watched", "writes"), [(CALL, False, 5), (CALL, True, 0), (LISTEN, False, 0)]
)
def test_a_silent_call_gets_a_write_each_second_unless_the_driver_watches(request_, watched, writes):
    site, (message, headers) = Site(), request_
    visit = Visit(site, site.http.open("POST", "/mcp", pairs(headers), now=site.now, watched=watched))
    visit.send(encoded(message)).channel.receive_eof(now=site.now)
    site.wait(1.5)
    assert visit.pull() and visit.channel.streaming
    written = b""
    for _ in range(5):
        site.wait(1)
        written += visit.pull()
    assert written == HEARTBEAT * writes
    site.assert_empty()
