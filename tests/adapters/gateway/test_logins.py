"""A backend that needs OAuth."""

import pytest

from mcp_adapters import FileCredentials, Gateway, OAuth, threads
from mcp_core import ProtocolError, RemoteError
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
