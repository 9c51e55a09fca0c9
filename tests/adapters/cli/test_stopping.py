import json
import shlex
import signal
import subprocess
import sys
import time

import pytest

from mcp_adapters.cli import main
from tests.adapters.gateway.running import is_running
from tests.core.doctor import scripted_server

from .commands import SAMPLE, read_until, run, started

SIGNALLED_IN_A_TASK = """
import asyncio, signal
from mcp_adapters.cli import output, stopping

async def signalled():
    signal.raise_signal(signal.SIGTERM)
    signal.raise_signal(signal.SIGTERM)

async def work():
    asyncio.create_task(signalled())
    await asyncio.Event().wait()

try:
    stopping.run(work)
except output.Failure as failure:
    print(failure)
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_cancels_the_remote_call(number, tmp_path):
    marker = tmp_path / "cancelled"
    with started("call", SAMPLE, "wait", json.dumps({"marker": str(marker)})) as process:
        read_until(process.stderr, "waiting\n")
        process.send_signal(number)
        assert process.stderr.read() == b"Error: interrupted, so the call was cancelled\n"
        assert process.wait() == 1
    assert marker.exists()


def test_ctrl_c_while_the_program_loads_is_one_line(monkeypatch):
    def interrupted(*args, **kwargs):
        raise KeyboardInterrupt

    with pytest.raises(SystemExit, match="Error: interrupted"), monkeypatch.context() as patch:
        patch.setattr("builtins.__import__", interrupted)
        main(["--help"])


def test_a_timeout_cancels_the_remote_call(tmp_path):
    heard = tmp_path / "heard"
    hanging = shlex.join([sys.executable, scripted_server.__file__, "hang tools/call"])
    server = shlex.join(["sh", "-c", f"tee {shlex.quote(str(heard))} | {hanging}"])
    done = run("call", server, "wait", "--revision", "2025-11-25", "--timeout", "0.3")
    assert done.returncode == 1
    assert "0.3" in done.stderr
    sent = [json.loads(line) for line in heard.read_text().splitlines()]
    [call] = (each["id"] for each in sent if each["method"] == "tools/call")
    assert call in (each["params"]["requestId"] for each in sent if each["method"].endswith("/cancelled"))


def test_a_second_signal_kills_a_stuck_server_and_what_it_started():
    with started("call", SAMPLE, "cling") as process:
        read_until(process.stderr, "pids")
        pids = read_until(process.stderr, "\n").split()
        assert all(map(is_running, pids))
        process.send_signal(signal.SIGINT)
        process.send_signal(signal.SIGTERM)
        assert process.stderr.read() == b"Error: interrupted, so the call was cancelled\n"
    deadline = time.monotonic() + 10
    while any(map(is_running, pids)):
        assert time.monotonic() < deadline


def test_a_second_signal_that_lands_inside_a_task_prints_no_traceback():
    done = subprocess.run([sys.executable, "-c", SIGNALLED_IN_A_TASK], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("interrupted\n", "")


def test_watch_follows_a_resource_and_ends_when_its_reader_does():
    with started("watch", SAMPLE, "--json", "--resource", "notes://today") as process:
        texts = {}
        while "resource" not in texts:
            event = json.loads(read_until(process.stdout, "\n"))
            texts[event["kind"]] = [part["text"] for part in event.get("contents", ())]
        assert (texts["subscribed"], texts["resource"]) == (["first"], ["second"])
        process.stdout.close()
        assert process.stderr.read() == b""
        assert process.wait() == 0
