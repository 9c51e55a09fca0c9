"""From a URL to a store. No error repeats the URL, since it may hold a password."""

import os
import re
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from mcp_core import Misuse
from mcp_core.errors import needs_extra

from .base import Store

PASSWORD_VARIABLE = "MCP_SANSIO_STORE_PASSWORD"
SENTINEL_PASSWORD_VARIABLE = "MCP_SANSIO_SENTINEL_PASSWORD"

_COMMON = ("namespace", "timeout")
_TLS = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")
_SENTINEL = ("sentinel_username", "sentinel_password")
_OPTIONS = {
    "sqlite": _COMMON,
    "redis": _COMMON,
    "rediss": (*_COMMON, *_TLS),
    "redis+sentinel": (*_COMMON, *_SENTINEL),
    "rediss+sentinel": (*_COMMON, *_SENTINEL, *_TLS),
    "redis+cluster": _COMMON,
    "rediss+cluster": (*_COMMON, *_TLS),
}
_FORMS = {
    "": ("HOST[:PORT][/DATABASE]", "/?(?P<database>[0-9]{0,9})"),
    "sentinel": ("HOST[:PORT],.../SERVICE[/DATABASE]", "/(?P<service>[^/]+)/?(?P<database>[0-9]{0,9})"),
    "cluster": ("HOST[:PORT],...", "/?(?P<database>0?)"),
}
"""For each way to run Redis, how its URL ends: in words, and as a pattern for the path."""


def open_store(url: str, namespace: str) -> Store:
    """The store at `sqlite:///FILE`, `redis://…` or `rediss://…`. A `?namespace=` in the URL wins.

    Either Redis scheme may end in `+sentinel` or `+cluster`.
    Raises `Misuse` for a bad URL, and `StoreError` for a file that cannot be used.
    """
    scheme, _, rest = url.partition("://")
    if scheme not in _OPTIONS:
        raise Misuse(
            "a store's URL starts with sqlite:///, redis://, redis+sentinel:// or redis+cluster://, "
            "and with rediss in place of redis for TLS"
        )
    place, _, query = rest.partition("?")
    options = dict(parse_qsl(query, keep_blank_values=True))
    if not options.keys() <= set(_OPTIONS[scheme]) or not all(options.values()):
        raise Misuse(f"a {scheme} URL takes only these options, with values: {', '.join(_OPTIONS[scheme])}")
    namespace, seconds = options.pop("namespace", namespace), options.pop("timeout", "2")
    if not re.fullmatch(r"[0-9]{1,4}(\.[0-9]+)?", seconds) or not (timeout := float(seconds)):
        raise Misuse("a store's timeout is a number of seconds, above 0 and below 10000")
    if scheme != "sqlite":
        return _open_redis(scheme, place, namespace, timeout, options)
    if not place.startswith("/") or place in ("/", "/:memory:"):
        raise Misuse("name the store's file as sqlite:///relative/path or sqlite:////absolute/path")
    from .sqlite import SqliteStore

    return SqliteStore(unquote(place[1:]), namespace, timeout)


def _open_redis(scheme: str, place: str, namespace: str, timeout: float, options: dict[str, str]) -> Store:
    if re.search("[\ud800-\udfff]", "".join([place, namespace, *options.values()])):
        raise Misuse("the store's URL or namespace has bytes that are not UTF-8")
    security, _, kind = scheme.partition("+")
    form, pattern = _FORMS[kind]
    authority, slash, path = place.partition("/")
    login, _, hosts = authority.rpartition("@")
    addresses = _addresses(hosts, 26379 if kind == "sentinel" else 6379)
    ending = re.fullmatch(pattern, slash + path)
    if ending is None or not addresses or (len(addresses) > 1 and not kind) or "#" in place or "@" in path:
        raise Misuse(
            f"write the store as {scheme}://[[USER]:PASSWORD@]{form}, "
            "with any / ? # or @ in the password percent-encoded"
        )
    tls: dict[str, Any] = {name: options[name] for name in _TLS if name in options}
    for option, file in tls.items():
        if not os.path.isfile(file):
            raise Misuse(f"the store's {option} is not a file")
    if security == "rediss":
        tls |= {"ssl": True, "ssl_check_hostname": True}
    try:
        from .redis import RedisStore
        from .redis_primary import ClusterPrimary, Primary, SentinelPrimary
    except ModuleNotFoundError as error:
        if error.name != "redis":
            raise
        raise Misuse(needs_extra("a Redis store", "redis")) from None
    username, _, password = login.partition(":")
    database = int(ending["database"] or 0)
    access = tls | _login(unquote(username), unquote(password), PASSWORD_VARIABLE)
    primary: Primary
    if kind == "cluster":
        primary = ClusterPrimary(addresses, timeout, access)
    elif kind == "sentinel":
        name, word = (options.get(option) for option in _SENTINEL)
        theirs = tls | _login(name, word, SENTINEL_PASSWORD_VARIABLE)
        primary = SentinelPrimary(
            addresses, unquote(ending["service"]), timeout, access | {"db": database}, theirs
        )
    else:
        primary = Primary(addresses[0], timeout, access | {"db": database})
    return RedisStore(
        primary, ",".join(f"{host}:{port}" for host, port in addresses), database, namespace, timeout
    )


def _addresses(hosts: str, default_port: int) -> list[tuple[str, int]]:
    """Those of `HOST[:PORT],...`, or none if any is malformed."""
    try:
        found = [
            (parts.hostname or "", parts.port)
            for parts in (urlsplit(f"//{each}") for each in hosts.split(","))
        ]
    except ValueError:
        return []
    return (
        [(host, port or default_port) for host, port in found] if all(h and p != 0 for h, p in found) else []
    )


def _login(username: str | None, password: str | None, variable: str) -> dict[str, str | None]:
    return {"username": username or None, "password": password or os.environ.get(variable) or None}
