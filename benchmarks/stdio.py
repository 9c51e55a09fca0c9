"""Calls a second to an echo tool on stdio, and how long each takes."""

import contextlib
import functools
import sys

from .pipe_load import HANDSHAKE, STATELESS, connect
from .programs import COMMAND, PLAIN, SERVERS, ours, sdks
from .rounds import PYTHON_SDK, RATE, TYPESCRIPT_SDK, Target, Work

_ON_OUR_CORE = "ours, running MCPServer"


@contextlib.contextmanager
def _loaded(command, revision, in_flight):
    with connect(command, revision) as load:
        yield functools.partial(load.measure, in_flight)


def _targets(in_flight, revision):
    if in_flight == 1:
        return [Target(name, [TYPESCRIPT_SDK], at_least=1.2) for name in ("ours, asyncio", "ours, trio")]
    newest = revision == STATELESS
    return [
        Target("ours, asyncio", [TYPESCRIPT_SDK], at_least=3.5 if newest else 3),
        Target("ours, asyncio", [PYTHON_SDK], at_least=50),
        Target("ours, trio", [TYPESCRIPT_SDK], at_least=3),
        Target("ours, trio", [PYTHON_SDK], at_least=50),
        *([Target("ours, threads", [TYPESCRIPT_SDK], at_least=1.5)] if newest else []),
        Target(_ON_OUR_CORE, [PYTHON_SDK], at_least=8),
    ]


def works():
    servers = ours() | sdks() | {"orjson loop": [sys.executable, SERVERS / "orjson_loop.py"]}
    servers[_ON_OUR_CORE] = [*PLAIN, COMMAND, "serve", SERVERS / "python_sdk.py"]
    return [
        Work(
            f"an async echo, {in_flight} in flight, {revision}",
            RATE,
            {name: functools.partial(_loaded, words, revision, in_flight) for name, words in servers.items()},
            (PYTHON_SDK, TYPESCRIPT_SDK),
            _targets(in_flight, revision),
        )
        for in_flight in (64, 1)
        for revision in (STATELESS, HANDSHAKE)
    ]
