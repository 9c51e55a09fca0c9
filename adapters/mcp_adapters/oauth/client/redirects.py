"""The loopback listener that a browser is sent back to (RFC 8252, section 7.3)."""

import hmac
import http.server
import queue
import socket
import socketserver
import sys
import threading
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qs, urlsplit

from mcp_core.bindings.urls import Url
from mcp_core.oauth.client import AuthError

ANY_PORT = "http://127.0.0.1:0/callback"
_POLL = 0.05


class RedirectListener(socketserver.ThreadingTCPServer):
    """Waits for the redirect.

    Any local program can reach it, so a request without the right state is ignored.
    """

    daemon_threads = True
    # On Windows this would bind a port that another program is listening on, and that one might get the code.
    allow_reuse_address = sys.platform != "win32"
    timeout = _POLL

    def __init__(self, uri: str) -> None:
        url = Url.parse(uri)
        self.address_family = socket.AF_INET6 if ":" in url.host else socket.AF_INET
        try:
            super().__init__((url.host, url.port), _Handler)
        except OSError as error:
            raise AuthError(f"cannot listen for the redirect on {url.authority}: {error.strerror}") from None
        self.uri = uri if url.port else uri.replace(":0", f":{self.server_address[1]}", 1)
        self.path = url.path
        self.state = ""
        self.arrivals: queue.SimpleQueue[str | Exception] = queue.SimpleQueue()

    def wait(
        self, state: str, opener: Callable[[], object], timeout: float, ended: Callable[[], bool]
    ) -> str:
        """`opener` gets a thread of its own, since a browser in a terminal returns only when it quits."""

        def open_browser() -> None:
            try:
                if opener() is False:
                    self.arrivals.put(AuthError("no browser could be opened for the login"))
            except Exception as error:
                self.arrivals.put(error)

        self.state, deadline = state, time.monotonic() + timeout
        threading.Thread(target=open_browser, name="mcp-sansio browser", daemon=True).start()
        while self.arrivals.empty():
            if ended() or time.monotonic() >= deadline:
                raise AuthError(f"the login did not finish within the limit login_timeout, {timeout:g} s")
            self.handle_request()
        if isinstance(arrival := self.arrivals.get(), Exception):
            raise arrival
        return arrival

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Stay silent when a browser closes its connection."""


class _Handler(http.server.BaseHTTPRequestHandler):
    """Takes the browser's redirect, and answers it with a short page."""

    server: RedirectListener
    timeout = 10

    def do_GET(self) -> None:
        target = urlsplit(self.path)
        state = parse_qs(target.query).get("state", [""])[0]
        ours = target.path == self.server.path and hmac.compare_digest(
            state.encode(), self.server.state.encode()
        )
        text = b"You can close this page and go back to the program.\n" if ours else b"Not this login.\n"
        try:
            self.send_response(200 if ours else 404)
            self.send_header("Content-Type", "text/plain")
            self.send_header("Content-Length", str(len(text)))
            self.send_header("Cache-Control", "no-store")
            self.end_headers()
            self.wfile.write(text)
        finally:
            if ours:
                self.server.arrivals.put(self.path)

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing, since the request line holds the authorization code."""
