"""Our server as a process on loopback, and curl to visit it."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

from tests import peers

HOSTS = ["asyncio", "speed", "trio", "uvicorn", "starlette", "fastapi", "hypercorn"]
ROOT = Path(__file__).resolve().parents[3]


@contextlib.contextmanager
def process(command, **options):
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    ) as child:
        try:
            yield child
        finally:
            child.kill()


@contextlib.contextmanager
def served(host, *arguments):
    """The process, with its endpoint as `url` and at the end its `log`. It must stop, and log no error."""
    with process(
        [sys.executable, "-m", "tests.adapters.http_server.served", host, *arguments], cwd=ROOT
    ) as child:
        line = child.stderr.readline()
        assert line.startswith("Serving"), line + child.stderr.read()
        child.url = line.split()[-1]
        yield child
        child.terminate()
        child.log = child.communicate(timeout=20)[1]
        assert child.log in ("", "cleaned up\n")


def curl(url, *options):
    return [peers.program("curl"), "-sSN", "--noproxy", "*", "--max-time", "30", *options, url]


def posting(method, **params):
    message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return ["-H", "Content-Type: application/json", "-d", json.dumps(message)]


def fetch(url, *options):
    return subprocess.run(curl(url, *options), capture_output=True, text=True, check=True).stdout


def initialize(url, *options):
    """curl's options for the rest of the session."""
    answer = fetch(url, "-i", *options, *posting("initialize", protocolVersion="2024-11-05", capabilities={}))
    head, _, body = answer.partition("\n\n")
    assert json.loads(body)["result"]["protocolVersion"] == "2024-11-05"
    [session] = [line for line in head.splitlines() if line.lower().startswith("mcp-session-id")]
    return [*options, "-H", session]


def messages(lines):
    return (json.loads(line[5:]) for line in lines if line.startswith("data: {"))


def follow_twelve_tools(url, *options):
    """The methods that a GET stream hears, while it is open, of a dozen new tools."""
    session = initialize(url, *options)
    with process(curl(url, *session)) as stream:
        assert stream.stdout.readline() == ":\n"
        assert "added" in fetch(url, *session, *posting("tools/call", name="dozen"))
        heard = [next(messages(stream.stdout))]
        tools = json.loads(fetch(url, *session, *posting("tools/list")))["result"]["tools"]
        assert {f"echo{number}" for number in range(12)} <= {tool["name"] for tool in tools}
        fetch(url, *session, *posting("tools/call", name="nap"))  # Any second notice is due by its end.
        fetch(url, *session, "-X", "DELETE")
        heard += messages(stream.stdout)
        assert stream.wait() == 0
    return [message["method"] for message in heard]
