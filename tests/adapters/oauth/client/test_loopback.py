"""Both adapters, every transport and the command line, on real sockets."""

import concurrent.futures
import json
import os
import subprocess
import sys
import urllib.error

import anyio
import pytest

from mcp_adapters import AuthError, Client, FileCredentials, Limits, OAuth, WorkloadIdentity, threads
from tests.adapters.cli.commands import read_until, run, started

from .loopback import browse, protected, served_issuer, trusting


@pytest.fixture
def issuer():
    with served_issuer() as issuer:
        yield issuer


@pytest.fixture
def url(issuer):
    with protected(trusting(issuer)) as url:
        yield url


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("MCP_SANSIO_CREDENTIALS", str(path := tmp_path / "config" / "credentials.json"))
    return path


def whoami(url, auth, runtime="threads", **options):
    async def main():
        async with Client(url, auth=auth, **options) as client:
            return (await client.call_tool("whoami")).text

    if runtime != "threads":
        return anyio.run(main, backend=runtime)
    with threads.Client(url, auth=auth, **options) as client:
        return client.call_tool("whoami").text


@pytest.mark.parametrize("runtime", ["asyncio", "trio", "threads"])
@pytest.mark.parametrize("transport", ["stateless", "session", "sse", "websocket"])
def test_a_client_logs_in_and_later_refreshes(issuer, url, runtime, transport):
    target = {"sse": url.replace("/mcp", "/sse"), "websocket": url.replace("http", "ws")}.get(transport, url)
    auth, revisions = OAuth(open_browser=browse), ["2025-11-25"] if transport == "session" else None
    for _ in range(2):
        assert whoami(target, auth, runtime, revisions=revisions) == "ada"
        issuer.access.clear()
    assert issuer.grants == ["authorization_code", "refresh_token"]


def test_a_tool_that_needs_more_steps_up_as_the_same_client(issuer, url):
    with threads.Client(url, auth=OAuth(open_browser=browse)) as client:
        assert client.call_tool("erase").text == "ada"
    assert [(one["scope"], one["client_id"]) for one in issuer.logins] == [
        ("read", "client-1"),
        ("read write", "client-1"),
    ]


def test_a_call_with_a_token_leaves_no_reference_cycle(issuer, url, garbage):
    with threads.Client(url, auth=OAuth(open_browser=browse)) as client:
        assert [client.call_tool("whoami", meta={"tidy": n}).text for n in range(3)] == ["ada"] * 3
        assert [params for params in garbage() if "tidy" in params.get("_meta", ())] == []


def test_threads_that_share_a_store_refresh_once(issuer, url):
    auth = OAuth(open_browser=browse)
    auth.login(url)
    issuer.access.clear()
    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        assert set(pool.map(lambda runtime: whoami(url, auth, runtime), ["asyncio", "threads"] * 3)) == {
            "ada"
        }
    assert issuer.grants == ["authorization_code", "refresh_token"]


RACER = """
import sys
from mcp_adapters import FileCredentials, OAuth, threads
with threads.Client(sys.argv[1], auth=OAuth(store=FileCredentials(), interactive=False)) as client:
    print("ready", flush=True)
    input()
    print(client.call_tool("whoami").text)
"""


def test_processes_that_share_a_file_refresh_once(issuer, url, path):
    OAuth(open_browser=browse, store=FileCredentials()).login(url)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    racers = [subprocess.Popen([sys.executable, "-c", RACER, url], **pipes) for _ in range(3)]
    try:
        for racer in racers:
            read_until(racer.stdout, "ready\n")
        issuer.access.clear()
        for racer in racers:
            racer.stdin.write(b"\n")
        assert [racer.communicate(timeout=30)[0] for racer in racers] == [b"ada\n"] * 3
    finally:
        for racer in racers:
            racer.kill()
    assert issuer.grants == ["authorization_code", "refresh_token"]


def test_a_command_that_is_stopped_during_a_refresh_still_stores_the_new_token(issuer, url, path):
    OAuth(open_browser=browse, store=FileCredentials()).login(url)
    issuer.access.clear()
    with started("list", url):
        assert issuer.refreshing.wait(30)
    assert next(iter(issuer.refresh)) in path.read_text()


def test_a_stray_request_does_not_end_the_wait_for_the_redirect(issuer, url):
    def distracted(page):
        address = issuer.approve(page)
        with pytest.raises(urllib.error.HTTPError, match="404") as stray:
            browse(address.replace("state=", "state=x"))
        stray.value.close()
        browse(address)

    assert whoami(url, OAuth(open_browser=distracted)) == "ada"


@pytest.mark.parametrize("scheme", ["http", "ws"])
@pytest.mark.parametrize(
    ("auth", "complaint"),
    [
        (OAuth(open_browser=lambda page: False), "no browser"),
        (OAuth(open_browser=lambda page: None), "login_timeout"),
        (OAuth(interactive=False), "needs a login"),
        (WorkloadIdentity(lambda issuer: 1 / 0), "ZeroDivisionError"),
    ],
)
def test_a_token_that_cannot_be_had_is_an_error_that_says_why(url, scheme, auth, complaint):
    limits = Limits(login_timeout=0.3 if complaint == "login_timeout" else 30)
    with pytest.raises(AuthError, match=complaint):
        whoami(url.replace("http", scheme), auth, limits=limits)


def test_a_web_host_finishes_the_login_in_another_process(issuer, url, path):
    pending = OAuth(redirect_uri="https://app.example/back", interactive=False).begin_login(url)
    finish = (
        "from mcp_adapters import *\n"
        "OAuth(store=FileCredentials()).finish_login(PendingLogin.from_json(input()), input())"
    )
    given = f"{pending.to_json()}\n{issuer.approve(pending.url)}\n"
    subprocess.run([sys.executable, "-c", finish], input=given, text=True, check=True, timeout=30)
    assert whoami(url, OAuth(store=FileCredentials(), interactive=False)) == "ada"


def test_no_token_reaches_a_trace_or_a_log(issuer, url, tmp_path, caplog):
    caplog.set_level(1)
    whoami(url, OAuth(open_browser=browse), trace=tmp_path / "trace")
    written = (tmp_path / "trace").read_text() + caplog.text
    assert "whoami" in written and not any(token in written for token in [*issuer.access, *issuer.refresh])


def test_login_by_pasting_makes_the_other_commands_work_until_logout(issuer, url, path):
    refused = run("call", url, "whoami")
    assert refused.returncode == 1 and f"mcp-sansio login {url}" in refused.stderr
    with started("login", url, "--no-browser") as login:
        page = read_until(login.stderr, "address: ").split("\n\n")[1]
        login.stdin.write(f"{issuer.approve(page)}\n".encode())
        assert login.wait(30) == 0
    assert path.stat().st_mode & 0o777 == 0o600 and path.parent.stat().st_mode & 0o777 == 0o700
    assert run("call", url, "whoami").stdout == "ada\n"
    assert "--scope write" in run("call", url, "erase").stderr
    assert run("logout", url).returncode == 0
    assert json.loads(path.read_text()) == {"version": 1, "records": {}} and len(issuer.revoked) == 1


def test_login_takes_the_redirect_and_remembers_a_registered_client(issuer, url, path):
    os_browser = {"BROWSER": "true", "MCP_SANSIO_CLIENT_SECRET": "hush"}
    with started("login", url, "--client-id", "mine", env=os.environ | os_browser) as login:
        read_until(login.stderr, "\n\n")
        browse(read_until(login.stderr, "\n").strip())
        assert login.wait(30) == 0
    issuer.access.clear()
    assert whoami(url, OAuth(store=FileCredentials(), interactive=False)) == "ada"
    assert [sent["authorization"] for sent in issuer.headers] == ["Basic bWluZTpodXNo"] * 2
