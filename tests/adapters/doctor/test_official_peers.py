"""The command as a process, with the official server and clients."""

import shlex
import subprocess
import sys

import pytest

from tests import peers
from tests.adapters.cli.commands import CLI
from tests.core.doctor.examining import found, statuses
from tests.core.doctor.scripted_server import NEW, OLD

from .commands import HERE, doctor, results


def test_server_everything_is_clean_on_stdio():
    report = doctor(shlex.join(peers.everything()), "--revision", OLD)
    assert found(report) == {} and statuses(report)["items"] == "ok"


@pytest.mark.parametrize("revision", [OLD, NEW])
def test_the_official_typescript_client_is_described(revision):
    node = ["env", f"NODE_PATH={peers.node_modules()}", peers.node(), HERE / "ts_host.cjs"]
    seen = results(
        subprocess.check_output([*node, revision, "0", *CLI, "doctor", "--host"], text=True, timeout=60)
    )
    for check in (
        "Refetches tools after a notice",
        "Follows pages of tools",
        "Sends cancellations",
        "Answers roots",
    ):
        assert seen[check] == "yes"
    assert (seen["Declares sampling"], seen["Refetches resources after a notice"]) == ("no", "unknown")


def test_the_official_python_client_is_described():
    command = [sys.executable, HERE / "python_host.py", NEW, "0", *CLI, "doctor", "--host"]
    seen = results(subprocess.check_output(command, text=True, timeout=60))
    assert (seen["Answers roots"], seen["Sends cancellations"]) == ("yes", "yes")
    assert (seen["Has a channel for notices"], seen["Sends progress tokens"]) == ("no", "no")
