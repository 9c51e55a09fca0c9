import functools
import json
import re
import subprocess
import sys
import time

import anyio
import pytest

from mcp_adapters import McpError, Principal, Protection, threads
from tests.core.oauth.server.guarded import ISSUER

from .hosts import HOSTS, call, hosted, post, response


def verify(token):
    if token == "s3cret-that-breaks":
        raise RuntimeError(f"no database for {token}")
    if token == "brief":
        return Principal("alice", expires_at=time.time() + 0.3)
    return {"a": Principal("alice", scopes="write"), "b": Principal("bob")}.get(token)


@pytest.fixture(scope="module", params=HOSTS)
def site(request):
    with hosted(request.param, Protection(verify, authorization_servers=ISSUER, cache_ttl=0)) as url:
        yield request.param, url


def test_a_token_decides_who_calls_and_what_they_may_do(site):
    _, url = site
    assert [call(url, token) for token in ("a", "b", "c", None)] == ["alice", "bob", 401, 401]
    assert [call(url, token, "erase") for token in "ab"] == ["erased", 403]


def test_the_challenge_points_at_metadata_that_is_there(site):
    _, url = site
    with post(url, None, "tools/list") as refused:
        [named] = re.findall('resource_metadata="(.*?)"', refused.headers["www-authenticate"])
    with response("GET", named) as found:
        assert json.load(found)["resource"] == url


def test_a_verifier_that_fails_is_a_503_and_its_token_is_not_logged(site, caplog):
    assert call(site[1], "s3cret-that-breaks") == 503
    assert call(site[1], "a") == "alice"  # By now, the complaint has been performed.
    assert "RuntimeError at " in caplog.text
    assert "s3cret" not in caplog.text


def test_a_refusal_does_not_wait_for_the_body(site):
    headers = {"content-type": "application/json", "content-length": "30000000", "authorization": "Bearer c"}
    with response("POST", site[1], None, headers) as refused:
        assert refused.status == 401


def test_a_listen_ends_with_its_token(site):
    with post(site[1], "brief", "subscriptions/listen", notifications={"toolsListChanged": True}) as stream:
        assert b"acknowledged" in stream.read()


def test_the_older_transports_and_websockets_are_protected_too(site):
    host, url = site
    targets = [url, url.replace("/mcp", "/sse")] + [url.replace("http", "ws")] * (host != "wsgi")
    for target in targets:
        client = functools.partial(threads.Client, target, revisions=["2025-11-25"], proxy=False)
        with client(headers={"Authorization": "Bearer b"}) as bob:
            assert bob.call_tool("whoami").text == "bob"
            with pytest.raises(McpError, match="scopes write"):
                bob.call_tool("erase")
        with pytest.raises(McpError, match="401"), client(headers={"Authorization": "Bearer c"}) as nobody:
            nobody.tools()


async def verify_later(token):
    await anyio.sleep(0.001)
    return verify(token)


@pytest.mark.parametrize("host", ["asyncio", "trio"])
def test_a_verifier_can_be_async_or_return_a_coroutine(host):
    with hosted(host, Protection(verify_later, lambda token: verify_later(token.lower()))) as url:
        assert [call(url, token) for token in ("a", "B", "c", "s3cret-that-breaks")] == [
            "alice",
            "bob",
            401,
            503,
        ]


def test_without_a_loop_an_async_verifier_refuses_everybody_and_the_log_says_why(caplog):
    with hosted("threads", Protection(verify_later)) as url:
        assert call(url, "a") == 503
    assert "use a plain def" in caplog.text


def test_what_is_not_used_is_not_imported():
    program = """
import sys
from mcp_adapters import Server
from mcp_core.http import HttpServer
HttpServer(Server("s")._new_hub())
assert "mcp_core.oauth.server" not in sys.modules
from mcp_adapters import Protection, StaticTokens
Protection(StaticTokens({"a" * 16: "a"}))
assert not {"jwt", "cryptography"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_token_expires_while_the_machine_sleeps(monkeypatch):
    monkeypatch.setattr("mcp_adapters.app.runtime._CLOCK_CHECK", 0.01)
    clock, principal = time.time, Principal("alice", expires_at=time.time() + 3600)
    with hosted("asyncio", Protection(lambda token: principal)) as url:
        assert call(url, "a") == "alice"
        monkeypatch.setattr(time, "time", lambda: clock() + 7200)
        assert any(call(url, "a") == 401 for _ in range(2000))
