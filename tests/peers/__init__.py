"""Commands for other people's programs. Where one is absent the test skips, or fails with CI=true."""

import functools
import os
import shutil
import sys
from pathlib import Path

from tests.spec import missing

from .install import HERE, NO_NODE, NPM, PYTHON_V1, find_node, is_current

_find_node = functools.cache(find_node)


def node():
    """The path of Node 22 or later."""
    return str(_find_node() or missing(NO_NODE))


def node_modules():
    """The folder that holds the packages of package.json."""
    node()
    if not is_current(NPM, "package.json"):
        missing("the npm peers are absent or out of date; run `make peers`")
    return NPM / "node_modules"


def python_v1():
    """The path of a Python that has the 1.x line of the official SDK. The 2.x line is in our own."""
    if not is_current(PYTHON_V1, "requirements-v1.txt"):
        missing("the official Python SDK 1.x is absent or out of date; run `make peers`")
    return str(PYTHON_V1 / "bin" / "python")


def program(name):
    """The path of a system program, such as nginx or redis-server."""
    path = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])
    return shutil.which(name, path=path) or missing(
        f"{name} is not installed; your system's packages have it"
    )


def npm_command(name, *arguments):
    """A command that one of the npm packages installs, such as `conformance`, held to loopback."""
    loopback = Path(__file__).with_name("loopback.cjs")
    return [node(), "--require", str(loopback), str(node_modules() / ".bin" / name), *arguments]


def everything(transport="stdio"):
    """server-everything. With `streamableHttp` or `sse` it listens on the port in $PORT."""
    return npm_command("mcp-server-everything", transport)


def script(name, *arguments):
    """One of the programs in this folder, under the interpreter that has its SDK."""
    if name.endswith(".cjs"):
        return ["env", f"NODE_PATH={node_modules()}", node(), str(HERE / name), *arguments]
    return [python_v1() if "_v1_" in name else sys.executable, str(HERE / name), *arguments]
