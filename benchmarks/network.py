"""Calls a second to an echo tool over HTTP."""

import functools
import shutil
import sys

from .http_load import CONNECTIONS, PORT, loaded
from .pipe_load import HANDSHAKE, STATELESS
from .programs import ours, sdks
from .rounds import PYTHON_SDK, RATE, TYPESCRIPT_SDK, Target, Work


def has_wrk():
    if not (found := shutil.which("wrk")):
        print("The HTTP rows are left out: they need wrk.", file=sys.stderr)
    return found


def load_work(title, revision, contenders, baselines, bounds):
    bound = {name: functools.partial(start, revision) for name, start in contenders.items()}
    targets = [Target(name, baselines, at_least=factor) for name, factor in bounds.items()]
    return Work(f"{title}, {CONNECTIONS} connections, {revision}", RATE, bound, baselines, targets)


def http_works():
    if not has_wrk():
        return []
    contenders = {
        name: functools.partial(loaded, [*words, PORT]) for name, words in (ours() | sdks()).items()
    }
    bounds = {"ours, asyncio": 1.2, "ours, speed": 4}
    return [
        load_work("HTTP", revision, contenders, (PYTHON_SDK, TYPESCRIPT_SDK), bounds)
        for revision in (STATELESS, HANDSHAKE)
    ]
