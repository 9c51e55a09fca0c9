"""An authorization server that we did not write, between our client and our protected server."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from mcp_adapters import FileCredentials, HttpSettings, JwtVerifier, LoginRequired, OAuth, Protection, threads
from tests import peers
from tests.adapters.cli.commands import read_until
from tests.ports import free_port

from .loopback import browse, protected


def test_login_step_up_refreshes_and_logout(tmp_path):
    def use(tool, **options):
        with threads.Client(url, auth=OAuth(store=FileCredentials(path), **options)) as client:
            return client.call_tool(tool).text

    def age_the_token():
        content = json.loads(path.read_text())
        next(one for one in content["records"].values() if "expires_at" in one)["expires_at"] = 1
        path.write_text(json.dumps(content))

    path = tmp_path / "credentials.json"
    port = free_port()
    command = [peers.node(), Path(__file__).with_name("provider.cjs")]
    environment = os.environ | {"NODE_PATH": str(peers.node_modules())}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, bufsize=0) as provider:
        try:
            read_until(provider.stdout, "ISSUER ")
            protection = Protection(JwtVerifier(read_until(provider.stdout, "\n").strip()), scopes="read")
            settings = HttpSettings(public_url=f"http://127.0.0.1:{port}/mcp", protection=protection)
            with protected(settings, port) as url:
                assert use("erase", open_browser=browse) == "grace"
                for _ in range(2):
                    age_the_token()
                    assert use("erase", interactive=False) == "grace"
                assert OAuth(store=FileCredentials(path)).logout(url)
                with pytest.raises(LoginRequired):
                    use("whoami", interactive=False)
        finally:
            provider.terminate()
        said = provider.stdout.read().decode().splitlines()
    events = [line.split()[1] for line in said if line.startswith("EVENT")]
    assert events == ["authorization_code"] * 2 + ["refresh_token"] * 2 + ["revoked"]
