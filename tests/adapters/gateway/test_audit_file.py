"""The audit log's file, when it is rotated and when its disk is slow or full."""

import contextlib
import errno
import json
import os
import re
import threading
from pathlib import Path

import pytest

from mcp_adapters import Gateway, Limits, RemoteError, threads
from mcp_adapters.gateway import audit_file
from mcp_adapters.gateway.audit_file import AuditFile

from .running import backend, wait_for

SAMPLE = Path(__file__).with_name("audit-1.jsonl")
"""Users' programs read these lines, so the sample is never redone."""


def read(path):
    records = [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []
    assert all(record.pop("version") == 1 for record in records)
    return records


@pytest.fixture
def disk(monkeypatch):
    """Takes a few bytes at a time, and only while it is `working`. Otherwise it hangs, or is `full`."""
    real = audit_file._Appender.write

    class Disk:
        working, full = threading.Event(), False

    def write(self, data):
        if Disk.full and not Disk.working.is_set():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        Disk.working.wait()
        return real(self, data[:7])

    monkeypatch.setattr(audit_file._Appender, "write", write)
    yield Disk
    Disk.working.set()


def test_lines_follow_a_rotation_by_renaming_or_by_truncating(tmp_path):
    path, old = tmp_path / "audit.jsonl", tmp_path / "audit.1"
    audit = AuditFile(path, Limits())
    audit.open()
    for number, rotate in enumerate([lambda: path.rename(old), lambda: os.truncate(path, 0), audit.close]):
        audit.write({"n": number})
        wait_for(lambda number=number: read(path) == [{"n": number}])
        rotate()
    assert read(old) == [{"n": 0}]


@pytest.mark.parametrize("full", [False, True], ids=["slow", "full"])
def test_every_line_is_written_or_counted_as_lost(tmp_path, disk, caplog, full):
    disk.full, path = full, tmp_path / "audit.jsonl"
    audit = AuditFile(path, Limits(audit_bytes=230, exit_timeout=30))
    audit.open()
    for number in range(100):
        audit.write({"n": number})
    wait_for(lambda: "lines are being lost" in caplog.text and (not full or "no space left" in caplog.text))
    disk.working.set()
    audit.close()
    *kept, note = read(path)
    assert (kept, note["outcome"], note["lines"]) == ([{"n": n} for n in range(10)], "lost", 90)
    assert timeless(note) == timeless(read(SAMPLE)[-1])


def timeless(record):
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", record["time"])
    return {name: type(value) if name in ("time", "seconds") else value for name, value in record.items()}


def test_a_gateway_writes_version_1(tmp_path):
    config = {"mcpServers": {"a": backend()}, "gateway": {"audit": {"arguments": True}}}
    gateway = Gateway(config, audit=tmp_path / "audit.jsonl", limits=Limits(backend_wait=30))
    with threads.Client(gateway) as client, contextlib.suppress(RemoteError):
        client.call_tool("a__echo", {"text": "hi"})
        client.call_tool("a__absent", {})
    assert [*map(timeless, read(tmp_path / "audit.jsonl"))] == [*map(timeless, read(SAMPLE)[:-1])]


def test_a_gateway_serves_and_closes_while_its_disk_hangs_and_says_what_is_missing(tmp_path, disk, caplog):
    limits = Limits(backend_wait=30, exit_timeout=0.3)
    gateway = Gateway({"mcpServers": {"a": backend()}}, audit=tmp_path / "audit.jsonl", limits=limits)
    with threads.Client(gateway) as client:
        assert [client.call_tool("a__echo", {"text": word}).text for word in "ab"] == ["a", "b"]
    assert "lacks its last 2 lines" in caplog.text
