import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_core.actions import Completed, Failed, Logged, Notified, Open, Progressed, Violation
from mcp_core.bindings.pipe_client import PipeClient
from mcp_core.client.session import ClientSession
from mcp_core.errors import BadResponse, CallTimeout, LimitExceeded, Misuse, RemoteError
from mcp_core.limits import Limits
from tests.core.client.script import ASKABLE, DONE, ERAS, LIVE, META, NEW, OLD, connected, tool


@pytest.fixture(params=ERAS)
def s(request):
    return connected(request.param)


def test_progress_resets_the_idle_timer_but_not_the_hard_one(s):
    call = s.do("call_tool", "a", timeout=10, max_duration=50)
    request = s.one()
    for value in range(6):
        s.wait(8)
        s.notify("progress", progressToken=request["params"]["_meta"]["progressToken"], progress=value)
    assert call.outcome is None
    s.wait(2)
    assert "within 50 s" in str(call.outcome)
    assert s.one()["params"]["requestId"] == request["id"]


def test_progress_that_does_not_rise_is_no_sign_of_life(s):
    call = s.do("call_tool", "a", timeout=10)
    for _ in range(3):
        s.notify("progress", progressToken=call.id, progress=0, total=[], message=1)
        s.wait(4)
    s.notify("progress", progressToken=call.id, progress=1)
    assert (type(call.outcome), s.seen(Progressed)) == (CallTimeout, [Progressed(call, 0)])


def test_a_cancelled_call_ends_once_and_its_late_reply_is_dropped_quietly(s):
    call = s.do("call_tool", "a")
    request = s.one()
    assert request["params"]["arguments"] == {}
    s.do("cancel", call)
    s.do("cancel", call)
    s.refuse(request, 0)
    assert s.one()["method"] == "notifications/cancelled"
    assert len(s.seen(Failed | Completed | Violation)) == 1


@pytest.mark.parametrize("code", [-32020, -32022, -32042])
def test_a_code_that_the_revision_does_not_define_never_replays_a_call(code):
    s = connected("2025-06-18", capabilities=ASKABLE)
    call = s.do("call_tool", "a")
    s.refuse("tools/call", code, {"elicitations": [{"mode": "url"}]})
    assert (type(call.outcome), s.sent()) == (RemoteError, [])


@pytest.mark.parametrize(
    ("result", "outcome"),
    [
        ({"content": [{"type": "hologram"}], "structuredContent": {"n": 1}}, dict),
        ({"content": [], "isError": True}, dict),
        ({"content": [], "structuredContent": {}}, BadResponse),
        ({"content": []}, BadResponse),
        ({"content": "text"}, BadResponse),
        ({"resultType": ["novel"]}, BadResponse),
    ],
)
def test_results_are_checked_against_the_listing(result, outcome):
    s = connected(NEW, LIVE)
    s.load(tool("a", outputSchema={"type": "object", "required": ["n"]}))
    call = s.do("call_tool", "a")
    s.answer("tools/call", result)
    assert type(call.outcome) is outcome


def test_a_list_that_hangs_only_delays_the_first_call():
    s = connected(OLD, LIVE)
    s.do("call_tool", "a")
    s.wait(5)
    s.do("call_tool", "b")
    assert len(s.sent("tools/call")) == 2


def test_calls_wait_in_order_while_the_server_is_not_reading_up_to_a_limit():
    s = connected(OLD, limits={"running_calls": 1, "waiting_calls": 2})
    s.link.congested = True
    calls = [s.do("call_tool", name) for name in "abcd"]
    s.do("cancel", calls[1])
    assert (type(calls[3].outcome), s.sent()) == (LimitExceeded, [])
    s.link.congested = False
    s.do("resume")
    assert [message["params"]["name"] for message in s.sent()] == ["a", "c"]


@pytest.mark.parametrize(("revision", "outcome"), [("2025-03-26", dict), ("2025-06-18", BadResponse)])
def test_batches_are_taken_in_one_revision(revision, outcome):
    s = connected(revision)
    call = s.do("ping")
    pings = [{"id": name, "method": "ping"} for name in "xy"]
    s.do("receive", [{"jsonrpc": "2.0", **part} for part in [{"id": s.one()["id"], "result": {}}, *pings]])
    assert type(call.outcome) is outcome
    assert [[part["id"] for part in batch] for batch in s.sent()] == ([["x", "y"]] if outcome is dict else [])


def test_the_log_level_is_sent_as_each_era_wants_and_filters_what_arrives():
    old, new = connected(OLD, {"logging": {}}), connected(NEW)
    assert old.one()["params"] == {"level": "info"}
    for s in (old, new):
        s.do("set_log_level", "error")
        call = s.do("call_tool", "a")
        s.notify("message", level="warning", data=1)
        s.notify("message", level="error", data=2, logger="db")
        assert s.seen(Logged) == [Logged("error", 2, "db", call)]
    assert old.one("logging/setLevel")["params"] == {"level": "error"}
    assert new.one()["params"]["_meta"][META + "logLevel"] == "error"


def test_extensions_are_declared_withdrawn_and_can_notify():
    s = connected(NEW, tasks=False)
    for settings, declared in [({"n": 1}, {"extensions": {"com.example/x": {"n": 1}}}), (None, {})]:
        s.client.set_extension("com.example/x", settings)
        s.do("ping")
        assert s.one()["params"]["_meta"][META + "clientCapabilities"] == declared
    s.do("notify", "notifications/com.example/hi", {"n": 1})
    s.do("receive", s.one())
    assert s.seen(Notified) == [Notified("notifications/com.example/hi", {"n": 1})]


@pytest.mark.parametrize(
    "misuse",
    [
        lambda s: s.do("call_tool", "a", [1]),
        lambda s: s.do("call_tool", "a", {"n": float("nan")}),
        lambda s: s.do("call_tool", "a", timeout=0),
        lambda s: s.do("request", None),
        lambda s: s.do("resume_task", 1),
        lambda s: s.do("read_list", "things"),
        lambda s: s.do("set_roots", []),
        lambda s: s.do("set_log_level", ""),
        lambda s: s.do("connection_made"),
    ],
)
def test_misuse_raises_and_changes_nothing(s, misuse):
    with pytest.raises(Misuse):
        misuse(s)
    assert (s.sent(), s.client.deadline()) == ([], None)


@pytest.mark.parametrize(
    ("data", "outcome", "rules"),
    [
        (b'ready\n{"id":2,"result":{}}\r\n', {}, ["noise"]),
        (b'\xef\xbb\xbf{"id":2,"result":{}}\n', {}, []),
        (b'{"id":2.0,"result":{}}\n', {}, []),
        (b'{"id":"2","result":{}}\n', {}, ["quoted-id"]),
        (b'{"id":9,"result":{}}\n{"id":2,"result":{}}\n', {}, ["unknown-id"]),
        (
            b'{"id":2,"result":{"n":1180591620717411303425,"s":"\\ud83d"}}\n',
            {"n": 2**70 + 1, "s": "\ud83d"},
            [],
        ),
        (b'{"jsonrpc":"2.0","id":2,"result":null}\n', None, ["malformed-message"]),
        (b'{"id":2,"result":{"s":"\x92"}}\n', None, ["malformed-message"]),
    ],
)
def test_odd_bytes_never_hang_a_call(data, outcome, rules):
    client, channel = piped()
    call = client.ping(now=0)
    for byte in data:
        channel.receive_data(bytes([byte]), now=0)
    assert type(call.outcome) is BadResponse if outcome is None else call.outcome == outcome
    assert [action.rule for action in client.drain() if isinstance(action, Violation)] == rules


def piped():
    link = PipeClient()
    client = ClientSession({"name": "host"}, seed=b"seed", link=link, revisions=[OLD])
    link.start(client, now=0)
    (channel,) = [action.channel for action in client.drain() if isinstance(action, Open)]
    channel.connection_made(now=0)
    channel.receive_data(b'{"id":1,"result":{"protocolVersion":"2025-11-25"}}\n', now=0)
    return client, channel


@pytest.mark.parametrize(
    "text", [b"Working...", b"\r50% \xff", b"{'a': 1}", b'{"jsonrpc":"2.0","method":"m"}']
)
def test_a_response_behind_stray_text_fails_its_call_soon_and_no_other(text):
    client, channel = piped()
    call, other = client.ping(now=0), client.ping(now=0)
    for now in (0, 4):
        channel.receive_data(text + b'{"jsonrpc":"2.0","id":2,"result":{}}\n', now=now)
    client.handle_timeout(now=5)
    assert type(call.outcome) is BadResponse and "other text in front" in str(call.outcome)
    assert other.outcome is None


@pytest.mark.parametrize(
    ("before", "delay"),
    [(b"", 4), (b'{"jsonrpc":"2.0","id":2,"method":"ping"}\n', 30)],
    ids=["theirs", "ours"],
)
def test_a_log_that_quotes_a_response_does_not_end_a_call(before, delay):
    client, channel = piped()
    call = client.ping(now=0)
    channel.receive_data(before + b'DEBUG {"jsonrpc":"2.0","id":2,"result":{}}\n', now=0)
    client.handle_timeout(now=delay)
    channel.receive_data(b'{"jsonrpc":"2.0","id":2,"result":{"real":true}}\n', now=delay)
    assert call.outcome == {"real": True}


KEYS = ["progressToken", "progress", "level", "uri", "requestId", "taskId", "status", "elicitationId", "mode"]
KEYS += ["tools", "nextCursor", "ttlMs", "resultType", "inputRequests", "requestState", "task", "content"]
KEYS += ["notifications", "pollIntervalMs", "method", "params", "error", "result", "_meta"]
ATOMS = st.sampled_from([None, True, 1, -1.5, 10**400, "", "t", "task", "input_required", "failed", [], {}])
FIELDS = st.dictionaries(st.sampled_from(KEYS), ATOMS | st.dictionaries(st.sampled_from(KEYS), ATOMS))
NOTICES = ["progress", "message", "cancelled", "resources/updated", "tasks", "tasks/status"]
NOTICES += ["subscriptions/acknowledged", "elicitation/complete"]


@given(st.sampled_from(ERAS), FIELDS)
def test_fields_of_any_type_neither_raise_nor_hang_a_call(era, fields):
    s = connected(era, {"tools": {}}, capabilities=ASKABLE)
    calls = [
        s.do("request", "tools/call", {"name": "a"}),
        s.do("resume_task", "t"),
        s.do("read_list", "tools"),
    ]
    for method in NOTICES:
        s.notify(method, **fields)
    s.say(id="q", method="elicitation/create", params=fields)
    s.say(id="r", method=["ping"])
    for id in list(s.requests):
        s.do("receive", {"jsonrpc": "2.0", "id": id, "result": {**DONE, **fields}})
    s.now = 4000
    s.do("handle_timeout")
    assert all(call.outcome is not None for call in calls)


def test_progress_that_is_no_number_is_reported_and_is_no_sign_of_life(s):
    call = s.do("call_tool", "a", timeout=10)
    s.wait(9)
    s.notify("progress", progressToken=call.id, progress="half")
    s.wait(1)
    assert (type(call.outcome), s.seen(Progressed)) == (CallTimeout, [])
    assert s.seen(Violation)[-1].detail == "progress is not a number"


def test_a_server_that_asks_and_never_reads_is_given_up_at_the_limit():
    binding = PipeClient()
    limits = Limits(outbox_bytes=100, connection_bytes=1000, message_bytes=1000)
    client = ClientSession({"name": "host"}, seed=b"seed", link=binding, limits=limits, revisions=[OLD])
    binding.start(client, now=0)
    channel, ready = binding.channel, client.wait_ready(now=0)
    channel.connection_made(now=0)
    channel.receive_data(b'{"jsonrpc":"2.0","id":1,"method":"ping"}\n' * 100, now=0)
    assert channel.aborted and channel.data_to_send(now=0) == b""
    channel.connection_lost("closed", now=0)
    assert "the limit connection_bytes" in str(ready.outcome)
