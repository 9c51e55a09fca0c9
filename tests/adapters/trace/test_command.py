"""`mcp-sansio replay`, on the golden traces and on what becomes of files."""

import json

import pytest

from mcp_core.trace import Replay, TraceError
from tests.adapters.cli.commands import run
from tests.core.trace.golden import TRACES

GOLDEN = TRACES["server"].read_bytes()
TIMELINE = TRACES["server"].with_suffix(".txt").read_text(encoding="utf-8")
HEADER, *RECORDS = GOLDEN.splitlines(keepends=True)


@pytest.fixture
def replay(tmp_path):
    def replay(data, *options):
        (tmp_path / "trace").write_bytes(data)
        return run("replay", str(tmp_path / "trace"), *options, env={"PYTHONUTF8": "1"})

    return replay


@pytest.mark.parametrize("side", TRACES)
def test_a_golden_trace_gives_its_timeline(replay, side):
    done = replay(TRACES[side].read_bytes())
    assert (done.returncode, done.stdout) == (0, TRACES[side].with_suffix(".txt").read_text(encoding="utf-8"))
    assert "cut off" not in done.stderr


def test_json_has_a_line_for_each_action(replay):
    actions = [json.loads(line) for line in replay(GOLDEN, "--json").stdout.splitlines()]
    assert len(actions) == TIMELINE.count("  -> ")
    assert [a["name"] for a in actions if a["action"] == "Invoke"] == [
        "ask",
        "ask",
        "task",
        "task",
        "fail",
        "stall",
    ]


def test_a_bom_crlf_and_blank_lines_read_the_same(replay):
    done = replay(b"\xef\xbb\xbf" + GOLDEN.replace(b"\n", b"\r\n\r\n").rstrip())
    assert (done.returncode, done.stdout) == (0, TIMELINE) and "cut off" not in done.stderr


def test_a_cut_off_trace_is_replayed_up_to_the_cut_and_says_so(replay):
    done = replay(b"".join([HEADER, *RECORDS[:12], RECORDS[12][:20]]))
    assert done.returncode == 0 and TIMELINE.startswith(done.stdout)
    assert "Replayed 12 inputs" in done.stderr and "cut off: line 14 is incomplete" in done.stderr


def test_a_cut_is_noticed_wherever_it_falls():
    whole = list(Replay(GOLDEN.splitlines()))
    ends = [len(HEADER) + len(b"".join(RECORDS[:count])) for count in range(len(RECORDS))]
    for end in [*ends, *(end + 9 for end in ends)]:
        replay = Replay(GOLDEN[:end].splitlines())
        assert list(replay) == whole[: GOLDEN[:end].count(b"\n") - 1] and replay.cut


@pytest.mark.parametrize(
    "data, cause",
    [
        (b"", "it is empty"),
        (b'{"jsonrpc": "2.0"}\n', "it is not a trace"),
        (b"\x89PNG\r\n\x1a\n", "it is not a trace"),
        (GOLDEN.decode().encode("utf-16"), "UTF-16"),
        (GOLDEN.replace(b'"version":1', b'"version":2', 1), "format 2, and this mcp-sansio reads 1"),
        (b"".join([HEADER, RECORDS[0], b"{oops\n", *RECORDS[1:]]), "line 3 is damaged"),
        (HEADER + RECORDS[0] + b'{"of":1,"at":0,"input":"__init__"}\n', "line 3 is damaged"),
        (GOLDEN.replace(b'"did":["Invoke"]', b'"did":["Send"]', 1), "led to Send, and now leads to Invoke"),
        (GOLDEN.replace(b'"did":["Invoke"]', rb'"did":["\u001b[2J"]', 1), r"led to \x1b[2J, and"),
    ],
    ids=["empty", "other JSON", "binary", "UTF-16", "newer", "damaged", "no input", "departing", "steering"],
)
def test_a_file_that_cannot_be_replayed_is_refused_with_the_cause(replay, data, cause):
    done = replay(data)
    assert done.returncode == 1 and cause in done.stderr and done.stderr.count("\n") == 1


def test_a_missing_file_is_named(tmp_path):
    done = run("replay", str(tmp_path / "gone"))
    assert done.returncode == 1 and "gone: no such file" in done.stderr


@pytest.mark.parametrize("wrong", [None, "x", 7, [1], [[1]], {"$": "x"}, {"a": 1}], ids=repr)
def test_a_wrong_value_in_any_field_is_an_error_of_the_trace_or_harmless(wrong):
    refused = 0
    for index, line in enumerate(RECORDS[:12]):
        for field in json.loads(line):
            damaged = json.dumps({**json.loads(line), field: wrong}).encode()
            try:
                list(Replay([HEADER, *RECORDS[:index], damaged]))
            except TraceError:
                refused += 1
    assert refused > 12


def test_a_peer_s_text_cannot_steer_the_terminal(replay):
    done = replay(GOLDEN.replace("né".encode(), b"\\u001b[2J\\u009b\\u202e\\ud800"), "--full")
    assert done.returncode == 0 and "[2J" in done.stdout and not set("\x1b\x9b\u202e") & set(done.stdout)
