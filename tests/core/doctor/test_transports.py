"""The other transports of a protected server."""

import pytest

from mcp_core.doctor.access import other_transports
from mcp_core.http import Url


@pytest.mark.parametrize(
    "url, others",
    [
        ("http://h/a/mcp", ["ws://h/a/mcp", "http://h/a/sse"]),
        ("wss://h/mcp/", ["wss://h/mcp/", "https://h/sse"]),
        ("https://h/sse", ["https://h/mcp", "wss://h/mcp"]),
        ("http://user:password@h:81/", ["ws://h:81/", "http://h:81/sse"]),
    ],
)
def test_they_are_looked_for_on_the_same_host_with_no_credentials(url, others):
    assert [other.absolute for other in other_transports(Url.parse(url))] == others
