import json
import os
import shlex
import signal
import sys

import pytest

from mcp_adapters.cli.loading import ServerFile
from mcp_adapters.cli.output import Failure

from .commands import CLI, SAMPLE_FILE, read_until, run, started

HEAD = "from mcp_adapters import Server\nserver = Server('edited')\n"
PING = '{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n'


def with_tool(name):
    return f"{HEAD}import words\nserver.add_tool(lambda: 1, name='{name}', description=words.WORD)\n"


def next_change(process):
    while (event := json.loads(read_until(process.stdout, "\n")))["kind"] != "tools":
        assert event["kind"] == "connected"
    return event


def change(added=(), removed=(), changed=()):
    return {"kind": "tools", "added": list(added), "removed": list(removed), "changed": list(changed)}


def test_prints_stay_off_the_protocol_and_neighbours_can_be_imported(tmp_path):
    (tmp_path / "words.py").write_text("print('noise', flush=True)\nWORD = 'old'")
    (tmp_path / "app.py").write_text(with_tool("one") + "other = Server('other')\nother.run()\n")
    done = run("serve", f"{tmp_path / 'app.py'}:server", input=PING)
    assert (done.returncode, done.stderr) == (0, "noise\n")
    assert json.loads(done.stdout)["id"] == 1


def test_a_print_that_the_locale_cannot_spell_is_no_failure(tmp_path):
    (tmp_path / "app.py").write_text(HEAD + "print('caf\\xe9')")
    done = run("serve", str(tmp_path / "app.py"), env={"PYTHONIOENCODING": "ascii"})
    assert (done.returncode, done.stderr) == (0, "caf\\xe9\n")


def test_a_server_started_at_a_terminal_says_what_it_waits_for():
    ours, theirs = os.openpty()
    with started("serve", SAMPLE_FILE, stdin=theirs) as process:
        read_until(process.stderr, "To try it yourself: mcp-sansio list")
    os.close(ours)
    os.close(theirs)


def test_a_file_in_a_package_runs_once_and_is_reloaded_with_the_package(tmp_path):
    inner = tmp_path / "shop" / "inner"
    inner.mkdir(parents=True)
    (inner.parent / "__init__.py").write_text("from .inner.app import server")
    (inner.parent / "names.py").write_text("NAME = 'one'")
    (inner / "__init__.py").touch()
    (inner / "app.py").write_text(HEAD + "from . import tools")
    tools = "from shop.names import NAME\nfrom .app import server\nserver.add_tool(lambda: 1, name=NAME)"
    (inner / "tools.py").write_text(tools)
    with started(
        "watch", shlex.join([*CLI, "serve", str(inner / "app.py"), "--reload"]), "--json"
    ) as process:
        assert next_change(process) == change(added=["one"])
        (inner.parent / "names.py").write_text("NAME = 'two'")
        assert next_change(process) == change(added=["two"], removed=["one"])


def test_a_module_in_place_of_a_file_is_answered_with_its_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop" / "app.py").touch()
    with pytest.raises(Failure, match=r"did you mean shop/app\.py\?"):
        ServerFile("shop.app:server").load()


def test_serve_starts_without_rich_or_the_models():
    done = run("serve", SAMPLE_FILE, input=PING, env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "mcp_core.server.hub" in imported
    assert not imported & {"rich", "cattrs", "mcp_core.models.base", "mcp_adapters.aio.client"}


@pytest.mark.parametrize(
    ("source", "name", "cause"),
    [
        (None, "", "cannot read .*app.py: no such file"),
        ("x = 1", "", "has no Server"),
        (HEAD + "other = Server('b')", "", r"several servers \(server, other\)"),
        (HEAD, ":nope", "nothing named nope; its servers are: server"),
        (HEAD + "x = 1", ":x", "int, not a Server"),
        (HEAD + "import json\njson.loads('')", "", "app.py, line 4: JSONDecodeError"),
        (HEAD + "def (", "", "app.py, line 3: SyntaxError"),
        ("raise SystemExit('no key')", "", "line 1: SystemExit: no key"),
    ],
)
def test_a_file_that_cannot_be_served_says_why(source, name, cause, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.path", list(sys.path))
    monkeypatch.setattr("sys.argv", [])
    if source is not None:
        (tmp_path / "app.py").write_text(source)
    file = ServerFile(f"{tmp_path / 'app.py'}{name}")
    with pytest.raises(Failure, match=cause):
        file.load()
    sys.modules.pop(file.module_name, None)


def test_a_lifespan_that_fails_is_reported_with_its_line(tmp_path):
    (tmp_path / "app.py").write_text(HEAD + "@server.lifespan\ndef start():\n    yield 1 / 0\n")
    done = run("serve", str(tmp_path / "app.py"))
    assert done.returncode == 1
    assert "line 5: ZeroDivisionError" in done.stderr


@pytest.mark.parametrize(
    ("backend", "revision"), [("asyncio", "2026-07-28"), ("trio", "2025-11-25"), ("threads", "2026-07-28")]
)
def test_a_client_stays_through_edits_and_hears_what_changed(backend, revision, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    app, words = tmp_path / "app.py", tmp_path / "words.py"
    words.write_text("WORD = 'old'")
    app.write_text(with_tool("one"))
    target = shlex.join([*CLI, "serve", str(app), "--reload", "--backend", backend])
    with started("watch", target, "--json", "--revision", revision) as process:
        assert next_change(process) == change(added=["one"])

        (tmp_path / "saved").write_text(with_tool("two"))
        (tmp_path / "saved").replace(app)
        assert next_change(process) == change(added=["two"], removed=["one"])

        app.write_text(with_tool("bad") + "1 / 0")
        read_until(process.stderr, "old code keeps serving")
        assert "line 5: ZeroDivisionError" in read_until(process.stderr, "\n")

        # The same size and time, so that its bytecode looks current.
        before = words.stat()
        words.write_text("WORD = 'new'")
        os.utime(words, ns=(before.st_atime_ns, before.st_mtime_ns))
        app.write_text(with_tool("two"))
        assert next_change(process) == change(changed=["two"])

        words.write_text("WORD = 'newer'")
        assert next_change(process) == change(changed=["two"])

        process.send_signal(signal.SIGINT)
        assert process.wait() == 0


POOL = """
import concurrent.futures, multiprocessing

def square(n):
    return n * n

@server.tool
def pooled() -> str:
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return str(pool.submit(square, 7).result())
"""


@pytest.mark.parametrize("name", ["my-app.py", "app.v2.py"])
def test_a_handler_can_use_a_spawned_pool_whether_or_not_its_file_can_be_imported(tmp_path, name):
    (tmp_path / name).write_text(HEAD + POOL)
    done = run("call", "pooled", "--", *CLI, "serve", str(tmp_path / name))
    assert (done.returncode, done.stdout) == (0, "49\n"), done.stderr
