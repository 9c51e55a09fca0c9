import pytest

from mcp_core import Principal
from tests.core.server.transcript import NEW, OLD

from .site import Session, Site, hello, rpc

PUBLIC = {"public_url": "https://mcp.example/tools/mcp"}


@pytest.mark.parametrize(
    ("request_", "status"),
    [
        ({"target": "/mcp/"}, 200),
        ({"target": "/mcp?key=1"}, 200),
        ({"target": "/", "mount": "/mcp"}, 200),
        ({"target": "/"}, 404),
        ({"target": "/mcpx"}, 404),
        ({"target": "/sse"}, 405),
        ({"content_type": "Application/JSON; charset=utf-8"}, 200),
        ({"content_type": "text/plain"}, 415),
        ({"content_type": None}, 415),
        ({"content_encoding": "gzip"}, 415),
        ({"content_length": "33554433"}, 413),
        ({"content_length": "9" * 5000}, 413),
        *[({"host": host}, 200) for host in ("127.0.0.1:1", "[::1]:80", "LOCALHOST", "a.localhost:3")],
        *[({"host": host}, 421) for host in ("mcp.example", "127.0.0.1.example", "localhost.example", None)],
        *[({"host": host}, 421) for host in ("localhost:1@a.example", "a.example/.localhost", "[::1")],
        *[({"origin": origin}, 200) for origin in ("http://localhost:5173", "https://[::1]")],
        *[({"origin": o}, 403) for o in ("https://a.example", "null", "", "http://localhost@a.example")],
        *[({name: ["localhost"] * 2}, 400) for name in ("host", "origin", "mcp_name", "mcp_session_id")],
    ],
    ids=lambda value: str(value)[:50],
)
def test_a_head_gets_its_status_and_only_a_good_one_gets_a_session(request_, status):
    site = Site()
    visit = site.post(hello(), **request_)
    assert (visit.status, len(site.http.sessions)) == (status, status == 200)
    assert ("result" if status == 200 else "error") in visit.messages()[0]
    site.assert_empty()


@pytest.mark.parametrize(
    ("accept", "status", "kind"),
    [
        (None, 200, "application/json"),
        ("*/*", 200, "application/json"),
        ("application/*", 200, "application/json"),
        ("application/json", 200, "application/json"),
        (["text/html", "Application/JSON;q=0.5"], 200, "application/json"),
        ("text/event-stream", 200, "text/event-stream"),
        ("*/*, application/json;q=0", 200, "text/event-stream"),
        ('text/html;a="b,application/json,c"', 406, "application/json"),
        ('application/json;a="b;q=0;c"', 200, "application/json"),
        ("text/html", 406, "application/json"),
        ("*/*;q=0.0", 406, "application/json"),
    ],
)
def test_the_answer_has_an_accepted_form_in_both_eras(accept, status, kind):
    site = Site()
    for visit in (site.post(hello(), accept=accept), site.modern("tools/list", {"accept": accept})):
        assert (visit.status, visit.headers["content-type"], visit.methods()) == (status, kind, ["response"])


def test_another_method_is_told_which_are_allowed():
    visit = Site().ask("PUT")
    assert (visit.status, visit.headers["allow"]) == (405, "GET, POST, DELETE")


def test_a_strange_host_is_told_the_setting_that_admits_it():
    assert "public_url" in Site().post(hello(), host="mcp.example").error()["message"]
    site = Site(PUBLIC)
    assert site.post(hello(), host="mcp.example", origin="https://mcp.example").status == 200
    assert site.post(hello(), host="mcp.example", origin="http://mcp.example").status == 403
    assert site.post(hello(), host="other.example").status == 421
    assert site.post(hello()).status == 200


def test_only_listed_origins_get_cors_headers_and_they_get_them_on_errors_too():
    site, origin = Site({"allowed_origins": ["https://App.example/"]}), "https://app.example"
    asked = site.ask("OPTIONS", origin=origin, access_control_request_headers="mcp-param-a")
    assert (asked.status, asked.headers["access-control-allow-headers"]) == (204, "mcp-param-a")
    for visit in (asked, site.post(hello(), origin=origin), site.post(b"{", origin=origin)):
        assert visit.headers["access-control-allow-origin"] == origin
        assert "mcp-session-id" in visit.headers["access-control-expose-headers"]
    for other, status in (("https://b.example", 403), ("http://localhost:1", 204)):
        visit = site.ask("OPTIONS", origin=other)
        assert (visit.status, "access-control-allow-origin" in visit.headers) == (status, False)


@pytest.mark.parametrize(
    ("body", "code", "id"),
    [(b"", -32700, None), (b'{"id":7,"method":', -32700, 7), (b"3", -32600, None), (b"[]", -32600, None)],
)
def test_a_malformed_body_is_a_400_that_spoils_only_itself(body, code, id):
    session = Session()
    visit = session.post(body)
    [message] = visit.messages()
    assert (visit.status, message["error"]["code"], message.get("id")) == (400, code, id)
    assert session.post(rpc("ping")).status == 200


@pytest.mark.parametrize("method", ["POST", "GET", "DELETE"])
def test_a_session_must_be_named_known_and_ones_own(method):
    session = Session()
    site, ping = session.site, rpc("ping")
    assert site.ask(method, ping).status == 400
    assert site.ask(method, ping, mcp_session_id="old").status == 404
    assert session.ask(method, ping, principal=Principal("other")).status == 404
    assert session.ask(method, ping, mcp_protocol_version="1999-01-01").status == 400
    assert list(site.http.sessions) == [session.id]


def test_a_get_must_accept_events():
    assert Session().ask("GET", accept="application/json").status == 406


def test_a_server_with_no_handshake_era_has_no_sessions():
    site = Site(revisions=[NEW])
    assert [site.ask(method).status for method in ("GET", "DELETE")] == [405, 405]
    visit = site.post(hello())
    assert (visit.status, visit.error()["data"]["supported"]) == (400, [NEW])
    assert "mcp-session-id" not in visit.headers
    assert not site.http.sessions


def test_a_server_with_no_stateless_era_answers_the_probe_as_an_old_one():
    visit = Site(revisions=[OLD]).modern("server/discover")
    assert (visit.status, visit.error()["code"]) == (400, -32600)


def test_bodies_are_limited_alone_and_together():
    site = Site(message_bytes=1000, upload_bytes=1500)
    assert site.open().send(b" " * 1001).status == 413
    first, second = site.open().send(b" " * 900), site.open().send(b" " * 900)
    assert (first.status, second.status) == (None, 503)
    assert "upload_bytes" in second.error()["message"]
    first.leave()
    assert site.post(hello()).status == 200
    site.assert_empty()


def test_a_body_that_stalls_gives_its_share_of_the_budget_back():
    site = Site()
    visit = site.open().send(b"{")
    site.wait(59)
    visit.send(b" ")
    site.wait(59)
    assert visit.status is None
    site.wait(1)
    assert (visit.status, site.http.uploading) == (408, 0)


def test_a_body_that_ends_during_the_drain_is_refused():
    site = Site()
    visit = site.open().send(b'{"jsonrpc":"2.0","id":1,"method":"initialize"}')
    site.http.finish(now=0)
    visit.channel.receive_eof(now=0)
    assert (visit.status, site.post(hello()).status, site.http.sessions) == (503, 503, {})
