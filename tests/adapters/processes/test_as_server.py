"""Our server, on raw pipes."""

import contextlib
import json
import os
import select
import signal
import subprocess
import threading

import pytest

from tests.adapters.waiting import MAX_WAIT

from .running import command, status

META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}


def call(id, name, **arguments):
    params = {"name": name, "arguments": arguments, "_meta": META}
    return json.dumps({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}).encode() + b"\n"


def text(line):
    return json.loads(line)["result"]["content"][0]["text"]


def send(process, data):
    process.stdin.write(data)
    process.stdin.flush()


def hear(process, words):
    assert any(words in line for line in process.stderr)


@pytest.fixture(params=["asyncio", "trio", "threads"])
def start(request):
    with contextlib.ExitStack() as stack:

        def start(stdin=subprocess.PIPE, stdout=subprocess.PIPE, **limits):
            process = subprocess.Popen(
                command(request.param, **limits),
                stdin=stdin,
                stdout=stdout,
                stderr=subprocess.PIPE,
                env={name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"},
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start


def ends_cleanly(process, data=None):
    output, errors = process.communicate(data, timeout=MAX_WAIT)
    assert process.returncode == 0 and b"cleaned up" in errors and b"Traceback" not in errors, errors
    return (output or b"").splitlines()


def test_eof_is_a_half_close_and_a_last_line_needs_no_newline(start):
    lines = ends_cleanly(start(), call(1, "echo", text="slow", delay=0.1) + call(2, "echo", text="last")[:-1])
    assert sorted(map(text, lines)) == ["last", "slow"]


def test_requests_may_come_from_a_file_and_replies_go_to_one(start, tmp_path):
    (tmp_path / "in").write_bytes(b"".join(call(n, "echo", text=str(n), delay=0.05) for n in range(500)))
    with open(tmp_path / "in", "rb") as source, open(tmp_path / "out", "wb") as sink:
        ends_cleanly(start(source, sink))
    assert sorted(int(text(line)) for line in (tmp_path / "out").read_bytes().splitlines()) == [*range(500)]


def test_the_null_device_ends_the_server_at_once(start):
    assert ends_cleanly(start(subprocess.DEVNULL)) == []


def test_neither_prints_nor_child_processes_can_touch_the_protocol(start):
    process = start()
    send(process, call(1, "evaluate", code="print('stray')"))
    assert text(process.stdout.readline()) == "None"
    # A thread writes what Python prints, so the descriptor's other writers could overtake it.
    assert [process.stderr.readline() for _ in range(2)] == [b"printed before the start\n", b"stray\n"]
    code = "os.write(1, b'raw\\n'), os.system('cat; echo child'), sys.stdin.read()"
    send(process, call(2, "evaluate", code=code))
    assert text(process.stdout.readline()) == "(4, 0, '')"
    output, errors = process.communicate(call(3, "echo", text="still here"), timeout=MAX_WAIT)
    assert text(output) == "still here"
    assert errors.splitlines() == [b"raw", b"child", b"cleaned up"]


def test_handlers_that_outlast_the_drain_get_an_error_and_do_not_hold_up_the_exit(start):
    lines = ends_cleanly(start(drain_timeout=0.2), call(1, "block") + call(2, "wait"))
    assert ["drain_timeout" in json.loads(line)["error"]["message"] for line in lines] == [True, True]


def test_sigterm_finishes_accepted_work_and_cleans_up(start):
    process = start()
    send(process, call(1, "echo", text="slow", delay=0.3) + call(2, "echo", text="quick"))
    assert text(process.stdout.readline()) == "quick"
    process.terminate()
    process.wait(MAX_WAIT)
    assert text(process.stdout.readline()) == "slow"  # `communicate` would skip what has been read ahead.
    assert ends_cleanly(process) == []


def test_sigterm_during_the_drain_cuts_it_short(start):
    process = start(drain_timeout=1000)
    send(process, call(1, "wait") + call(2, "echo")[:-1])  # With no newline, its answer shows the EOF.
    process.stdin.close()
    process.stdin = None
    process.stdout.readline()
    process.terminate()
    ends_cleanly(process)


def test_ctrl_c_ends_busy_handlers_without_a_traceback(start):
    process = start(drain_timeout=1000)
    send(process, call(1, "wait") + call(2, "block"))
    hear(process, b"blocking")
    process.send_signal(signal.SIGINT)
    process.wait(MAX_WAIT)
    ends_cleanly(process)


def test_a_client_that_closes_its_reading_end_ends_the_server(start):
    process = start(drain_timeout=1000)
    process.stdout.close()
    process.stdout = None
    send(process, call(1, "wait") + call(2, "echo"))
    process.wait(MAX_WAIT)
    ends_cleanly(process)


def test_a_result_past_the_limit_tells_its_caller_so(start):
    process = start(message_bytes=1000)
    send(process, call(1, "echo", text="x", times=1000))
    assert "the limit message_bytes is 1000" in text(process.stdout.readline())


def test_calls_that_arrive_together_do_not_all_run_for_a_client_that_has_stopped_reading(start):
    process = start()
    note = "print('ran', file=sys.stderr) or 'x' * 1_000_000"
    send(process, b"".join(call(n, "evaluate", code=note) for n in range(100)))
    hear(process, b"ran")
    ran = 1
    while select.select([process.stderr], [], [], 0.3)[0]:
        ran += os.read(process.stderr.fileno(), 4096).count(b"ran")
    assert ran < 60
    assert {json.loads(process.stdout.readline())["id"] for _ in range(100)} == set(range(100))


def test_a_client_that_stops_reading_costs_little_memory_and_loses_nothing(start):
    process = start()
    send(process, call(0, "echo"))
    process.stdout.readline()
    before = int(status(process.pid, "rss"))
    requests = memoryview(b"".join(call(n, "echo", text="x" * 200, times=250) for n in range(1, 3001)))
    descriptor = process.stdin.fileno()
    while requests and select.select([], [descriptor], [], 0.3)[1]:
        requests = requests[os.write(descriptor, requests[: select.PIPE_BUF]) :]
    assert requests, "the server should have stopped reading"
    assert int(status(process.pid, "rss")) - before < 64 * 1024  # KiB, where the replies add up to 150 MB.
    writer = threading.Thread(target=send, args=(process, requests), daemon=True)
    writer.start()
    answered = set()
    for _ in range(3000):
        reply = json.loads(process.stdout.readline())
        assert len(reply["result"]["content"][0]["text"]) == 50_000
        answered.add(reply["id"])
    writer.join()
    assert answered == set(range(1, 3001))
    assert ends_cleanly(process) == []
