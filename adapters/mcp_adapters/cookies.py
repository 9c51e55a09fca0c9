"""One client's cookies, in memory, by the standard library's rules for hosts, paths, TLS and expiry."""

from __future__ import annotations

import types
from collections import deque
from typing import TYPE_CHECKING, Any

from mcp_core.http import Url

if TYPE_CHECKING:
    import http.cookiejar

# What a client must be able to keep for one host (RFC 6265, section 6.1).
_COOKIES, _COOKIE_BYTES = 50, 4096
_REMEMBERED = 16
_SHORTEST_SECRET = 8
"""A shorter value, such as `1`, is a setting, and hiding it would garble every message."""


class CookieJar:
    """The core's `Cookies`. Most servers set none, so the library is loaded only when one does."""

    def __init__(self) -> None:
        self._jar: http.cookiejar.CookieJar | None = None
        self._values: tuple[str, ...] = ()
        self._replaced: deque[str] = deque(maxlen=_REMEMBERED)
        """A server may quote the cookie that it got in the same response that replaces it."""

    @property
    def secrets(self) -> tuple[str, ...]:
        return tuple(value for value in (*self._values, *self._replaced) if len(value) >= _SHORTEST_SECRET)

    def store(self, url: Url, set_cookies: list[str]) -> None:
        import http.cookiejar

        jar = self._jar = http.cookiejar.CookieJar() if self._jar is None else self._jar
        lines = [line for line in set_cookies[:_COOKIES] if len(line) <= _COOKIE_BYTES]
        headers = types.SimpleNamespace(get_all=lambda name, none: lines if name == "Set-Cookie" else none)
        response: Any = types.SimpleNamespace(info=lambda: headers)
        before = self._values
        jar.extract_cookies(response, _request(url))
        jar.clear_expired_cookies()
        # Past the limit, earlier cookies make room for these.
        cookies = sorted(jar, key=lambda cookie: _value(cookie) not in before)
        for cookie in cookies[:-_COOKIES]:
            jar.clear(cookie.domain, cookie.path, cookie.name)
        self._values = tuple(map(_value, jar))
        self._replaced.extend(value for value in before if value not in self._values)

    def header(self, url: Url) -> str:
        if self._jar is None:
            return ""
        request = _request(url)
        self._jar.add_cookie_header(request)
        return str(request.get_header("Cookie", ""))


def _value(cookie: http.cookiejar.Cookie) -> str:
    return (cookie.value or "").strip('"')


def _request(url: Url) -> Any:
    """The jar's way to name a URL. Nothing is sent with it."""
    from urllib.request import Request

    return Request(str(url))
