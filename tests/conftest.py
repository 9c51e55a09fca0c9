import collections
import gc
import os
import signal
import sys

import pytest
from hypothesis import HealthCheck, settings

from tests.spec import ABSENT

collect_ignore = ["ecosystem", "release"]  # Each has a target of its own in the Makefile, which names it.

_LEFT_OUT = (
    "Skipped as a whole: the command line (run `make commands`), the suites against other people's programs "
    "(run `make interop`, `make ecosystem` and `make conformance`) and against the last release (run "
    "`make promises`)."
)

_common = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", derandomize=True, max_examples=100, **_common)
settings.register_profile("long", max_examples=5000, **_common)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is collected stays until the end, so the garbage collector is spared searching it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.collect()
        gc.freeze()
        gc.enable()


@pytest.fixture(autouse=True, scope="session")
def _no_real_logins(tmp_path_factory):
    os.environ["MCP_SANSIO_CREDENTIALS"] = str(tmp_path_factory.mktemp("logins") / "credentials.json")


@pytest.fixture(autouse=True, scope="session")
def _ordinary_signals():
    """`nohup`, `&` and some supervisors ignore or block signals, and each child would inherit that."""
    if sys.platform == "win32":
        return
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    for number, handler in {
        signal.SIGHUP: lambda *_: None,  # This process still outlives its terminal. `exec` drops a handler.
        signal.SIGINT: signal.default_int_handler,
        signal.SIGQUIT: signal.SIG_DFL,
        signal.SIGTERM: signal.SIG_DFL,
        signal.SIGCHLD: signal.SIG_DFL,
    }.items():
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, handler)


def pytest_unconfigure(config):
    """End the run by saying what was skipped for want of something, and how to get that."""
    if (reporter := config.pluginmanager.get_plugin("terminalreporter")) is None:
        return
    reasons = [report.longrepr[2] for report in reporter.stats.get("skipped", ())]
    wanting = collections.Counter(reason.partition(ABSENT)[2] for reason in reasons if ABSENT in reason)
    for reason, count in wanting.most_common():
        reporter.write_line(f"{count} skipped because {reason}.", yellow=True)
    if others := len(reasons) - wanting.total():
        reporter.write_line(f"{others} skipped because they do not apply to this system or to their case.")
    if "tests/interop" in (config.getoption("ignore") or ()):
        reporter.write_line(_LEFT_OUT)
