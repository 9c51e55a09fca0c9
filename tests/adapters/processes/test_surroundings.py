"""What a child inherits of the host's network settings, and a host that is suspended."""

import os
import signal
import subprocess
import sys
import time

import pytest

from mcp_adapters import Command
from tests.adapters.waiting import MAX_WAIT

SETTINGS = {
    "SSL_CERT_FILE": "/etc/company.pem",
    "NODE_EXTRA_CA_CERTS": "/etc/company.pem",
    "HTTPS_PROXY": "http://proxy.test:3128",
    "no_proxy": "localhost",
}


def test_trust_and_proxies_are_inherited_and_secrets_are_not(monkeypatch, caplog):
    withheld = {
        "HTTP_PROXY": "http://me:hunter22@proxy.test",
        "API_KEY": "k",
        "NODE_TLS_REJECT_UNAUTHORIZED": "0",
    }
    monkeypatch.setattr(os, "environ", SETTINGS | withheld)
    assert Command("server").environment() == SETTINGS
    assert "HTTP_PROXY holds credentials" in caplog.text and "hunter22" not in caplog.text


def test_a_setting_in_env_replaces_the_hosts_in_both_letter_cases(monkeypatch):
    monkeypatch.setattr(os, "environ", {"https_proxy": "http://a.test", "HTTPS_PROXY": "http://a.test"})
    assert Command("server", env={"HTTPS_PROXY": ""}).environment() == {"HTTPS_PROXY": ""}


def test_a_requests_proxy_header_under_cgi_is_not_passed_on(monkeypatch):
    monkeypatch.setattr(os, "environ", {"REQUEST_METHOD": "GET", "HTTP_PROXY": "http://a.test"})
    assert Command("server").environment() == {}


SERVER = """
import json, os, signal, sys, time
for line in sys.stdin:
    message, result = json.loads(line), {"protocolVersion": "2025-11-25", "capabilities": {}}
    if message["method"] == "tools/call":
        time.sleep(0.05)
        os.kill(os.getppid(), signal.SIGSTOP)
        time.sleep(0.05)
        result = {"content": [{"type": "text", "text": "a" * 3_000_000}]}
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
"""
HOST = """
import sys, anyio
from mcp_adapters import Client, threads
command, options = [sys.executable, "-c", sys.argv[2]], {"revisions": ["2025-11-25"]}
async def main():
    async with Client(command, **options) as client:
        return await client.call_tool("slow", timeout=2)
if sys.argv[1] == "threads":
    with threads.Client(command, **options) as client:
        print(len(client.call_tool("slow", timeout=2).text))
else:
    print(len(anyio.run(main, backend=sys.argv[1]).text))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="it has no SIGSTOP")
def test_an_answer_that_came_while_the_host_was_suspended_beats_the_timeout():
    hosts = [
        subprocess.Popen([sys.executable, "-c", HOST, runtime, SERVER], stdout=subprocess.PIPE)
        for runtime in ("asyncio", "trio", "threads")
    ]
    try:
        for host in hosts:
            assert os.WIFSTOPPED(os.waitpid(host.pid, os.WUNTRACED)[1])
        time.sleep(4)
        for host in hosts:
            host.send_signal(signal.SIGCONT)
        assert [host.communicate(timeout=MAX_WAIT)[0] for host in hosts] == [b"3000000\n"] * 3
    finally:
        for host in hosts:
            host.kill()
            host.wait()
