import socket

import pytest

from .stage import Stage


@pytest.fixture
def stage(monkeypatch):
    def forbidden(*args, **kwargs):
        raise AssertionError("a test of the pure core reached for the network")

    for name in ("getaddrinfo", "create_connection"):
        monkeypatch.setattr(socket, name, forbidden)
    return Stage()
