"""Our client against `serve --issuer` and `gateway --issuer`, with JWTs for the resource that it asks for."""

import contextlib
import json
import time

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from mcp_adapters import AuthError, FileCredentials, OAuth, threads
from mcp_core import HttpError
from tests.adapters.cli.commands import CLI, run
from tests.adapters.gateway.running import backend, listening, save
from tests.core.oauth.client.issuer import reply
from tests.ports import free_port

from .loopback import browse, served_issuer

APP = """
from mcp_adapters import Context, Server

server = Server("notes")

@server.tool
async def whoami(ctx: Context) -> str:
    return " ".join([ctx.principal.subject, *sorted(ctx.principal.scopes)])

server.add_tool(whoami, name="erase", scopes=["write"])
"""

pytestmark = pytest.mark.xdist_group("our-oauth")


@pytest.fixture(scope="module")
def signer():
    key = ec.generate_private_key(ec.SECP256R1())
    public = jwt.algorithms.ECAlgorithm.to_jwk(key.public_key(), as_dict=True) | {"kid": "1"}

    def handle(target, headers, body):
        if target == "/keys":
            return reply(200, {"keys": [public]})
        status, headers, data = unsigned(target, headers, body)
        if target != "/oauth/token" or status != 200:
            return status, headers, data
        answer, form = json.loads(data), issuer.forms[-1]
        claims = {"iss": issuer.origin, "sub": "ada", "client_id": form["client_id"], "aud": form["resource"]}
        claims |= {
            "exp": time.time() + issuer.lifetime,
            "scope": " ".join(issuer.access[answer["access_token"]]),
        }
        return reply(200, answer | {"access_token": jwt.encode(claims, key, "ES256", {"kid": "1"})})

    with served_issuer() as issuer:
        issuer.metadata["jwks_uri"] = f"{issuer.origin}/keys"
        unsigned, issuer.handle = issuer.handle, handle
        yield issuer


@pytest.fixture
def issuer(signer):
    signer.lifetime = 3600
    signer.forms.clear()
    signer.logins.clear()
    return signer


@pytest.fixture(scope="module")
def urls(signer, tmp_path_factory):
    folder = tmp_path_factory.mktemp("protected")
    (folder / "app.py").write_text(APP)
    files = {"serve": str(folder / "app.py"), "gateway": save(folder / "host.json", a=backend())}
    with contextlib.ExitStack() as stack:
        found = {}
        for command, file in files.items():
            port = free_port()
            options = ["--http", str(port), "--issuer", signer.origin, "--require-scope", "read"]
            found[command] = stack.enter_context(listening([*CLI, command, file, *options], folder / command))
        yield found


@pytest.mark.parametrize("revision", ["2025-11-25", "2026-07-28"])
def test_a_client_steps_up_for_one_tool_and_goes_on(issuer, urls, revision):
    with threads.Client(urls["serve"], auth=OAuth(open_browser=browse), revisions=[revision]) as client:
        said = [client.call_tool(tool).text for tool in ("whoami", "erase", "whoami")]
    assert said == ["ada read", "ada read write", "ada read write"]
    assert [login["scope"] for login in issuer.logins] == ["read", "read write"]


@pytest.mark.parametrize("revision", ["2025-11-25", "2026-07-28"])
def test_a_call_through_a_gateway_outlives_its_token_and_the_next_has_a_fresh_one(issuer, urls, revision):
    issuer.lifetime = 2
    with threads.Client(urls["gateway"], auth=OAuth(open_browser=browse), revisions=[revision]) as client:
        client.tools()
        assert client.call_tool("a__echo", {"text": "slow", "delay": 2.1}).text == "slow"
        assert client.call_tool("a__echo", {"text": "next"}).text == "next"
    assert issuer.grants[0] == "authorization_code" and set(issuer.grants[1:]) == {"refresh_token"}


def test_a_login_to_a_gateway_serves_the_commands_and_opens_no_other_server(issuer, urls, tmp_path):
    path, url = tmp_path / "credentials.json", urls["gateway"]
    env = {"MCP_SANSIO_CREDENTIALS": str(path)}
    OAuth(open_browser=browse, store=FileCredentials(path)).login(url)
    assert run("call", url, "a__echo", '{"text": "hi"}', env=env).stdout == "hi\n"
    assert "mcp-sansio login" in run("list", urls["serve"], env=env).stderr
    (token,) = (word for word in path.read_text().split('"') if word.startswith("eyJ"))
    bearer = {"Authorization": f"Bearer {token}"}
    with pytest.raises((AuthError, HttpError), match="401"), threads.Client(urls["serve"], headers=bearer):
        pass
    assert run("logout", url, env=env).returncode == 0
    assert "mcp-sansio login" in run("list", url, env=env).stderr
