"""The benchmarks' client gives a figure only for a server that does the work."""

import sys

import pytest

from benchmarks import ordinary, pipe_load, stdio
from benchmarks.rounds import RATE

FLOOR = (stdio.SERVERS / "orjson_loop.py").read_text()


@pytest.mark.parametrize("revision", [pipe_load.STATELESS, pipe_load.HANDSHAKE])
def test_our_benchmark_server_passes_the_checks(revision):
    with pipe_load.connect([sys.executable, stdio.SERVERS / "ours.py", "asyncio"], revision) as load:
        assert load.measure(64, 0.05)[RATE] > 0


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ('params["arguments"]["text"]', '"hello 1"'),
        ('request["id"]', "1"),
        ('{"content":', '{"isError": True, "content":'),
    ],
)
def test_a_wrong_reply_stops_the_run(right, wrong):
    command = [sys.executable, "-c", FLOOR.replace(right, wrong)]
    with pipe_load.connect(command, pipe_load.HANDSHAKE) as load, pytest.raises(pipe_load.BadReply):
        load.measure(64, 0.5)


def test_our_ordinary_tools_pass_the_checks():
    for requests, in_flight, _ in list(ordinary.JOBS.values())[:4]:
        command = [sys.executable, stdio.SERVERS / "ordinary_ours.py"]
        with pipe_load.connect(command, pipe_load.STATELESS, requests) as load:
            assert load.measure(in_flight, 0.02)[RATE] > 0


def test_a_repeated_reply_is_taken_on_trust_only_if_its_bytes_are_the_same():
    read = pipe_load.Repeats("tools/list", {}, lambda result: result == {"tools": [1]}).reader()
    line = b'{"id":%d,"result":{"tools":[%d]}}'
    assert [read(line % each) for each in [(700, 1), (701, 1), (702, 2)]] == [700, 701, None]
