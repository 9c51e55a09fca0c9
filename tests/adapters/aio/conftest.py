import pytest

from mcp_adapters import Client
from tests.adapters.fixtures import anyio_backend, logged_errors, revision, server  # noqa: F401


@pytest.fixture
def client(server, revision):
    """`client(**options)` is a client of `server`, yet to connect."""
    return lambda **options: Client(server, revisions=[revision], **options)
