import http.server
import json
import os
import runpy
import subprocess
import sys
import threading

import pytest

from mcp_adapters.threads import Client

from .programs import ROOT
from .wire import ERAS, HANDSHAKE, INFO, TOOLS_CHANGED, Visitor, text

EXAMPLE = ROOT / "docs" / "examples" / "serverless.py"


def test_after_a_redeploy_the_notice_comes_ahead_of_the_very_next_response(tmp_path):
    def invoke(code, method, **params):
        """In a process of its own."""
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        event = json.dumps({"method": "POST", "headers": headers, "body": body})
        env = {**os.environ, "STORE_URL": f"sqlite:///{tmp_path}/store.db"}
        done = subprocess.run([sys.executable, code], input=event, env=env, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        response = json.loads(done.stdout)
        headers.update({k: v for k, v in response["headers"].items() if k.lower() == "mcp-session-id"})
        lines = [line.removeprefix("data: ") for line in response["body"].splitlines()]
        return [json.loads(line) for line in lines if line.startswith("{")]

    headers = {**Visitor().headers, "Host": "localhost"}
    redeployed = tmp_path / "redeployed.py"
    redeployed.write_text(EXAMPLE.read_text().replace("Tomorrow's weather.", "Next week's weather."))
    invoke(EXAMPLE, "initialize", protocolVersion=HANDSHAKE, capabilities={}, clientInfo=INFO)
    [listed] = invoke(EXAMPLE, "tools/list")
    assert listed["result"]["tools"][0]["description"] == "Tomorrow's weather."

    notice, reply = invoke(redeployed, "tools/call", name="forecast", arguments={"city": "Oslo"})
    assert (notice["method"], text(reply["result"])) == (TOOLS_CHANGED, "Rain in Oslo.")
    [listed] = invoke(redeployed, "tools/list")
    assert listed["result"]["tools"][0]["description"] == "Next week's weather."


@pytest.mark.parametrize("revision", ERAS)
def test_a_client_of_either_era_does_without_a_stream(tmp_path, monkeypatch, revision):
    monkeypatch.setenv("STORE_URL", f"sqlite:///{tmp_path}/store.db")

    class Platform(http.server.BaseHTTPRequestHandler):
        def invoke(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            response = runpy.run_path(EXAMPLE)["handler"](
                {"method": self.command, "headers": self.headers, "body": body}
            )
            self.send_response_only(response["status"])
            for header in response["headers"].items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(response["body"].encode())

        do_GET = do_POST = do_DELETE = invoke

    with http.server.HTTPServer(("127.0.0.1", 0), Platform) as platform:  # One request at a time.
        threading.Thread(target=platform.serve_forever, args=(0.01,), daemon=True).start()
        try:
            url = f"http://127.0.0.1:{platform.server_port}/mcp"
            with Client(url, revisions=[revision], proxy=False) as client:
                assert client.call_tool("forecast", {"city": "Oslo"}).text == "Rain in Oslo."
        finally:
            platform.shutdown()
