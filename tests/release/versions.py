"""The release, taken from the repository's history, and today's code. Both run in this environment."""

import compileall
import contextlib
import io
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import pytest

from tests.adapters.stores.programs import until

ROOT = Path(__file__).resolve().parents[2]
COMMIT = "68df9975e945b5d7834f4ba4743b7de76e27b8d6"
"""Release 0.1.0."""


class Version:
    """Programs run in `tree`, which has the release's docs and tests, and none of its code."""

    def __init__(self, tree, code):
        self.tree = tree
        scripts = Path(sys.executable).parent
        self.env = {
            "PATH": os.pathsep.join([str(scripts), os.environ["PATH"]]),
            "PYTHONPATH": os.pathsep.join(map(str, [code, code / "adapters"])),
        }
        found = self.run("-c", "import mcp_core as c, mcp_adapters as a; print(c.__file__, a.__file__)")
        assert found.count(str(code)) == 2, f"{found} is not the code in {code}"

    def start(self, *arguments, env=(), **options):
        """Start Python."""
        env = {**os.environ, **self.env, **dict(env)}
        return subprocess.Popen([sys.executable, *map(str, arguments)], cwd=self.tree, env=env, **options)

    def run(self, *arguments):
        """Run Python to a successful end, and give what it printed."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with self.start(*arguments, **pipes, text=True) as process:
            try:
                output, errors = process.communicate()
            finally:
                process.kill()
        if process.returncode:
            pytest.fail(output + errors, pytrace=False)
        return output

    @contextlib.contextmanager
    def serving(self, *arguments, env=()):
        """`mcp-sansio ARGUMENTS --http 0`, as a process with its endpoint as `url`."""

        def announced():
            said = Path(log.name).read_text(encoding="utf-8")
            assert process.poll() is None, said
            return [line.split()[-1] for line in said.splitlines(True) if line.endswith("/mcp\n")]

        with (
            tempfile.NamedTemporaryFile() as log,
            self.start("-m", "mcp_adapters.cli", *arguments, "--http", 0, stderr=log, env=env) as process,
        ):
            try:
                process.url = until(announced, 60)[0]
                yield process
            finally:
                process.terminate()


def git(*arguments):
    env = {**os.environ, "GIT_TERMINAL_PROMPT": "0"}
    return subprocess.run(["git", "-C", ROOT, *arguments], capture_output=True, env=env)


def archive():
    if not (ROOT / ".git").exists():
        pytest.exit("The release is taken from git's history, so run this in a clone of the repository.", 1)
    if (done := git("archive", COMMIT)).returncode:
        fetched = git("fetch", "--no-tags", "origin", COMMIT)
        if (done := git("archive", COMMIT)).returncode:
            said = (fetched.stderr or done.stderr).decode(errors="replace").strip()
            advice = "Run `git fetch --unshallow`, or make a full clone."
            pytest.exit(f"This clone lacks release {COMMIT[:7]}, and so did its origin ({said}). {advice}", 1)
    return done.stdout


def unpack(folder):
    tree, code = folder / "tree", folder / "code"
    with tarfile.open(fileobj=io.BytesIO(archive())) as files:
        files.extractall(tree, filter="data")
    code.mkdir()
    for name in ("mcp_core", "adapters"):
        (tree / name).rename(code / name)
    compileall.compile_dir(code, quiet=1)
    (tree / "tests" / "docs" / "diagrams.py").write_text("")  # It draws tables that were never public.
    return Version(tree, code)
