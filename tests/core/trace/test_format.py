"""A trace of format 1 must be read by every later release. Unlike the golden traces, this is never redone."""

import pytest

from mcp_core.trace import Replay, TraceError

TRACE = b"""{"format":"mcp-sansio-trace","version":1}
{"of":1,"at":0,"input":"hub","args":{"info":{"name":"s"},"limits":{"$":"Limits","rounds":3}}}
{"of":1,"at":0,"input":"assign","args":{"instructions":"Ask."}}
{"of":1,"at":0,"input":"put","args":{"entry":{"$":"Entry","kind":"tools",
 "item":{"name":"t","inputSchema":{"type":"object"}},
 "target":true,"completer":null,"ask_first":false,"scopes":[],"checked":true}}}
{"of":1,"at":0,"input":"session","on":"session 1","args":{"shared":false},"facts":[["token","id1"]]}
{"of":1,"at":1,"input":"receive","on":"session 1","args":{"message":{"jsonrpc":"2.0","id":1,
 "method":"tools/call","params":{"name":"t","arguments":{"$$":1},"_meta":{
 "io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}}},
 "route":"route 1","size":200,"principal":{"$":"Principal","subject":"ann","issuer":"","client_id":"",
 "scopes":[],"expires_at":null}},"did":["Invoke"]}
{"of":1,"at":2,"input":"respond","on":"session 1","args":{"call":{"$":"name","name":"call 1"},
 "outcome":{"$":"InputRequired","requests":{},"state":1}},"facts":[["seal","state2"]],"did":["Send"]}
{"of":2,"at":0,"input":"client","args":{"info":{"name":"c"},"revisions":["2025-11-25"]}}
{"of":2,"at":0,"input":"connection_made","did":["Send"]}
{"of":2,"at":0,"input":"ping","args":{"timeout":3}}
{"of":2,"at":3,"input":"timer","did":["Failed"]}
{"cut":"the disk was full"}
""".replace(b"\n ", b"")


def test_a_trace_of_format_1_replays():
    replay = Replay(TRACE.splitlines())
    invoke, asking, hello, failed = [action for step in replay for action in step.actions]
    assert (invoke["name"], invoke["arguments"]) == ("t", {"$": 1})
    assert (asking["route"], asking["message"]["result"]["requestState"]) == ("route 1", "state2")
    assert (hello["message"]["method"], failed["error"]["type"]) == ("initialize", "CallTimeout")
    assert "the disk was full" in replay.cut


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (TRACE, b"", "it is empty"),
        (TRACE, TRACE.decode().encode("utf-16"), "UTF-16"),
        (b'"mcp-sansio-trace"', b'"other"', "it is not a trace"),
        (b'"version":1', b'"version":2', "use a newer one"),
        (b'"version":1', b'"version":"1"', "unknown format"),
        (b'"input":"assign"', b"oops", "line 3 is damaged"),
        (b'"input":"assign"', b'"input":"other"', "line 3 is damaged, or from another version"),
        (b'"did":["Invoke"]', b'"did":[]', "led to nothing, and now leads to Invoke"),
        (b'[["token","id1"]]', b"[]", "needs a token that was not recorded"),
        (b'["token","id1"]', b'["token","id1"],["jitter",1]', "no longer needs the jitter"),
        (b'"timeout":3', b'"timeout":4', "a timer ran, and now none is due"),
    ],
    ids=lambda value: value if type(value) is str else "",
)
def test_a_trace_that_is_foreign_damaged_or_no_longer_true_says_which(old, new, cause):
    with pytest.raises(TraceError, match=cause):
        list(Replay(TRACE.replace(old, new).splitlines()))


@pytest.mark.parametrize(
    ("lines", "cut"),
    [
        (1, "it ends at line 1, before any input"),
        (3, "it ends at line 3, before the session was closed"),
    ],
)
def test_a_trace_that_stops_short_is_replayed_that_far_and_says_so(lines, cut):
    whole = TRACE.splitlines()[:lines]
    for replay, why in (
        (Replay(whole), cut),
        (Replay([*whole, b'{"of":1']), f"line {lines + 1} is incomplete"),
    ):
        assert (len(list(replay)), replay.cut) == (lines - 1, why)
