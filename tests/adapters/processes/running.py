"""Starting the test server, and looking at processes."""

import json
import pathlib
import subprocess
import sys


def command(backend="asyncio", **limits):
    return [sys.executable, str(pathlib.Path(__file__).with_name("served.py")), backend, json.dumps(limits)]


def status(pid, field):
    """A field of `ps` for the process; empty if there is none."""
    return subprocess.run(
        ["ps", "-o", f"{field}=", "-p", str(pid)], capture_output=True, text=True
    ).stdout.strip()


def alive(pid):
    return status(pid, "stat")[:1] not in ("", "Z")
