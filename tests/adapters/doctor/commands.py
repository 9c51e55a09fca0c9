"""Runs the doctor as a process, and reads its reports."""

import json
import re
from pathlib import Path

from tests.adapters.cli.commands import run

HERE = Path(__file__).parent


def doctor(*args, **options):
    done = run("doctor", "--json", *args, **options)
    report = json.loads(done.stdout)
    assert done.returncode == bool(report["faults"])
    return report


def results(table):
    return dict(re.findall(r"^\| (\S.*?) +\| (yes|no|unknown) ", table, re.MULTILINE))
