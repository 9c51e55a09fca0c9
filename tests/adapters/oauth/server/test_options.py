import base64

import click
import pytest
from click.testing import CliRunner

from mcp_adapters.cli.commands.serve import command as serve
from mcp_adapters.cli.protection import SECRET_VARIABLE, protection_options
from tests.adapters.cli.test_http import served

from .hosts import call, hosted

ONE, TWO, THREE = (f"s3cret-token-number-{number}" for number in (1, 2, 3))


def settings_for(*arguments):
    @click.command()
    @click.option("--http")
    @protection_options
    def command(http, protection):
        return protection.settings(http, None, ())

    return command.main(arguments, standalone_mode=False)


def app_in(tmp_path):
    (tmp_path / "app.py").write_text(
        "from mcp_adapters import BlockingContext, Server\n"
        "server = Server('s')\n"
        "@server.tool\n"
        "def whoami(ctx: BlockingContext) -> str: return ctx.principal.subject\n"
        "server.add_tool(lambda: 'erased', name='erase', scopes=['write'])\n"
    )
    return tmp_path / "app.py"


def test_serve_takes_tokens_from_a_file_and_a_variable(tmp_path, monkeypatch):
    (tmp_path / "tokens").write_text(f"# The team\n\n{ONE} alice write\n{TWO}\n")
    monkeypatch.setenv("TOKEN", THREE)
    options = ["--token-file", str(tmp_path / "tokens"), "--token-env", "TOKEN", "--require-scope", "read"]
    with served(app_in(tmp_path), *options) as url:
        assert [call(url, token, "erase") for token in (ONE, TWO, THREE, None)] == ["erased", 403, 403, 401]
        owners = [call(url, token) for token in (ONE, TWO, THREE)]
    assert (owners[0], len(set(owners)), "s3cret" in str(owners)) == ("alice", 3, False)


@pytest.mark.xdist_group("token-issuer")
@pytest.mark.parametrize(("client", "options"), [("signed", []), ("opaque", ["--introspect-as", "resource"])])
def test_on_loopback_an_issuer_needs_no_public_url(provider, monkeypatch, client, options):
    monkeypatch.setenv(SECRET_VARIABLE, "resource-secret")
    monkeypatch.setenv("no_proxy", "*")
    settings = settings_for("--http", "8000", "--issuer", provider.url, *options)
    with hosted("threads", settings.protection, settings.public_url) as url:
        tokens = [provider.token(client, f"http://127.0.0.1:{port}/mcp") for port in (8000, 8001)]
        assert [call(url, token) for token in tokens] == [client, 401]


@pytest.mark.xdist_group("token-issuer")
@pytest.mark.parametrize(("client", "options"), [("signed", []), ("opaque", ["--introspect-as", "resource"])])
def test_the_audience_can_be_a_client(provider, monkeypatch, client, options):
    monkeypatch.setenv(SECRET_VARIABLE, "resource-secret")
    monkeypatch.setenv("no_proxy", "*")
    options = ["--http", "0", "--issuer", provider.url, "--audience-claim", "client_id", *options]
    for audience, expected in ((client, client), ("api://mine", 401)):
        with hosted("threads", settings_for(*options, "--audience", audience).protection, None) as url:
            assert call(url, provider.token(client, "api://mine")) == expected


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--token-env SHORT", "only with --http"),
        ("--http 0 --token-env SHORT", "16 ASCII characters"),
        ("--http 0 --token-env TWICE", "repeats"),
        ("--http 0 --token-env COMMENT", "gives no token"),
        ("--http 0 --token-env=", "empty or not set"),
        (f"--http 0 --token-env {ONE}", "empty or not set"),
        (f"--http 0 --token-file {ONE}", "cannot be read"),
        ("--http 0 --require-scope read", "needs --issuer"),
        ("--http 0 --audience-claim client_id", "needs --audience"),
        ("--http 0 --audience a", "need --issuer"),
        ("--http 0 --issuer https://login.example", "--public-url or --audience"),
        ("--http 0 --issuer http://login.example --audience a", "https://"),
        ("--http 0 --issuer https://login.example --audience a --introspect-as me", SECRET_VARIABLE),
    ],
)
def test_options_that_would_not_protect_are_wrong_usage(options, cause):
    env = {"SHORT": "s3cret", "TWICE": f"{ONE} a\n{ONE} b", "COMMENT": "# none", SECRET_VARIABLE: None}
    done = CliRunner().invoke(serve, ["absent.py", *options.split()], env=env)
    assert (done.exit_code, cause in done.output, "s3cret" in done.output) == (2, True, False)


@pytest.mark.xdist_group("token-issuer")
def test_a_trace_holds_no_token_or_secret(provider, tmp_path, monkeypatch):
    monkeypatch.setenv(SECRET_VARIABLE, "resource-secret")
    monkeypatch.setenv("no_proxy", "*")
    token, trace = provider.token("opaque", "api://mine"), tmp_path / "trace"
    options = ["--issuer", provider.url, "--introspect-as", "resource", "--audience", "api://mine"]
    with served(app_in(tmp_path), *options, "--trace", str(trace)) as url:
        assert call(url, token) == "opaque"
    secrets = [token, "resource-secret", base64.b64encode(b"resource:resource-secret").decode()]
    assert [secret for secret in secrets if secret in trace.read_text()] == []
    assert "whoami" in trace.read_text()
