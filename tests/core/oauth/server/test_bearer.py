import json

import pytest
from wsproto.connection import Connection, ConnectionType
from wsproto.events import CloseConnection, TextMessage

from mcp_core import Entry, Principal, Provided
from mcp_core.bindings.http_server.pages import Page
from mcp_core.oauth.server import JwtVerifier, Protection
from mcp_core.server.rounds import InputRequired
from tests.core.bindings.http_server.site import CHANGED, hello, raw, rpc, stateless
from tests.core.bindings.http_server.test_legacy_sse import join
from tests.core.bindings.http_server.test_websocket import HANDSHAKE
from tests.core.server.transcript import CAPABLE, CONFIRM, KEY, OLD, YES, Wire, text, tool

from .guarded import ALICE, ISSUER, PUBLIC, WALL, Guarded, bearer, challenge, token

WELL_KNOWN = "/.well-known/oauth-protected-resource"
AS_ALICE = bearer(token())
STRANGERS = pytest.mark.parametrize("stranger", [bearer(token(sub="bob")), bearer(token(client_id="other"))])
BRIEFLY = bearer(token(exp=WALL + 100))


def scoped(**options):
    return Guarded(Protection(JwtVerifier(ISSUER), scopes=["read"], **options))


def session(site, revision=OLD, who=AS_ALICE):
    return {"mcp_session_id": site.post(hello(revision), **who).headers["mcp-session-id"]}


class WebSocket:
    def __init__(self, site, who):
        self.frames, self.socket = Connection(ConnectionType.CLIENT), site.connect(raw(**HANDSHAKE, **who))
        assert self.socket.pull().startswith(b"HTTP/1.1 101")
        assert "result" in self.ask(hello())[0]

    def ask(self, message):
        self.socket.send(self.frames.send(TextMessage(json.dumps(message))))
        return self.read()

    def read(self):
        self.frames.receive_data(self.socket.pull())
        return [json.loads(e.data) if type(e) is TextMessage else type(e) for e in self.frames.events()]


# Challenges and metadata.


@pytest.mark.parametrize("line", ["POST /mcp", "GET /mcp", "DELETE /mcp", "GET /sse", "POST /messages"])
@pytest.mark.parametrize("authorization", [None, "Basic YTpi"])
def test_with_no_token_every_endpoint_says_where_to_get_one(line, authorization):
    method, path = line.split()
    visit = scoped().open(method, f"{path}?access_token={token(scope='read')}", authorization=authorization)
    metadata = f"https://mcp.example{WELL_KNOWN}{'/mcp' if path == '/mcp' else '/sse'}"
    assert (visit.status, challenge(visit)) == (401, {"scope": "read", "resource_metadata": metadata})


@pytest.mark.parametrize("header", ["Bearer", "Bearer a b", "Bearer é", ["Bearer a", "Bearer b"]])
def test_a_malformed_header_is_a_400(header):
    assert Guarded().open(authorization=header).status == 400


def test_the_scheme_has_no_case_and_a_preflight_needs_no_token():
    assert Guarded().modern("tools/list", {"authorization": f"bEARER  {token()}"}).status == 200
    assert Guarded().open("OPTIONS").status == 204


@pytest.mark.parametrize("path", ["", "/mcp", "/mcp/"])
def test_the_metadata_is_public(path):
    assert scoped().ask("GET", target=WELL_KNOWN + path).messages() == [
        {
            "resource": PUBLIC,
            "authorization_servers": [ISSUER],
            "bearer_methods_supported": ["header"],
            "resource_name": "s",
            "scopes_supported": ["read"],
        }
    ]


@pytest.mark.parametrize(
    ("public", "mount", "endpoint", "resource"),
    [
        ("", "", "/mcp", "/mcp"),
        ("/mcp", "", "/sse", "/sse"),
        ("", "/p", "/mcp", "/p/mcp"),
        ("/p/mcp", "/p", "/mcp", "/p/mcp"),
        ("/p/mcp", "", "/sse", "/p/sse"),
        ("/p/", "/p", "/", "/p"),
    ],
)
def test_a_challenge_leads_to_a_resource_whose_tokens_are_accepted(public, mount, endpoint, resource):
    origin, prefix = "https://mcp.example", "/p" if "/p" in resource else ""
    site = Guarded(public_url=origin + public)
    named = challenge(site.open("GET", endpoint, mount))["resource_metadata"]
    assert named.startswith(origin + prefix + WELL_KNOWN)
    [document] = site.ask("GET", target=named.removeprefix(origin + prefix), mount=mount).messages()
    assert document["resource"] == origin + resource
    assert site.post(hello(), mount=mount, **bearer(token(aud=origin + resource))).status == 200
    assert site.post(hello(), mount=mount, **bearer(token(aud=origin + "/q/mcp"))).status == 401


def test_behind_a_prefix_the_standard_path_is_served_for_a_router_that_sends_it():
    visit = Guarded(public_url="https://mcp.example/p/mcp").ask("GET", target=f"{WELL_KNOWN}/p/mcp")
    assert visit.messages()[0]["resource"] == "https://mcp.example/p/mcp"


def test_with_no_authorization_server_there_is_no_metadata_to_point_at():
    site = Guarded(Protection(lambda token: None), None)
    assert challenge(site.open()) == {"realm": "mcp"}
    assert site.ask("GET", target=WELL_KNOWN).status == 404


def test_a_page_is_behind_the_protection_unless_it_is_public():
    site = Guarded()
    for path, public in (("/open", True), ("/shut", False)):
        site.http.pages[path] = Page(lambda exchange: exchange.respond(200, b"ok", "text/plain"), public)
    asked = [("GET", "/open", {}), ("HEAD", "/open", {}), ("GET", "/shut", {}), ("GET", "/shut", AS_ALICE)]
    assert [site.ask(method, target=path, **who).status for method, path, who in asked] == [
        200,
        200,
        401,
        200,
    ]
    assert site.post(hello(), target="/open").status == 405
    assert site.connect(raw(**{**HANDSHAKE, "line": "GET /open HTTP/1.1"})).statuses() == [404]


# Scopes.


def test_a_challenge_names_all_the_scopes_that_a_request_needs():
    site = scoped()
    for scope, name, needed in (("write", "t", "read"), ("read", "write", "read write")):
        visit = site.modern("tools/call", bearer(token(scope=scope)), name=name)
        assert (visit.status, challenge(visit)["error"]) == (403, "insufficient_scope")
        assert challenge(visit)["scope"] == needed
    assert site.invoked == []


def test_a_broad_scope_implies_narrow_ones():
    site = scoped(implies={"admin": ["write"], "write": ["read", "admin"]})
    site.modern("tools/call", bearer(token(scope="admin")), name="write")
    assert site.invoked[0].principal.scopes == {"admin", "write", "read"}


def test_nothing_of_a_batch_runs_if_one_call_lacks_a_scope_and_a_better_token_fits_the_session():
    site = Guarded()
    mine = session(site, "2025-03-26")
    batch = [7, rpc("tools/call", 1, name="t"), rpc("tools/call", 2, name="write")]
    assert (site.post(batch, **mine, **AS_ALICE).status, site.invoked) == (403, [])
    site.post(batch, **mine, **bearer(token(scope="write")))
    assert len(site.invoked) == 2
    assert site.post(batch[2], **mine, **AS_ALICE).status == 403


@pytest.mark.parametrize("handshake", [False, True])
def test_a_provided_tool_is_refused_with_the_same_challenge_as_a_registered_one(handshake):
    site = scoped()
    site.hub.set_provider("p", "tools", "p", now=site.now)
    who = bearer(token(scope="read"))
    if handshake:
        visit = site.post(rpc("tools/call", name="row"), **session(site, who=who), **who)
    else:
        visit = site.modern("tools/call", who, name="row")
    site.respond(site.invoked.pop(), Provided(Entry("tools", tool("row").item, scopes="write")))
    assert (visit.status, challenge(visit)["scope"], site.invoked) == (403, "read write", [])


def test_scopes_hold_over_legacy_sse():
    site = Guarded()
    _, endpoint = join(site, **bearer(token(scope="write")))
    site.post(hello(), target=endpoint, **AS_ALICE)
    visit = site.post(rpc("tools/call", name="write"), target=endpoint, **AS_ALICE)
    assert (visit.status, challenge(visit)["scope"], site.invoked) == (403, "write", [])


def test_scopes_hold_over_a_websocket_which_has_no_status_to_give():
    site = Guarded()
    [reply] = WebSocket(site, AS_ALICE).ask(rpc("tools/call", name="write"))
    assert (reply["error"]["data"], site.invoked) == ({"error": "insufficient_scope", "scope": "write"}, [])
    WebSocket(site, bearer(token(scope="write"))).ask(rpc("tools/call", name="write"))
    assert site.invoked[0].principal.subject == "alice"


def test_scopes_do_not_apply_to_a_pipe_with_no_principal():
    assert Wire(OLD, Guarded()).start(name="write").principal is None


# What belongs to a principal.


@STRANGERS
def test_a_session_and_its_streams_are_not_found_by_another(stranger):
    site = Guarded()
    mine = session(site)
    stream = site.post(rpc("tools/call", name="t"), **mine, **AS_ALICE)
    site.wait(1)
    stream.messages()
    stream.leave()
    resume = {"last_event_id": stream.events.last_id}
    site.respond(site.invoked[0], text("for alice"))
    for method, headers in (("POST", {}), ("GET", {}), ("GET", resume), ("DELETE", {})):
        assert site.ask(method, rpc("ping"), **mine, **headers, **stranger).status == 404
    assert site.ask("GET", **session(site, who=stranger), **resume, **stranger).status == 410
    assert site.ask("GET", **mine, **resume, **AS_ALICE).messages()[0]["result"] == text("for alice")


@STRANGERS
def test_a_legacy_session_is_not_found_by_another(stranger):
    site = Guarded()
    _, endpoint = join(site, **AS_ALICE)
    assert [site.post(hello(), target=endpoint, **who).status for who in (stranger, AS_ALICE)] == [404, 202]


@STRANGERS
def test_a_task_is_not_found_by_another_in_either_era(stranger):
    site = Guarded()
    site.put(tool(execution={"taskSupport": "optional"}))
    created = site.post(rpc("tools/call", name="t", task={}), **session(site), **AS_ALICE).messages()[-1]
    id = created["result"]["task"]["taskId"]
    meta = {KEY + "clientCapabilities": {**CAPABLE, "extensions": {KEY + "tasks": {}}}}

    def answers(method, who):
        new = site.modern(method, {**who, "mcp_name": id}, meta=meta, taskId=id)
        old = site.post(rpc(method, taskId=id), **session(site, who=who), **who)
        return [visit.messages()[-1].get("error", {}).get("code") for visit in (new, old)]

    assert answers("tasks/get", stranger) == answers("tasks/cancel", stranger) == [-32602, -32602]
    assert WebSocket(site, stranger).ask(rpc("tasks/list"))[0]["result"]["tasks"] == []
    assert (answers("tasks/get", AS_ALICE), site.aborted) == ([None, None], [])


@STRANGERS
def test_sealed_state_opens_only_for_its_owner_with_whichever_token(stranger):
    site = Guarded()
    first = site.modern("tools/call", AS_ALICE, name="t")
    site.respond(site.invoked.pop(), InputRequired({"q": CONFIRM}, "mine"))
    again = {"requestState": first.messages()[0]["result"]["requestState"], "inputResponses": {"q": YES}}
    assert site.modern("tools/call", stranger, name="t", **again).error()["code"] == -32602
    site.modern("tools/call", BRIEFLY, name="t", **again)
    assert [call.state for call in site.invoked] == ["mine"]


# Expiry.


def test_standing_streams_end_with_their_token():
    site = Guarded(peer_timeout=1000)
    mine = session(site)
    streams = [
        site.ask("GET", **mine, **BRIEFLY),
        site.modern("subscriptions/listen", BRIEFLY, notifications={"toolsListChanged": True}),
        join(site, **BRIEFLY)[0],
    ]
    site.wait(99)
    assert not any(stream.channel.finished for stream in streams)
    site.wait(1)
    site.change()
    assert all(stream.channel.finished and CHANGED not in stream.methods() for stream in streams)
    assert list(site.http.sessions) == [mine["mcp_session_id"]]
    assert site.ask("GET", **mine, **AS_ALICE).methods() == [CHANGED]
    site.assert_empty()


def test_a_fresh_token_in_a_post_keeps_a_legacy_stream_open():
    site = Guarded(peer_timeout=1000)
    stream, endpoint = join(site, **BRIEFLY)
    site.post(hello(), target=endpoint, **bearer(token(exp=WALL + 200)))
    site.wait(199)
    assert not stream.channel.finished
    site.wait(1)
    assert stream.channel.finished


def test_a_websocket_takes_no_call_after_its_token_expires_and_then_closes():
    site = Guarded(heartbeat=1000, peer_timeout=1000)
    socket = WebSocket(site, BRIEFLY)
    socket.ask(rpc("tools/call", 1, name="t"))
    site.wait(100)
    assert "error" in socket.ask(rpc("tools/call", 2, name="t"))[0]
    [call] = site.invoked
    site.respond(call, text())
    assert socket.read() == [{"jsonrpc": "2.0", "id": 1, "result": text()}, CloseConnection]
    site.assert_empty()


def test_a_call_that_was_let_in_outlives_its_token():
    site = Guarded()
    visit = site.modern("tools/call", BRIEFLY, name="t")
    site.wait(30)
    for _ in range(3):
        visit.pull()
        site.wait(30)
    site.respond(site.invoked[0], text())
    assert visit.messages()[0]["result"]["content"] == text()["content"]


# While a token is being checked.


def waiting(principal):
    site = Guarded(Protection(lambda token: principal))
    site.issuer_state = "silent"
    return site


def decide(site):
    site.issuer_state = "up"
    site.settle()


@pytest.mark.parametrize(("principal", "statuses"), [(ALICE, [100, 200]), (None, [401])])
def test_a_body_is_neither_invited_nor_read_before_the_token_is_checked(principal, statuses):
    site = waiting(principal)
    head, blank, body = raw(hello(), expect="100-continue", **bearer("x")).partition(b"\r\n\r\n")
    socket = site.connect(head + blank + body[:10])
    assert (socket.channel.wants_data, socket.pull(), site.http.uploading) == (False, b"", 0)
    decide(site)
    assert socket.channel.wants_data
    assert socket.send(body[10:]).statuses() == statuses
    site.assert_empty()


def test_the_body_of_a_refused_request_is_not_kept():
    site = Guarded()
    socket = site.connect(raw(content_length=30_000_000)).send(b"x" * 1_000_000)
    assert (socket.statuses(), site.http.uploading) == ([401], 0)


def test_each_request_on_a_connection_is_judged_by_its_own_token():
    site = Guarded(Protection({"a": ALICE, "b": Principal("bob")}.get, cache_ttl=0))
    message, headers = stateless("tools/list")
    lists = [raw(message, **headers, **bearer(name)) for name in "ab"]
    empty = [raw(line="DELETE /mcp HTTP/1.1", content_length=None, **who) for who in (bearer("c"), {})]
    socket = site.connect(b"".join([lists[0], *empty, lists[1]]))
    for _ in range(4):
        socket.pull()
    assert socket.statuses() == [200, 401, 401, 200]


@pytest.mark.parametrize(("principal", "status"), [(ALICE, b"101"), (None, b"401")])
def test_a_websocket_is_not_accepted_before_the_token_is_checked(principal, status):
    site = waiting(principal)
    socket = site.connect(raw(**HANDSHAKE, **bearer("x")))
    assert socket.pull() == b""
    decide(site)
    assert socket.pull().split()[1] == status


def test_nothing_runs_for_a_client_that_left_before_the_token_is_checked():
    site = waiting(ALICE)
    site.modern("tools/call", bearer("x"), name="t").leave()
    decide(site)
    assert site.invoked == []
    site.assert_empty()


def test_a_body_that_came_with_its_head_waits_for_the_principal_on_its_token():
    site = Guarded()
    site.issuer_state = "silent"
    message, headers = stateless("tools/call", name="t")
    socket = site.connect(raw(message, **headers, **AS_ALICE))
    assert (site.invoked, socket.channel.wants_data) == ([], False)
    site.issuer_state = "up"
    site.wait(0)
    assert [call.principal.subject for call in site.invoked] == ["alice"]
