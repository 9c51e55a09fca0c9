"""`dial` obeys the core's guard. The resolver and the connector are fakes, so nothing leaves the process."""

import contextlib
import socket
import types

import pytest

from mcp_adapters.sockets import dial
from mcp_core.http import Tcp


@pytest.mark.parametrize(("resolved", "tried"), [("10.0.0.1", []), ("93.184.215.14", ["93.184.215.14"])])
def test_only_the_address_that_was_checked_is_connected_to(monkeypatch, resolved, tried):
    def connect(address):
        hosts.append(address[0])
        raise ConnectionError("the fake refuses")

    hosts = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *args, **options: [(0, 0, 0, "", (resolved, 443))])
    fake = types.SimpleNamespace(connect=connect, setblocking=lambda blocking: None)
    monkeypatch.setattr(socket, "socket", lambda family, kind: contextlib.nullcontext(fake))
    with pytest.raises(ConnectionError, match="the fake refuses" if tried else "private address"):
        dial(Tcp("as.example", 443, public_only=True), None, 1)
    assert hosts == tried
