"""Making sockets, in blocking calls that every runtime shares."""

import contextlib
import functools
import itertools
import os
import select
import selectors
import socket
import ssl
import sys
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from mcp_core import Limits, Misuse
from mcp_core.bindings.pipe_client import ClientBinding
from mcp_core.bindings.urls import Url, is_loopback
from mcp_core.http import Tcp, binding_for_url

from .cookies import CookieJar

if TYPE_CHECKING:
    from mcp_core.oauth.client import Authorizer

# TCP_KEEPALIVE is what macOS calls TCP_KEEPIDLE.
_KEEPALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPALIVE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 3}
_ATTEMPT_DELAY = 0.25
"""How long one address has to itself, before the next is tried beside it (RFC 8305, section 5)."""


def network_binding(
    url: str,
    headers: Mapping[str, str] | None,
    proxy: str | bool,
    message_path: str | None,
    limits: Limits,
    auth: "Authorizer | None" = None,
) -> ClientBinding:
    proxies = find_proxies(Url.parse(url), proxy)
    return binding_for_url(
        url,
        headers,
        proxies=proxies,
        message_path=message_path,
        auth=auth,
        cookies=CookieJar(),
        wall_clock=time.time,
        limits=limits,
    )


def find_proxies(url: Url, proxy: str | bool) -> dict[str, str]:
    # Loopback bypasses the environment's proxy, which would take it to mean its own machine.
    inherit = proxy and not is_loopback(url.host)
    return {"all": proxy} if isinstance(proxy, str) else environment_proxies() if inherit else {}


def dial(address: Tcp, tls: ssl.SSLContext | None, timeout: float) -> socket.socket:
    """A connected socket, through the tunnel and with TLS if the address says so."""
    connection = None
    try:
        connection = _connect(address, timeout)
        tune(connection)
        if address.tunnel is not None:
            connection.sendall(address.tunnel)
            answer = b""
            while not address.tunnel_is_open(answer):
                answer += connection.recv(4096) or b"closed\r\n\r\n"
        if address.tls_name is not None:
            connection = (tls or _system_trust()).wrap_socket(connection, server_hostname=address.tls_name)
        return connection
    except OSError as error:
        if connection is not None:
            connection.close()
        raise ConnectionError(f"could not connect to {address}: {describe(error)}") from None


def _connect(address: Tcp, timeout: float) -> socket.socket:
    # It is resolved once, since a second look-up could give another answer than the one that was checked.
    found = socket.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM)
    address.check_resolved(str(each[4][0]) for each in found)
    # The families take turns, starting with the one that the system prefers (RFC 8305, section 4).
    preferred = [each for each in found if each[0] == found[0][0]]
    turns = itertools.zip_longest(preferred, [each for each in found if each not in preferred])
    return _race([(each[0], each[4]) for turn in turns for each in turn if each], timeout)


def _race(untried: list[tuple[socket.AddressFamily, Any]], timeout: float) -> socket.socket:
    """The first address to answer. The next attempt starts when one fails, or after `_ATTEMPT_DELAY`."""
    failure: OSError = TimeoutError("timed out")
    with selectors.DefaultSelector() as selector, contextlib.ExitStack() as attempts:
        while untried or selector.get_map():
            try:
                if untried:
                    family, place = untried.pop(0)
                    attempt = attempts.enter_context(socket.socket(family, socket.SOCK_STREAM))
                    attempt.setblocking(False)
                    with contextlib.suppress(BlockingIOError):
                        attempt.connect(place)
                    selector.register(attempt, selectors.EVENT_WRITE, attempt)
                    deadline = time.monotonic() + timeout
                for key, _ in selector.select(_ATTEMPT_DELAY if untried else deadline - time.monotonic()):
                    selector.unregister(key.fileobj)
                    if code := key.data.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                        raise OSError(code, os.strerror(code))
                    winner = socket.socket(fileno=key.data.detach())
                    winner.settimeout(timeout)
                    return winner
            except OSError as error:
                failure = error
                continue
            if not untried and time.monotonic() >= deadline:
                raise TimeoutError("timed out")
    raise failure


def tune(connection: socket.socket) -> None:
    """Turn off Nagle's algorithm, and turn on keepalive to notice a peer that has vanished."""
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _KEEPALIVE.items():
        if hasattr(socket, name):
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


def peer_has_closed(connection: socket.socket) -> bool:
    """Whether the peer has closed this non-blocking socket.

    If so, a read will reach the end and a write be lost.
    """
    if sys.platform == "linux":  # This also sees the end behind unread bytes, such as TLS's goodbye.
        poller = select.poll()
        poller.register(connection, select.POLLRDHUP)
        return bool(poller.poll(0))
    try:
        return not socket.socket.recv(connection, 1, socket.MSG_PEEK)
    except OSError as error:
        return isinstance(error, ConnectionError)


def listen(address: str | int) -> tuple[socket.socket, str]:
    """A listening socket for `HOST:PORT`, `:PORT` or a port, and its origin. No host means loopback."""
    host, _, port = str(address).rpartition(":")
    host = host.strip("[]") or "127.0.0.1"
    if not (port.isascii() and port.isdigit() and len(port) < 6 and int(port) < 65536):
        raise Misuse(f"an address is HOST:PORT or a port, and {address!r} is neither")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, int(port)), family=family, backlog=4096)
    except OSError as error:
        raise OSError(f"could not listen on {host}:{port}: {describe(error)}") from None
    return listener, Url("http", host, listener.getsockname()[1], "").origin


def describe(error: OSError) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({error.verify_message})"
    if (reason := getattr(error, "reason", None)) in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE"):
        return f"it did not answer in TLS (SSL: {reason}); if it serves plain HTTP, use http:// or ws://"
    # Not `os.strerror`, which knows neither the resolver's numbers nor those of Windows.
    return (error.strerror or str(error)).partition(" (while attempting to bind")[0].rstrip(".")


@functools.cache
def _system_trust() -> ssl.SSLContext:
    return ssl.create_default_context()


def environment_proxies() -> dict[str, str]:
    # Under CGI, a request's Proxy header arrives as HTTP_PROXY.
    upper = ("https", "all", "no") if "REQUEST_METHOD" in os.environ else ("http", "https", "all", "no")
    found = {key: os.environ.get(f"{key.upper()}_PROXY", "") for key in upper}
    return found | {
        key: os.environ[name] for key in (*upper, "http") if (name := f"{key}_proxy") in os.environ
    }
