"""Traces. A damaged one gives a `TraceError`, and `replay` shows any of them as harmless text."""

import json

from click.testing import CliRunner

from mcp_adapters.cli.commands.replay import command
from mcp_adapters.cli.output import Failure
from mcp_core.text import printable
from mcp_core.trace import Replay, TraceError
from tests.core.trace.recording import Recorded
from tests.fuzz.inputs import chances

WORDS = [
    *(
        b'{"$":"%b"' % kind
        for kind in b"tuple float bytes name opaque Entry Principal Limits ToolError".split()
    ),
    *b'"cut": "link": "facts": "raised": "assign" "timer" "value":"nan" \\u001b'.split(),
]


def seeds():
    for revision, name in (("2026-07-28", "ask"), ("2025-11-25", "task"), ("2025-03-26", "fail")):
        world = Recorded(revision)
        world.pair.wait(world.call(name, {"$": "é"}))
        yield from world.traces()


def check(data):
    steps, refused = [], False
    try:
        steps.extend(Replay(data.split(b"\n")))
    except TraceError as error:
        refused = True
        assert printable(str(error)) == str(error)
    as_json = chances(data).random() < 0.5
    result = CliRunner().invoke(command, ["-", "--json" if as_json else "--full"], input=data)
    if not isinstance(result.exception, Failure | None):
        raise result.exception
    assert (result.exception is not None) == refused
    assert all(printable(line) == line for line in result.output.split("\n"))
    if as_json:
        shown = [json.loads(line)["action"] for line in result.stdout.splitlines()]
        assert shown == [action["action"] for step in steps for action in step.actions]
