"""A protected server on loopback, under each thing that can run one."""

import contextlib
import http.client
import json
import socketserver
import threading
from urllib.parse import urlsplit
from wsgiref import simple_server

import anyio.from_thread
import uvicorn
from starlette.applications import Starlette
from starlette.routing import Mount

from mcp_adapters import BlockingContext, HttpSettings, Server
from mcp_adapters.sockets import listen
from mcp_adapters.threads.network import Site
from mcp_adapters.threads.runtime import serving
from tests.core.bindings.http_server.site import USUAL, stateless

HOSTS = ["asyncio", "trio", "threads", "asgi", "wsgi"]


def sample():
    server = Server("guarded")

    @server.tool
    def whoami(ctx: BlockingContext) -> str:
        return ctx.principal.subject

    @server.tool(scopes=["write"])
    def erase() -> str:
        return "erased"

    return server


class _Quiet(simple_server.WSGIRequestHandler):
    def log_message(self, *arguments):
        pass


class _Threaded(socketserver.ThreadingMixIn, simple_server.WSGIServer):
    daemon_threads = True


@contextlib.contextmanager
def _in_thread(run, stop):
    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop()
        thread.join(20)


@contextlib.contextmanager
def hosted(host, protection, public_url=None):
    """Gives the endpoint's URL. The ASGI app is mounted under a prefix."""
    server, settings = sample(), HttpSettings(protection=protection, public_url=public_url)
    if host == "threads":
        listener, origin = listen(0)
        with listener, serving(server) as runtime, Site(runtime, listener, settings):
            yield f"{origin}/mcp"
    elif host == "asgi":
        listener, origin = listen(0)
        app = Starlette(routes=[Mount("/tools", server.asgi_app(settings))])
        web = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
        with listener, _in_thread(lambda: web.run([listener]), lambda: setattr(web, "should_exit", True)):
            yield f"{origin}/tools/mcp"
    elif host == "wsgi":
        with (
            contextlib.closing(server.wsgi_app(settings)) as app,
            simple_server.make_server("127.0.0.1", 0, app, _Threaded, _Quiet) as web,
            _in_thread(lambda: web.serve_forever(0.01), web.shutdown),
        ):
            yield f"http://127.0.0.1:{web.server_port}/mcp"
    else:
        with anyio.from_thread.start_blocking_portal(host) as portal:
            task, url = portal.start_task(server.serve_http, 0, settings)
            try:
                yield url
            finally:
                task.cancel()


@contextlib.contextmanager
def response(method, url, body=None, headers=()):
    parts = urlsplit(url)
    with contextlib.closing(http.client.HTTPConnection(parts.netloc, timeout=20)) as connection:
        connection.request(method, parts.path, body, dict(headers))
        with connection.getresponse() as answer:
            yield answer


def post(url, token, method, **params):
    message, routing = stateless(method, **params)
    headers = {**USUAL, **{name.replace("_", "-"): value for name, value in routing.items() if value}}
    del headers["host"]
    if token is not None:
        headers["authorization"] = f"Bearer {token}"
    return response("POST", url, json.dumps(message).encode(), headers)


def call(url, token, name="whoami"):
    """The tool's text, or else the status."""
    with post(url, token, "tools/call", name=name) as answer:
        body = answer.read()
    if answer.status != 200:
        return answer.status
    return json.loads(body.rpartition(b"data: ")[2])["result"]["content"][0]["text"]
