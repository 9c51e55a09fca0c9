"""The blocking client with subprocesses, signals and forks."""

import json
import os
import signal
import subprocess
import sys
import textwrap

import pytest

from mcp_adapters import Command, Limits
from mcp_adapters.threads import Client
from mcp_core import ConnectionLost, Stderr
from tests.adapters.processes.running import alive, command
from tests.adapters.waiting import MAX_WAIT, eventually

from . import served

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs signals, fork and sh")
QUICK = Limits(exit_timeout=0.2, backoff_floor=0.01)
SERVE = [sys.executable, "-m", "mcp_adapters.cli", "serve", served.__file__, "--backend", "threads"]


def evaluate(client, code):
    return client.call_tool("evaluate", {"code": code}).text


def behind(script):
    return ["sh", "-c", script, "sh", *command("threads")]


def host(source, **options):
    """Run a program that has `Client` and `SERVE`, and give its lines."""
    head = "import os, signal, sys, threading, time\nfrom mcp_adapters.threads import Client\n"
    head += f"signal.signal(signal.SIGINT, signal.default_int_handler)\nSERVE = {SERVE!r}\n"
    done = subprocess.run(
        [sys.executable, "-W", "ignore::DeprecationWarning", "-c", head + textwrap.dedent(source)],
        capture_output=True,
        text=True,
        timeout=4 * MAX_WAIT,
        **options,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()


def test_neither_side_imports_an_event_loop_and_sigterm_ends_the_http_server():
    with subprocess.Popen([*SERVE, "--http", "0"], stderr=subprocess.PIPE, text=True) as process:
        try:
            url = process.stderr.readline().split()[-1]
            lines = host(f"""
                for target in (SERVE, {url!r}, {url.replace("http", "ws")!r}):
                    with Client(target) as client:
                        print(client.start_tool("facts").result().structured_content["loops"])
                print(sorted({{"anyio", "asyncio", "trio"}} & sys.modules.keys()))
            """)
            assert lines == ["[]"] * 4
            with Client(url) as client:
                client.tools()
                process.terminate()
                assert (process.wait(MAX_WAIT), process.stderr.read()) == (0, "cleaned up\n")
        finally:
            process.kill()


@pytest.mark.parametrize("wait", ["client.call_tool('wait')", "client.start_tool('wait').result()"])
def test_ctrl_c_cancels_the_remote_call_and_leaves_the_client_usable(wait):
    lines = host(f"""
        def cancelled():
            return client.call_tool("facts").structured_content["cancelled"]

        def interrupt():
            while not cancelled():
                pass
            os.kill(os.getpid(), signal.SIGINT)

        with Client(SERVE) as client:
            try:
                threading.Timer(0.05, interrupt).start()
                {wait}
            except KeyboardInterrupt:
                print(cancelled())
    """)
    assert lines == ["[True]"]


def test_an_interrupt_at_any_moment_spoils_no_later_call():
    lines = host("""
        import random
        random.seed(1)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        with Client(SERVE) as client:
            client.call_tool("echo", {"text": "warm"})
            for n in range(150):
                try:
                    signal.setitimer(signal.ITIMER_REAL, random.uniform(0.00001, 0.002))
                    for _ in range(50):
                        client.call_tool("echo", {"text": "interrupted"})
                    signal.setitimer(signal.ITIMER_REAL, 0)
                except KeyboardInterrupt:
                    pass
                assert client.call_tool("echo", {"text": str(n)}).text == str(n)
        print(threading.active_count())
    """)
    assert lines == ["1"]


def test_a_forked_child_is_told_to_make_its_own_client_and_leaves_its_parents_alone():
    lines = host("""
        from mcp_adapters import Server
        server = Server("local")
        server.add_tool(lambda: os.getpid(), name="pid")
        with Client(SERVE) as remote, Client(server) as local:
            if not os.fork():
                try:
                    remote.ping()
                except ValueError as error:
                    print(error)
                with Client(server) as own:
                    print(own.call_tool("pid").text == str(os.getpid()))
                sys.exit()
            os.wait()
            print(remote.call_tool("echo", {"text": "still here"}).text, end=" ")
            print(local.call_tool("pid").text == str(os.getpid()))
    """)
    assert "after a fork" in lines[0] and lines[1:] == ["True", "still here True"]


def test_a_host_that_exits_without_closing_lets_its_server_clean_up(tmp_path):
    host("""Client(["sh", "-c", '"$@" 2> said', "sh", *SERVE]).connect()""", cwd=tmp_path)
    assert (tmp_path / "said").read_text() == "cleaned up\n"


def test_serve_refuses_an_async_handler_in_one_sentence(tmp_path):
    (tmp_path / "app.py").write_text(
        "from mcp_adapters import Server\nserver = Server('a')\n@server.tool\nasync def fetch(): pass"
    )
    ping = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ping"})
    arguments = [*SERVE[:4], tmp_path / "app.py", *SERVE[5:]]
    done = subprocess.run(arguments, input=ping, capture_output=True, text=True, timeout=MAX_WAIT)
    assert (done.returncode, done.stdout) == (1, "")
    assert "the tool fetch is async" in done.stderr and "Traceback" not in done.stderr


def test_a_death_fails_pending_calls_with_its_cause_and_a_restart_follows(revision):
    with Client(command("threads"), revisions=[revision], limits=QUICK) as client:
        pending, events = client.start_tool("wait"), client.events()
        with pytest.raises(ConnectionLost, match=r"(?s)exited with status 3.*out of luck"):
            evaluate(client, "print('out of luck') or os._exit(3)")
        assert isinstance(pending.exception(), ConnectionLost)
        assert evaluate(client, "1 + 1") == "2"
    assert Stderr("cleaned up") in list(events)


def test_a_server_that_cannot_start_says_why():
    for target, reason in [("sh -c 'echo no key >&2; exit 7'", "(?s)status 7.*no key"), ("no-such", "found")]:
        with pytest.raises(ConnectionLost, match=reason):
            Client(target).connect()


def test_large_messages_and_noise_cross_in_all_directions_at_once():
    with Client(command("threads")) as client:
        texts = [letter * 2_000_000 for letter in "abcde"]
        calls = [client.start_tool("echo", {"text": text}) for text in texts]
        assert evaluate(client, "sys.stderr.write(('x' * 999 + '\\n') * 1000)") == "1000000"
        assert [call.result().text for call in calls] == texts


def test_a_death_is_noticed_although_a_grandchild_holds_the_pipes(tmp_path):
    with Client(
        Command(behind('sleep 40 & echo $! > pid; exec "$@"'), cwd=tmp_path), restart=False
    ) as client:
        with pytest.raises(ConnectionLost, match="status 3"):
            evaluate(client, "os._exit(3)")
        eventually(lambda: not alive(int((tmp_path / "pid").read_text())))


def test_a_frozen_server_with_unread_input_is_killed_at_the_close():
    with Client(command("threads"), limits=QUICK) as client:
        pid = int(evaluate(client, "os.getpid()"))
        os.kill(pid, signal.SIGSTOP)
        client.start_tool("echo", {"text": "x" * 1_000_000})
    assert not alive(pid)


@pytest.mark.skipif(sys.platform != "linux", reason="counts descriptors in /proc")
def test_no_descriptor_is_left_open():
    before = len(os.listdir("/proc/self/fd"))
    with Client(command("threads")) as client:
        client.ping()
    assert len(os.listdir("/proc/self/fd")) <= before
