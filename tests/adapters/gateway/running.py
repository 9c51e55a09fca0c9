"""Configurations, and gateways and backends as real processes."""

import contextlib
import json
import os
import pathlib
import subprocess
import sys
import time
import urllib.error
import urllib.request

import anyio

from tests.adapters.cli.commands import CLI

BACKEND = str(pathlib.Path(__file__).with_name("backend.py"))
ERAS = ("2025-11-25", "2026-07-28")
PATIENT = ("--limit", "backend_wait=60", "--limit", "probe_timeout=30")
"""On a busy machine a backend can take longer to start than the defaults wait for its lists and its era."""


def entry(command, **more):
    return {"command": command[0], "args": command[1:], **more}


def backend(*arguments, **more):
    return entry([sys.executable, BACKEND, *arguments], **more)


def save(path, **servers):
    """By rename, as editors do."""
    draft = path.with_suffix(".draft")
    draft.write_text(json.dumps({"mcpServers": servers}))
    draft.replace(path)
    return str(path)


@contextlib.contextmanager
def listening(command, log, env=None):
    """Gives the URL that the command prints. What it writes goes to the file `log`."""
    environment = os.environ | (env or {})
    with log.open("wb") as file, subprocess.Popen(command, stderr=file, env=environment) as process:
        try:
            wait_for(lambda: "/mcp\n" in log.read_text() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            yield next(word for word in log.read_text().split() if word.endswith("/mcp"))
        finally:
            process.terminate()
            try:
                process.wait(30)
            finally:
                process.kill()
    assert "Traceback" not in log.read_text()


def http_gateway(config, *options, env=None):
    log = pathlib.Path(config).with_suffix(".log")
    return listening([*CLI, "gateway", config, "--http", "127.0.0.1:0", *PATIENT, *options], log, env)


def get(url, page, token=None):
    """The status and text of a page beside the endpoint."""
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    request = urllib.request.Request(url.removesuffix("/mcp") + page, headers=headers)
    try:
        response = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30)
    except urllib.error.HTTPError as refusal:
        response = refusal
    with response:
        return response.status, response.read().decode()


def states(url, token=None):
    return {name: got["state"] for name, got in json.loads(get(url, "/health", token)[1])["backends"].items()}


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it never came about"
        time.sleep(0.02)


async def until(condition):
    with anyio.fail_after(60):
        while not condition():
            await anyio.sleep(0.02)


def is_running(pid):
    """A zombie has ended, although nobody may have come to collect it."""
    found = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return found.stdout.strip()[:1] not in ("", "Z")
