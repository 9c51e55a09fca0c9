"""`python -m tests.core.trace.golden` writes the golden trace again. Do that only on purpose."""

import subprocess
from pathlib import Path

from tests.adapters.cli.commands import CLI

from .recording import Recorded

HERE = Path(__file__).parent
TRACES = {side: HERE / f"golden-{side}.jsonl" for side in ("client", "server")}


def main():
    world = Recorded()
    world.pair.network.down.delay = 0.25
    for name in ("ask", "task", "fail"):
        world.pair.wait(world.call(name, {"note": "né"}))
    world.call("stall", timeout=5)
    world.pair.advance(6)
    for path, trace in zip(TRACES.values(), world.traces(), strict=True):
        path.write_bytes(trace)
        path.with_suffix(".txt").write_bytes(subprocess.check_output([*CLI, "replay", path]))


if __name__ == "__main__":
    main()
