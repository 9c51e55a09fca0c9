"""Runs the command line as a real process."""

import contextlib
import os
import pathlib
import select
import shlex
import subprocess
import sys

CLI = [sys.executable, "-m", "mcp_adapters.cli"]
SAMPLE_FILE = str(pathlib.Path(__file__).with_name("sample.py"))
SAMPLE = shlex.join([sys.executable, SAMPLE_FILE])


def run(*args, input="", env=None):
    done = subprocess.run(
        [*CLI, *args], input=input, capture_output=True, text=True, timeout=60, env=os.environ | (env or {})
    )
    assert "Traceback" not in done.stderr
    return done


@contextlib.contextmanager
def started(*args, **streams):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*CLI, *args], bufsize=0, **pipes | streams) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(30)
            finally:
                process.kill()


def read_until(stream, text):
    """Everything up to and including the text, and not a byte more."""
    descriptor = stream if isinstance(stream, int) else stream.fileno()
    seen = b""
    while not seen.endswith(text.encode()):
        assert select.select([descriptor], [], [], 30)[0], f"no {text!r} in {seen!r}"
        byte = os.read(descriptor, 1)
        assert byte, f"no {text!r} in {seen!r}"
        seen += byte
    return seen.decode()
