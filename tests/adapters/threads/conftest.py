import threading

import pytest

from tests.adapters.fixtures import logged_errors, revision, server  # noqa: F401
from tests.adapters.waiting import eventually

from .served import waiting_tool


@pytest.fixture(autouse=True)
def no_thread_is_left():
    before = set(threading.enumerate())
    yield
    eventually(lambda: not {t for t in threading.enumerate() if t.name.startswith("mcp-sansio")} - before)


@pytest.fixture
def waits(server):
    """The contexts of the calls to `wait`, a tool that returns once it is cancelled."""
    contexts = []
    server.add_tool(waiting_tool(contexts), name="wait")
    return contexts
