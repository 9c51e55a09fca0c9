"""`mcp-sansio gateway`, and `--config` on the other commands."""

import http.server
import json
import signal
import sys
import threading

import pytest

from mcp_adapters import threads
from tests.adapters.cli.commands import CLI, read_until, run, started

from .running import BACKEND, ERAS, backend, entry, get, http_gateway, is_running, save, states, wait_for

CALLERS_TOKEN, BACKENDS_TOKEN = "callers-token-0123456789abcdef", "backends-token-0123456789"


@pytest.fixture
def config(tmp_path):
    return save(tmp_path / "host.json", a=backend(), bad={"command": "no-such-program-anywhere"}, odd={})


def test_list_shows_the_good_backends_and_names_the_bad_ones(config):
    done = run("list", "--config", config, "--json")
    assert done.returncode == 0
    assert "a__echo" in [tool["name"] for tool in json.loads(done.stdout)["tools"]]
    assert "bad: " in done.stderr and "looked in PATH" in done.stderr
    assert 'odd: it has neither a "command" nor a "url"' in done.stderr


@pytest.mark.parametrize(
    ("words", "shown"),
    [
        (["call", "--config", "FILE", "a__echo", '{"text": "hi"}'], "hi\n"),
        (["read", "notes://today", "--config=FILE"], "sunny\n"),
        (["prompt", "--config", "FILE", "a__today"], "user:\nsunny\n"),
    ],
)
def test_a_config_stands_in_place_of_the_target(config, words, shown):
    done = run(*(word.replace("FILE", config) for word in words))
    assert (done.returncode, done.stdout) == (0, shown)


def test_a_command_waits_for_a_backend_that_is_slow_to_start(tmp_path):
    slow = entry(["sh", "-c", 'sleep 6; exec "$@"', "sh", sys.executable, BACKEND])
    done = run("read", "--config", save(tmp_path / "host.json", slow=slow), "notes://today")
    assert (done.returncode, done.stdout) == (0, "sunny\n")


def test_watch_shows_an_edit_as_one_change(tmp_path):
    path = tmp_path / "host.json"
    with started("watch", "--config", save(path, a=backend("--extra", "1")), "--json") as process:
        read_until(process.stdout, '"added": ["a__tool0"]')
        save(path, a=backend("--extra", "1"), b=backend("--extra", "2"), odd={})
        read_until(process.stdout, '{"kind": "tools", "added": ["b__tool0", "b__tool1"], "removed": []')
        read_until(process.stderr, "odd: it has neither")


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        (["gateway", "BROKEN"], 1, "broken.json: line 2, column 1"),
        (["list", "--config", "BROKEN"], 1, "broken.json: line 2, column 1"),
        (["list", "python server.py", "--config", "GOOD"], 2, "extra argument"),
        (["gateway", "GOOD", "--name-length", "3"], 2, "from 24 to 64"),
        (["gateway", "GOOD", "--unprotected"], 2, "need --http"),
    ],
)
def test_a_failure_is_a_sentence(tmp_path, words, status, cause):
    (broken := tmp_path / "broken.json").write_text("{\n]")
    paths = {"BROKEN": str(broken), "GOOD": save(tmp_path / "good.json")}
    done = run(*(paths.get(word, word) for word in words))
    assert (done.returncode, done.stdout) == (status, "")
    assert cause in done.stderr


def test_the_facade_finds_and_calls_and_the_end_of_input_ends_the_backends(config):
    with threads.Client([*CLI, "gateway", config, "--facade"]) as client:
        call, search = sorted(tool.name for tool in client.tools())
        wait_for(lambda: "a__spawn" in client.call_tool(search, {"query": "spawn"}).text)
        pids = [client.call_tool(call, {"name": name}).text for name in ("a__pid", "a__spawn")]
        assert all(map(is_running, pids))
    wait_for(lambda: not any(map(is_running, pids)))


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_ends_even_a_backend_that_ignores_its_input_and_sigterm(tmp_path, name):
    deaf = {"command": "sh", "args": ["-c", "trap '' TERM; echo $$ is deaf >&2; sleep 60"]}
    with started("gateway", save(tmp_path / "host.json", deaf=deaf)) as process:
        pid = read_until(process.stderr, " is deaf").split()[-3]
        assert is_running(pid)
        process.send_signal(signal.Signals[name])
        assert process.wait(30) == 0
    assert not is_running(pid)


class Recorder(http.server.BaseHTTPRequestHandler):
    """A handshake-era backend that keeps all that it is sent."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.seen.append(f"{self.path}\n{self.headers}{body.decode()}")
        request = json.loads(body)
        result = {
            "initialize": {
                "protocolVersion": ERAS[0],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "recorder", "version": "0"},
            },
            "tools/list": {"tools": [{"name": "t", "inputSchema": {"type": "object"}}]},
            "tools/call": {"content": [{"type": "text", "text": "done"}]},
        }.get(request["method"])
        outcome = {"result": result} if result else {"error": {"code": -32601, "message": "No such method"}}
        reply = json.dumps({"jsonrpc": "2.0", "id": request["id"], **outcome}) if "id" in request else ""
        self.send_response(200 if reply else 202)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply.encode())

    def do_GET(self):
        self.server.seen.append(str(self.headers))
        self.send_error(405)

    def log_message(self, *args):
        pass


@pytest.fixture
def recorder():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Recorder) as server:
        server.seen = []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_a_protected_gateway_keeps_each_token_to_its_own_side(tmp_path, recorder):
    far = {"url": f"http://127.0.0.1:{recorder.server_port}/", "headers": {"Authorization": "Bearer ${BACK}"}}
    config = save(tmp_path / "host.json", far=far, near=backend(env={"KEY": "${BACK}"}))
    variables = {"FRONT": CALLERS_TOKEN, "BACK": BACKENDS_TOKEN}
    with http_gateway(config, "--token-env", "FRONT", env=variables) as url:
        assert [get(url, page)[0] for page in ("/mcp", "/health", "/metrics")] == [401] * 3
        wait_for(lambda: states(url, CALLERS_TOKEN) == {"far": "up", "near": "up"})
        for era in ERAS:
            headers = {"Authorization": f"Bearer {CALLERS_TOKEN}"}
            with threads.Client(url, headers=headers, revisions=[era]) as client:
                assert client.call_tool("far__t").text == "done"
                assert CALLERS_TOKEN not in client.call_tool("near__environment").text
                client.call_tool("near__complain", {"text": f"my key is {BACKENDS_TOKEN}\x1b[2J"})
                pids = [client.call_tool(name).text for name in ("near__pid", "near__spawn")]
        metrics = get(url, "/metrics", CALLERS_TOKEN)[1]
    assert not any(map(is_running, pids))
    assert 'mcp_gateway_calls_total{backend="far",outcome="ok"} 2' in metrics
    assert sum("tools/call" in request for request in recorder.seen) == 2
    assert all(f"Bearer {BACKENDS_TOKEN}" in request for request in recorder.seen)
    assert not any(CALLERS_TOKEN in request for request in recorder.seen)
    log = (tmp_path / "host.log").read_text()
    assert "near: stderr: my key is [hidden]" in log
    assert not any(secret in log for secret in (CALLERS_TOKEN, BACKENDS_TOKEN, "\x1b"))


def test_reload_refuses_a_gateway_and_says_what_to_do(tmp_path):
    (file := tmp_path / "app.py").write_text(
        'import mcp_adapters\napp = mcp_adapters.Gateway({"servers": {}})'
    )
    done = run("serve", str(file), "--reload")
    assert done.returncode == 1 and "edits apply without --reload" in done.stderr
