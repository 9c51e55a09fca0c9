"""A backend that needs OAuth."""

import pytest

from mcp_adapters import FileCredentials, Gateway, OAuth, threads
from mcp_core import ProtocolError, RemoteError
from tests.adapters.cli.commands import read_until, run, started
from tests.adapters.oauth.client.loopback import browse, protected, served_issuer, trusting

from .running import get, http_gateway, save, states, wait_for


@pytest.fixture
def issuer():
    with served_issuer() as issuer:
        yield issuer


def test_a_backend_comes_up_once_its_login_is_stored_and_refreshes_it(tmp_path, issuer):
    with protected(trusting(issuer)) as far, http_gateway(save(tmp_path / "h.json", far={"url": far})) as url:
        wait_for(lambda: "needs a login" in get(url, "/health")[1])
        OAuth(open_browser=browse, store=FileCredentials()).login(far)
        wait_for(lambda: states(url) == {"far": "up"})
        issuer.access.clear()
        with threads.Client(url) as client:
            assert client.call_tool("far__whoami").text == "ada"
    assert issuer.grants == ["authorization_code", "refresh_token"]


@pytest.mark.parametrize("source", ["flags", "entry", "oauth object"])
def test_the_options_of_a_login_reach_the_issuer_and_hold_for_the_gateway(tmp_path, issuer, source):
    del issuer.metadata["code_challenge_methods_supported"]
    issuer.metadata["scopes_supported"] = ["offline_access"]
    params = {"access_type": "offline", "prompt": None}
    options = {"assume_pkce": True, "send_resource": False, "authorize_params": params}
    flags = "--assume-pkce --no-send-resource --authorize-param access_type=offline --authorize-param prompt"
    with protected(trusting(issuer)) as far:
        entry = {"flags": {}, "entry": options, "oauth object": {"oauth": options}}[source]
        config = save(tmp_path / "h.json", far={"url": far, **entry})
        arguments = [far, *flags.split()] if source == "flags" else ["far", "--config", str(config)]
        with started("login", "--no-browser", *arguments) as login:
            page = read_until(login.stderr, "address: ").split("\n\n")[1]
            login.stdin.write(f"{issuer.approve(page)}\n".encode())
            assert login.wait(30) == 0
        issuer.access.clear()
        with threads.Client(Gateway(config)) as client:
            assert client.call_tool("far__whoami").text == "ada"
    assert issuer.logins[0]["access_type"] == "offline" and issuer.grants[-1] == "refresh_token"
    assert not any(sent.keys() & {"resource", "prompt"} for sent in issuer.logins + issuer.forms)


def test_an_entry_cannot_replace_what_protects_a_login(tmp_path):
    config = save(tmp_path / "h.json", far={"url": "http://127.0.0.1:1/", "authorize_params": {"state": "x"}})
    refused = run("login", "far", "--config", str(config))
    assert refused.returncode == 2 and "authorize_params cannot set state" in refused.stderr


def test_an_entry_can_do_without_the_stored_login(issuer):
    with protected(trusting(issuer)) as far:
        OAuth(open_browser=browse, store=FileCredentials()).login(far)
        servers = {"with": {"url": far}, "without": {"url": far, "oauth": False}}
        with threads.Client(Gateway({"servers": servers})) as client:
            assert {tool.name.partition("__")[0] for tool in client.tools()} == {"with"}


def test_a_stored_token_that_the_backend_quotes_reaches_no_client(issuer):
    async def blurt() -> str:
        raise ProtocolError(1, f"Upstream refused {next(iter(issuer.access))}")

    with protected(trusting(issuer), tools=[blurt]) as far:
        OAuth(open_browser=browse, store=FileCredentials()).login(far)
        gateway = Gateway({"servers": {"far": {"url": far}}})
        with threads.Client(gateway) as client, pytest.raises(RemoteError, match=r"refused \[hidden\]"):
            client.call_tool("far__blurt")
