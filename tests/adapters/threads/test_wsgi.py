"""The WSGI app under waitress, under gunicorn, and inside Flask."""

import concurrent.futures
import contextlib
import contextvars
import http.client
import io
import json
import pathlib
import socket
import subprocess
import sys
import threading
import urllib.parse
import wsgiref.util
import wsgiref.validate
from typing import Annotated

import flask
import pytest
import waitress
from werkzeug.middleware.dispatcher import DispatcherMiddleware

from mcp_adapters import Context, Header, HttpSettings, Limits, Server
from mcp_adapters.threads import Client
from mcp_core import CatalogChanged
from tests.adapters.app.suite.reading import first
from tests.adapters.waiting import MAX_WAIT, eventually

from .served import echo

META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}


@contextlib.contextmanager
def hosted(app):
    host = waitress.create_server(app, host="127.0.0.1", port=0, threads=8, asyncore_loop_timeout=0.05)
    thread = threading.Thread(target=host.run, daemon=True)
    thread.start()
    try:
        yield f"http://127.0.0.1:{host.effective_port}"
    finally:
        host.task_dispatcher.shutdown()
        host.trigger.pull_trigger(lambda: waitress.wasyncore.close_all(host._map))
        thread.join(MAX_WAIT)


@pytest.fixture
def site(server):
    """The origin of a Flask app that has the server at /tools."""
    app, outer = server.wsgi_app(), flask.Flask("site")
    outer.get("/")(lambda: "home")
    outer.wsgi_app = DispatcherMiddleware(outer.wsgi_app, {"/tools": app})
    with hosted(outer) as origin, contextlib.closing(app):
        yield origin


def post(app, tool, arguments=None, **changes):
    """Call the app as a strict WSGI server would. Gives the status and the body."""
    params = {"name": tool, "arguments": arguments or {}, "_meta": META}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).encode()
    environ = {
        "REQUEST_METHOD": "POST",
        "SCRIPT_NAME": "",
        "PATH_INFO": "/mcp",
        "QUERY_STRING": "",
        "CONTENT_TYPE": "application/json",
        "CONTENT_LENGTH": str(len(body)),
        "HTTP_ACCEPT": "application/json, text/event-stream",
        "HTTP_MCP_PROTOCOL_VERSION": "2026-07-28",
        "HTTP_MCP_METHOD": "tools/call",
        "HTTP_MCP_NAME": tool,
        "wsgi.input": io.BytesIO(body),
        **changes,
    }
    wsgiref.util.setup_testing_defaults(environ)
    statuses = []
    response = wsgiref.validate.validator(app)(environ, lambda status, headers: statuses.append(status))
    with contextlib.closing(response):
        return int(statuses[0][:3]), b"".join(response).decode()


@pytest.mark.parametrize(
    ("path", "era"), [("/mcp", "2026-07-28"), ("/mcp", "2025-11-25"), ("/sse", "2024-11-05")]
)
def test_mounted_in_flask_it_streams_progress_questions_and_changes(server, site, path, era):
    heard = threading.Event()

    @server.tool
    def work(ctx: Context) -> str:
        word = ctx.sample("word", "Say.").text
        ctx.progress(1)
        assert heard.wait(MAX_WAIT)  # A buffered response would never let this happen.
        return word * 300_000

    with Client(f"{site}/tools{path}", revisions=[era], on_sample=lambda params: "hi") as client:
        assert client.call_tool("work", on_progress=lambda report: heard.set()).text == "hi" * 300_000
        events = client.events()
        server.add_tool(echo)
        assert first(events, CatalogChanged, kind="tools").added == ["echo"]
    with contextlib.closing(http.client.HTTPConnection(urllib.parse.urlsplit(site).netloc)) as browser:
        browser.request("GET", "/")
        assert browser.getresponse().read() == b"home"


def test_a_cancellation_reaches_the_handler(site, waits, revision):
    with Client(f"{site}/tools/mcp", revisions=[revision]) as client:
        call = client.start_tool("wait")
        eventually(lambda: waits)
        call.cancel()
        eventually(lambda: waits[0].cancelled)


def test_it_starts_at_the_first_request_and_again_after_a_start_that_failed(server):
    trail, user = [], contextvars.ContextVar("user", default="nobody")
    server.add_tool(lambda: user.get(), name="who")

    @server.lifespan
    def lifespan():
        trail.append("start")
        if len(trail) == 1:
            raise OSError("no database")
        yield
        trail.append("stop")

    with contextlib.closing(server.wsgi_app()) as app:
        assert trail == []
        with pytest.raises(OSError, match="no database"):
            post(app, "who")
        token = user.set("the first caller")
        assert "the first caller" in post(app, "who")[1]
        user.reset(token)
        assert "nobody" in post(app, "who")[1]
    assert trail == ["start", "start", "stop"]


def test_closing_finishes_accepted_calls_and_refuses_later_ones(server):
    entered, gate = threading.Event(), threading.Event()
    server.add_tool(lambda: entered.set() or (gate.wait(MAX_WAIT) and "finished"), name="slow")
    server.add_tool(echo)
    app = server.wsgi_app()
    with concurrent.futures.ThreadPoolExecutor() as pool:
        accepted = pool.submit(post, app, "slow")
        assert entered.wait(MAX_WAIT)
        pool.submit(app.close)
        eventually(lambda: post(app, "echo", {"text": "a"})[0] == 503)
        gate.set()
        assert "finished" in accepted.result()[1]
    assert post(app, "slow")[0] == 503


def test_the_guards_and_settings_of_http_apply():
    server = Server("test", limits=Limits(message_bytes=2000))
    server.add_tool(echo)
    chunked = {"CONTENT_LENGTH": "", "wsgi.input_terminated": True}
    with contextlib.closing(server.wsgi_app(HttpSettings(allowed_origins=["https://a.example"]))) as app:
        for status, text, changes in [
            (200, "a", {"HTTP_ORIGIN": "https://a.example"}),
            (403, "a", {"HTTP_ORIGIN": "https://b.example"}),
            (404, "a", {"PATH_INFO": "/other"}),
            (200, "a", chunked),
            (413, "a" * 2000, chunked),
            (413, "a" * 2000, {}),
            (400, "a", {"CONTENT_LENGTH": "20"}),
        ]:
            assert post(app, "echo", {"text": text}, **changes)[0] == status, changes


@pytest.mark.skipif(sys.platform == "win32", reason="gunicorn forks")
def test_a_worker_forked_from_a_running_app_starts_its_own_server(tmp_path):
    (tmp_path / "warm.py").write_text(
        "from tests.adapters.threads.served import app\n"
        "from tests.adapters.threads.test_wsgi import post\npost(app, 'facts')"
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = (
            f"--preload --threads 4 --graceful-timeout 5 --no-control-socket --bind fd://{listener.fileno()}"
        )
        with subprocess.Popen(
            [sys.executable, "-m", "gunicorn", *options.split(), "--pythonpath", tmp_path, "warm:app"],
            cwd=pathlib.Path(__file__).parents[3],
            pass_fds=[listener.fileno()],
            stderr=subprocess.PIPE,
            text=True,
        ) as master:
            try:
                with Client(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp") as client:
                    facts = client.call_tool("facts").structured_content
            finally:
                master.terminate()
                said = master.communicate(timeout=MAX_WAIT)[1]
    assert facts["started_in"] == facts["pid"] != master.pid
    assert said.count("cleaned up") == 2 and "Traceback" not in said, said


def test_decoded_paths_are_read_as_the_client_sent_them(server):
    with contextlib.closing(server.wsgi_app()) as app:
        status, body = post(app, "echo", SCRIPT_NAME="/café".encode().decode("latin-1"), PATH_INFO="/mcp?")
    assert status == 404 and "The endpoint is /café/mcp" in body


@pytest.mark.parametrize("name", ["tenant_id", "tenant-id"])
def test_an_arguments_header_may_have_an_underscore_or_a_hyphen(server, name):
    @server.tool
    def tenant(id: Annotated[str, Header(name)]) -> str:
        return id

    with contextlib.closing(server.wsgi_app()) as app:
        assert "200" in str(post(app, "tenant", {"id": "acme"}, HTTP_MCP_PARAM_TENANT_ID="acme")[0])
        assert "400" in str(post(app, "tenant", {"id": "acme"}, HTTP_MCP_PARAM_TENANT_ID="other")[0])
