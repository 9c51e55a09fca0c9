"""Calls a second to an echo tool on stdio, and how long each takes."""

import contextlib
import functools
import sys

from .pipe_load import HANDSHAKE, STATELESS, connect
from .programs import COMMAND, PLAIN, SERVERS, ours, sdks
from .rounds import PYTHON_SDK, RATE, TYPESCRIPT_SDK, Target, Work

_ON_OUR_CORE = "ours, running MCPServer"
_BOUNDS = {64: {PYTHON_SDK: 50, TYPESCRIPT_SDK: 3}, 1: {TYPESCRIPT_SDK: 1.2}}


@contextlib.contextmanager
def _loaded(command, revision, in_flight):
    with connect(command, revision) as load:
        yield functools.partial(load.measure, in_flight)


def works():
    servers = ours() | sdks() | {"orjson loop": [sys.executable, SERVERS / "orjson_loop.py"]}
    servers[_ON_OUR_CORE] = [*PLAIN, COMMAND, "serve", SERVERS / "python_sdk.py"]
    return [
        Work(
            f"stdio, {in_flight} in flight, {revision}",
            RATE,
            {name: functools.partial(_loaded, words, revision, in_flight) for name, words in servers.items()},
            (PYTHON_SDK, TYPESCRIPT_SDK),
            [
                Target(f"ours, {backend}", [peer], at_least=bound)
                for backend in ("asyncio", "trio")
                for peer, bound in bounds.items()
            ]
            + ([Target(_ON_OUR_CORE, [PYTHON_SDK], at_least=8)] if in_flight == 64 else []),
        )
        for in_flight, bounds in _BOUNDS.items()
        for revision in (STATELESS, HANDSHAKE)
    ]
