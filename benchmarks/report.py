"""Results as Markdown, aligned for a terminal."""

import importlib.metadata
import json
import os
import platform
import re
import subprocess
from pathlib import Path

from tests.peers.install import HERE as TEST_PEERS
from tests.peers.install import find_node

from .peers import HERE as PEERS
from .pipe_load import HANDSHAKE, STATELESS
from .rounds import RATE

_PACKAGES = ("mcp-sansio", "orjson", "anyio", "trio", "h11", "httptools", "uvloop", "jsonschema-rs", "mcp")


def setting(effort):
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text() if cpuinfo.exists() else "")
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    versions = [f"{platform.python_implementation()} {platform.python_version()}"]
    versions += [f"{name} {importlib.metadata.version(name)}" for name in _PACKAGES]
    proxy = re.search("mcp-proxy==(.*)", (PEERS / "requirements-proxy.txt").read_text())
    versions.append(f"mcp-proxy (PyPI) {proxy[1]}")
    if node := find_node():
        versions += [
            "Node "
            + subprocess.run([node, "--version"], capture_output=True, text=True).stdout.strip(" v\n"),
            "TypeScript SDK " + _npm_pin(TEST_PEERS, "@modelcontextprotocol/server"),
            "mcp-proxy (npm) " + _npm_pin(PEERS, "mcp-proxy"),
        ]
    return (
        f"- Hardware: {os.cpu_count()} cores of {model[1] if model else platform.machine()}, "
        f"{memory:.0f} GiB, {platform.system()} {platform.release()}.\n"
        f"- Versions: {', '.join(versions)}.\n"
        f"- Each figure is the median of {effort.rounds} interleaved rounds of {effort.seconds:g} s; "
        "growth has three at most."
    )


def table(result):
    work = result.work
    baselines = [name for name in work.baselines if name in result.samples]
    others = [unit for unit in next(iter(result.samples.values()))[0] if unit != work.unit]
    rows = [[work.title, work.unit, "range", *others, *(f"x {name}" for name in baselines)]]
    for name in result.samples:
        median, figures = result.median(name), result.figures(name)
        spread = f"{figure(min(figures))} to {figure(max(figures))}"
        rest = [result.median(name, unit) for unit in others] + [result.ratio(name, b) for b in baselines]
        rows.append([name, figure(median), spread, *map(figure, rest)])
    return _markdown(rows, text_columns=1)


def summary(results):
    """A row for each target. A work that was done in both revisions has the older one in the last column."""
    older = _older(results)
    rows = [["Work", "Measured", "Against", "Result", "Target", "Met", f"In {HANDSHAKE}"]]
    for result in newest(results):
        title = result.work.title
        rows += [
            [title.removesuffix(f", {STATELESS}"), *_judge(result, each), _beside(older.get(title), each)]
            for each in result.work.targets
        ]
    return _markdown(rows, text_columns=3) if rows[1:] else ""


def newest(results):
    """Leaves out the older revision of each work that was done in both."""
    twins = [twin.work.title for twin in _older(results).values()]
    return [result for result in results if result.work.title not in twins]


def figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _older(results):
    """The results in the older revision, by the title of the same work in the newer."""
    titles = {result.work.title for result in results}
    found = {r.work.title.replace(HANDSHAKE, STATELESS): r for r in results if HANDSHAKE in r.work.title}
    return {title: result for title, result in found.items() if title in titles}


def _beside(twin, target):
    """The twin's result for the same contender. It says what its target was, if it misses that."""
    for each in twin.work.targets if twin else ():
        if each.contender == target.contender and set(each.against) >= set(target.against):
            *_, value, bound, met = _judge(twin, each)
            return value if met == "yes" else f"{value}, **not {bound}**" if value else met
    return ""


def _judge(result, target):
    unit = target.unit or result.work.unit
    value = result.median(target.contender, unit)
    measured, against, scale = f"{target.contender}: {figure(value)} {unit}", "", unit
    if missing := [name for name in target.against if name not in result.samples]:
        return [measured, f"{missing[0]} did not run", "", "", "unknown"]
    if target.against:
        best = (max if unit == RATE else min)(target.against, key=lambda name: result.median(name, unit))
        theirs = result.median(best, unit)
        value, against, scale = result.ratio(target.contender, best, unit), f"{best}: {figure(theirs)}", "x"
    if target.at_least is not None:
        bound, met = f"at least {target.at_least:g}", value >= target.at_least
    else:
        bound, met = f"at most {target.at_most:g}", value <= target.at_most
    return [measured, against, f"{figure(value)} {scale}", bound, "yes" if met else "**no**"]


def _markdown(rows, text_columns):
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rule = ["-" * width if at < text_columns else "-" * (width - 1) + ":" for at, width in enumerate(widths)]
    lines = (
        [
            cell.ljust(widths[at]) if at < text_columns else cell.rjust(widths[at])
            for at, cell in enumerate(row)
        ]
        for row in [rows[0], rule, *rows[1:]]
    )
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _npm_pin(folder, name):
    return json.loads((folder / "package.json").read_text())["dependencies"][name]
