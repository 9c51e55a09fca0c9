"""Starts servers in the environment of each SDK, and talks to them with no client in between."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

from tests.adapters.cli.commands import read_until

HERE = Path(__file__).parent
SHOP, ROWS = HERE / "shop.py", HERE / "rows.py"
STATELESS, HANDSHAKE = ERAS = "2026-07-28", "2025-11-25"
SDKS = ("v1", "v2", "fastmcp")
INFO = {"name": "test", "version": "0"}
KEY = "io.modelcontextprotocol/"


def program(sdk, name):
    folder = HERE.parents[2] / ".venv-ecosystem-v1" / "bin" if sdk == "v1" else Path(sys.executable).parent
    return str(folder / name)


def environment(sdk, **more):
    quiet = {"FASTMCP_CHECK_FOR_UPDATES": "off", "FASTMCP_SHOW_SERVER_BANNER": "false"}
    return {**os.environ, **quiet, "SDK": sdk, **more}


def ours(sdk, *words):
    return [program(sdk, "mcp-sansio"), *map(str, words)]


def refusal(sdk, *words, **variables):
    env = environment(sdk, **variables)
    ended = subprocess.run(ours(sdk, *words), env=env, input="", capture_output=True, text=True, timeout=60)
    assert ended.returncode == 1, ended.stderr
    return ended.stderr


@contextlib.contextmanager
def on_http(sdk, verb, *words, **variables):
    command, env = ours(sdk, verb, "--http", "0", *words), environment(sdk, **variables)
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, bufsize=0) as process:
        try:
            yield read_until(process.stderr, "/mcp\n").split()[-1]
        finally:
            process.terminate()
            process.communicate()


class Wire:
    """A client on stdio that shows every message."""

    def __init__(self, process, revision, capabilities):
        self.process, self.meta, self.notices = process, {}, []
        if revision == STATELESS:
            self.meta = {f"{KEY}protocolVersion": revision, f"{KEY}clientCapabilities": capabilities}
            self.hello = self.ask("server/discover")["result"]
        else:
            offer = {"protocolVersion": revision, "capabilities": capabilities, "clientInfo": INFO}
            self.hello = self.ask("initialize", offer)["result"]
            self.send("notifications/initialized")

    def send(self, method, params=None, **id):
        params = {**(params or {}), **({"_meta": self.meta} if self.meta else {})}
        print(
            json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **id}), file=self.process.stdin
        )
        self.process.stdin.flush()

    def read(self):
        while not (line := self.process.stdout.readline()).startswith("{"):  # Some print before they serve.
            assert line, "the server has ended"
        return json.loads(line)

    def ask(self, method, params=None):
        self.send(method, params, id=1)
        while "method" in (message := self.read()):
            self.notices.append(message["method"])
        return message

    def call(self, name, **more):
        return self.ask("tools/call", {"name": name, "arguments": {}, **more})

    def text(self, name, **more):
        return self.call(name, **more)["result"]["content"][0]["text"]


@contextlib.contextmanager
def wire(sdk, command, revision, capabilities=None, **variables):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=environment(sdk, **variables), encoding="utf-8", **pipes) as process:
        try:
            yield Wire(process, revision, capabilities or {})
            process.stdin.close()
            assert process.wait(30) == 0
        finally:
            process.kill()
