"""One suite for every runtime and transport.

Its tests are blocking functions with plain `def` handlers, and reach a server only through `connect`. To run
them on something new, add a line to `WAYS`.
"""

import contextlib
import threading

import pytest

from tests.adapters.fixtures import anyio_backend, logged_errors, revision, server  # noqa: F401

from .ways import Way

OLD, NEW = "2025-11-25", "2026-07-28"

WAYS = [
    *(
        Way(runtime, "in-process", runtime, era)
        for runtime in ("asyncio", "trio", "threads")
        for era in (OLD, NEW)
    ),
    Way("threads", "http", "asyncio", OLD),
    Way("asyncio", "http", "threads", NEW),
    Way("trio", "http", "threads", OLD),
    Way("threads", "http", "trio", NEW),
    Way("threads", "sse", "threads", OLD),
    Way("trio", "websocket", "asyncio", OLD),
    Way("threads", "websocket", "threads", NEW),
]
"""Every runtime in both eras, and each transport with every era that it has."""


@pytest.fixture(params=WAYS, ids="-".join)
def way(request):
    return request.param


@pytest.fixture
def revision(way):
    return way.revision


@pytest.fixture
def connect(way):
    """`connect(server, **options)` gives a connected client, which is closed when the test ends."""
    with way.open() as make, contextlib.ExitStack() as clients:

        def connect(server, **options):
            client = make(server, **options)
            clients.callback(client.close)
            client.connect()
            return client

        yield connect


@pytest.fixture
def gate(connect):
    """For a handler to wait at. It opens by itself when the test ends."""
    event = threading.Event()
    yield event
    event.set()
