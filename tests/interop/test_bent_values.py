"""The official SDKs as judges: of what a function should get, and of what a client takes from us."""

import json
import subprocess

import pytest
from mcp.server.mcpserver import MCPServer

from tests import peers
from tests.peers import bent

from .host import HANDSHAKE, STATELESS


@pytest.mark.anyio
@pytest.mark.parametrize("case", bent.ARGUMENTS)
async def test_the_python_sdk_gives_a_function_what_we_do(case):
    annotation, sent, expected = bent.ARGUMENTS[case]
    server = MCPServer("theirs")
    server.add_tool(bent.taking(annotation))
    assert (await server.call_tool("tool", {"x": sent})).content[0].text == repr(expected)


@pytest.mark.parametrize("revision", [HANDSHAKE, STATELESS])
def test_the_typescript_client_takes_every_result(revision):
    command = peers.script("ts_results.cjs", revision, *peers.script("bent.py"))
    done = subprocess.run(command, capture_output=True, text=True, timeout=90)
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert 'format "uuid"' in seen["refused"].pop("broken")
    assert seen == {"revision": revision, "called": len(bent.RESULTS) + 1, "refused": {}}
