"""What each store costs a call. The files are in the temporary folder, so its disk is the one measured."""

import contextlib
import functools
import shutil
import sys
import tempfile
import time

from mcp_adapters.threads import Client
from tests.adapters.stores.programs import Redis, command

from .http_load import CONNECTIONS, PORT, loaded
from .pipe_load import HANDSHAKE, STATELESS, BadReply
from .programs import SERVERS
from .rounds import RATE, Work

MEMORY, SQLITE, REDIS, DURABLE_REDIS = "memory", "SQLite", "Redis", "Redis, appendfsync always"


@contextlib.contextmanager
def _serve(file, store):
    """The command that serves the file on a new store."""
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        url = f"sqlite:///{folder}/store.db"
        if store in (REDIS, DURABLE_REDIS):
            url = stack.enter_context(Redis(folder, durable=store == DURABLE_REDIS)).url
        yield command("serve", SERVERS / file, *(() if store == MEMORY else ("--store", url)))


@contextlib.contextmanager
def _calls(revision, store):
    with _serve("ours.py", store) as serve, loaded([*serve, "--http", PORT], revision) as rate:
        yield lambda seconds: 1e6 / rate(seconds)[RATE]


@contextlib.contextmanager
def _tasks(store):
    def measure(seconds):
        count, start = 0, time.perf_counter()
        while time.perf_counter() - start < seconds:
            count += 1
            if (said := client.call_tool("echo", {"text": f"hello {count}"}).text) != f"hello {count}":
                raise BadReply(f"a task on {store} gave {said!r}")
        return (time.perf_counter() - start) / count * 1e6

    with _serve("tasks.py", store) as serve, Client(serve, revisions=[HANDSHAKE]) as client:
        yield measure


def works():
    def work(title, contender):
        return Work(title, "µs a call", {s: functools.partial(contender, s) for s in stores}, [MEMORY])

    stores = [MEMORY, SQLITE, REDIS, DURABLE_REDIS]
    if not shutil.which("redis-server"):
        print("The Redis rows are left out: they need redis-server.", file=sys.stderr)
        del stores[2:]
    found = [work(f"stores, one task at a time on stdio, {HANDSHAKE}", _tasks)]
    if not shutil.which("wrk"):
        print("The HTTP rows are left out: they need wrk.", file=sys.stderr)
        return found
    return found + [
        work(f"stores, HTTP, {CONNECTIONS} connections, {revision}", functools.partial(_calls, revision))
        for revision in (HANDSHAKE, STATELESS)
    ]
