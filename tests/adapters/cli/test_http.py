import contextlib
import json
import signal
import socket

from .commands import SAMPLE_FILE, read_until, run, started
from .test_serve import HEAD, change, next_change


@contextlib.contextmanager
def served(file, *options):
    with started("serve", str(file), "--http", ":0", *options) as process:
        read_until(process.stderr, " at ")
        yield read_until(process.stderr, "\n").strip()
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 0


def test_url_targets_reach_a_server_that_listens_on_loopback():
    with served(SAMPLE_FILE) as url:
        assert url.startswith("http://127.0.0.1:")
        for target in (url, url.replace("http", "ws", 1)):
            done = run("call", target, "echo", '{"value": {"a": 1}}', "--json")
            assert json.loads(done.stdout)["structuredContent"] == {"a": 1}


def test_headers_are_sent_and_origins_are_checked():
    with served(SAMPLE_FILE, "--allow-origin", "https://app.test", "--public-url", "https://mcp.test") as url:
        for origin, status in (("app", 0), ("mcp", 0), ("other", 1)):
            done = run("prompt", url, "greet", '{"name": "x"}', "--header", f"Origin: https://{origin}.test")
            assert done.returncode == status
        assert "403" in done.stderr


def test_a_caller_with_no_token_is_told_how_to_send_one(tmp_path):
    (tokens := tmp_path / "tokens").write_text("t" * 16)
    with served(SAMPLE_FILE, "--token-file", str(tokens)) as url:
        assert "add --header 'Authorization: Bearer TOKEN'" in run("list", url).stderr
        wrong = run("list", url, "--header", "Authorization: Bearer wrong").stderr
        assert "401" in wrong and "--header" not in wrong


def test_an_address_that_cannot_be_used_is_one_line():
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))
        port = taken.getsockname()[1]
        refused = run("list", f"http://127.0.0.1:{port}/mcp?key=s3cret", "--header", "Key: s3cret", "-q")
        taken.listen()
        in_use = run("serve", SAMPLE_FILE, "--http", str(port))
    for done, cause in ((refused, "refused"), (in_use, "in use")):
        [line] = done.stderr.splitlines()
        assert done.returncode == 1
        assert cause in line
        assert "s3cret" not in line


def test_an_http_client_stays_through_an_edit(tmp_path):
    app = tmp_path / "app.py"
    app.write_text(HEAD + "server.add_tool(lambda: 1, name='one')")
    with served(app, "--reload") as url, started("watch", url, "--json") as process:
        assert next_change(process) == change(added=["one"])
        app.write_text(HEAD + "server.add_tool(lambda: 1, name='two')")
        assert json.loads(read_until(process.stdout, "\n")) == change(added=["two"], removed=["one"])
