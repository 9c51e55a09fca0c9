"""Where to connect for a URL: straight to its host, or through a proxy."""

import ipaddress
import re
from collections.abc import Iterable, Mapping

import attrs

from ...errors import Misuse
from ...text import excerpt
from ..headers import Headers
from ..urls import Url
from .request_headers import basic

_NAT64 = ipaddress.IPv6Network("64:ff9b::/96")


@attrs.frozen
class Tcp:
    """A channel's address. Connect; if there is a `tunnel`, send it and check the answer; then start TLS."""

    host: str
    port: int
    tls_name: str | None = None
    """The name that the certificate must have; None for no TLS."""
    tunnel: bytes | None = attrs.field(default=None, repr=False)
    is_proxy: bool = False
    public_only: bool = False
    """A stranger named the host. Resolve it once, and connect only to what `check_resolved` has passed."""

    def check_resolved(self, addresses: Iterable[str]) -> None:
        if self.public_only and not all(map(is_public_address, addresses)):
            raise ConnectionError("it resolves to a private address; if that is right, set allow_private")

    def tunnel_is_open(self, answer: bytes) -> bool:
        """Given all that the proxy has said: False if it will say more. A refusal is a `ConnectionError`."""
        if b"\r\n\r\n" not in answer and len(answer) < 65536:
            return False
        if not re.match(rb"HTTP/1\.[01] 2\d\d\b.*\r\n\r\n\Z", answer, re.DOTALL):
            raise ConnectionError(f"the proxy refused the tunnel: {excerpt(answer.splitlines()[0], 80)}")
        return True

    def __str__(self) -> str:
        return f"{'the proxy ' if self.is_proxy else ''}{self.host}:{self.port}"


@attrs.frozen
class Route:
    """How to reach a URL: the address to connect to, and the headers that a proxy needs."""

    address: Tcp
    proxy_headers: Headers | None = attrs.field(default=None, repr=False)
    """Set where plain HTTP goes to a proxy, which wants the whole URL as its target."""


def find_route(url: Url, proxies: Mapping[str, str], *, public_only: bool = False) -> Route:
    """`proxies` has the keys `http`, `https`, `all` and `no`, like the usual environment variables."""
    tls_name = url.host if url.secure else None
    setting = proxies.get("https" if url.secure else "http") or proxies.get("all")
    if not setting or _bypasses(url, proxies.get("no", "")):
        return Route(Tcp(url.host, url.port, tls_name, public_only=public_only))
    if "://" in setting and not setting.lower().startswith("http://"):
        raise Misuse(f"only http:// proxies can be used, and the one for {url.origin} is not one")
    try:
        proxy = Url.parse(setting if "://" in setting else f"http://{setting}")
    except Misuse as error:
        raise Misuse(f"the proxy for {url.origin} cannot be used: {error}") from None
    headers = {"proxy-authorization": basic(proxy.credentials)} if proxy.credentials else {}
    if url.scheme == "http":
        return Route(Tcp(proxy.host, proxy.port, is_proxy=True), headers)
    lines = [
        f"CONNECT {url.host_and_port} HTTP/1.1",
        f"host: {url.host_and_port}",
        *map(": ".join, headers.items()),
    ]
    return Route(Tcp(proxy.host, proxy.port, tls_name, "\r\n".join([*lines, "", ""]).encode(), is_proxy=True))


def is_public_address(text: str) -> bool:
    """An IPv6 address that stands for an IPv4 one is judged as that."""
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return False
    if isinstance(address, ipaddress.IPv6Address):
        translated = ipaddress.IPv4Address(address.packed[12:]) if address in _NAT64 else None
        address = address.ipv4_mapped or address.sixtofour or translated or address
    site_local = isinstance(address, ipaddress.IPv6Address) and address.is_site_local
    return address.is_global and not (address.is_multicast or address.is_reserved or site_local)


def _bypasses(url: Url, rules: str) -> bool:
    for rule in rules.lower().replace(",", " ").split():
        name = rule.removesuffix(f":{url.port}").lstrip("*.").strip("[]")
        if rule == "*" or url.host == name or url.host.endswith(f".{name}"):
            return True
        try:
            if ipaddress.ip_address(url.host) in ipaddress.ip_network(rule, strict=False):
                return True
        except ValueError:
            continue
    return False
