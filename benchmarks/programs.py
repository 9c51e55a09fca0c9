"""The commands that start each echo server. Given a port as a last word, each serves HTTP."""

import functools
import sys
from pathlib import Path

from tests.peers.install import NPM, find_node, is_current

from .rounds import PYTHON_SDK, TYPESCRIPT_SDK

SERVERS = Path(__file__).parent / "servers"
PLAIN, SPEED = ["env", "MCP_SANSIO_SPEED=0"], ["env", "MCP_SANSIO_SPEED=1"]
COMMAND = Path(sys.executable).with_name("mcp-sansio")
BACKEND = [sys.executable, str(SERVERS / "backend.py")]


def ours():
    return {
        "ours, asyncio": [*PLAIN, sys.executable, SERVERS / "ours.py", "asyncio"],
        "ours, speed": [*SPEED, sys.executable, SERVERS / "ours.py", "asyncio"],
        "ours, trio": [*PLAIN, sys.executable, SERVERS / "ours.py", "trio"],
        "ours, threads": [*PLAIN, sys.executable, SERVERS / "ours_on_threads.py"],
    }


@functools.cache
def sdks(prefix=""):
    found = {PYTHON_SDK: ["env", sys.executable, SERVERS / f"{prefix}python_sdk.py"]}
    if (node := find_node()) and is_current(NPM, "package.json"):
        environment = ["env", f"NODE_PATH={NPM / 'node_modules'}", "NODE_NO_WARNINGS=1"]
        found[TYPESCRIPT_SDK] = [*environment, node, SERVERS / f"{prefix}ts_sdk.cjs"]
    else:
        print("The TypeScript SDK is left out: it needs Node 22 and `make peers`.", file=sys.stderr)
    return found
