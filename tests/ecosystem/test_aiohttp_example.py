"""The server of docs/embedding.md, with the official client at the other end."""

import asyncio
import datetime
import json
import subprocess
import sys
from urllib.parse import urlsplit

import aiohttp
import mcp
import pytest

from mcp_adapters import threads
from tests import peers
from tests.adapters.cli.commands import read_until, run
from tests.docs.pages import ROOT

MODES = {"2026-07-28": "auto", "2025-11-25": "legacy"}
TASK_OF_THE_1X_CLIENT = """
import asyncio, sys
from mcp import ClientSession, types
from mcp.client.streamable_http import streamable_http_client

async def main():
    async with streamable_http_client(sys.argv[1]) as (read, write, _), ClientSession(read, write) as session:
        await session.initialize()
        task = (await session.experimental.call_tool_as_task("count", {"to": 1})).task
        await session.experimental.get_task_result(task.taskId, types.CallToolResult)
        print((await session.experimental.get_task(task.taskId)).model_dump_json())

asyncio.run(main())
"""


@pytest.fixture
def server():
    command = [sys.executable, ROOT / "docs" / "examples" / "aiohttp_server.py", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0) as process:
        try:
            process.url = read_until(process.stdout, "\n").strip()
            yield process
        finally:
            process.terminate()
        assert process.stderr.read() == b""


@pytest.mark.parametrize("revision", MODES)
def test_the_official_client_lists_calls_hears_progress_and_cancels(server, revision):
    async def use():
        steps, started = [], asyncio.Event()

        async def progressed(progress, total, message):
            steps.append(progress)
            started.set()

        async with mcp.Client(server.url, mode=MODES[revision]) as client:
            assert client.protocol_version == revision
            assert [tool.name for tool in (await client.list_tools()).tools] == ["count"]
            result = await client.call_tool("count", {"to": 3}, progress_callback=progressed)
            assert (result.content[0].text, steps) == ("counted", [1, 2, 3])
            started.clear()
            endless = asyncio.create_task(
                client.call_tool("count", {"to": 9000}, progress_callback=progressed)
            )
            await started.wait()
            endless.cancel()
            await asyncio.to_thread(read_until, server.stderr, "cancelled: ")
            read_until(server.stderr, "\n")

    asyncio.run(use())


def test_a_silent_call_is_cancelled_though_nobody_watches_for_the_disconnect(server):
    async def leave():
        key = "io.modelcontextprotocol/"
        meta = {f"{key}protocolVersion": "2026-07-28", f"{key}clientCapabilities": {}}
        params = {"name": "count", "arguments": {"to": 100}, "_meta": meta}  # It ends before a heartbeat.
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        headers = {"mcp-protocol-version": "2026-07-28", "mcp-method": "tools/call", "mcp-name": "count"}
        headers["accept"] = "application/json, text/event-stream"
        async with (
            aiohttp.ClientSession() as http,
            http.post(server.url, json=body, headers=headers) as stream,
        ):
            assert stream.content_type == "text/event-stream"

    asyncio.run(leave())
    assert read_until(server.stderr, "\n") == "cancelled: the client closed the stream\n"


def test_a_task_has_todays_date_and_is_kept_with_no_store_of_the_drivers(server):
    command = [peers.python_v1(), "-c", TASK_OF_THE_1X_CLIENT, server.url]
    task = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=60).stdout)
    age = datetime.datetime.now(datetime.UTC) - datetime.datetime.fromisoformat(task["createdAt"])
    assert task["status"] == "completed" and abs(age) < datetime.timedelta(minutes=2)


def test_the_pages_command_and_legacy_sse_work(server):
    assert run("call", server.url, "count", '{"to": 3}').stdout == "counted\n"
    with threads.Client(f"http://{urlsplit(server.url).netloc}/sse") as client:
        assert client.call_tool("count", {"to": 0}).text == "counted"
