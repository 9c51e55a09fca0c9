"""What a server puts in a response: a compressed body, a cookie, or the time to retry.

The first line names what the rest is. No URL is opened.
"""

import gzip
import math
import zlib

from mcp_adapters.cookies import CookieJar
from mcp_core.bindings.http_client.compression import Decompressor
from mcp_core.bindings.http_client.retry_after import retry_after
from mcp_core.errors import BadResponse
from mcp_core.http import Url
from tests.fuzz.inputs import fields, pieces

HOME, FOREIGN = (Url.parse(f"https://{host}/mcp") for host in ("mcp.a.example", "mcp.b.test"))
DATE = "Wed, 21 Oct 2026 07:28:00 GMT"
WORDS = [
    *b"; Domain= Path=/ Max-Age= Expires= Secure Version=1 Port= $a .example +9999 -0000".split(),
    b"\x1f\x8b",
]


def seeds():
    body = b'data: {"jsonrpc":"2.0"}\n\n' * 9
    yield b"gzip\n" + gzip.compress(body, mtime=0) * 2
    yield from (b"deflate\n" + zlib.compress(body, wbits=bits) for bits in (15, -15))
    yield b"plain\n" + body
    yield b"cookie\n" + f'node="a1b2c3d4e5"; Max-Age=60; Expires={DATE}; Domain=a.example; Path=/mcp'.encode()
    yield from (b"retry\n120.5", f"retry\n{DATE}".encode())


def check(data):
    kind, rest = fields(data, 2)
    value = rest.decode("latin-1")
    if kind in (b"gzip", b"deflate"):
        assert _expand(kind.decode(), [rest]) == _expand(kind.decode(), pieces(rest))
    elif kind == b"plain":
        assert _expand("gzip", pieces(gzip.compress(rest, mtime=0))) == rest
        assert all(_expand("deflate", pieces(zlib.compress(rest, wbits=bits))) == rest for bits in (15, -15))
    elif kind == b"cookie" and not {"\r", "\n", "\0"} & set(value):  # HTTP's parser refuses those.
        (jar := CookieJar()).store(HOME, [value])
        assert jar.header(FOREIGN) == ""
        assert not {"\r", "\n", "\0"} & set(jar.header(HOME).encode("latin-1").decode("latin-1"))
    elif kind == b"retry":
        seconds = retry_after({"retry-after": value, "date": DATE}, None)
        assert seconds is None or 0 <= seconds < math.inf


def _expand(coding, parts):
    decompressor = Decompressor([coding])
    try:
        expanded = [piece for part in parts for piece in decompressor.feed(part)]
    except BadResponse:
        return None
    assert all(len(piece) <= 65536 for piece in expanded)
    return b"".join(expanded)
