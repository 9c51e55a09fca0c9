"""Appends the audit's lines to a file from a thread, so that the gateway never waits for the disk."""

import contextlib
import json
import logging
import os
import threading
import time
from collections import deque
from pathlib import Path

from mcp_core import Limits
from mcp_core.server.task_record import timestamp
from mcp_core.text import printable
from mcp_core.wire.codec import Object

from .document import ConfigError

log = logging.getLogger("mcp_adapters.gateway")

_VERSION = 1
"""Every line has it, since replicas of two releases may append to one file."""
_APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)
_RETRY = 0.5
_BATCH = 256 * 1024


class AuditFile:
    """Lines wait in memory, up to the limit `audit_bytes`. The file and the log count the rest.

    Raises `ConfigError` if the file cannot be written at the start.
    """

    def __init__(self, path: str | os.PathLike[str], limits: Limits) -> None:
        self._path = Path(os.path.abspath(os.path.expanduser(path)))
        self._name = printable(str(self._path))
        self._limits = limits
        self._changed = threading.Condition()
        self._lines: deque[bytes] = deque()
        """A line stays here until it has been written."""
        self._bytes = self._lost = self._users = 0
        self._thread: threading.Thread | None = None
        try:
            if not self._path.is_fifo():  # Opening one waits for its reader, and closing it would end that.
                os.close(os.open(self._path, _APPEND, 0o600))
        except OSError as error:
            raise ConfigError(f"cannot write {self._name}: {_cause(error)}") from None

    def write(self, record: Object) -> None:
        line = _line(record)
        with self._changed:
            full = bool(self._lines) and (self._lost or self._bytes + len(line) > self._limits.audit_bytes)
            if full:
                self._lost += 1
            else:
                self._add(line)
            first_loss = full and self._lost == 1
            if self._thread is None or not self._thread.is_alive():  # A fork leaves threads behind.
                self._thread = threading.Thread(target=self._run, name="mcp-audit", daemon=True)
                self._thread.start()
        if first_loss:  # The log may be on the same disk.
            said = "%s is behind by the limit audit_bytes, so lines are being lost", self._name
            threading.Thread(target=log.error, args=said, daemon=True).start()

    def open(self) -> None:
        with self._changed:
            self._users += 1

    def close(self) -> None:
        """Wait a little for the disk, and say what that has not taken."""
        with self._changed:
            self._users -= 1
            self._changed.notify_all()
            self._changed.wait_for(lambda: not self._lines, self._limits.exit_timeout)
            unwritten = len(self._lines) + self._lost
        if unwritten:
            log.error("%s lacks its last %d lines, which could not be written", self._name, unwritten)

    def _add(self, line: bytes) -> None:
        self._lines.append(line)
        self._bytes += len(line)
        self._changed.notify_all()

    def _run(self) -> None:
        failure, file = None, _Appender(self._path)
        while batch := self._next_batch():
            try:
                written = file.write(batch)
            except OSError as error:
                if failure != (failure := _cause(error)):
                    log.error("cannot write %s: %s; its lines wait in memory", self._name, failure)
                time.sleep(_RETRY)
                continue
            if failure is not None:
                failure = None
                log.info("%s is being written again", self._name)
            if lost := self._forget(written):
                log.error("%s has lost %d lines", self._name, lost)
        file.close()

    def _next_batch(self) -> bytes:
        """Whole lines, so that those of replicas do not mix. Nothing means that the thread is to end."""
        with self._changed:
            self._changed.wait_for(lambda: self._lines or not self._users)
            if not self._lines:
                self._thread = None
            batch = bytearray()
            for line in self._lines:
                batch += line
                if len(batch) >= _BATCH:
                    break
            return bytes(batch)

    def _forget(self, written: int) -> int:
        """Once there is room again, a line in the place of the lost ones says how many they were."""
        with self._changed:
            self._bytes -= written
            while written:
                line = self._lines.popleft()
                if written < len(line):
                    self._lines.appendleft(line[written:])
                written -= min(written, len(line))
            lost, self._lost = self._lost, 0
            if lost:
                self._add(_line({"time": timestamp(time.time()), "outcome": "lost", "lines": lost}))
            self._changed.notify_all()
            return lost


class _Appender:
    """Writes to the file that has a name now, which after a rotation is a new one."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor: int | None = None

    def write(self, data: bytes) -> int:
        if self._descriptor is not None:
            with contextlib.suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(self._descriptor), self._path.stat()):
                    return os.write(self._descriptor, data)
            self.close()
        self._descriptor = os.open(self._path, _APPEND, 0o600)
        return os.write(self._descriptor, data)

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)


def _line(record: Object) -> bytes:
    return json.dumps({"version": _VERSION, **record}).encode() + b"\n"


def _cause(error: OSError) -> str:
    return (error.strerror or str(error)).lower()
