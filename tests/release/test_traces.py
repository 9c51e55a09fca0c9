"""Traces that the release records, now, replay to their ends on today's core."""

import pytest

from mcp_core.trace import Replay

from . import recording


@pytest.fixture(scope="module")
def folder(release, tmp_path_factory):
    release.run(recording.__file__, folder := tmp_path_factory.mktemp("traces"))
    return folder


@pytest.mark.parametrize("label", recording.SESSIONS)
@pytest.mark.parametrize("transport", ["direct", "http", "ws"])
@pytest.mark.parametrize("side", ["client", "server"])
def test_a_trace_replays(folder, side, transport, label):
    lines = (folder / f"{side}-{transport}-{label}.jsonl").read_bytes().splitlines()
    replay = Replay(lines)
    assert len(list(replay)) == len(lines) - 1 > 20
    assert replay.cut is None
