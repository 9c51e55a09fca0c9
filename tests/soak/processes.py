"""The programs that the trials start, and what /proc says about them."""

import asyncio
import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from tests.ports import free_port

MIB = 1024 * 1024
HOST = "127.0.0.1"
MAX_WAIT = 60


class Fault(Exception):
    """The product did not do what it promises."""


def require(condition, fault):
    if not condition:
        raise Fault(fault)


async def until(check, fault):
    """Wait for an async check to pass. `fault` gives the words for when it never does."""
    deadline = time.monotonic() + MAX_WAIT
    while not (found := await check()):
        if time.monotonic() > deadline:
            raise Fault(fault())
        await asyncio.sleep(0.02)
    return found


def command(program="served", **options):
    return [sys.executable, str(Path(__file__).with_name(f"{program}.py")), json.dumps(options)]


class Gauges(NamedTuple):
    memory: float
    descriptors: int
    threads: int
    children: int


class Watched:
    def __init__(self, pid):
        self.pid = pid

    def gauges(self):
        descriptors = len(os.listdir(f"/proc/{self.pid}/fd"))
        return Gauges(
            self._status("VmRSS") / 1024, descriptors, self._status("Threads"), len(self.children())
        )

    def children(self):
        """Zombies count."""
        pids = [int(name) for name in os.listdir("/proc") if name.isdigit()]
        return [pid for pid in pids if _stat(pid)[1:2] == [str(self.pid)]]

    def mark(self):
        """`growth` counts from here."""
        Path(f"/proc/{self.pid}/clear_refs").write_text("5")
        self._marked = self._status("VmRSS")

    def growth(self):
        """The peak of resident memory above the mark, in MiB."""
        return (self._peak_memory() - self._marked) / 1024

    async def rest(self):
        """Wait until it and its children have nothing left to do."""

        def ticks():
            stats = [_stat(pid) for pid in (self.pid, *self.children())]
            return sum(int(field) for stat in stats for field in stat[11:13])

        async def idle():
            before = ticks()
            await asyncio.sleep(0.5)
            return ticks() - before <= 1

        await until(idle, lambda: "it never came to rest")

    def _peak_memory(self):
        return self._status("VmHWM")

    def _status(self, name):
        found = Path(f"/proc/{self.pid}/status").read_text().partition(f"\n{name}:")[2]
        require(found, "the process has died")
        return int(found.split()[0])


def _stat(pid):
    """The fields after the command's name, or none if the process has gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return []


class Program(Watched):
    """It listens on a port of its own. A traceback in its log is a fault."""

    def __init__(self, program="served", **options):
        self.port = free_port()
        self._command = command(program, port=self.port, **options)

    async def __aenter__(self):
        self._log = tempfile.TemporaryFile("a+", errors="replace")  # noqa: SIM115
        await self.start()
        return self

    async def __aexit__(self, kind, error, traceback):
        self.kill()
        with self._log:
            log = self.last_log = self.log()
        if error is not None and log:
            error.add_note(f"The program last wrote:\n{log[-1500:]}")
        require(error or "Traceback" not in log, log[log.find("Traceback") :][:3000])

    async def start(self):
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(self._command, stdin=pipe, stdout=pipe, stderr=self._log)
        self.pid = self.process.pid

        async def listening():
            require(self.process.poll() is None, f"it did not start: {self.log()}")
            with socket.socket() as probe:
                return probe.connect_ex((HOST, self.port)) == 0

        await until(listening, lambda: "it did not start listening")

    def kill(self):
        for pid in (self.pid, *self.children()) if self.process.poll() is None else ():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        with self.process:
            pass

    def has_exited(self):
        """Then its last peak of memory is known from the system's account of it."""
        if self.process.returncode is None and (ended := os.wait4(self.pid, os.WNOHANG))[0]:
            self.process.returncode, self._last_peak = ended[1], ended[2].ru_maxrss
        return self.process.returncode is not None

    def _peak_memory(self):
        return self._last_peak if self.has_exited() else super()._peak_memory()

    def log(self):
        self._log.seek(0)
        return self._log.read()


def as_backend(words):
    return {"command": words[0], "args": words[1:]}
