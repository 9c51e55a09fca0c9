"""Ends a subprocess's group if we are killed, as a Job Object does on Windows."""

import contextlib
import os
import subprocess

from .forks import close_in_forks

# Nothing is ever written to its input, which therefore ends only when we do. The group's own input ends at
# the same moment, and it gets a second to act on that.
_SCRIPT = 'read nothing; sleep 1; kill -s TERM -- "-$1" && sleep 1 && kill -s KILL -- "-$1"'


class Watchdog:
    """A shell that waits, in a session of its own. If none can be started, the group goes without."""

    def __init__(self, group: int) -> None:
        self._shell: subprocess.Popen[bytes] | None = None
        with contextlib.suppress(OSError):
            self._shell = subprocess.Popen(
                ["/bin/sh", "-c", _SCRIPT, "mcp-sansio-watchdog", str(group)],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                bufsize=0,
                env={"PATH": os.environ.get("PATH", os.defpath)},
                cwd="/",
                start_new_session=True,
            )
            assert self._shell.stdin
            close_in_forks(self._shell.stdin)

    def close(self) -> None:
        if self._shell is not None:
            with self._shell:
                self._shell.kill()
