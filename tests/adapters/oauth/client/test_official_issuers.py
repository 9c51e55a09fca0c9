"""Logins, refreshes and step-ups at the authorization servers of the official SDK 1.x and 2.x."""

import http.client
import json
import subprocess
import sys
from urllib.parse import urlsplit

import pytest

from mcp_adapters import AuthError, MemoryCredentials, OAuth, threads
from tests import peers
from tests.adapters.cli.commands import read_until

from .loopback import browse

pytestmark = pytest.mark.xdist_group("official-issuers")


def get(url):
    """The redirect's address, or else the JSON."""
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc, timeout=30)
    try:
        connection.request("GET", f"{parts.path}?{parts.query}")
        response = connection.getresponse()
        return response.getheader("location") or json.load(response)
    finally:
        connection.close()


@pytest.fixture(scope="module", params=["1", "2"])
def running(request):
    python = peers.python_v1() if request.param == "1" else sys.executable
    command = [python, peers.HERE / "sdk_issuer.py", request.param]
    with subprocess.Popen(command, stdout=subprocess.PIPE, bufsize=0) as process:
        try:
            yield read_until(process.stdout, "\n").strip()
        finally:
            process.terminate()


@pytest.fixture
def origin(running):
    get(f"{running}/events")
    return running


def life_of_a_login(origin, **options):
    """Log in, refresh, step up and refresh again. The refreshes know only the store."""
    store = MemoryCredentials()
    for scope in ("read", "write"):
        for auth in (OAuth(store=store, **options), OAuth(store=store, interactive=False)):
            with threads.Client(f"{origin}/mcp", auth=auth, headers={"X-Needs": scope}) as client:
                assert client.call_tool("hello").text == "hello"
            if not auth.settings.interactive and scope == "read":
                continue  # The token stays good, so that the next challenge is for the scope.
            get(f"{origin}/expire")
    return auth


def test_a_client_that_registers_itself(origin):
    assert life_of_a_login(origin, open_browser=browse).logout(f"{origin}/mcp")
    assert get(f"{origin}/events") == [
        *(f"{step} read" for step in ("register", "login", "refresh")),
        *(f"{step} read write" for step in ("register", "login", "refresh")),
        "revoke",
    ]


@pytest.mark.parametrize("method", ["client_secret_basic", "client_secret_post"])
def test_a_client_that_was_registered_with_either_method(origin, method):
    life_of_a_login(origin, ask_address=get, client_id=method, client_secret="a b+c/d")
    assert get(f"{origin}/events") == ["login read", "refresh read", "login read write", "refresh read write"]


def test_a_wrong_secret_is_named_as_the_cause(origin):
    auth = OAuth(ask_address=get, client_id="client_secret_post", client_secret="wrong")
    with pytest.raises(AuthError, match="Invalid client_secret"):
        auth.login(f"{origin}/mcp")
