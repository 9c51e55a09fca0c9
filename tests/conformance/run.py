"""Run the official conformance suite, and judge it by its result files.

The suite's own exit status ignores the scenarios that it does not score. Here every run counts, and so does
every warning.
"""

import argparse
import contextlib
import ipaddress
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import threading
from pathlib import Path
from urllib.parse import urlsplit

from tests.peers import node_modules, npm_command

HERE = Path(__file__).resolve().parent
RESULTS = HERE.parents[1] / "build" / "conformance"
CLIENT = ["--command", shlex.join([sys.executable, str(HERE / "client.py")])]
RUNS = {
    ("server", "2025-11-25"): 33,
    ("server", "2026-07-28"): 50,
    ("client", "2025-11-25"): 25,
    ("client", "2026-07-28"): 39,
}
SKILLS = {
    "server": [f"sep-2640-skills-{name}" for name in ("directory", "enumeration", "manifest")],
    "client": [
        f"sep-2640-client-{name}"
        for name in ("no-prefetch", "verify-digest", "verify-frontmatter", "verify-size")
    ],
}
"""The scenarios of the Skills extension, which the requirements of no revision name."""


def scenarios(side, revision):
    """The names in the suite's requirements for a revision, scored or not."""
    text = (node_modules() / f"@modelcontextprotocol/conformance/requirements/{revision}.yaml").read_text()
    section = re.search(rf"^{side}:\n(.*?)^\w", text, re.M | re.S)[1]
    unscored = re.findall(rf"- scenario: (\S+)\s+leg: {side}", text)
    return re.findall(r"^  - (\S+)", section, re.M) + unscored


def problems(folder, side, scenario):
    """What keeps one run from passing."""
    prefix = "server-" if side == "server" else ""
    found = list(folder.glob(f"{prefix}{scenario}-[0-9][0-9][0-9][0-9]-*/checks.json"))
    if len(found) != 1:
        return [f"{len(found)} result files, and not one"]
    checks = json.loads(found[0].read_text())
    bad = [
        f"{check['status']} {check['id']}: {check.get('errorMessage') or check.get('description')}"
        for check in checks
        if check["status"] not in ("SUCCESS", "INFO", "SKIPPED")
    ]
    if not any(check["status"] != "INFO" for check in checks):
        bad.append("nothing was checked")
    if side == "client" and "Traceback" in (said := found[0].with_name("stderr.txt").read_text()):
        bad.append(f"the client crashed: {said.splitlines()[-1]}")
    return bad


def run(side, revision, target, variant=""):
    """Print how one part of the suite went, and return how many of its runs passed."""
    folder = RESULTS / f"{side}{variant}-{revision}"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    command = npm_command("conformance", side, *target, "--requirements", revision, "--output-dir", folder)
    with open(folder / "suite.log", "w") as log:
        status = subprocess.run(command, stdout=log, stderr=log, timeout=900).returncode
    names = scenarios(side, revision)
    if len(names) != RUNS[side, revision]:
        sys.exit(f"{side} {revision}: the suite has {len(names)} runs, and not {RUNS[side, revision]}")
    failed = {name: found for name in names if (found := problems(folder, side, name))}
    print(f"{side}{variant} {revision}: {len(names) - len(failed)} of {len(names)}", flush=True)
    for name, found in failed.items():
        print(*(f"  {name}: {problem}" for problem in found), sep="\n", flush=True)
    if status and not failed:
        sys.exit(f"The suite exited with status {status}; see {folder / 'suite.log'}")
    return len(names) - len(failed)


def run_skills(side, target):
    """As `run`. A scenario that skips all its checks has not seen the extension, and so has failed."""
    folder = RESULTS / f"{side}-skills"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    failed = {}
    for name in SKILLS[side]:
        command = npm_command("conformance", side, *target, "--scenario", name, "--output-dir", folder)
        with open(folder / "suite.log", "a") as log:
            subprocess.run(command, stdout=log, stderr=log, timeout=120)
        results = [json.loads(path.read_text()) for path in folder.glob(f"*{name}-*/checks.json")]
        checked = any(c["status"] == "SUCCESS" and "2640" in c["id"] for checks in results for c in checks)
        if found := problems(folder, side, name) or ([] if checked else ["nothing was checked"]):
            failed[name] = found
    print(f"{side} skills: {len(SKILLS[side]) - len(failed)} of {len(SKILLS[side])}", flush=True)
    for name, found in failed.items():
        print(*(f"  {name}: {problem}" for problem in found), sep="\n", flush=True)
    return len(SKILLS[side]) - len(failed)


@contextlib.contextmanager
def our_server(speed):
    command = [sys.executable, HERE / "server.py", "--port", "0"]
    environment = {**os.environ, "MCP_SANSIO_SPEED": "1" if speed else "0"}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            line = process.stderr.readline()
            url = re.search(r"http://\S+/mcp", line)
            if url is None:
                sys.exit(f"The server did not start: {line}{process.stderr.read()}")
            threading.Thread(
                target=shutil.copyfileobj, args=(process.stderr, sys.stderr), daemon=True
            ).start()
            yield url[0]
        finally:
            process.terminate()


def loopback_url(text):
    host = urlsplit(text).hostname or ""
    if host != "localhost" and not ipaddress.ip_address(host).is_loopback:
        raise ValueError(text)
    return text


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", choices=["server", "client"], help="run only this half")
    parser.add_argument("--url", type=loopback_url, help="run the server half against this loopback endpoint")
    options = parser.parse_args()
    only = "server" if options.url else options.side
    parts = {part: count for part, count in RUNS.items() if only in (None, part[0])}
    passed, total = 0, sum(parts.values())
    for side, revision in parts:
        if side == "client":
            passed += run(side, revision, CLIENT)
            continue
        with contextlib.nullcontext(options.url) if options.url else our_server(speed=False) as url:
            passed += run(side, revision, ["--url", url])
    for side in dict.fromkeys(side for side, _ in parts):
        total += len(SKILLS[side])
        if side == "client":
            passed += run_skills(side, CLIENT)
            continue
        with contextlib.nullcontext(options.url) if options.url else our_server(speed=False) as url:
            passed += run_skills(side, ["--url", url])
    print(f"Conformance: {passed} of {total} runs passed. Results are in {RESULTS}")
    again = {} if options.url else {part: count for part, count in parts.items() if part[0] == "server"}
    for (side, revision), count in again.items():
        with our_server(speed=True) as url:
            passed, total = passed + run(side, revision, ["--url", url], "-speed"), total + count
    return 0 if passed == total else 1


if __name__ == "__main__":
    sys.exit(main())
