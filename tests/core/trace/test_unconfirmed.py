"""Release 0.1.0 recorded this trace, in which a read after a call sent nothing. It is never redone."""

from pathlib import Path

from mcp_core.trace import Replay


def test_a_client_that_did_not_confirm_its_lists_is_replayed_to_the_end():
    replay = Replay(Path(__file__).with_name("unconfirmed.jsonl").read_bytes().splitlines())
    inputs = [step.input for step in replay if step.input in ("read_list", "call_tool", "close")]
    assert inputs == ["read_list", "call_tool", "read_list", "close"]
    assert replay.cut is None
