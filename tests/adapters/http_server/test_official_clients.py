"""The official clients with our own HTTP server. Each has a server to itself, since it changes the lists."""

import json
import subprocess

import pytest

from tests import peers

from .running import served

INTERVIEW = "Ada is 30; ping pong; file:///project"
TOPICS = ["prompts/list_changed", "resources/list_changed", "resources/updated", "tools/list_changed"]


def report(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=90)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("revision", ["2026-07-28", "2025-11-25"])
@pytest.mark.parametrize("program", ["sdk_v2_client.py", "ts_client.cjs"])
def test_a_current_client_hears_changes_answers_questions_and_cancels(program, revision):
    command = peers.script(program, revision)
    with served("asyncio") as server:
        seen = report(*command, server.url)
    heard = set(seen["notices"]) - {"notifications/message", "notifications/progress"}
    assert (seen["revision"], heard) == (revision, {f"notifications/{topic}" for topic in TOPICS})
    assert set(seen["tools"]) - set(seen["tools_before"]) == {"fresh"}
    assert (seen["progress"], seen["logs"]) == ([[1, 3], [2, 3], [3, 3]], [["warning", "counted"]])
    assert (seen["fresh"], seen["interview"], seen["cancellation"]) == ("héllo", INTERVIEW, "cancelled")


@pytest.mark.parametrize(("scheme", "path"), [("ws", "/mcp"), ("http", "/sse"), ("http", "/mcp")])
def test_the_1x_client_runs_tasks_on_every_transport(scheme, path):
    command = peers.script("sdk_v1_client.py")
    with served("trio") as server:
        seen = report(*command, server.url.replace("http", scheme, 1).replace("/mcp", path))
    assert (seen["inline"], seen["interview"]) == (INTERVIEW, ["completed", INTERVIEW])
    assert seen["fail"] == ["failed", "out of paper"]
    assert seen["cancel"] == seen["cancellation"] == "cancelled"
