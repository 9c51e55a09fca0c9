"""`trace=` and `--trace`, on every runtime."""

import json
import logging
import os
import shlex
import stat
import sys
import threading

import anyio
import pytest

from mcp_adapters import Client, Command, Context, Server, threads
from mcp_core import Misuse
from tests.adapters.cli.commands import CLI, SAMPLE_FILE, run
from tests.adapters.cli.test_http import served
from tests.core.trace.recording import TOKEN, replayed
from tests.docs.pages import ROOT

ACCEPT = {"on_elicit": lambda question: {"action": "accept"}}


def make_server(**options):
    server = Server("traced", **options)

    @server.tool(task=True)
    def publish(title: str, ctx: Context) -> str:
        ctx.elicit("confirm", "Sure?")
        server.add_tool(lambda: "gone", name="retract")
        return f"Published {title}."

    return server


def use(runtime, target, **options):
    async def call():
        async with Client(target, **ACCEPT, **options) as client:
            await client.call_tool("publish", {"title": "Q3"})

    if runtime == "threads":
        with threads.Client(target, **ACCEPT, **options) as client:
            client.call_tool("publish", {"title": "Q3"})
    else:
        anyio.run(call, backend=runtime)


def of_kind(path, kind):
    return [action for action in replayed(path.read_bytes()) if action["action"] == kind]


@pytest.mark.parametrize("revision", ["2026-07-28", "2025-11-25"])
@pytest.mark.parametrize("runtime", ["asyncio", "trio", "threads"])
def test_both_traces_are_whole_once_the_client_has_closed(tmp_path, runtime, revision):
    client, server = tmp_path / "client", tmp_path / "server"
    use(runtime, make_server(trace=server), trace=client, revisions=[revision])
    assert of_kind(client, "Completed")[-1]["result"]["content"][0]["text"] == "Published Q3."
    assert [invoked["arguments"] for invoked in of_kind(server, "Invoke")] == [{"title": "Q3"}] * 2
    assert "mcp-trace" not in [thread.name for thread in threading.enumerate()]


def test_a_server_that_runs_again_adds_to_its_trace(tmp_path):
    server = make_server(trace=tmp_path / "trace")
    use("asyncio", server)
    use("threads", server)
    assert len(of_kind(tmp_path / "trace", "Invoke")) == 4


@pytest.mark.skipif(sys.platform == "win32", reason="It has no such modes.")
@pytest.mark.parametrize("existing", [False, True])
def test_only_the_owner_can_read_the_file(tmp_path, existing):
    path = tmp_path / "trace"
    if existing:
        path.write_text("old " * 100_000)
        path.chmod(0o666)
    use("threads", make_server(), trace=path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600 and of_kind(path, "Completed")


def test_a_path_that_cannot_be_written_is_refused_at_once(tmp_path):
    with pytest.raises(Misuse, match=r"cannot write the trace .*gone.*: no such file"):
        Client(make_server(), trace=tmp_path / "gone" / "trace")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="It needs a disk that is always full.")
def test_a_full_disk_is_logged_once_and_the_session_goes_on(caplog):
    with caplog.at_level(logging.WARNING, "mcp_adapters.trace"):
        use("asyncio", make_server(), trace="/dev/full")
    assert caplog.messages == ["The trace /dev/full stops here: no space left on device"]


@pytest.mark.parametrize("scheme, path", [("http", "mcp"), ("http", "sse"), ("ws", "mcp")])
def test_the_commands_record_network_transports_without_credentials(tmp_path, scheme, path):
    client, server = tmp_path / "client", tmp_path / "server"
    with served(SAMPLE_FILE, "--trace", str(server)) as url:
        target = f"{scheme}{url.removeprefix('http').removesuffix('mcp')}{path}"
        options = ["--trace", str(client), "--header", f"X-Api-Key: {TOKEN}", "--revision", "2025-11-25"]
        assert run("call", target, "echo", '{"value": {"a": 1}}', *options).returncode == 0
    assert of_kind(client, "Completed")[-1]["result"]["structuredContent"] == {"a": 1}
    assert of_kind(server, "Invoke")[0]["arguments"] == {"value": {"a": 1}}
    assert TOKEN not in client.read_text() + server.read_text()


@pytest.mark.parametrize("backend", ["asyncio", "threads"])
def test_a_stdio_server_leaves_a_whole_trace(tmp_path, backend):
    file, trace = tmp_path / "server.py", tmp_path / "trace"
    file.write_text("from tests.adapters.trace.test_files import make_server\nserver = make_server()\n")
    serve = shlex.join([*CLI, "serve", str(file), "--backend", backend, "--trace", str(trace)])
    assert run("list", serve, env={"PYTHONPATH": str(ROOT)}).returncode == 0
    done = run("replay", str(trace), "--json")
    assert "cut off" not in done.stderr
    assert json.loads(done.stdout.splitlines()[-1])["action"] == "Closed"


def test_a_key_from_the_environment_is_masked_where_the_server_quotes_it(tmp_path):
    file = tmp_path / "server.py"
    file.write_text(
        "import os\nfrom mcp_adapters import Server\nserver = Server('s')\n"
        "server.add_tool(lambda: 'bad key ' + os.environ['API_KEY'], name='leak')\nserver.run()\n"
    )
    command = Command([sys.executable, file], env={"API_KEY": TOKEN})
    with threads.Client(command, trace=tmp_path / "trace") as client:
        assert TOKEN in client.call_tool("leak").text
    assert of_kind(tmp_path / "trace", "Completed")[-1]["result"]["content"][0]["text"] == "bad key secret1"
