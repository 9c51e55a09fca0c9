"""The tests are blocking functions, and run on every runtime in both eras."""

import contextlib
import sys
import threading
import time

import anyio.from_thread
import pytest

import mcp_adapters
from mcp_adapters import Limits, Server, threads
from tests.adapters.app.suite.portal import Blocking

OLD, NEW = "2025-11-25", "2026-07-28"
PATIENT = Limits(backend_wait=60, group_wait=60)
"""So that a loaded machine makes no list stale."""
SILENT = [sys.executable, "-S", "-c", "import sys; sys.stdin.read()"]


@pytest.fixture(params=["asyncio", "trio", "threads"])
def runtime(request):
    return request.param


@pytest.fixture(params=[OLD, NEW])
def revision(request):
    return request.param


@contextlib.contextmanager
def groups(runtime, **defaults):
    """Gives `make(servers, **options)`: a connected group with blocking methods."""
    with contextlib.ExitStack() as stack:
        if runtime != "threads":
            portal = stack.enter_context(anyio.from_thread.start_blocking_portal(runtime))

        def make(servers, *, connect=True, **options):
            options = {"limits": PATIENT, **defaults, **options}
            if runtime == "threads":
                group = threads.ClientGroup(servers, **options)
            else:
                group = Blocking(portal, mcp_adapters.ClientGroup(servers, **options))
            stack.callback(group.close)
            if connect:
                group.connect()
            return group

        yield make


@pytest.fixture
def make(runtime, revision):
    with groups(runtime, revisions=[revision]) as make:
        yield make


@pytest.fixture
def gate(make):
    event = threading.Event()
    yield event
    event.set()


def shop(label):
    server = Server(label, instructions=f"This is {label}.")

    @server.tool
    def who() -> str:
        return label

    @server.prompt
    def greet(name: str) -> str:
        return f"{label} greets {name}"

    @server.resource("notes://today")
    def today() -> str:
        return f"today at {label}"

    @server.resource(f"{label}://items/{{id}}")
    def item(id: str) -> str:
        return f"{label} item {id}"

    return server


def names(listing):
    return [item.name for item in listing]


def next_event(events, kind, server=None):
    """The next event of this type, from this server if one is given."""
    while True:
        found = events.get(30)
        if isinstance(found.event, kind) and server in (None, found.server):
            return found


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
