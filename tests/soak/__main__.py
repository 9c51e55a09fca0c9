"""`make soak`. Each trial runs in a process of its own, under a cap on memory and time."""

import argparse
import asyncio
import contextlib
import logging
import multiprocessing
import os
import resource
import signal
import sys
import time
import traceback
from functools import partial

import uvloop

from . import boundaries, deafness
from .load import soak
from .mixed import mixed
from .peers import NEW, OLD, WAYS
from .processes import MIB, Fault
from .restarts import soak_client

MEMORY = 3072 * MIB
SECONDS = {"load": 1800, "mixed": 300, "limit": 180, "deaf": 180}
SUBJECTS = {"server": {}, "threads": {"backend": "threads"}, "gateway": {"gateway": True}}


def trials(calls, seed):
    yield "load: server", partial(soak, calls, seed)
    yield "load: gateway", partial(soak, calls, seed, gateway=True)
    for backend in ("trio", "threads"):
        yield f"load: {backend}", partial(soak, calls // 10, seed, backend)
    for scheme, revision in (("stdio", OLD), ("stdio", NEW), ("http", OLD), ("http", NEW), ("ws", NEW)):
        yield f"load: client, {scheme}, {revision}", partial(soak_client, calls // 20, seed, scheme, revision)
    yield "mixed: server", mixed
    yield "mixed: gateway", partial(mixed, gateway=True)

    for subject, options in SUBJECTS.items():
        for trial, ways in {
            boundaries.request_size: WAYS,
            boundaries.result_size: WAYS,
            boundaries.nesting: ["stdio", "stateless HTTP"],
            boundaries.chunked_size: ["stateless HTTP"],
            boundaries.head_size: ["stateless HTTP"],
            boundaries.uploads: ["stateless HTTP"],
            boundaries.sessions: ["stateless HTTP"],
            boundaries.open_calls: ["stdio"],
            boundaries.open_bytes: ["WebSocket"],
            boundaries.subscriptions: ["stdio"],
            boundaries.tasks: ["stdio"] if subject == "server" else [],
        }.items():
            for way in ways:
                title = f"limit: {subject}, {trial.__name__.replace('_', ' ')}, {way}"
                yield title, partial(boundaries.in_front, trial, way, **options)
    for subject, gateway in (("client", False), ("gateway's back", True)):
        for limit, ways in {
            "message_bytes": ["stdio", "JSON", "SSE", "WebSocket"],
            "nesting": ["stdio", "JSON", "SSE"],
            "head_bytes": ["JSON"],
        }.items():
            for way in ways:
                yield f"limit: {subject}, {limit}, {way}", partial(boundaries.answer, limit, way, gateway)
        for limit, pages, items in (
            ("list_pages", 1000, 1),
            ("list_items", 100, 1000),
            ("list_items", 1, 100_000),
        ):
            title = f"limit: {subject}, {limit}, {items:,} a page"
            yield title, partial(boundaries.listing, limit, pages, items, gateway)
    yield "limit: client, its own calls", boundaries.own_calls

    for subject, options in SUBJECTS.items():
        for way in WAYS:
            for flood in deafness.FLOODS:
                if "results" in flood and way == "stateless HTTP":  # There a peer is one connection.
                    continue
                if flood == "small results" and way == "HTTP session":  # The system would take them all.
                    continue
                yield f"deaf: {subject}, {way}, {flood}", partial(deafness.deaf_client, way, flood, **options)
    yield "deaf: kept, running handlers", partial(deafness.kept_results, "stdio", "late", 200, 1)
    yield "deaf: kept, stateless connections", partial(deafness.kept_results, "stateless HTTP", "echo", 40, 4)
    yield "deaf: gateway's backend", deafness.deaf_backend
    for way in ("stdio", "WebSocket"):
        for flood in ("pings", "small pings", "notices"):
            yield f"deaf: client's server, {way}, {flood}", partial(deafness.deaf_server, way, flood)
    for subject, blocking in (("client", False), ("blocking client", True)):
        for flood in ("logs", "results"):
            yield f"deaf: {subject}'s application, {flood}", partial(deafness.unread_events, flood, blocking)


def attempt(title, trial):
    """In the trial's own process. What it starts inherits the cap, and joins its process group."""

    async def timed():
        async with asyncio.timeout(SECONDS[title.partition(":")[0]]):
            return await trial()

    os.setpgid(0, 0)
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    logging.disable(logging.WARNING)  # Our client, in this process, has much to say about its peers.
    started_at = time.monotonic()
    try:
        outcome = uvloop.run(timed())
    except Exception as error:
        lines = (
            traceback.format_exception_only(error)
            if type(error) is Fault
            else traceback.format_exception(error)
        )
        print(f"FAIL {title}\n{''.join(lines)}", flush=True)
        sys.exit(1)
    print(f"ok   {title}: {outcome} ({time.monotonic() - started_at:.0f} s)", flush=True)


def passes(title, trial):
    process = multiprocessing.get_context("fork").Process(target=attempt, args=(title, trial))
    process.start()
    try:
        process.join(SECONDS[title.partition(":")[0]] + 30)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.join()
    if process.exitcode < 0:
        print(f"FAIL {title}\nIt was ended by signal {-process.exitcode}", flush=True)
    return process.exitcode == 0


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
    parser.add_argument(
        "texts", nargs="*", metavar="TEXT", help="run the trials with any of these in their title"
    )
    parser.add_argument(
        "--calls", type=int, default=1_000_000, help="for the server, and again for the gateway"
    )
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    every = trials(options.calls, options.seed)
    chosen = [trial for trial in every if any(text in trial[0] for text in options.texts or [""])]
    if sys.platform != "linux" or not chosen:
        parser.error(
            "no trial has such a title" if sys.platform == "linux" else "the trials read Linux's /proc"
        )
    failed = [title for title, trial in chosen if not passes(title, trial)]
    print(f"{len(chosen) - len(failed)} of {len(chosen)} trials passed", *failed, sep="\nFailed: ")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
