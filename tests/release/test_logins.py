"""A login that one version began or stored is finished, used and refreshed by the other."""

import pytest

from tests.adapters.oauth.client.loopback import protected, served_issuer, trusting

HEAD = """
import sys
from mcp_adapters import FileCredentials, OAuth, PendingLogin, threads

path, url, *more = sys.argv[1:]
auth = OAuth(redirect_uri="https://app.example/back", interactive=False, store=FileCredentials(path))
"""
BEGIN = HEAD + "login = auth.begin_login(url); print(login.url, login.to_json())"
FINISH = HEAD + "auth.finish_login(PendingLogin.from_json(more[0]), more[1])"
CALL = HEAD + "with threads.Client(url, auth=auth) as client: print(client.call_tool('whoami').text)"


@pytest.fixture
def issuer():
    with served_issuer() as issuer:
        yield issuer


def test_a_pending_login_and_a_credentials_file_pass_between_the_versions(versions, issuer, tmp_path):
    first, second = versions
    with protected(trusting(issuer)) as url:
        where = tmp_path / "credentials.json", url
        address, pending = first.run("-c", BEGIN, *where).split(" ", 1)
        second.run("-c", FINISH, *where, pending, issuer.approve(address))
        assert first.run("-c", CALL, *where) == "ada\n"
        assert issuer.grants == ["authorization_code"]
        for version in versions:
            issuer.access.clear()
            assert version.run("-c", CALL, *where) == "ada\n"
    assert issuer.grants == ["authorization_code", "refresh_token", "refresh_token"]
    assert len(issuer.registrations) == 1
