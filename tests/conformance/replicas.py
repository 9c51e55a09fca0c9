"""The server scenarios against two replicas on Redis, behind round-robin nginx."""

import contextlib
import sys
import tempfile
from pathlib import Path

from tests.adapters.stores.programs import Redis, replica, round_robin

from . import run as suite


def main():
    suite.RESULTS /= "replicas"
    suite.RESULTS.mkdir(parents=True, exist_ok=True)
    parts = {revision: count for (side, revision), count in suite.RUNS.items() if side == "server"}
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        serve = ["serve", suite.HERE / "server.py", "--store", stack.enter_context(Redis(folder)).url]
        urls = [stack.enter_context(replica(suite.RESULTS / f"{name}.log", *serve)).url for name in "ab"]
        url = stack.enter_context(round_robin(folder, urls))
        passed = sum(suite.run("server", revision, ["--url", url]) for revision in parts)
    total = sum(parts.values())
    print(f"Conformance of two replicas: {passed} of {total} runs passed. Results are in {suite.RESULTS}")
    return 0 if passed == total else 1


if __name__ == "__main__":
    sys.exit(main())
