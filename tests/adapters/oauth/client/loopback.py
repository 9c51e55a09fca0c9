"""Real servers on loopback: the strict issuer, and our own protected server."""

import contextlib
import http.cookiejar
import http.server
import threading
import time
import urllib.request

import anyio.from_thread

from mcp_adapters import Context, HttpSettings, Principal, Protection, Server
from tests.core.oauth.client.issuer import Issuer


def browse(url):
    """A browser whose user agrees to everything."""
    cookies = urllib.request.HTTPCookieProcessor(http.cookiejar.CookieJar())
    urllib.request.build_opener(urllib.request.ProxyHandler({}), cookies).open(url, timeout=20).close()


@contextlib.contextmanager
def served_issuer():
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            status, headers, answer = issuer.handle(self.path, dict(self.headers), body)
            if b"grant_type=refresh_token" in body:
                issuer.refreshing.set()
                time.sleep(0.2)  # The old token is spent, and a rival has time to try it.
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(answer)

        do_POST = do_GET

        def log_message(self, *args):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        issuer = Issuer(f"http://127.0.0.1:{server.server_port}")
        issuer.refreshing = threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield issuer
        finally:
            server.shutdown()


def trusting(issuer):
    async def verify(token):
        return Principal("ada", scopes=issuer.access[token]) if token in issuer.access else None

    return HttpSettings(
        protection=Protection(verify, scopes="read", authorization_servers=issuer.origin, cache_ttl=0)
    )


@contextlib.contextmanager
def protected(settings, port=0, tools=()):
    server = Server("protected")
    for tool in tools:
        server.add_tool(tool)

    @server.tool
    async def whoami(ctx: Context) -> str:
        return ctx.principal.subject

    server.add_tool(whoami, name="erase", scopes=["write"])
    with anyio.from_thread.start_blocking_portal() as portal:
        serving, url = portal.start_task(
            lambda task_status: server.serve_http(port, settings, task_status=task_status)
        )
        try:
            yield url
        finally:
            serving.cancel()
