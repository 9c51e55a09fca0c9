"""The tools that people write, on stdio: plain functions, waits, structured results, long texts and lists."""

import contextlib
import functools
import sys

import orjson

from .pipe_load import STATELESS, Echoes, Repeats, connect
from .programs import PLAIN, SERVERS, SPEED, sdks
from .rounds import PYTHON_SDK, RATE, TYPESCRIPT_SDK, Target, Work
from .servers.catalog import TABLE

_TOOLS = 1000
_TEXT = ('A line of a "long" document, with commas and quotes in it, as long as most are.\n' * 1250)[:100_000]


def _has_rows(result):
    return result["structuredContent"] == orjson.loads(result["content"][0]["text"]) == TABLE.model_dump()


def _has_text(result):
    return result["content"][0]["text"] == _TEXT


def _has_tools(result):
    return {tool["name"] for tool in result["tools"]} == {f"search_{number}" for number in range(_TOOLS)}


_ROWS = Repeats("tools/call", {"name": "rows", "arguments": {}}, _has_rows)
_LONG = Repeats("tools/call", {"name": "echo", "arguments": {"text": _TEXT}}, _has_text)
_LIST = Repeats("tools/list", {}, _has_tools)

JOBS = {
    "a plain def echo": (Echoes("plain"), 64, 3),
    "an async tool that sleeps 1 ms": (Echoes("wait"), 200, 1.5),
    "a pydantic result of 100 rows": (_ROWS, 64, 1.3),
    "an echo of 100 kB of text": (_LONG, 16, 1.1),
    f"a list of {_TOOLS:,} unchanged tools": (_LIST, 1, 20),
}
"""The requests, how many are in flight, and the target against the TypeScript SDK."""


@contextlib.contextmanager
def _loaded(command, requests, in_flight):
    with connect([*command, str(_TOOLS)] if requests is _LIST else command, STATELESS, requests) as load:
        yield functools.partial(load.measure, in_flight)


def works():
    program = [sys.executable, SERVERS / "ordinary_ours.py"]
    servers = {"ours, asyncio": [*PLAIN, *program], "ours, speed": [*SPEED, *program], **sdks("ordinary_")}
    return [
        Work(
            f"{title}, {in_flight} in flight",
            RATE,
            {name: functools.partial(_loaded, words, requests, in_flight) for name, words in servers.items()},
            (PYTHON_SDK, TYPESCRIPT_SDK),
            [Target("ours, asyncio", [TYPESCRIPT_SDK], at_least=bound)],
        )
        for title, (requests, in_flight, bound) in JOBS.items()
    ]
