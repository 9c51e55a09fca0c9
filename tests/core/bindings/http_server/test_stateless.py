import pytest

from tests.core.server.transcript import KEY, NEW, OLD, text, tool

from .site import CHANGED, Site, rpc

ROUTED = {"type": "object", "properties": {"a": {"type": "string", "x-mcp-header": "A"}}}
TOOLS = {"toolsListChanged": True}


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, None),
        ({"mcp_param_a": "=?base64?eA==?=", "mcp_name": "=?base64?dA==?="}, None),
        ({"mcp_session_id": "stale", "last_event_id": "1-1", "mcp_param_other": "1"}, None),
        *[
            ({name: value}, 400)
            for name in ("mcp_method", "mcp_name", "mcp_param_a")
            for value in (None, "y")
        ],
        *[({"mcp_protocol_version": version}, 400) for version in (None, OLD, "2999-01-01")],
        ({"mcp_name": ["t", "t"]}, 400),
        ({"mcp_param_a": "=?base64?!?="}, 400),
        ({"mcp_param_a": "\xe9"}, 400),
    ],
    ids=str,
)
def test_a_call_runs_only_if_its_headers_agree_with_its_body(headers, status):
    site = Site()
    site.put(tool(inputSchema=ROUTED))
    visit = site.modern("tools/call", {"mcp_param_a": "x", **headers}, name="t", arguments={"a": "x"})
    assert (visit.status, len(site.invoked)) == (status, status is None)
    if status:
        assert visit.error()["code"] == -32020
    site.assert_empty()


def test_errors_have_the_statuses_of_the_revision():
    site, future = Site(), "2999-01-01"
    unknown = site.modern(
        "tools/list", {"mcp_protocol_version": future}, meta={KEY + "protocolVersion": future}
    )
    visits = [
        unknown,
        site.modern("ping"),
        site.modern("tools/list", meta={KEY + "clientCapabilities": None}),
        site.post(rpc("tools/list"), mcp_protocol_version=NEW, mcp_method="tools/list"),
        site.post({"jsonrpc": "2.0", "id": 1, "result": {}}, mcp_protocol_version=NEW),
        site.post([rpc("tools/list")], mcp_protocol_version=NEW),
        site.modern("tools/call", name="absent"),
        site.ask("GET", mcp_protocol_version=NEW),
        site.modern("subscriptions/listen", {"accept": "application/json"}, notifications=TOOLS),
    ]
    assert [visit.status for visit in visits] == [400, 404, 400, 400, 400, 400, 200, 405, 406]
    assert [visit.error()["code"] for visit in visits[:4]] == [-32022, -32601, -32602, -32602]
    assert not site.http.sessions


@pytest.mark.parametrize("wait", [0, 2])
def test_leaving_cancels_that_call_alone_and_a_notice_cancels_none(wait):
    site = Site()
    leaver, stayer = (site.modern("tools/call", name="t") for _ in range(2))
    site.wait(wait)
    leaver.leave()
    assert (
        site.post(rpc("notifications/cancelled", None, requestId=1), mcp_protocol_version=NEW).status == 202
    )
    assert site.aborted == site.invoked[:1]
    site.respond(site.invoked[1], text())
    assert stayer.methods() == ["response"]
    assert b"id:" not in stayer.data
    site.assert_empty()


@pytest.mark.parametrize("accept", ["application/json, text/event-stream", "*/*"])
def test_notices_travel_on_a_listen_and_on_nothing_else(accept):
    site = Site()
    listen = site.modern("subscriptions/listen", {"accept": accept}, notifications=TOOLS)
    assert listen.methods() == ["notifications/subscriptions/acknowledged"]
    visit = site.modern("tools/call", name="t")
    site.put(tool("new"))
    site.respond(site.invoked[0], text())
    site.wait(1)
    assert (visit.methods(), listen.methods()) == (["response"], [CHANGED])
    site.wait(15)
    assert listen.pull() == b":\n\n"
    site.http.finish(now=site.now)
    assert (listen.methods(), listen.closed) == (["response"], True)
    site.assert_empty()


def test_a_call_whose_client_lets_notifications_pile_up_is_cancelled():
    site = Site(connection_bytes=5000)
    visit = site.modern("tools/call", name="t")
    for _ in range(10):
        site.notify(site.invoked[0], 1000)
    visit.pull()
    assert site.aborted == site.invoked
    site.assert_empty()


def test_a_client_that_takes_only_json_gets_its_result_and_no_progress():
    site = Site()
    visit = site.modern("tools/call", {"accept": "application/json"}, name="t", meta={"progressToken": "p"})
    site.progress(site.invoked[0], 1)
    site.respond(site.invoked[0], {"content": []})
    assert (visit.methods(), visit.channel.streaming) == (["response"], False)


def test_a_server_with_no_sessions_names_its_revision_to_an_older_client():
    visit = Site(revisions=[NEW]).post(rpc("tools/list"))
    assert (visit.status, visit.error()["data"]["supported"]) == (400, [NEW])


@pytest.mark.parametrize(("in_pieces", "counts"), [(False, [4, 6, 0, 0]), (True, [4, 4, 2, 0])])
def test_a_finished_exchange_gives_all_the_rest_unless_its_driver_takes_pieces(in_pieces, counts):
    site = Site()
    visit = site.modern("tools/call", name="t")
    visit.channel.in_pieces = in_pieces
    [call] = site.invoked
    for _ in range(10):
        site.notify(call, 500_000)
    pieces = [visit.take()]
    site.respond(call, text())
    pieces += [visit.take() for _ in range(3)]
    assert [piece.count(b"x/note") for piece in pieces] == counts
    assert b'"result"' in pieces[3 if in_pieces else 1]
