import pytest

from tests.core.server.transcript import text

from .site import CHANGED, Session, Site, hello, rpc


def join(site, **options):
    stream = site.ask("GET", target="/sse", **options)
    [event] = stream.events.feed(stream.pull())
    assert event.name == "endpoint"
    return stream, event.data.decode()


def test_many_clients_each_hear_their_own_answers_and_every_change():
    site = Site()
    clients = [join(site) for _ in range(50)]
    for number, (_, endpoint) in enumerate(clients):
        assert site.post({**hello("2024-11-05"), "id": number}, target=endpoint).status == 202
    site.change()
    for number, (stream, _) in enumerate(clients):
        response, notice = stream.messages()
        assert (response["id"], notice["method"]) == (number, CHANGED)
    site.assert_empty()


@pytest.mark.parametrize(
    ("public_url", "mount", "base"),
    [(None, "/p", "/p"), ("https://a.example/q/mcp", "/p", "/q"), (None, "/a\nb", "/a%0Ab")],
)
def test_the_endpoint_honours_the_mount_and_the_public_url(public_url, mount, base):
    assert join(Site({"public_url": public_url}), mount=mount)[1].startswith(f"{base}/messages?")


def test_a_call_that_beats_the_handshake_is_told_so_and_the_session_lives():
    site = Site()
    stream, endpoint = join(site)
    site.post(rpc("tools/call", name="t"), target=endpoint)
    assert "not initialized" in stream.error()["message"]
    site.post(hello(), target=endpoint)
    assert "result" in stream.messages()[0]


def test_the_session_ends_with_its_stream_and_is_no_streamable_one():
    site = Site()
    stream, endpoint = join(site)
    site.post(hello(), target=endpoint)
    site.post(rpc("tools/call", name="t"), target=endpoint)
    assert site.post(rpc("ping"), mcp_session_id=endpoint.partition("=")[2]).status == 404
    assert site.post(rpc("ping"), target=f"/messages?session_id={Session(site).id}").status == 404
    stream.leave()
    assert (len(site.aborted), site.post(rpc("ping"), target=endpoint).status) == (1, 404)


def test_a_client_that_lags_loses_no_response_and_is_refused_more():
    site = Site(connection_bytes=5000)
    stream, endpoint = join(site)
    site.post(hello(), target=endpoint)
    for id in range(4):
        site.post(rpc("tools/call", id, name="t"), target=endpoint)
    for call in site.invoked:
        site.respond(call, text("x" * 4000))
    assert [site.post(more, target=endpoint).status for more in (rpc("ping"), [rpc("ping")])] == [503, 503]
    assert stream.methods() == ["response"] * 5
    assert site.post(rpc("ping"), target=endpoint).status == 202
