import pytest

from tests.adapters.cli.commands import run
from tests.adapters.cli.test_http import served

from .hosts import call
from .test_options import app_in


@pytest.mark.xdist_group("token-issuer")
def test_the_trace_of_a_protected_server_can_be_replayed(provider, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    token, trace = provider.token("signed", "api://mine"), str(tmp_path / "trace")
    options = ["--issuer", provider.url, "--audience", "api://mine", "--trace", trace]
    with served(app_in(tmp_path), *options) as url:
        assert call(url, token) == "signed"
        socket = url.replace("http", "ws")
        assert "scopes" in run("call", socket, "erase", "--header", f"Authorization: Bearer {token}").stderr
    replayed = run("replay", trace)
    assert (replayed.returncode, replayed.stdout.count("Invoke")) == (0, 1), replayed.stderr
