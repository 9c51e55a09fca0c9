import argparse
import dataclasses
import json
import os
import sys
import time
import traceback

from . import (
    chart,
    clients,
    core,
    footprint,
    gateway,
    growth,
    network,
    ordinary,
    report,
    search,
    stdio,
    stores,
)
from .publish import CHART, OUTPUT, RESULTS
from .rounds import Effort, compare

SUITES = {
    "ordinary": ordinary.works,
    "stdio": stdio.works,
    "http": network.http_works,
    "gateway": gateway.works,
    "client": clients.works,
    "core": core.works,
    "spawn": footprint.spawn_works,
    "memory": footprint.memory_works,
    "growth": growth.works,
    "search": search.works,
    "stores": stores.works,
}
"""Each suite is a function that gives its `Work`s."""
ON_REQUEST = ("stores",)
UNCHARTED = ("core", "growth", "search", "stores")

FULL = Effort(rounds=21, seconds=0.3, warm_up=0.2, node_warm_up=4)
QUICK = Effort(rounds=1, seconds=0.2, warm_up=0.1, node_warm_up=0.1)


def parse_options():
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    known = f"some of: {', '.join(SUITES)}; by default all but {', '.join(ON_REQUEST)}"
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=known)
    parser.add_argument("--quick", action="store_true", help="one short round, to see that it all runs")
    parser.add_argument("--seconds", type=float, help="the length of each contender's turn in a round")
    parser.add_argument("--only", default="", metavar="TEXT", help="just the works whose title has this text")
    options = parser.parse_args()
    if unknown := set(options.suites) - SUITES.keys():
        parser.error(f"no such suite: {', '.join(sorted(unknown))}")
    suites = options.suites or [name for name in SUITES if name not in ON_REQUEST]
    works = [(name, work) for name in suites for work in SUITES[name]() if options.only in work.title]
    if not works:
        parser.error(f"no work has {options.only!r} in its title")
    effort = QUICK if options.quick else FULL
    return works, dataclasses.replace(effort, seconds=options.seconds or effort.seconds)


def main():
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed program starts from bytecode.
    works, effort = parse_options()
    setting, results, charted, started = report.setting(effort), [], [], time.monotonic()
    print(setting)
    for suite, work in works:
        try:
            results.append(compare(work, effort))
        except Exception:
            print(f"\n{work.title} failed:\n{traceback.format_exc()}", file=sys.stderr)
            continue
        if suite not in UNCHARTED:
            charted.append(results[-1])
        print(f"\n{report.table(results[-1])}", flush=True)
    summary = report.summary(results)
    print(f"\n{summary}")

    OUTPUT.mkdir(parents=True, exist_ok=True)
    parts = [summary, f"![The main figures, as bars]({CHART.name})", setting]
    RESULTS.write_text("\n\n".join(parts) + "\n", encoding="utf-8")
    CHART.write_text(chart.draw(report.newest(charted)), encoding="utf-8")
    (OUTPUT / "details.md").write_text("\n\n".join(map(report.table, results)) + "\n", encoding="utf-8")
    (OUTPUT / "samples.json").write_text(json.dumps({each.work.title: each.samples for each in results}))
    print(f"\nThat took {time.monotonic() - started:.0f} s. See {OUTPUT}", file=sys.stderr)
    return 0 if len(results) == len(works) else 1


if __name__ == "__main__":
    sys.exit(main())
