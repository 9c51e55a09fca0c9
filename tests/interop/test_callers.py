"""A call's own callbacks, pauses and entering again, with the official SDKs' servers."""

import json
import subprocess
import sys

import anyio
import pytest

from mcp_adapters import Client, asking_call
from mcp_core import CallPaused

from .host import STATELESS
from .sites import site_fixture

pytestmark = pytest.mark.anyio
site = site_fixture("server")

FINISH = """
import json, sys
from mcp_adapters.threads import Client
from mcp_core import PausedCall

paused = PausedCall.from_json(sys.stdin.read())
with Client(sys.argv[1]) as client:
    print(client.resume_call(paused, dict.fromkeys(paused.questions, json.loads(sys.argv[2]))).text)
"""


def named(name):
    return {"action": "accept", "content": {"name": name}}


@pytest.fixture
def client(site):
    url, revision = site
    declared = {} if revision == STATELESS else {"on_elicit": True, "on_sample": True}
    return Client(url, revisions=[revision], **declared)


async def test_each_run_enters_the_client_and_brings_its_own_callbacks(client):
    for name in ("Ada", "Bo"):
        async with client, client:
            result = await client.call_tool(
                "elicit", on_elicit=lambda _, name=name: named(name + asking_call().tool)
            )
            assert result.text == f"{name}elicit is 30"
            if await client.tool("sample"):
                assert (await client.call_tool("sample", on_sample=lambda _, name=name: name)).text == name


async def test_two_users_get_their_own_questions_or_a_refusal_where_the_wire_cannot_tell(client):
    async def run(name):
        async with client:
            results[name] = await client.call_tool("elicit", on_elicit=lambda _: named(name))

    results = {}
    async with client, anyio.create_task_group() as group:
        await client.tools()
        for name in ("Ada", "Bo"):
            group.start_soon(run, name)
    untold = client.server_info["name"] == "sdk-ts" and client.revision != STATELESS
    for name, result in results.items():
        assert result.text == f"{name} is 30" or (untold and "cannot tie to one call" in result.text)


async def test_a_paused_call_is_finished_by_another_process_or_else_by_its_own_client(client, site):
    async with client:
        with pytest.raises(CallPaused) as caught:
            await client.call_tool("elicit", on_elicit="pause")
        paused = caught.value.paused
        assert paused.portable == (client.revision == STATELESS)
        if not paused.portable:
            result = await client.resume_call(paused, dict.fromkeys(paused.questions, named("Ada")))
            assert result.text == "Ada is 30"
            return
    command = [sys.executable, "-c", FINISH, site[0], json.dumps(named("Ada"))]
    done = await anyio.run_process(command, input=paused.to_json().encode(), stderr=subprocess.STDOUT)
    assert done.stdout.strip() == b"Ada is 30"
