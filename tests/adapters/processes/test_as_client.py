"""Our client, with servers that die, linger or make noise."""

import os
import signal
import subprocess
import sys

import pytest

from mcp_adapters import Client, Command, Limits
from mcp_core import Connected, ConnectionLost, Misuse, ResourceUpdated, Stderr, Violation
from tests.adapters.waiting import eventually, until

from .running import alive, command

pytestmark = pytest.mark.anyio
on_one_backend = pytest.mark.parametrize("anyio_backend", ["asyncio"])  # The loop plays no part in these.
QUICK = Limits(exit_timeout=0.2, backoff_floor=0.01)


async def evaluate(client, code):
    return (await client.call_tool("evaluate", {"code": code})).text


def behind(script):
    """The server, started by a shell script in which it is "$@"."""
    return ["sh", "-c", script, "sh", *command()]


async def test_a_death_fails_pending_calls_with_its_cause_and_a_restart_follows(anyio_backend, revision):
    async with Client(command(anyio_backend), revisions=[revision], limits=QUICK) as client:
        await evaluate(client, "server.add_tool(lambda: '', name='fleeting')")
        assert await client.tool("fleeting")
        await client.subscribe("n://a")
        events, pending = client.events(), await client.start_tool("wait")
        with pytest.raises(ConnectionLost, match=r"(?s)exited with status 3.*out of luck"):
            await evaluate(client, "print('out of luck') or os._exit(3)")
        with pytest.raises(ConnectionLost):
            await pending.result()
        assert "fleeting" not in [tool.name for tool in await client.tools()]
        await client.subscribe("n://end")
        await evaluate(client, "server.resource_updated('n://a/b')")
        async for event in events:
            if event == ResourceUpdated("n://a/b"):
                break


async def test_a_reply_written_before_a_death_survives_a_failed_write():
    async with Client(command(), restart=False) as client:
        pid = int(await evaluate(client, "os.getpid()"))
        code = "__import__('threading').Timer(0.2, os._exit, [3]).start() or 'goodbye'"
        answered = await client.start_tool("evaluate", {"code": code})
        eventually(lambda: not alive(pid))  # This blocks the loop, so the reply stays in the pipe.
        with pytest.raises(ConnectionLost, match="status 3"):
            await client.ping()
        assert (await answered.result()).text == "goodbye"


@on_one_backend
async def test_without_restarts_later_calls_fail_with_the_same_cause():
    async with Client(command(), restart=False) as client:
        for _ in range(2):
            with pytest.raises(ConnectionLost, match="killed by signal 9"):
                await evaluate(client, "os.kill(os.getpid(), 9)")


@on_one_backend
async def test_calls_fail_at_once_after_too_many_failed_starts(tmp_path):
    target = Command(
        behind('test -e ran && { echo broken >&2; exit 1; }; touch ran; exec "$@"'), cwd=tmp_path
    )
    async with Client(target, limits=Limits(backoff_floor=0.001)) as client:
        with pytest.raises(ConnectionLost):
            await evaluate(client, "os._exit(0)")
        with pytest.raises(ConnectionLost, match=r"(?s)5 starts in a row failed.*broken"):
            await client.ping()


async def test_a_server_that_cannot_start_is_reported_with_its_last_words():
    with pytest.raises(ConnectionLost, match=r"(?s)status 7.*no API key"):
        await Client(["sh", "-c", "echo no API key >&2; exit 7"]).connect()


@on_one_backend
async def test_a_server_that_the_probe_kills_is_started_again_without_it():
    script = 'read -r line; case $line in *server/discover*) exit 1;; esac; { echo "$line"; cat; } | "$@"'
    async with Client(behind(script)) as client:
        assert client.revision == "2025-11-25"


async def test_a_missing_command_says_where_we_looked(tmp_path):
    (tmp_path / "server.py").touch()
    for target, reason in [
        (Command("npx a", env={"PATH": "/no/bin"}), "'npx' was not found.*/no/bin"),
        (Command("server.py", cwd=tmp_path), "interpreter"),
        (Command("sh", cwd=tmp_path / "gone"), "working directory.*gone"),
    ]:
        with pytest.raises(ConnectionLost, match=reason):
            await Client(target).connect()
    for line in ("", "python 'server.py"):
        with pytest.raises(Misuse, match="command"):
            Client(line)


@on_one_backend
async def test_a_server_gets_a_minimal_environment_plus_what_is_configured(monkeypatch):
    monkeypatch.setenv("HOST_SECRET", "hunter2")
    async with Client(Command(command(), env={"GIVEN": "yes"})) as client:
        seen = await evaluate(client, "[os.getenv(name) for name in ('HOST_SECRET', 'GIVEN', 'PATH')]")
    assert seen == str([None, "yes", os.environ["PATH"]])
    assert Command("a", inherit_env=True).environment()["HOST_SECRET"] == "hunter2"


async def test_noise_on_either_stream_is_reported_and_stops_nothing():
    client = Client(behind('echo ready; echo warm >&2; exec "$@"'))
    events = client.events()
    async with client:
        assert await evaluate(client, "sys.stderr.write(('x' * 999 + '\\n') * 1000)") == "1000000"
    seen = [event async for event in events]
    assert any(isinstance(event, Violation) and "ready" in event.evidence for event in seen)
    assert Stderr("warm") in seen and Stderr("cleaned up") in seen
    assert sum(isinstance(event, Connected) for event in seen) == 1


async def test_large_messages_cross_in_both_directions_at_once(anyio_backend):
    async with Client(command(anyio_backend)) as client:
        calls = [await client.start_tool("echo", {"text": letter * 2_000_000}) for letter in "abcde"]
        assert [(await call.result()).text for call in calls] == [letter * 2_000_000 for letter in "abcde"]


@pytest.mark.parametrize(
    "script",
    [
        'sleep 40 & echo $! > pid; exec "$@"',
        'trap "" TERM; sleep 40 & echo $! > pid; "$@"; wait',
    ],
    ids=["left after a clean exit", "deaf to EOF and SIGTERM"],
)
async def test_grandchildren_end_with_the_client(tmp_path, script):
    async with Client(Command(behind(script), cwd=tmp_path), limits=QUICK):
        pid = int((tmp_path / "pid").read_text())
        assert alive(pid)
    await until(lambda: not alive(pid))


async def test_a_death_is_noticed_although_a_grandchild_holds_the_pipes(tmp_path):
    target = Command(behind('sleep 40 & echo $! > pid; exec "$@"'), cwd=tmp_path)
    async with Client(target, restart=False) as client:
        with pytest.raises(ConnectionLost, match="status 3"):
            await evaluate(client, "os._exit(3)")
        await until(lambda: not alive(int((tmp_path / "pid").read_text())))


async def test_a_frozen_server_with_unread_input_is_killed_at_the_close():
    async with Client(command(), limits=QUICK) as client:
        pid = int(await evaluate(client, "os.getpid()"))
        os.kill(pid, signal.SIGSTOP)
        await client.start_tool("echo", {"text": "x" * 1_000_000})
    assert not alive(pid)


def test_a_host_that_exits_without_closing_takes_its_server_along(anyio_backend, tmp_path):
    target = behind('sleep 40 & echo $! > pid; exec "$@"')
    host = (
        f"import anyio, mcp_adapters as m; anyio.run(m.Client({target!r}).connect, backend={anyio_backend!r})"
    )
    done = subprocess.run([sys.executable, "-c", host], cwd=tmp_path, capture_output=True, timeout=30)
    assert (done.returncode, done.stderr) == (0, b"")
    eventually(lambda: not alive(int((tmp_path / "pid").read_text())))


def test_arguments_and_variables_that_the_locale_cannot_spell_are_passed_in_utf_8():
    code = r"""
from mcp_adapters.gateway.config import read_config
from mcp_adapters.processes import Child
entry = {"command": ["sh", "-c", 'printf %s "$0$WORD"', "\xe9"], "env": {"WORD": "\u20ac"}}
child = Child(read_config({"servers": {"a": entry}}, None, environment={}).backends["a"].address)
print(child.stdout.readall().hex())
"""
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    output = subprocess.check_output([sys.executable, "-c", code], env=ascii_only, text=True)
    assert bytes.fromhex(output).decode() == "é€"
