"""Servers in processes of their own, on loopback."""

import contextlib
import os
import socket
import subprocess
import sys
import time
from pathlib import Path


def ours(port, *tools):
    return [sys.executable, str(Path(__file__).with_name("served.py")), str(port), *tools]


@contextlib.contextmanager
def running(command, port):
    """From when it listens. It is killed at the end, with no chance to say goodbye."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env={**os.environ, "PORT": str(port)}, **quiet) as process:
        try:
            while not _listens(port):
                assert process.poll() is None, f"{command} exited with status {process.returncode}"
                time.sleep(0.02)
            yield process
        finally:
            process.kill()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
