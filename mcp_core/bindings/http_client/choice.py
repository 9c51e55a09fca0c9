"""The binding for a URL, on sockets that the driver opens."""

from collections.abc import Callable, Mapping

from ...limits import DEFAULT_LIMITS, Limits
from ...machine.agenda import Agenda
from ..pipe_client import ClientBinding
from ..urls import Url
from .addresses import find_route
from .auth import Auth
from .client import HttpClient
from .cookies import Cookies
from .pool import Pool
from .websocket import WebSocketClient


def binding_for_url(
    url: str,
    headers: Mapping[str, str] | None = None,
    *,
    proxies: Mapping[str, str] | None = None,
    message_path: str | None = None,
    auth: Auth | None = None,
    cookies: Cookies | None = None,
    wall_clock: Callable[[], float] | None = None,
    limits: Limits = DEFAULT_LIMITS,
    agenda: Agenda | None = None,
) -> ClientBinding:
    """A binding for an http, https, ws or wss URL, each of whose channels has a `Tcp` for its address.

    `proxies` has the keys `http`, `https`, `all` and `no`. Give it the same `limits` as the session.
    """
    parsed, proxies = Url.parse(url), proxies or {}
    find_route(parsed, proxies)  # A proxy that cannot be used is refused now.
    if parsed.scheme in ("ws", "wss"):
        return WebSocketClient(url, headers, proxies=proxies, agenda=agenda, auth=auth, wall_clock=wall_clock)
    pool = Pool(agenda or Agenda(), limits, proxies)
    return HttpClient(
        url,
        headers,
        transport=pool,
        message_path=message_path,
        auth=auth,
        cookies=cookies,
        wall_clock=wall_clock,
    )
